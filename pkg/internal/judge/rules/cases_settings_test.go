package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"

const (
	theOverlay = "Overlay " + newRev
	oldMesh    = "ConfigMap istio-system/istio-" + oldRev
	oldIstiod  = "Deployment istio-system/istiod-" + oldRev
	spanFlag   = "PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY"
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

var _ = cases("masked-change-surfaces",
	ruleCase{
		name: "on istiod", scenario: scenario{from: "1.30.0", given: istiodEnv(spanFlag, "false")}, want: warning,
		objects: oldIstiod, says: spanFlag,
	},
	ruleCase{
		name: "at its default", scenario: scenario{from: "1.30.0", given: istiodEnv(spanFlag, "True")}, want: note,
		objects: oldIstiod,
	},
	ruleCase{name: "in the overlay", want: warning, objects: theOverlay,
		scenario: scenario{
			from:    "1.30.0",
			overlay: "spec: {components: {pilot: {k8s: {env: [{name: " + spanFlag + ", value: 'false'}]}}}}",
		}},
	ruleCase{name: "on a proxy", want: warning, objects: "Deployment shop/web",
		scenario: scenario{
			from: "1.27.0", to: "1.28.0", given: proxyConfig("proxyMetadata: {METRIC_ROTATION_INTERVAL: 1h}"),
		}},
	ruleCase{
		name: "in a ProxyConfig", want: note, objects: "ProxyConfig shop/p",
		scenario: scenario{from: "1.27.0", to: "1.28.0", given: manifests(
			config("networking.istio.io/v1beta1", "ProxyConfig", "p", "",
				"{environmentVariables: {METRIC_GRACEFUL_DELETION_INTERVAL: 300s}}"))},
	},
	ruleCase{name: "deleted before today", scenario: given(istiodEnv(spanFlag, "false"))},
)

var _ = cases("mesh-field-dead",
	ruleCase{
		name: "removed", scenario: given(meshConfig("disablePolicyChecks: false")), want: warning, objects: oldMesh,
		says: "AuthorizationPolicy",
	},
	ruleCase{
		name: "snake case", scenario: scenario{overlay: "meshConfig: {sds_uds_path: x}"}, want: warning,
		objects: theOverlay, says: "sdsUdsPath",
	},
	ruleCase{
		name: "in a list", scenario: given(meshConfig("extensionProviders: [{name: a}, {name: b, opencensus: {}}]")),
		want: warning, objects: oldMesh,
	},
	ruleCase{
		name: "in an annotation", scenario: given(proxyConfig("connectTimeout: 1s")), want: warning,
		objects: "Deployment shop/web",
	},
	ruleCase{
		name:     "strict istioctl",
		scenario: scenario{from: "1.22.0", to: "1.23.0", overlay: "spec: {meshConfig: {sdsUdsPath: x}}"}, want: blocker,
		objects: theOverlay,
	},
	ruleCase{
		name:     "Helm is not strict",
		scenario: scenario{from: "1.22.0", to: "1.23.0", overlay: "meshConfig: {sdsUdsPath: x}"}, want: warning,
		objects: theOverlay,
	},
	ruleCase{
		name: "not dead yet",
		scenario: scenario{
			from: "1.15.0", to: "1.16.0", given: meshConfig("defaultConfig: {parentShutdownDuration: 1m}"),
		},
	},
	ruleCase{name: "old but valid", scenario: given(meshConfig(
		"{connectTimeout: 1s, enableAutoMtls: true, certificates: [], " +
			"defaultConfig: {tracing: {zipkin: {address: z}, datadog: {}}}}"))},
)

var _ = cases("protocol-detection-timeout",
	ruleCase{
		name: "set", scenario: given(meshConfig("protocolDetectionTimeout: 100ms")), want: warning, objects: oldMesh,
	},
	ruleCase{
		name: "on the installed target", want: warning, objects: "ConfigMap istio-system/istio-" + newRev,
		scenario: given(func(b builder) {
			configKey("istio-"+newRev, "mesh", "protocol_detection_timeout: 5s")(b.Revision(newRev,
				meshtest.NewVersion))
		}),
	},
	ruleCase{name: "zero", scenario: given(meshConfig("protocolDetectionTimeout: 0s"))},
)
