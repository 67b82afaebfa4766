package upgrade

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/removal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Decision is a plan, and the precheck that it rests on.
type Decision struct {
	Plan     *step.Plan
	Precheck *api.PrecheckReport
}

// Decide plans a goal, unless something stands in its way.
func Decide(w observe.World, g *Goal, facts observe.Facts) (d Decision, verdict *Verdict) {
	switch g.Verb {
	case phases.Canary, phases.Promote:
		d, verdict = g.decideMove(w, facts)
	case phases.Rollback:
		d.Plan, verdict = g.decideRollback(w)
	case phases.Finalize:
		d.Plan, verdict = g.decideFinalize(w, facts)
	}
	if verdict != nil {
		return d, verdict
	}
	d.Plan.Notes = slices.Concat(g.Notes, d.Plan.Notes)
	// A rollback tries all the same, and lists what Helm then refuses.
	if others := g.input(w).Helm().ClearPending(d.Plan); len(others) > 0 && g.Verb != phases.Rollback {
		return d, blocked("Helm is busy with a release that this plan changes. Nothing was changed.", others...)
	}
	return d, nil
}

func (g *Goal) decideMove(w observe.World, facts observe.Facts) (d Decision, verdict *Verdict) {
	var install *plan.Install
	if g.Questions.Install != nil {
		if d.Precheck, verdict = g.gateOnPrecheck(w.Mesh, facts); verdict != nil {
			return d, verdict
		}
		install = &plan.Install{Install: *g.Questions.Install, Rendered: facts.Rendered}
	}
	err := facts.Unrendered
	if err == nil {
		d.Plan, err = g.planMove(g.input(w), install, facts, g.Step)
	}
	if err != nil {
		return d, fail(err)
	}
	idle := d.Plan.Empty() && g.Record.Knows(d.Plan.Proposed...) && g.Record.Phase != api.PhaseInstalling
	if install == nil && !idle {
		d.Precheck, verdict = g.gateOnPrecheck(w.Mesh, facts)
	}
	return d, cmp.Or(verdict, g.awaitScript(d.Plan))
}

func (g *Goal) planMove(
	in plan.Input, install *plan.Install, facts observe.Facts, oneWave bool,
) (p *step.Plan, err error) {
	options := plan.ForwardOptions{
		Scope: g.Scope, Waves: g.policy.Waves, Strategy: g.policy.Strategy, Step: oneWave,
		NodeAgents: g.NodeAgents, Evict: g.Evict, Shared: facts.Shared, KeepEastWest: g.KeepEastWest,
	}
	var carried []*unstructured.Unstructured
	if g.carry && g.movesComponents(in.Mesh) {
		carried = component.CarriedGateways(g.Record.Upgrade, in.Installed)
		options.Shared = append(slices.DeleteFunc(slices.Clone(facts.Shared), mesh.IsGatewayPart), carried...)
	} else if g.movesComponents(in.Mesh) {
		options.Shared = slices.Concat(facts.Shared,
			component.CarriedEastWest(in.Mesh, g.Record.Upgrade, in.Installed, facts.Shared))
	}
	switch {
	case g.Verb == phases.Canary:
		p, err = plan.Canary(in, install, options)
	case g.foresees:
		p, err = plan.Ahead(in, install, options)
	default:
		p, err = plan.Forward(in, options)
	}
	if err == nil && len(carried) > 0 {
		p.Notes = slices.Insert(p.Notes, 0, "Without an overlay, istioctl's gateways keep their manifests, "+
			"and only their image and revision change. To get the new chart's, pass -f.")
	}
	if err == nil && g.Verb == phases.Promote && !p.Empty() && g.Record.Phase != api.PhasePromoting &&
		g.gitOwner(in.Mesh.Revision(g.FromRevision)) == "" {
		p.Notes = append(p.Notes,
			"Pause whatever deploys Istio from your files. The run ends with what to change there.")
	}
	return p, err
}

// back returns the part of the mesh that a rollback is about.
func (g *Goal) back(w observe.World) plan.RollbackOptions {
	options := ptr.Deref(g.recovery, plan.RollbackOptions{Namespaces: g.Namespaces, KeepRevision: g.KeepRevision})
	options.Saved, options.Evict = w.Private.Replaced, g.Evict
	return options
}

func (g *Goal) decideRollback(w observe.World) (*step.Plan, *Verdict) {
	if old := w.Mesh.Revision(g.FromRevision); old == nil || old.Injector == nil || old.Down() {
		return nil, blocked("Revision " + g.FromRevision + " has no ready istiod or no injector, " +
			"so pods sent back to it could not start. Nothing was moved back.").
			then("bring that istiod back, then run: " + phases.Plugin + " rollback")
	}
	p, err := plan.Rollback(g.input(w), g.back(w))
	if err != nil {
		return nil, fail(err)
	}
	return p, nil
}

func (g *Goal) decideFinalize(w observe.World, facts observe.Facts) (*step.Plan, *Verdict) {
	verdict := g.inUse(w, g.FromRevision, facts)
	if open := g.unfinishedMove(w.Mesh); len(open) > 0 && g.Record.Phase != api.PhaseFinalizing {
		stop := blocked("The move to " + g.Revision + " is not finished, so the old revision stays installed.")
		if verdict != nil && verdict.Outcome == api.OutcomeBlocked {
			stop = verdict
		}
		stop.Problems, verdict = distinct(stop.Problems, open), stop
	}
	if verdict != nil {
		return nil, verdict.then("see to those, then run: " + phases.Plugin + " finalize")
	}
	if err := requireNewRevision(w.Mesh, g.Revision); err != nil {
		return nil, fail(err)
	}
	if verdict := g.refuseOthersRemoval(w); verdict != nil {
		return nil, verdict
	}
	return plan.Finalize(g.input(w)), nil
}

// unfinishedMove lists what is on the new revision without a verdict, or only through the plugin's tag.
// A Gateway may need that tag until the old revision is gone.
func (g *Goal) unfinishedMove(m *mesh.Mesh) []api.Problem {
	followers := slices.DeleteFunc(removal.TempTagUsers(m, mesh.CanaryTag), func(p api.Problem) bool {
		return p.Object.Kind == snapshot.KubeGateways.Kind
	})
	for i, follower := range followers {
		if slices.ContainsFunc(g.Record.Edited, func(e record.Edited) bool { return e.Object == follower.Object }) {
			followers[i].Fix = "run: " + phases.Plugin + " promote"
		}
	}
	return distinct(g.Record.Owed(m, "run: "+phases.Plugin+" promote; or take it back with rollback"), followers)
}

// distinct joins lists of problems. An object keeps only what the first list that names it says.
func distinct(lists ...[]api.Problem) (all []api.Problem) {
	named := sets.New[api.Object]()
	for _, list := range lists {
		start := len(all)
		all = append(all,
			slices.DeleteFunc(slices.Clone(list), func(p api.Problem) bool { return named.Has(p.Object) })...)
		for _, problem := range all[start:] {
			named.Insert(problem.Object)
		}
	}
	return all
}
