package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/removal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/sources"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// stop ends a move early, after taking back the part given, if any.
func (p *pass) stop(v *Verdict, back *plan.RollbackOptions) {
	switch {
	case p.record == nil || !p.forward():
		p.finish(v)
	case back != nil:
		p.goBack(v, *back, func() { p.stop(v, nil) })
	case !p.Record.Active():
		p.finish(v)
	default:
		p.proveRoutes(v, func() {
			v.Problems = distinct(v.Problems, p.left, health.Reverted(p.world.Mesh.Snapshot, p.edits))
			p.prune()
			p.finish(v)
		})
	}
}

// proveRoutes looks at the cluster, and lets no run end with labels or tags that lead to a revision which is down.
// The verdict is the one so far, and nil if there is none.
func (p *pass) proveRoutes(v *Verdict, then func()) {
	p.look(observe.Needs{Installers: true}, func() {
		if !p.forward() || len(p.Record.Edited) == 0 {
			then()
			return
		}
		verify := health.Proof(p.world.Mesh, p.Revision)
		p.check(verify, func(result step.Result) {
			faults, _ := broken(verify, result.Refusals)
			if len(faults) == 0 {
				then()
				return
			}
			stop := down(p.Revision, faults)
			if v != nil {
				stop.Summary, stop.Problems = v.Summary+" "+stop.Summary, slices.Concat(v.Problems, faults)
			}
			p.retreat(stop)
		})
	})
}

// retreat takes back every label and tag, as no pod behind them could be created. Pods that run are left alone.
func (p *pass) retreat(v *Verdict) {
	p.goBack(v, routesOnly, func() {
		if !p.wrote && p.report.Rollback == nil {
			v.Outcome = api.OutcomeBlocked
		}
		v.Problems = distinct(v.Problems, p.left)
		p.finish(v)
	})
}

// goBack runs a rollback like any other, and adds what became of it to the verdict.
// It shows its plan, but does not ask.
func (p *pass) goBack(v *Verdict, options plan.RollbackOptions, then func()) {
	var decision Decision
	ended := func(back *Verdict) {
		switch {
		case back.Outcome == api.OutcomeDone:
			v.Summary += " " + back.Summary
			p.Record.WaveWentBack(p.began)
		case back.Err == nil && decision.Plan != nil && len(decision.Plan.Proposed) > 0:
			v.Outcome, v.Problems = api.OutcomeNeedsPerson, slices.Concat(v.Problems, back.Problems)
			v.Summary += " The way back goes through Git."
			v.Next = "commit those changes, and once they have synced, run: " + phases.Plugin + " rollback"
		default:
			v.Outcome, v.Next, v.Problems = api.OutcomeNeedsPerson, phases.Plugin+" rollback",
				slices.Concat(v.Problems, back.Problems)
			v.Summary += " The automatic rollback failed too: " + back.Summary
			if back.Err != nil {
				v.Summary += back.Err.Error()
			}
		}
		p.edits = nil
		then()
	}
	p.look(observe.Needs{Installers: true}, func() {
		w := p.world
		w.Record = p.Record
		g, verdict := Admit(w, Intent{Verb: phases.Rollback, Evict: p.Evict, recovery: &options})
		if g.Record = p.Record; verdict == nil {
			decision, verdict = Decide(w, &g, observe.Facts{})
		}
		if verdict != nil {
			ended(verdict)
			return
		}
		back := p.newPass(&g, observe.Facts{}, decision.Plan, ended)
		back.noteSources()
		if back.open(); decision.Plan.Empty() {
			back.close()
			return
		}
		shown := back.shown()
		p.report.Rollback = cmp.Or(p.report.Rollback, &api.Plan{Totals: shown.Totals, LeftBehind: shown.LeftBehind})
		p.report.Rollback.Notes = append(p.report.Rollback.Notes, shown.Notes...)
		p.report.Rollback.Stages = append(p.report.Rollback.Stages, shown.Stages...)
		report := api.RunReport{
			TypeMeta: api.Type("RollbackReport"), Cluster: p.report.Cluster, Upgrade: p.report.Upgrade,
		}
		report.Plan = shown
		p.ask(Ready{Show: &report}, func(Answer) { back.stage(0) })
	})
}

