package plan

import (
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// helmWorld adds Helm's rules to a world: a release adopts only what is marked as its own,
// and deletes what it no longer lists unless that is marked to be kept.
type helmWorld struct {
	*world
	releases map[string]*HelmRelease
}

func releaseName(name string) mesh.ReleaseName {
	return mesh.ReleaseName{Namespace: meshtest.IstioNamespace, Name: name}
}

// newHelmWorld has the releases base, older and newer. The tags must exist, and belong to older.
func newHelmWorld(t *testing.T, b *meshtest.Builder, from string, tags ...string) *helmWorld {
	w := &helmWorld{newWorld(t, b, from), map[string]*HelmRelease{}}
	w.record.Helm = &HelmReleases{Base: releaseName("base"), From: releaseName("older"), To: releaseName("newer")}
	w.add("base", "base", meshtest.NewVersion, "defaultRevision: "+from)
	older := w.add("older", "istiod", meshtest.OldVersion, "revision: "+from)
	older.Values = older.Values.With(append([]string{}, tags...), "revisionTags")
	older.Objects = []*unstructured.Unstructured{loose(snapshot.MutatingWebhooks.Resource, w.Mesh().Revision(from).Injector)}
	w.add("newer", "istiod", meshtest.NewVersion, "revision: "+target)
	for _, tag := range tags {
		w.eachTagObject(tag, func(r *snapshot.Resource, object metav1.Object) { w.own(r, object, "older") })
	}
	if validator := snapshot.ValidatingWebhooks.Get(w.Snapshot(), "", mesh.DefaultValidator); validator != nil {
		w.own(snapshot.ValidatingWebhooks.Resource, validator, "base")
	}
	w.afterStep = func(step Step) {
		if helm, ok := step.Do.(Helm); ok {
			w.helm(helm)
		}
	}
	return w
}

func (w *helmWorld) add(name, chart, version, values string) *HelmRelease {
	parsed, _ := release.Parse(version)
	w.releases[name] = &HelmRelease{ReleaseName: releaseName(name), Chart: chart, Version: parsed, Number: 7, Values: helmValues(w, values)}
	return w.releases[name]
}

func (w *helmWorld) own(r *snapshot.Resource, object metav1.Object, name string) {
	owned := loose(r, object)
	owned.SetAnnotations(map[string]string{mesh.ReleaseNameAnnotation: name, mesh.ReleaseNamespaceAnnotation: meshtest.IstioNamespace})
	labels := map[string]string{"app.kubernetes.io/managed-by": "Helm"}
	maps.Copy(labels, owned.GetLabels())
	owned.SetLabels(labels)
	w.put(owned)
}

func (w *helmWorld) eachTagObject(name string, visit func(*snapshot.Resource, metav1.Object)) {
	tag := w.Mesh().Tag(name)
	if tag != nil && tag.Injector != nil {
		visit(snapshot.MutatingWebhooks.Resource, tag.Injector)
	}
	if tag != nil && tag.Service != nil {
		visit(snapshot.Services.Resource, tag.Service)
	}
}

func (w *helmWorld) input() Input {
	in := w.world.input()
	in.Installed, in.Releases = nil, slices.Collect(maps.Values(w.releases))
	return in
}

func (w *helmWorld) planned(p *Plan, err error) *Plan {
	w.Helper()
	if err != nil {
		w.Fatalf("planning: %v", err)
	}
	return p
}

func (w *helmWorld) promote() *Plan {
	return w.planned(Forward(w.input(), ForwardOptions{Strategy: StrategyTags, NodeAgents: true}))
}

func (w *helmWorld) back() *Plan {
	return w.planned(Rollback(w.input(), RollbackOptions{KeepRevision: true}))
}

func (w *helmWorld) helm(step Helm) {
	before := w.releases[step.Name]
	after := *before
	after.Values = step.Values
	w.releases[step.Name] = &after
	for _, tag := range after.tags() {
		w.eachTagObject(tag, func(_ *snapshot.Resource, object metav1.Object) {
			if mesh.ReleaseOf(object) != step.ReleaseName && !slices.Contains(before.tags(), tag) {
				w.Fatalf("release %s cannot adopt %s", step.Name, object.GetName())
			}
			if revisionOf(object) != after.Text("revision") {
				w.Fatalf("release %s would move %s", step.Name, object.GetName())
			}
		})
	}
	for _, tag := range before.tags() {
		w.eachTagObject(tag, func(_ *snapshot.Resource, object metav1.Object) {
			if !slices.Contains(after.tags(), tag) && object.GetAnnotations()[keepAnnotation] != "keep" {
				w.Fatalf("release %s would delete %s", step.Name, object.GetName())
			}
		})
	}
	for _, object := range after.Objects {
		w.put(object)
	}
}

// wantTags checks what the releases list, and that no hand-over is left open.
func (w *helmWorld) wantTags(t *testing.T, older, newer []string) {
	t.Helper()
	expect(t, slices.Sorted(slices.Values(w.releases["older"].tags())), older...)
	expect(t, slices.Sorted(slices.Values(w.releases["newer"].tags())), newer...)
	for _, tag := range w.Mesh().Tags {
		w.eachTagObject(tag.Name, func(_ *snapshot.Resource, object metav1.Object) {
			if marks := object.GetAnnotations(); marks[keepAnnotation]+marks[passingAnnotation] != "" {
				t.Errorf("%s is left with %v", object.GetName(), marks)
			}
		})
	}
}
