package envoy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

// MaxDumpSize is the most bytes that a dump may hold.
const MaxDumpSize = 128 << 20

const (
	// maxYAMLSize is lower because YAML takes many times the time and memory.
	maxYAMLSize = 16 << 20
	maxDepth    = 200
	// maxPreamble is how much text may come before JSON.
	maxPreamble = 64 << 10
	// maxAliased is how many values YAML aliases may stand for in all.
	maxAliased = 10_000
)

var errTooDeep = fmt.Errorf("nested deeper than the limit of %d levels; check that it is the right file", maxDepth)

// jsonStart finds a document at the start of a line, or right after curl's progress meter.
var jsonStart = regexp.MustCompile(`(?m)(?:\A\s*|^|:\d\d +[\d.]+[kM]?|:-- +[\d.]+[kM]?)(\{\s*["}]|\[\s*[{\]])`)

// parse reads one JSON or YAML document. What a terminal printed around JSON is passed over.
// Its errors quote none of it, as it may hold secrets.
func parse(data []byte) (any, error) {
	trimmed := bytes.TrimSpace(data)
	if len(trimmed) == 0 {
		return nil, errors.New("it is empty; save the dump again")
	}
	// Looking further would only slow down YAML.
	found := jsonStart.FindSubmatchIndex(data[:min(len(data), maxPreamble)])
	switch {
	case found != nil:
		return parseJSON(data, found[2])
	case trimmed[0] == '{' || trimmed[0] == '[':
		return parseJSON(data, 0)
	}
	return parseYAML(data)
}

func parseJSON(data []byte, start int) (any, error) {
	if jsonTooDeep(data[start:]) {
		return nil, errTooDeep
	}
	lineAt := func(offset int) int { return 1 + bytes.Count(data[:min(offset, len(data))], []byte("\n")) }
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(data[start:]))
	err := decoder.Decode(&tree)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d is not valid JSON, so it is damaged or cut off; save the dump again",
			lineAt(start+int(syntax.Offset)-1))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, errors.New("the JSON is cut off; save the dump again")
	} else if err != nil {
		return nil, errors.New("it holds a number that is out of range; save the dump again")
	}
	rest := bytes.TrimLeft(data[start+int(decoder.InputOffset()):], " \t\n")
	if len(rest) > 0 && (bytes.ContainsAny(rest[:1], `,]}"{`) || jsonStart.Match(rest)) {
		return nil, fmt.Errorf("more JSON follows from line %d, so it holds several documents or lacks its start; "+
			"save one dump in each file", lineAt(len(data)-len(rest)))
	}
	return tree, nil
}

func jsonTooDeep(data []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(data) && depth <= maxDepth; i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		}
	}
	return depth > maxDepth
}

func parseYAML(data []byte) (any, error) {
	if len(data) > maxYAMLSize {
		return nil, fmt.Errorf("not JSON, and larger than the limit of %d MiB for YAML; save the dump as JSON",
			maxYAMLSize>>20)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var document, second yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("it holds only comments; " + howToDump)
	} else if err != nil {
		return nil, decode.YAMLError(data, err, howToDump)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || second.Content[0].Tag != "!!null") {
		return nil, errors.New("it holds more than one YAML document; " + howToDump)
	}
	guard := decode.YAMLGuard{MaxDepth: maxDepth, MaxAliased: maxAliased}
	if err := guard.Check(document.Content[0]); err != nil {
		return nil, err
	}
	return yamlTree(document.Content[0]), nil
}

func yamlTree(node *yaml.Node) any {
	switch node.Kind {
	case yaml.AliasNode:
		return yamlTree(node.Alias)
	case yaml.SequenceNode:
		list := make([]any, len(node.Content))
		for i, item := range node.Content {
			list[i] = yamlTree(item)
		}
		return list
	case yaml.MappingNode:
		tree := object{}
		for i := 0; i+1 < len(node.Content); i += 2 {
			tree[node.Content[i].Value] = yamlTree(node.Content[i+1])
		}
		return tree
	}
	return yamlScalar(node)
}

func yamlScalar(node *yaml.Node) any {
	switch node.ShortTag() {
	case "!!null":
		return nil
	case "!!bool":
		if truth, err := strconv.ParseBool(node.Value); err == nil {
			return truth
		}
	case "!!int", "!!float":
		var number float64
		if json.Unmarshal([]byte(node.Value), &number) == nil {
			return number
		}
	}
	return node.Value
}
