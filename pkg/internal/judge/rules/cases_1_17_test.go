package rules

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func metricTag(expression string) func(builder) {
	return istio(snapshot.Telemetries.Resource, "shop/t",
		fmt.Sprintf("{metrics: [{overrides: [{tagOverrides: {a: {value: %q}, b: {operation: REMOVE}}}]}]}", expression))
}

// shopEdge adds the Gateway shop/edge.
func shopEdge(annotations, spec string) func(builder) {
	return manifests("{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: shop, " +
		"name: edge, annotations: {" +
		annotations + "}}, spec: {gatewayClassName: istio, " + spec + "}}")
}

func allowsPrincipal(principal string) func(builder) {
	return istio(snapshot.AuthorizationPolicies.Resource, "stock/p",
		"{rules: [{from: [{source: {principals: ['"+principal+"']}}]}]}")
}

const (
	keptName      = "gateway.istio.io/name-override: edge"
	manualAddress = "addresses: [{type: Hostname, value: edge.shop.svc.cluster.local}]"
)

var _ = cases("managed-gateway-renamed",
	fires("managed", blocker, "Gateway shop/edge", shopEdge("", "")),
	fires("account in a policy", blocker, "Gateway shop/edge, AuthorizationPolicy stock/p", shopEdge(keptName, ""),
		allowsPrincipal("cluster.local/ns/shop/sa/default")),
	misses("another namespace's account", shopEdge(keptName, ""), allowsPrincipal("cluster.local/ns/stock/sa/default")),
	misses("both kept", shopEdge(keptName+", gateway.istio.io/service-account: default", ""),
		allowsPrincipal("*/ns/shop/sa/default")),
	misses("deployed by hand", shopEdge("", manualAddress)),
)

var _ = cases("native-stats",
	fires("peer attribute", warning, "Telemetry shop/t", metricTag("upstream_peer.labels['app'].value")),
	fires("inside a larger expression", warning, "Telemetry shop/t", metricTag("request.host + node.metadata['NAME']")),
	fires("patch", warning, "EnvoyFilter shop/f",
		oneEnvoyPatch("HTTP_FILTER", "MERGE", "", "{typed_config: {code: {inline_string: envoy.wasm.stats}}}")),
	fires("flag off, but deleted", warning, "Telemetry shop/t", istiodEnv(nativeStatsFlag, "false"),
		metricTag("istio_operationId")),
	misses("standard attribute", metricTag("request.headers['x-team']")),
	misses("constant", metricTag("'eu'")),
	misses("already native", istiodEnv(nativeStatsFlag, "true"), metricTag("istio_operationId")),
	misses("Istio's own filter", manifests(filter("stats-filter-1.16-"+oldRev, oldRev, "", "envoy.wasm.stats"))),
)

var _ = cases("referencepolicy-dropped",
	fires("policy", blocker, "ReferencePolicy shop/p",
		istio(snapshot.ReferencePolicies.Resource, "shop/p", "{to: [{kind: Service}]}")),
	misses("only the CRD", crd(snapshot.ReferencePolicies.Resource, "v0.5.0", "v1alpha2")),
)

var _ = cases("operator-chart-url",
	fires("URL", warning, "IstioOperator istio-system/i",
		istio(snapshot.IstioOperators.Resource, "istio-system/i",
			"{installPackagePath: 'https://example.com/istio.tar.gz'}")),
	misses("folder", istio(snapshot.IstioOperators.Resource, "istio-system/i", "{installPackagePath: /charts/http}")),
)
