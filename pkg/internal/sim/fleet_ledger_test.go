package sim

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
)

// fleetLedger checks what must hold across the clusters during one command.
type fleetLedger struct {
	intent upgrade.Intent
	report *api.ClustersReport
	// checked passed or failed a dry run, and checkedInTime did so before the first write.
	checked, checkedInTime, written sets.Set[*trial]
	// named holds the command's clusters in its order, and begun in that of their first turn.
	named, begun []*trial
	// failed is the first whose check or turn did. The roots in crossed name meshes whose east-west gateway moved.
	failed          *trial
	crossed         sets.Set[string]
	faulty, crashed bool
}

func newFleetLedger(intent upgrade.Intent) fleetLedger {
	return fleetLedger{
		intent: intent, checked: sets.New[*trial](), written: sets.New[*trial](), crossed: sets.New[string](),
	}
}

func (f *fleetTrial) sawTurn(a *attempt) {
	if a.intent.DryRun {
		f.checked.Insert(a.trial)
	} else if !slices.Contains(f.begun, a.trial) && !a.intent.OnlyRescue {
		f.begun = append(f.begun, a.trial)
	}
	if a.code != api.ExitOK && f.failed == nil {
		f.failed = a.trial
	}
}

func (f *fleetTrial) beforeWrite(a *attempt, w kubesim.Write) {
	if f.written.Insert(a.trial); f.checkedInTime == nil {
		f.checkedInTime = f.checked.Clone()
	}
	if f.failed != nil && f.intent.Verb != phases.Rollback && !a.intent.OnlyRescue {
		a.require(false, "stops", "%s is written after %s has failed", w.Object, f.failed.Context)
	}
	if w.Verb == "delete" && w.Before != nil && w.Before.GetLabels()[mesh.ComponentLabel] == "Pilot" {
		revision := w.Before.GetLabels()[mesh.RevisionLabel]
		for _, remote := range f.given {
			if remote.Primary == a.Cluster.Cluster {
				remote.routes = remote.route()
				a.require(len(remote.users(revision)) == 0, "unused", "%s is deleted while %s has %v on it", w.Object,
					remote.Context, remote.users(revision))
			}
		}
	}
	if w.Object == kubesim.EastWest && !a.goingBack && f.intent.Verb == phases.Promote && f.intent.Whole() {
		f.crosses(a)
	}
}

// crosses lets stay only what was held or left out, or has changed since its cluster was last read.
func (f *fleetTrial) crosses(a *attempt) {
	f.reached.Insert("east-west moved")
	f.crossed.Insert(a.Root)
	for _, peer := range f.named {
		r, _ := peer.Record() // Each command checks that it can be read.
		if peer == a.trial || peer.Root != a.Root || f.faulty || r == nil {
			continue
		}
		for _, w := range peer.Workloads() {
			spared := w.Ref == kubesim.EastWest ||
				slices.Contains(slices.Concat(r.Held, f.intent.Exclude), w.Ref.Namespace)
			a.require(spared || !peer.runs(w.Ref, peer.From), "east-west", "the gateway moves before %s of %s", w.Ref,
				peer.Context)
		}
	}
}

func (f *fleetTrial) afterWrite(w kubesim.Write) {
	if w.Kind == snapshot.Namespaces.Kind || w.Action == nil {
		return
	}
	for _, remote := range f.given {
		for _, revision := range remote.Called() {
			remote.require(remote.Primary == nil || remote.Primary.Offers(revision), "routed",
				"after the write of %s, a webhook calls %s, which lacks its istiod or its route", w.Object, revision)
		}
	}
}

func (f *fleetTrial) exposes(a *attempt, workload api.Object) {
	if a.Primary != nil {
		f.reached.Insert("a remote moved")
	}
	a.require(a.Host().Unsynced[target] == nil || !a.Up(target), "synced",
		"%s moves to an istiod that has not synced a peer", workload)
	a.require(!f.crossed.Has(a.Root) || workload == kubesim.EastWest || f.faulty, "east-west",
		"%s moves after the gateway", workload)
	a.require(!a.intent.OnlyRescue, "stops", "%s moves on in a rescue", workload)
}

// cutOff reports whether the new istiod lacks endpoints that the old one has.
func (t *trial) cutOff() bool {
	lost := t.Host().Lost[target]
	return lost != nil && !t.Host().Omitted && t.Up(t.From) &&
		slices.ContainsFunc(lost.Pods(kubesim.EastWest), mesh.Ready)
}

// ended checks a command that lived to give its report.
func (f *fleetTrial) ended(given []fleet.Cluster, interrupted bool) {
	back := f.intent.Verb == phases.Rollback
	for i, t := range f.named {
		state := f.report.Clusters[i].State
		if f.reached.Insert("cluster " + string(state)); given[i].Unread != nil {
			t.require(state == api.ClusterUnknown && f.report.ExitCode != api.ExitOK, "unknown", "it is %s", state)
			t.require(back || len(f.begun) == 0, "checked", "others have their turn, though it could not be read")
			continue
		}
		if back && f.intent.Whole() && !f.intent.DryRun && !interrupted && t.mayRollBack() {
			t.require(slices.Contains(f.begun, t), "tries all", "the rollback never came here")
		}
		t.require(back || len(f.written) == 0 || f.checkedInTime.Has(t) || state == api.ClusterNotConcerned, "checked",
			"its check did not come before the first write")
	}
	f.require(f.failed == nil || f.report.ExitCode != api.ExitOK, "stops", "it exits 0, though a cluster failed")
	f.keptOrder()
}

// keptOrder lets only primaries and their remotes go ahead of their place.
func (f *fleetTrial) keptOrder() {
	verb := f.intent.Verb
	for n, first := range f.begun {
		for _, second := range f.begun[n+1:] {
			removes := verb == phases.Rollback || verb == phases.Finalize
			first.require(!removes || second.Primary != first.Cluster.Cluster, "order", "it goes before its remote")
			ahead := removes && first.Primary != nil || verb == phases.Canary && first.Site.ServesRemotes
			asGiven := slices.Index(f.given, first) < slices.Index(f.given, second)
			first.require(ahead || asGiven == (verb != phases.Rollback), "order", "it goes before %s", second.Context)
		}
	}
}
