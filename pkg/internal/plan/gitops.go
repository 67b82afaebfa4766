package plan

import (
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/snapshot"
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
	var changes []string
	for _, field := range edit.Fields {
		switch path := field.Path.String(); {
		case field.Before == field.After:
		case field.After == "":
			changes = append(changes, "remove "+path)
		default:
			changes = append(changes, "set "+path+" to "+string(field.After))
		}
	}
	fix := "commit this, and run the command again once it has synced: " + strings.Join(changes, "; ")
	if tag := p.current(edit.Target).GetLabels()[mesh.TagLabel]; tag != "" {
		fix += " (with Istio's chart, move " + tag + " to the other istiod's revisionTags)"
	} else if edit.Target == defaultValidator {
		fix += " (with Istio's chart, set the base chart's defaultRevision)"
	}
	p.leave(edit.Object, p.gitOwner(edit.Target)+" owns it, and would undo a direct write", fix)
	if slices.ContainsFunc(p.plan.Proposed, func(other Edit) bool { return other.Target == edit.Target }) {
		return
	}
	p.plan.Proposed = append(p.plan.Proposed, edit)
	if edit.Kind != snapshot.KubeGateways.Kind && !p.trying {
		actual := p.current(edit.Target)
		p.trying = true
		p.assume(edit.Target, convert(edited, snapshot.Lookup(edit.Group, edit.Kind).New()))
		p.keepPins("")
		p.assume(edit.Target, actual)
		p.trying = false
	}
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
