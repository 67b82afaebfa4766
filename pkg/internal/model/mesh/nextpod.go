package mesh

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// CurrentPod returns a pod that stands for the workload's next ones, or nil. Given its name, istiod looks up
// the locality and the named ports that metadata cannot tell it.
func (w *Workload) CurrentPod() *corev1.Pod {
	template := labels.SelectorFromValidatedSet(w.Template.Labels)
	var first *corev1.Pod
	for _, pod := range w.Pods {
		if pod.DeletionTimestamp == nil && template.Matches(labels.Set(pod.Labels)) &&
			(first == nil || pod.Name < first.Name) {
			first = pod
		}
	}
	return first
}
