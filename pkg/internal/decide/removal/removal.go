// Package removal says what goes with a revision or a tag, and who still uses it. It does no I/O.
package removal

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Objects returns the revision's objects. Tags, and the parts of a gateway or node agent that still runs,
// are never among them.
func Objects(m *mesh.Mesh, installed []*unstructured.Unstructured, revision string) []*unstructured.Unstructured {
	var gatewayParts []*unstructured.Unstructured
	for _, w := range m.Workloads {
		if w.Role != mesh.RoleApp {
			gatewayParts = append(gatewayParts, component.PartsOf(w, installed)...)
		}
	}
	return slices.DeleteFunc(slices.Clone(installed), func(o *unstructured.Unstructured) bool {
		labels := o.GetLabels()
		gatewayService := o.GetKind() == snapshot.Services.Kind && strings.HasSuffix(labels[mesh.ComponentLabel],
			"Gateways")
		return labels[mesh.RevisionLabel] != revision || labels[mesh.TagLabel] != "" ||
			o.GetName() == mesh.DefaultValidator ||
			gatewayService || slices.Contains(gatewayParts, o)
	})
}

// Remains lists what is in the cluster of a revision that should be gone.
func Remains(m *mesh.Mesh, installed []*unstructured.Unstructured, name string) (objects []api.Object) {
	if revision := m.Revision(name); revision != nil {
		objects = append(objects, revision.Ref())
	}
	for _, webhook := range m.Webhooks() {
		if webhook.Own && webhook.Revisions[0] == name {
			objects = append(objects, webhook.Ref)
		}
	}
	for _, object := range Objects(m, installed, name) {
		objects = record.With(objects, step.RefOf(object).Object)
	}
	return objects
}

// InOrder sorts objects as they are to be deleted.
func InOrder(objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	// Webhooks go first: without their istiod they would reject requests.
	rank := func(o *unstructured.Unstructured) int {
		switch {
		case step.RefOf(o).Group == snapshot.MutatingWebhooks.Group:
			return 0
		case o.GetKind() == snapshot.Deployments.Kind:
			return 1
		}
		return 2
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), step.RefOf(a).Compare(step.RefOf(b).Object))
	})
	return objects
}

// TempTagUsers lists what follows one of the plugin's tags.
func TempTagUsers(m *mesh.Mesh, tag string) (problems []api.Problem) {
	for _, object := range m.Followers(tag) {
		problems = append(problems, api.Problem{
			Object: object, Reason: "it follows the plugin's tag " + tag + ", which stays as long as anything does",
			Fix: "give it the " + mesh.RevisionLabel + " label that it should keep",
		})
	}
	return problems
}
