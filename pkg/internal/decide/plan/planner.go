// Package plan decides every write of canary, promote, rollback and finalize. It does no I/O.
//
// Each planner compares the mesh with where it should be, so planning again after a crash gives
// exactly the work that is left.
package plan

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/helm"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Input is what every planner starts from.
type Input struct {
	Mesh   *mesh.Mesh
	Record *record.Record
	// Installed holds the objects that the installer owns, of both revisions.
	Installed []*unstructured.Unstructured
	// Releases holds the Helm releases of the control planes, the gateways and the node agents.
	Releases settings.Releases
	// WriteAnyway, which may be nil, says that an object is to be written although Git owns it.
	WriteAnyway func(api.Object) bool
	// Joined is set where the mesh spans clusters.
	Joined bool
	// Again is set where the scope was checked by an earlier plan, so that what has since been deleted is no error.
	Again bool
}

// Helm returns the part of it that Helm's releases depend on.
func (in Input) Helm() helm.State {
	return helm.State{Mesh: in.Mesh, Record: in.Record, Releases: in.Releases}
}

// planner builds a plan, and keeps a model of the cluster as the steps so far would leave it.
type planner struct {
	Input
	from, to string
	plan     *step.Plan
	// back is set in a rollback.
	back bool

	routing *mesh.Routing
	// changed holds the objects that planned steps alter or create, and nil for those they delete.
	changed map[step.Ref]metav1.Object
	edited  map[step.Ref]record.Edited
	// decided holds the workloads whose outcome is decided.
	decided     map[api.Object]bool
	byNamespace map[string][]*mesh.Workload

	// passed holds the tags that this plan hands from one Helm release to the other.
	passed map[string]bool

	// prepare runs before anything moves. Later stages add to it what they turn out to need.
	prepare *step.Stage
	// holds must keep their revision whatever happens to the tags and labels around them.
	holds []hold
	// cannotHold is set if one of them cannot be held until a person has acted.
	cannotHold bool
	// assumingCommit is set while a proposed edit is taken as made.
	assumingCommit bool
	// exposedByGit holds the workloads that a newly proposed edit would reroute.
	exposedByGit map[api.Object]bool
}

func newPlanner(in Input) *planner {
	p := &planner{
		Input: in, from: in.Record.FromRevision, to: in.Record.ToRevision, plan: &step.Plan{Held: in.Record.Held},
		routing: in.Mesh.Routing.Clone(), changed: map[step.Ref]metav1.Object{}, edited: map[step.Ref]record.Edited{},
		decided: map[api.Object]bool{}, exposedByGit: map[api.Object]bool{}, passed: map[string]bool{},
		byNamespace: map[string][]*mesh.Workload{},
	}
	for _, edited := range in.Record.Edited {
		p.edited[edited.Ref] = edited
	}
	for _, w := range in.Mesh.Workloads {
		p.byNamespace[w.Ref.Namespace] = append(p.byNamespace[w.Ref.Namespace], w)
	}
	return p
}

func (p *planner) stage(title string) *step.Stage { return p.stageOf(step.Plain, title) }

func (p *planner) stageOf(kind step.Kind, title string) *step.Stage {
	stage := &step.Stage{Title: title, Kind: kind}
	p.plan.Stages = append(p.plan.Stages, stage)
	return stage
}

