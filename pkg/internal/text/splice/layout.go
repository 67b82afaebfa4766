package splice

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const quotes = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle

var (
	properties = regexp.MustCompile(`^([&!]\S*\s+)*`)
	quoted     = regexp.MustCompile(`^(?s:"([^"\\]|\\.)*"|'([^']|'')*')`)
	flowFiller = regexp.MustCompile(`^([\s,]|#.*)*`)
	marker     = regexp.MustCompile(`(?m)^---([ \t].*|\r)?$`)
)

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

func isBlock(node *yaml.Node) bool { return len(node.Content) > 0 && !isFlow(node) }

// width is how many nodes make an entry of a collection.
func width(node *yaml.Node) int {
	if node.Kind == yaml.MappingNode {
		return 2
	}
	return 1
}

func (f *File) eol() string {
	if first, _, _ := strings.Cut(f.text, "\n"); strings.HasSuffix(first, "\r") {
		return "\r\n"
	}
	return "\n"
}

func (f *File) isJSON() bool { return json.Valid([]byte(f.text)) && f.text != "{}" && f.text != "{}\n" }

func (f *File) lineStart(at int) int { return strings.LastIndexByte(f.text[:at], '\n') + 1 }

// lineEnd lies before the line break. Lines are added and removed there, so a last line needs none.
func (f *File) lineEnd(at int) int {
	if i := strings.IndexAny(f.text[at:], "\r\n"); i >= 0 {
		return at + i
	}
	return len(f.text)
}

// beforeBreak steps back over the line break that ends at an offset, if any does.
func (f *File) beforeBreak(at int) int {
	return len(strings.TrimSuffix(strings.TrimSuffix(f.text[:at], "\n"), "\r"))
}

func (f *File) indent(at int) string { return strings.Repeat(" ", at-f.lineStart(at)) }

func (f *File) startsLine(at int) bool { return strings.TrimSpace(f.text[f.lineStart(at):at]) == "" }

// unit is the indentation of the first nested mapping.
func (f *File) unit() string {
	for _, root := range f.tree.Content {
		for _, child := range root.Content {
			if isBlock(child) && child.Kind == yaml.MappingNode && child.Content[0].Column > root.Column {
				return strings.Repeat(" ", child.Content[0].Column-root.Column)
			}
		}
	}
	return "  "
}

// offset includes a node's anchor and tag.
func (f *File) offset(node *yaml.Node) int {
	at := 0
	if breaks := lineBreak.FindAllStringIndex(f.text, node.Line-1); len(breaks) > 0 {
		at = breaks[len(breaks)-1][1]
	}
	for range node.Column - 1 {
		_, size := utf8.DecodeRuneInString(f.text[at:])
		at += size
	}
	return at
}

func (f *File) start(node *yaml.Node) int {
	at := f.offset(node)
	return at + len(properties.FindString(f.text[at:]))
}

func (f *File) end(node *yaml.Node) int {
	if isBlock(node) {
		return f.end(node.Content[len(node.Content)-1])
	}
	at := f.start(node)
	switch {
	case isFlow(node):
		if at++; len(node.Content) > 0 {
			at = f.end(node.Content[len(node.Content)-1])
		}
		return min(len(f.text), at+len(flowFiller.FindString(f.text[at:]))+1)
	case node.Style&quotes != 0:
		return at + len(quoted.FindString(f.text[at:]))
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		at = f.lineEnd(at)
	}
	// Without quotes there are no escapes, so each word stands in the text as it is.
	for word := range strings.FieldsSeq(node.Value) {
		if i := strings.Index(f.text[at:], word); i >= 0 {
			at += i + len(word)
		}
	}
	return at
}

// entry returns where the key or dash before a collection's node i stands.
func (f *File) entry(parent *yaml.Node, i int) int {
	at := f.offset(parent.Content[i-i%width(parent)])
	if parent.Kind == yaml.SequenceNode && !isFlow(parent) {
		return max(0, strings.LastIndexByte(f.text[:at], '-'))
	}
	return at
}

// afterColon takes the key of a mapping.
func (f *File) afterColon(key *yaml.Node) int {
	at := f.end(key)
	return at + strings.IndexByte(f.text[at:], ':') + 1
}

// lines returns the whole lines of a block's entry. An item that is a mapping owns the comments right above it.
func (f *File) lines(parent *yaml.Node, i int) (from, to int) {
	at := f.entry(parent, i)
	from = f.lineStart(at)
	for parent.Kind == yaml.SequenceNode && parent.Content[i].Kind == yaml.MappingNode && from > 0 &&
		strings.HasPrefix(f.text[f.lineStart(from-1):], f.indent(at)+"#") {
		from = f.lineStart(from - 1)
	}
	return from, f.lineEnd(f.end(parent.Content[i]))
}

// document returns the start of a document's marker and of its next line, and the start of the next marker.
func (f *File) document(root *yaml.Node) (from, body, to int) {
	at := f.offset(root)
	for _, found := range marker.FindAllStringIndex(f.text, -1) {
		if found[0] > at {
			return from, body, found[0]
		}
		from, body = found[0], min(len(f.text), found[1]+1)
	}
	return from, body, len(f.text)
}

// separator is what goes between the entries of a flow collection.
func (f *File) separator(parent *yaml.Node) string {
	last := len(parent.Content) - 1
	at := f.entry(parent, last)
	if f.startsLine(at) {
		return "," + f.eol() + f.text[f.lineStart(at):at]
	}
	if last >= width(parent) {
		return f.text[min(at, f.end(parent.Content[last-width(parent)])):at]
	}
	return ", "
}

// inline writes a value on one line, in the given quotes if it is a string.
func (f *File) inline(value any, style yaml.Style) string {
	var parts []string
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			parts = append(parts, f.inline(item, style))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, f.inline(key, 0)+": "+f.inline(value[key], style))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case string:
		if style&yaml.SingleQuotedStyle != 0 && !lineBreak.MatchString(value) {
			return "'" + strings.ReplaceAll(value, "'", "''") + "'"
		}
		if style&quotes == 0 && !f.needsQuotes(value) {
			return value
		}
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// What cannot be encoded leaves a gap, which the check after each edit finds.
	_ = encoder.Encode(value)
	return strings.TrimSpace(text.String())
}

// needsQuotes relies on the encoder, which also quotes what YAML 1.1, and so Helm, would not take for a string.
func (f *File) needsQuotes(text string) bool {
	plain, _ := yaml.Marshal(text)
	return string(plain) != text+"\n" || strings.ContainsAny(text, ",[]{}") || f.isJSON()
}

// block writes a value below new parents, as lines that each begin with a break.
func (f *File) block(path []step, value any, style yaml.Style, indent string) string {
	text, lead := "", f.eol()+indent
	for _, s := range path {
		if s.key == "" {
			text, indent, lead = text+lead+"-", indent+"  ", " "
		} else {
			text, indent = text+lead+f.inline(s.key, 0)+":", indent+f.unit()
			lead = f.eol() + indent
		}
	}
	return text + " " + f.inline(value, style)
}
