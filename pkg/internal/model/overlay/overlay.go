// Package overlay holds the user's install settings: an IstioOperator, or Helm values.
// They can contain credentials, so no error of this package repeats a value.
package overlay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const (
	operatorKind       = "IstioOperator"
	operatorAPIVersion = "install.istio.io/v1alpha1"
)

// File is one -f argument. Name is only for errors.
type File struct {
	Name string
	Data []byte
}

// Overlay is one merged document, which never changes. Nil means that the user gave none.
type Overlay struct {
	// root holds only map[string]any, []any, string, bool, int64, float64 and nil.
	root map[string]any
}

// Parse merges the files and then the --set arguments; later ones win. As in Helm, and in istioctl
// from 1.24, maps merge key by key and a list replaces the one before it. Without any input it returns nil.
func Parse(files []File, sets []string) (*Overlay, error) {
	var merged *Overlay
	for _, file := range files {
		next, err := parseFile(file)
		switch {
		case err != nil:
			return nil, err
		case merged == nil:
			merged = next
		case merged.IsOperator() != next.IsOperator():
			return nil, fmt.Errorf("%s holds %s but %s holds %s; pass files of one form only", files[0].Name,
				merged.form(), file.Name, next.form())
		default:
			merge(merged.root, next.root)
		}
	}
	return merged.Set(sets)
}

// Set returns a copy with the --set arguments laid over it. Without an overlay, the first one decides the form.
func (o *Overlay) Set(sets []string) (*Overlay, error) {
	if o != nil {
		o = &Overlay{runtime.DeepCopyJSON(o.root)}
	}
	for i, text := range sets {
		parts := []string{text}
		if first, _ := parseSet(text); o == nil && len(first.path) > 0 { // An error shows below.
			o = Empty(first.suitsOperator())
		}
		if !o.IsOperator() {
			parts = splitAsHelm(text)
		}
		for _, part := range parts {
			s, err := parseSet(part)
			if err != nil {
				return nil, fmt.Errorf("--set number %d: %w", i+1, err)
			}
			if err := s.applyTo(o); err != nil {
				return nil, fmt.Errorf("--set %s: %w", s.key, err)
			}
		}
	}
	return o, nil
}

// CheckSets finds the slips that are wrong in either form.
func CheckSets(sets []string) error {
	for i, text := range sets {
		if _, err := parseSet(text); err != nil {
			return fmt.Errorf("--set number %d: %w", i+1, err)
		}
	}
	return nil
}

// Under returns a copy with another overlay of the same form laid over it. Either may be nil.
func (o *Overlay) Under(top *Overlay) *Overlay {
	if o == nil || top == nil {
		return cmp.Or(o, top)
	}
	merged := &Overlay{runtime.DeepCopyJSON(o.root)}
	merge(merged.root, runtime.DeepCopyJSON(top.root))
	return merged
}

// OfRelease reads the values that Helm keeps for a release, as JSON.
// Unlike in a file, a key such as kind is a value like any other.
func OfRelease(values []byte) (*Overlay, error) {
	var root map[string]any
	if len(values) > 0 && utiljson.Unmarshal(values, &root) != nil {
		return nil, errors.New("the values are not a map")
	}
	if len(root) == 0 {
		return nil, nil
	}
	return &Overlay{root}, nil
}

// Empty returns an IstioOperator, or Helm values, without any setting.
func Empty(operator bool) *Overlay {
	if operator {
		return &Overlay{
			map[string]any{"apiVersion": operatorAPIVersion, "kind": operatorKind, "spec": map[string]any{}},
		}
	}
	return &Overlay{map[string]any{}}
}

// IsOperator reports whether this is an IstioOperator.
func (o *Overlay) IsOperator() bool { return o != nil && o.root["kind"] == operatorKind }

func (o *Overlay) form() string {
	if o.IsOperator() {
		return "an IstioOperator"
	}
	return "Helm values"
}

