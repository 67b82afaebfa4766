package node

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// placeholderImage is what a gateway's pod runs until the injector replaces it.
const placeholderImage = "auto"

// podState is all that a pod's status is derived from. Apart from the addresses and since,
// it describes the main container; the others simply run.
type podState struct {
	ip, hostIP string
	since      metav1.Time

	main             string
	ready, everReady bool
	restarts         int32
	backingOff       bool
	unpullable       bool
}

// status returns what a kubelet would report. It equals pod.Status when nothing changed.
func (p podState) status(pod *corev1.Pod) corev1.PodStatus {
	status := *pod.Status.DeepCopy()
	status.HostIP, status.HostIPs = p.hostIP, []corev1.HostIP{{IP: p.hostIP}}
	status.PodIP, status.PodIPs = p.ip, []corev1.PodIP{{IP: p.ip}}
	status.StartTime = &p.since
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil

	initialized, pulled, ready := true, true, true
	for _, spec := range pod.Spec.InitContainers {
		container := p.container(pod, spec, initialized)
		sidecar := spec.RestartPolicy != nil && *spec.RestartPolicy == corev1.ContainerRestartPolicyAlways
		switch {
		case !initialized || p.cannotPull(spec):
			initialized = false
		case !sidecar:
			container.State, container.Started = terminated(p.since, p.since, 0), new(false)
		case spec.Name == p.main && spec.StartupProbe != nil && !p.everReady:
			// A native sidecar holds back the containers after it until its startup probe passes.
			initialized, container.Started = false, new(false)
		}
		ready = ready && container.Ready
		status.InitContainerStatuses = append(status.InitContainerStatuses, container)
	}
	for _, spec := range pod.Spec.Containers {
		container := p.container(pod, spec, initialized)
		pulled, ready = pulled && !p.cannotPull(spec), ready && container.Ready
		status.ContainerStatuses = append(status.ContainerStatuses, container)
	}

	status.Phase = corev1.PodPending
	if initialized && pulled {
		status.Phase = corev1.PodRunning
	}
	setCondition(&status, corev1.PodScheduled, true, "")
	setCondition(&status, corev1.PodReadyToStartContainers, true, "")
	setCondition(&status, corev1.PodInitialized, initialized, "ContainersNotInitialized")
	setCondition(&status, corev1.ContainersReady, ready, "ContainersNotReady")
	if ready {
		setCondition(&status, corev1.PodReady, gatesOpen(pod), "ReadinessGatesNotReady")
	} else {
		setCondition(&status, corev1.PodReady, false, "ContainersNotReady")
	}
	return status
}

func (p podState) cannotPull(spec corev1.Container) bool {
	return spec.Image == placeholderImage || (spec.Name == p.main && p.unpullable)
}

// container reports on one container; reached says whether those before it let it start.
func (p podState) container(pod *corev1.Pod, spec corev1.Container, reached bool) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: spec.Name, Image: spec.Image, Started: new(false)}
	if !reached {
		status.State = waiting("PodInitializing", "")
		return status
	}
	if p.cannotPull(spec) {
		status.State = waiting("ErrImagePull", fmt.Sprintf("failed to pull image %q: not found", spec.Image))
		return status
	}
	status.State.Running = &corev1.ContainerStateRunning{StartedAt: p.since}
	status.Started, status.Ready = new(true), true
	if spec.Name == p.main {
		status.Ready, status.RestartCount = p.ready, p.restarts
		if p.restarts > 0 {
			status.LastTerminationState = terminated(p.since, p.since, 1)
		}
		if p.backingOff {
			status.State = waiting("CrashLoopBackOff", "back-off restarting failed container")
			status.Started = new(false)
		}
	}
	status.ImageID = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(spec.Image)))
	status.ContainerID = fmt.Sprintf("lab://%s-%s-%d", pod.UID, spec.Name, status.RestartCount)
	return status
}

// ended returns status with every container stopped, in the phase Succeeded or Failed.
func ended(running corev1.PodStatus, phase corev1.PodPhase) corev1.PodStatus {
	status := *running.DeepCopy()
	status.Phase = phase
	exitCode, reason := int32(0), "PodCompleted"
	if phase == corev1.PodFailed {
		exitCode, reason = 143, "PodFailed"
	}
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			if container := &containers[i]; container.State.Running != nil {
				container.State = terminated(container.State.Running.StartedAt, now(), exitCode)
				container.Started, container.Ready = new(false), false
			}
		}
	}
	setCondition(&status, corev1.PodReadyToStartContainers, false, "")
	setCondition(&status, corev1.ContainersReady, false, reason)
	setCondition(&status, corev1.PodReady, false, reason)
	return status
}

func gatesOpen(pod *corev1.Pod) bool {
	for _, gate := range pod.Spec.ReadinessGates {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}) {
			return false
		}
	}
	return true
}

// setCondition keeps the transition time of a condition whose status stays the same.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, met bool, reasonIfNot string) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now()}
	if !met {
		condition.Status, condition.Reason = corev1.ConditionFalse, reasonIfNot
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	switch {
	case i < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[i].Status == condition.Status:
		status.Conditions[i].Reason = condition.Reason
	default:
		status.Conditions[i] = condition
	}
}

func waiting(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

func terminated(from, to metav1.Time, exitCode int32) corev1.ContainerState {
	reason := "Completed"
	if exitCode != 0 {
		reason = "Error"
	}
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: exitCode, Reason: reason, StartedAt: from, FinishedAt: to,
	}}
}

// now has the API's precision, so that a status compares equal after a round trip.
func now() metav1.Time { return metav1.Now().Rfc3339Copy() }
