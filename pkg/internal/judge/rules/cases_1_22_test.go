package rules

import (
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func scopedTo(namespaces string) func(builder) {
	return meshConfig("discoverySelectors: [{matchLabels: {mesh: 'yes'}}, " +
		"{matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [" + namespaces + "]}]}]")
}

func strayPolicy(b builder) {
	istio(snapshot.AuthorizationPolicies.Resource, "stray/p", "{}")(b.Namespace("stray"))
}

var scopedToMesh = scopedTo("istio-system, shop, payments, stock")

var _ = cases("resource-scoping",
	fires("config", blocker, "AuthorizationPolicy stray/p", scopedToMesh, strayPolicy),
	fires("proxies", blocker, "Deployment stock/db", scopedTo("istio-system, shop, payments")),
	fires("root namespace", blocker, "PeerAuthentication istio-system/p", strayPolicy,
		istio(snapshot.PeerAuthentications.Resource, system+"/p", "{}"),
		func(b builder) { b.Remove(snapshot.Deployments.Resource, system, "istio-ingressgateway") }, dropGatewayPods,
		scopedTo("stray, shop, payments, stock")),
	fires("profile works", note, "AuthorizationPolicy stray/p", scopedToMesh, strayPolicy,
		values(`{"compatibilityVersion": "1.21"}`)).across("1.21.0", "1.22.2"),
	fires("profile does not work yet", blocker, "AuthorizationPolicy stray/p", scopedToMesh, strayPolicy,
		values(`{"compatibilityVersion": "1.21"}`)),
	misses("either selector is enough", scopedToMesh, strayPolicy, func(b builder) {
		b.Namespace("stray", "mesh=yes")
	}),
	misses("empty selector", meshConfig("discoverySelectors: [{}]"), strayPolicy),
	misses("no selectors", strayPolicy),
	misses("opted in", scopedToMesh, strayPolicy, istiodEnv("ENABLE_ENHANCED_RESOURCE_SCOPING", "true")),
)

func dropGatewayPods(b builder) {
	for _, pod := range snapshot.Pods.In(b.Snapshot()) {
		if strings.HasPrefix(pod.Name, "istio-ingressgateway") {
			b.Remove(snapshot.Pods.Resource, pod.Namespace, pod.Name)
		}
	}
}

var zipkinService = manifests("{apiVersion: v1, kind: Service, metadata: {namespace: istio-system, name: zipkin}}")

const zipkinDefault = "{defaultConfig: {tracing: {zipkin: {address: 'zipkin.istio-system:9411'}}}}"

var _ = cases("default-zipkin-gone",
	fires("chart default", warning, "Service istio-system/zipkin", zipkinService, meshConfig(zipkinDefault)),
	misses("chosen in the overlay", zipkinService).overlaid("meshConfig: "+zipkinDefault),
	misses("default provider", zipkinService, meshConfig("defaultProviders: {tracing: [z]}")),
	misses("Telemetry", zipkinService,
		istio(snapshot.Telemetries.Resource, system+"/t", "{tracing: [{providers: [{name: z}]}]}")),
	misses("no zipkin", meshConfig(zipkinDefault)),
)

func entryWith(spec string) func(builder) {
	return istio(snapshot.ServiceEntries.Resource, "shop/e", spec)
}

var _ = cases("resolution-none-targetport",
	fires("differs", blocker, "ServiceEntry shop/e", entryWith("{ports: [{number: 80, targetPort: 443}]}")),
	misses("same", entryWith("{ports: [{number: 80, targetPort: 80}, {number: 81}]}")),
	misses("DNS", entryWith("{resolution: DNS, ports: [{number: 80, targetPort: 443}]}")),
)

func oldWaypoint(annotations string) func(builder) {
	return manifests("{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: w, name: way, " +
		"annotations: {" + annotations + "}}, spec: {gatewayClassName: istio-waypoint}}")
}

func usesWaypoint(b builder) { b.Namespace("w", "istio.io/use-waypoint=way") }

var _ = cases("waypoint-attachment",
	fires("named only elsewhere", blocker, "Gateway w/way", oldWaypoint(""), func(b builder) {
		b.Namespace("x", "istio.io/use-waypoint=way")
	}),
	fires("by service account", blocker, "Gateway w/way", oldWaypoint("istio.io/for-service-account: a"), usesWaypoint),
	misses("labelled", oldWaypoint(""), usesWaypoint),
)

func notRedirected(labels ...string) func(builder) {
	return func(b builder) {
		b.Deployment("ambient", "app", meshtest.PodAnnotations("ambient.istio.io/redirection=disabled"),
			meshtest.PodLabels(labels...))
	}
}

var _ = cases("ambient-opt-out-label",
	fires("annotated", warning, "Deployment ambient/app", ambient("1.21.0"), notRedirected()),
	misses("labelled too", ambient("1.21.0"), notRedirected("istio.io/dataplane-mode=none")),
)

func grpcRouteOn(parent string) func(builder) {
	return istio(snapshot.GRPCRoutes.Resource, "shop/g", "{parentRefs: [{name: "+parent+"}]}")
}

var _ = cases("gwapi-grpcroute-v1",
	fires("old bundle", blocker, "CustomResourceDefinition grpcroutes.gateway.networking.k8s.io, GRPCRoute shop/g",
		edgeGateway, grpcRouteOn("edge"), crd(snapshot.GRPCRoutes.Resource, "v1.0.0", "v1alpha2")),
	misses("new bundle", edgeGateway, grpcRouteOn("edge"), crd(snapshot.GRPCRoutes.Resource, "v1.1.0", "v1")),
	misses("another controller's", grpcRouteOn("other"), crd(snapshot.GRPCRoutes.Resource, "v1.0.0", "v1alpha2")),
)

var _ = cases("duplicate-subsets",
	fires("repeated", warning, "DestinationRule shop/d",
		istio(snapshot.DestinationRules.Resource, "shop/d", "{subsets: [{name: a}, {name: b}, {name: a}]}")),
	misses("distinct", istio(snapshot.DestinationRules.Resource, "shop/d", "{subsets: [{name: a}, {name: b}]}")),
)

var _ = cases("first-party-jwt",
	fires("istiod", warning, oldIstiod, istiodEnv("JWT_POLICY", "first-party-jwt")),
	fires("overlay", warning, theOverlay).overlaid("global: {jwtPolicy: first-party-jwt}"),
	misses("third party", istiodEnv("JWT_POLICY", "third-party-jwt")),
)

var _ = cases("external-profile",
	fires("overlay", blocker, theOverlay).overlaid("spec: {profile: external}"),
	fires("stored", blocker, "IstioOperator istio-system/i", storedInstall("i", "{profile: external}")),
	misses("fixed in the overlay", storedInstall("i", "{profile: external}")).overlaid("spec: {profile: remote}"),
	misses("another revision's", storedInstall("i", "{profile: external, revision: other}")),
)
