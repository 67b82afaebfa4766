package mesh

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Obstacle says why a rolling restart would not replace all of a workload's pods.
type Obstacle struct {
	Reason, Fix string
}

// RestartObstacle returns nil if changing the pod template replaces every pod.
func (w *Workload) RestartObstacle() *Obstacle {
	onDelete := &Obstacle{"its update strategy is OnDelete, so a restart replaces no pod", "delete its pods one at a time"}
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		if o.Spec.Paused {
			return &Obstacle{"it is paused", fmt.Sprintf("kubectl rollout resume deployment/%s -n %s", o.Name, o.Namespace)}
		}
	case *appsv1.StatefulSet:
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			return onDelete
		}
		if update := o.Spec.UpdateStrategy.RollingUpdate; update != nil && ptr.Deref(update.Partition, 0) > 0 {
			return &Obstacle{fmt.Sprintf("its update partition is %d, so a restart skips the pods below that", *update.Partition),
				"set the partition to 0, or delete those pods one at a time"}
		}
	case *appsv1.DaemonSet:
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			return onDelete
		}
	case *batchv1.CronJob:
	case *batchv1.Job:
		return &Obstacle{"it is a running Job, which is never interrupted", "wait for it to finish"}
	case *corev1.Pod:
		return &Obstacle{"it is a bare pod, which nothing would recreate", "recreate it yourself"}
	default:
		return &Obstacle{"a " + w.Ref.Kind + " cannot be restarted from outside", "replace its pods the way its controller wants"}
	}
	return nil
}

// Rollout is a controller's own account of its pods.
type Rollout struct {
	// Observed is false until the controller has seen the latest spec; the rest means nothing until then.
	Observed bool
	// Replacing is true while pods of an earlier template remain, or pods of the latest are missing.
	Replacing bool
}

// Rollout reads the controller's status.
func (w *Workload) Rollout() Rollout {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return Rollout{o.Status.ObservedGeneration >= o.Generation, o.Status.Replicas > o.Status.UpdatedReplicas || int(o.Status.UpdatedReplicas) < w.Replicas}
	case *appsv1.StatefulSet:
		return Rollout{o.Status.ObservedGeneration >= o.Generation, int(o.Status.UpdatedReplicas) < w.Replicas}
	case *appsv1.DaemonSet:
		return Rollout{o.Status.ObservedGeneration >= o.Generation, int(o.Status.UpdatedNumberScheduled) < w.Replicas}
	}
	return Rollout{Observed: true}
}

// Progress counts a workload's pods on their way to a revision.
type Progress struct {
	// Wanted pods should be Ready on the revision; Started ones are on it, ready or not.
	Wanted, Ready, Started int
	// Stale pods run something else. Leaving ones do too, but are terminating.
	Stale, Leaving int
}

// Progress judges by the pods, because a controller can call a rollout complete that moved nothing.
func (w *Workload) Progress(revision string) Progress {
	progress := Progress{Wanted: w.Replicas}
	for _, pod := range w.Pods {
		there, leaving := RevisionOf(pod) == revision, pod.DeletionTimestamp != nil
		switch {
		case !there && leaving:
			progress.Leaving++
		case !there:
			progress.Stale++
		case !leaving:
			progress.Started++
			if Ready(pod) {
				progress.Ready++
			}
		}
	}
	return progress
}

// Moved reports whether all wanted pods are ready on the revision, and no other stays.
func (p Progress) Moved() bool { return p.Stale == 0 && p.Ready >= p.Wanted }
