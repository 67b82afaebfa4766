package plan

import (
	"slices"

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
	for _, g := range p.Mesh.Gateways {
		if g.Ref() == edit.Object && g.Workload != nil && g.Owner == p.from && !p.back && !p.Record.Knows(edit) {
			p.exposeByGit(g.Workload)
		}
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
	case edit.Fields[0].After == step.ValueOf(mesh.Deactivated):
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
		if p.reroutes(w) {
			p.exposeByGit(w)
		}
	}
}

func (p *planner) exposeByGit(w *mesh.Workload) {
	arrived := w.Runs(p.to) && !w.Runs(p.from)
	if !p.exposedByGit[w.Ref] && w.Replicas > 0 && w.Judgeable() && !arrived {
		p.plan.Exposed = append(p.plan.Exposed, p.member(w))
	}
	p.exposedByGit[w.Ref] = true
}

// reroutes reports whether the steps so far give a workload's next pod the new revision in place of the old.
func (p *planner) reroutes(w *mesh.Workload) bool {
	return w.Injected() && w.Injection.Revision == p.from &&
		p.routing.Inject(w.Ref.Namespace, p.template(w)).Revision == p.to
}
