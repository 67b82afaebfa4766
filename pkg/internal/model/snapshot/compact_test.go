package snapshot

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyPodsThatAreAlikeShareASpec(t *testing.T) {
	var compactor Compactor
	read := func(node, token string, hostNetwork bool) *corev1.Pod {
		pod := &corev1.Pod{Spec: corev1.PodSpec{
			NodeName: node, HostNetwork: hostNetwork, Volumes: []corev1.Volume{{Name: token}},
			Containers: []corev1.Container{{Name: "app", VolumeMounts: []corev1.VolumeMount{{Name: token}}}},
		}}
		compactor.Compact(pod)
		return pod
	}
	first := read("a", "kube-api-access-x1y2z", false)
	shares := func(pod *corev1.Pod) bool { return &pod.Spec.Containers[0] == &first.Spec.Containers[0] }
	if twin := read("b", "kube-api-access-k9m8n", false); !shares(twin) || twin.Spec.NodeName != "b" ||
		first.Spec.NodeName != "a" {
		t.Errorf("a twin has its own containers, or lost its node: %+v", twin.Spec)
	}
	if mount := first.Spec.Containers[0].VolumeMounts[0]; mount.Name != first.Spec.Volumes[0].Name {
		t.Errorf("mount %s has no volume", mount.Name)
	}
	for _, other := range []*corev1.Pod{read("a", "kube-api-access-x1y2z", true), read("a", "data", false)} {
		if shares(other) {
			t.Errorf("%+v shares the spec of another", other.Spec)
		}
	}
}
