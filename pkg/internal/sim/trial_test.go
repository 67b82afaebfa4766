package sim

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
)

var only = flag.String("property", "", "report only this property, such as I3")

// trial is one mesh, and all that is done to it.
type trial struct {
	*Cluster
	layout
	ledger
	t       rapid.TB
	start   *snapshot.Snapshot
	reached sets.Set[string]
	story   []string
	commits []api.Problem
	files   files

	// Someone else has changed the touched namespaces for good.
	touched, relabelled sets.Set[string]
	foreignRecords      sets.Set[types.UID]
	hiddenAtStart       sets.Set[api.Object]
	// A script can deny all writes to one object, and have something happen at each gate.
	locked      step.Ref
	atGate      func()
	journalLost bool
	// among is set for one cluster of several.
	among *fleetTrial
}

func newTrial(outer testing.TB, t rapid.TB, l layout, reached sets.Set[string]) *trial {
	c := l.build(outer)
	tr := &trial{
		Cluster: c, layout: l, t: t, start: c.Snapshot(), reached: reached, ledger: newLedger(), files: files{},
		touched: sets.New[string](), relabelled: sets.New[string](),
		foreignRecords: sets.New[types.UID](),
	}
	c.OnPod, tr.hiddenAtStart = tr.sawPod, sets.KeySet(tr.hidden())
	return tr
}

func (t *trial) tell(format string, args ...any) {
	if t.among != nil {
		t.among.tell(t.Context+" | "+format, args...)
		return
	}
	t.story = append(t.story, fmt.Sprintf(format, args...))
}

// require fails the trial in the name of a property.
func (t *trial) require(holds bool, property, format string, args ...any) {
	if t.among != nil {
		t.among.require(holds, property, "on "+t.Context+", "+format, args...)
	} else if !holds && cmp.Or(*only, property) == property {
		t.t.Fatalf("%s is broken: %s\n%+v\n%s", property, fmt.Sprintf(format, args...), t.layout,
			strings.Join(t.story, "\n"))
	}
}

func (t *trial) phase() api.Phase {
	r, err := t.Record()
	if t.require(err == nil, "journal", "%v", err); r == nil {
		return api.PhaseNone
	}
	return r.Phase
}

// attempt is one command. As its Driver, it lets the faults strike and has the ledger see everything.
type attempt struct {
	*trial
	runLedger
	intent upgrade.Intent
	faults []fault
	moment int

	// cut is set once the process or its lock is gone, and hindered once a write has failed.
	cut                   error
	hindered, interrupted bool
	denied                step.Ref
	cancel                func()

	requests []kubesim.Write
	report   *api.RunReport
	code     int
	err      error
}

func (t *trial) run(c command) *attempt {
	intent, err := intentOf(c.Line)
	if err != nil {
		t.t.Fatal(err)
	}
	t.aim(&intent)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	return t.attempt(ctx, cancel, intent, c.Faults)
}

func (t *trial) attempt(ctx context.Context, cancel func(), intent upgrade.Intent, faults []fault) *attempt {
	intent.FromRevision = t.From
	a := &attempt{trial: t, intent: intent, faults: slices.Clone(faults), cancel: cancel, runLedger: newRunLedger()}
	t.Settle()
	t.routes = t.route()
	a.happen(func(f fault) bool { return f.At == beforehand })
	if a.takes("journal lost") && t.Journal != nil {
		t.Journal, t.Private, t.journalLost = nil, nil, true
		t.forgetUnmarked()
	}
	if a.takes("locked") {
		t.Holder = "someone else"
	}
	t.tell("$ %s", intent.Command)
	t.Intercept = a.write
	a.report, a.err = run.Command(ctx, a, run.Operator{
		Report: func(progress.Event) {}, ShowPlan: a.sawPlan, Confirm: a.confirm,
	}, intent)
	t.Intercept, t.Holder = nil, ""
	if a.code = api.ExitError; a.err != nil {
		t.reached.Insert(string(api.OutcomeFailed))
		t.tell("  error: %v", a.err)
	} else if a.cut == nil {
		a.code = a.report.Outcome.ExitCode()
		t.reached.Insert(string(a.report.Outcome))
		t.tell("  exit %d, %s: %s %v %s", a.code, a.report.Phase, a.report.Summary, a.report.Problems,
			blockers(a.report))
		if t.commit(a.report.Problems); intent.Verb == phases.Rollback && a.code == api.ExitOK && !intent.DryRun {
			t.commits = nil // Nobody merges a step forward after that.
		}
		a.ended()
		a.handBackGateways()
		a.editFiles()
	}
	return a
}

