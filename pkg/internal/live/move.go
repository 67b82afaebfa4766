package live

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	// stuckGrace is how long a workload gets whose own latest pods were not ready, as they may never be.
	stuckGrace = 30 * time.Second
	// rollGrace is how long istiod gets to begin rolling a gateway that stays on its revision.
	rollGrace = 10 * time.Second
)

func (d *Driver) moveAll(ctx context.Context, steps []step.Step, goOn bool) []step.Result {
	results := make([]step.Result, len(steps))
	if err := d.watch(ctx); err != nil {
		return slices.Repeat([]step.Result{step.ResultOf(err)}, len(steps))
	}
	running, halt := context.WithCancel(ctx)
	defer halt()
	var group errgroup.Group
	group.SetLimit(d.MaxConcurrent)
	var done atomic.Int64
	for i, each := range steps {
		group.Go(func() error {
			if running.Err() != nil {
				return nil
			}
			move := each.Do.(step.Move)
			d.Report(progress.Event{Kind: progress.Started, Object: move.Object, Total: move.Replicas,
				Message: each.Action + ": " + each.Description, Until: time.Now().Add(d.Timeout)})
			results[i] = d.move(running, move)
			switch {
			case results[i].Err != nil && running.Err() != nil:
				results[i] = d.cutShort(move)
			case results[i].Status == step.Done:
				message := "ready on " + cmp.Or(move.Revision, "every node")
				d.Report(progress.Event{Kind: progress.Finished, Object: move.Object, Message: message})
			case results[i].Status.Halts() && !goOn:
				halt()
			}
			if len(steps) > 1 && running.Err() == nil {
				d.Report(progress.Event{
					Kind: progress.Count, Message: "workloads", Done: int(done.Add(1)), Total: len(steps),
				})
			}
			return nil
		})
	}
	_ = group.Wait() // Each failure is in its result.
	return results
}

// cutShort describes a move that was still under way when another halted the wave.
func (d *Driver) cutShort(move step.Move) step.Result {
	w := d.workload(move)
	if w == nil || move.Baseline.Unhealthy || health.Arrived(w, move) {
		return step.Result{Status: step.Skipped}
	}
	return health.Stalled(w, move, "the wave was stopped")
}

func (d *Driver) move(ctx context.Context, move step.Move) step.Result {
	if move.DryRun != nil {
		probe := step.Probe{
			Workload: move.Object, Namespace: move.Namespace, Template: move.DryRun, Revision: move.Revision,
		}
		switch refusals, err := d.dryRunPods(ctx, []step.Probe{probe}, admissionLag); {
		case err != nil:
			return step.ResultOf(err)
		case len(refusals) == 0:
		case refusals[0].Cause == step.ByQuota && move.WithoutQuota != nil:
			move.Method = *move.WithoutQuota
		default:
			return step.NotRestarted(refusals[0])
		}
	}
	// A rollout that was given up before this move began says nothing about it.
	var gaveUp *appsv1.DeploymentCondition
	if w := d.workload(move); w != nil &&
		(move.Method != step.ByItself || move.Edit != nil || move.Rolls || move.Helm != nil) {
		gaveUp = w.GaveUp()
	}
	switch err := d.roll(ctx, &move); {
	case apierrors.IsNotFound(err):
		return step.Result{Status: step.Skipped}
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return step.Ended(step.Left, move.Object, "it could not be changed: "+err.Error(),
			"allow that, then run the command again")
	case err != nil:
		return step.ResultOf(err)
	}
	if move.Method == step.ByEviction {
		if result := d.evictAll(ctx, move); result.Status != step.Done {
			return result
		}
	}
	return d.awaitArrival(ctx, move, gaveUp)
}

// roll makes the move's writes, and notes the generation that holds them.
func (d *Driver) roll(ctx context.Context, move *step.Move) (err error) {
	if move.Helm != nil {
		err = d.rollByHelm(ctx, move)
	}
	if err == nil && move.Edit != nil {
		err = d.edit(ctx, *move.Edit)
	}
	switch {
	case err != nil:
	case move.Method == step.ByRestart:
		err = d.restart(ctx, move)
	case move.Method == step.ByItself && move.Rolls:
		// One that rolls within its revision must not pass as moved before it has begun.
		before := move.Generation
		_, err = d.until(ctx, rollGrace, *move, func(w *mesh.Workload) bool {
			if w.Object != nil {
				move.Generation = w.Object.GetGeneration()
			}
			return move.Generation > before
		})
	}
	if err == nil && len(move.Unblock) > 0 {
		// The controller must have seen the new template, to replace the pods from that.
		_, err = d.until(ctx, d.Timeout, *move, func(w *mesh.Workload) bool { return health.Observed(w, *move) })
	}
	for _, pod := range move.Unblock {
		if err == nil {
			err = d.delete(ctx, pod)
		}
	}
	return err
}

