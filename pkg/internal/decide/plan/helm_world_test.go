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
	releases map[string]*settings.Release
}

func releaseName(name string) mesh.ReleaseName {
	return mesh.ReleaseName{Namespace: meshtest.IstioNamespace, Name: name}
}

// newHelmWorld has the releases base, older and newer. The tags must exist, and belong to older.
func newHelmWorld(t *testing.T, b *meshtest.Builder, from string, tags ...string) *helmWorld {
	w := &helmWorld{newWorld(t, b, from), map[string]*settings.Release{}}
	w.record.Helm = &record.HelmReleases{Base: releaseName("base"), From: releaseName("older"), To: releaseName("newer")}
	w.Add("base", "base", meshtest.NewVersion, "defaultRevision: "+from)
	older := w.Add("older", "istiod", meshtest.OldVersion, "revision: "+from)
	older.Values = older.Values.With(append([]string{}, tags...), "revisionTags")
	older.Objects = []*unstructured.Unstructured{loose(snapshot.MutatingWebhooks.Resource, w.Mesh().Revision(from).Injector)}
	w.Add("newer", "istiod", meshtest.NewVersion, "revision: "+target)
	for _, tag := range tags {
		w.eachTagObject(tag, func(r *snapshot.Resource, object metav1.Object) { w.own(r, object, "older") })
	}
	if validator := snapshot.ValidatingWebhooks.Get(w.Snapshot(), "", mesh.DefaultValidator); validator != nil {
		w.own(snapshot.ValidatingWebhooks.Resource, validator, "base")
	}
	w.afterStep = func(added step.Step) {
		if helm, ok := added.Do.(step.Helm); ok {
			w.helm(helm)
		}
	}
	return w
}

func (w *helmWorld) add(name, chart, version, values string) *settings.Release {
	parsed, _ := release.Parse(version)
	w.releases[name] = &settings.Release{ReleaseName: releaseName(name), Chart: chart, Version: parsed, Number: 7, Values: helmValues(w, values)}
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

func (w *helmWorld) planned(p *step.Plan, err error) *step.Plan {
	w.Helper()
	if err != nil {
		w.Fatalf("planning: %v", err)
	}
	return p
}

func (w *helmWorld) promote() *step.Plan {
	return w.planned(Forward(w.input(), ForwardOptions{Strategy: StrategyTags, NodeAgents: true}))
}

func (w *helmWorld) back() *step.Plan {
	return w.planned(Rollback(w.input(), RollbackOptions{KeepRevision: true}))
}

func (w *helmWorld) helm(added step.Helm) {
	before := w.releases[added.Name]
	after := *before
	after.Values = added.Values
	w.releases[added.Name] = &after
	for _, tag := range after.Tags() {
		w.eachTagObject(tag, func(_ *snapshot.Resource, object metav1.Object) {
			if mesh.ReleaseOf(object) != added.ReleaseName && !slices.Contains(before.Tags(), tag) {
				w.Fatalf("release %s cannot adopt %s", added.Name, object.GetName())
			}
			if revisionOf(object) != after.Values.Text("revision") {
				w.Fatalf("release %s would move %s", added.Name, object.GetName())
			}
		})
	}
	for _, tag := range before.Tags() {
		w.eachTagObject(tag, func(_ *snapshot.Resource, object metav1.Object) {
			if !slices.Contains(after.Tags(), tag) && object.GetAnnotations()[keepAnnotation] != "keep" {
				w.Fatalf("release %s would delete %s", added.Name, object.GetName())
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
	expect(t, slices.Sorted(slices.Values(w.releases["older"].Tags())), older...)
	expect(t, slices.Sorted(slices.Values(w.releases["newer"].Tags())), newer...)
	for _, tag := range w.Mesh().Tags {
		w.eachTagObject(tag.Name, func(_ *snapshot.Resource, object metav1.Object) {
			if marks := object.GetAnnotations(); marks[keepAnnotation]+marks[passingAnnotation] != "" {
				t.Errorf("%s is left with %v", object.GetName(), marks)
			}
		})
	}
}
