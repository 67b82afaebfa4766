package upgrade

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// pass is one plan being carried out: the command's own, or the rollback with which it answers a failure.
type pass struct {
	*Run
	*Goal
	facts observe.Facts
	plan  *step.Plan
	// asShown is the cluster that the operator was asked about.
	asShown *snapshot.Snapshot
	// finish takes the verdict.
	finish func(*Verdict)

	// left is what was planned and could not be done, and failed the objects of the steps among it that went wrong.
	left   []api.Problem
	failed []api.Object
	// missingTags could not be created, so a label that named one would leave pods without a proxy.
	missingTags []step.Value
	// edits were made, and moved workloads have new pods. wrote is set from the first stage that changes anything.
	edits []step.Edit
	moved []api.Object
	wrote bool
	// outOfTime is set where --stop-after has cut the plan short.
	outOfTime bool

	// judged is the config that the precheck last saw, and previewed what each workload was previewed with.
	judged    string
	previewed map[api.Object]string
}

func (r *Run) newPass(g *Goal, facts observe.Facts, plan *step.Plan, finish func(*Verdict)) *pass {
	return &pass{Run: r, Goal: g, facts: facts, plan: plan, finish: finish, previewed: map[api.Object]string{}}
}

func (p *pass) goesBack() bool { return p.Verb == phases.Rollback }

// preflight asks nothing of a rollback but the right to keep its journal: it does what it can, and lists the rest.
func (p *pass) preflight() (check step.Preflight) {
	if p.goesBack() {
		return check
	}
	check.Rights = step.Writes(p.plan.Stages...)
	for _, action := range step.Actions[step.Action](p.plan.Stages...) {
		check.Helm = append(check.Helm, step.HelmSteps(action)...)
	}
	if step.Has[step.Gate](p.plan.Stages...) {
		check.Gates = &p.policy.Gates
	}
	return check
}

// open notes in the record what holds for the whole plan.
func (p *pass) open() {
	switch {
	case step.Has[step.Install](p.plan.Stages...):
		p.Record.Phase = api.PhaseInstalling
	case p.Verb == phases.Canary:
		p.Record.Phase = p.Cell.During
	}
	p.Record.Held = p.plan.Held
	p.Record.Forget(p.plan.Forget)
	p.Record.Remember(p.plan.Proposed...)
}

// measureExposed takes the baseline of what Git is about to move, as its sync can come at any time.
func (p *pass) measureExposed(then func()) {
	members := slices.DeleteFunc(slices.Clone(p.plan.Exposed), func(member step.Member) bool {
		return p.world.Mesh.Workload(member.Object) == nil || step.Find(p.Record.Unjudged(), member.Object) != nil
	})
	if len(members) == 0 {
		then()
		return
	}
	p.check(step.Capture{Revision: p.FromRevision, Gates: p.policy.Gates, Members: members}, func(seen step.Result) {
		p.Record.Exposed = append(p.Record.Exposed, seen.Members...)
		then()
	})
}

// unchanged returns the verdict of a plan that would change neither the cluster nor the journal, and otherwise nil.
func (p *pass) unchanged() *Verdict {
	stored := p.world.Record
	if !p.plan.Empty() || !stored.Active() || p.Private != nil && p.Private.Shared != p.world.Private.Shared {
		return nil
	}
	if len(p.plan.Proposed) > 0 && step.ValueOf(p.foresee().Sources) != step.ValueOf(stored.Sources) {
		return nil
	}
	trial, goal := *p, *p.Goal
	trial.Goal, goal.Record = &goal, p.Record.Clone()
	trial.open()
	verdict := trial.conclude()
	essence := func(r *record.Record) step.Value {
		return step.ValueOf(record.Record{Phase: r.Phase, Held: r.Held, Edited: r.Edited, Wave: r.Wave})
	}
	if essence(goal.Record) != essence(stored) {
		return nil
	}
	if verdict.Outcome == api.OutcomeDone {
		verdict.Outcome = api.OutcomeUnchanged
	}
	return verdict
}

// previewEarly runs the plan's preview before the question, so that a stop writes nothing at all.
// If the revision has yet to be installed, the preview waits for its place in the plan.
func (p *pass) previewEarly(then func()) {
	if step.Has[step.Install](p.plan.Stages...) {
		then()
		return
	}
	var workloads []api.Object
	for _, stage := range p.plan.Stages {
		for i, each := range stage.Steps {
			if preview, is := each.Do.(step.Preview); is {
				workloads, stage.Steps[i].Deferred = preview.Workloads, false
			}
		}
	}
	if checks := step.Actions[step.CheckPeers](p.plan.Stages...); len(checks) > 0 {
		p.checkPeers(checks[0], func() { p.preview(workloads, then) })
	} else {
		p.preview(workloads, then)
	}
}

