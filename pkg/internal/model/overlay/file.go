package overlay

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/textfile"
)

const (
	// maxSize is what the Secret that keeps the overlay can hold.
	maxSize  = 1 << 20
	maxDepth = 100
	// maxExpanded bounds the bytes of a document once its aliases are written out.
	maxExpanded = 4 * maxSize
)

func parseFile(file File) (*Overlay, error) {
	text, err := textfile.Decode(file.Name, file.Data, maxSize)
	if err != nil {
		return nil, err
	}
	root, err := decode(text)
	if err == nil {
		return classify(file.Name, root)
	}
	return nil, fmt.Errorf("%s: %w", file.Name, err)
}

// decode checks with a parser that knows line numbers, then converts with the one that istioctl and
// Helm use, so that words like "on" mean what they mean there.
func decode(text []byte) (map[string]any, error) {
	document, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	if document.Kind != yamlv3.MappingNode {
		return nil, fmt.Errorf("line %d: not a map of settings; pass an IstioOperator or Helm values", document.Line)
	}
	budget := maxExpanded
	if err := inspect(document, 0, &budget); err != nil {
		return nil, err
	}
	var root map[string]any
	encoded, err := yaml.YAMLToJSON(text)
	if err != nil || utiljson.Unmarshal(encoded, &root) != nil {
		return nil, errors.New("holds YAML that has no JSON form; remove any type tag, null key, .inf or .nan, and use fewer aliases")
	}
	if root == nil {
		return nil, errors.New("starts with an empty document, so the installer would ignore the rest; remove the extra --- line")
	}
	return root, nil
}

// Only the scanner's own messages carry a line, and they quote nothing from the file.
var placedError = regexp.MustCompile(`^yaml: (line \d+): (.*)$`)

func onlyDocument(text []byte) (*yamlv3.Node, error) {
	var found *yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlv3.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errors.New("is empty; pass the IstioOperator or Helm values that Istio was installed with")
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			if parts := placedError.FindStringSubmatch(err.Error()); parts != nil {
				return nil, fmt.Errorf("%s: not valid YAML: %s", parts[1], parts[2])
			}
			return nil, errors.New("not valid YAML; check the first line, and quote any value that starts with *")
		case len(document.Content) == 0 || document.Content[0].Tag == "!!null":
		case found != nil:
			return nil, fmt.Errorf("line %d: a second document begins; put each in a file of its own", document.Line)
		default:
			found = document.Content[0]
		}
	}
}

func inspect(node *yamlv3.Node, depth int, budget *int) error {
	if *budget -= 1 + len(node.Value); *budget < 0 {
		return fmt.Errorf("line %d: aliases expand to more than %d MiB; write the settings out", node.Line, maxExpanded>>20)
	}
	if depth > maxDepth {
		return fmt.Errorf("line %d: nested more than %d deep; look for an alias that contains itself", node.Line, maxDepth)
	}
	if node.Alias != nil {
		return inspect(node.Alias, depth+1, budget)
	}
	var lines map[string]int
	if node.Kind == yamlv3.MappingNode {
		lines = map[string]int{}
	}
	for i, child := range node.Content {
		if lines != nil && i%2 == 0 && child.Tag != "!!merge" {
			if first, repeated := lines[child.Value]; repeated {
				return fmt.Errorf("line %d: key %q is already set on line %d; keep one of them", child.Line, child.Value, first)
			}
			lines[child.Value] = child.Line
		}
		if err := inspect(child, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

// classify tells the two forms apart. Like istioctl, it accepts a spec without a header.
func classify(name string, root map[string]any) (*Overlay, error) {
	kind, hasKind := root["kind"]
	apiVersion, hasAPIVersion := root["apiVersion"]
	spec, hasSpec := root["spec"]
	if !hasKind && !hasAPIVersion && !hasSpec {
		return &Overlay{root}, nil
	}
	if hasKind && kind != operatorKind {
		return nil, fmt.Errorf("%s: kind is not %s; pass the IstioOperator or Helm values that Istio was installed with", name, operatorKind)
	}
	if text, _ := apiVersion.(string); hasAPIVersion && !strings.Contains(text, "istio.io/") {
		return nil, fmt.Errorf("%s: apiVersion is not Istio's; write %s", name, operatorAPIVersion)
	}
	if spec == nil {
		delete(root, "spec")
	} else if _, isMap := spec.(map[string]any); !isMap {
		return nil, fmt.Errorf("%s: spec is not a map; check its indentation", name)
	}
	operator := empty(true)
	merge(operator.root, root)
	return operator, nil
}
