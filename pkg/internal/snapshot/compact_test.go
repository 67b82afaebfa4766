package snapshot

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestOnlyReplicasThatAreAlikeShareASpec(t *testing.T) {
	var compactor Compactor
	read := func(kind, owner, node, image string) *corev1.Pod {
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "istio-proxy", Image: image}}}}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: owner, Controller: ptr.To(true)}}
		compactor.Compact(pod)
		return pod
	}
	first := read("ReplicaSet", "web", "a", "proxy:1")
	shares := func(pod *corev1.Pod) bool { return &pod.Spec.Containers[0] == &first.Spec.Containers[0] }
	if twin := read("ReplicaSet", "web", "b", "proxy:1"); !shares(twin) || twin.Spec.NodeName != "b" || first.Spec.NodeName != "a" {
		t.Errorf("a twin has its own containers, or lost its node: %+v", twin.Spec)
	}
	for _, other := range []*corev1.Pod{read("ReplicaSet", "web", "a", "proxy:2"), read("ReplicaSet", "api", "a", "proxy:1"), read("StatefulSet", "web", "a", "proxy:1")} {
		if shares(other) {
			t.Errorf("%+v shares the spec of another", other.OwnerReferences)
		}
	}
}
