package snapshot

import (
	"encoding/json"
	"strconv"
	"testing"
)

func TestLocationKeepsNoCredential(t *testing.T) {
	for text, want := range map[string]Location{
		"https://user:p@ss@charts.example/istio?token=x": "charts.example/istio",
		"oci://gcr.io/istio-release/charts":              "gcr.io/istio-release/charts",
		"gcr.io/istio-release/charts":                    "gcr.io/istio-release/charts",
	} {
		var got Location
		if err := json.Unmarshal([]byte(strconv.Quote(text)), &got); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}
