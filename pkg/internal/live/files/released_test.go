package files

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Each file of testdata is a snapshot as a release wrote it. Add to them, and never change one.
func TestReleasedSnapshotsOpenWhole(t *testing.T) {
	type document struct {
		header
		Items []map[string]any `json:"items"`
	}
	names, err := filepath.Glob("testdata/format-*.json")
	if must(t, err); len(names) == 0 {
		t.Fatal("no fixtures")
	}
	for _, name := range names {
		t.Run(filepath.Base(name), func(t *testing.T) {
			text, err := os.ReadFile(name)
			must(t, err)
			s, err := Read([]string{name}, nil)
			must(t, err)
			var stored, opened document
			must(t, json.Unmarshal(text, &stored))
			must(t, json.Unmarshal([]byte(written(t, s)), &opened))

			if opened.Cluster != stored.Cluster || opened.Kubernetes != stored.Kubernetes {
				t.Errorf("opened as %s %s, stored as %s %s",
					opened.Cluster, opened.Kubernetes, stored.Cluster, stored.Kubernetes)
			}
			diff := cmp.Diff(slices.Sorted(slices.Values(stored.Seen)), slices.Sorted(slices.Values(opened.Seen)))
			if diff != "" {
				t.Errorf("seen kinds (-stored +opened):\n%s", diff)
			}
			if diff := cmp.Diff(stored.Items, opened.Items); diff != "" {
				t.Errorf("objects (-stored +opened):\n%s", diff)
			}
		})
	}
}