// close lets the replaced pods end, so that the next command does not find them in its way, and reads the cluster.
func (p *pass) close() {
	p.awaitDepartures(p.moved, func() {
		p.proveRoutes(nil, func() {
			p.asks = p.commits()
			p.finish(p.withQuietWaves(p.conclude()))
		})
	})
}

// prune forgets the workloads that are gone, or back on the old revision. One that the gate command failed still
// waits for it.
func (p *pass) prune() {
	r, m := p.Record, p.world.Mesh
	var closed, excused []api.Object
	// What a commit is to move has not left the old revision yet.
	awaitsGit := len(p.plan.Proposed) > 0 ||
		slices.ContainsFunc(sources.Unsynced(m, r.Sources), func(c source.Change) bool { return c.Awaited })
	for _, member := range r.Unjudged() {
		w := m.Workload(member.Object)
		stays := w != nil && w.Replicas > 0 && (leadsTo(m, w, r.ToRevision) || awaitsGit && !r.Wave.Has(w.Ref))
		if r.Owes(w) == nil && !stays {
			if closed = append(closed, member.Object); member.Failed != step.GateCommand {
				excused = append(excused, member.Object)
			}
		}
	}
	if r.Close(closed); r.Kept != nil {
		r.Kept.AwaitScript = slices.DeleteFunc(without(r.Kept.AwaitScript, excused), func(ref api.Object) bool {
			return m.Workload(ref) == nil
		})
	}
}

// leadsTo reports whether a workload's next pod gets a revision's proxy, from its injector or from a Gateway's istiod.
func leadsTo(m *mesh.Mesh, w *mesh.Workload, revision string) bool {
	return w.Injection.Revision == revision || slices.ContainsFunc(m.Gateways, func(g *mesh.KubeGateway) bool {
		return g.Workload != nil && g.Workload.Ref == w.Ref && g.Owner == revision
	})
}

// conclude gives the verdict and the phase from the cluster as it now is, and not from what the steps said.
func (p *pass) conclude() *Verdict {
	if p.world.Unread != nil {
		return fail(p.world.Unread)
	}
	p.prune()
	left := distinct(p.left, p.plan.LeftBehind, health.Reverted(p.world.Mesh.Snapshot, p.edits))
	if len(p.plan.Proposed) > 0 {
		if p.Verb == phases.Promote || p.goesBack() && p.whole() {
			p.Record.Phase = p.Cell.During
		}
		return needsPerson("The "+string(p.Verb)+" is not finished: it waits for changes that must go through Git.",
			left...).then(afterSync)
	}
	switch p.Verb {
	case phases.Rollback:
		return p.concludeRollback(left)
	case phases.Finalize:
		return p.concludeFinalize(left)
	}
	return p.concludeMove(left)
}

// unfinished plans again. Whatever that would still write is not done.
func (p *pass) unfinished(again func(plan.Input) (*step.Plan, error)) (problems []api.Problem) {
	in := p.input(p.world)
	in.Again = true
	rest, err := again(in)
	if err != nil {
		return []api.Problem{{Reason: "the mesh has changed since the plan was shown: " + err.Error()}}
	}
	for _, stage := range rest.Stages {
		for _, each := range stage.Steps {
			if each.Object != nil {
				problems = distinct(problems, []api.Problem{{
					Object: *each.Object, Reason: "it came or changed after the plan was shown, and was not touched",
					Fix: "run the command again, which plans for it",
				}})
			}
		}
	}
	// Steps that only follow from a known problem are no news.
	if len(p.left)+len(p.plan.LeftBehind) > 0 {
		problems = slices.DeleteFunc(problems, func(problem api.Problem) bool {
			return p.world.Mesh.Workload(problem.Object) == nil
		})
	}
	return distinct(rest.LeftBehind, problems)
}

