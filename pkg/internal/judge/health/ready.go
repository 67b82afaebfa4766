package health

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// ready holds each member to its baseline, at the end of the soak and during it.
func (w wave) ready() api.GateCheck {
	var problems []api.Problem
	serving := 0
	for _, member := range w.present {
		workload := w.Workloads[member.Object]
		pods := workload.Progress(w.Revision)
		serving += pods.Ready
		reason := w.Incidents[member.Object]
		switch {
		case reason != "":
		case member.Unhealthy:
			// Its rollout may have stalled for its own reasons, so its old pods count too.
			if needs := member.Needs(pods.Wanted); workload.ReadyPods() < needs {
				reason = fmt.Sprintf("%d of its pods are ready, against %d before the move", workload.ReadyPods(),
					needs)
			}
		case pods.Stale > 0:
			reason = fmt.Sprintf("%d of its pods are not on %s", pods.Stale, w.Revision)
		case pods.Ready < pods.Wanted:
			reason = unreadiness(workload, w.Revision)
		}
		if reason != "" {
			problems = append(problems, api.Problem{
				Object: member.Object, Reason: reason, Fix: lookAtPods(member.Object),
			})
		}
	}
	if len(problems) == 0 && serving == 0 {
		return inconclusive("no pod of this wave is ready on " + w.Revision + ", or was before the move")
	}
	return verdict(problems, "pods did not stay ready", "pods are ready and not restarting")
}

// lookAtPods is the fix for pods that are not ready.
func lookAtPods(workload api.Object) string {
	return "look at its pods: kubectl describe pods -n " + workload.Namespace
}

// Watch remembers pods as first seen, so that one which an autoscaler has just added is not held against the wave.
type Watch map[types.UID]sighting

type sighting struct {
	restarts int32
	ready    bool
}

// Incident says what has gone wrong with a member's pods since they were last seen, or "".
// One that was unhealthy before may have as many pods in trouble as it had then.
func (seen Watch) Incident(member step.Member, w *mesh.Workload, revision string) string {
	var troubles []string
	for _, pod := range w.Pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		last, known := seen[pod.UID]
		if !known {
			last.restarts = restarts(pod)
		}
		switch {
		case mesh.RevisionOf(pod) != revision && member.Unhealthy:
		case mesh.RevisionOf(pod) != revision:
			troubles = append(troubles, "pod "+pod.Name+" is not on "+revision)
		case restarts(pod) > last.restarts:
			troubles = append(troubles, "a container of pod "+pod.Name+" restarted")
		case last.ready && !mesh.Ready(pod):
			troubles = append(troubles, "pod "+pod.Name+" stopped being ready")
		}
		seen[pod.UID] = sighting{last.restarts, mesh.Ready(pod)}
	}
	excused := w.Replicas - member.Needs(w.Replicas)
	if member.Stuck {
		excused = len(w.Pods)
	}
	if len(troubles) <= excused {
		return ""
	}
	return troubles[0]
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func restarts(pod *corev1.Pod) (total int32) {
	for _, status := range statuses(pod) {
		total += status.RestartCount
	}
	return total
}

// unreadiness says how far a workload is from being ready on a revision, and why if its pods tell.
func unreadiness(w *mesh.Workload, revision string) string {
	pods := w.Progress(revision)
	text := fmt.Sprintf("%d of %d pods are ready on %s", pods.Ready, pods.Wanted, cmp.Or(revision, "their nodes"))
	for _, pod := range w.Pods {
		if mesh.RevisionOf(pod) != revision || mesh.Ready(pod) {
			continue
		}
		for _, status := range statuses(pod) {
			if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
				return fmt.Sprintf("%s; container %s of pod %s is in %s", text, status.Name, pod.Name, waiting.Reason)
			}
		}
		return fmt.Sprintf("%s; pod %s is %s and not ready", text, pod.Name, pod.Status.Phase)
	}
	return text
}
