package snapshot

import (
	"cmp"
	"crypto/sha256"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// tokenVolume is the one that admission adds to every pod, under a name with a random ending.
const tokenVolume = "kube-api-access"

// Compactor trims objects as they are read, and lets pods with the same spec share one copy of it.
// The zero value is ready, for one goroutine.
type Compactor struct {
	first   map[[sha256.Size]byte]*corev1.Pod
	scratch []byte
	// last is the twin of the pod before, whose first container was lastOwn.
	last    *corev1.Pod
	lastOwn *corev1.Container
}

// Compact changes the object in place.
func (c *Compactor) Compact(object metav1.Object) {
	Trim(object)
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	ready := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type != corev1.PodReady
	})
	pod.Status = corev1.PodStatus{
		Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs, Conditions: slices.Clone(ready),
	}

	node := pod.Spec.NodeName
	pod.Spec.NodeName = ""
	unrandomise(&pod.Spec)
	if twin := c.twinOf(pod); twin != nil {
		pod.Spec = twin.Spec
		if maps.Equal(pod.Labels, twin.Labels) {
			pod.Labels = twin.Labels
		}
		if maps.Equal(pod.Annotations, twin.Annotations) {
			pod.Annotations = twin.Annotations
		}
	}
	pod.Spec.NodeName = node
}

// twinOf returns an earlier pod with the same spec, or else remembers this one.
func (c *Compactor) twinOf(pod *corev1.Pod) *corev1.Pod {
	if len(pod.Spec.Containers) == 0 {
		return nil
	}
	// Replicas are listed in a row, and Specs has given them the same containers.
	if own := &pod.Spec.Containers[0]; own == c.lastOwn {
		return c.last
	}
	twin := c.findTwin(pod)
	c.last, c.lastOwn = cmp.Or(twin, pod), &pod.Spec.Containers[0]
	return twin
}

func (c *Compactor) findTwin(pod *corev1.Pod) *corev1.Pod {
	size := pod.Spec.Size()
	c.scratch = slices.Grow(c.scratch[:0], size)[:size]
	if _, err := pod.Spec.MarshalToSizedBuffer(c.scratch); err != nil {
		return nil
	}
	key := sha256.Sum256(c.scratch)
	twin := c.first[key]
	if twin == nil {
		if c.first == nil {
			c.first = map[[sha256.Size]byte]*corev1.Pod{}
		}
		c.first[key] = pod
	}
	return twin
}

func unrandomise(spec *corev1.PodSpec) {
	i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolume) })
	if i < 0 {
		return
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for c := range containers {
			for m, mount := range containers[c].VolumeMounts {
				if mount.Name == spec.Volumes[i].Name {
					containers[c].VolumeMounts[m].Name = tokenVolume
				}
			}
		}
	}
	spec.Volumes[i].Name = tokenVolume
}