// String names the form only, so that printing an overlay by accident shows no credential.
func (o *Overlay) String() string {
	if o == nil {
		return "no overlay"
	}
	return o.form()
}

// YAML returns the document with sorted keys. Parse reads it back as an equal overlay.
func (o *Overlay) YAML() []byte {
	if o == nil {
		return nil
	}
	text, err := yaml.Marshal(o.root)
	if err != nil {
		panic("overlay: the document holds something other than JSON values")
	}
	return text
}

// Equal compares by content.
func (o *Overlay) Equal(other *Overlay) bool { return bytes.Equal(o.YAML(), other.YAML()) }

// Get returns a copy of what lies at a path from the document's root: a map[string]any, []any,
// string, bool, int64 or float64. An explicit null counts as absent.
func (o *Overlay) Get(path ...string) (any, bool) {
	if o == nil {
		return nil, false
	}
	var node any = o.root
	for _, key := range path {
		parent, _ := node.(map[string]any)
		if node = parent[key]; node == nil {
			return nil, false
		}
	}
	return runtime.DeepCopyJSONValue(node), true
}

// Text returns the value at a path, or "" if it is no string.
func (o *Overlay) Text(path ...string) string {
	value, _ := o.Get(path...)
	text, _ := value.(string)
	return text
}

// With returns a copy with value at the path, or without that key if value is nil. The value must be
// something that JSON can encode. On a nil overlay, a path that starts with "spec" begins an IstioOperator.
func (o *Overlay) With(value any, path ...string) *Overlay {
	if len(path) == 0 || o == nil && value == nil {
		return o
	}
	if o == nil {
		o = Empty(path[0] == "spec")
	}
	changed := &Overlay{runtime.DeepCopyJSON(o.root)}
	parent, last := changed.root, path[len(path)-1]
	for _, key := range path[:len(path)-1] {
		child, isMap := parent[key].(map[string]any)
		if !isMap {
			if value == nil {
				return changed
			}
			child = map[string]any{}
			parent[key] = child
		}
		parent = child
	}
	if value == nil {
		delete(parent, last)
	} else {
		parent[last] = plain(value)
	}
	return changed
}

// Values returns the overlay as the Helm values that the istiod chart would be given.
func (o *Overlay) Values() *Overlay {
	if !o.IsOperator() {
		return o
	}
	values := Empty(false)
	for field, path := range map[string][]string{
		"hub": {"global", "hub"}, "tag": {"global", "tag"}, "revision": {"revision"},
		"meshConfig": {"meshConfig"}, "compatibilityVersion": {"compatibilityVersion"},
	} {
		if value, ok := o.Get("spec", field); ok {
			values = values.With(value, path...)
		}
	}
	// istioctl lets explicit values win over the fields above, and patches the rendered Deployment last.
	for _, field := range []string{"values", "unvalidatedValues"} {
		explicit, _ := o.Get("spec", field)
		if explicit, isMap := explicit.(map[string]any); isMap {
			merge(values.root, explicit)
		}
	}
	env, _ := o.Get("spec", "components", "pilot", "k8s", "env")
	variables, _ := env.([]any)
	for _, item := range variables {
		variable, _ := item.(map[string]any)
		if name, ok := variable["name"].(string); ok {
			values = values.With(variable["value"], "pilot", "env", name)
		}
	}
	return values
}

func merge(base, over map[string]any) {
	for key, value := range over {
		into, wasMap := base[key].(map[string]any)
		if from, isMap := value.(map[string]any); wasMap && isMap {
			merge(into, from)
		} else {
			base[key] = value
		}
	}
}

// plain gives a value the types that reading it back from YAML would.
func plain(value any) any {
	var decoded any
	encoded, err := json.Marshal(value)
	if err == nil {
		err = utiljson.Unmarshal(encoded, &decoded)
	}
	if err != nil {
		panic(fmt.Sprintf("overlay: JSON cannot hold this %T", value))
	}
	return decoded
}
