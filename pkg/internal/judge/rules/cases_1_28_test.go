package rules

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var inferenceOn = istiodEnv("ENABLE_GATEWAY_API_INFERENCE_EXTENSION", "true")

var _ = cases("inferencepool-v1",
	fires("alpha only", blocker, "InferencePool shop/llm", inferenceOn,
		istio(snapshot.AlphaInferencePools.Resource, "shop/llm", "{}")),
	fires("old port field", blocker, "InferencePool shop/llm", inferenceOn,
		istio(snapshot.InferencePools.Resource, "shop/llm", "{endpointPickerRef: {portNumber: 9002}}")).saying("9002"),
	misses("migrated", inferenceOn, istio(snapshot.AlphaInferencePools.Resource, "shop/llm", "{}"),
		istio(snapshot.InferencePools.Resource, "shop/llm", "{endpointPickerRef: {port: {number: 9002}}}")),
	misses("extension off", istio(snapshot.AlphaInferencePools.Resource, "shop/llm", "{}")),
)

var _ = cases("ztunnel-nack-passthrough",
	fires("unset", warning, "ServiceEntry shop/out", ambient("1.27.0"),
		istio(snapshot.ServiceEntries.Resource, "shop/out", "{hosts: [a.example.com]}")),
	misses("DNS", ambient("1.27.0"), istio(snapshot.ServiceEntries.Resource, "shop/out", "{resolution: DNS}")),
	misses("sidecars only", istio(snapshot.ServiceEntries.Resource, "shop/out", "{resolution: NONE}")),
)

var _ = cases("metric-rotation-removed",
	fires("istiod", warning, runningIstiod, istiodEnv("METRIC_ROTATION_INTERVAL", "10m")),
	fires("proxies", warning, runningMeshConfig,
		meshConfig("defaultConfig: {proxyMetadata: {METRIC_ROTATION_INTERVAL: 5m}}")),
	misses("the successor", webWith(meshtest.PodAnnotations("sidecar.istio.io/statsEvictionInterval=30s"))),
	misses("never on", istiodEnv("METRIC_ROTATION_INTERVAL", "0s"),
		istiodEnv("METRIC_GRACEFUL_DELETION_INTERVAL", "1m")),
)

var _ = cases("mirror-host-suffix",
	fires("VirtualService", warning, "VirtualService shop/web",
		istio(snapshot.VirtualServices.Resource, "shop/web", "{http: [{mirrors: [{destination: {host: a}}]}]}")),
	fires("HTTPRoute", warning, "HTTPRoute shop/web", serviceRoute("{filters: [{type: RequestMirror}]}")),
	misses("no mirror", serviceRoute("{filters: [{type: URLRewrite}]}"),
		istio(snapshot.VirtualServices.Resource, "shop/web", "{http: [{name: mirror}]}")),
)

func serviceRoute(rule string) func(builder) {
	return istio(snapshot.HTTPRoutes.Resource, "shop/web",
		"{parentRefs: [{kind: Service, name: web}], rules: ["+rule+"]}")
}

var _ = cases("gateway-upstream-span",
	fires("mesh default", note, runningMeshConfig, meshConfig("defaultProviders: {tracing: [otel]}")),
	fires("Telemetry", note, "Telemetry istio-system/all",
		istio(snapshot.Telemetries.Resource, "istio-system/all", "{tracing: [{providers: [{name: otel}]}]}")),
	misses("spans off",
		istio(snapshot.Telemetries.Resource, "istio-system/all", "{tracing: [{disableSpanReporting: true}]}")),
)

func httpsGatewayAs(account string, change func(*gatewayv1.Gateway)) func(builder) {
	return func(b builder) {
		meshtest.Edit(b.KubeGateway("shop", "edge"), snapshot.KubeGateways, "shop", "edge", func(g *gatewayv1.Gateway) {
			g.Spec.Listeners = []gatewayv1.Listener{{
				TLS: &gatewayv1.ListenerTLSConfig{CertificateRefs: []gatewayv1.SecretObjectReference{{Name: "cert"}}},
			}}
			if change != nil {
				change(g)
			}
		})
		meshtest.Edit(b, snapshot.Deployments, "shop", "edge-istio", func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.ServiceAccountName = account
		})
	}
}

var _ = cases("gateway-secret-service-account",
	fires("another account", blocker, "Gateway shop/edge", httpsGatewayAs("own", nil)),
	misses("the default", httpsGatewayAs("edge-istio", nil)),
	misses("annotated", httpsGatewayAs("own", func(g *gatewayv1.Gateway) {
		g.Annotations = map[string]string{"gateway.istio.io/service-account": "own"}
	})),
	misses("no certificate", httpsGatewayAs("own", func(g *gatewayv1.Gateway) { g.Spec.Listeners[0].TLS = nil })),
	misses("unmanaged", httpsGatewayAs("own", func(g *gatewayv1.Gateway) {
		g.Spec.Addresses = []gatewayv1.GatewaySpecAddress{{Type: ptr.To(gatewayv1.HostnameAddressType),
			Value: "edge.shop.svc"}}
	})),
)

var istiodBudget = istio(snapshot.DisruptionBudgets.Resource, system+"/istiod-"+oldRev, "{}")

var _ = cases("istiod-pdb-conditional",
	fires("one replica", note, "PodDisruptionBudget istio-system/istiod-"+oldRev, istiodBudget),
	misses("at least two", istiodBudget,
		istio(snapshot.Autoscalers.Resource, system+"/istiod-"+oldRev, "{minReplicas: 2}")),
	misses("no budget"),
)