// finish drops empty stages, and joins neighbours that have the same title and no gate.
func (p *planner) finish() *step.Plan {
	var stages []*step.Stage
	for _, stage := range p.plan.Stages {
		switch last := len(stages) - 1; {
		case len(stage.Steps) == 0:
		case last >= 0 && stages[last].Title == stage.Title && stage.Wave == nil:
			stages[last].Steps = append(stages[last].Steps, stage.Steps...)
		default:
			stages = append(stages, stage)
		}
	}
	p.plan.Stages = stages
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
	if !p.decided[object] {
		p.decided[object] = true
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
func (p *planner) current(target step.Ref) metav1.Object {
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
	path  step.Path
	value step.Value
}

// change returns the edit that gives the fields those values, and takes it as made. It is nil if they have them,
// or if the change must go through Git.
func (p *planner) change(target step.Ref, wants ...want) *step.Edit {
	return p.make(step.Edit{Ref: target}, wants)
}

func (p *planner) make(edit step.Edit, wants []want) *step.Edit {
	content := step.ContentOf(p.current(edit.Ref))
	differs := false
	for _, w := range wants {
		field := step.Field{Path: w.path, Before: w.path.Get(content), After: w.value}
		edit.Fields = append(edit.Fields, field)
		differs = differs || field.Before != field.After
	}
	if !differs {
		return nil
	}
	if _, err := edit.ApplyTo(content); err != nil {
		p.leave(edit.Object, err.Error(), "put it right by hand")
		return nil
	}
	if p.gitWouldRevert(edit) {
		p.propose(edit, content)
		return nil
	}
	if !edit.Derived {
		p.edited[edit.Ref] = p.edited[edit.Ref].With(edit)
		edit.Mark = p.mark(edit.Ref, content)
	}
	p.apply(edit)
	return &edit
}

// apply takes an edit as made. One that would meet someone else's change leaves the object as it is.
func (p *planner) apply(edit step.Edit) {
	if object := p.current(edit.Ref); object != nil {
		content := step.ContentOf(object)
		if changed, _ := edit.ApplyTo(content); changed {
			p.assume(edit.Ref, step.Convert(content, snapshot.Lookup(edit.Group, edit.Kind).New()))
		}
	}
}

// mark returns the undo that an edited object is to carry. Annotating a Gateway can restart it, so
// one carries its undo only while it follows a tag of the plugin's, and only where that costs no restart.
func (p *planner) mark(target step.Ref, content map[string]any) *string {
	for _, g := range p.Mesh.Gateways {
		if target.Object == g.Ref() {
			name := (&unstructured.Unstructured{Object: content}).GetLabels()[mesh.RevisionLabel]
			if !mesh.IsTempTag(name) || !g.PassesLabelsToPods() && g.PassesAnnotationsToPods() {
				return new("")
			}
		}
	}
	return new(p.Record.Mark(p.edited[target], content))
}

// dropMarks takes the undo off every object that still carries one.
func (p *planner) dropMarks() {
	stage := p.stageOf(step.Closing, "Remove the plugin's annotations")
	for _, target := range record.Marked(p.Mesh.Snapshot) {
		if object := p.current(target); object != nil && object.GetAnnotations()[step.UndoAnnotation] != "" {
			edit := step.Edit{Ref: target, Derived: true, Mark: new("")}
			stage.Add("patch", target.Object, "remove the annotation "+step.UndoAnnotation, edit)
		}
	}
}

// assume takes an object as written, or as deleted if it is nil.
func (p *planner) assume(target step.Ref, object metav1.Object) {
	p.changed[target] = object
	switch o := object.(type) {
	case *corev1.Namespace:
		p.routing.SetNamespaceLabels(o.Name, mesh.LabelsOf(o.Labels))
	case *corev1.Service:
		p.routing.SetService(o)
	case *admissionv1.MutatingWebhookConfiguration:
		p.routing.SetWebhook(o)
	case *admissionv1.ValidatingWebhookConfiguration:
		if o.Name == mesh.DefaultValidator {
			p.routing.SetDefaultValidator(o.Labels[mesh.RevisionLabel])
		}
	case nil:
		if target.Kind == snapshot.MutatingWebhooks.Kind {
			p.routing.SetWebhook(&admissionv1.MutatingWebhookConfiguration{
				ObjectMeta: metav1.ObjectMeta{Name: target.Name},
			})
		}
	}
}

func (p *planner) create(stage *step.Stage, webhook *injector, description string, lasting bool) {
	target := step.RefIn(snapshot.MutatingWebhooks.Resource, webhook)
	if p.current(target) != nil {
		return
	}
	if lasting {
		webhook.Annotations = map[string]string{step.UndoAnnotation: p.Record.CreatedMark()}
	}
	webhook.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind(target.Kind))
	object := &unstructured.Unstructured{Object: step.ContentOf(webhook)}
	stage.Add("create", target.Object, description, step.Create{Object: object, Lasting: lasting})
	p.assume(target, webhook)
}

type injector = admissionv1.MutatingWebhookConfiguration

func (p *planner) delete(stage *step.Stage, target step.Ref, description string) {
	if object := p.current(target); object != nil {
		stage.Add("delete", target.Object, description, step.Delete{Ref: target, UID: object.GetUID()})
		p.assume(target, nil)
	}
}

// drifted reports, and leaves behind, an object whose edited fields someone else has changed since.
func (p *planner) drifted(target step.Ref) bool {
	edited, known := p.edited[target]
	if _, ours := p.changed[target]; ours || !known || p.current(target) == nil {
		return false
	}
	content := step.ContentOf(p.current(target))
	for _, field := range edited.Fields {
		if found := field.Path.Get(content); !field.Ours(found) {
			last := append([]step.Value{field.Original}, field.Written...)[len(field.Written)]
			drift := &step.DriftError{Field: step.Field{Path: field.Path, Before: last}, Found: found}
			p.leave(target.Object, drift.Error(),
				"before the upgrade it was "+field.Original.Shown()+
					"; decide which is right, then run the command again")
			if !slices.Contains(p.plan.Forget, target) {
				p.plan.Forget = append(p.plan.Forget, target)
			}
			return true
		}
	}
	return false
}
