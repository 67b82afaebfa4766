package mesh

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Obstacle says why a rolling restart would not replace all of a workload's pods.
type Obstacle struct {
	Reason, Fix string
	// Evictable is set where a controller would replace evicted pods.
	Evictable bool
}

// RestartObstacle returns nil if changing the pod template replaces every pod.
func (w *Workload) RestartObstacle() *Obstacle {
	onDelete := &Obstacle{
		"its update strategy is OnDelete, so a restart replaces no pod", "delete its pods one at a time", true,
	}
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		if o.Spec.Paused {
			return &Obstacle{
				"it is paused", fmt.Sprintf("kubectl rollout resume deployment/%s -n %s", o.Name, o.Namespace), true,
			}
		}
	case *appsv1.StatefulSet:
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			return onDelete
		}
		if update := o.Spec.UpdateStrategy.RollingUpdate; update != nil && ptr.Deref(update.Partition, 0) > 0 {
			return &Obstacle{fmt.Sprintf("its update partition is %d, so a restart skips the pods below that",
				*update.Partition),
				"set the partition to 0, or delete those pods one at a time", true}
		}
	case *appsv1.DaemonSet:
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			return onDelete
		}
	case *snapshot.Rollout:
		if o.Status.CurrentPodHash != o.Status.StableRS {
			return &Obstacle{
				"it is in the middle of a release, which a restart would disturb", "promote or abort that release",
				false,
			}
		}
	case *batchv1.CronJob:
	case *batchv1.Job:
		return &Obstacle{"it is a running Job, which is never interrupted", "wait for it to finish", false}
	case *corev1.Pod:
		return &Obstacle{"it is a bare pod, which nothing would recreate", "recreate it yourself", false}
	default:
		return &Obstacle{
			"a " + w.Ref.Kind + " cannot be restarted from outside", "replace its pods the way its controller wants",
			w.Ref.Kind != "Job" && w.Ref.Kind != "Node",
		}
	}
	return nil
}

// OrderObstacle names an unready pod of a revision that keeps a StatefulSet from replacing any, or returns nil.
func (w *Workload) OrderObstacle(revision string) *Obstacle {
	set, is := w.Object.(*appsv1.StatefulSet)
	if !is || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return nil
	}
	for _, pod := range w.Pods {
		if RevisionOf(pod) == revision && !Ready(pod) && pod.DeletionTimestamp == nil {
			return &Obstacle{
				"pod " + pod.Name + " is not ready, and a StatefulSet replaces no pod until all are", "repair that pod",
				true,
			}
		}
	}
	return nil
}

// Judgeable reports whether gates can hold the workload to a baseline, as a controller keeps its pods running.
func (w *Workload) Judgeable() bool {
	obstacle := w.RestartObstacle()
	return obstacle == nil || obstacle.Evictable
}

// HoldsTemplate reports whether the controller may replace a pod from the template it was made from,
// and not from the latest.
func (w *Workload) HoldsTemplate() bool {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return o.Spec.Paused
	case *appsv1.StatefulSet:
		update := o.Spec.UpdateStrategy.RollingUpdate
		return update != nil && ptr.Deref(update.Partition, 0) > 0
	}
	return false
}

// Downtime says why replacing the workload's pods leaves a time with none ready, or "".
func (w *Workload) Downtime(byEviction bool) string {
	deployment, surges := w.Object.(*appsv1.Deployment)
	switch {
	case surges && !byEviction && deployment.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate, so all its pods stop before new ones start"
	case surges && !byEviction:
		update := deployment.Spec.Strategy.RollingUpdate
		if update != nil && scaled(update.MaxUnavailable, w.Replicas, false) >= max(w.Replicas, 1) {
			return "its maxUnavailable lets all its pods stop at once"
		}
	case w.Replicas == 1:
		return "its only pod stops before the new one starts"
	}
	return ""
}

// RollingTo reports whether the controller is already replacing every pod that is not on the revision.
func (w *Workload) RollingTo(revision string) bool {
	if rollout := w.Rollout(); !rollout.Observed || !rollout.Replacing || len(w.Pods) == 0 {
		return false
	}
	// Creation times are in whole seconds, so every pod that could be the newest must agree.
	newest := w.newestPod()
	return !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		latest := templateHash(pod) == templateHash(newest) || pod.CreationTimestamp.Equal(&newest.CreationTimestamp)
		return latest && RevisionOf(pod) != revision
	})
}

func templateHash(pod *corev1.Pod) string {
	return pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey] + pod.Labels[appsv1.ControllerRevisionHashLabelKey]
}

// newestPod takes, of those made in the same second, one that is not ready.
func (w *Workload) newestPod() *corev1.Pod {
	return slices.MaxFunc(w.Pods, func(a, b *corev1.Pod) int {
		if Ready(b) && !Ready(a) && a.CreationTimestamp.Equal(&b.CreationTimestamp) {
			return 1
		}
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
}

// Stuck reports whether the workload wants pods, and none made from its latest template is ready.
func (w *Workload) Stuck() bool {
	if w.Replicas == 0 || len(w.Pods) == 0 {
		return w.Replicas > 0
	}
	latest := templateHash(w.newestPod())
	return !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return Ready(pod) && templateHash(pod) == latest })
}

// FreesPlace reports whether a rolling restart stops a pod before it needs another,
// so that a full quota cannot stall it.
func (w *Workload) FreesPlace() bool {
	switch o := w.Object.(type) {
	case *appsv1.StatefulSet:
		return true
	case *appsv1.DaemonSet:
		update := o.Spec.UpdateStrategy.RollingUpdate
		return update == nil || scaled(update.MaxSurge, w.Replicas, true) == 0
	case *appsv1.Deployment:
		update := o.Spec.Strategy.RollingUpdate
		return o.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType || update != nil &&
			(scaled(update.MaxUnavailable, w.Replicas, false) > 0 || scaled(update.MaxSurge, w.Replicas, true) == 0)
	}
	return false
}

func scaled(share *intstr.IntOrString, of int, roundUp bool) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(share, of, roundUp) // It is 0 where there is none.
	return count
}

// GaveUp returns the condition with which a Deployment's controller has declared its rollout failed, or nil.
func (w *Workload) GaveUp() *appsv1.DeploymentCondition {
	if deployment, ok := w.Object.(*appsv1.Deployment); ok && w.Rollout().Observed {
		for _, condition := range deployment.Status.Conditions {
			if condition.Type == appsv1.DeploymentProgressing && condition.Reason == "ProgressDeadlineExceeded" {
				return &condition
			}
		}
	}
	return nil
}

// Sample returns a template completed with what the controller adds, so that a pod made from it is valid.
func (w *Workload) Sample(template *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	sample := template.DeepCopy()
	if set, ok := w.Object.(*appsv1.StatefulSet); ok {
		for _, claim := range set.Spec.VolumeClaimTemplates {
			sample.Spec.Volumes = slices.DeleteFunc(sample.Spec.Volumes,
				func(v corev1.Volume) bool { return v.Name == claim.Name })
			source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + set.Name + "-0"}
			sample.Spec.Volumes = append(sample.Spec.Volumes,
				corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
		}
	}
	sample.Spec.EphemeralContainers = nil
	return sample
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
		return Rollout{
			o.Status.ObservedGeneration >= o.Generation, o.Status.Replicas > o.Status.UpdatedReplicas ||
				int(o.Status.UpdatedReplicas) < w.Replicas,
		}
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
