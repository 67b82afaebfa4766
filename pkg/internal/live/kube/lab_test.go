package kube

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

func deployment(t *testing.T, labels, container string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: default, labels: `+labels+`}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [`+container+`]}}`), object))
	return object
}

func TestOnLab(t *testing.T) {
	l := lab.New(t)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig = &l.Kubeconfig
	c, err := Connect(flags, "test")
	must(t, err)
	first := deployment(t, "{rev: old, only: old}", "{name: web, image: 'web:1', args: [old]}")
	target := step.RefOf(first)
	get := func() *unstructured.Unstructured {
		object, err := c.Get(ctx, target)
		must(t, err)
		return object
	}
	watcher, err := c.Watch(ctx)
	must(t, err)
	must(t, c.Apply(ctx, first, "installer"))
	must(t, c.Create(ctx, first))

	t.Run("watch and read", func(t *testing.T) {
		must(t, watcher.Until(ctx, func() (bool, error) {
			w := watcher.Workload(target.Object)
			return w != nil && w.ReadyPods() == 1, nil
		}))
		pod, err := c.DryRunPod(ctx, "default", watcher.Workload(target.Object).Template)
		must(t, err)
		s, err := c.Read(ctx, snapshot.Resources())
		must(t, err)
		if pods := snapshot.Pods.In(s); len(pods) != 1 || pod.Spec.ServiceAccountName != "default" {
			t.Errorf("%d pods after a dry run with account %q", len(pods), pod.Spec.ServiceAccountName)
		}
		for _, r := range snapshot.Resources() {
			if reason := s.Unseen(r); reason != "" {
				t.Error(reason)
			}
		}
		found, err := c.List(ctx, []schema.GroupKind{{Group: "absent.test", Kind: "Thing"}, target.GroupKind()}, "",
			"rev=old")
		if err != nil || len(found) != 1 || step.RefOf(found[0]) != target {
			t.Errorf("List = %v, %v", found, err)
		}
	})

	t.Run("without permissions", func(t *testing.T) {
		flags := genericclioptions.NewConfigFlags(false)
		flags.KubeConfig, flags.Impersonate = &l.Kubeconfig, ptr.To("visitor")
		visitor, err := Connect(flags, "test")
		must(t, err)
		_, err = visitor.Watch(ctx)
		wantError(t, err, "ask for list and watch")
		_, err = visitor.List(ctx, []schema.GroupKind{target.GroupKind()}, "", "")
		wantError(t, err, "forbidden")
		s, err := visitor.Read(ctx, snapshot.MeshResources())
		must(t, err)
		if user := visitor.User(ctx); s.Unseen(snapshot.Pods.Resource) == "" || user != "visitor" {
			t.Errorf("pods count as seen by %s", user)
		}
	})

	t.Run("restore", func(t *testing.T) {
		saved := get()
		must(t, c.Apply(ctx, deployment(t, "{rev: new}", "{name: web, image: 'web:2', env: [{name: NEW, value: x}]}"),
			"installer"))
		_, err := c.Patch(ctx, target, []byte(`{"spec":{"replicas":2}}`), "autoscaler")
		must(t, err)
		must(t, c.Restore(ctx, saved))
		want := saved.DeepCopy()
		must(t, unstructured.SetNestedField(want.Object, int64(2), "spec", "replicas"))
		if diff := cmp.Diff(want.Object["spec"], get().Object["spec"]) + cmp.Diff(want.GetLabels(),
			get().GetLabels()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
		// An apply removes a field only if its manager owns it again.
		must(t, c.Apply(ctx, deployment(t, "{rev: new}", "{name: web, image: 'web:2'}"), "installer"))
		if labels := get().GetLabels(); labels["only"] != "" {
			t.Errorf("the installer no longer manages its labels: %v", labels)
		}

		must(t, c.Delete(ctx, target, "another-uid"))
		must(t, c.Delete(ctx, target, get().GetUID()))
		must(t, c.Delete(ctx, target, ""))
		if _, err := c.Get(ctx, target); !apierrors.IsNotFound(err) {
			t.Fatalf("after Delete: %v", err)
		}
		must(t, watcher.Until(ctx, func() (bool, error) { return watcher.Workload(target.Object) == nil, nil }))
		must(t, c.Restore(ctx, saved))
		if diff := cmp.Diff(saved.Object["spec"], get().Object["spec"]); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})

	t.Run("edit", func(t *testing.T) {
		relabel := func(before, after step.Value) step.Edit {
			return step.Edit{
				Ref:    target,
				Fields: []step.Field{{Path: step.Path{"metadata", "labels", "rev"}, Before: before, After: after}},
			}
		}
		// Made again, the edit is no drift.
		for range 2 {
			must(t, c.Edit(ctx, relabel(`"old"`, "")))
		}
		var drift *step.DriftError
		if err := c.Edit(ctx, relabel(`"old"`, `"new"`)); !errors.As(err, &drift) {
			t.Errorf("error = %v, want drift", err)
		}
		if diff := cmp.Diff(map[string]string{"only": "old"}, get().GetLabels()); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}