func done(summary, next string) *Verdict {
	return &Verdict{Outcome: api.OutcomeDone, Summary: summary, Next: next}
}

func (p *pass) concludeMove(left []api.Problem) *Verdict {
	r, m := p.Record, p.world.Mesh
	if p.plan.Remaining > 0 {
		if len(left) > 0 {
			return needsPerson("Not all of this wave has moved.", left...)
		}
		if p.outOfTime {
			return done(
				fmt.Sprintf(
					"The %s of --stop-after are over; waves and gateways left: %d.",
					p.StopAfter,
					p.plan.Remaining,
				),
				p.Resume,
			)
		}
		return done(fmt.Sprintf("One wave has moved; waves left: %d.", p.plan.Remaining),
			"run the same command for the next wave")
	}
	if p.plan.KeptEastWest && len(left) > 0 {
		return needsPerson("Not everything has moved, so the east-west gateways wait.", left...)
	} else if p.plan.KeptEastWest {
		return done("All but the east-west gateways run Istio "+r.To+". They wait for the mesh's other clusters.",
			phases.Next(r))
	}
	left = distinct(left, p.unfinished(func(in plan.Input) (*step.Plan, error) {
		return p.planMove(in, nil, p.facts, false)
	}))
	dependents := slices.Concat(m.Dependents(r.FromRevision, phases.Plugin+" promote", r.Held...), m.Unseen())
	owed := r.Owed(m, "move it with: "+phases.Plugin+" promote --namespaces NAMESPACE; or take it back with rollback")
	verdict, stuck := done("Revision "+r.ToRevision+" serves "+describe(p.Scope)+".", phases.Plugin+" promote"),
		"Not everything has moved."
	switch {
	case p.Verb == phases.Canary && p.Whole() && p.takeOver != "":
		verdict = done(p.takeOver, phases.Next(r))
	case p.Verb == phases.Canary && p.Whole() && p.plan.Empty() && p.world.Record.Active() &&
		p.world.Record.Phase == r.Phase:
		verdict = done("Revision "+r.ToRevision+" is installed, and nothing more had to move.", phases.Next(r))
	case p.Verb == phases.Canary && p.Whole():
		verdict = done("Revision "+r.ToRevision+" is installed, and no pod was moved.",
			phases.Plugin+" canary --namespaces NAMESPACE")
	case p.Verb == phases.Canary:
	case !p.Whole() && len(dependents)+len(owed) > 0:
		r.Phase = p.Cell.During
	case len(owed) > 0:
		r.Phase, left = p.Cell.During, distinct(left, owed)
	default:
		r.Phase = p.Cell.After
		verdict = done(fmt.Sprintf("%s runs Istio %s. Revision %s stays installed as the way back.", p.subject(), r.To,
			r.FromRevision), phases.Plugin+" finalize")
		stuck = "The rest of the mesh runs Istio " + r.To + ", but finalize will refuse while these stay behind."
		if len(left) == 0 {
			left = distinct(p.machinesLeft(m, r.Upgrade), dependents, p.unfinishedMove(m))
		}
	}
	if len(left) > 0 {
		return needsPerson(stuck, left...)
	}
	if r.Wave != nil && len(owed) > 0 {
		verdict.Summary += " An earlier wave is still open; status shows it."
	}
	if r.Phase == api.PhasePromoted && r.Wave == nil ||
		r.Kept.Command == policy.Owner(p.Verb, p.Whole()) && r.Wave == nil && len(r.Kept.AwaitScript) == 0 {
		r.Kept = nil
	}
	return verdict
}

// subject claims nothing for the mesh's other clusters.
func (p *pass) subject() string {
	if p.world.Place.Joined {
		return "The cluster"
	}
	return "The mesh"
}

