package controlplane

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// drift is a setting in which the new revision differs from the running one.
// It has no values, which could be credentials.
type drift struct {
	key string
	// how is drops, changes or adds.
	how string
}

// arriving returns the new revision's own settings once it is installed, and before that the overlay's.
// It reports false where there is nothing to compare.
func arriving(c *precheck.Check) (precheck.Settings, bool) {
	if installed := c.Revision(c.ToRevision); installed != nil {
		return c.SettingsOf(installed), c.From() != nil && c.From() != installed
	}
	return c.Planned(), c.Overlay != nil && c.From() != nil
}

// chartValue looks under pilot and at the top, as the istiod chart does. It returns nil for what is not set.
func chartValue(values precheck.Document, path string) any {
	for _, spelling := range []string{path, strings.TrimPrefix(path, "pilot.")} {
		node := values.Root
		for key := range strings.SplitSeq(spelling, ".") {
			parent, _ := node.(map[string]any)
			node = parent[key]
		}
		if node != nil {
			return node
		}
	}
	return nil
}

func chartText(values precheck.Document, path string) string {
	return canonical(chartValue(values, path))
}

// flatSettings maps keys to values in one spelling.
type flatSettings map[string]string

func (f flatSettings) add(key string, node any) {
	switch node := node.(type) {
	case map[string]any:
		for name, child := range node {
			f.add(key+"."+name, child)
		}
	case bool:
		// False is the default of whatever has no other.
		if node || chartDefaults[key] != nil {
			f[key] = canonical(node)
		}
	default:
		if text := canonical(node); text != "" {
			f[key] = text
		}
	}
}

// canonical makes 60s equal 1m and 1.0 equal 1, and gives a list as sorted lines.
func canonical(node any) string {
	if items, isList := node.([]any); isList || node == nil {
		lines := make([]string, len(items))
		for i, item := range items {
			lines[i] = compactJSON(item)
		}
		slices.Sort(lines)
		return strings.Join(lines, "\n")
	}
	text := fmt.Sprint(node)
	if number, err := strconv.ParseFloat(text, 64); err == nil {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	if duration, err := time.ParseDuration(text); err == nil {
		return duration.String()
	}
	return text
}

func compactJSON(node any) string {
	text, _ := json.Marshal(node) // It was decoded from JSON or YAML.
	return string(text)
}

// flatten returns all that is compared, defaults included, or nil if some of it could not be read.
func flatten(s precheck.Settings) flatSettings {
	meshConfig, values := s.MeshConfig(), s.InstallValues()
	if s.Revision != nil && (meshConfig.Root == nil || values.Root == nil) {
		return nil
	}
	flat := maps.Clone(builtInProviders)
	for key, node := range readAs(meshSchema, meshConfig).known {
		if key != "extensionProviders" {
			flat.add(inMesh+key, node)
			continue
		}
		for _, provider := range precheck.Find(node, nil) {
			name, _ := precheck.Document{Root: provider}.Text("name")
			flat[inProvider+name] = compactJSON(provider)
		}
	}
	flat.add(strings.TrimSuffix(inNetworks, "."), readAs(networksSchema, s.MeshNetworks()).known["networks"])
	for _, path := range comparedValues {
		flat.add(inValues+path, chartValue(values, path))
	}
	// The older name of the same switch.
	flat.add(cniEnabled, chartValue(values, "istio_cni.enabled"))

	var args []string
	if s.Revision != nil {
		for _, variable := range s.Revision.Istiod().Env {
			if variable.ValueFrom != nil {
				flat[inEnv+variable.Name] = byReference
			} else {
				flat.add(inEnv+variable.Name, variable.Value)
			}
		}
		args = s.Revision.Istiod().Args
	} else {
		args = renderIstiod(s, flat)
	}
	for _, arg := range args {
		if name, value, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "--") {
			flat[inArgs+name] = "=" + value
		}
	}
	return flat
}

const byReference = "(from a reference)"

// renderIstiod adds what the chart makes of an overlay's values, and returns istiod's extra arguments.
func renderIstiod(s precheck.Settings, flat flatSettings) (args []string) {
	values := s.FromOverlay()
	for key, path := range renderedFrom {
		if flat[key] == "" {
			flat.add(key, chartValue(values, path))
		}
	}
	for _, env := range slices.Concat(values.Find("env"), values.Find("pilot.env")) {
		variables, _ := env.(map[string]any)
		for name, value := range variables {
			flat.add(inEnv+name, canonical(value))
		}
	}
	patched, _ := s.Overlay.Get("spec", "components", "pilot", "k8s", "env")
	referenced := precheck.Find(chartValue(values, "pilot.envVarFrom"), nil)
	for _, item := range slices.Concat(precheck.Find(patched, nil), referenced) {
		if variable := (precheck.Document{Root: item}); len(variable.Find("valueFrom")) > 0 {
			name, _ := variable.Text("name")
			flat[inEnv+name] = byReference
		}
	}
	for _, arg := range precheck.Find(chartValue(values, "pilot.extraContainerArgs"), nil) {
		args = append(args, fmt.Sprint(arg))
	}
	return args
}

