package snapshot

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Compactor trims objects as they are read, and lets the replicas of a workload share one copy of their spec.
// The zero value is ready, for one goroutine.
type Compactor struct {
	// first holds, for each controller, one pod of each kind that it has.
	first map[controller][]*corev1.Pod
}

type controller struct {
	namespace, name string
	uid             types.UID
}

// Compact changes the object in place.
func (c *Compactor) Compact(object metav1.Object) {
	Trim(object)
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	ready := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type != corev1.PodReady })
	pod.Status = corev1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs, Conditions: slices.Clone(ready)}
	owner := metav1.GetControllerOfNoCopy(pod)
	// Only a ReplicaSet's pods are made from one template, and have no volumes or names of their own.
	if owner == nil || owner.Kind != "ReplicaSet" {
		return
	}
	key := controller{pod.Namespace, owner.Name, owner.UID}
	i := slices.IndexFunc(c.first[key], func(twin *corev1.Pod) bool { return alike(pod, twin) })
	if i < 0 {
		if c.first == nil {
			c.first = map[controller][]*corev1.Pod{}
		}
		// A few are enough: pods that all differ, such as by an address in an annotation, must not make this quadratic.
		c.first[key] = append(c.first[key][:min(len(c.first[key]), 3)], pod)
		return
	}
	twin, node := c.first[key][i], pod.Spec.NodeName
	pod.Spec, pod.OwnerReferences = twin.Spec, twin.OwnerReferences
	pod.Spec.NodeName = node
	if maps.Equal(pod.Labels, twin.Labels) {
		pod.Labels = twin.Labels
	}
	if maps.Equal(pod.Annotations, twin.Annotations) {
		pod.Annotations = twin.Annotations
	}
}

// alike compares what admission can change between two pods of one template, and what a decision could rest on.
func alike(a, b *corev1.Pod) bool {
	same := func(x, y corev1.Container) bool {
		return x.Name == y.Name && x.Image == y.Image && slices.Equal(x.Args, y.Args) && (x.StartupProbe == nil) == (y.StartupProbe == nil) &&
			x.Resources.Limits.Cpu().Equal(*y.Resources.Limits.Cpu()) &&
			slices.EqualFunc(x.Env, y.Env, func(e, f corev1.EnvVar) bool { return e.Name == f.Name && e.Value == f.Value })
	}
	return slices.EqualFunc(a.Spec.Containers, b.Spec.Containers, same) && slices.EqualFunc(a.Spec.InitContainers, b.Spec.InitContainers, same)
}
