package upgrade

import (
	"cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/sources"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// noteSources has the record hold what the files need before the plan runs, which is what a rollback reverses and
// what outlasts a finalize.
func (p *pass) noteSources() {
	r := p.Record.Clone()
	in := sources.InputOf(p.world, r, p.Waivers)
	if p.Verb == phases.Finalize && r.Phase != api.PhaseFinalizing {
		// It first sets the values that a promote which was cut short has left.
		r.Phase, in.Assumed = api.PhasePromoted, p.plan.Stages
	}
	p.Record.Sources = sources.Changes(in)
}

// commits are only asked for by a plan that has run to its end,
// as a check or a gate before that may stand against them.
func (p *pass) commits() sources.Commits {
	whole := p.Verb == phases.Promote && p.Whole() && p.plan.Remaining == 0 || p.goesBack() && p.whole()
	return sources.Commits{Proposed: p.plan.Proposed, Whole: whole, Back: p.goesBack()}
}

// foresee returns the record with what the files would need once the plan has run.
func (p *pass) foresee() *record.Record {
	r := p.Record.Clone()
	in := sources.InputOf(p.world, r, p.Waivers)
	switch in.Commits, in.Assumed = p.commits(), p.plan.Stages; {
	case p.Verb == phases.Finalize:
		return r
	case in.Whole && len(in.Proposed) > 0:
		r.Phase = p.Cell.During
	case in.Whole:
		r.Phase = p.Cell.After
	}
	r.Sources = sources.Changes(in)
	return r
}

// tellFiles ends the report with what the files need. Where the releases have not been read since the last write,
// that is what was noted before it.
func (r *Run) tellFiles(v *Verdict) (files sources.Files) {
	known := cmp.Or(r.foreseen, r.admitted)
	looked := r.current != nil && r.current.Installers && r.world.Unread == nil
	if r.foreseen == nil && looked && (r.world.Current().Active() || r.record != nil) {
		in := sources.InputOf(r.world, known, nil)
		in.Commits = r.asks
		known.Sources = sources.Changes(in)
	}
	if v.Err == nil {
		r.report.Sources, files = sources.FilesOf(r.world, known, v.Awaits)
	}
	return files
}

// awaitInstall asks Git for the new istiod, unless the precheck stands against installing it.
func (r *Run) awaitInstall(g *Goal, asked *Verdict) {
	if !g.Record.Active() {
		g.Record = &record.Record{Upgrade: g.Sides(), Phase: api.PhaseInstalling}
	}
	g.whatIf, r.admitted, r.report.Upgrade = true, g.Record, g.Sides()
	g.putQuestions(r.world.Mesh)
	r.fetch(g.Questions, func(facts observe.Facts) {
		report, stop := g.gateOnPrecheck(r.world.Mesh, facts)
		r.report.Precheck = report
		r.end(cmp.Or(stop, asked))
	})
}
