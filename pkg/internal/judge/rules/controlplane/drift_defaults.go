package controlplane

import (
	"slices"
	"strings"
)

// A setting's key is its path under one of these.
const (
	inMesh     = "meshConfig."
	inValues   = "values."
	inEnv      = "istiod variable "
	inArgs     = "istiod flag "
	inNetworks = inValues + "global.meshNetworks."
	inProvider = inMesh + "extensionProviders."
	inMetadata = inMesh + "defaultConfig.proxyMetadata."
	cniEnabled = inValues + "pilot.cni.enabled"
)

// comparedValues are the install values that shape what the injector does.
var comparedValues = []string{
	"global.proxy", "global.proxy_init", "global.waypoint", "global.imagePullSecrets", "global.imagePullPolicy",
	"global.network",
	"global.multiCluster.clusterName", "global.caAddress", "global.caName", "global.pilotCertProvider",
	"global.mountMtlsCerts",
	"global.sds", "global.nativeNftables", "sidecarInjectorWebhook", "pilot.cni.enabled",
}

// chartDefaults are the values that Istio or its charts give a setting, in any release, when nobody asks.
var chartDefaults = map[string][]string{
	inMesh + "trustDomain":                        {"cluster.local"},
	inMesh + "enablePrometheusMerge":              {"true"},
	inMesh + "enableAutoMtls":                     {"true"},
	inMesh + "enableTracing":                      {"true"},
	inMesh + "localityLbSetting.enabled":          {"true"},
	inMesh + "accessLogEncoding":                  {"TEXT"},
	inMesh + "connectTimeout":                     {"10s"},
	inMesh + "outboundTrafficPolicy.mode":         {"ALLOW_ANY"},
	inMesh + "defaultProviders.metrics":           {`"prometheus"`},
	inMesh + "dnsRefreshRate":                     {"1m0s"},
	inMesh + "proxyListenPort":                    {"15001"},
	inMesh + "proxyInboundListenPort":             {"15006"},
	inMesh + "ingressClass":                       {"istio"},
	inMesh + "ingressService":                     {"istio-ingressgateway"},
	inMesh + "ingressControllerMode":              {"STRICT"},
	inMesh + "inboundTrafficPolicy.mode":          {"PASSTHROUGH"},
	inMesh + "defaultServiceExportTo":             {`"*"`},
	inMesh + "defaultVirtualServiceExportTo":      {`"*"`},
	inMesh + "defaultDestinationRuleExportTo":     {`"*"`},
	inValues + "global.pilotCertProvider":         {"istiod"},
	inValues + "global.sds.token.aud":             {"istio-ca"},
	inValues + "global.proxy.autoInject":          {"enabled"},
	inValues + "global.proxy.clusterDomain":       {"cluster.local"},
	inValues + "global.proxy.componentLogLevel":   {"misc:error"},
	inValues + "global.proxy.logLevel":            {"warning"},
	inValues + "global.proxy.image":               {"proxyv2"},
	inValues + "global.proxy_init.image":          {"proxyv2"},
	inValues + "global.proxy.includeIPRanges":     {"*"},
	inValues + "global.proxy.includeInboundPorts": {"*"},
	inValues + "global.proxy.statusPort":          {"15020"},
	inValues + "global.proxy.tracer":              {"none", "zipkin"},

	inMesh + "defaultConfig.drainDuration":            {"45s"},
	inMesh + "defaultConfig.terminationDrainDuration": {"5s"},
	inMesh + "defaultConfig.proxyAdminPort":           {"15000"},
	inMesh + "defaultConfig.statusPort":               {"15020"},
	inMesh + "defaultConfig.statNameLength":           {"189"},
	inMesh + "defaultConfig.controlPlaneAuthPolicy":   {"MUTUAL_TLS"},
	inMesh + "defaultConfig.serviceCluster":           {"istio-proxy"},
	inMesh + "defaultConfig.configPath":               {"./etc/istio/proxy"},
	inMesh + "defaultConfig.binaryPath":               {"/usr/local/bin/envoy"},

	inValues + "global.proxy.readinessFailureThreshold":     {"4", "30"},
	inValues + "global.proxy.readinessInitialDelaySeconds":  {"0", "1"},
	inValues + "global.proxy.readinessPeriodSeconds":        {"15", "2"},
	inValues + "global.proxy.startupProbe.enabled":          {"true"},
	inValues + "global.proxy.startupProbe.failureThreshold": {"600"},
	inValues + "sidecarInjectorWebhook.rewriteAppHTTPProbe": {"true"},
	inValues + "sidecarInjectorWebhook.reinvocationPolicy":  {"Never"},

	inValues + "sidecarInjectorWebhook.objectSelector.enabled":    {"true"},
	inValues + "sidecarInjectorWebhook.objectSelector.autoInject": {"true"},

	inEnv + "JWT_POLICY":                                  {"third-party-jwt"},
	inEnv + "PILOT_TRACE_SAMPLING":                        {"1"},
	inEnv + "PILOT_ENABLE_ANALYSIS":                       {"false"},
	inEnv + "PILOT_ENABLE_PROTOCOL_SNIFFING_FOR_INBOUND":  {"true"},
	inEnv + "PILOT_ENABLE_PROTOCOL_SNIFFING_FOR_OUTBOUND": {"true"},
	inEnv + "PILOT_CERT_PROVIDER":                         {"istiod"},
	inEnv + "CLUSTER_ID":                                  {"Kubernetes"},
	inEnv + "ENABLE_CA_SERVER":                            {"true"},
}

