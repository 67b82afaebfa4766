package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

const (
	ztunnelSetRef = "DaemonSet istio-system/ztunnel"
	cniSetRef     = "DaemonSet istio-system/istio-cni-node"
)

func ztunnelOfRelease(release string) func(builder) {
	return func(b builder) {
		ambient("1.24.0")(b)
		inHelmRelease(snapshot.DaemonSets, system, "ztunnel", release)(b)
	}
}

var _ = cases("ambient-dns-capture",
	fires("off today", warning, ztunnelSetRef, ambient("1.24.0", "AMBIENT_DNS_CAPTURE=false")),
	fires("kept off", note, ztunnelSetRef, ambient("1.24.0")).overlaid("cni: {ambient: {dnsCapture: false}}"),
	fires("held back", note, ztunnelSetRef, ambient("1.24.0")).overlaid(`compatibilityVersion: "1.24"`),
	misses("on already", ambient("1.24.0", "AMBIENT_DNS_CAPTURE=true")),
)

var _ = cases("ambient-reconcile-opt-in",
	fires("ambient", note, cniSetRef, ambient("1.24.0")),
	misses("chosen", ambient("1.24.0")).overlaid("cni: {ambient: {reconcileIptablesOnStartup: true}}"),
	ruleCase{name: "the target's default", scenario: scenario{from: "1.24.0", to: "1.29.0", given: ambient("1.24.0")}},
)

var _ = cases("opencensus-removed",
	fires("proxy config", warning, "Deployment shop/web", proxyConfig("tracing: {openCensusAgent: {address: a}}")),
	fires("value", warning, theOverlay).overlaid("global: {proxy: {tracer: openCensusAgent}}"),
	misses("another tracer", proxyConfig("tracing: {zipkin: {address: a}}"),
		values(`{"global": {"proxy": {"tracer": "zipkin"}}}`)),
)

var _ = cases("ztunnel-named-after-release",
	fires("other release name", blocker, ztunnelSetRef, ztunnelOfRelease("mesh")),
	fires("pinned", note, ztunnelSetRef, ztunnelOfRelease("mesh")).overlaid("ztunnel: {resourceName: ztunnel}"),
	misses("same name", ztunnelOfRelease("ztunnel")),
	misses("istioctl", ambient("1.24.0")),
	ruleCase{name: "past 1.25", scenario: scenario{from: "1.24.0", to: "1.26.0", given: ztunnelOfRelease("mesh")}},
)

var _ = cases("grafana-minimum",
	fires("old", note, toolRef, toolRunning("g", "grafana/grafana:7.1.5")),
	misses("new enough", toolRunning("g", "grafana/grafana:7.2.0")),
	misses("another product", toolRunning("g", "grafana/loki:2.9.0")),
)

var matchesInternal = istio(snapshot.VirtualServices.Resource, "shop/v",
	"{http: [{match: [{headers: {x-envoy-internal: {exact: 'true'}}}]}]}")

var _ = cases("internal-addresses-empty",
	fires("VirtualService", warning, "VirtualService shop/v", matchesInternal,
		istiodEnv("ENABLE_HCM_INTERNAL_NETWORKS", "false")),
	fires("HTTPRoute", warning, "HTTPRoute shop/r", func(b builder) { b.KubeGateway("shop", "edge") },
		istio(snapshot.HTTPRoutes.Resource, "shop/r",
			"{parentRefs: [{name: edge}], rules: [{matches: [{headers: [{name: X-Envoy-Internal, "+
				"value: 'true'}]}]}]}")),
	fires("networks listed", note, "VirtualService shop/v", matchesInternal,
		istiodEnv("ENABLE_HCM_INTERNAL_NETWORKS", "true")),
	fires("runtime switch", warning, "Deployment shop/web",
		proxyConfig("runtimeValues: {envoy.reloadable_features.explicit_internal_address_config: 'false'}")),
	misses("response header", filterWithValue("{response_headers_to_remove: [x-envoy-upstream-service-time]}")),
)

func entryResolving(spec string) func(builder) {
	return istio(snapshot.ServiceEntries.Resource, "shop/e", "{hosts: [x.test], "+spec+"}")
}

var webCapturesDNS = proxyConfig("proxyMetadata: {ISTIO_META_DNS_CAPTURE: 'true'}")

var _ = cases("ip-autoallocate-v2",
	fires("captured", warning, "ServiceEntry shop/e", webCapturesDNS, entryResolving("resolution: DNS")),
	fires("ambient", warning, "ServiceEntry shop/e", ambient("1.24.0"), entryResolving("resolution: DNS")),
	fires("old variable", warning, "Deployment shop/web",
		proxyConfig("proxyMetadata: {ISTIO_META_DNS_AUTO_ALLOCATE: 'true'}")),
	misses("not captured", entryResolving("resolution: DNS")),
	misses("has an address", webCapturesDNS, entryResolving("resolution: DNS, addresses: [192.0.2.1]")),
	misses("not resolved", webCapturesDNS, entryResolving("resolution: NONE")),
	misses("labelled", webCapturesDNS,
		manifests(`{apiVersion: networking.istio.io/v1, kind: ServiceEntry, spec: {hosts: [x.test], resolution: DNS},
  metadata: {namespace: shop, name: e, labels: {networking.istio.io/enable-autoallocate-ip: "false"}}}`)),
	misses("old variable off", proxyConfig("proxyMetadata: {ISTIO_META_DNS_AUTO_ALLOCATE: 'false'}")),
)

var _ = cases("kubevirt-annotation",
	fires("old name", note, "Deployment shop/web", webAnnotated("traffic.sidecar.istio.io/kubevirtInterfaces=net1")),
	misses("new name", webAnnotated("istio.io/reroute-virtual-interfaces=net1")),
)
