package settings

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

var (
	harmlessValue = regexp.MustCompile(`^([\d.]+[a-zA-Z]{0,2}|[A-Z_]+|/dev/\w+)$`)
	// privatePath leads where even a number or a short word can be a credential.
	privatePath = regexp.MustCompile(`(?i)\.(env|proxyMetadata)\.|annotations|header`)
)

func showable(path, text string) bool {
	return text == "true" || text == "false" ||
		slices.Contains([]string{".hub", ".unvalidatedValues.profile", ".meshConfig.trustDomain"}, path) ||
		len(text) < 16 && harmlessValue.MatchString(text) && !PrivatePath(path)
}

// list gives an overlay's settings by path. A value is only shown where it cannot be a credential.
func list(o *overlay.Overlay) []string {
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

// stock are the lines that list gives for an install of the default profile.
var stock = strings.Fields(`components.pilot.k8s.resources.requests.cpu=500m
	components.pilot.k8s.resources.requests.memory=2Gi components.pilot.k8s.tolerations
	meshConfig.defaultProviders.metrics meshConfig.enablePrometheusMerge=true meshConfig.rootNamespace
	meshConfig.trustDomain=cluster.local unvalidatedValues.global.configValidation=true
	unvalidatedValues.global.istioNamespace unvalidatedValues.pilot.cni.enabled=false
	unvalidatedValues.pilot.enabled=true unvalidatedValues.ztunnel.resourceName`)

// summary leaves out what every install has.
func summary(o *overlay.Overlay) string {
	own := slices.DeleteFunc(list(o), func(line string) bool { return slices.Contains(stock, line) })
	return strings.Join(append(own, "and Istio's defaults"), ", ")
}
