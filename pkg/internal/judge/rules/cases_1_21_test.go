package rules

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const legacyGatewayNameLabel = "istio.io/gateway-name"

func originates(host, tls string) func(builder) {
	return istio(snapshot.DestinationRules.Resource, "shop/d",
		"{host: '"+host+"', subsets: [{name: a, trafficPolicy: {portLevelSettings: [{tls: {"+tls+"}}]}}]}")
}

func agedHost(name, year, spec string) func(builder) {
	return manifests(fmt.Sprintf("{apiVersion: networking.istio.io/v1, kind: VirtualService, "+
		"metadata: {namespace: shop, name: %s, creationTimestamp: '%s-01-01T00:00:00Z'}, spec: %s}", name, year, spec))
}

func storedInstall(name, spec string) func(builder) {
	return istio(snapshot.IstioOperators.Resource, system+"/"+name, spec)
}

func statsFilter(config string) func(builder) {
	return manifests("{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, " +
		"metadata: {namespace: istio-system, name: stats-filter-1.20, labels: {istio.io/rev: " +
		oldRev + "}}, spec: {configPatches: [{patch: {value: " + config + "}}]}}")
}

func patching(patch string) func(builder) {
	return istio(snapshot.EnvoyFilters.Resource, "shop/f", "{configPatches: ["+patch+"]}")
}

var bootstrapAgent = proxyConfig("proxyMetadata: {BOOTSTRAP_XDS_AGENT: 'true'}")

var _ = cases("verify-cert-at-client",
	fires("public", warning, "DestinationRule shop/d", originates("x.org", "mode: SIMPLE")),
	fires("in the cluster", blocker, "DestinationRule shop/d",
		originates("api.payments.svc.cluster.local", "mode: MUTUAL")),
	fires("alias of a public host", warning, "DestinationRule shop/d", dbAlias, originates("db", "mode: SIMPLE")),
	misses("with a CA", originates("x.org", "mode: SIMPLE, caCertificates: /ca")),
	misses("with a credential", originates("x.org", "mode: MUTUAL, credentialName: c")),
	misses("unchecked", originates("x.org", "mode: SIMPLE, insecureSkipVerify: true")),
)

var _ = cases("auto-sni",
	fires("no sni", warning, "DestinationRule shop/d", originates("x.org", "mode: SIMPLE")),
	misses("sni", originates("x.org", "mode: SIMPLE, sni: x.org")),
	misses("mesh TLS", originates("web", "mode: ISTIO_MUTUAL")),
)

var broadHost = agedHost("a", "2021", "{hosts: ['*.org']}")

var _ = cases("wildcard-host-precedence",
	fires("broader is older", warning, "VirtualService shop/a, VirtualService shop/b", broadHost,
		agedHost("b", "2022", "{hosts: ['*.x.org']}")),
	misses("broader is newer", broadHost, agedHost("b", "2020", "{hosts: [x.org]}")),
	misses("same host", broadHost, agedHost("b", "2022", "{hosts: ['*.org']}")),
	misses("other gateway", broadHost, agedHost("b", "2022", "{hosts: [x.org], gateways: [edge]}")),
	misses("backported", broadHost, agedHost("b", "2022", "{hosts: [x.org]}")).across("1.20.2", "1.21.0"),
	misses("gateways always took the narrower", agedHost("a", "2020", "{hosts: ['*.org'], gateways: [edge]}"),
		agedHost("b", "2022", "{hosts: [x.org], gateways: [edge]}")),
)

var _ = cases("telemetry-config-override",
	fires("overlay", warning, "Overlay "+newRev).overlaid("telemetry: {v2: {stackdriver: {disableOutbound: true}}}"),
	fires("operator", warning, "IstioOperator istio-system/i",
		storedInstall("i", "{values: {telemetry: {v2: {prometheus: {configOverride: {gateway: {debug: true}}}}}}}")),
	fires("rendered", warning, "EnvoyFilter istio-system/stats-filter-1.20",
		statsFilter("{metrics: [{tags_to_remove: [a]}]}")),
	misses("chart defaults", statsFilter("{disable_host_header_fallback: true}"),
		storedInstall("i",
			"{values: {telemetry: {v2: {prometheus: {configOverride: {gateway: {}}}, "+
				"stackdriver: {disableOutbound: false}}}}}")),
)