// chosen returns a value that picks a profile. Older revisions do not record it, which is no gap.
func chosen(s precheck.Settings, path string) string {
	if s.Revision != nil {
		return chartText(precheck.ParseKey(s.Revision.ValuesConfigMap, "original-values"), path)
	}
	field, _ := s.Overlay.Get("spec", path)
	return cmp.Or(chartText(s.FromOverlay(), path), canonical(field))
}

// supplied lists the settings that an overlay gets without spelling them out.
func supplied(s precheck.Settings) (keys []string) {
	if s.Revision != nil {
		return nil
	}
	for _, path := range []string{"profile", "global.profile", "platform", "global.platform"} {
		keys = append(keys, suppliedBy[chosen(s, path)]...)
	}
	for path, implied := range impliedBy {
		if !slices.Contains([]string{"", "false", "none"}, chartText(s.FromOverlay(), path)) {
			keys = append(keys, implied...)
		}
	}
	return keys
}

// findDrifts compares the two revisions, leaving out what only the version or the revision's name explains.
func findDrifts(c *precheck.Check) (precheck.Settings, []drift) {
	next, differs := arriving(c)
	if !differs {
		return next, nil
	}
	before, after := flatten(c.Running()), flatten(next)
	if before == nil || after == nil {
		return next, nil
	}
	// The installer turns this on wherever the agent runs.
	if next.Revision == nil && c.CNI() != nil {
		after[cniEnabled] = "true"
	}
	implied, retired := supplied(next), retiredSettings(c)
	all := maps.Clone(before)
	maps.Copy(all, after)
	var drifts []drift
	for _, key := range slices.Sorted(maps.Keys(all)) {
		custom := func(value string) bool { return value != "" && !isChartDefault(key, value, c.IstioNamespace) }
		was, will := before[key], after[key]
		switch {
		case was == will || !custom(was) && !custom(will) || under(key, ownedByChart...) || under(key, retired...):
		case will == "" && (under(key, implied...) || fromCompatProfile(c, next, key, was)):
		case !custom(was):
			drifts = append(drifts, drift{key, "adds"})
		case will == "":
			drifts = append(drifts, drift{key, "drops"})
		case under(key, inMesh+"caCertificates", inMesh+"trustDomainAliases") && hasLines(will, was):
		default:
			drifts = append(drifts, drift{key, "changes"})
		}
	}
	return next, drifts
}

func hasLines(text, wanted string) bool {
	lines := strings.Split(text, "\n")
	return !slices.ContainsFunc(strings.Split(wanted, "\n"), func(line string) bool {
		return !slices.Contains(lines, line)
	})
}

// fromCompatProfile reports whether a switch is likely to come from a compatibilityVersion that stays in force.
func fromCompatProfile(c *precheck.Check, next precheck.Settings, key, value string) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(key, inEnv), inMetadata)
	if name == key || value != "true" && value != "false" || chosen(next, "compatibilityVersion") == "" {
		return false
	}
	running := c.Running()
	if running.Revision.ValuesConfigMap == nil {
		return true
	}
	return chosen(running, "compatibilityVersion") != "" &&
		chosen(running, "pilot.env."+name)+chosen(running, inMetadata+name) == ""
}

// retiredSettings are those that other rules tell the user to remove.
func retiredSettings(c *precheck.Check) []string {
	keys := []string{inMesh + "protocolDetectionTimeout"}
	for _, facts := range c.Catalog.Crossed(c.Catalog.Oldest(), c.To) {
		for flag := range facts.DeletedFlags {
			keys = append(keys, inEnv+flag, inMetadata+flag)
		}
	}
	for _, field := range c.Catalog.MeshFields {
		if state, _ := field.At(c.To); state != release.FieldInert && state != release.FieldRemoved {
			continue
		}
		kind, ofProvider := strings.CutPrefix(field.Path, "extensionProviders.")
		if !ofProvider {
			keys = append(keys, inMesh+field.Path)
			continue
		}
		for _, item := range c.Running().MeshConfig().Find("extensionProviders") {
			provider := (precheck.Document{Root: item})
			if !strings.Contains(kind, ".") && len(provider.Find(kind)) > 0 {
				name, _ := provider.Text("name")
				keys = append(keys, inProvider+name)
			}
		}
	}
	return keys
}
