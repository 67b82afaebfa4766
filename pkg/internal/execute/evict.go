package execute

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

const evictionRetry = 2 * time.Second

// evictAll replaces a workload's pods one at a time, each after the last one's successor is ready.
func (r *run) evictAll(ctx context.Context, move plan.Move) error {
	w := r.watcher.Workload(move.Object)
	if w == nil {
		return nil
	}
	stale := slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || mesh.RevisionOf(pod) == move.Revision
	})
	// Unready pods go first, as they serve nobody.
	slices.SortStableFunc(stale, func(a, b *corev1.Pod) int { return rank(mesh.Ready(a)) - rank(mesh.Ready(b)) })
	arrived := w.Progress(move.Revision).Started
	for _, pod := range stale {
		if err := r.evict(ctx, pod); err != nil {
			return err
		}
		arrived++
		replaced, err := r.until(ctx, r.Timeout, move, func(w *mesh.Workload) bool {
			pods := w.Progress(move.Revision)
			return pods.Ready >= min(arrived, pods.Wanted) || move.Unhealthy && pods.Started >= min(arrived, pods.Wanted)
		})
		if err != nil {
			return err
		}
		if !replaced {
			return &shortfall{reason: "the successor of evicted pod " + pod.Name + " did not become ready on " + move.Revision,
				fix: "look at its pods: kubectl describe pods -n " + pod.Namespace, unready: true}
		}
	}
	return nil
}

func rank(late bool) int {
	if late {
		return 1
	}
	return 0
}

// evict asks until the pod's disruption budget allows it, or the time is up.
func (r *run) evict(ctx context.Context, pod *corev1.Pod) error {
	deadline := time.Now().Add(r.Timeout)
	for {
		err := Write(ctx, func(ctx context.Context) error { return r.Cluster.Evict(ctx, pod) })
		switch {
		case err == nil || ctx.Err() != nil:
			return err
		case apierrors.IsInternalError(err):
			return &shortfall{reason: "pod " + pod.Name + " cannot be evicted: " + err.Error(), fix: "leave one disruption budget on its pods"}
		case !apierrors.IsTooManyRequests(err):
			return err
		case time.Now().After(deadline):
			return &shortfall{reason: "its disruption budget did not allow evicting pod " + pod.Name, fix: "add a replica, or relax the budget"}
		}
		if err := sleep(ctx, evictionRetry); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
