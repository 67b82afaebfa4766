package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// oneEnvoyPatch adds the EnvoyFilter shop/f.
func oneEnvoyPatch(applyTo, operation, match, value string) func(builder) {
	return istio(snapshot.EnvoyFilters.Resource, "shop/f",
		fmt.Sprintf("{configPatches: [{applyTo: %s, match: {%s}, patch: {operation: %s, value: %s}}]}", applyTo, match,
			operation, value))
}

func atFilter(filter string) string { return "listener: {filterChain: {filter: {" + filter + "}}}" }

var _ = cases("envoyfilter-legacy-names",
	fires("filter", blocker, "EnvoyFilter shop/f",
		oneEnvoyPatch("NETWORK_FILTER", "MERGE", atFilter("name: envoy.tcp_proxy"), "{}")),
	fires("subfilter", blocker, "EnvoyFilter shop/f",
		oneEnvoyPatch("HTTP_FILTER", "MERGE", atFilter("subFilter: {name: envoy.router}"), "{}")),
	misses("only the new filter's name",
		oneEnvoyPatch("HTTP_FILTER", "INSERT_BEFORE", atFilter("subFilter: {name: envoy.filters.http.router}"),
			"{name: envoy.lua}")),
)

var _ = cases("envoyfilter-needs-type-url",
	fires("inserted", blocker, "EnvoyFilter shop/f",
		oneEnvoyPatch("HTTP_FILTER", "INSERT_FIRST", "", "{name: envoy.filters.http.cors}")),
	fires("nested", blocker, "EnvoyFilter shop/f",
		oneEnvoyPatch("LISTENER", "ADD", "",
			"{filter_chains: [{filters: [{name: hcm, typedConfig: {http_filters: [{name: router}]}}]}]}")),
	misses("typed",
		oneEnvoyPatch("HTTP_FILTER", "INSERT_FIRST", "",
			"{name: a, typed_config: {'@type': x, settings: {filters: [{name: b}]}}}")),
	misses("discovered", oneEnvoyPatch("HTTP_FILTER", "ADD", "", "{name: a, config_discovery: {type_urls: [x]}}")),
	misses("merged", oneEnvoyPatch("HTTP_FILTER", "MERGE", "", "{name: a}")),
	misses("a cluster", oneEnvoyPatch("CLUSTER", "ADD", "", "{name: a}")),
)

var _ = cases("envoyfilter-xds-v2",
	fires("nested", blocker, "EnvoyFilter shop/f",
		oneEnvoyPatch("LISTENER", "MERGE", "",
			"{access_log: [{typed_config: {'@type': type.googleapis.com/envoy.config.accesslog.v2.FileAccessLog}}]}")),
	misses("v3",
		oneEnvoyPatch("HTTP_FILTER", "ADD", "",
			"{name: envoy.my.v2.lua, typed_config: {'@type': "+
				"type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua}}")),
	misses("not Envoy's",
		oneEnvoyPatch("HTTP_FILTER", "ADD", "",
			"{typed_config: {'@type': type.googleapis.com/acme.envoy.auth.v2.Config}}")),
)

func boundTo(kind, metadata, role, account string) func(builder) {
	return manifests(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {%s}, "+
		"roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: ServiceAccount, namespace: istio-system, "+
		"name: %s}]}", kind, metadata, role, account))
}

func runsAsOldIstiod(namespace string) func(builder) {
	return func(b builder) {
		b.Deployment(namespace, "tool",
			meshtest.Template(func(t *corev1.PodTemplateSpec) { t.Spec.ServiceAccountName = "istiod-service-account" }))
	}
}

var _ = cases("base-chart-rbac",
	fires("workload", warning, "Deployment istio-system/tool", runsAsOldIstiod(system)),
	fires("role", warning, "ClusterRoleBinding mine",
		boundTo("ClusterRoleBinding", "name: mine", "istio-reader-istio-system", "tool")),
	fires("account", warning, "RoleBinding shop/mine",
		boundTo("RoleBinding", "namespace: shop, name: mine", "view", "istiod-service-account")),
	misses("the chart's own",
		boundTo("ClusterRoleBinding", "name: istiod-istio-system", "istiod-istio-system", "istiod-service-account")),
	misses("a namesake elsewhere", runsAsOldIstiod("shop")),
)

var _ = cases("service-parentref-group",
	fires("no group", blocker, "HTTPRoute shop/r", routeOn(snapshot.HTTPRoutes, "{kind: Service, name: web}")),
	fires("defaulted", blocker, "TCPRoute shop/r",
		routeOn(snapshot.TCPRoutes, "{group: gateway.networking.k8s.io, kind: Service, name: web}")),
	misses("empty group", routeOn(snapshot.HTTPRoutes, "{group: '', kind: Service, name: web}")),
	misses("gateway", routeOn(snapshot.HTTPRoutes, "{name: edge}")),
)

func gatewayOfChart118(b builder) {
	b.InjectedGateway("shop", "edge", meshtest.Labels("helm.sh/chart=gateway-1.18.0"))
}

var _ = cases("gateway-chart-replicas",
	fires("no autoscaler", note, "Deployment shop/edge", gatewayOfChart118),
	misses("autoscaled", gatewayOfChart118,
		istio(snapshot.Autoscalers.Resource, "shop/h", "{scaleTargetRef: {kind: Deployment, name: edge}}")),
	misses("another chart of that name", func(b builder) {
		b.Deployment("shop", "edge", meshtest.Labels("helm.sh/chart=gateway-2.0.0"))
	}),
)

var _ = cases("default-request-timeout",
	fires("set", warning, "Deployment istio-system/istiod-"+oldRev, istiodEnv("ISTIO_DEFAULT_REQUEST_TIMEOUT", "15s")),
	misses("zero", istiodEnv("ISTIO_DEFAULT_REQUEST_TIMEOUT", "0ms")),
)

var _ = cases("spiffe-bundle-endpoints",
	fires("set", blocker, "Deployment istio-system/istiod-"+oldRev,
		istiodEnv("SPIFFE_BUNDLE_ENDPOINTS", "example.com|https://example.com/bundle")),
	misses("empty", istiodEnv("SPIFFE_BUNDLE_ENDPOINTS", "")),
)
