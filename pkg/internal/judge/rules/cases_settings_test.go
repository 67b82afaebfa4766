package rules

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	theOverlay = "Overlay " + newRev
	oldMesh    = "ConfigMap istio-system/istio-" + oldRev
	oldIstiod  = "Deployment istio-system/istiod-" + oldRev
	spanFlag   = "PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY"
	// statsFlag is deleted in 1.27, and has no rule of its own.
	statsFlag = "ENABLE_DEFERRED_STATS_CREATION"
)

var liveProfile = configKey("values-"+oldRev, "original-values", `{"compatibilityVersion": "1.24"}`)

func proxyConfig(text string) func(builder) {
	return func(b builder) { b.Deployment("shop", "web", meshtest.PodAnnotations("proxy.istio.io/config="+text)) }
}

var _ = cases("compat-profile-gone",
	ruleCase{
		name: "in the overlay", scenario: scenario{overlay: `spec: {compatibilityVersion: "1.24"}`}, want: blocker,
		objects: theOverlay,
	},
	ruleCase{
		name: "in the live values", scenario: given(liveProfile), want: blocker,
		objects: "ConfigMap istio-system/values-" + oldRev,
	},
	ruleCase{
		name: "unquoted", scenario: scenario{overlay: `compatibilityVersion: 1.30`}, want: blocker, objects: theOverlay,
		says: `"1.30" in quotes`,
	},
	ruleCase{
		name: "unconfirmed", scenario: scenario{overlay: `compatibilityVersion: "1.31"`}, want: warning,
		objects: theOverlay,
	},
	ruleCase{name: "still shipped", scenario: scenario{overlay: `spec: {values: {compatibilityVersion: "1.25"}}`}},
	ruleCase{name: "dropped by the overlay", scenario: scenario{overlay: "spec: {}", given: liveProfile}},
)

// flagCase sets a variable of istiod, and upgrades to the minor that deletes it.
func flagCase(minor int, flag, value string, want api.Severity, says string) ruleCase {
	return fires(flag+"="+value, want, oldIstiod, istiodEnv(flag, value)).saying(says).
		across(fmt.Sprintf("1.%d.0", minor-1), fmt.Sprintf("1.%d.0", minor))
}

const ambientControllers = "PILOT_ENABLE_AMBIENT_CONTROLLERS"

var _ = cases("masked-change-surfaces",
	flagCase(27, statsFlag, "false", warning, "what it has turned off comes on"),
	flagCase(27, statsFlag, "True", note, "nothing changes"),
	fires("in the overlay", warning, theOverlay).across("1.26.0", "1.27.0").
		overlaid("spec: {components: {pilot: {k8s: {env: [{name: "+statsFlag+", value: 'false'}]}}}}"),
	fires("on a proxy", warning, "Deployment shop/web", proxyConfig("proxyMetadata: {"+statsFlag+": 'false'}")).
		across("1.26.0", "1.27.0"),
	ruleCase{
		name: "in a ProxyConfig", want: note, objects: "ProxyConfig shop/p",
		scenario: scenario{from: "1.27.0", to: "1.28.0", given: manifests(
			config("networking.istio.io/v1beta1", "ProxyConfig", "p", "",
				"{environmentVariables: {METRIC_GRACEFUL_DELETION_INTERVAL: 300s}}"))},
	},
	ruleCase{name: "deleted before today", scenario: given(istiodEnv(spanFlag, "false"))},

	flagCase(19, "PILOT_USE_ENDPOINT_SLICE", "false", warning, "comes on"),
	flagCase(19, "PILOT_USE_ENDPOINT_SLICE", "true", note, "nothing changes"),
	flagCase(17, "TELEMETRY_USE_NATIVE_STATS", "false", warning, "comes on"),
	flagCase(17, "TELEMETRY_USE_NATIVE_STATS", "true", note, "nothing changes"),
	flagCase(25, "PROXY_XDS_DEBUG_VIA_AGENT", "true", warning, "has turned on ends"),
	flagCase(25, "PROXY_XDS_DEBUG_VIA_AGENT", "false", note, "nothing changes"),
	flagCase(18, "ISTIO_GATEWAY_STRIP_HOST_PORT", "true", warning, "has turned on ends"),
	flagCase(19, "PILOT_INBOUND_PROTOCOL_DETECTION_TIMEOUT", "1s", warning, "as if it were 0s"),
	flagCase(27, "PILOT_STATUS_QPS", "7", note, "nothing changes"),
	flagCase(22, ambientControllers, "true", warning, "Set PILOT_ENABLE_AMBIENT to the same value"),
	flagCase(22, ambientControllers, "true", note, "PILOT_ENABLE_AMBIENT takes its place").
		overlaid("pilot: {env: {PILOT_ENABLE_AMBIENT: true}}"),
	flagCase(22, ambientControllers, "true", note, "takes its place").overlaid("spec: {profile: ambient}"),

	// A rule of its own reports each of these.
	flagCase(31, spanFlag, "false", "", ""),
	flagCase(28, "METRIC_ROTATION_INTERVAL", "1h", "", ""),
	flagCase(27, "ENABLE_INBOUND_RETRY_POLICY", "false", "", ""),
	flagCase(19, "ISTIO_DEFAULT_REQUEST_TIMEOUT", "5s", "", ""),
	flagCase(19, "SPIFFE_BUNDLE_ENDPOINTS", "a|b", "", ""),
)

