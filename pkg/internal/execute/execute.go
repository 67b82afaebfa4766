// Package execute runs a plan against the cluster. It makes no write that is not in the plan.
package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

// Executor runs plans for one command.
type Executor struct {
	Cluster *kube.Client
	Journal *journal.Journal
	Report  progress.Func
	// Timeout bounds each wait.
	Timeout        time.Duration
	MaxConcurrent  int
	Health         gate.Options
	IstioNamespace string

	ReadMesh func(context.Context) (*mesh.Mesh, error)
	// CheckRemoteUsers returns a Stop if something outside the cluster may use a revision.
	CheckRemoteUsers func(context.Context, *mesh.Mesh, string) error
	// Install, Helm and Preview carry out the actions of those names.
	Helm    func(context.Context, plan.Helm) error
	Install func(context.Context) error
	Preview func(context.Context, []api.Object) error
}

// Result is what a run found, whether or not it reached its end.
type Result struct {
	// Skipped lists what was planned but could not be done, without stopping the rest.
	Skipped []api.Problem
	Gates   []api.GateCheck
}

// Stop is the error with which a check or a gate ends a run.
type Stop struct { //nolint:errname // It is a verdict, which only travels as an error.
	Outcome  api.Outcome
	Summary  string
	Problems []api.Problem
}

func (s *Stop) Error() string { return s.Summary }

type run struct {
	*Executor
	// back is set on the way back, which nothing about the workloads' health may stop.
	back    bool
	watcher *kube.Watcher

	mu     sync.Mutex
	result Result
	moved  []plan.Move
	// edits are those that were made.
	edits []plan.Edit
}

// Run carries out a plan, and stops at the first gate that fails.
func (e *Executor) Run(ctx context.Context, p *plan.Plan) (Result, error) {
	return (&run{Executor: e}).all(ctx, p)
}

// RunBack carries out a rollback, going on past whatever does not come back.
func (e *Executor) RunBack(ctx context.Context, p *plan.Plan) (Result, error) {
	return (&run{Executor: e, back: true}).all(ctx, p)
}

func (r *run) all(ctx context.Context, p *plan.Plan) (Result, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if len(plan.Actions[plan.Move](p.Stages...))+len(plan.Actions[plan.CheckUnused](p.Stages...)) > 0 {
		var err error
		if r.watcher, err = r.Cluster.Watch(ctx); err != nil {
			return r.result, err
		}
	}
	for i, stage := range p.Stages {
		r.Report(progress.Event{Kind: progress.Stage, Message: stage.Title, Done: i, Total: len(p.Stages)})
		if err := r.stage(ctx, stage); err != nil {
			if stop := (*Stop)(nil); errors.As(err, &stop) {
				_ = r.noticeReverts(ctx) // It can only explain the stop, which matters more.
			}
			return r.result, err
		}
	}
	if err := r.awaitDepartures(ctx); err != nil {
		return r.result, err
	}
	err := r.noticeReverts(ctx)
	return r.result, err
}

// noticeReverts reads back what was written, as a reconciler may have undone it since.
func (r *run) noticeReverts(ctx context.Context) error {
	if len(r.edits) == 0 {
		return nil
	}
	m, err := r.ReadMesh(ctx)
	if err != nil {
		return err
	}
	for _, problem := range plan.Reverted(m.Snapshot, r.edits) {
		r.skip(problem)
	}
	return nil
}

func (r *run) stage(ctx context.Context, stage *plan.Stage) error {
	if err := r.saveUndo(ctx, stage); err != nil {
		return err
	}
	for steps := stage.Steps; len(steps) > 0; {
		moves := slices.IndexFunc(steps, func(s plan.Step) bool { _, move := s.Do.(plan.Move); return !move })
		if moves < 0 {
			moves = len(steps)
		}
		var err error
		if moves > 0 {
			err = r.moveAll(ctx, stage, steps[:moves])
		} else {
			err = r.step(ctx, stage, steps[0])
		}
		if err != nil {
			return err
		}
		steps = steps[max(moves, 1):]
	}
	return nil
}

