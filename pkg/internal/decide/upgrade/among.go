package upgrade

import (
	"fmt"
	"maps"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Turn is what a command is told when it is one of several clusters' in a row.
type Turn struct {
	// After names the contexts whose turn comes first, so that a dry run can take their writes as made.
	After []string
	// Rehearsal makes a dry run refuse all that the run itself would.
	Rehearsal bool
	// KeepEastWest leaves those gateways for a later turn.
	KeepEastWest bool
	// OnlyRescue lets the command do nothing but take labels and tags back from a dead istiod.
	OnlyRescue bool
}

// join notes the cluster's place, and for a remote what its primary is to run.
func (g *Goal) join(w observe.World) {
	if g.place = w.Place; w.Host != nil {
		target := g.Target
		target.Given = g.HostGiven
		// What is wrong with those settings is for the primary's own report.
		host, _ := Inspect(*w.Host, target)
		g.hostSettings = host.settings
	}
}

// awaitPrimary stops a remote from leading to an istiod that its primary does not offer yet.
func (g *Goal) awaitPrimary(m *mesh.Mesh) *Verdict {
	if m.Primary == nil || g.DryRun && slices.Contains(g.After, m.Primary.Snapshot.Cluster) &&
		(g.Verb == phases.Canary || g.foresees) {
		return nil
	}
	const xdsPort = 15012
	var lacks string
	primary := m.Primary
	switch {
	case primary.Revision(g.Revision) == nil:
		lacks = "revision "
	case len(primary.Routes(g.FromRevision)) > 0 && !primary.Routed(g.Revision, xdsPort) &&
		!primary.Routed(g.Revision, 0):
		lacks = "route to revision "
	default:
		return nil
	}
	summary := "Its primary " + primary.Snapshot.Cluster + " has no " + lacks + g.Revision + ". Nothing was changed."
	return blocked(summary).then(phases.Plugin + " canary --to " + g.To.String())
}

// checkPeers keeps workloads off an istiod that would give them no endpoints in some other cluster.
func (p *pass) checkPeers(action step.CheckPeers, then func()) {
	p.check(action, func(result step.Result) {
		before, after := result.Synced[action.From], result.Synced[action.To]
		istiod, watched := mesh.Suffixed("istiod", action.To), p.place.Watches
		if p.place.Primary != nil {
			watched = p.place.Primary.Watches
		}
		waive := ", or pass --waive " + precheck.PeerNotSynced
		var problems []api.Problem
		behind := health.Unsynced(before, after, watched)
		for _, name := range slices.Sorted(maps.Keys(behind)) {
			if object := clusters.Ref(name); !p.waives(precheck.PeerNotSynced, object) {
				reason := fmt.Sprintf("%s reports it as %q", istiod, behind[name])
				if behind[name] == "" {
					reason = istiod + " does not watch it"
				}
				problems = append(problems, api.Problem{Object: object, Reason: reason, Fix: "run canary there, " +
					"which gives the new istiod its rights; check its remote Secret and that istiod's log" + waive})
			}
		}
		switch ref := (api.Object{Kind: "Revision", Name: action.To}); {
		case after.Unread != "" && !p.waives(precheck.PeerNotSynced, ref):
			p.stop(needsPerson("It is not known whether revision "+action.To+" has synced the mesh's other clusters.",
				api.Problem{Object: ref, Reason: after.Unread,
					Fix: "let its port 15014 be reached by port-forward" + waive}),
				nil)
		case after.Unread == "" && len(problems) > 0:
			p.stop(blocked("Revision "+action.To+" has not synced every cluster that "+action.From+
				" has, so no workload moves to it.", problems...), nil)
		default:
			then()
		}
	})
}

// machinesLeft lists the entries that were last on the old revision, connected or not: a gateway's restart has just
// cut those that come in by it.
func (g *Goal) machinesLeft(m *mesh.Mesh, u api.Upgrade) (problems []api.Problem) {
	for _, machine := range clusters.Machines(m, nil) {
		if machine.Kind == snapshot.WorkloadEntries.Kind && slices.Contains(machine.Revisions, u.FromRevision) &&
			(machine.Connected || !g.waives(precheck.MachineNotMoved, machine.Object)) {
			problems = append(problems, api.Problem{
				Object: machine.Object, Reason: clusters.Behind(machine, u.FromRevision),
				Fix: clusters.HowToMove(u.ToRevision, u.To),
			})
		}
	}
	return problems
}
