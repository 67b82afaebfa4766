package upgrade

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// keepOptions settles the policy, and keeps it for the next run.
func (g *Goal) keepOptions(private *record.Private) (err error) {
	flags := policy.Flags{
		Verb: g.Verb, Whole: g.Whole(), Joined: g.place.Joined, Options: g.Options,
		Prometheus: g.Prometheus, Queries: g.Queries, Script: g.Script, ScriptDir: g.ScriptDir,
	}
	var notes []string
	g.policy, notes, err = flags.Keep(g.Record, private)
	g.KeptWaves, g.Notes = g.Options.Waves == nil, append(g.Notes, notes...)
	return err
}

// awaitScript stops a plan that would judge, without the gate command, a workload that owes it a verdict,
// or that would move more while that workload's wave is open.
func (g *Goal) awaitScript(p *step.Plan) *Verdict {
	var waiting []api.Problem
	for _, workload := range g.Record.Kept.AwaitScript {
		open := g.Record.Wave.Has(workload)
		if g.Script == "" &&
			slices.ContainsFunc(p.Stages, func(s *step.Stage) bool {
				return s.Wave.Has(workload) || open && s.Exposes()
			}) {
			waiting = append(waiting, api.Problem{Object: workload, Reason: "its wave has not passed the gate command"})
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	return blocked("A wave waits for its --gate-command, which is never run unasked. Nothing was changed.", waiting...).
		then("give --gate-command again, or drop it with --skip-gates command")
}
