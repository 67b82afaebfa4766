package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

const nativeStatsFlag = "TELEMETRY_USE_NATIVE_STATS"

var (
	oldGateways = crd(snapshot.KubeGateways.Resource, "v0.4.3", "v1alpha2")
	scopingOn   = istiodEnv("ENABLE_ENHANCED_RESOURCE_SCOPING", "true")
)

func routeOn(kind snapshot.Kind[*snapshot.Route], parent string) func(builder) {
	return istio(kind.Resource, "shop/r", "{parentRefs: ["+parent+"]}")
}

var _ = cases("gwapi-v1beta1",
	fires("alpha only", blocker, "CustomResourceDefinition gateways.gateway.networking.k8s.io", oldGateways,
		crd(snapshot.HTTPRoutes.Resource, "v0.5.0", "v1beta1")),
	misses("both versions", crd(snapshot.KubeGateways.Resource, "v0.5.0", "v1alpha2", "v1beta1")),
	misses("a kind that stays alpha", crd(snapshot.TCPRoutes.Resource, "v0.5.0", "v1alpha2")),
	misses("Gateway API off", oldGateways, istiodEnv("PILOT_ENABLE_GATEWAY_API", "false")),
)

var _ = cases("host-match-ignores-port",
	fires("port", note, "VirtualService shop/v",
		istio(snapshot.VirtualServices.Resource, "shop/v", "{hosts: [web, 'web:8080']}")),
	fires("mesh and gateway", note, "VirtualService shop/v",
		istio(snapshot.VirtualServices.Resource, "shop/v", "{hosts: ['web:80'], gateways: [edge, mesh]}")),
	misses("gateway only", istio(snapshot.VirtualServices.Resource, "shop/v", "{hosts: ['web:80'], gateways: [edge]}")),
	misses("IPv6 address", istio(snapshot.VirtualServices.Resource, "shop/v", "{hosts: [web, '2001:db8::1']}")),
	misses("already chosen", istiodEnv("SIDECAR_IGNORE_PORT_IN_HOST_MATCH", "true"),
		istio(snapshot.VirtualServices.Resource, "shop/v", "{hosts: ['web:80']}")),
)

var _ = cases("native-stats-opt-in",
	fires("flag on", note, "Telemetry shop/t", istiodEnv(nativeStatsFlag, "true"), metricTag("upstream_peer.name")),
	misses("flag off", metricTag("upstream_peer.name")),
	misses("nothing to port", istiodEnv(nativeStatsFlag, "true")),
)

var _ = cases("resource-scoping-opt-in",
	fires("namespaces left out", note, "Namespace config, Namespace stock", scopingOn,
		meshConfig("discoverySelectors: [{matchLabels: {istio.io/rev: stable}}, "+
			"{matchExpressions: [{key: istio-injection, operator: Exists}]}, {matchLabels: {core: x}}]"),
		func(b builder) { b.Namespace(system, "core=x").Namespace("config").Namespace("unused") },
		istio(snapshot.Sidecars.Resource, "config/s", "{}")),
	fires("all selected", note, "Deployment istio-system/istiod-"+oldRev, scopingOn,
		meshConfig("discoverySelectors: [{}]")),
	misses("no selectors", scopingOn, meshConfig("discoverySelectors: []")),
	misses("flag off", meshConfig("discoverySelectors: [{matchLabels: {a: b}}]")),
)

var _ = cases("experimental-features-1-16",
	fires("mesh route", note, "HTTPRoute shop/r", routeOn(snapshot.HTTPRoutes, "{kind: Service, name: web}")),
	fires("HBONE", note, "Deployment istio-system/istiod-"+oldRev, istiodEnv("PILOT_ENABLE_HBONE", "true")),
	misses("ingress route", routeOn(snapshot.HTTPRoutes, "{name: edge}")),
)
