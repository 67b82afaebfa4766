package upgrade

import (
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// inUse keeps a revision that anything uses, or may use unseen. A waiver lifts a doubt, but excuses no user.
func (g *Goal) inUse(w World, name string, facts Facts) *Verdict {
	m, stop, mover := w.Mesh, blocked, Promote
	if g.Verb == Rollback {
		stop, mover = needsPerson, Rollback
	}
	revision, dependents := m.Revision(name), m.Dependents(name, Plugin+" "+string(mover), g.Record.Held...)
	var outside, unseen []api.Problem
	// Removing a remote's own part of a revision cuts nobody else off.
	if revision != nil && !revision.Elsewhere() {
		dependents = distinct(g.machinesOn(m, name, facts.Machines), dependents)
		outside, unseen = g.usersOutside(w.Place, revision, facts)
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

func (g *Goal) usersOutside(place clusters.Place, revision *mesh.Revision, facts Facts) (users, unseen []api.Problem) {
	doubt := func(reason string) []api.Problem {
		if g.waives(precheck.RemoteClusters, revision.Ref()) {
			return nil
		}
		return []api.Problem{{Object: revision.Ref(), Reason: reason, Fix: "name the mesh's clusters with " +
			"--contexts; or make sure that no other cluster's webhooks, tags or pods name it, and no machine, " +
			"then pass --waive " + precheck.RemoteClusters}}
	}
	var leaving []string
	if g.DryRun {
		leaving = g.After
	}
	users, unseen = place.UsersElsewhere(revision.Name, leaving)
	for _, proxy := range facts.Users.Proxies {
		users = append(users, api.Problem{
			Object: api.Object{Kind: clusters.ProxyKind, Name: proxy},
			Reason: "it is connected to this revision", Fix: "move it where it runs",
		})
	}
	const hidden = ", whose webhooks and idle workloads cannot be seen from here"
	switch absent := place.Absent(facts.Users.Watched); {
	case len(absent) > 0:
		users = append(users, doubt("it watches cluster "+strings.Join(absent, ", ")+hidden)...)
	case revision.ServesRemotes() && len(place.Peers) == 0:
		users = append(users, doubt("it is set to serve remote clusters"+hidden)...)
	case facts.Users.Unread != nil:
		unseen = append(unseen, doubt("its connections could not be read: "+facts.Users.Unread.Error())...)
	}
	return users, unseen
}
