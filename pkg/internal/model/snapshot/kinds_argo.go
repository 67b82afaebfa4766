package snapshot

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Rollout holds the fields of an Argo Rollout that say what its pods are, and whether it can be restarted.
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas *int32                 `json:"replicas,omitempty"`
		Template corev1.PodTemplateSpec `json:"template"`
		// WorkloadRef names a Deployment whose template is used in place of Template.
		WorkloadRef *corev1.TypedLocalObjectReference `json:"workloadRef,omitempty"`
	} `json:"spec"`
	Status struct {
		CurrentPodHash string `json:"currentPodHash,omitempty"`
		StableRS       string `json:"stableRS,omitempty"`
	} `json:"status"`
}

// Rollouts are workloads where Argo Rollouts is installed.
var Rollouts = define[Rollout](Resource{Group: "argoproj.io", Kind: "Rollout", Plural: "rollouts"})
