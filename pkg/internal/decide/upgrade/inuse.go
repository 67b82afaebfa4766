package upgrade

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/removal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// inUse keeps a revision that anything uses, or may use unseen. A waiver lifts a doubt, but excuses no user.
func (g *Goal) inUse(w observe.World, name string, facts observe.Facts) *Verdict {
	m, stop, mover := w.Mesh, blocked, phases.Promote
	if g.Verb == phases.Rollback {
		stop, mover = needsPerson, phases.Rollback
	}
	revision, dependents := m.Revision(name), m.Dependents(name, phases.Plugin+" "+string(mover), g.Record.Held...)
	var outside, unseen []api.Problem
	if revision != nil {
		machines := removal.Machines(m, name, facts.Machines, g.Record.Upgrade, g.Verb == phases.Rollback, g.waives)
		dependents = distinct(machines, dependents)
	}
	// Removing a remote's own part of a revision cuts no other cluster off.
	if revision != nil && !revision.Elsewhere() {
		var leaving []string
		if g.DryRun {
			leaving = g.After
		}
		outside, unseen = removal.Outside(w.Place, revision, facts.Users, leaving, g.waives)
	}
	switch unseen = append(m.Unseen(mesh.CallerResources()...), unseen...); {
	case len(dependents) > 0:
		return stop("Revision "+name+" is still in use, so it stays installed.", dependents...)
	case len(outside) > 0:
		return stop("Revision "+name+" may serve other clusters or machines, so it stays installed.", outside...)
	case len(unseen) > 0:
		return needsPerson("Revision "+name+" stays installed, because not all that could depend on it can be seen.",
			unseen...)
	}
	return nil
}
