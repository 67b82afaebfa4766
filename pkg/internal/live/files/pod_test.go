package files

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestListedPodsKeepWhatTellsThemApart(t *testing.T) {
	sent := meshtest.ListedPods()
	text, err := json.MarshalIndent(sent, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	content, err := new(Parser).Parse(text)
	if err != nil || len(content.Objects) != len(sent.Items) {
		t.Fatalf("got %+v, %v", content, err)
	}
	for i := range sent.Items {
		want := &sent.Items[i]
		if err := applyDefaults(snapshot.Pods.Resource, want); err != nil {
			t.Fatal(err)
		}
		new(snapshot.Compactor).Compact(want)
		if diff := cmp.Diff(want, content.Objects[i].Object); diff != "" {
			t.Errorf("pod %d (-want +got):\n%s", i, diff)
		}
	}
}
