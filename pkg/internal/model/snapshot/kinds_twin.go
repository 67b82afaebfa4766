package snapshot

import (
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Unread is a spec that is only passed on to a twin.
type Unread struct{}

// The kinds that istiod reads, and no rule does.
var (
	// EndpointSlices leaves out those that Kubernetes makes of a Service's selector.
	EndpointSlices = define[discoveryv1.EndpointSlice](Resource{
		Group: discoveryv1.GroupName, Version: "v1", Kind: "EndpointSlice", Plural: "endpointslices",
		Selector: discoveryv1.LabelManagedBy + "!=endpointslice-controller.k8s.io", OnDemand: true,
	})
	Ingresses = define[networkingv1.Ingress](Resource{
		Group: networkingv1.GroupName, Version: "v1", Kind: "Ingress", Plural: "ingresses", OnDemand: true,
	})
	IngressClasses = define[networkingv1.IngressClass](Resource{
		Group: networkingv1.GroupName, Version: "v1", Kind: "IngressClass", Plural: "ingressclasses", OnDemand: true,
	})
	GatewayClasses = define[Config[Unread]](Resource{
		Group: gatewayv1.GroupName, Kind: "GatewayClass", Plural: "gatewayclasses", OnDemand: true,
	})
	ReferenceGrants = define[Config[Unread]](Resource{
		Group: gatewayv1.GroupName, Kind: "ReferenceGrant", Plural: "referencegrants", OnDemand: true,
	})
	UDPRoutes = define[Config[Unread]](Resource{
		Group: gatewayv1.GroupName, Kind: "UDPRoute", Plural: "udproutes", OnDemand: true,
	})
)

// IstiodResources returns the kinds from which istiod makes a proxy's config.
func IstiodResources() []*Resource {
	return append(IstioResources(),
		Namespaces.Resource, Nodes.Resource, Pods.Resource, Services.Resource, EndpointSlices.Resource,
		ConfigMaps.Resource, MutatingWebhooks.Resource, ValidatingWebhooks.Resource, CRDs.Resource,
		Ingresses.Resource, IngressClasses.Resource,
		GatewayClasses.Resource, KubeGateways.Resource, ListenerSets.Resource, XListenerSets.Resource,
		HTTPRoutes.Resource, GRPCRoutes.Resource, TLSRoutes.Resource, TCPRoutes.Resource, UDPRoutes.Resource,
		ReferenceGrants.Resource, ReferencePolicies.Resource, BackendTLSPolicies.Resource,
		BackendTrafficPolicies.Resource, InferencePools.Resource, AlphaInferencePools.Resource)
}
