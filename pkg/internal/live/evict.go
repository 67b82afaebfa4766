package live

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const evictionRetry = 2 * time.Second

// evictAll replaces a workload's pods one at a time, each after the last one's successor is ready.
func (d *Driver) evictAll(ctx context.Context, move step.Move) step.Result {
	w := d.workload(move)
	if w == nil {
		return step.Result{Status: step.Skipped}
	}
	var unready, serving []*corev1.Pod
	for _, pod := range w.Pods {
		switch {
		case pod.DeletionTimestamp != nil || mesh.RevisionOf(pod) == move.Revision:
		case mesh.Ready(pod):
			serving = append(serving, pod)
		default:
			unready = append(unready, pod)
		}
	}
	arrived := w.Progress(move.Revision).Started
	// Unready pods go first, as they serve nobody.
	for _, pod := range slices.Concat(unready, serving) {
		if result := d.evict(ctx, move, pod); result.Status != step.Done {
			return result
		}
		arrived++
		replaced, err := d.until(ctx, d.Timeout, move, func(now *mesh.Workload) bool {
			w = now
			pods := w.Progress(move.Revision)
			wanted, excused := min(arrived, pods.Wanted), pods.Wanted-move.Baseline.Needs(pods.Wanted)
			return pods.Started >= wanted && pods.Ready >= wanted-excused
		})
		if err != nil {
			return step.ResultOf(err)
		} else if !replaced {
			return health.Stalled(w, move, "the successor of evicted pod "+pod.Name+" did not become ready")
		}
	}
	return step.Result{Status: step.Done}
}

// evict asks until the pod's disruption budget allows it, or the time is up.
func (d *Driver) evict(ctx context.Context, move step.Move, pod *corev1.Pod) step.Result {
	var err error
	// The last answer says how it ended.
	_ = wait.PollUntilContextTimeout(ctx, evictionRetry, d.Timeout, true, func(context.Context) (bool, error) {
		err = write(ctx, func(ctx context.Context) error { return d.Cluster.Evict(ctx, pod) })
		return !apierrors.IsTooManyRequests(err), nil
	})
	switch {
	case ctx.Err() != nil:
		return step.ResultOf(context.Cause(ctx))
	case apierrors.IsInternalError(err):
		return step.Ended(step.Left, move.Object, "pod "+pod.Name+" cannot be evicted: "+err.Error(),
			"leave one disruption budget on its pods")
	case apierrors.IsTooManyRequests(err):
		return step.Ended(step.Left, move.Object, "its disruption budget did not allow evicting pod "+pod.Name,
			"add a replica, or relax the budget")
	}
	return step.ResultOf(err)
}
