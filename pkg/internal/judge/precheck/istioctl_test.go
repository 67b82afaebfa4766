package precheck

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestIstioctlFindings(t *testing.T) {
	var messages []IstioctlMessage
	if err := json.Unmarshal([]byte(`[
		{"code": "IST0141", "level": "Error", "origin": "Cluster", "message": "no permission", "documentationUrl": "x"},
		{"code": "IST0168", "level": "Warning", "origin": "Service shop/a", "message": "changes"},
		{"code": "IST0168", "level": "Warning", "origin": "Namespace shop", "message": "changes"},
		{"code": "IST0102", "level": "Info", "message": "by the way"}]`), &messages); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range IstioctlFindings(messages) {
		got = append(got, fmt.Sprintf("%s|%s|%s", f.Severity, f.Blocks, f.Objects))
	}
	want := []string{"blocker|install|[]", "warning||[Service shop/a Namespace shop]", "note||[]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
