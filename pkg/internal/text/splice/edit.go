package splice

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Set replaces a value and keeps its quotes, or adds it last in its parent, with any parents that are missing.
func (n Node) Set(value any) error {
	nodes, i, err := n.written()
	if err != nil {
		return err
	}
	f, node, missing := n.File, nodes[len(nodes)-1], n.path[len(nodes)-1:]
	unwritten := node.Tag == "!!null" && node.Value == ""
	switch {
	case len(nodes) == 1 || len(nodes) == 2 && unwritten:
		text, at := f.block(n.path[1:], value, 0, ""), f.beforeBreak(len(f.text))
		if f.text == "" {
			text = text[1:] + "\n"
		}
		return n.splice(at, at, text, value)
	case len(missing) > 0 && node.Kind != yaml.ScalarNode:
		return n.add(node, missing, value)
	case len(missing) > 0 && node.Tag != "!!null":
		return ErrLayout
	}
	parent, text := nodes[len(nodes)-2], f.inline(with(nil, missing, value), node.Style)
	switch {
	case unwritten && len(missing) > 0 && isBlock(parent):
		at := f.lineEnd(f.start(node))
		return n.splice(at, at, f.block(missing, value, 0, f.indent(f.entry(parent, i))+f.unit()), value)
	case unwritten:
		text = " " + text
	case isBlock(node) && parent.Kind == yaml.MappingNode:
		at := f.afterColon(parent.Content[i-1])
		return n.splice(at, f.lineEnd(f.end(node)), " "+text+f.text[at:f.lineEnd(at)], value)
	}
	return n.splice(f.start(node), f.end(node), text, value)
}

func (n Node) add(parent *yaml.Node, missing []step, value any) error {
	f, style := n.File, yaml.Style(0)
	if parent.Kind == yaml.SequenceNode && len(parent.Content) > 0 {
		style = parent.Content[0].Style
	}
	if isBlock(parent) {
		at := f.lineEnd(f.end(parent))
		return n.splice(at, at, f.block(missing, value, style, f.indent(f.entry(parent, 0))), value)
	}
	at, text := f.start(parent)+1, f.inline(with(nil, missing[1:], value), style)
	if missing[0].key != "" {
		text = f.inline(missing[0].key, 0) + ": " + text
	}
	if len(parent.Content) > 0 {
		at, text = f.end(parent.Content[len(parent.Content)-1]), f.separator(parent)+text
	}
	return n.splice(at, at, text, value)
}

// Delete removes a key, an item or a document, and the parents that this leaves empty.
func (n Node) Delete() error {
	nodes, i, err := n.written()
	if err != nil || !n.Exists() {
		return err
	}
	f, node, parent := n.File, nodes[len(nodes)-1], nodes[len(nodes)-2]
	if len(nodes) == 2 {
		from, _, to := f.document(node)
		if to == len(f.text) && !strings.HasSuffix(f.text, "\n") {
			from = f.beforeBreak(from)
		} else if bare := "---" + f.eol(); from == 0 && !strings.HasPrefix(f.text, "---") &&
			strings.HasPrefix(f.text[to:], bare) {
			to += len(bare)
		}
		return n.splice(from, to, "", nil)
	}
	from, to, only := f.entry(parent, i), f.end(node), len(parent.Content) == width(parent)
	// Set writes new parents in the style of the one above, so a flow mapping within a block was there before.
	if only && len(nodes) > 3 && isFlow(parent) == isFlow(nodes[len(nodes)-3]) {
		_, j := n.Parent().trail()
		if above := f.text[f.entry(nodes[len(nodes)-3], j):from]; !strings.Contains(above, "#") {
			return n.Parent().Delete()
		}
	}
	switch last := i == len(parent.Content)-1; {
	case only && isFlow(parent):
		to += len(f.text[to:]) - len(strings.TrimPrefix(f.text[to:], ","))
	case only && len(nodes) > 3 && parent.Kind == yaml.MappingNode:
		return n.Parent().Set(map[string]any{})
	case only && len(nodes) > 3:
		return n.Parent().Set([]any{})
	case last && isFlow(parent):
		from = f.end(parent.Content[i-width(parent)])
	case !last && (isFlow(parent) || !f.startsLine(from)):
		to = f.entry(parent, i+1)
	default:
		if from, to = f.lines(parent, i); from > 0 {
			from = f.beforeBreak(from)
		} else {
			to = min(len(f.text), to+len(f.eol()))
		}
	}
	return n.splice(from, to, "", nil)
}

