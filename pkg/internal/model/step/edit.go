package step

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// FieldManager is the name under which the plugin's own writes are recorded.
const FieldManager = snapshot.FieldManager

// Ref names an object well enough to write to it.
type Ref struct {
	Group string `json:"group,omitempty"`
	api.Object
}

// GroupKind says what kind of object it is.
func (r Ref) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// RefOf names an object that carries its own kind.
func RefOf(object *unstructured.Unstructured) Ref {
	kind := object.GroupVersionKind()
	return Ref{kind.Group, api.Object{Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}}
}

// RefIn names an object of a known kind.
func RefIn(r *snapshot.Resource, object metav1.Object) Ref {
	return Ref{r.Group, r.Ref(object)}
}

// Path leads to a field. Within a list, a step is the name of an item.
type Path []string

// String gives the path as kubectl's JSONPath would, with brackets around a key that holds a dot.
func (p Path) String() string {
	var text strings.Builder
	for _, key := range p {
		if strings.Contains(key, ".") {
			text.WriteString("['" + key + "']")
		} else {
			text.WriteString("." + key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Field is a change to one field.
type Field struct {
	Path   Path  `json:"path"`
	Before Value `json:"before,omitempty"`
	After  Value `json:"after,omitempty"`
}

// Edit changes some fields of one object in a single write, and leaves the rest alone.
type Edit struct {
	Ref
	Fields []Field
	// Derived is set where rollback works the earlier state out for itself, so that no undo is saved.
	Derived bool
	// Mark, unless nil, replaces the object's UndoAnnotation in the same write. An empty one removes it.
	Mark *string
	// Disown takes the plugin off the object's field managers.
	Disown bool
}

// UndoAnnotation lets an edited object tell its own way back, should the journal be lost.
const UndoAnnotation = "meshupgrade/undo"

func (e Edit) Writes() []Write { return []Write{{Verb: "patch", Ref: e.Ref}} }

func (e Edit) Undo() Undo {
	if e.Derived {
		return Undo{}
	}
	return Undo{Edits: []Edit{e}}
}

// Changes says in words what the edit does.
func (e Edit) Changes() string {
	var changes []string
	for _, field := range e.Fields {
		switch path := field.Path.String(); {
		case field.Before == field.After:
		case field.After == "":
			changes = append(changes, "remove "+path)
		default:
			changes = append(changes, "set "+path+" to "+string(field.After))
		}
	}
	return strings.Join(changes, "; ")
}

// DriftError means that a field holds neither the value expected nor the one wanted.
type DriftError struct {
	Field
	Found Value
}

func (e *DriftError) Error() string {
	return fmt.Sprintf("someone else changed %s: it is %s, not %s", e.Path, e.Found.Shown(), e.Before.Shown())
}

// ApplyTo makes the edit on an object's content, unless someone else has changed one of the fields.
func (e Edit) ApplyTo(object map[string]any) (changed bool, err error) {
	for _, field := range e.Fields {
		if found := field.Path.Get(object); found != field.Before && found != field.After {
			return false, &DriftError{field, found}
		}
	}
	fields := slices.Clip(e.Fields)
	if e.Mark != nil {
		mark := Field{Path: Path{"metadata", "annotations", UndoAnnotation}}
		if *e.Mark != "" {
			mark.After = ValueOf(*e.Mark)
		}
		fields = append(fields, mark)
	}
	for _, field := range fields {
		if field.Path.Get(object) == field.After {
			continue
		}
		if err := field.Path.set(object, field.After); err != nil {
			return false, err
		}
		changed = true
	}
	if whole := (&unstructured.Unstructured{Object: object}); e.Disown {
		if managers := whole.GetManagedFields(); slices.ContainsFunc(managers, snapshot.WrittenByPlugin) {
			whole.SetManagedFields(slices.DeleteFunc(managers, snapshot.WrittenByPlugin))
			changed = true
		}
	}
	return changed, nil
}

// Get reads the field in an object's content.
func (p Path) Get(object map[string]any) Value {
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
