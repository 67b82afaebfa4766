package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

var _ = cases("cluster-stat-delimiter",
	fires("stat name", warning, oldMesh, meshConfig("outboundClusterStatName: '%SERVICE%'")),
	fires("matcher", warning, "Deployment shop/web",
		proxyConfig("proxyStatsMatcher: {inclusionRegexps: ['.*upstream_rq_retry.*']}")),
	fires("annotation", warning, "Deployment shop/web",
		webAnnotated("sidecar.istio.io/statsInclusionPrefixes=cluster.outbound")),
	misses("other stats", proxyConfig("proxyStatsMatcher: {inclusionPrefixes: [cluster_manager, listener]}")),
)

var _ = cases("stackdriver-removed",
	fires("default provider", warning, oldMesh, meshConfig("defaultProviders: {metrics: [prometheus, stackdriver]}")),
	fires("renamed provider", warning, "Telemetry shop/t",
		meshConfig("extensionProviders: [{name: sd, stackdriver: {}}]"),
		istio(snapshot.Telemetries.Resource, "shop/t", "{accessLogging: [{providers: [{name: sd}]}]}")),
	fires("tracer", warning, "Deployment shop/web", proxyConfig("tracing: {stackdriver: {}}")),
	fires("values", warning, theOverlay).overlaid("telemetry: {v2: {stackdriver: {enabled: true}}}"),
	misses("defined but unused", meshConfig("extensionProviders: [{name: sd, stackdriver: {}}]")),
)

var _ = cases("opencensus-provider-removed",
	fires("defined", warning, oldMesh, meshConfig("extensionProviders: [{name: a, opencensus: {port: 1}}]")),
	misses("OpenTelemetry", meshConfig("extensionProviders: [{name: opencensus, opentelemetry: {port: 1}}]")),
)

var (
	capturesDNS = meshConfig("defaultConfig: {proxyMetadata: {ISTIO_META_DNS_CAPTURE: 'true'}}")
	kubeDNS     = manifests("{apiVersion: v1, kind: Service, metadata: {namespace: kube-system, name: kube-dns}, " +
		"spec: {clusterIP: 10.96.0.10}}")
)

const excludeOutbound = "traffic.sidecar.istio.io/excludeOutbound"

var _ = cases("dns-honours-exclusions",
	fires("port", warning, "Deployment shop/web", capturesDNS, webAnnotated(excludeOutbound+"Ports=80, 53")),
	fires("range", warning, "Deployment shop/web", capturesDNS, kubeDNS,
		webAnnotated(excludeOutbound+"IPRanges=10.96.0.0/12")),
	fires("by ProxyConfig", warning, "Deployment shop/web", webAnnotated(excludeOutbound+"Ports=53"),
		istio(snapshot.ProxyConfigs.Resource, "shop/p", "{environmentVariables: {ISTIO_META_DNS_CAPTURE: 'true'}}")),
	misses("others excluded", capturesDNS, kubeDNS,
		webAnnotated(excludeOutbound+"Ports=5353", excludeOutbound+"IPRanges=10.0.0.0/16")),
	misses("capture off for the pod", capturesDNS,
		webAnnotated(excludeOutbound+"Ports=53",
			"proxy.istio.io/config=proxyMetadata: {ISTIO_META_DNS_CAPTURE: 'false'}")),
	misses("no capture", webAnnotated(excludeOutbound+"Ports=53")),
)

var _ = cases("external-sds-flag",
	fires("set", warning, "Deployment shop/web", proxyConfig("proxyMetadata: {USE_EXTERNAL_WORKLOAD_SDS: 'true'}")),
	misses("off", proxyConfig("proxyMetadata: {USE_EXTERNAL_WORKLOAD_SDS: 'false'}")),
)
