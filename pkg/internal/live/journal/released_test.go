package journal

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// Each folder of testdata holds a journal as a release left it in mid-upgrade. Add to them, and never change one.
func TestReleasedJournalsOpenWhole(t *testing.T) {
	folders, err := filepath.Glob("testdata/format-*")
	if must(t, err); len(folders) == 0 {
		t.Fatal("no fixtures")
	}
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			configMap := readJSON[corev1.ConfigMap](t, folder, "configmap.json")
			secret := readJSON[corev1.Secret](t, folder, "secret.json")
			r, err := decode[record.Record](recordKey, entriesOf(configMap))
			must(t, err)
			must(t, r.Check())
			private, err := decode[record.Private](privateKey, secret.Data)
			must(t, err)
			wantAllOf(t, []byte(configMap.Data[recordKey]), r)
			wantAllOf(t, secret.Data[privateKey], private)
		})
	}
}

func readJSON[T any](t *testing.T, folder, name string) *T {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(folder, name))
	must(t, err)
	value := new(T)
	must(t, json.Unmarshal(text, value))
	return value
}

func wantAllOf[T any](t *testing.T, stored []byte, opened *T) {
	t.Helper()
	again, err := json.Marshal(opened)
	must(t, err)
	var want, got map[string]any
	must(t, json.Unmarshal(stored, &want))
	must(t, json.Unmarshal(again, &got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("opening changed it (-stored +opened):\n%s", diff)
	}
}