var _ = cases("mesh-field-dead",
	fires("removed long ago", note, oldMesh, meshConfig("disablePolicyChecks: false")).saying("AuthorizationPolicy"),
	fires("snake case", note, theOverlay).overlaid("meshConfig: {sds_uds_path: x}").saying("sdsUdsPath"),
	fires("in a list", note, oldMesh, meshConfig("extensionProviders: [{name: a}, {name: b, opencensus: {}}]")),
	fires("in an annotation", note, "Deployment shop/web", proxyConfig("connectTimeout: 1s")),
	fires("removed by this upgrade", warning, "Deployment shop/web", proxyConfig("parentShutdownDuration: 1m")).
		across("1.16.0", "1.17.0").saying("terminationDrainDuration"),
	fires("only deprecated", note, oldMesh, meshConfig("defaultConfig: {extraStatTags: [a]}")).
		across("1.20.0", "1.21.0").saying("still works"),
	misses("left to its own rule", meshConfig("extensionProviders: [{name: b, opencensus: {}}]")).
		across("1.22.0", "1.23.0"),
	fires("strict istioctl", blocker, theOverlay).across("1.22.0", "1.23.0").
		overlaid("spec: {meshConfig: {sdsUdsPath: x}}"),
	fires("Helm is not strict", note, theOverlay).across("1.22.0", "1.23.0").overlaid("meshConfig: {sdsUdsPath: x}"),
	misses("not dead yet", meshConfig("defaultConfig: {parentShutdownDuration: 1m}")).across("1.15.0", "1.16.0"),
	misses("old but valid", meshConfig("{connectTimeout: 1s, enableAutoMtls: true, certificates: [], "+
		"defaultConfig: {tracing: {zipkin: {address: z}, datadog: {}}}}")),
)

var _ = cases("protocol-detection-timeout",
	ruleCase{
		name: "set", scenario: given(meshConfig("protocolDetectionTimeout: 100ms")), want: note, objects: oldMesh,
	},
	ruleCase{
		name: "on the installed target", want: note, objects: "ConfigMap istio-system/istio-" + newRev,
		scenario: given(func(b builder) {
			configKey("istio-"+newRev, "mesh", "protocol_detection_timeout: 5s")(b.Revision(newRev,
				meshtest.NewVersion))
		}),
	},
	ruleCase{name: "zero", scenario: given(meshConfig("protocolDetectionTimeout: 0s"))},
)
