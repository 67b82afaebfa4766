// Package upgrade is the state machine that decides every upgrade. It does no I/O.
//
// Admit says whether a command may run, Decide plans it, and Run says, one request at a time, what to do next.
package upgrade

import (
	"fmt"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
)

// Intent is what the operator asks for.
type Intent struct {
	Verb phases.Verb
	targets.Target
	// Scope's namespaces are also those of a partial rollback.
	scope.Scope
	Turn
	Options record.Options
	// Prometheus is empty where a flag was not given. These three can hold credentials.
	Prometheus record.Prometheus
	Queries    []string
	Script     string
	// ScriptDir is where that runs, if not in the working folder.
	ScriptDir string
	// ExpectPlan is the digest of the only plan that may run.
	ExpectPlan string
	// StopAfter, if set, is the time from the start after which no wave begins. Resume is then the command to go on.
	StopAfter time.Duration
	Resume    string

	Step, NodeAgents, Evict, KeepRevision, DryRun bool
	// Command is how the journal's history names this run. It must hold no credential.
	Command string

	// recovery is set for the rollback with which a run answers a failure.
	recovery *plan.RollbackOptions
}

func (i Intent) forward() bool { return i.Verb == phases.Canary || i.Verb == phases.Promote }

// ahead reports whether this is the dry run of a promote whose canary has yet to run.
func (i Intent) ahead(r *record.Record) bool {
	return i.Verb == phases.Promote && i.DryRun && i.To.Known() && !r.Active() && !i.Repeats(r)
}

// Verdict is how a command ends.
type Verdict struct {
	Outcome       api.Outcome
	Summary, Next string
	Problems      []api.Problem
	// Awaits is the install or the removal that only Git can make.
	Awaits []source.Change
	// Err is set with the outcome failed.
	Err error
}

const runAgain = "see to those, then run the same command again"

func fail(err error) *Verdict { return &Verdict{Outcome: api.OutcomeFailed, Err: err} }

func failf(format string, args ...any) *Verdict { return fail(fmt.Errorf(format, args...)) }

func needsPerson(summary string, problems ...api.Problem) *Verdict {
	return &Verdict{Outcome: api.OutcomeNeedsPerson, Summary: summary, Next: runAgain, Problems: problems}
}

func blocked(summary string, problems ...api.Problem) *Verdict {
	return &Verdict{Outcome: api.OutcomeBlocked, Summary: summary, Next: runAgain, Problems: problems}
}

func (v *Verdict) then(next string) *Verdict {
	v.Next = next
	return v
}
