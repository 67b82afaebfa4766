package snapshot

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// CRD holds a CustomResourceDefinition without its schema, which is nearly all of its bytes.
type CRD = Config[CRDSpec]

// CRDSpec lists the versions of a CRD.
type CRDSpec struct {
	Versions []CRDVersion `json:"versions,omitempty"`
}

// CRDVersion is one version of a CRD.
type CRDVersion struct {
	Name   string `json:"name"`
	Served bool   `json:"served"`
}

// Kubernetes' own kinds that only rules and planners read.
var (
	NetworkPolicies = define[networkingv1.NetworkPolicy](Resource{
		Group: networkingv1.GroupName, Version: "v1", Kind: "NetworkPolicy", Plural: "networkpolicies",
	})
	// CRDs holds only those of Istio and of the Gateway API.
	CRDs = define[CRD](Resource{
		Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition",
		Plural: "customresourcedefinitions",
	})

	Nodes       = define[corev1.Node](Resource{Version: "v1", Kind: "Node", Plural: "nodes", OnDemand: true})
	Autoscalers = define[autoscalingv2.HorizontalPodAutoscaler](Resource{
		Group: autoscalingv2.GroupName, Version: "v2", Kind: "HorizontalPodAutoscaler",
		Plural: "horizontalpodautoscalers", OnDemand: true})
	DisruptionBudgets = define[policyv1.PodDisruptionBudget](Resource{
		Group: policyv1.GroupName, Version: "v1", Kind: "PodDisruptionBudget", Plural: "poddisruptionbudgets",
		OnDemand: true})
)
