package mesh

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const statusAnnotation = "sidecar.istio.io/status"

// Container returns the container of that name, or nil.
func Container(containers []corev1.Container, name string) *corev1.Container {
	for i := range containers {
		if containers[i].Name == name {
			return &containers[i]
		}
	}
	return nil
}

// Proxy returns the proxy container, which a native sidecar keeps among the init containers, or nil.
func Proxy(spec *corev1.PodSpec) *corev1.Container {
	return cmp.Or(Container(spec.Containers, ProxyContainer), Container(spec.InitContainers, ProxyContainer))
}

// Env returns a container's literal value for a variable, and whether it is set at all.
func Env(container *corev1.Container, name string) (value string, set bool) {
	// The last definition wins.
	for _, env := range slices.Backward(container.Env) {
		if env.Name == name {
			return env.Value, true
		}
	}
	return "", false
}

// RevisionOf returns the revision that a pod's proxy is tied to, or "" if it has no proxy.
// The revision label is only a request and may be a tag, so it counts only where nothing injected the pod.
func RevisionOf(pod *corev1.Pod) string {
	proxy := Proxy(&pod.Spec)
	if proxy == nil || proxy.Image == "auto" {
		return ""
	}
	if revision := pod.Annotations[RevisionLabel]; revision != "" {
		return revision
	}
	var status struct {
		Revision string `json:"revision"`
	}
	if json.Unmarshal([]byte(pod.Annotations[statusAnnotation]), &status) == nil {
		return cmp.Or(status.Revision, Default)
	}
	// An older ztunnel shows its revision only in the address of its istiod.
	address, _ := Env(proxy, "XDS_ADDRESS")
	service, _, _ := strings.Cut(address, ".")
	return cmp.Or(revisionOfService(service), pod.Labels[RevisionLabel], Default)
}

// ProxyVersion returns the version in the proxy's image tag; it is zero if there is none.
func ProxyVersion(pod *corev1.Pod) release.Version {
	if proxy := Proxy(&pod.Spec); proxy != nil {
		return release.OfImage(proxy.Image)
	}
	return release.Version{}
}

// Finished reports whether a pod has run to its end and so uses no revision.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Ready reports whether a pod serves and is not on its way out.
func Ready(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PreviewName is the one under which a workload without a pod is previewed.
const PreviewName = "meshupgrade-preview"
