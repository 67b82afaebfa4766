package component

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func TestOnlyALowerCeilingIsWarnedOf(t *testing.T) {
	autoscaler := func(revision string, ceiling int64) []*unstructured.Unstructured {
		return []*unstructured.Unstructured{{Object: map[string]any{
			"kind": "HorizontalPodAutoscaler", "metadata": map[string]any{"name": "istiod-" + revision},
			"spec": map[string]any{"maxReplicas": ceiling},
		}}}
	}
	sides := api.Upgrade{FromRevision: "a", ToRevision: "b"}
	for before, want := range map[int64]bool{20: true, 5: false, 2: false} {
		got := SmallerAutoscaler(sides, autoscaler("a", before), autoscaler("b", 5))
		if strings.HasSuffix(got, "maxReplicas=20") != want || (got != "") != want {
			t.Errorf("from %d to 5: got %q", before, got)
		}
	}
}
