package overlay

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/text/decode"
)

const (
	// maxSize is what the Secret that keeps the overlay can hold.
	maxSize    = 1 << 20
	maxDepth   = 100
	maxAliased = 40_000
)

func parseFile(file File) (*Overlay, error) {
	text, err := decode.Text(file.Name, file.Data, maxSize)
	if err != nil {
		return nil, err
	}
	root, err := parseYAML(text)
	if err == nil {
		return classify(file.Name, root)
	}
	return nil, fmt.Errorf("%s: %w", file.Name, err)
}

// parseYAML checks with a parser that knows line numbers, then converts with the one that istioctl and
// Helm use, so that words like "on" mean what they mean there.
func parseYAML(text []byte) (map[string]any, error) {
	document, others, err := mainDocument(text)
	if err != nil {
		return nil, err
	}
	if document.Kind != yamlv3.MappingNode {
		return nil, fmt.Errorf("line %d: not a map of settings; pass an IstioOperator or Helm values", document.Line)
	}
	guard := decode.YAMLGuard{MaxDepth: maxDepth, MaxAliased: maxAliased}
	if err := cmp.Or(guard.Check(document), uniqueKeys(document)); err != nil {
		return nil, err
	}
	if len(others) > 0 {
		text, _ = yamlv3.Marshal(document) // What cannot be written is refused below.
	}
	var root map[string]any
	encoded, err := yaml.YAMLToJSON(text)
	if err != nil || utiljson.Unmarshal(encoded, &root) != nil {
		return nil, errors.New("holds YAML that has no JSON form; " +
			"remove any type tag, null key, .inf or .nan, and use fewer aliases")
	}
	if root == nil {
		return nil, errors.New("starts with an empty document, so the installer would ignore the rest; " +
			"remove the extra --- line")
	}
	return root, nil
}

// LeftOut names the Kubernetes objects that stand beside a file's IstioOperator, and that Parse passes over.
func LeftOut(file File) (objects []string) {
	text, _ := decode.Text(file.Name, file.Data, maxSize) // Parse reports both errors.
	_, others, _ := mainDocument(text)
	for _, other := range others {
		objects = append(objects, fmt.Sprintf("%s on line %d", kindOf(other), other.Line))
	}
	return objects
}

func kindOf(document *yamlv3.Node) string {
	for i := 0; document.Kind == yamlv3.MappingNode && i < len(document.Content); i += 2 {
		if document.Content[i].Value == "kind" {
			return document.Content[i+1].Value
		}
	}
	return ""
}

// mainDocument returns a file's only document, or its only IstioOperator and the other objects.
func mainDocument(text []byte) (main *yamlv3.Node, others []*yamlv3.Node, _ error) {
	var all []*yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlv3.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, nil, decode.YAMLError(text, err, "correct it")
		}
		if len(document.Content) > 0 && document.Content[0].Tag != "!!null" {
			all, main = append(all, &document), cmp.Or(main, document.Content[0])
		}
	}
	if len(all) == 0 {
		return nil, nil, errors.New("is empty; pass the IstioOperator or Helm values that Istio was installed with")
	}
	var operators []*yamlv3.Node
	for _, document := range all {
		if root := document.Content[0]; kindOf(root) == operatorKind {
			operators = append(operators, root)
		} else if kindOf(root) != "" {
			others = append(others, root)
		}
	}
	switch {
	case len(all) == 1:
		return main, nil, nil
	case len(operators) > 1:
		return nil, nil, fmt.Errorf("line %d: a second %s begins; put each in a file of its own",
			operators[1].Line, operatorKind)
	case len(operators) == 0 || len(others) != len(all)-1:
		return nil, nil, fmt.Errorf("line %d: a second document begins; put each in a file of its own", all[1].Line)
	}
	return operators[0], others, nil
}

// uniqueKeys need not follow aliases, as it meets each anchor where it is written.
func uniqueKeys(node *yamlv3.Node) error {
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yamlv3.MappingNode && i%2 == 0 && child.Tag != "!!merge" {
			if first, repeated := lines[child.Value]; repeated {
				return fmt.Errorf("line %d: key %q is already set on line %d; keep one of them",
					child.Line, child.Value, first)
			}
			lines[child.Value] = child.Line
		}
		if err := uniqueKeys(child); err != nil {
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
		return nil, fmt.Errorf("%s: kind is not %s; "+
			"pass the IstioOperator or Helm values that Istio was installed with", name, operatorKind)
	}
	if text, _ := apiVersion.(string); hasAPIVersion && !strings.Contains(text, "istio.io/") {
		return nil, fmt.Errorf("%s: apiVersion is not Istio's; write %s", name, operatorAPIVersion)
	}
	if spec == nil {
		delete(root, "spec")
	} else if _, isMap := spec.(map[string]any); !isMap {
		return nil, fmt.Errorf("%s: spec is not a map; check its indentation", name)
	}
	operator := Empty(true)
	merge(operator.root, root)
	return operator, nil
}
