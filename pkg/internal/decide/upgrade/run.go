package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/sources"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Ready is the one thing to do next. Events come before it.
type Ready struct {
	Events []progress.Event

	Look  *observe.Needs
	Fetch *observe.Questions
	// Show is a plan to print. With Question, the operator is then asked, and the lock is taken.
	Show     *api.RunReport
	Question string
	Lock     bool
	Save     *Save
	// Steps run side by side. Unless GoOn is set, no more of them begin after one that halts.
	Steps []step.Step
	GoOn  bool
	// End is the report, or Err if the command has failed.
	End   *api.RunReport
	Files sources.Files
	Err   error
}

// Save is a write to the journal.
type Save struct {
	Record *record.Record
	// Private, if set, is saved after the record, so that a crash leaves no Secret that nothing removes.
	Private *record.Private
	// Last says how the run ended, and is written also after Ctrl-C. For an upgrade that is over, the private part
	// goes first, so that a crash in between leaves a journal that still calls for this command.
	Last bool
}

// Answer is what came of a Ready.
type Answer struct {
	World   observe.World
	Facts   observe.Facts
	Results []step.Result
	// User holds the lock.
	User string
	Now  time.Time
	// Err means that the request as a whole failed.
	Err error
}

// ErrInterrupted is the answer to any request that Ctrl-C has cut short.
var ErrInterrupted = errors.New("interrupted")

const historyLimit = 200

// Run is one command, from its first look to its report. It alone sets a phase.
type Run struct {
	ready  Ready
	then   func(Answer)
	events []progress.Event

	report *api.RunReport
	world  observe.World
	// current says how much of the world is as new as the last step that could change it. It is nil if none.
	current *observe.Needs
	// record is set once the lock is held, and then stands in for the world's.
	record *record.Record
	// admitted is the upgrade that the command is about, if any, and foreseen how a dry run would leave it.
	admitted, foreseen *record.Record
	// asks is what the last plan that ran to its end wants from Git.
	asks sources.Commits
	// rescues is set where the command found the new istiod dead, and takes back what leads to it.
	rescues *Verdict
	// rehearsal is set for a dry run that asks whether the command could begin.
	rehearsal bool
	// began is when the command started, and now when the last answer came.
	began, now time.Time
}

// Start begins a command.
func Start(intent Intent, now time.Time) *Run {
	kind := strings.ToUpper(string(intent.Verb[:1])) + string(intent.Verb[1:]) + "Report"
	r := &Run{report: &api.RunReport{TypeMeta: api.Type(kind), DryRun: intent.DryRun, Phase: api.PhaseNone}}
	r.began, r.rehearsal = now, intent.Rehearsal
	needs := observe.Needs{Config: intent.forward(), Installers: true, Peers: intent.Verb == phases.Finalize}
	r.look(needs, func() { r.begin(intent) })
	return r
}

// Next returns what to do. Unless that is the end, Done must follow.
func (r *Run) Next() Ready { return r.ready }

// Done takes the answer to the last Ready.
func (r *Run) Done(answer Answer) {
	r.now = answer.Now
	if r.ready.Save != nil && r.ready.Save.Last || answer.Err == nil {
		r.then(answer)
		return
	}
	switch err := answer.Err; {
	case errors.Is(err, ErrInterrupted):
		r.end(&Verdict{Outcome: api.OutcomeInterrupted, Summary: "Stopped; the journal holds the way back.",
			Next: "run the same command to resume, or: " + phases.Plugin + " rollback"})
	case errors.Is(err, record.ErrLocked):
		r.end(&Verdict{Outcome: api.OutcomeBlocked, Summary: err.Error(), Next: phases.Plugin + " status"})
	case errors.Is(err, record.ErrLockLost):
		r.ask(Ready{Err: err}, nil)
	default:
		r.end(fail(err))
	}
}

func (r *Run) ask(ready Ready, then func(Answer)) {
	ready.Events, r.events = r.events, nil
	r.ready, r.then = ready, then
}

func (r *Run) tell(event progress.Event) { r.events = append(r.events, event) }

// look reads the cluster, unless nothing has been done since the last look.
func (r *Run) look(needs observe.Needs, then func()) {
	if have := r.current; have != nil && have.Covers(needs) {
		then()
		return
	}
	r.ask(Ready{Look: &needs}, func(a Answer) {
		r.world, r.current, r.report.Cluster = a.World, &needs, a.World.Mesh.Snapshot.Cluster
		then()
	})
}

func (r *Run) fetch(questions observe.Questions, then func(observe.Facts)) {
	r.ask(Ready{Fetch: &questions}, func(a Answer) { then(a.Facts) })
}

// check does one step that only looks, and ends the run if it fails.
func (r *Run) check(action step.Action, then func(step.Result)) {
	r.ask(Ready{Steps: []step.Step{{Do: action}}}, func(a Answer) {
		if result := a.Results[0]; result.Err != nil {
			r.end(fail(result.Err))
		} else {
			then(result)
		}
	})
}

func (r *Run) save(private *record.Private, then func()) {
	r.ask(Ready{Save: &Save{Record: r.record.Clone(), Private: private}}, func(Answer) { then() })
}

