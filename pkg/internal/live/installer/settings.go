package installer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

// derivedEnv maps a value to the variable of istiod that the chart makes of it.
var derivedEnv = map[string]string{
	"pilot.traceSampling": "PILOT_TRACE_SAMPLING", "global.pilotCertProvider": "PILOT_CERT_PROVIDER",
	"global.multiCluster.clusterName": "CLUSTER_ID", "global.istiod.enableAnalysis": "PILOT_ENABLE_ANALYSIS",
}

// WithSets lays --set flags over recovered settings. istioctl lets unvalidatedValues and the k8s section
// win over values, so what those hold of the same settings is dropped.
func WithSets(recovered *overlay.Overlay, sets []string) (*overlay.Overlay, error) {
	o, err := overlay.Parse([]overlay.File{{Name: "the recovered settings", Data: recovered.YAML()}}, sets)
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		key, _, _ := strings.Cut(set, "=")
		key, isValue := strings.CutPrefix(strings.TrimPrefix(key, "spec."), "values.")
		if !isValue && key != "compatibilityVersion" {
			continue
		}
		o = o.With(nil, inSpec("unvalidatedValues", strings.Split(key, "."))...)
		if name, isEnv := strings.CutPrefix(key, "pilot.env."); isEnv {
			o = withoutEnv(o, name)
		} else if name, derived := derivedEnv[key]; derived {
			o = withoutEnv(o, name)
		} else if rest, isPilot := strings.CutPrefix(key, "pilot."); isPilot {
			o = o.With(nil, strings.Split("spec.components.pilot.k8s."+rest, ".")...)
		}
	}
	return o, nil
}

func withoutEnv(o *overlay.Overlay, name string) *overlay.Overlay {
	path := []string{"spec", "components", "pilot", "k8s", "env"}
	env, _ := o.Get(path...)
	variables, isList := env.([]any)
	if !isList {
		return o
	}
	return o.With(slices.DeleteFunc(variables, func(item any) bool {
		variable, _ := item.(map[string]any)
		return variable["name"] == name
	}), path...)
}

var (
	harmlessValue = regexp.MustCompile(`^([\d.]+[a-zA-Z]{0,2}|[A-Z_]+|/dev/\w+)$`)
	// privatePath leads where even a number or a short word can be a credential.
	privatePath = regexp.MustCompile(`(?i)\.(env|proxyMetadata)\.|annotations|header|pass|secret|token|key|credential`)
)

func showable(path, text string) bool {
	return text == "true" || text == "false" || slices.Contains([]string{".hub", ".unvalidatedValues.profile", ".meshConfig.trustDomain"}, path) ||
		len(text) < 16 && harmlessValue.MatchString(text) && !privatePath.MatchString(path)
}

// Settings lists an overlay's settings by path. A value is only shown where it cannot be a credential.
func Settings(o *overlay.Overlay) []string {
	var lines []string
	var walk func(path string, node any)
	walk = func(path string, node any) {
		switch value := node.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				walk(path+"."+key, value[key])
			}
		case []any:
			var names []string
			for _, item := range value {
				if entry, ok := item.(map[string]any); ok && entry["name"] != nil {
					names = append(names, fmt.Sprint(entry["name"]))
				}
			}
			lines = append(lines, strings.TrimSuffix(path[1:]+"["+strings.Join(names, " ")+"]", "[]"))
		default:
			if text := fmt.Sprint(value); showable(path, text) {
				path += "=" + text
			}
			lines = append(lines, path[1:])
		}
	}
	spec, _ := o.Get("spec")
	walk("", spec)
	return lines
}
