package upgrade

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/review"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// unexpected sets the plan's digest, and stops a plan that is not the one reviewed.
func (p *pass) unexpected() *Verdict {
	p.report.PlanDigest = review.Digest(p.world.Mesh, review.Terms{
		Verb: string(p.Verb), Upgrade: p.Record.Upgrade, Scope: p.Scope, Held: p.plan.Held,
		Waves: p.policy.Waves, Strategy: p.policy.Strategy, OnFailure: string(p.policy.OnFailure),
		Gates: p.policy.Gates, Evict: p.Evict, NodeAgents: p.NodeAgents, KeepRevision: p.KeepRevision,
	})
	if p.ExpectPlan == "" || p.ExpectPlan == p.report.PlanDigest {
		return nil
	}
	return blocked("The plan is " + p.report.PlanDigest + ", and not the expected " + p.ExpectPlan +
		": what moves, its order or its gates differ from those reviewed. Nothing was changed.").
		then("review it anew with --dry-run and without --expect-plan")
}

func (p *pass) shown() *api.Plan {
	shown := p.plan.Shown()
	if shown.Totals = review.Totals(p.world.Mesh, p.plan, p.policy.Gates.Soak); step.Has[step.Gate](p.plan.Stages...) {
		shown.Gates = review.Gates(p.policy.Gates, string(p.policy.OnFailure))
	}
	return shown
}

// planned is how a dry run ends.
func (p *pass) planned() *Verdict {
	v := &Verdict{
		Outcome: api.OutcomePlanned, Summary: "Nothing was changed.", Next: "run the same command without --dry-run",
	}
	if p.foresees {
		v.Next = "begin with canary --to " + p.Record.To + "; then give this promote --expect-plan " +
			p.report.PlanDigest
	}
	return v
}

// cutShort drops the stages from index on, if the time is over and a wave is among them.
// An install still runs, and so does a stage that only completes the last.
func (p *pass) cutShort(index int) {
	rest := p.plan.Stages[index:]
	if p.StopAfter == 0 || p.now.Sub(p.began) < p.StopAfter || !step.Has[step.Gate](rest...) ||
		!rest[0].Exposes() && p.wrote || step.Has[step.Install](rest[0]) {
		return
	}
	p.plan.Remaining += len(step.Actions[step.Gate](rest...))
	p.plan.Stages, p.outOfTime = p.plan.Stages[:index], true
}

// withQuietWaves keeps "done" from standing for traffic that nobody judged.
func (p *pass) withQuietWaves(v *Verdict) *Verdict {
	quiet, all := 0, 0
	for _, check := range p.report.Gates {
		if check.Gate == step.GateTraffic {
			if all++; check.Result == api.GateInconclusive {
				quiet++
			}
		}
	}
	switch {
	case quiet == 0 || v.Outcome != api.OutcomeDone || !p.forward():
	case quiet == all:
		v.Summary += " No traffic was judged: there was too little."
	default:
		v.Summary += fmt.Sprintf(" The traffic of %d of %d waves was too little to judge.", quiet, all)
	}
	return v
}
