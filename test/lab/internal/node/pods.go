package node

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/behaviour"
)

const crashInterval = 2 * time.Second

// syncPod takes a pod one step further. The queue never hands one pod to two workers.
func (s *Simulator) syncPod(ctx context.Context, name cache.ObjectName) error {
	pod, err := s.pods.Pods(name.Namespace).Get(name.Name)
	box := s.sandbox(name)
	if box != nil && (err != nil || box.uid != pod.UID || pod.DeletionTimestamp != nil || terminal(pod)) {
		s.release(name, box)
		box = nil
	}
	switch {
	case err != nil:
		return err
	case pod.DeletionTimestamp != nil:
		return s.finishDeletion(ctx, pod)
	case terminal(pod), len(pod.Spec.SchedulingGates) > 0:
		return nil
	case pod.Spec.NodeName == "":
		return s.schedule(ctx, pod)
	case s.nodeIPs[pod.Spec.NodeName] == "":
		return nil
	}
	if box == nil {
		box = s.admit(name, pod)
	}
	return s.runPod(ctx, name, pod, box)
}

func (s *Simulator) runPod(ctx context.Context, name cache.ObjectName, pod *corev1.Pod, box *sandbox) error {
	asked := behaviour.Of(pod.Annotations, box.version)
	// A program starts once the API shows the pod's address, which its environment refers to.
	if box.launch != nil && pod.Status.PodIP == box.ip {
		if err := s.startProgram(name, pod, box); err != nil {
			return err
		}
	}

	state := podState{
		ip: box.ip, hostIP: s.nodeIPs[pod.Spec.NodeName], since: box.since,
		main: box.main, ready: box.launch == nil, unpullable: box.unpullable,
	}
	if box.program != nil {
		box.program.Behave(asked)
		state.ready, state.restarts = box.program.Ready(), box.program.Restarts()
	}
	state.ready = state.ready && !asked.NeverReady
	box.everReady = box.everReady || state.ready
	state.everReady = box.everReady

	if asked.CrashLoop {
		if time.Since(box.lastCrash) >= crashInterval {
			box.crashes, box.lastCrash = box.crashes+1, time.Now()
		}
		state.backingOff = asked.NeverReady
		s.podQueue.AddAfter(name, crashInterval-time.Since(box.lastCrash))
	}
	state.restarts += box.crashes

	status := state.status(pod)
	if asked.Finish && pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && status.Phase == corev1.PodRunning {
		status = ended(status, corev1.PodSucceeded)
	}
	return s.writeStatus(ctx, pod, status)
}

func (s *Simulator) finishDeletion(ctx context.Context, pod *corev1.Pod) error {
	// A Job keeps its finalizer on a pod until the pod has ended.
	if len(pod.Finalizers) > 0 && !terminal(pod) {
		return s.writeStatus(ctx, pod, ended(pod.Status, corev1.PodFailed))
	}
	if grace := pod.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
		return nil
	}
	return s.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

func (s *Simulator) writeStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	if equality.Semantic.DeepEqual(pod.Status, status) {
		return nil
	}
	updated := *pod
	updated.Status = status
	_, err := s.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &updated, metav1.UpdateOptions{})
	return err
}

func terminal(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
