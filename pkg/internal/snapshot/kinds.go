package snapshot

import (
	networking "istio.io/api/networking/v1alpha3"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Config is a custom resource of which only the spec matters.
type Config[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// EnvoyFilter is the Istio object of that name.
type EnvoyFilter = Config[networking.EnvoyFilter]

// The kinds that describe the mesh itself.
var (
	Namespaces   = define[corev1.Namespace](Resource{Version: "v1", Kind: "Namespace", Plural: "namespaces"})
	Pods         = define[corev1.Pod](Resource{Version: "v1", Kind: "Pod", Plural: "pods"})
	Services     = define[corev1.Service](Resource{Version: "v1", Kind: "Service", Plural: "services"})
	Deployments  = define[appsv1.Deployment](Resource{Group: "apps", Version: "v1", Kind: "Deployment", Plural: "deployments"})
	StatefulSets = define[appsv1.StatefulSet](Resource{Group: "apps", Version: "v1", Kind: "StatefulSet", Plural: "statefulsets"})
	DaemonSets   = define[appsv1.DaemonSet](Resource{Group: "apps", Version: "v1", Kind: "DaemonSet", Plural: "daemonsets"})
	Jobs         = define[batchv1.Job](Resource{Group: "batch", Version: "v1", Kind: "Job", Plural: "jobs"})
	CronJobs     = define[batchv1.CronJob](Resource{Group: "batch", Version: "v1", Kind: "CronJob", Plural: "cronjobs"})

	// ConfigMaps holds only Istio's own, which all carry the revision label.
	ConfigMaps = define[corev1.ConfigMap](Resource{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Selector: "istio.io/rev"})

	MutatingWebhooks = define[admissionv1.MutatingWebhookConfiguration](Resource{
		Group: admissionv1.GroupName, Version: "v1", Kind: "MutatingWebhookConfiguration", Plural: "mutatingwebhookconfigurations"})
	ValidatingWebhooks = define[admissionv1.ValidatingWebhookConfiguration](Resource{
		Group: admissionv1.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration", Plural: "validatingwebhookconfigurations"})

	KubeGateways = define[gatewayv1.Gateway](Resource{Group: gatewayv1.GroupName, Kind: "Gateway", Plural: "gateways"})
)

// The kinds that only rules read.
var (
	EnvoyFilters = define[EnvoyFilter](Resource{Group: "networking.istio.io", Kind: "EnvoyFilter", Plural: "envoyfilters"})
)

// MeshResources returns the kinds from which revisions, tags, workloads and gateways are worked out.
func MeshResources() []*Resource {
	return []*Resource{
		Namespaces.Resource, Pods.Resource, Services.Resource, Deployments.Resource, StatefulSets.Resource,
		DaemonSets.Resource, Jobs.Resource, CronJobs.Resource, ConfigMaps.Resource,
		MutatingWebhooks.Resource, ValidatingWebhooks.Resource, KubeGateways.Resource,
	}
}
