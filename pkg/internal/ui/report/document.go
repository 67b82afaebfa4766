package report

import (
	"encoding/json"
	"fmt"
	"strings"

	"sigs.k8s.io/yaml"
)

// safeJSON gives a document that is harmless at a terminal and still decodes to the same values.
func safeJSON(document any) (string, error) {
	var raw, safe strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(document); err != nil {
		return "", err
	}
	for _, r := range raw.String() {
		if needsDocumentEscape(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String(), nil
}

// encode gives a harmless document as JSON or YAML.
func encode(document any, format Format) (string, error) {
	safe, err := safeJSON(document)
	if err != nil || format == JSON {
		return safe, err
	}
	converted, err := yaml.JSONToYAML([]byte(safe))
	if err != nil {
		return "", err
	}
	// The YAML encoder cannot be made to escape bidi overrides. JSON can, and is valid YAML.
	if strings.ContainsFunc(string(converted), needsDocumentEscape) {
		return safe, nil
	}
	return string(converted), nil
}

// needsDocumentEscape keeps to the range in which JSON and YAML share an escape; every control is in it.
func needsDocumentEscape(r rune) bool { return r != '\n' && r <= 0xffff && !visible(r) }
