package splice

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The reasons for which an edit is not made. Each follows the name of a place.
var (
	ErrShared = errors.New("is shared with another place through a YAML anchor")
	ErrLayout = errors.New("is written in a way that cannot be edited in place")
)

// written is trail for an edit, which must not pass an alias or a merge key.
func (n Node) written() (nodes []*yaml.Node, i int, err error) {
	nodes, i = n.trail()
	if nodes[len(nodes)-1].Kind == yaml.AliasNode ||
		len(nodes) <= len(n.path) && (Node{n.File, n.path[:len(nodes)]}).Exists() {
		return nil, 0, ErrShared
	}
	return nodes, i, nil
}

// splice replaces a range of the text, provided that the only effect is that the node holds want.
func (n Node) splice(from, to int, text string, want any) error {
	f, next := n.File, *n.File
	if from > to || next.load(f.text[:from]+text+f.text[to:]) != nil ||
		!reflect.DeepEqual(essence(next.data), essence(with(f.data, n.path, want))) {
		nodes, _ := n.trail()
		if slices.ContainsFunc(nodes, func(node *yaml.Node) bool { return node.Anchor != "" }) {
			return ErrShared
		}
		return ErrLayout
	}
	if f.host != nil {
		return f.host.setLines(next.text)
	}
	*f = next
	return nil
}

// with returns a copy of data that has a value at a path.
func with(data any, path []step, value any) any {
	if len(path) == 0 {
		return value
	}
	if s := path[0]; s.key != "" {
		old, _ := data.(map[string]any)
		mapping := map[string]any{}
		maps.Copy(mapping, old)
		mapping[s.key] = with(old[s.key], path[1:], value)
		return mapping
	}
	old, _ := data.([]any)
	list := make([]any, max(len(old), path[0].index+1))
	copy(list, old)
	list[path[0].index] = with(list[path[0].index], path[1:], value)
	return list
}

// essence drops nulls, empty collections, and the break that a block string gains when a line follows it.
func essence(data any) any {
	kept := map[any]any{}
	switch data := data.(type) {
	case nil:
	case map[string]any:
		for key, value := range data {
			if value = essence(value); value != nil {
				kept[key] = value
			}
		}
	case []any:
		for _, item := range data {
			if item = essence(item); item != nil {
				kept[len(kept)] = item
			}
		}
	case string:
		return strings.TrimRight(data, "\n")
	default:
		return [1]string{fmt.Sprint(data)}
	}
	if len(kept) == 0 {
		return nil
	}
	return kept
}

// setLines sets a string, and in a block leaves the lines alone that stay the same.
func (n Node) setLines(text string) error {
	nodes, i, err := n.written()
	if err != nil {
		return err
	}
	f, node := n.File, nodes[len(nodes)-1]
	if node.Style&yaml.LiteralStyle == 0 {
		return n.Set(text)
	}
	old, lines := slices.Collect(strings.Lines(node.Value)), slices.Collect(strings.Lines(text))
	same := func(a, b string) bool { return strings.TrimSuffix(a, "\n") == strings.TrimSuffix(b, "\n") }
	ends, indent := []int{f.lineEnd(f.start(node))}, ""
	for _, line := range old {
		at := ends[len(ends)-1]
		at += strings.IndexByte(f.text[at:], '\n') + 1
		ends = append(ends, f.lineEnd(at))
		if strings.TrimSpace(line) != "" {
			indent = strings.TrimSuffix(f.text[at:f.lineEnd(at)], strings.TrimSuffix(line, "\n"))
		}
	}
	indent = cmp.Or(indent, f.indent(f.entry(nodes[len(nodes)-2], i))+f.unit())
	for len(old) > 0 && len(lines) > 0 && same(old[0], lines[0]) {
		old, lines, ends = old[1:], lines[1:], ends[1:]
	}
	for len(old) > 0 && len(lines) > 0 && same(old[len(old)-1], lines[len(lines)-1]) {
		old, lines = old[:len(old)-1], lines[:len(lines)-1]
	}
	return n.splice(ends[0], ends[len(old)], f.indented(lines, indent), text)
}

// indented puts a break before each line, in place of the one after it.
func (f *File) indented(lines []string, indent string) string {
	var text strings.Builder
	for _, line := range lines {
		if text.WriteString(f.eol()); strings.TrimRight(line, "\r\n") != "" {
			text.WriteString(indent + strings.TrimRight(line, "\r\n"))
		}
	}
	return text.String()
}
