package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// gitOwner names the controller that would undo a write to an object, unless the operator has said to write anyway.
func (p *planner) gitOwner(target Target) string {
	object := p.current(target)
	if object == nil || p.WriteAnyway != nil && p.WriteAnyway(target.Object) {
		return ""
	}
	return mesh.GitOwner(object)
}

// fights reports whether Git's controller would undo an edit. A label that a Gateway does not have in Git is left alone.
func (p *planner) fights(edit Edit) bool {
	borrowed := func(v Value) bool { return v == "" || v == ValueOf(mesh.CanaryTag) || v == ValueOf(mesh.HoldTag) }
	if edit.Kind == snapshot.KubeGateways.Kind && borrowed(edit.Fields[0].Before) && borrowed(edit.Fields[0].After) {
		return false
	}
	return p.gitOwner(edit.Target) != ""
}

// propose leaves an edit for a person to commit. What it would carry along is held now, as the sync can come at any time.
func (p *planner) propose(edit Edit, edited map[string]any) {
	p.leave(edit.Object, p.gitOwner(edit.Target)+" owns it, and would undo a direct write", "commit this: "+edit.describe()+p.chartHint(edit))
	if slices.ContainsFunc(p.plan.Proposed, func(other Edit) bool { return other.Target == edit.Target }) {
		return
	}
	p.plan.Proposed = append(p.plan.Proposed, edit)
	if edit.Kind != snapshot.KubeGateways.Kind && !p.trying {
		actual := p.current(edit.Target)
		p.trying = true
		p.assume(edit.Target, convert(edited, snapshot.Lookup(edit.Group, edit.Kind).New()))
		p.keepPins("")
		p.noteExposure(edit)
		p.assume(edit.Target, actual)
		p.trying = false
	}
}

// chartHint says how to make an edit where Git holds values, not manifests.
func (p *planner) chartHint(edit Edit) string {
	switch tag := p.current(edit.Target).GetLabels()[mesh.TagLabel]; {
	case edit.Target == defaultValidator:
		return " (with Istio's chart, set the base chart's defaultRevision)"
	case tag != "":
		return " (with Istio's chart, move " + tag + " to the other istiod's revisionTags)"
	case edit.Kind != snapshot.MutatingWebhooks.Kind:
		return ""
	case edit.Fields[0].After == ValueOf(parked):
		return "; and in the same commit, add default to the revisionTags of istiod " + p.to
	}
	return "; and in the same commit, take default out of the revisionTags of istiod " + p.to
}

// noteExposure has the workloads that a proposed edit would reroute previewed, before it is first asked for.
func (p *planner) noteExposure(edit Edit) {
	if p.Record.Knows([]Edit{edit}) {
		return
	}
	for _, w := range p.Mesh.Workloads {
		p.exposedByGit[w.Ref] = p.exposedByGit[w.Ref] || p.reroutes(w)
	}
}

// reroutes reports whether the steps so far give a workload's next pod the new revision in place of the old.
func (p *planner) reroutes(w *mesh.Workload) bool {
	return w.Injected() && w.Injection.Revision == p.from && p.routing.Inject(w.Ref.Namespace, p.template(w)).Revision == p.to
}

// Reverted lists the objects that hold again what the edits, made in that order, replaced.
func Reverted(s *snapshot.Snapshot, edits []Edit) []api.Problem {
	var problems []api.Problem
	seen := map[Target]bool{}
	for _, edit := range slices.Backward(edits) {
		if edit.Derived || seen[edit.Target] {
			continue
		}
		seen[edit.Target] = true
		object := s.Find(snapshot.Lookup(edit.Group, edit.Kind), edit.Namespace, edit.Name)
		if object == nil {
			continue
		}
		content := contentOf(object)
		if i := slices.IndexFunc(edit.Fields, func(f Field) bool { return f.Before != f.After && f.Path.get(content) == f.Before }); i >= 0 {
			problems = append(problems, api.Problem{
				Object: edit.Object,
				Reason: fmt.Sprintf("%s put %s back to %s", cmp.Or(mesh.GitOwner(object), "something"), edit.Fields[i].Path, edit.Fields[i].Before.shown()),
				Fix:    "pause what reconciles it, or make the change at its source: " + edit.describe(),
			})
		}
	}
	slices.Reverse(problems)
	return problems
}

func (e Edit) describe() string {
	var changes []string
	for _, field := range e.Fields {
		switch path := field.Path.String(); {
		case field.Before == field.After:
		case field.After == "":
			changes = append(changes, "remove "+path)
		default:
			changes = append(changes, "set "+path+" to "+string(field.After))
		}
	}
	return strings.Join(changes, "; ")
}

// String gives the path as kubectl's JSONPath would, with brackets around a key that holds a dot.
func (p Path) String() string {
	var text strings.Builder
	for _, step := range p {
		if strings.Contains(step, ".") {
			text.WriteString("['" + step + "']")
		} else {
			text.WriteString("." + step)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// Knows reports whether the record already has the undo of all these edits.
func (r *Record) Knows(edits []Edit) bool {
	after := Record{Edited: *convert(r.Edited, &[]Edited{})}
	after.Remember(edits...)
	return len(edits) == 0 || ValueOf(after.Edited) == ValueOf(r.Edited)
}
