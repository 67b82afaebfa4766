package installer

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// controlPlane has a line for each object: kind, namespace/name, component, revision and the owner's namespace.
func controlPlane(namespace, revision, owner string) []string {
	injector, labels := "/istio-sidecar-injector-"+revision, " Pilot "+revision+" "+owner
	if namespace != "istio-system" {
		injector += "-" + namespace
	}
	return []string{
		"ServiceAccount " + namespace + "/istiod-" + revision + labels,
		"Deployment " + namespace + "/istiod-" + revision + labels,
		"ClusterRole /istiod-clusterrole-" + revision + "-" + namespace + labels,
		"MutatingWebhookConfiguration " + injector + labels,
	}
}

func TestInstalledTellsOneMeshFromAnother(t *testing.T) {
	const usual = "istio-system"
	old, gateway := controlPlane("mesh", "old", usual), []string{"Service edge/in IngressGateways old " + usual}
	for name, tt := range map[string]struct {
		namespace    string
		ours, others []string
	}{
		"the owner is in another namespace": {
			namespace: "mesh", ours: slices.Concat(old, gateway, controlPlane("mesh", "new", "mesh")),
		},
		"a removal was cut short":     {namespace: "mesh", ours: []string{old[0], old[2]}},
		"only a cluster role is left": {namespace: "mesh", ours: controlPlane("mesh", "new", "mesh")[2:3]},
		"another mesh has that owner": {namespace: "mesh", ours: old, others: controlPlane(usual, "other", usual)},
		"and the revision's name too": {
			namespace: "mesh", ours: old, others: slices.Concat(controlPlane(usual, "old", usual), gateway),
		},
		"seen from that mesh": {namespace: usual, ours: controlPlane(usual, "old", usual), others: old},
		"the same name with another owner": {
			namespace: usual, ours: slices.Concat(controlPlane(usual, "old", usual), gateway),
			others: controlPlane("mesh", "old", "mesh"),
		},
	} {
		var objects []*unstructured.Unstructured
		lines := map[*unstructured.Unstructured]string{}
		for _, line := range slices.Concat(tt.others, tt.ours) {
			words, object := strings.Fields(line), &unstructured.Unstructured{}
			namespace, name, _ := strings.Cut(words[1], "/")
			object.SetKind(words[0])
			object.SetNamespace(namespace)
			object.SetName(name)
			object.SetLabels(map[string]string{
				mesh.ComponentLabel: words[2], mesh.RevisionLabel: words[3], mesh.OwnerNamespaceLabel: words[4],
			})
			objects, lines[object] = append(objects, object), line
		}
		var got []string
		for _, object := range ofMesh(objects, tt.namespace) {
			got = append(got, lines[object])
		}
		if diff := cmp.Diff(tt.ours, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
