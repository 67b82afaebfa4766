package rules

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func customAuthzIn(namespace string) func(builder) {
	return istio(snapshot.AuthorizationPolicies.Resource, namespace+"/ext",
		"{action: CUSTOM, provider: {name: opa}, rules: [{}]}")
}

func ingressServing(protocol, tlsMode string) func(builder) {
	return istio(snapshot.IstioGateways.Resource, "shop/g",
		"{selector: {istio: ingressgateway}, servers: [{port: {number: 443, protocol: "+protocol+"}, tls: {mode: "+
			tlsMode+"}}]}")
}

var besideHTTP = atFilter("name: envoy.filters.network.http_connection_manager")

var _ = cases("filter-order",
	fires("inbound", warning, "EnvoyFilter shop/f",
		oneEnvoyPatch("NETWORK_FILTER", "INSERT_AFTER", "context: SIDECAR_INBOUND, "+atFilter("name: istio.stats"),
			"{}")),
	fires("first in any context", warning, "EnvoyFilter shop/f",
		oneEnvoyPatch("NETWORK_FILTER", "INSERT_FIRST", besideHTTP, "{}")),
	misses("HTTP chains only", oneEnvoyPatch("NETWORK_FILTER", "INSERT_BEFORE", besideHTTP, "{}")),
	misses("outbound", oneEnvoyPatch("NETWORK_FILTER", "INSERT_FIRST", "context: SIDECAR_OUTBOUND", "{}")),
	misses("merge", oneEnvoyPatch("NETWORK_FILTER", "MERGE", "context: GATEWAY", "{}")),
	misses("HTTP filter", oneEnvoyPatch("HTTP_FILTER", "INSERT_FIRST", "context: GATEWAY", "{}")),
	fires("CUSTOM on TLS", warning, "AuthorizationPolicy istio-system/ext", customAuthzIn(system),
		ingressServing("TLS", "SIMPLE")),
	fires("CUSTOM on passthrough", warning, "AuthorizationPolicy istio-system/ext", customAuthzIn(system),
		ingressServing("HTTPS", "PASSTHROUGH")),
	fires("CUSTOM on a TCP listener", warning, "AuthorizationPolicy shop/ext", customAuthzIn("shop"), deployedEdge,
		shopEdge("", "listeners: [{name: db, port: 5432, protocol: TCP}]")),
	misses("CUSTOM on HTTPS", customAuthzIn(system), ingressServing("HTTPS", "SIMPLE")),
	misses("CUSTOM on sidecars", customAuthzIn("shop"), ingressServing("TLS", "SIMPLE")),
)

const shopSidecars = "Deployment payments/api, Deployment shop/web, Deployment stock/db"

var _ = cases("sidecar-startup-probe",
	fires("old defaults", note, shopSidecars,
		values(`{"global": {"proxy": {"readinessPeriodSeconds": 2, "readinessFailureThreshold": 30}}}`)),
	fires("annotation", warning, "Deployment shop/web, Deployment payments/api, Deployment stock/db",
		webAnnotated("readiness.status.sidecar.istio.io/failureThreshold=900")),
	fires("values", warning, "Overlay "+newRev+", "+shopSidecars).
		overlaid("global: {proxy: {readinessFailureThreshold: 900}}"),
	fires("no status port", note, "Deployment payments/api, Deployment stock/db",
		webAnnotated("status.sidecar.istio.io/port=0")),
	fires("half an opt-out", note, "Overlay "+newRev).overlaid("global: {proxy: {startupProbe: {enabled: false}}}"),
	misses("opted out").overlaid("global: {proxy: {startupProbe: {enabled: false}, readinessPeriodSeconds: 2}}"),
	misses("probed already", func(b builder) {
		for _, pod := range snapshot.Pods.In(b.Snapshot()) {
			meshtest.Edit(b, snapshot.Pods, pod.Namespace, pod.Name, func(pod *corev1.Pod) {
				if pod.Namespace != system {
					mesh.Proxy(&pod.Spec).StartupProbe = &corev1.Probe{}
				}
			})
		}
	}),
)

var _ = cases("custom-network-filters-gone",
	fires("SNI verifier", blocker, "EnvoyFilter shop/f",
		oneEnvoyPatch("NETWORK_FILTER", "INSERT_FIRST", "", "{name: sni_verifier}")),
	misses("Envoy's SNI filter",
		oneEnvoyPatch("NETWORK_FILTER", "INSERT_FIRST", "", "{name: envoy.filters.network.sni_cluster}")),
)

var (
	inheritanceOn = istiodEnv("PILOT_ENABLE_DESTINATION_RULE_INHERITANCE", "true")
	parentRule    = istio(snapshot.DestinationRules.Resource, "shop/all",
		"{trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}")
)

var _ = cases("destinationrule-inheritance",
	fires("in use", blocker, "DestinationRule shop/all", inheritanceOn, parentRule),
	misses("flag off", parentRule),
	misses("nothing to inherit", inheritanceOn, istio(snapshot.DestinationRules.Resource, "shop/web", "{host: web}")),
)