var _ = cases("jwt-metadata-key",
	fires("filter", warning, "EnvoyFilter shop/f", patching("{patch: {value: {key: istio_authn}}}")),
	fires("plugin", warning, "WasmPlugin shop/w",
		istio(snapshot.WasmPlugins.Resource, "shop/w", "{pluginConfig: {key: istio_authn}}")),
	fires("log format", warning, oldMesh, meshConfig("accessLogFormat: '%DYNAMIC_METADATA(istio_authn)%'")),
	misses("new key", patching("{patch: {value: {key: envoy.filters.http.jwt_authn}}}")),
)

var _ = cases("bootstrap-patches",
	fires("in use", blocker, "Deployment shop/web, EnvoyFilter shop/f", bootstrapAgent,
		patching("{applyTo: BOOTSTRAP}")),
	misses("never applied", patching("{applyTo: BOOTSTRAP}")),
	misses("other patch", bootstrapAgent, patching("{applyTo: CLUSTER}")),
)

var _ = cases("inbound-passthrough-flag",
	fires("off", blocker, oldIstiod, istiodEnv(inboundPassthroughFlag, "false")),
	misses("on", istiodEnv(inboundPassthroughFlag, "true")),
)

var _ = cases("installed-state-gone",
	fires("saved", note, "IstioOperator istio-system/installed-state-a", storedInstall("installed-state-a", "{}")),
	misses("the user's", storedInstall("mine", "{}")),
)

var _ = cases("ambient-in-pod-capture",
	fires("in use", warning, "DaemonSet istio-system/ztunnel", ambient("1.20.0")),
	misses("nothing enrolled", func(b builder) { b.NodeAgents(oldRev, "1.20.0") }),
)

const byOldName = "{matchLabels: {istio.io/gateway-name: edge}}"

func edgeGateway(b builder) { b.KubeGateway("shop", "edge") }

func edgeKeepsLabel(b builder) {
	meshtest.Edit(b, snapshot.Deployments, "shop", "edge-istio", func(d *appsv1.Deployment) {
		d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{legacyGatewayNameLabel: "edge"}}
	})
}

func edgePolicy(namespace string) func(builder) {
	return istio(snapshot.AuthorizationPolicies.Resource, namespace+"/p", "{selector: "+byOldName+"}")
}

var _ = cases("gateway-name-label",
	fires("policy", note, "AuthorizationPolicy shop/p", edgeGateway, edgePolicy("shop")),
	misses("the removal is crossed too", edgeGateway, edgePolicy("shop")).across("1.20.0", "1.24.0"),
	misses("no gateway", edgePolicy("shop")),
)

var _ = cases("gateway-name-label-removed",
	fires("root policy", blocker, "AuthorizationPolicy istio-system/p", edgeGateway, edgePolicy(system)),
	fires("other kinds", blocker,
		"DestinationRule shop/d, EnvoyFilter shop/f, PodDisruptionBudget shop/b, Service shop/s, "+
			"NetworkPolicy stock/np", edgeGateway,
		istio(snapshot.DestinationRules.Resource, "shop/d", "{workloadSelector: "+byOldName+"}"),
		istio(snapshot.EnvoyFilters.Resource, "shop/f", "{workloadSelector: {labels: {istio.io/gateway-name: edge}}}"),
		istio(snapshot.NetworkPolicies.Resource, "stock/np",
			"{ingress: [{from: [{namespaceSelector: {}, podSelector: "+byOldName+"}]}]}"),
		istio(snapshot.DisruptionBudgets.Resource, "shop/b",
			"{selector: {matchExpressions: [{key: istio.io/gateway-name, operator: Exists}]}}"),
		manifests("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: s}, "+
			"spec: {selector: {istio.io/gateway-name: edge}}}")),
	fires("label kept", warning, "AuthorizationPolicy shop/p", edgeGateway, edgeKeepsLabel, edgePolicy("shop")).
		across("1.23.0", "1.24.3"),
	fires("early patch", blocker, "Deployment shop/edge-istio", edgeGateway, edgeKeepsLabel),
	misses("other namespace", edgeGateway, edgePolicy("stock")),
	misses("istiod's Service", edgeGateway,
		manifests("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: s, "+
			"labels: {gateway.istio.io/managed: x}}, spec: {selector: {istio.io/gateway-name: edge}}}")),
)