// builtInProviders are in every mesh config, unless it gives one of that name.
var builtInProviders = flatSettings{
	inProvider + "prometheus":  `{"name":"prometheus","prometheus":{}}`,
	inProvider + "stackdriver": `{"name":"stackdriver","stackdriver":{}}`,
	inProvider + "envoy":       `{"envoyFileAccessLog":{"path":"/dev/stdout"},"name":"envoy"}`,
}

// defaultResources are the same for proxies, their init containers and waypoints.
var defaultResources = map[string][]string{
	"limits.cpu": {"2000m", "2"}, "limits.memory": {"1024Mi", "1Gi"}, "requests.cpu": {"100m", "10m"},
	"requests.memory": {"128Mi", "10Mi"},
}

// ownedByChart are settings that follow the revision's name, its image or its pod.
var ownedByChart = []string{
	inMesh + "defaultConfig.discoveryAddress", inMesh + "defaultConfig.image.imageType",
	inValues + "global.proxy.variant",
	inEnv + "REVISION", inEnv + "POD_NAME", inEnv + "POD_NAMESPACE", inEnv + "SERVICE_ACCOUNT", inEnv + "KUBECONFIG",
	inEnv + "GOMAXPROCS", inEnv + "GOMEMLIMIT", inEnv + "ISTIOD_ADDR", inEnv + "PLATFORM",
	inArgs + "--monitoringAddr", inArgs + "--log_output_level", inArgs + "--log_as_json", inArgs + "--domain",
	inArgs + "--keepaliveMaxServerConnectionAge", inArgs + "--cniNamespace",
}

// renderedFrom names the value from which the chart makes a setting. Values under pilot also count without that prefix.
var renderedFrom = map[string]string{
	inMesh + "defaultConfig.meshId":   "global.meshID",
	inEnv + "PILOT_CERT_PROVIDER":     "global.pilotCertProvider",
	inEnv + "JWT_POLICY":              "global.jwtPolicy",
	inEnv + "PILOT_TRACE_SAMPLING":    "pilot.traceSampling",
	inEnv + "PILOT_ENABLE_ANALYSIS":   "global.istiod.enableAnalysis",
	inEnv + "CLUSTER_ID":              "global.multiCluster.clusterName",
	inEnv + "EXTERNAL_ISTIOD":         "global.externalIstiod",
	inEnv + "PILOT_CA_CERT_CONFIGMAP": "global.trustBundleName",
	inEnv + "PILOT_CRL_CONFIGMAP":     "pilot.crlConfigMapName",

	inEnv + "PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS": "pilot.taint.enabled",
}

// impliedBy lists, for a value, the settings that the chart adds in some form once it is set.
var impliedBy = map[string][]string{
	"global.proxy.tracer": {
		inMesh + "defaultConfig.tracing.zipkin", inMesh + "defaultConfig.tracing.datadog",
	},
	"telemetry.v2.stackdriver.enabled": {inMesh + "defaultProviders"},
	"pilot.taint.enabled":              {inEnv + "PILOT_NODE_UNTAINT_CONTROLLERS_TAINT_NAME"},
	"pilot.env.COMPLIANCE_POLICY":      {inEnv + "GODEBUG"},
	"pilot.trustedZtunnelNamespace":    {inEnv + "CA_TRUSTED_NODE_ACCOUNTS"},
	"pilot.trustedZtunnelName":         {inEnv + "CA_TRUSTED_NODE_ACCOUNTS"},
}

var (
	ambientProfile = []string{
		inMetadata + "ISTIO_META_ENABLE_HBONE", inMesh + "serviceScopeConfigs", inEnv + "PILOT_ENABLE_AMBIENT",
		inEnv + "CA_TRUSTED_NODE_ACCOUNTS",
		inEnv + "PILOT_ENABLE_HBONE", inEnv + "PILOT_ENABLE_AMBIENT_CONTROLLERS", inEnv + "ENABLE_AUTO_SNI",
		inEnv + "VERIFY_CERTIFICATE_AT_CLIENT", cniEnabled,
	}
	openShiftProfile = []string{inEnv + "CA_TRUSTED_NODE_ACCOUNTS", cniEnabled}
)

// suppliedBy lists the settings that a built-in profile or platform has, or once had.
var suppliedBy = map[string][]string{
	"ambient":           ambientProfile,
	"openshift":         openShiftProfile,
	"openshift-ambient": ambientProfile,
	"preview": {
		inMetadata + "ISTIO_META_DNS_CAPTURE", inMetadata + "ISTIO_META_DNS_AUTO_ALLOCATE",
		inMetadata + "BOOTSTRAP_XDS_AGENT",
	},
	"demo": {
		inMesh + "accessLogFile", inProvider + "otel", inProvider + "otel-tracing", inProvider + "skywalking",
		inProvider + "jaeger",
		inValues + "global.proxy.resources.requests", inValues + "global.waypoint.resources.requests",
		inEnv + "PILOT_TRACE_SAMPLING",
	},
}

// under reports whether a key is one of the given ones, or lies below it.
func under(key string, parents ...string) bool {
	return slices.ContainsFunc(parents, func(parent string) bool {
		return key == parent || strings.HasPrefix(key, parent+".")
	})
}

func isChartDefault(key, value, istioNamespace string) bool {
	if _, resource, found := strings.Cut(key, ".resources."); found && strings.HasPrefix(key, inValues) {
		return slices.ContainsFunc(defaultResources[resource], func(text string) bool {
			return canonical(text) == value
		})
	}
	switch key {
	case inMesh + "rootNamespace":
		return value == istioNamespace
	case inMesh + "defaultConfig.tracing.zipkin.address":
		return value == "zipkin."+istioNamespace+":9411"
	case inEnv + "CA_TRUSTED_NODE_ACCOUNTS":
		return value == istioNamespace+"/ztunnel"
	}
	return slices.Contains(chartDefaults[key], value) || builtInProviders[key] == value
}
