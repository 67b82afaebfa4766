package settings

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/redact"
)

// Diff gives what must change in a release's files for them to install the other release, under the paths name,
// version and values. A pin that the other lacks moves to its version, which has the same effect and keeps the line.
func Diff(before, after *Release) (fields []step.Field) {
	note := func(path step.Path, was, is step.Value) {
		if was != is {
			fields = append(fields, step.Field{Path: path, Before: was, After: is})
		}
	}
	note(step.Path{"name"}, step.ValueOf(before.Name), step.ValueOf(after.Name))
	note(step.Path{"version"}, step.ValueOf(before.Version.String()), step.ValueOf(after.Version.String()))
	values := after.Values
	for _, path := range tagPaths {
		if before.Values.Text(path...) != "" && values.Text(path...) == "" {
			values = values.With(after.Version.String(), path...)
		}
	}
	var walk func(path []string)
	walk = func(path []string) {
		was, _ := before.Values.Get(path...)
		is, _ := values.Get(path...)
		older, wasMap := was.(map[string]any)
		newer, isMap := is.(map[string]any)
		if !(wasMap || was == nil) || !(isMap || is == nil) {
			note(slices.Concat(step.Path{"values"}, path), valueOf(was), valueOf(is))
		} else {
			for _, key := range sets.List(sets.KeySet(older).Union(sets.KeySet(newer))) {
				walk(append(slices.Clip(path), key))
			}
		}
	}
	walk(nil)
	return fields
}

// valueOf takes an empty text or list as not set, as Istio's charts do.
func valueOf(content any) step.Value {
	if value := step.ValueOf(content); value != `""` && value != "[]" {
		return value
	}
	return ""
}

// Private reports whether a setting could be a credential.
func Private(field step.Field) bool {
	path, values := "."+strings.Join(field.Path, "."), string(field.Before+field.After)
	// A list or a map may hold anything under names of its own.
	nested := strings.Contains(values, "{")
	return nested || PrivatePath(path) || redact.Text(values) != values
}

// PrivatePath reports whether any value at a path, given with dots, could be a credential.
func PrivatePath(path string) bool { return redact.Suspect(path) || privatePath.MatchString(path) }