// rollByHelm leaves the move with a restart to make only if the chart did not change the pods itself.
func (d *Driver) rollByHelm(ctx context.Context, move *step.Move) error {
	before, err := d.Cluster.Get(ctx, move.Ref)
	if err != nil {
		return err
	}
	if err := d.runHelm(ctx, *move.Helm); err != nil {
		return err
	}
	after, err := d.Cluster.Get(ctx, move.Ref)
	if err != nil {
		return err
	}
	template := step.Path{"spec", "template"}
	if move.Method == step.ByRestart && template.Get(before.Object) != template.Get(after.Object) {
		move.Method = step.ByItself
	}
	move.Generation = after.GetGeneration()
	return nil
}

func (d *Driver) restart(ctx context.Context, move *step.Move) error {
	w := d.watcher.Workload(move.Object)
	if w == nil || w.RollingTo(move.Revision) || w.Object != nil && w.Progress(move.Revision).Moved() {
		return nil
	}
	now := time.Now().UTC()
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`,
		health.RestartedAt, now.Format(time.RFC3339Nano))
	if move.Kind == snapshot.Rollouts.Kind {
		// A change to a Rollout's template would start a release of the application.
		// Argo replaces the pods made before restartAt, which has whole seconds, so it is rounded up.
		patch = fmt.Appendf(nil, `{"spec":{"restartAt":%q}}`, now.Add(time.Second).Format(time.RFC3339))
	}
	manager := kube.FieldManager
	if move.ByFlux {
		manager = kube.FluxFieldManager
	}
	return write(ctx, func(ctx context.Context) error {
		patched, err := d.Cluster.Patch(ctx, move.Ref, patch, manager)
		if err == nil {
			move.Generation = patched.GetGeneration()
		}
		return err
	})
}

// awaitArrival waits for as long as the pods make progress, and their controller has not given up.
func (d *Driver) awaitArrival(
	ctx context.Context, move step.Move, gaveUpBefore *appsv1.DeploymentCondition,
) step.Result {
	patience := d.Timeout
	if move.Baseline.Stuck {
		patience = min(patience, stuckGrace)
	}
	// Only the best so far counts as progress, or a pod that flaps would keep the wait going.
	best := mesh.Progress{Stale: math.MaxInt, Ready: -1}
	for {
		result, last := step.Result{Status: step.Skipped}, (*mesh.Workload)(nil)
		var ended bool
		changed, err := d.until(ctx, patience, move, func(w *mesh.Workload) bool {
			last, ended = w, true
			switch gaveUp, obstacle := w.GaveUp(), health.Blocked(w, move); {
			case health.Arrived(w, move):
				result.Status = step.Done
			case obstacle != nil:
				result = step.Ended(step.Left, move.Object, obstacle.Reason, obstacle.Fix)
			case gaveUp != nil && health.Observed(w, move) && move.Method != step.ByEviction &&
				(gaveUpBefore == nil || !gaveUp.LastUpdateTime.Equal(&gaveUpBefore.LastUpdateTime)):
				result = health.Stalled(w, move, "its controller has given up (ProgressDeadlineExceeded)")
			default:
				ended = false
			}
			pods := w.Progress(move.Revision)
			return ended || pods.Ready > best.Ready || pods.Started > best.Started || pods.Stale < best.Stale
		})
		switch {
		case err != nil:
			return step.ResultOf(err)
		case ended || d.workload(move) == nil:
			return result
		case !changed:
			return health.Stalled(last, move, "it made no progress for "+patience.String())
		}
		pods := last.Progress(move.Revision)
		best = mesh.Progress{
			Ready: max(best.Ready, pods.Ready), Started: max(best.Started, pods.Started),
			Stale: min(best.Stale, pods.Stale),
		}
		d.Report(progress.Event{Kind: progress.Count, Object: move.Object, Message: "pods ready on " + move.Revision,
			Done: pods.Ready, Total: pods.Wanted, Until: time.Now().Add(patience)})
	}
}
