package plan

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestHalfRestored(t *testing.T) {
	managedBy := func(managers []string) *unstructured.Unstructured {
		var entries []metav1.ManagedFieldsEntry
		for _, manager := range managers {
			entries = append(entries, metav1.ManagedFieldsEntry{Manager: manager})
		}
		object := &unstructured.Unstructured{}
		object.SetName("istio-ingressgateway")
		object.SetManagedFields(entries)
		return object
	}
	for name, test := range map[string]struct {
		saved, live []string
		want        bool
	}{
		"cut between the two writes": {[]string{"istio-operator"}, []string{"istio-operator", step.FieldManager}, true},
		"handed back":                {[]string{"istio-operator"}, []string{"istio-operator"}, false},
		"edited by someone since":    {[]string{"istio-operator"}, []string{"istio-operator", "kubectl-edit"}, false},
		"the plugin's before":        {[]string{step.FieldManager}, []string{step.FieldManager}, false},
		"nobody to hand back to":     {nil, []string{step.FieldManager}, false},
	} {
		p := &planner{Input: Input{Installed: []*unstructured.Unstructured{managedBy(test.live)}}}
		if got := p.halfRestored(managedBy(test.saved)); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}
