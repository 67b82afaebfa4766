// Package splice edits YAML and JSON text in place, so that every byte outside the edit stays as it was.
package splice

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

// lineBreak is whatever the parser counts as one.
var lineBreak = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

// File is a text and its documents. An edit replaces its fields, so a copy of the struct can undo it.
type File struct {
	Name string

	bom, text string
	// tree and data both list the documents: as written, and with aliases resolved.
	tree *yaml.Node
	data []any
	// host is the string that holds this text, if it is no file of its own.
	host *Node
}

// Parse reads UTF-8. Its errors may quote the text.
func Parse(name string, content []byte) (*File, error) {
	if !utf8.Valid(content) {
		return nil, errors.New("not UTF-8")
	}
	text := strings.TrimPrefix(string(content), "\uFEFF")
	f := &File{Name: name, bom: string(content[:len(content)-len(text)])}
	return f, f.load(text)
}

func (f *File) load(text string) error {
	f.text, f.tree, f.data = text, &yaml.Node{Kind: yaml.SequenceNode}, nil
	guard := decode.YAMLGuard{MaxDepth: 100, MaxAliased: 100_000}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return f.tree.Decode(&f.data)
		} else if err != nil {
			return err
		}
		if err := guard.Check(&document); err != nil {
			return err
		}
		asJSON(&document)
		f.tree.Content = append(f.tree.Content, document.Content...)
	}
}

// asJSON makes keys and dates decode as strings.
func asJSON(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0 && child.Kind == yaml.ScalarNode
		if isKey && child.Tag != "!!merge" || child.Tag == "!!timestamp" {
			child.Tag = "!!str"
		}
		asJSON(child)
	}
}

// Bytes returns the text as it now is.
func (f *File) Bytes() []byte { return []byte(f.bom + f.text) }

// Documents leaves out the empty ones.
func (f *File) Documents() []Node {
	return slices.DeleteFunc(Node{File: f}.Items(), func(n Node) bool { return n.Value() == nil })
}

// Root is the first document with content, or the place for one.
func (f *File) Root() Node { return append(f.Documents(), Node{File: f}.Item(0))[0] }

// Node is a place in a file, which may hold nothing yet. It outlasts edits, except those that renumber a list on
// its way. The zero Node holds nothing and takes no edit.
type Node struct {
	File *File
	path []step
}

// A step is to a key, or without one to an item.
type step struct {
	key   string
	index int
}

// At leads down through mappings.
func (n Node) At(keys ...string) Node {
	n.path = slices.Clip(n.path)
	for _, key := range keys {
		n.path = append(n.path, step{key: key})
	}
	return n
}

// Item leads into a list.
func (n Node) Item(i int) Node { return Node{n.File, append(slices.Clip(n.path), step{index: i})} }

// Parent leads one step back.
func (n Node) Parent() Node { return Node{n.File, n.path[:len(n.path)-1]} }

// Is reports whether both are the same place.
func (n Node) Is(other Node) bool { return n.File == other.File && slices.Equal(n.path, other.path) }

// Items returns none unless the node is a list.
func (n Node) Items() []Node {
	list, _ := n.Value().([]any)
	items := make([]Node, len(list))
	for i := range list {
		items[i] = n.Item(i)
	}
	return items
}

// Inner is the root of the YAML that a string holds.
func (n Node) Inner() Node { return Node{File: &File{Name: n.File.Name, host: &n}}.Item(0) }

// Value returns the content, which must not be changed, or nil.
func (n Node) Value() any {
	value, _ := n.lookup()
	return value
}

// Exists is also true of a key that holds null.
func (n Node) Exists() bool {
	_, found := n.lookup()
	return found
}

// Text returns the content if it is a string.
func (n Node) Text() string {
	text, _ := n.Value().(string)
	return text
}

func (n Node) lookup() (value any, found bool) {
	if n.File == nil {
		return nil, false
	}
	if f := n.File; f.host != nil && (f.tree == nil || f.text != f.host.Text()) && f.load(f.host.Text()) != nil {
		f.data = nil
	}
	value = n.File.data
	for _, s := range n.path {
		if list, _ := value.([]any); s.key == "" && s.index < len(list) {
			value = list[s.index]
			continue
		}
		mapping, _ := value.(map[string]any)
		if value, found = mapping[s.key]; !found {
			return nil, false
		}
	}
	return value, true
}

// trail returns the written nodes on the way, from the list of documents on, as far as there are any.
// The last is entry i of the one before it.
func (n Node) trail() (nodes []*yaml.Node, i int) {
	n.lookup()
	nodes = []*yaml.Node{n.File.tree}
	for _, s := range n.path {
		parent, next := nodes[len(nodes)-1], -1
		for j, child := range parent.Content {
			if parent.Kind == yaml.SequenceNode && s == (step{index: j}) {
				next = j
			} else if parent.Kind == yaml.MappingNode && j%2 == 0 && child.Value == s.key {
				next = j + 1
			}
		}
		if next < 0 {
			break
		}
		nodes, i = append(nodes, parent.Content[next]), next
	}
	return nodes, i
}

// String gives file:line.
func (n Node) String() string { return fmt.Sprintf("%s:%d", n.File.Name, n.Line()) }

// Line is that of the nearest parent if the node holds nothing.
func (n Node) Line() int {
	nodes, _ := n.trail()
	line := max(1, nodes[len(nodes)-1].Line)
	if n.File.host != nil {
		outer, _ := n.File.host.trail()
		line += outer[len(outer)-1].Line
	}
	return line
}
