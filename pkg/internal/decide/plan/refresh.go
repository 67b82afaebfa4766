package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/removal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Fresh is a stage that was shown, fitted to the mesh as it is now. It never has a write that the shown one lacked.
type Fresh struct {
	*step.Stage
	// Left is what the stage can no longer do.
	Left []api.Problem
	// Exposed workloads move in this stage, or have their new pods led to the new revision by it.
	Exposed []step.Member
	// Before are the exposed pods as the old revision gives them, to tell which are refused either way.
	Before []step.Probe
	// Carried lists the Gateways that the stage would roll without a step of their own.
	Carried []api.Problem
}

// Refresh skips what is gone, and takes each workload as it is now.
func Refresh(in Input, shown *step.Stage, back bool) Fresh {
	p := newPlanner(in)
	fresh := Fresh{Stage: &step.Stage{Title: shown.Title, Kind: shown.Kind}}
	if shown.Wave != nil {
		fresh.Wave = &step.Wave{Namespaces: shown.Wave.Namespaces}
	}
	for _, each := range shown.Steps {
		if each.Do = p.refresh(fresh.Stage, each.Do, back); each.Do != nil {
			fresh.Steps = append(fresh.Steps, each)
		}
	}
	if fresh.Exposes() {
		p.findExposed(&fresh)
	}
	fresh.Left = p.plan.LeftBehind
	return fresh
}

// refresh returns nil for an action that is not to be done.
func (p *planner) refresh(stage *step.Stage, action step.Action, back bool) step.Action {
	switch a := action.(type) {
	case step.Edit:
		terminating := a.Kind == snapshot.Namespaces.Kind && p.Mesh.Terminating(a.Name)
		if p.current(a.Ref) == nil || !back && (terminating || p.leftTheUpgrade(a.Object)) {
			return nil
		}
		p.apply(a)
	case step.Create:
		if reroutes(a) {
			p.assume(step.RefOf(a.Object), step.Convert(a.Object, &injector{}))
		}
	case step.Delete:
		if stage.Kind == step.DroppingTags && p.keepsTag(a.Ref) {
			return nil
		}
	case step.VerifyRevision:
		a.Probes = health.Proof(p.Mesh, a.Revision).Probes
		return a
	case step.Move:
		return p.refreshMove(stage, a, back)
	}
	return action
}

// leftTheUpgrade reports whether a Gateway, or its Deployment, has followed its namespace to a third revision.
// A label of its own outranks the namespace's, and so would take it from there.
func (p *planner) leftTheUpgrade(object api.Object) bool {
	return slices.ContainsFunc(p.Mesh.Gateways, func(g *mesh.KubeGateway) bool {
		if p.involves(g.Owner) || g.Ref() != object && (g.Workload == nil || g.Workload.Ref != object) {
			return false
		}
		site := p.gatewaySite(g)
		return site.now().Rev == nil && p.original(site).Rev == nil
	})
}

// keepsTag reports whether one of the plugin's tags has come into use, and leaves its users behind.
func (p *planner) keepsTag(target step.Ref) bool {
	object := p.current(target)
	if object == nil || !mesh.IsTempTag(object.GetLabels()[mesh.TagLabel]) {
		return false
	}
	users := removal.TempTagUsers(p.Mesh, object.GetLabels()[mesh.TagLabel])
	p.plan.LeftBehind = append(p.plan.LeftBehind, users...)
	return len(users) > 0
}

func (p *planner) refreshMove(stage *step.Stage, move step.Move, back bool) step.Action {
	w := p.Mesh.Workload(move.Object)
	if w == nil || p.Mesh.Terminating(move.Namespace) || !back && p.leftTheUpgrade(move.Object) {
		return nil
	}
	obstacle := p.restartObstacle(w, move.Revision)
	if obstacle != nil && move.DryRun != nil && move.Method != step.ByEviction {
		p.leave(w.Ref, obstacle.Reason, obstacle.Fix)
		return nil
	}
	if move.Edit != nil {
		p.apply(*move.Edit)
	}
	if move.DryRun != nil {
		if gets := p.routing.Inject(w.Ref.Namespace, p.template(w)).Revision; gets != move.Revision {
			p.leaveMisrouted(w, gets, move.Revision, false)
			return nil
		}
		move.DryRun = w.Sample(p.template(w))
	}
	p.aim(&move, w, back)
	if stage.Wave != nil {
		stage.Wave.Members = append(stage.Wave.Members, p.member(w))
	}
	return move
}

// findExposed gives the stage's dry run every pod behind its labels and tags, whether or not it is restarted.
func (p *planner) findExposed(fresh *Fresh) {
	var pods step.DryRunPods
	triedTag := map[string]bool{}
	for _, w := range p.Mesh.Workloads {
		namespace, member := w.Ref.Namespace, fresh.Wave.Has(w.Ref)
		after := p.routing.Inject(namespace, p.template(w))
		routed := w.Injected() && after.Revision == p.to && !p.Mesh.Terminating(namespace)
		rerouted := routed && w.Injection.Revision == p.from
		if rerouted || member && w.HasProxy() && w.Runs(p.from) {
			fresh.Exposed = append(fresh.Exposed, p.member(w))
		}
		// A change of tag alone is proved by one pod. A pod of an unknown controller has no template to try.
		newTag := routed && after.Tag != w.Injection.Tag && !triedTag[after.Tag]
		if _, bare := w.Object.(*corev1.Pod); !routed || bare || w.Object == nil || !rerouted && !member && !newTag {
			continue
		}
		triedTag[after.Tag] = true
		probe := step.Probe{Workload: w.Ref, Namespace: namespace, Template: w.Sample(p.template(w)), Revision: p.to}
		if pods.Probes = append(pods.Probes, probe); rerouted {
			probe.Template, probe.Revision = w.Sample(w.Template), p.from
			fresh.Before = append(fresh.Before, probe)
		}
	}
	for i, each := range fresh.Steps {
		if _, is := each.Do.(step.DryRunPods); is {
			fresh.Steps[i].Do = pods
		}
	}
	for _, g := range p.Mesh.Gateways {
		site := p.gatewaySite(g)
		_, planned := p.changed[site.Ref]
		switch {
		case planned || g.Owner != p.from || site.resolve(site.now()).revision == p.from:
		case g.PodsInjected():
			fresh.Exposed = append(fresh.Exposed, p.member(g.Workload))
		default:
			fresh.Carried = append(fresh.Carried, api.Problem{
				Object: g.Ref(), Reason: "it would roll along, without a step or a gate of its own",
				Fix: "run the command again, which plans for it",
			})
		}
	}
}
