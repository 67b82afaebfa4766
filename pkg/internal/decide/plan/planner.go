package plan

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Input is what every planner starts from.
type Input struct {
	Mesh   *mesh.Mesh
	Record *Record
	// Installed holds the objects that the installer owns, of both revisions.
	Installed []*unstructured.Unstructured
	// Releases holds the Helm releases of the control planes, the gateways and the node agents.
	Releases []*HelmRelease
	// WriteAnyway, which may be nil, says that an object is to be written although Git owns it.
	WriteAnyway func(api.Object) bool
}

// planner builds a plan, and keeps a model of the cluster as the steps so far would leave it.
type planner struct {
	Input
	from, to string
	plan     *Plan

	routing *mesh.Routing
	// changed holds the objects that planned steps alter or create, and nil for those they delete.
	changed map[Target]metav1.Object
	edited  map[Target]Edited
	// settled holds the workloads whose outcome is decided.
	settled     map[api.Object]bool
	byNamespace map[string][]*mesh.Workload

	// passed holds the tags that this plan hands from one Helm release to the other.
	passed map[string]bool

	// prepare runs before anything moves. Later stages add to it what they turn out to need.
	prepare *Stage
	// pins must keep their revision whatever happens to the tags and labels around them.
	pins []pin
	// unpinned is set if one of them cannot be held until a person has acted.
	unpinned bool
	// trying is set while a proposed edit is taken as made.
	trying bool
	// exposedByGit holds the workloads that a newly proposed edit would reroute.
	exposedByGit map[api.Object]bool
}

func newPlanner(in Input) *planner {
	p := &planner{
		Input: in, from: in.Record.FromRevision, to: in.Record.ToRevision, plan: &Plan{Held: in.Record.Held},
		routing: in.Mesh.Routing.Clone(), changed: map[Target]metav1.Object{}, edited: map[Target]Edited{},
		settled: map[api.Object]bool{}, exposedByGit: map[api.Object]bool{}, passed: map[string]bool{}, byNamespace: map[string][]*mesh.Workload{},
	}
	for _, edited := range in.Record.Edited {
		p.edited[edited.Target] = edited
	}
	for _, w := range in.Mesh.Workloads {
		p.byNamespace[w.Ref.Namespace] = append(p.byNamespace[w.Ref.Namespace], w)
	}
	return p
}

func (p *planner) stage(title string) *Stage {
	stage := &Stage{Title: title}
	p.plan.Stages = append(p.plan.Stages, stage)
	return stage
}

func (p *planner) finish() *Plan {
	p.plan.compact()
	slices.SortStableFunc(p.plan.LeftBehind, func(a, b api.Problem) int { return a.Object.Compare(b.Object) })
	return p.plan
}

func (p *planner) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(p.plan.Notes, note) {
		p.plan.Notes = append(p.plan.Notes, note)
	}
}

// leave records that an object stays as it is. Only the first reason is kept.
func (p *planner) leave(object api.Object, reason, fix string) {
	if !p.settled[object] {
		p.settled[object] = true
		p.plan.LeftBehind = append(p.plan.LeftBehind, api.Problem{Object: object, Reason: reason, Fix: fix})
	}
}

// other returns the upgrade's second revision.
func (p *planner) other(revision string) string {
	if revision == p.from {
		return p.to
	}
	return p.from
}

func (p *planner) involves(revision string) bool { return revision == p.from || revision == p.to }

// current returns an object as the planned steps leave it, or nil.
func (p *planner) current(target Target) metav1.Object {
	if object, changed := p.changed[target]; changed {
		return object
	}
	if r := snapshot.Lookup(target.Group, target.Kind); r != nil {
		if object := p.Mesh.Snapshot.Find(r, target.Namespace, target.Name); object != nil {
			return object
		}
	}
	return nil
}

// want is the value that a field should have.
type want struct {
	path  Path
	value Value
}

// change returns the edit that gives the fields those values, and takes it as made. It is nil if they have them,
// or if the change must go through Git.
func (p *planner) change(target Target, wants ...want) *Edit {
	content := contentOf(p.current(target))
	edit := Edit{Target: target}
	differs := false
	for _, w := range wants {
		field := Field{Path: w.path, Before: w.path.get(content), After: w.value}
		edit.Fields = append(edit.Fields, field)
		differs = differs || field.Before != field.After
	}
	if !differs {
		return nil
	}
	if _, err := edit.ApplyTo(content); err != nil {
		p.leave(target.Object, err.Error(), "put it right by hand")
		return nil
	}
	if p.fights(edit) {
		p.propose(edit, content)
		return nil
	}
	p.assume(target, convert(content, snapshot.Lookup(target.Group, target.Kind).New()))
	return &edit
}

// assume takes an object as written, or as deleted if it is nil.
func (p *planner) assume(target Target, object metav1.Object) {
	p.changed[target] = object
	switch o := object.(type) {
	case *corev1.Namespace:
		p.routing.SetNamespaceLabels(o.Name, mesh.LabelsOf(o.Labels))
	case *admissionv1.MutatingWebhookConfiguration:
		p.routing.SetWebhook(o)
	case *admissionv1.ValidatingWebhookConfiguration:
		if o.Name == mesh.DefaultValidator {
			p.routing.SetDefaultValidator(o.Labels[mesh.RevisionLabel])
		}
	case nil:
		if target.Kind == snapshot.MutatingWebhooks.Kind {
			p.routing.SetWebhook(&admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: target.Name}})
		}
	}
}

func (p *planner) create(stage *Stage, webhook *admissionv1.MutatingWebhookConfiguration, description string, lasting bool) {
	target := targetIn(snapshot.MutatingWebhooks.Resource, webhook)
	if p.current(target) != nil {
		return
	}
	webhook.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(target.Kind))
	stage.add("create", target.Object, description, Create{&unstructured.Unstructured{Object: contentOf(webhook)}, lasting})
	p.assume(target, webhook)
}

func (p *planner) delete(stage *Stage, target Target, description string) {
	if object := p.current(target); object != nil {
		stage.add("delete", target.Object, description, Delete{Target: target, UID: object.GetUID(), IfAllWent: stage.tidies})
		p.assume(target, nil)
	}
}

// drifted reports, and leaves behind, an object whose edited fields someone else has changed since.
func (p *planner) drifted(target Target) bool {
	edited, known := p.edited[target]
	if _, ours := p.changed[target]; ours || !known || p.current(target) == nil {
		return false
	}
	content := contentOf(p.current(target))
	for _, field := range edited.Fields {
		if found := field.Path.get(content); !field.ours(found) {
			drift := &DriftError{Field{Path: field.Path, Before: field.last()}, found}
			p.leave(target.Object, drift.Error(), fmt.Sprintf("before the upgrade it was %s; decide which is right, then run the command again", field.Original.shown()))
			if !slices.Contains(p.plan.Forget, target) {
				p.plan.Forget = append(p.plan.Forget, target)
			}
			return true
		}
	}
	return false
}

func (f EditedField) last() Value {
	if len(f.Written) == 0 {
		return f.Original
	}
	return f.Written[len(f.Written)-1]
}