func describe(scope scope.Scope) string {
	var parts []string
	if len(scope.Namespaces) > 0 {
		parts = append(parts, "namespace "+strings.Join(scope.Namespaces, ", "))
	}
	if len(scope.Tags) > 0 {
		parts = append(parts, "tag "+strings.Join(scope.Tags, ", "))
	}
	return strings.Join(parts, " and ")
}

func (p *pass) remains(revision string) (problems []api.Problem) {
	in, fix := p.input(p.world), "delete it"
	if p.Record.Helm != nil && p.Record.Phase == api.PhaseInstalling && in.Helm().Istiod(revision) == nil {
		fix = "Helm has no record of it; run canary again, which makes one, and then rollback"
	}
	for _, object := range removal.Remains(p.world.Mesh, in.Installed, revision) {
		problems = append(problems, api.Problem{
			Object: object, Reason: "it belongs to revision " + revision + ", and is still there", Fix: fix,
		})
	}
	return problems
}

func (p *pass) concludeRollback(left []api.Problem) *Verdict {
	r, options := p.Record, p.back(p.world)
	left = distinct(left, p.unfinished(func(in plan.Input) (*step.Plan, error) { return plan.Rollback(in, options) }))
	if len(left) == 0 && p.whole() {
		if left = removal.TempTagUsers(p.world.Mesh, mesh.CanaryTag); !options.KeepRevision && !r.Adopted {
			left = distinct(left, p.remains(r.ToRevision))
		}
	}
	if !p.whole() && r.Phase == api.PhasePromoted {
		r.Phase = api.PhasePromoting
	}
	if len(left) > 0 {
		return needsPerson("Not everything has moved back.",
			left...).then("see to those, then run: " + phases.Plugin + " rollback")
	}
	if p.whole() {
		r.AllWentBack()
	}
	back := p.subject() + " is back on Istio " + r.From + "."
	switch names := strings.Join(options.Namespaces, ","); {
	case len(options.Tags) > 0:
		return done("The tags are back on "+r.FromRevision+".", "")
	case options.KeepPods:
		return done("Labels and tags lead to "+r.FromRevision+" again; pods that had moved keep their proxy.", "")
	case options.Wave != nil:
		return done("The wave is back on "+r.FromRevision+".", "")
	case !options.Whole():
		return done("Namespace "+names+" is back on "+r.FromRevision+", and held there.",
			phases.Plugin+" promote --namespaces "+names)
	case options.KeepRevision:
		// An earlier rollback may have begun to remove the revision, or have met it half installed.
		cut := p.report.Phase == api.PhaseRollingBack && !r.Adopted && lacksParts(p.world.Mesh.Revision(r.ToRevision))
		deadRuns := r.HelmRuns
		if r.ClearUndo(); cut || p.report.Phase == api.PhaseInstalling {
			r.Phase, r.HelmRuns = api.PhaseInstalling, deadRuns
		} else {
			r.Phase = api.PhaseCanary
		}
		return done(back+" Revision "+r.ToRevision+" stays installed.",
			"try again with canary or promote, or remove the revision with: "+phases.Plugin+" rollback")
	}
	r.ClearUndo()
	r.Phase = p.Cell.After
	return done(back+" Istio's CRDs stay upgraded.", "")
}

func lacksParts(r *mesh.Revision) bool {
	return r == nil || r.Injector == nil || r.Service == nil || r.MeshConfigMap == nil || r.InjectorConfigMap == nil
}

func (p *pass) concludeFinalize(left []api.Problem) *Verdict {
	r := p.Record
	if left = distinct(left, p.remains(r.FromRevision),
		removal.TempTagUsers(p.world.Mesh, mesh.CanaryTag)); len(left) > 0 {
		return needsPerson("Not all of revision "+r.FromRevision+", or of the plugin's own, is gone.", left...)
	}
	r.ClearUndo()
	r.Phase = p.Cell.After
	return done(fmt.Sprintf("The upgrade to Istio %s is finished, and revision %s is removed.", r.To, r.FromRevision),
		"")
}