// judgeAgain looks once the lock is held. From then on, a waiver covers only what has been shown.
func (p *pass) judgeAgain(then func()) {
	if p.report.Precheck == nil {
		then()
		return
	}
	if p.asShown = p.world.Mesh.Snapshot; !step.Has[step.Install](p.plan.Stages...) {
		p.Waivers = nil
	}
	p.look(observe.Needs{Config: true}, func() { p.precheck(func() { p.previewEarly(then) }) })
}

// precheck runs the rules again if Istio's config has changed since they last ran under the lock.
func (p *pass) precheck(then func()) {
	if config := p.world.Mesh.Digest(); config != p.judged {
		report, verdict := p.gateOnPrecheck(p.world.Mesh, p.facts)
		if verdict != nil {
			p.report.Precheck = report
			p.stop(verdict, nil)
			return
		}
		p.judged = config
	}
	then()
}

// preview compares the workloads that have not been, as they and the config are now.
func (p *pass) preview(workloads []api.Object, then func()) {
	m, config := p.world.Mesh, p.world.Mesh.Digest()
	workloads = slices.DeleteFunc(slices.Clone(workloads), func(ref api.Object) bool {
		w := m.Workload(ref)
		if w == nil || m.Terminating(ref.Namespace) {
			return true
		}
		seen, now := p.previewed[ref], fmt.Sprint(config, w.Template.Labels, w.Template.Annotations)
		p.previewed[ref] = now
		return seen == now
	})
	if len(workloads) == 0 {
		then()
		return
	}
	waivers := slices.Concat(p.Record.Waivers, p.Waivers)
	action := step.Preview{Workloads: workloads, Mesh: m, From: p.FromRevision, To: p.Revision, Waivers: waivers}
	p.check(action, func(result step.Result) {
		diff := result.Preview
		code := proxydiff.Judge(diff, api.RiskHigh, p.Waivers, p.Record)
		if code != api.ExitOK || p.report.ProxyDiff == nil {
			p.report.ProxyDiff = diff
		}
		stop := blocked("A high-risk change in the proxies' config stops this " + string(p.Verb) + ".")
		switch code {
		case api.ExitOK:
			p.coverUnknown(diff.Unknown)
			then()
			return
		case api.ExitNeedsPerson:
			stop = needsPerson("Not every workload could be previewed, which stops this " + string(p.Verb) + ".")
		}
		if !p.wrote || len(p.moved)+len(p.edits) == 0 {
			stop.Summary += " Nothing was moved."
		}
		stop.Next, diff.Next = diff.Next+", then run the same command again", ""
		p.stop(stop, nil)
	})
}

func (p *pass) coverUnknown(unknown []api.Problem) {
	p.cover(p.report.Precheck)
	for _, problem := range unknown {
		p.Record.Covered[proxydiff.UnknownPreviews] = record.With(p.Record.Covered[proxydiff.UnknownPreviews],
			problem.Object)
	}
	// The first preview is the one that is shown, also where it follows the install.
	if p.record != nil {
		p.Waivers = nil
	}
}

// installed reads the install back, and compares the two revisions as they really are.
func (p *pass) installed(then func()) {
	before := p.world.Mesh
	p.look(observe.Needs{Config: true}, func() {
		if err := health.Installed(before, p.world.Mesh, p.Revision, p.To); err != nil {
			p.finish(fail(err))
			return
		}
		p.Record.Phase, p.whatIf = p.Cell.During, false
		report, err := p.Precheck(p.world.Mesh, p.facts)
		if err != nil {
			p.finish(fail(err))
			return
		}
		if !precheck.LosesSettings(report) {
			p.coverInstalled(report)
			then()
			return
		}
		if p.report.Precheck = report; p.Record.Recovered {
			// The install stays open, so that the next canary repeats it with what was added.
			p.Record.Phase = api.PhaseInstalling
		}
		p.finish(blocked("Revision " + p.Revision + " is installed, but lacks settings of " + p.FromRevision +
			". Nothing was moved.").then("run canary again with a better -f or with --waive, or: " + phases.Plugin +
			" rollback"))
	})
}
