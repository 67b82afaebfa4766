package snapshot

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	extensions "istio.io/api/extensions/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	networkingv1beta1 "istio.io/api/networking/v1beta1"
	security "istio.io/api/security/v1beta1"
	telemetry "istio.io/api/telemetry/v1alpha1"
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

	source Source
}

// IstioConfig is an object of any kind in IstioResources.
type IstioConfig interface {
	metav1.Object
	Message() proto.Message
}

// Message returns the spec, or nil if that is not a protobuf message.
func (c *Config[Spec]) Message() proto.Message {
	message, _ := any(&c.Spec).(proto.Message)
	return message
}

// The Istio objects of these names. All versions of a kind share one schema.
type (
	EnvoyFilter           = Config[networking.EnvoyFilter]
	VirtualService        = Config[networking.VirtualService]
	DestinationRule       = Config[networking.DestinationRule]
	IstioGateway          = Config[networking.Gateway]
	ServiceEntry          = Config[networking.ServiceEntry]
	Sidecar               = Config[networking.Sidecar]
	WorkloadEntry         = Config[networking.WorkloadEntry]
	WorkloadGroup         = Config[networking.WorkloadGroup]
	ProxyConfig           = Config[networkingv1beta1.ProxyConfig]
	AuthorizationPolicy   = Config[security.AuthorizationPolicy]
	PeerAuthentication    = Config[security.PeerAuthentication]
	RequestAuthentication = Config[security.RequestAuthentication]
	Telemetry             = Config[telemetry.Telemetry]
	WasmPlugin            = Config[extensions.WasmPlugin]
	TrafficExtension      = Config[extensions.TrafficExtension]
)

// The kinds that describe the mesh itself.
var (
	Namespaces  = define[corev1.Namespace](Resource{Version: "v1", Kind: "Namespace", Plural: "namespaces"})
	Pods        = define[corev1.Pod](Resource{Version: "v1", Kind: "Pod", Plural: "pods"})
	Services    = define[corev1.Service](Resource{Version: "v1", Kind: "Service", Plural: "services"})
	Deployments = define[appsv1.Deployment](Resource{
		Group: "apps", Version: "v1", Kind: "Deployment", Plural: "deployments",
	})
	StatefulSets = define[appsv1.StatefulSet](Resource{
		Group: "apps", Version: "v1", Kind: "StatefulSet", Plural: "statefulsets",
	})
	DaemonSets = define[appsv1.DaemonSet](Resource{
		Group: "apps", Version: "v1", Kind: "DaemonSet", Plural: "daemonsets",
	})
	Jobs     = define[batchv1.Job](Resource{Group: "batch", Version: "v1", Kind: "Job", Plural: "jobs"})
	CronJobs = define[batchv1.CronJob](Resource{Group: "batch", Version: "v1", Kind: "CronJob", Plural: "cronjobs"})

	// ConfigMaps holds only Istio's own, which all carry the revision label.
	ConfigMaps = define[corev1.ConfigMap](Resource{
		Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Selector: "istio.io/rev",
	})

	MutatingWebhooks = define[admissionv1.MutatingWebhookConfiguration](Resource{
		Group: admissionv1.GroupName, Version: "v1", Kind: "MutatingWebhookConfiguration",
		Plural: "mutatingwebhookconfigurations"})
	ValidatingWebhooks = define[admissionv1.ValidatingWebhookConfiguration](Resource{
		Group: admissionv1.GroupName, Version: "v1", Kind: "ValidatingWebhookConfiguration",
		Plural: "validatingwebhookconfigurations"})

	KubeGateways = define[gatewayv1.Gateway](Resource{Group: gatewayv1.GroupName, Kind: "Gateway", Plural: "gateways"})
)

// The kinds that only rules read.
var (
	EnvoyFilters = define[EnvoyFilter](Resource{
		Group: "networking.istio.io", Kind: "EnvoyFilter", Plural: "envoyfilters",
	})
	VirtualServices = define[VirtualService](Resource{
		Group: "networking.istio.io", Kind: "VirtualService", Plural: "virtualservices",
	})
	DestinationRules = define[DestinationRule](Resource{
		Group: "networking.istio.io", Kind: "DestinationRule", Plural: "destinationrules",
	})
	IstioGateways = define[IstioGateway](Resource{
		Group: "networking.istio.io", Kind: "Gateway", Plural: "gateways",
	})
	ServiceEntries = define[ServiceEntry](Resource{
		Group: "networking.istio.io", Kind: "ServiceEntry", Plural: "serviceentries",
	})
	Sidecars = define[Sidecar](Resource{
		Group: "networking.istio.io", Kind: "Sidecar", Plural: "sidecars",
	})
	WorkloadEntries = define[WorkloadEntry](Resource{
		Group: "networking.istio.io", Kind: "WorkloadEntry", Plural: "workloadentries",
	})
	WorkloadGroups = define[WorkloadGroup](Resource{
		Group: "networking.istio.io", Kind: "WorkloadGroup", Plural: "workloadgroups",
	})
	ProxyConfigs = define[ProxyConfig](Resource{
		Group: "networking.istio.io", Kind: "ProxyConfig", Plural: "proxyconfigs",
	})
	AuthorizationPolicies = define[AuthorizationPolicy](Resource{
		Group: "security.istio.io", Kind: "AuthorizationPolicy", Plural: "authorizationpolicies",
	})
	PeerAuthentications = define[PeerAuthentication](Resource{
		Group: "security.istio.io", Kind: "PeerAuthentication", Plural: "peerauthentications",
	})
	RequestAuthentications = define[RequestAuthentication](Resource{
		Group: "security.istio.io", Kind: "RequestAuthentication", Plural: "requestauthentications",
	})
	Telemetries = define[Telemetry](Resource{
		Group: "telemetry.istio.io", Kind: "Telemetry", Plural: "telemetries",
	})
	WasmPlugins = define[WasmPlugin](Resource{
		Group: "extensions.istio.io", Kind: "WasmPlugin", Plural: "wasmplugins",
	})
	TrafficExtensions = define[TrafficExtension](Resource{
		Group: "extensions.istio.io", Kind: "TrafficExtension", Plural: "trafficextensions",
	})
)

// MeshResources returns the kinds from which revisions, tags, workloads and gateways are worked out.
func MeshResources() []*Resource {
	return []*Resource{
		Namespaces.Resource, Pods.Resource, Services.Resource, Deployments.Resource, StatefulSets.Resource,
		DaemonSets.Resource, Jobs.Resource, CronJobs.Resource, ConfigMaps.Resource,
		MutatingWebhooks.Resource, ValidatingWebhooks.Resource, KubeGateways.Resource, Rollouts.Resource,
	}
}

// IstioResources returns the kinds of Istio's own configuration.
func IstioResources() []*Resource {
	return slices.DeleteFunc(Resources(), func(r *Resource) bool {
		return !strings.HasSuffix(r.Group, ".istio.io") || r == IstioOperators.Resource
	})
}
