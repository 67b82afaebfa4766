package e2e

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

// fitsSchema fails the test unless the JSON document is valid for the schema in that file.
func fitsSchema(t *testing.T, path string, document []byte) {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	var schema jsonschema.Schema
	check(t, json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(nil)
	check(t, err)
	var value any
	check(t, json.Unmarshal(document, &value))
	if err := resolved.Validate(value); err != nil {
		t.Errorf("not valid for %s: %v", path, err)
	}
}
