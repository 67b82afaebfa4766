package checkout

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/splice"
)

// content decodes as YAML, which JSON is, so that a number has the type that it would have in a file.
func content(value step.Value) (decoded any) {
	if yaml.Unmarshal([]byte(value), &decoded) != nil {
		return nil
	}
	return decoded
}

func text(value step.Value) string {
	text, _ := content(value).(string)
	return text
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

func empty(value any) bool {
	items, isList := value.([]any)
	return value == nil || value == "" || isList && len(items) == 0
}

func same(a, b any) bool { return empty(a) && empty(b) || step.ValueOf(a) == step.ValueOf(b) }

func known(field source.Field) bool { return !field.Hidden || field.Before != "" || field.After != "" }

func sameAsk(a, b source.Field) bool {
	return slices.Equal(a.Path, b.Path) && same(content(a.After), content(b.After))
}

func isTags(field source.Field) bool { return field.Path[len(field.Path)-1] == "revisionTags" }

func isRevision(field source.Field) bool { return field.Path[len(field.Path)-1] == "revision" }

// fieldOf returns the zero field if the change has none at that path.
func fieldOf(c source.Change, path step.Path) source.Field {
	if i := slices.IndexFunc(c.Fields, func(f source.Field) bool { return slices.Equal(f.Path, path) }); i >= 0 {
		return c.Fields[i]
	}
	return source.Field{}
}

// expect refuses to overwrite a third value. It does not repeat that value, which could be a credential.
func expect(node splice.Node, field source.Field) error {
	unknown := field.Before == "" && !isRevision(field) && !slices.Contains(field.Path, "labels")
	switch {
	case variable.MatchString(fmt.Sprint(node.Value())):
		return refusal{fmt.Sprintf("%s takes %s from a variable", node, field.Path), "change it where it is set"}
	case unknown || isTags(field) || same(node.Value(), content(field.Before)):
		return nil
	case !node.Exists() && text(field.Before) == mesh.Default && !slices.Contains(field.Path, "labels"):
		return nil // That is what the charts take where a revision is left out.
	}
	return refusal{
		fmt.Sprintf("%s has neither the old nor the new value of %s", node, field.Path),
		"check that the folder is this cluster's and up to date, or " + byHand,
	}
}

// put sets a value, or deletes the key for an absent one.
func put(node splice.Node, value step.Value) error {
	if value == "" {
		return at(node, node.Delete())
	}
	return at(node, node.Set(content(value)))
}

// without returns the tags that are not among others.
func without(tags, others []any) []any {
	return filter(tags, func(tag any) bool {
		return !slices.ContainsFunc(others, func(other any) bool { return same(other, tag) })
	})
}

// retag returns which tags a field adds to a list, and which it takes away.
func retag(tags []any, field source.Field) (added, removed []any) {
	before, after := list(content(field.Before)), list(content(field.After))
	return without(without(after, before), tags), without(tags, without(tags, without(before, after)))
}

// putTags edits item by item. A list that moves as a whole from one release to another takes its spelling along.
func (e *editor) putTags(node splice.Node, tags []any, field source.Field) error {
	added, removed := retag(tags, field)
	if want := append(without(tags, removed), added...); len(node.Items()) == 0 || len(want) == 0 {
		for _, spelled := range e.tagLists {
			if len(want) == len(spelled.Items) && len(without(want, spelled.Items)) == 0 {
				return node.SetSpelled(spelled)
			}
		}
		return node.Set(append([]any{}, want...))
	}
	order := list(content(field.After))
	for _, tag := range added {
		// A tag that returns goes back before those that followed it.
		later := order[slices.Index(order, tag)+1:]
		i := slices.IndexFunc(node.Items(), func(item splice.Node) bool { return slices.Contains(later, item.Value()) })
		if i < 0 {
			i = len(node.Items())
		}
		if err := node.Insert(i, tag); err != nil {
			return err
		}
	}
	for _, item := range slices.Backward(node.Items()) {
		if len(without([]any{item.Value()}, removed)) == 0 {
			if err := item.Delete(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *editor) spelledTags() (lists []splice.Spelling) {
	var layers []splice.Node
	for _, d := range e.declarations {
		layers = append(layers, d.layers...)
	}
	for _, file := range e.files {
		layers = append(layers, file.Root())
	}
	for _, layer := range layers {
		if tags := layer.At("revisionTags"); len(tags.Items()) > 0 {
			lists = append(lists, tags.Spelling())
		}
	}
	return filter(lists, func(s splice.Spelling) bool { return s.Items != nil })
}
