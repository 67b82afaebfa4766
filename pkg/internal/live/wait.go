package live

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// watch starts the watcher, which then lasts until Close.
func (d *Driver) watch(ctx context.Context) (err error) {
	if d.watcher != nil {
		return nil
	}
	ctx, stop := context.WithCancel(ctx)
	d.stopWatch = stop
	d.watcher, err = d.Cluster.Watch(ctx, d.mesh.Workloads...)
	return err
}

// workload returns a move's as it is now, or nil if it is gone.
func (d *Driver) workload(move step.Move) *mesh.Workload {
	w := d.watcher.Workload(move.Object)
	if w != nil && !d.watcher.Follows(move.Object) {
		w.Replicas = move.Replicas
	}
	return w
}

// until waits for a workload to meet a condition, and returns false if the time runs out.
// One that has been deleted meets every condition.
func (d *Driver) until(
	ctx context.Context, timeout time.Duration, move step.Move, met func(*mesh.Workload) bool,
) (bool, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := d.watcher.Until(limited, func() (bool, error) {
		w := d.workload(move)
		return w == nil || met(w), nil
	})
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case err != nil && limited.Err() != nil:
		return false, nil
	}
	return err == nil, err
}

func (d *Driver) awaitDepartures(ctx context.Context, workloads []api.Object) error {
	err, deadline := d.watch(ctx), time.Now().Add(d.Timeout)
	for _, workload := range workloads {
		if err == nil {
			_, err = d.until(ctx, time.Until(deadline), step.Move{Ref: step.Ref{Object: workload}},
				func(w *mesh.Workload) bool {
					return !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
						return pod.DeletionTimestamp != nil
					})
				})
		}
	}
	return err
}