// Rename changes a key where it stands, and keeps its quotes.
func (n Node) Rename(key string) error {
	nodes, i, err := n.written()
	if err != nil {
		return err
	}
	want, _ := n.Parent().Value().(map[string]any)
	if want == nil || !n.Exists() {
		return ErrLayout
	}
	f, old := n.File, nodes[len(nodes)-2].Content[i-1]
	want = maps.Clone(want)
	delete(want, old.Value)
	want[key] = n.Value()
	return n.Parent().splice(f.start(old), f.end(old), f.inline(key, old.Style), want)
}

// Insert puts a value before item i of a list, or at its end, in the quotes of its neighbour.
func (n Node) Insert(i int, value any) error {
	list, _ := n.Value().([]any)
	if i >= len(list) {
		return n.Item(len(list)).Set(value)
	}
	nodes, _, err := n.Item(i).written()
	if err != nil {
		return err
	}
	f, parent := n.File, nodes[len(nodes)-2]
	at, text := f.entry(parent, i), f.inline(value, parent.Content[i].Style)
	if isFlow(parent) {
		text += f.separator(parent)
	} else {
		text = "- " + text + f.eol() + f.indent(at)
	}
	return n.splice(at, at, text, slices.Insert(slices.Clone(list), i, value))
}

// Copy repeats a document or an item, with its comments, right after it.
func (n Node) Copy() (Node, error) {
	nodes, i, err := n.written()
	if err != nil {
		return n, err
	}
	list, _ := n.Parent().Value().([]any)
	if list == nil || !n.Exists() || len(nodes) == 2 && n.File.isJSON() {
		return n, ErrLayout
	}
	f, node, parent := n.File, nodes[len(nodes)-1], nodes[len(nodes)-2]
	var from, to int
	lead := f.eol()
	switch {
	case len(nodes) == 2:
		_, from, to = f.document(node)
		to, lead = max(from, f.beforeBreak(to)), lead+"---"+lead
	case isFlow(parent):
		from, to, lead = f.offset(node), f.end(node), f.separator(parent)
	default:
		from, to = f.lines(parent, i)
	}
	want := slices.Insert(slices.Clone(list), i, list[i])
	return n.Parent().Item(i + 1), n.Parent().splice(to, to, lead+f.text[from:to], want)
}

// Quoted reports whether a string has quotes that Set would not have given it.
func (n Node) Quoted() bool {
	nodes, _ := n.trail()
	return nodes[len(nodes)-1].Style&quotes != 0 && !n.File.needsQuotes(n.Text())
}

// IsLast reports whether a key stands where Set would have added it.
func (n Node) IsLast() bool {
	nodes, i := n.trail()
	return len(nodes) > 1 && i == len(nodes[len(nodes)-2].Content)-1
}

// Spelling is a key's list as it is written, with its quotes and comments.
type Spelling struct {
	Items []any
	// flow is set, or else lines, whose indentation counts from the key.
	flow  string
	lines []string
}

// Spelling returns the zero value unless the node is a key's list.
func (n Node) Spelling() Spelling {
	items, _ := n.Value().([]any)
	nodes, i, err := n.written()
	if err != nil || items == nil || nodes[len(nodes)-2].Kind != yaml.MappingNode {
		return Spelling{}
	}
	f, node := n.File, nodes[len(nodes)-1]
	if isFlow(node) {
		return Spelling{Items: items, flow: f.text[f.start(node):f.end(node)]}
	}
	s, key := Spelling{Items: items}, f.entry(nodes[len(nodes)-2], i)
	for _, line := range strings.Split(f.text[key:f.lineEnd(f.end(node))], "\n")[1:] {
		s.lines = append(s.lines, strings.TrimPrefix(line, f.indent(key)))
	}
	return s
}

// SetSpelled gives a key a list that is written like one elsewhere, as far as the place allows.
func (n Node) SetSpelled(s Spelling) error {
	if err := n.Set([]any{}); err != nil {
		return err
	}
	nodes, i := n.trail()
	f, node, parent := n.File, nodes[len(nodes)-1], nodes[len(nodes)-2]
	from, to, text := f.start(node), f.end(node), s.flow
	if text == "" {
		text = f.text[to:f.lineEnd(to)] + f.indented(s.lines, f.indent(f.entry(parent, i)))
		from, to = from-1, f.lineEnd(to)
	}
	if f.isJSON() && !(&File{text: text}).isJSON() || n.splice(from, to, text, s.Items) != nil {
		return n.Set(s.Items)
	}
	return nil
}
