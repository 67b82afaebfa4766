package plan

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// FieldManager is the name under which the plugin's own writes are recorded.
const FieldManager = "kubectl-meshupgrade"

// Target names an object well enough to write to it.
type Target struct {
	Group string `json:"group,omitempty"`
	api.Object
}

// GroupKind says what kind of object it is.
func (t Target) GroupKind() schema.GroupKind { return schema.GroupKind{Group: t.Group, Kind: t.Kind} }

// TargetOf names an object that carries its own kind.
func TargetOf(object *unstructured.Unstructured) Target {
	kind := object.GroupVersionKind()
	return Target{kind.Group, api.Object{Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}}
}

func targetIn(r *snapshot.Resource, object metav1.Object) Target {
	return Target{r.Group, r.Ref(object)}
}

// Path leads to a field. Within a list, a step is the name of an item.
type Path []string

// Field is a change to one field.
type Field struct {
	Path          Path
	Before, After Value
}

// Edit changes some fields of one object in a single write, and leaves the rest alone.
type Edit struct {
	Target
	Fields []Field
	// Derived is set where rollback works the earlier state out for itself, so that no undo is saved.
	Derived bool
}

// DriftError means that a field holds neither the value expected nor the one wanted.
type DriftError struct {
	Field
	Found Value
}

func (e *DriftError) Error() string {
	return fmt.Sprintf("someone else changed %s: it is %s, not %s", e.Path, e.Found.shown(), e.Before.shown())
}

func (v Value) shown() string {
	if v == "" {
		return "unset"
	}
	return string(v)
}

// ApplyTo makes the edit on an object's content, unless someone else has changed one of the fields.
func (e Edit) ApplyTo(object map[string]any) (changed bool, err error) {
	for _, field := range e.Fields {
		if found := field.Path.get(object); found != field.Before && found != field.After {
			return false, &DriftError{field, found}
		}
	}
	for _, field := range e.Fields {
		if field.Path.get(object) == field.After {
			continue
		}
		if err := field.Path.set(object, field.After); err != nil {
			return false, err
		}
		changed = true
	}
	return changed, nil
}

func (p Path) get(object map[string]any) Value {
	var node any = object
	for _, step := range p {
		node = child(node, step)
	}
	return ValueOf(node)
}

func (p Path) set(object map[string]any, value Value) error {
	var node any = object
	for _, step := range p[:len(p)-1] {
		if parent, isMap := node.(map[string]any); isMap && parent[step] == nil {
			parent[step] = map[string]any{}
		}
		node = child(node, step)
	}
	parent, isMap := node.(map[string]any)
	if !isMap {
		return fmt.Errorf("it no longer has %s", p[:len(p)-1])
	}
	if value == "" {
		delete(parent, p[len(p)-1])
		return nil
	}
	var content any
	err := utiljson.Unmarshal([]byte(value), &content)
	parent[p[len(p)-1]] = content
	return err
}

func child(node any, step string) any {
	switch container := node.(type) {
	case map[string]any:
		return container[step]
	case []any:
		for _, item := range container {
			if child(item, "name") == step {
				return item
			}
		}
	}
	return nil
}

// convert copies between two forms of the same object. Both came from JSON, so it cannot fail.
func convert[From, To any](from From, to To) To {
	encoded, err := json.Marshal(from)
	if err == nil {
		err = utiljson.Unmarshal(encoded, to)
	}
	if err != nil {
		panic(fmt.Sprintf("converting %T to %T: %v", from, to, err))
	}
	return to
}

func contentOf(object metav1.Object) map[string]any { return *convert(object, &map[string]any{}) }
