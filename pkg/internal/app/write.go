package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// WriteOptions are shared by every command that writes.
type WriteOptions struct {
	DryRun        bool
	Timeout       time.Duration
	MaxConcurrent int
	Evict         bool
	Health        gate.Options
	Istioctl      IstioctlSource
	Charts        string
	// Waive holds the waivers given to this run.
	Waive []string
	// Command is how the journal's history names this run. It must hold no credential.
	Command string
}

// errDeclined means that the operator did not confirm the plan.
var errDeclined = errors.New("not confirmed, so nothing was changed")

const historyLimit = 200

// job is one run of a writing command.
type job struct {
	*Session
	WriteOptions
	name   string
	report *api.RunReport

	mesh    *mesh.Mesh
	journal *journal.Journal
	lock    *journal.Lock
	// private is saved before the first write, if it is set.
	private  *plan.Private
	executor *execute.Executor
	// notes go before the plan's own.
	notes []string
	helm  *installer.Helm
	// resuming is set where the command before this one did not reach its end.
	resuming bool
}

// write reads the cluster and the journal, runs the command, and turns its end into a report.
func (s *Session) write(ctx context.Context, name string, options WriteOptions, kinds []*snapshot.Resource,
	command func(context.Context, *job) error,
) (*api.RunReport, error) {
	j := &job{Session: s, WriteOptions: options, name: name, report: &api.RunReport{
		TypeMeta: api.Type(strings.ToUpper(name[:1]) + name[1:] + "Report"), Cluster: s.Cluster.Name, DryRun: options.DryRun, Phase: api.PhaseNone,
	}}
	err := j.open(ctx, kinds)
	if err == nil {
		err = j.refuseManagedMesh()
	}
	if err == nil {
		err = command(ctx, j)
	}
	if err == nil && j.lock != nil {
		j.lock.Clear(ctx)
	}
	if err := j.conclude(ctx, err); err != nil {
		return nil, err
	}
	return j.report, nil
}

func (j *job) open(ctx context.Context, kinds []*snapshot.Resource) (err error) {
	if j.Charts, err = installer.ChartSource(j.Charts); err != nil {
		return err
	}
	if j.mesh, err = j.read(ctx, kinds); err != nil {
		return err
	}
	if !j.DryRun {
		if j.lock, err = journal.Await(ctx, j.Cluster.Kube, j.mesh.IstioNamespace, j.Report); err != nil {
			return err
		}
		if j.lock.Waited() {
			if j.mesh, err = j.read(ctx, kinds); err != nil {
				return err
			}
		}
	}
	if j.journal, err = journal.Load(ctx, j.Cluster.Kube, j.mesh.IstioNamespace); err != nil {
		return err
	}
	if record := j.journal.Record; record != nil {
		j.report.Upgrade, j.report.Phase = record.Upgrade, record.Phase
		j.resuming = record.CutShort()
	}
	j.executor = &execute.Executor{
		Cluster: j.Cluster, Journal: j.journal, Report: j.Report, ReadMesh: j.readMesh, CheckRemoteUsers: j.checkRemoteUsers,
		Timeout: j.Timeout, MaxConcurrent: j.MaxConcurrent, Health: j.Health, IstioNamespace: j.mesh.IstioNamespace,
	}
	return nil
}

// conclude puts a verdict into the report, and returns any other error.
func (j *job) conclude(ctx context.Context, err error) error {
	var stop *execute.Stop
	var held *journal.HeldError
	switch {
	case err == nil:
	case errors.As(err, &stop):
		j.report.Outcome, j.report.Summary = stop.Outcome, stop.Summary
		j.report.Problems = slices.Concat(stop.Problems, j.report.Problems)
	case errors.As(err, &held):
		j.end(api.OutcomeBlocked, held.Error(), plugin+" status")
	case ctx.Err() != nil && !errors.Is(context.Cause(ctx), journal.ErrLockLost):
		j.end(api.OutcomeInterrupted, "Stopped between two writes.", "run the same command to resume, or: "+plugin+" rollback")
	default:
		return err
	}
	return nil
}

func (j *job) end(outcome api.Outcome, summary, next string) {
	j.report.Outcome, j.report.Summary, j.report.Next = outcome, summary, next
}

func (j *job) record() *plan.Record { return j.journal.Record }

