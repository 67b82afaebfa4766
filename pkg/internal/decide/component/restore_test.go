package component

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestRestoreKeepsWhatOthersChanged(t *testing.T) {
	parse := func(text string) (content map[string]any) {
		if err := yaml.Unmarshal([]byte(text), &content); err != nil {
			t.Fatal(err)
		}
		return content
	}
	pod := func(container string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: parse("spec: {containers: [{name: proxy, " + container + "}]}")}
	}
	const limit = `{"f:resources": {"f:limits": {"f:cpu": {}}}}`
	for name, test := range map[string]struct {
		manager, fields, live, want string
		kept, lost                  []string
	}{
		"a limit": {
			manager: "kubectl-edit", fields: limit, live: "image: new, resources: {limits: {cpu: 2}}",
			want: "image: old, env: [{name: A}], resources: {limits: {cpu: 2}}", kept: []string{"kubectl-edit"},
		},
		"the upgrade's own limit": {
			manager: step.FieldManager, fields: limit, live: "image: new, resources: {limits: {cpu: 2}}",
			want: "image: old, env: [{name: A}]",
		},
		"an added list item": {
			manager: "kubectl-set", fields: `{"f:env": {"k:{\"name\":\"B\"}": {".": {}, "f:name": {}, "f:value": {}}}}`,
			live: "image: new, env: [{name: NEW}, {name: B, value: b}]",
			want: "image: old, env: [{name: A}, {name: B, value: b}]", kept: []string{"kubectl-set"},
		},
		"an image": {
			manager: "kubectl-set", fields: `{"f:image": {}}`, live: "image: patched",
			want: "image: old, env: [{name: A}]", lost: []string{"its image, by kubectl-set"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			fields := `{"f:spec": {"f:containers": {"k:{\"name\":\"proxy\"}": ` + test.fields + `}}}`
			managers := []metav1.ManagedFieldsEntry{{Manager: test.manager, FieldsV1: metav1.NewFieldsV1(fields)}}
			live, want := pod(test.live), pod(test.want)
			if live.SetManagedFields(managers); test.kept != nil {
				want.SetManagedFields(managers)
			}
			merged, kept, lost := WithOthersChanges(pod("image: old, env: [{name: A}]"), live)
			if diff := cmp.Diff(want, merged); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if !slices.Equal(kept, test.kept) || !slices.Equal(lost, test.lost) {
				t.Errorf("kept %q and lost %q, want %q and %q", kept, lost, test.kept, test.lost)
			}
		})
	}
}
