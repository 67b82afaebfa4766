package report

import (
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// encode gives a harmless document as JSON or YAML.
func encode(document any, format Format) (string, error) {
	safe, err := words.SafeJSON(document)
	if err != nil || format == JSON {
		return safe, err
	}
	converted, err := yaml.JSONToYAML([]byte(safe))
	if err != nil {
		return "", err
	}
	// The YAML encoder cannot be made to escape bidi overrides. JSON can, and is valid YAML.
	if strings.ContainsFunc(string(converted), words.NeedsDocumentEscape) {
		return safe, nil
	}
	return string(converted), nil
}
