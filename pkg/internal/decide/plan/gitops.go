package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// gitOwner names the controller that would undo a write to an object, unless the operator has said to write anyway.
func (p *planner) gitOwner(target step.Ref) string {
	object := p.current(target)
	if object == nil || p.WriteAnyway != nil && p.WriteAnyway(target.Object) {
		return ""
	}
	return mesh.GitOwner(object)
}

// gitWouldRevert reports whether Git's controller would undo an edit.
// A label that a Gateway does not have in Git is left alone.
func (p *planner) gitWouldRevert(edit step.Edit) bool {
	borrowed := func(v step.Value) bool {
		return v == "" || v == step.ValueOf(mesh.CanaryTag) || v == step.ValueOf(mesh.HoldTag)
	}
	if edit.Kind == snapshot.KubeGateways.Kind && borrowed(edit.Fields[0].Before) && borrowed(edit.Fields[0].After) {
		return false
	}
	return p.gitOwner(edit.Ref) != ""
}

// propose leaves an edit for a person to commit.
// What it would carry along is held now, as the sync can come at any time.
func (p *planner) propose(edit step.Edit, edited map[string]any) {
	p.leave(edit.Object, p.gitOwner(edit.Ref)+" owns it, and would undo a direct write",
		"commit this: "+edit.Changes()+p.chartHint(edit))
	if slices.ContainsFunc(p.plan.Proposed, func(other step.Edit) bool { return other.Ref == edit.Ref }) {
		return
	}
	p.plan.Proposed = append(p.plan.Proposed, edit)
	if edit.Kind != snapshot.KubeGateways.Kind && !p.assumingCommit {
		actual := p.current(edit.Ref)
		p.assumingCommit = true
		p.assume(edit.Ref, step.Convert(edited, snapshot.Lookup(edit.Group, edit.Kind).New()))
		p.keepHolds("")
		p.noteExposure(edit)
		p.assume(edit.Ref, actual)
		p.assumingCommit = false
	}
}

// chartHint says how to make an edit where Git holds values, not manifests.
func (p *planner) chartHint(edit step.Edit) string {
	switch tag := p.current(edit.Ref).GetLabels()[mesh.TagLabel]; {
	case edit.Ref == defaultValidator:
		return " (with Istio's chart, set the base chart's defaultRevision)"
	case tag != "":
		return " (with Istio's chart, move " + tag + " to the other istiod's revisionTags)"
	case edit.Kind != snapshot.MutatingWebhooks.Kind:
		return ""
	case edit.Fields[0].After == step.ValueOf(deactivated):
		return "; and in the same commit, add default to the revisionTags of istiod " + p.to
	}
	return "; and in the same commit, take default out of the revisionTags of istiod " + p.to
}

// noteExposure has the workloads that a proposed edit would reroute previewed, before it is first asked for.
func (p *planner) noteExposure(edit step.Edit) {
	if p.Record.Knows(edit) {
		return
	}
	for _, w := range p.Mesh.Workloads {
		p.exposedByGit[w.Ref] = p.exposedByGit[w.Ref] || p.reroutes(w)
	}
}

// reroutes reports whether the steps so far give a workload's next pod the new revision in place of the old.
func (p *planner) reroutes(w *mesh.Workload) bool {
	return w.Injected() && w.Injection.Revision == p.from &&
		p.routing.Inject(w.Ref.Namespace, p.template(w)).Revision == p.to
}

// Reverted lists the objects that hold again what the edits, made in that order, replaced.
func Reverted(s *snapshot.Snapshot, edits []step.Edit) []api.Problem {
	var problems []api.Problem
	seen := map[step.Ref]bool{}
	for _, edit := range slices.Backward(edits) {
		if edit.Derived || seen[edit.Ref] {
			continue
		}
		seen[edit.Ref] = true
		object := s.Find(snapshot.Lookup(edit.Group, edit.Kind), edit.Namespace, edit.Name)
		if object == nil {
			continue
		}
		content := step.ContentOf(object)
		if i := slices.IndexFunc(edit.Fields, func(f step.Field) bool {
			return f.Before != f.After && f.Path.Get(content) == f.Before
		}); i >= 0 {
			problems = append(problems, api.Problem{
				Object: edit.Object,
				Reason: fmt.Sprintf("%s put %s back to %s", cmp.Or(mesh.GitOwner(object), "something"),
					edit.Fields[i].Path, edit.Fields[i].Before.Shown()),
				Fix: "pause what reconciles it, or make the change at its source: " + edit.Changes(),
			})
		}
	}
	slices.Reverse(problems)
	return problems
}