// admit settles the patch of an upgrade that begins, and then goes on to the plan. Every other has its journal's.
func (r *Run) admit(intent Intent) {
	current := r.world.Current()
	if current != nil {
		r.report.Upgrade, r.report.Phase = current.Upgrade, current.Phase
	}
	begins := intent.Verb == phases.Canary && !current.Active() && !intent.Repeats(current)
	if intent.To.AnyPatch && (begins || intent.ahead(current)) {
		r.fetch(intent.PatchQuestions(r.world.Mesh), func(facts observe.Facts) {
			intent.Target = intent.WithPatch(r.world.Mesh, facts)
			r.tell(progress.Event{Kind: progress.Info, Message: intent.Resolved})
			r.admit(intent)
		})
		return
	}
	goal, verdict := Admit(r.world, intent)
	switch r.admitted = goal.Record; {
	case verdict != nil && verdict.Awaits != nil:
		r.awaitInstall(&goal, verdict)
	case verdict != nil:
		r.end(verdict)
	default:
		r.report.Upgrade = goal.Record.Upgrade
		goal.Questions.Charts = cmp.Or(intent.Charts, goal.Record.Charts)
		r.fetch(goal.Questions, func(facts observe.Facts) { r.decide(&goal, facts) })
	}
}

func (r *Run) decide(g *Goal, facts observe.Facts) {
	decision, verdict := Decide(r.world, g, facts)
	if r.report.Precheck = decision.Precheck; verdict != nil {
		r.end(verdict)
		return
	}
	p := r.newPass(g, facts, decision.Plan, r.end)
	if verdict := p.unexpected(); verdict != nil {
		r.end(verdict)
		return
	}
	if p.noteSources(); r.rescues != nil {
		p.plan.Notes = append(p.plan.Notes, r.rescues.Summary+" No pod behind it can start, so this plan goes back.")
	}
	if verdict := p.unchanged(); verdict != nil {
		if r.asks = p.commits(); r.rehearsal {
			verdict = p.planned()
		}
		r.end(verdict)
		return
	}
	r.check(p.preflight(), func(result step.Result) {
		switch missing := result.Problems; {
		case len(missing) > 0 && g.DryRun && !g.Rehearsal:
			p.plan.Notes = append(p.plan.Notes, fmt.Sprintf("This identity could not run the plan: it lacks %d of the "+
				"rights. For one, %s.", len(missing), missing[0].Reason))
		case len(missing) > 0:
			r.end(blocked("This identity lacks rights that the plan needs. Nothing was changed.", missing...).
				then("get those rights, then run the same command again"))
			return
		}
		p.previewEarly(func() { r.confirm(p) })
	})
}

// confirm asks once. What was judged is judged again under the lock, however long the answer took.
func (r *Run) confirm(p *pass) {
	if r.report.Plan = p.shown(); p.DryRun {
		r.foreseen = p.foresee()
		r.end(p.planned())
		return
	}
	ready := Ready{Lock: true}
	if !p.plan.Empty() {
		ready.Show, ready.Question = r.report, fmt.Sprintf("Run this %s on cluster %s?", p.Verb, r.report.Cluster)
	}
	p.cover(r.report.Precheck)
	r.ask(ready, func(a Answer) {
		r.current = nil
		p.judgeAgain(func() {
			r.record = p.Record
			entry := api.HistoryEntry{Time: r.now.UTC().Truncate(time.Second), User: a.User, Command: p.Command}
			history := append(slices.Clip(r.record.History), entry)
			r.record.History = history[max(0, len(history)-historyLimit):]
			p.open()
			var private *record.Private
			if p.savesPrivate {
				private = p.Private
			}
			p.measureExposed(func() { r.save(private, func() { p.stage(0) }) })
		})
	})
}

// end saves the outcome in the history, if the run has begun one, and gives the report.
func (r *Run) end(v *Verdict) {
	// Asking Git for an install or a removal is the turn's own work.
	if v = r.rescued(v); r.rehearsal && v.Awaits != nil {
		v.Outcome = api.OutcomePlanned
	}
	r.report.Outcome, r.report.Summary, r.report.Next, r.report.Problems = v.Outcome, v.Summary, v.Next, v.Problems
	files := r.tellFiles(v)
	report := func(err error) {
		if err != nil {
			r.ask(Ready{Err: err}, nil)
		} else {
			r.ask(Ready{End: r.report, Files: files}, nil)
		}
	}
	if r.record == nil {
		if v.Outcome == api.OutcomeBlocked && !strings.Contains(v.Summary, "Nothing was") && r.report.Precheck != nil {
			r.report.Summary += " Nothing was changed."
		}
		report(v.Err)
		return
	}
	r.record.History[len(r.record.History)-1].Outcome, r.report.Phase = v.Outcome, r.record.Phase
	r.ask(Ready{Save: &Save{Record: r.record, Last: true}}, func(a Answer) {
		switch {
		case v.Err == nil:
			report(a.Err)
		case !phases.RowOf(r.record.Phase).Cells[phases.Rollback].Runs() || r.record.Phase == api.PhaseRollingBack:
			report(fmt.Errorf("%w\nRun the same command to resume.", v.Err))
		default:
			report(fmt.Errorf("%w\nRun the same command to resume, or go back with: %s rollback", v.Err, phases.Plugin))
		}
	})
}