func blockers(report *api.RunReport) (rules []string) {
	if report.Precheck != nil {
		for _, finding := range report.Precheck.Findings {
			if !finding.Waived && (finding.Severity == api.SeverityBlocker || finding.Severity == api.SeverityUnknown) {
				rules = append(rules, finding.Rule+": "+finding.Summary)
			}
		}
	}
	return rules
}

func (a *attempt) interrupt() {
	a.interrupted = true
	a.cancel()
}

// take removes and returns the first fault that is due.
func (a *attempt) take(due func(fault) bool) (f fault, found bool) {
	i := slices.IndexFunc(a.faults, due)
	if i < 0 {
		return f, false
	}
	f = a.faults[i]
	a.faults = slices.Delete(a.faults, i, i+1)
	a.tell("  ! %s (%s)", f.Kind, f.Namespace)
	a.reached.Insert(f.Kind)
	return f, true
}

func (a *attempt) takes(kind string) bool {
	_, found := a.take(func(f fault) bool { return f.Kind == kind })
	return found
}

func (a *attempt) happen(due func(fault) bool) {
	for {
		f, found := a.take(func(f fault) bool { return eventOf(f.Kind) != nil && due(f) })
		if !found {
			return
		}
		eventOf(f.Kind)(a.trial, f.Namespace)
		a.routes, a.unseen, a.disturbed = a.route(), true, true
	}
}

func (a *attempt) due(f fault) bool { return f.At > 0 && f.At <= a.moment }

// pass lets a moment go by.
func (a *attempt) pass() error {
	if a.moment++; a.cut == nil {
		a.happen(a.due)
	}
	if a.cut == nil && a.Unreachable {
		a.cut = ErrUnreachable
	}
	return a.cut
}

func (a *attempt) confirm(context.Context, string) (bool, error) {
	a.asked++
	a.require(a.asked == 1, "asks once", "it asked again")
	a.happen(func(f fault) bool { return f.At == atPrompt })
	return !a.takes("declined"), nil
}

func (a *attempt) Observe(ctx context.Context, needs observe.Needs) (observe.World, error) {
	if err := a.pass(); err != nil {
		return observe.World{}, err
	}
	defer a.sawLook()
	return a.Cluster.Observe(ctx, needs)
}

func (a *attempt) Lock(ctx context.Context) (context.Context, string, func(), error) {
	a.sawLock()
	return a.Cluster.Lock(ctx)
}

func (a *attempt) Save(ctx context.Context, save upgrade.Save) error {
	a.sawSave(save)
	return a.Cluster.Save(ctx, save)
}

func (a *attempt) Do(ctx context.Context, steps []step.Step, goOn bool) []step.Result {
	if err := a.pass(); err != nil {
		return slices.Repeat([]step.Result{step.ResultOf(err)}, len(steps))
	}
	if len(steps) == 0 {
		return nil
	}
	stores := func(w step.Write) bool { return !w.DryRun }
	if object := steps[0].Object; object != nil && slices.ContainsFunc(steps[0].Do.Writes(), stores) {
		a.happen(func(f fault) bool {
			return f.At == atItsStep && f.Namespace == cmp.Or(object.Namespace, object.Name)
		})
	}
	if _, gate := steps[0].Do.(step.Gate); gate && a.atGate != nil {
		a.atGate()
	}
	a.sawSteps(steps)
	results := a.Cluster.Do(ctx, steps, goOn)
	for i, result := range results {
		a.reached.Insert(fmt.Sprintf("%T", steps[i].Do), fmt.Sprint("status ", result.Status))
		if steps[i].Object != nil || len(result.Refusals) > 0 || result.Err != nil {
			a.tell("    %T %v: status %d %v %v %v", steps[i].Do, steps[i].Object, result.Status, result.Refusals,
				result.Problems, result.Err)
		}
		a.sawResult(steps[i].Do, result)
	}
	return results
}

func (a *attempt) write(w kubesim.Write, store func()) error {
	if a.moment++; a.cut != nil {
		return a.cut
	}
	if a.requests = append(a.requests, w); w.Ref == a.denied || w.Ref == a.locked {
		return errDenied
	}
	audited := func() {
		if a.beforeWrite(w); a.among != nil {
			a.among.beforeWrite(a, w)
			defer a.among.afterWrite(w)
		}
		hidden := a.hidden()
		store()
		a.hidesNothing(w, hidden)
		a.afterWrite(w)
	}
	due := func(f fault) bool {
		return writeFaults[f.Kind] != nil && (a.due(f) || f.At == atItsStep && w.Action != nil)
	}
	if f, found := a.take(due); found {
		a.tell("    at %s %s", w.Verb, w.Object)
		return writeFaults[f.Kind](a, w, audited)
	}
	audited()
	return nil
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
