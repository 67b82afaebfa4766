package removal

import (
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// Waives reports whether a rule is waived for an object.
type Waives func(rule string, object api.Object) bool

// Outside lists the other clusters and the proxies that use a revision, or may. Those that are leaving do not count.
func Outside(
	place clusters.Place, revision *mesh.Revision, seen observe.Users, leaving []string, waives Waives,
) (users, unseen []api.Problem) {
	doubt := func(reason string) []api.Problem {
		if waives(precheck.RemoteClusters, revision.Ref()) {
			return nil
		}
		return []api.Problem{{Object: revision.Ref(), Reason: reason, Fix: "name the mesh's clusters with " +
			"--contexts; or make sure that no other cluster's webhooks, tags or pods name it, and no machine, " +
			"then pass --waive " + precheck.RemoteClusters}}
	}
	users, unseen = place.UsersElsewhere(revision.Name, leaving)
	for _, proxy := range seen.Proxies {
		users = append(users, api.Problem{
			Object: api.Object{Kind: clusters.ProxyKind, Name: proxy},
			Reason: "it is connected to this revision", Fix: "move it where it runs",
		})
	}
	const hidden = ", whose webhooks and idle workloads cannot be seen from here"
	switch absent := place.Absent(seen.Watched); {
	case len(absent) > 0:
		users = append(users, doubt("it watches cluster "+strings.Join(absent, ", ")+hidden)...)
	case revision.ServesRemotes() && len(place.Peers) == 0:
		users = append(users, doubt("it is set to serve remote clusters"+hidden)...)
	case seen.Unread != nil:
		unseen = append(unseen, doubt("its connections could not be read: "+seen.Unread.Error())...)
	}
	return users, unseen
}

// Machines lists those that keep the old revision. On the way back it lists those that keep the new one, which a
// machine that never showed itself there does not.
func Machines(
	m *mesh.Mesh, revision string, proxies []clusters.Proxy, u api.Upgrade, back bool, waives Waives,
) (problems []api.Problem) {
	fix := clusters.HowToMove(u.ToRevision, u.To)
	if back {
		fix = clusters.HowToMove(u.FromRevision, u.From)
	}
	for _, machine := range clusters.Machines(m, proxies) {
		problem := api.Problem{Object: machine.Object, Reason: clusters.Behind(machine, revision), Fix: fix}
		seenThere := slices.Contains(machine.Revisions, revision)
		switch {
		case problem.Reason == "", back && !seenThere:
			continue
		case seenThere && machine.Connected:
		case waives(precheck.MachineNotMoved, machine.Object), waives(precheck.RemoteClusters, machine.Object):
			continue
		default:
			problem.Fix += "; if that is done, or it has no proxy, pass --waive " + precheck.MachineNotMoved
		}
		problems = append(problems, problem)
	}
	return problems
}
