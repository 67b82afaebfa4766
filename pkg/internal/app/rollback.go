package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// RollbackOptions are those of rollback.
type RollbackOptions struct {
	WriteOptions
	Namespaces   []string
	KeepRevision bool
}

// Rollback takes the mesh, or some namespaces, back to the old revision. No precheck or health gate stops it.
func (s *Session) Rollback(ctx context.Context, options RollbackOptions) (*api.RunReport, error) {
	return s.write(ctx, "rollback", options.WriteOptions, snapshot.MeshResources(), func(ctx context.Context, j *job) error {
		switch record := j.record(); {
		case record == nil:
			return fmt.Errorf("there is no upgrade to roll back: namespace %s holds no journal; check --context, or see: %s status",
				j.mesh.IstioNamespace, plugin)
		case record.Phase == api.PhaseRolledBack:
			j.end(api.OutcomeUnchanged, "The upgrade to "+record.To+" is rolled back.", "")
			return nil
		case record.Phase == api.PhaseFinalized || record.Phase == api.PhaseFinalizing:
			return fmt.Errorf("finalize has removed revision %s, or begun to, so there is no way back; see: %s status", record.FromRevision, plugin)
		}
		back := plan.RollbackOptions{Namespaces: options.Namespaces, KeepRevision: options.KeepRevision}
		p, err := j.planRollback(ctx, back)
		if err != nil {
			return err
		}
		if j.nothingToDo(p, j.phaseAfter(back)) {
			j.end(api.OutcomeUnchanged, "Nothing had to move back.", nextCommand(j.record()))
			j.leftBehind(p.LeftBehind, "Not everything can move back.")
			j.awaitsCommit(p, p.LeftBehind)
			return nil
		}
		return j.carryOut(ctx, p, func(ctx context.Context) error { return j.runRollback(ctx, p, back) })
	})
}

func (j *job) planRollback(ctx context.Context, options plan.RollbackOptions) (*plan.Plan, error) {
	from := j.record().FromRevision
	old := j.mesh.Revision(from)
	if old == nil || old.Injector == nil || len(old.ReadyPods()) == 0 {
		j.report.Next = "bring that istiod back, then run: " + plugin + " rollback"
		return nil, &execute.Stop{Outcome: api.OutcomeBlocked,
			Summary: "Revision " + from + " has no ready istiod or no injector, so pods sent back to it could not start. Nothing was moved back."}
	}
	private, err := j.journal.Private(ctx)
	if err != nil {
		return nil, err
	}
	in, err := j.planInput(ctx)
	if err != nil {
		return nil, err
	}
	options.Saved, options.Evict = private.Replaced, j.Evict
	return plan.Rollback(in, options)
}

// phaseAfter is where a rollback that succeeds leaves the upgrade.
func (j *job) phaseAfter(options plan.RollbackOptions) api.Phase {
	switch phase := j.record().Phase; {
	case !options.Whole() && phase == api.PhasePromoted:
		return api.PhasePromoting
	case !options.Whole(), options.KeepRevision && phase == api.PhaseInstalling:
		return phase
	case options.KeepRevision:
		return api.PhaseCanary
	}
	return api.PhaseRolledBack
}

func (j *job) runRollback(ctx context.Context, p *plan.Plan, options plan.RollbackOptions) error {
	record, phase := j.record(), j.phaseAfter(options)
	result, err := j.executor.RunBack(ctx, p)
	left := slices.Concat(p.LeftBehind, result.Skipped)
	if err != nil {
		j.report.Problems, j.report.Next = left, "see to those, then run: "+plugin+" rollback"
		return err
	}
	if options.Whole() && len(p.Proposed) > 0 {
		record.Phase = api.PhaseRollingBack
	}
	if j.awaitsCommit(p, left) || j.leftBehind(left, "Not everything has moved back.") {
		return nil
	}
	record.Phase = phase
	switch {
	case options.Wave != nil:
		record.Wave = nil
		j.end(api.OutcomeDone, "The wave is back on "+record.FromRevision+".", "")
	case !options.Whole():
		names := strings.Join(options.Namespaces, ",")
		j.end(api.OutcomeDone, fmt.Sprintf("Namespace %s is back on %s, and held there.", names, record.FromRevision), plugin+" promote --namespaces "+names)
	case record.Active():
		record.ClearUndo()
		j.end(api.OutcomeDone, fmt.Sprintf("The mesh is back on Istio %s. Revision %s stays installed.", record.From, record.ToRevision),
			"try again with canary or promote, or remove the revision with: "+plugin+" rollback")
	default:
		record.ClearUndo()
		j.end(api.OutcomeDone, fmt.Sprintf("The mesh is back on Istio %s. Istio's CRDs stay upgraded.", record.From), "")
	}
	return nil
}

// OnFailure says what follows a failed health gate.
type OnFailure string

// The answers to a failed gate.
const (
	RollbackWave OnFailure = "rollback-wave"
	RollbackAll  OnFailure = "rollback-all"
	Halt         OnFailure = "halt"
)

// ParseOnFailure checks the name of an answer.
func ParseOnFailure(text string) (OnFailure, error) {
	switch answer := OnFailure(text); answer {
	case RollbackWave, RollbackAll, Halt:
		return answer, nil
	}
	return "", fmt.Errorf("%q is not one of rollback-wave, rollback-all and halt", text)
}

// recover answers a failed gate, and returns the failure with what became of it.
func (j *job) recover(ctx context.Context, failure *execute.Stop, answer OnFailure) error {
	if answer == Halt {
		failure.Summary += " It was left as it is."
		return failure
	}
	var options plan.RollbackOptions
	if answer == RollbackWave {
		options.Wave = j.record().Wave
	}
	next := j.report.Next
	err := j.rollBackNow(ctx, options)
	var stop *execute.Stop
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && j.report.Outcome == api.OutcomeDone:
		failure.Summary += " " + j.report.Summary
		if j.report.Next = next; answer == RollbackAll {
			j.report.Next = "find the cause, then begin again with: " + plugin + " canary --to " + j.record().To
		}
		return failure
	case errors.As(err, &stop):
		failure.Problems = append(failure.Problems, stop.Problems...)
	case err == nil:
		err = errors.New(j.report.Summary)
	}
	failure.Outcome = api.OutcomeNeedsPerson
	failure.Summary += " The automatic rollback failed too: " + err.Error()
	j.report.Next = plugin + " rollback"
	return failure
}

// rollBackNow shows its plan like any other, but does not ask: --on-failure was the answer.
func (j *job) rollBackNow(ctx context.Context, options plan.RollbackOptions) (err error) {
	if j.mesh, err = j.readMesh(ctx); err != nil {
		return err
	}
	p, err := j.planRollback(ctx, options)
	if err != nil {
		return err
	}
	if err := j.requireHelm(ctx, p); err != nil {
		return err
	}
	j.report.Rollback = p.Shown()
	shown := &api.RunReport{TypeMeta: api.Type("RollbackReport"), Cluster: j.report.Cluster, Upgrade: j.report.Upgrade, Plan: j.report.Rollback}
	if err := j.ShowPlan(shown); err != nil {
		return err
	}
	return j.runRollback(ctx, p, options)
}