// planInput reads what the planners need beside the mesh.
func (j *job) planInput(ctx context.Context) (plan.Input, error) {
	releases, err := j.readReleases(ctx)
	in := plan.Input{Mesh: j.mesh, Record: j.record(), Releases: releases}
	in.WriteAnyway = func(object api.Object) bool { return j.waives(precheck.GitOpsOwned, object) }
	if err != nil {
		return in, err
	}
	for _, revision := range []string{in.Record.FromRevision, in.Record.ToRevision} {
		objects, err := installer.Installed(ctx, j.Cluster, revision, j.mesh.IstioNamespace)
		if err != nil {
			return in, err
		}
		in.Installed = append(in.Installed, objects...)
	}
	return in, nil
}

// carryOut shows a plan, asks, and calls run while holding the lock. The journal's history gets its outcome.
func (j *job) carryOut(ctx context.Context, p *plan.Plan, run func(context.Context) error) error {
	p.Notes = slices.Concat(j.notes, p.Notes)
	if err := j.Health.CheckPrometheus(ctx); err != nil {
		return err
	}
	if err := j.checkRights(ctx, p); err != nil {
		return err
	}
	if err := j.requireHelm(ctx, p); err != nil {
		return err
	}
	j.report.Upgrade, j.report.Plan = j.record().Upgrade, p.Shown()
	if j.DryRun {
		j.end(api.OutcomePlanned, "Nothing was changed.", "run the same command without --dry-run")
		return nil
	}
	if !p.Empty() {
		if err := j.ShowPlan(j.report); err != nil {
			return err
		}
		confirmed, err := j.Confirm(ctx, fmt.Sprintf("Run this %s on cluster %s?", j.name, j.Cluster.Name))
		if err != nil {
			return err
		}
		if !confirmed {
			return errDeclined
		}
	}
	user := j.Cluster.User(ctx)
	host, _ := os.Hostname() // The user and the process still tell holders apart.
	held, release, err := j.lock.Acquire(ctx, fmt.Sprintf("%s on %s (%s, process %d)", user, host, j.name, os.Getpid()))
	if err != nil {
		return err
	}
	defer release()
	if err := j.begin(held, p, user); err != nil {
		return err
	}
	return j.close(held, j.conclude(held, run(held)))
}

// begin saves the record before the overlay, so that a crash leaves no Secret that nothing
// removes, and no overlay that passes for installed.
func (j *job) begin(ctx context.Context, p *plan.Plan, user string) error {
	record := j.record()
	if len(plan.Actions[plan.Install](p.Stages...)) > 0 {
		record.Phase = api.PhaseInstalling
	}
	record.Held = p.Held
	record.Forget(p.Forget)
	record.Remember(p.Proposed...)
	record.History = append(record.History, api.HistoryEntry{Time: time.Now().UTC().Truncate(time.Second), User: user, Command: j.Command})
	record.History = record.History[max(0, len(record.History)-historyLimit):]
	if err := execute.Write(ctx, j.journal.Save); err != nil || j.private == nil {
		return err
	}
	return execute.Write(ctx, func(ctx context.Context) error { return j.journal.SavePrivate(ctx, j.private) })
}

// close saves how the run ended, also after Ctrl-C, but never without the lock.
func (j *job) close(held context.Context, failure error) error {
	if cause := context.Cause(held); errors.Is(cause, journal.ErrLockLost) {
		return cause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(held), 10*time.Second)
	defer cancel()
	record := j.record()
	entry := &record.History[len(record.History)-1]
	entry.Outcome, j.report.Phase = j.report.Outcome, record.Phase
	if failure != nil {
		entry.Outcome = api.OutcomeFailed
		_ = j.journal.Save(ctx) // The failure matters more, and may well be why this fails too.
		return fmt.Errorf("%w\nRun the same command to resume%s", failure, orRollback(record.Phase))
	}
	if !record.Active() {
		// First, so that a crash in between leaves a journal that still calls for this command.
		if err := j.journal.DeletePrivate(ctx); err != nil {
			return err
		}
	}
	return j.journal.Save(ctx)
}

func orRollback(phase api.Phase) string {
	if phase == api.PhaseFinalizing || phase == api.PhaseRollingBack {
		return "."
	}
	return ", or go back with: " + plugin + " rollback"
}

// leftBehind ends the command with what a person must see to, and reports whether there is any.
func (j *job) leftBehind(problems []api.Problem, summary string) bool {
	if len(problems) > 0 {
		j.report.Problems = problems
		j.end(api.OutcomeNeedsPerson, summary, "see to those, then run the same command again")
	}
	return len(problems) > 0
}
