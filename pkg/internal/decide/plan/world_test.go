package plan

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const old, target = meshtest.Old, meshtest.New

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// world runs plans on a model of a cluster, as the executor does on a real one.
type world struct {
	failer
	*meshtest.Builder
	record   *record.Record
	saved    []*unstructured.Unstructured
	rendered []*unstructured.Unstructured
	// afterStep, if set, looks at the cluster between any two writes.
	afterStep func(step.Step)
	// writeAnyway stands for --waive gitops-owned.
	writeAnyway func(api.Object) bool
}

// newWorld installs the new revision beside from.
func newWorld(t *testing.T, b *meshtest.Builder, from string) *world {
	w := &world{failer: t, Builder: b.Revision(target, meshtest.NewVersion), record: &record.Record{
		Phase: api.PhaseCanary, Upgrade: api.Upgrade{From: meshtest.OldVersion, To: meshtest.NewVersion, FromRevision: from, ToRevision: target},
	}}
	rendering := &world{Builder: meshtest.Cluster(t).Revision(target, meshtest.NewVersion).IngressGateway(target)}
	w.rendered = slices.DeleteFunc(rendering.installed(), func(o *unstructured.Unstructured) bool { return o.GetName() != "istio-ingressgateway" })
	return w
}

func (w *world) installed() []*unstructured.Unstructured {
	var objects []*unstructured.Unstructured
	s := w.Snapshot()
	for _, r := range snapshot.MeshResources() {
		for _, object := range s.Objects(r) {
			if object.GetLabels()[mesh.OwnerNamespaceLabel] != "" {
				objects = append(objects, loose(r, object))
			}
		}
	}
	return objects
}

func loose(r *snapshot.Resource, object metav1.Object) *unstructured.Unstructured {
	u := &unstructured.Unstructured{Object: step.ContentOf(object)}
	u.SetGroupVersionKind(schema.GroupVersionKind{Group: r.Group, Version: "v1", Kind: r.Kind})
	return u
}

// input passes the record through JSON, as every command gets it from the journal.
func (w *world) input() Input {
	w.record = step.Convert(w.record, &record.Record{})
	return Input{Mesh: w.Mesh(), Record: w.record, Installed: w.installed(), WriteAnyway: w.writeAnyway}
}

func (w *world) forward(options ForwardOptions) *step.Plan {
	w.Helper()
	options.Shared = w.rendered
	p, err := Forward(w.input(), options)
	if err != nil {
		w.Fatalf("planning forward: %v", err)
	}
	return p
}

func (w *world) rollback(options RollbackOptions) *step.Plan {
	w.Helper()
	options.Saved = w.saved
	p, err := Rollback(w.input(), options)
	if err != nil {
		w.Fatalf("planning the rollback: %v", err)
	}
	return p
}

func (w *world) run(p *step.Plan) *step.Plan {
	w.runUpTo(p, -1)
	return p
}

// runUpTo stops, as a crash would, after that many steps.
func (w *world) runUpTo(p *step.Plan, steps int) {
	w.record.Held = p.Held
	w.record.Forget(p.Forget)
	w.record.Remember(p.Proposed...)
	for _, stage := range p.Stages {
		w.record.Begin(stage)
		for _, added := range stage.Steps {
			if steps--; steps == -1 {
				return
			}
			w.do(added.Do)
			if w.afterStep != nil {
				w.afterStep(added)
			}
		}
	}
}

func (w *world) do(action step.Action) {
	switch a := action.(type) {
	case Edit:
		r := snapshot.Lookup(a.Group, a.Kind)
		content := step.ContentOf(w.Snapshot().Find(r, a.Namespace, a.Name))
		if _, err := a.ApplyTo(content); err != nil {
			w.Fatalf("editing %s: %v", a.Object, err)
		}
		w.Put(r, step.Convert(content, r.New()))
	case Create:
		w.put(a.Object)
	case Replace:
		r := snapshot.Lookup(step.RefOf(a.Object).Group, a.Object.GetKind())
		w.saved = append(w.saved, loose(r, w.Snapshot().Find(r, a.Object.GetNamespace(), a.Object.GetName())))
		w.put(a.Object)
	case Restore:
		w.put(a.Object)
	case Delete:
		w.Remove(snapshot.Lookup(a.Group, a.Kind), a.Namespace, a.Name)
	case Uninstall:
		for _, object := range a.Objects {
			w.do(object)
		}
	case CheckUnused:
		if dependents := w.Mesh().Dependents(a.Revision, ""); len(dependents) > 0 {
			w.Fatalf("the plan would remove %s, which is still used: %v", a.Revision, dependents)
		}
	case Gate:
		w.record.Wave = nil
	case Move:
		w.move(a)
	}
}

func (w *world) put(object *unstructured.Unstructured) {
	r := snapshot.Lookup(step.RefOf(object).Group, object.GetKind())
	typed := object.DeepCopy()
	delete(typed.Object, "apiVersion")
	delete(typed.Object, "kind")
	w.Put(r, step.Convert(typed.Object, r.New()))
}

func (w *world) move(move step.Move) {
	if move.Edit != nil {
		w.do(*move.Edit)
	}
	m := w.Mesh()
	if i := slices.IndexFunc(m.Gateways, func(g *mesh.KubeGateway) bool { return gatewayRef(g) == move.Object }); i >= 0 {
		g := m.Gateways[i]
		w.KubeGateway(g.Namespace, g.Name, mesh.LabelsOf(g.Labels).Pairs()...)
	} else {
		w.Restart(move.Namespace, move.Name)
	}
	if got := w.revisions()[move.Namespace+"/"+move.Name]; got != move.Revision {
		w.Fatalf("%s came up on %q, not on %s", move.Object, got, move.Revision)
	}
}

// revisions maps namespace/name to the revision of each workload that runs a proxy.
func (w *world) revisions() map[string]string {
	revisions := map[string]string{}
	for _, workload := range w.Mesh().Workloads {
		for revision := range maps.Keys(workload.Proxies()) {
			revisions[workload.Ref.Namespace+"/"+workload.Ref.Name] = revision
		}
	}
	return revisions
}

// state holds every object but the pods, whose names change, and the revision of each workload's pods.
func (w *world) state() map[string]string {
	state := w.revisions()
	s := w.Snapshot()
	for _, r := range snapshot.MeshResources() {
		for _, object := range s.Objects(r) {
			if r != snapshot.Pods.Resource {
				encoded, _ := json.Marshal(object)
				state[r.Ref(object).String()] = string(encoded)
			}
		}
	}
	return state
}

// writes lists a plan's steps, without its checks.
func writes(p *step.Plan) []string {
	var lines []string
	for _, stage := range p.Stages {
		for _, added := range stage.Steps {
			if added.Object != nil {
				lines = append(lines, fmt.Sprintf("%s %s", added.Action, added.Object))
			} else if added.Action != "check" {
				lines = append(lines, added.Action)
			}
		}
	}
	return lines
}
