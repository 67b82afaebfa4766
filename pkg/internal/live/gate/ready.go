package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// stayReady watches, for some time, that pods are ready on the new revision and not restarting.
func (g *Gates) stayReady(ctx context.Context, s *soak, duration time.Duration) (api.GateCheck, error) {
	watch, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	var problems []api.Problem
	look := func() (bool, error) {
		for _, member := range s.members {
			if w := g.Watcher.Workload(member.Object); w != nil {
				if reason := s.seen.trouble(w, s.Revision); reason != "" {
					problems = append(problems, api.Problem{Object: w.Ref, Reason: reason, Fix: "look at its pods: kubectl describe pods -n " + w.Ref.Namespace})
				}
			}
		}
		return len(problems) > 0, nil
	}
	if failed, _ := look(); !failed {
		if err := g.Watcher.Until(watch, look); err != nil && watch.Err() == nil {
			return api.GateCheck{}, err
		}
	}
	if ctx.Err() != nil {
		return api.GateCheck{}, context.Cause(ctx)
	}
	if len(problems) > 0 {
		return api.GateCheck{Gate: GateReady, Result: api.GateFailed, Summary: "pods did not stay ready", Problems: problems}, nil
	}
	return api.GateCheck{Gate: GateReady, Result: api.GatePassed, Summary: "pods are ready and not restarting"}, nil
}

// readiness remembers pods as first seen, so that one which an autoscaler has just added is not held against the wave.
type readiness struct {
	restarts map[types.UID]int32
	wasReady map[types.UID]bool
}

func newReadiness() readiness { return readiness{map[types.UID]int32{}, map[types.UID]bool{}} }

func (r readiness) trouble(w *mesh.Workload, revision string) string {
	for _, pod := range w.Pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if _, known := r.restarts[pod.UID]; !known {
			r.restarts[pod.UID] = restarts(pod)
		}
		switch {
		case mesh.RevisionOf(pod) != revision:
			return "pod " + pod.Name + " is not on " + revision
		case restarts(pod) > r.restarts[pod.UID]:
			return "a container of pod " + pod.Name + " restarted"
		case r.wasReady[pod.UID] && !mesh.Ready(pod):
			return "pod " + pod.Name + " stopped being ready"
		}
		r.wasReady[pod.UID] = mesh.Ready(pod)
	}
	return ""
}

func statuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func restarts(pod *corev1.Pod) int32 {
	var total int32
	for _, status := range statuses(pod) {
		total += status.RestartCount
	}
	return total
}

// Unreadiness says how far a workload is from being ready on a revision, and why if its pods tell.
func Unreadiness(w *mesh.Workload, revision string) string {
	if w == nil {
		return "its pods could not be seen"
	}
	pods := w.Progress(revision)
	text := fmt.Sprintf("%d of %d pods are ready on %s", pods.Ready, pods.Wanted, revision)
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
