package gate

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestEveryRunningReplicaIsAskedForItsUsers(t *testing.T) {
	replica := func(name string, ready corev1.ConditionStatus) (pod corev1.Pod) {
		pod.Name, pod.Status.Phase = name, corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
		return pod
	}
	ask := func(pod *corev1.Pod) ([]connection, error) {
		if pod.Name == "mute" {
			return nil, errors.New("no answer")
		}
		return []connection{{connected: connected{Proxy: "of-" + pod.Name}}}, nil
	}
	replicas := []corev1.Pod{
		replica("a", corev1.ConditionTrue), replica("b", corev1.ConditionTrue), replica("c", corev1.ConditionFalse),
		replica("mute", corev1.ConditionFalse),
	}
	if got, err := usersOf(replicas, ask); err != nil || !slices.Equal(got, []string{"of-a", "of-b", "of-c"}) {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := usersOf(append(replicas, replica("mute", corev1.ConditionTrue)), ask); err == nil {
		t.Errorf("got %v, although a ready replica did not answer", got)
	}
}
