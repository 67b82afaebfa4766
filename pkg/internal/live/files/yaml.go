package files

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

// oldBooleans are those of YAML 1.1, which is how kubectl reads a manifest.
var oldBooleans = map[string]string{
	"y": "true", "Y": "true", "yes": "true", "Yes": "true", "YES": "true", "on": "true", "On": "true", "ON": "true",
	"n": "false", "N": "false", "no": "false", "No": "false", "NO": "false",
	"off": "false", "Off": "false", "OFF": "false",
}

// converter writes each value on the line that it has in the YAML, so that later errors name the right one.
type converter struct {
	out  bytes.Buffer
	line int
}

func yamlToJSON(text []byte) ([]byte, error) {
	if len(text) > maxYAMLSize {
		return nil, fmt.Errorf("larger than the limit of %d MiB for YAML; save it with -o json, or split it",
			maxYAMLSize>>20)
	}
	c := &converter{line: 1}
	guard := decode.YAMLGuard{MaxDepth: maxDepth, MaxAliased: maxAliased}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return c.out.Bytes(), nil
		} else if err != nil {
			return nil, decode.YAMLError(text, err, "correct it, or save the file again if it is cut off")
		}
		for _, root := range document.Content {
			if err := guard.Check(root); err != nil {
				return nil, err
			}
			objects, err := appended(root)
			if err != nil {
				return nil, err
			}
			for _, object := range objects {
				if err := c.value(object); err != nil {
					return nil, err
				}
				c.out.WriteByte(' ')
			}
		}
	}
}

// appended parts the objects that ">>" has joined without a "---": each begins with the same key.
func appended(root *yaml.Node) ([]*yaml.Node, error) {
	if root.Kind != yaml.MappingNode {
		return []*yaml.Node{root}, nil
	}
	var objects []*yaml.Node
	var has map[string]bool
	for i := 0; i+1 < len(root.Content); i += 2 {
		name := root.Content[i]
		if name.Value == root.Content[0].Value {
			objects, has = append(objects, &yaml.Node{Kind: yaml.MappingNode, Line: name.Line}), map[string]bool{}
		}
		if has[name.Value] {
			twice := fmt.Errorf("%q is there twice; put a line with --- between objects", name.Value)
			return nil, atLine(name.Line, twice)
		}
		last := objects[len(objects)-1]
		has[name.Value], last.Content = true, append(last.Content, name, root.Content[i+1])
	}
	return objects, nil
}

func unaliased(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func (c *converter) value(node *yaml.Node) error {
	// An empty value can claim the line of whatever follows it, which is harmless.
	for ; c.line < node.Line; c.line++ {
		c.out.WriteByte('\n')
	}
	var err error
	switch node = unaliased(node); node.Kind {
	case yaml.SequenceNode:
		c.out.WriteByte('[')
		for i, item := range node.Content {
			if i > 0 {
				c.out.WriteByte(',')
			}
			if err := c.value(item); err != nil {
				return err
			}
		}
		c.out.WriteByte(']')
	case yaml.MappingNode:
		c.out.WriteByte('{')
		err = c.fields(node, map[string]bool{})
		c.out.WriteByte('}')
	default:
		err = c.scalar(node)
	}
	return err
}

// fields writes those of a mapping that are not written yet: its own, of which the last of a name counts,
// then the merged ones.
func (c *converter) fields(node *yaml.Node, written map[string]bool) error {
	last := make(map[string]int, len(node.Content)/2)
	for i := 0; i+1 < len(node.Content); i += 2 {
		last[node.Content[i].Value] = i
	}
	var merged []*yaml.Node
	for i := 0; i+1 < len(node.Content); i += 2 {
		name := unaliased(node.Content[i])
		switch value := node.Content[i+1]; {
		case name.Kind != yaml.ScalarNode:
			return atLine(name.Line, errors.New("a key is not text; "+
				"if this is a Helm template, give the output of helm template"))
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		case !written[name.Value] && last[node.Content[i].Value] == i:
			if len(written) > 0 {
				c.out.WriteByte(',')
			}
			written[name.Value] = true
			c.text(name.Value)
			c.out.WriteByte(':')
			if err := c.value(value); err != nil {
				return err
			}
		}
	}
	for _, source := range merged {
		mapping := unaliased(source)
		if mapping.Kind != yaml.MappingNode {
			return atLine(source.Line, errors.New("<< takes a mapping; correct it"))
		}
		if err := c.fields(mapping, written); err != nil {
			return err
		}
	}
	return nil
}

func (c *converter) scalar(node *yaml.Node) error {
	switch tag := node.ShortTag(); {
	case node.Style == 0 && oldBooleans[node.Value] != "":
		c.out.WriteString(oldBooleans[node.Value])
	case tag == "!!null":
		c.out.WriteString("null")
	case tag == "!!bool" || tag == "!!int" || tag == "!!float":
		var value any
		var encoded []byte
		err := node.Decode(&value)
		if err == nil {
			encoded, err = json.Marshal(value)
		}
		if err != nil {
			return atLine(node.Line, errors.New("this is no number or boolean that Kubernetes takes; put it in quotes"))
		}
		c.out.Write(encoded)
	default:
		c.text(node.Value)
	}
	return nil
}

func (c *converter) text(value string) {
	encoded, _ := json.Marshal(value) // A string always encodes.
	c.out.Write(encoded)
}