// saveUndo stores what is needed to take a stage back, before its first write.
func (r *run) saveUndo(ctx context.Context, stage *plan.Stage) error {
	if replaced := plan.Actions[plan.Replace](stage); len(replaced) > 0 {
		private, err := r.Journal.Private(ctx)
		if err != nil {
			return err
		}
		for _, replace := range replaced {
			target := plan.TargetOf(replace.Object)
			live, err := r.Cluster.Get(ctx, target)
			if err != nil {
				return fmt.Errorf("saving %s: %w", target, err)
			}
			if live.GetLabels()[mesh.RevisionLabel] == r.Journal.Record.FromRevision {
				private.Replaced = slices.DeleteFunc(private.Replaced, func(o *unstructured.Unstructured) bool { return plan.TargetOf(o) == target })
				private.Replaced = append(private.Replaced, live)
			}
		}
		if err := Write(ctx, func(ctx context.Context) error { return r.Journal.SavePrivate(ctx, private) }); err != nil {
			return err
		}
	}
	if stage.Wave != nil {
		r.gates().Measure(ctx, stage.Wave, r.Journal.Record.FromRevision)
	}
	r.Journal.Record.Begin(stage)
	return Write(ctx, r.Journal.Save)
}

func (r *run) step(ctx context.Context, stage *plan.Stage, step plan.Step) error {
	event := progress.Event{Kind: progress.Started, Message: step.Action + ": " + step.Description}
	if step.Object != nil {
		event.Object = *step.Object
	} else {
		r.Report(event)
	}
	err := r.do(ctx, stage, step.Do)
	var drift *plan.DriftError
	switch {
	case errors.Is(err, errSkipped):
		return nil
	case errors.As(err, &drift):
		problem := api.Problem{Object: event.Object, Reason: drift.Error(), Fix: "decide which is right, then run the command again"}
		if !r.back {
			// The steps that follow rest on this one.
			return &Stop{api.OutcomeNeedsPerson, "Something changed after the plan was made.", []api.Problem{problem}}
		}
		r.skip(problem)
		return nil
	case err != nil && step.Object != nil:
		return fmt.Errorf("%s %s: %w", step.Action, step.Object, err)
	case err == nil:
		event.Kind = progress.Finished
		r.Report(event)
	}
	return err
}

var errSkipped = errors.New("skipped")

func (r *run) do(ctx context.Context, stage *plan.Stage, action plan.Action) error {
	switch a := action.(type) {
	case plan.Edit:
		return r.edit(ctx, a)
	case plan.Create:
		return Write(ctx, func(ctx context.Context) error { return r.Cluster.Create(ctx, a.Object) })
	case plan.Replace:
		// Writing as istioctl does lets a later istioctl install take the fields over without conflict.
		return Write(ctx, func(ctx context.Context) error { return r.Cluster.Apply(ctx, a.Object, "istio-operator") })
	case plan.Restore:
		return Write(ctx, func(ctx context.Context) error { return r.Cluster.Restore(ctx, a.Object) })
	case plan.Delete:
		if a.IfAllWent && len(r.result.Skipped) > 0 {
			return errSkipped
		}
		return r.delete(ctx, a)
	case plan.Uninstall:
		for _, object := range a.Objects {
			if err := r.delete(ctx, object); err != nil {
				return fmt.Errorf("deleting %s: %w", object.Target, err)
			}
		}
		return nil
	case plan.Install:
		return r.Install(ctx)
	case plan.Helm:
		return r.Helm(ctx, a)
	case plan.Preview:
		return r.Preview(ctx, a.Workloads)
	case plan.Gate:
		return r.gate(ctx, stage, a)
	case plan.Prove:
		return r.prove(ctx, a)
	case plan.CheckUnused:
		return r.checkUnused(ctx, a.Revision)
	}
	return fmt.Errorf("a step of type %T cannot be run", action)
}

func (r *run) edit(ctx context.Context, edit plan.Edit) error {
	return Write(ctx, func(ctx context.Context) error {
		if _, err := r.Cluster.Edit(ctx, edit); err != nil {
			return err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.edits = append(r.edits, edit)
		return nil
	})
}

func (r *run) delete(ctx context.Context, object plan.Delete) error {
	return Write(ctx, func(ctx context.Context) error { return r.Cluster.Delete(ctx, object.Target, object.UID) })
}

func (r *run) skip(problem api.Problem) {
	r.Report(progress.Event{Kind: progress.Failed, Object: problem.Object, Message: problem.Reason})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Skipped = append(r.result.Skipped, problem)
}

// writeGrace is how long a write that has begun may take after Ctrl-C.
const writeGrace = 5 * time.Second

// Write begins no write once ctx has ended. One that has begun may finish, unless the lock was lost.
func Write(ctx context.Context, write func(context.Context) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	graceful, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), journal.ErrLockLost) {
			cancel()
		} else {
			time.AfterFunc(writeGrace, cancel)
		}
	})()
	return write(graceful)
}
