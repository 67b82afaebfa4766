// Package config reads the file of --config: a flat YAML map from flags' names to their values.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

// MaxSize is far above any real file.
const MaxSize = 1 << 20

// Entry is one flag.
type Entry struct {
	Key  string
	Line int
	// Values has one item unless List is set.
	Values []string
	List   bool
	// Reasons is set where the values were the keys of a map.
	Reasons map[string]string
}

// Parse keeps each value as it was written, so that 1.30 stays a version.
func Parse(name string, data []byte) ([]Entry, error) {
	text, err := decode.Text(name, data, MaxSize)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			return nil, fmt.Errorf(
				"%s: %w",
				name,
				decode.YAMLError(text, err, "write one flag on each line, as in soak: 5m"),
			)
		}
		if entries, err = addEntries(entries, document.Content[0]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
}

const nullTag = "!!null"

func addEntries(entries []Entry, root *yaml.Node) ([]Entry, error) {
	if root.Tag != nullTag && root.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: this is not a map; write one flag on each line, as in soak: 5m", root.Line)
	}
	for pair := range slices.Chunk(root.Content, 2) {
		entry := Entry{Key: pair[0].Value, Line: pair[0].Line}
		if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key == entry.Key }); i >= 0 {
			return nil, fmt.Errorf("line %d: %s is on line %d too; keep one", entry.Line, entry.Key, entries[i].Line)
		}
		if !entry.take(pair[1]) {
			return nil, fmt.Errorf("line %d: %s needs a plain value or a list of them; give it one, or leave it out",
				entry.Line, entry.Key)
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (e *Entry) take(value *yaml.Node) bool {
	plain := func(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag != nullTag }
	if plain(value) {
		e.Values = []string{value.Value}
		return true
	}
	if e.List = true; value.Kind == yaml.MappingNode {
		e.Reasons = map[string]string{}
	}
	for i, item := range value.Content {
		switch {
		case !plain(item):
			return false
		case e.Reasons != nil && i%2 == 1:
			e.Reasons[value.Content[i-1].Value] = item.Value
		default:
			e.Values = append(e.Values, item.Value)
		}
	}
	return value.Kind == yaml.MappingNode || value.Kind == yaml.SequenceNode
}
