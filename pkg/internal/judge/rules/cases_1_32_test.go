package rules

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	allowRBACFilter = "istio.authorization.allow"
	envoyRBACFilter = "envoy.filters.http.rbac"
	httpRouteAuth   = "ENABLE_GATEWAY_API_HTTPROUTE_AUTH"
)

func rbacPatch(context, anchor string) string {
	return "{applyTo: HTTP_FILTER, match: {context: " + context +
		", listener: {filterChain: {filter: {subFilter: {name: " + anchor + "}}}}}, " +
		"patch: {operation: INSERT_BEFORE, value: {name: check}}}"
}

func rbacFilterIn(name, scope string, patches ...string) func(builder) {
	return istio(snapshot.EnvoyFilters.Resource, name, "{"+scope+"configPatches: ["+strings.Join(patches, ", ")+"]}")
}

var (
	routeAuthOn   = istiodEnv(httpRouteAuth, "true")
	onOldRBACName = rbacFilterIn("istio-system/check", "", rbacPatch("GATEWAY", envoyRBACFilter))
)

var _ = cases("gateway-rbac-filter-renamed",
	fires("flag on now", blocker, "EnvoyFilter istio-system/check", onOldRBACName, routeAuthOn),
	fires("flag on now, not in the overlay", blocker, "EnvoyFilter istio-system/check", onOldRBACName, routeAuthOn).
		overlaid("spec: {}"),
	fires("flag in the overlay", blocker, "EnvoyFilter istio-system/check", onOldRBACName).
		overlaid("spec: {values: {pilot: {env: {"+httpRouteAuth+": true}}}}"),
	fires("flag off", note, "EnvoyFilter istio-system/check", onOldRBACName),
	fires("any context, mesh-wide", blocker, "EnvoyFilter istio-system/check", routeAuthOn,
		rbacFilterIn("istio-system/check", "", rbacPatch("ANY", envoyRBACFilter))),
	fires("any context, by target", blocker, "EnvoyFilter shop/check", routeAuthOn, edgeKubeGateway,
		rbacFilterIn("shop/check", "targetRefs: [{kind: Gateway, name: edge}], ", rbacPatch("ANY", envoyRBACFilter))),
	fires("new name on only one gateway", blocker, "EnvoyFilter istio-system/check", onOldRBACName, routeAuthOn,
		edgeKubeGateway,
		rbacFilterIn("shop/next", "", rbacPatch("GATEWAY", allowRBACFilter))),
	misses("both names", routeAuthOn,
		rbacFilterIn("istio-system/check", "", rbacPatch("GATEWAY", envoyRBACFilter),
			rbacPatch("GATEWAY", allowRBACFilter))),
	misses("both names, no gateway yet", routeAuthOn,
		rbacFilterIn("shop/check", "", rbacPatch("GATEWAY", envoyRBACFilter), rbacPatch("GATEWAY", allowRBACFilter))),
	misses("new name in another filter", onOldRBACName, routeAuthOn,
		rbacFilterIn("istio-system/next", "", rbacPatch("GATEWAY", allowRBACFilter))),
	misses("sidecars", routeAuthOn,
		rbacFilterIn("istio-system/check", "", rbacPatch("SIDECAR_INBOUND", envoyRBACFilter))),
	misses("any context, no gateway", routeAuthOn, rbacFilterIn("shop/check", "", rbacPatch("ANY", envoyRBACFilter))),
)

func apiServerAllowing(timeout string) func(builder) {
	return manifests("{apiVersion: v1, kind: Pod, metadata: {namespace: kube-system, name: api}, " +
		"spec: {containers: [{name: kube-apiserver, command: [kube-apiserver, --request-timeout=" + timeout + "]}]}}")
}

var _ = cases("kube-client-timeouts",
	fires("at the limit", warning, "Pod kube-system/api", apiServerAllowing("90s")),
	fires("past the overall limit", warning, "Pod kube-system/api", apiServerAllowing("20m"),
		istiodEnv("ISTIO_KUBE_HEADER_TIMEOUT", "0")).saying("15m"),
	misses("below it", apiServerAllowing("1m")),
	misses("raised", apiServerAllowing("5m")).overlaid("pilot: {env: {ISTIO_KUBE_HEADER_TIMEOUT: 6m}}"),
)

func TestAPITimeoutsAreAdvisoryOnlyWhereTheServerIsHidden(t *testing.T) {
	for want, s := range map[bool]scenario{true: {}, false: given(apiServerAllowing("1m"))} {
		advisories := Run(s.input(t)).Advisories
		if slices.ContainsFunc(advisories, func(a api.Advisory) bool {
			return a.Rule == "kube-client-timeouts"
		}) != want {
			t.Errorf("want it listed: %t, got %+v", want, advisories)
		}
	}
}

func entrySelecting(selector string) func(builder) {
	return istio(snapshot.ServiceEntries.Resource, "shop/vms", "{hosts: [vms.example], workloadSelector: "+selector+"}")
}

var _ = cases("unhealthy-entry-endpoints",
	fires("selector", note, "ServiceEntry shop/vms", entrySelecting("{labels: {app: vm}}"),
		istiodEnv(autoSendUnhealthy, "true")),
	fires("probe", note, "WorkloadGroup shop/vms",
		istio(snapshot.WorkloadGroups.Resource, "shop/vms", "{probe: {tcpSocket: {port: 80}}}")),
	misses("flag off", entrySelecting("{labels: {app: vm}}"), istiodEnv(autoSendUnhealthy, "false")),
	misses("no selector", entrySelecting("null")),
)

var _ = cases("empty-workload-selector",
	fires("empty", blocker, "ServiceEntry shop/vms", entrySelecting("{}")),
	misses("labels", entrySelecting("{labels: {app: vm}}")),
	misses("it picked nothing before", entrySelecting("{}")).across("1.29.0", "1.32.0"),
)

var _ = cases("app-label-restored",
	fires("differing", warning, "Deployment shop/web", webWith(meshtest.PodLabels("app.kubernetes.io/name=store"))),
	misses("equal", webWith(meshtest.PodLabels("app.kubernetes.io/name=web"))),
	misses("never switched", webWith(meshtest.PodLabels("app.kubernetes.io/name=store"))).across("1.29.0", "1.32.0"),
)

func shopAuthz(spec string) func(builder) {
	return istio(snapshot.AuthorizationPolicies.Resource, "shop/p", spec)
}

const theShopAuthz = "AuthorizationPolicy shop/p"

var _ = cases("authz-method-case",
	fires("methods", warning, theShopAuthz, shopAuthz("{rules: [{to: [{operation: {methods: [GET, post]}}]}]}")),
	fires("notMethods", warning, theShopAuthz,
		shopAuthz("{action: DENY, rules: [{to: [{operation: {notMethods: [Get]}}]}]}")),
	misses("capitals", shopAuthz("{rules: [{to: [{operation: {methods: [GET, '*'], paths: [/get]}}]}]}")),
)

var _ = cases("authz-host-header-case",
	fires("capitals", warning, theShopAuthz,
		shopAuthz("{rules: [{when: [{key: 'request.headers[:authority]', notValues: [Shop.example]}]}]}")),
	fires("lower case", note, theShopAuthz,
		shopAuthz("{rules: [{when: [{key: 'request.headers[Host]', values: [shop.example]}]}]}")),
	misses("another header", shopAuthz("{rules: [{when: [{key: 'request.headers[x-host]', values: [Shop]}]}]}")),
)

func routePolicyWith(action string) func(builder) {
	return shopAuthz("{action: " + action +
		", targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: r}]}")
}

var routeOnEdge = istio(snapshot.HTTPRoutes.Resource, "shop/r", "{parentRefs: [{name: edge}]}")

var _ = cases("httproute-authz-semantics",
	fires("flag off", note, theShopAuthz, routePolicyWith("DENY"), edgeKubeGateway, routeOnEdge).saying("is off"),
	fires("audit", note, theShopAuthz, routeAuthOn, routePolicyWith("AUDIT"), edgeKubeGateway, routeOnEdge).
		saying("only ALLOW and DENY"),
	fires("route elsewhere", note, theShopAuthz, routeAuthOn, routePolicyWith("DENY")).saying("their namespace"),
	fires("mesh route", note, theShopAuthz, routeAuthOn, routePolicyWith("DENY"),
		istio(snapshot.HTTPRoutes.Resource, "shop/r", "{parentRefs: [{kind: Service, name: web}]}")).
		saying("no ingress"),
	misses("enforced", routeAuthOn, routePolicyWith("DENY"), edgeKubeGateway, routeOnEdge),
)

var _ = cases("gomaxprocs-dropped",
	fires("istiod", note, oldIstiod, istiodEnv("GOMAXPROCS", "4")),
	fires("a proxy", note, "Deployment shop/web",
		webSidecar(corev1.Container{Image: "auto", Env: []corev1.EnvVar{{Name: "GOMAXPROCS", Value: "2"}}})),
	misses("the chart's", webSidecar(corev1.Container{Image: "auto", Env: []corev1.EnvVar{
		{Name: "GOMAXPROCS",
			ValueFrom: &corev1.EnvVarSource{
				ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.cpu"},
			}}}})),
)

const theWebRule = "DestinationRule shop/web"

var byFailurePercentage = webRule("{outlierDetection: {failurePercentageThreshold: 50}}")

var _ = cases("failure-percentage-inert",
	fires("four pods", note, theWebRule, byFailurePercentage, webSelectingService, webWith(meshtest.Replicas(4))).
		saying("have fewer"),
	fires("no Service", note, theWebRule, byFailurePercentage).saying("cannot be counted"),
	misses("five pods", byFailurePercentage, webSelectingService, webWith(meshtest.Replicas(5))),
)

var _ = cases("outlier-error-codes",
	fires("counters off", note, theWebRule,
		webRule("{outlierDetection: {outlierDetectionHttpErrorCodes: [429], consecutive5xxErrors: 0}}")),
	misses("default counter", webRule("{outlierDetection: {outlierDetectionHttpErrorCodes: [429]}}")),
)

var _ = cases("backend-utilization-needs-orca",
	fires("on a port", note, theWebRule, webRule("{portLevelSettings: [{loadBalancer: {backendUtilization: {}}}]}")),
	misses("another balancer", webRule("{loadBalancer: {simple: LEAST_REQUEST}}")),
)

func shopJWT(rule string) func(builder) {
	return istio(snapshot.RequestAuthentications.Resource, "shop/jwt", "{jwtRules: [{issuer: shop, "+rule+"}]}")
}

var _ = cases("jwt-presence-required",
	fires("required", warning, "RequestAuthentication shop/jwt", shopJWT("presence: REQUIRED")).saying("rollback"),
	misses("optional", shopJWT("presence: OPTIONAL")),
)

var _ = cases("inbound-retry-configurable",
	fires("empty", note, theOverlay).overlaid("meshConfig: {defaultInboundHttpRetryPolicy: {}}"),
	misses("outbound", meshConfig("defaultHttpRetryPolicy: {attempts: 1}")),
)

var _ = cases("root-proxyconfig-selector",
	fires("matches elsewhere", warning, "ProxyConfig istio-system/p",
		istio(snapshot.ProxyConfigs.Resource, "istio-system/p", "{selector: {matchLabels: {app: web}}}")),
	misses("matches at home",
		istio(snapshot.ProxyConfigs.Resource, "istio-system/p",
			"{selector: {matchLabels: {app: istio-ingressgateway}}}")),
	misses("no selector", istio(snapshot.ProxyConfigs.Resource, "istio-system/p", "{concurrency: 2}")),
)

func policyWithCA(resolved, annotations string) func(builder) {
	return manifests("{apiVersion: gateway.networking.k8s.io/v1, kind: BackendTLSPolicy, metadata: {namespace: shop, " +
		"name: tls, annotations: {" + annotations + "}}, " +
		"spec: {validation: {caCertificateRefs: [{kind: ConfigMap, name: ca}]}}, " +
		"status: {ancestors: [{conditions: [{type: ResolvedRefs, status: '" + resolved + "'}]}]}}")
}

var _ = cases("backendtlspolicy-fails-closed",
	fires("unresolved", blocker, "BackendTLSPolicy shop/tls", policyWithCA("False", "")),
	fires("no verdict", warning, "BackendTLSPolicy shop/tls", policyWithCA("Unknown", "")),
	misses("resolved", policyWithCA("True", "")),
	misses("ignored", policyWithCA("False", "istio.io/ignore-policy-attachment: 'true'")),
	misses("backported", policyWithCA("False", "")).across("1.31.1", "1.32.0"),
)

func wasmFrom(url string) func(builder) {
	return istio(snapshot.WasmPlugins.Resource, "shop/w", "{url: '"+url+"'}")
}

var _ = cases("wasm-no-plaintext-fallback",
	fires("port", warning, "WasmPlugin shop/w", wasmFrom("registry.example:5000/w:1")),
	fires("in the cluster", warning, "WasmPlugin shop/w", wasmFrom("oci://registry.tools.svc/w:1")),
	misses("listed", wasmFrom("oci://registry.example:5000/w:1"),
		meshConfig("defaultConfig: {proxyMetadata: {WASM_INSECURE_REGISTRIES: 'a,registry.example:5000'}}")),
	misses("public", wasmFrom("oci://registry.example/w:1")),
	misses("not an image", wasmFrom("http://files.example:8080/w.wasm")),
)

// These URLs are only ever parsed.
var _ = cases("link-local-fetch-blocked",
	fires("key set", blocker, "RequestAuthentication shop/jwt", shopJWT("jwksUri: 'http://169.254.7.7/keys'")),
	fires("module", blocker, "WasmPlugin shop/w", wasmFrom("http://[fe80::7]:8080/w.wasm")),
	misses("private", shopJWT("jwksUri: 'http://10.0.0.7/keys'")),
	misses("only in the name or path", wasmFrom("https://169.254.7.7.example/169.254.7.7")),
)

var signedByKubernetes = istiodEnv("EXTERNAL_CA", "ISTIOD_RA_KUBERNETES_API")

var _ = cases("ra-cert-ttl-cap",
	fires("too long", warning, "Deployment shop/web", signedByKubernetes,
		proxyConfig("proxyMetadata: {SECRET_TTL: 72h}")),
	misses("at the cap", signedByKubernetes, proxyConfig("proxyMetadata: {SECRET_TTL: 48h}")),
	misses("cap raised", signedByKubernetes, istiodEnv("MAX_RA_WORKLOAD_CERT_TTL", "96h"),
		proxyConfig("proxyMetadata: {SECRET_TTL: 72h}")),
	misses("istiod signs", proxyConfig("proxyMetadata: {SECRET_TTL: 72h}")),
)

var _ = cases("virtualservice-stricter",
	fires("status", warning, "VirtualService shop/v",
		istio(snapshot.VirtualServices.Resource, "shop/v", "{http: [{fault: {abort: {httpStatus: 600}}}]}")),
	fires("later gateway", warning, "VirtualService shop/v",
		istio(snapshot.VirtualServices.Resource, "shop/v", "{gateways: [mesh, shop/bad_name]}")),
	misses("valid",
		istio(snapshot.VirtualServices.Resource, "shop/v",
			"{gateways: [mesh, shop/edge, edge.shop.svc.cluster.local], http: [{directResponse: {status: 599}}]}")),
)

func outboundPortList(ports string) func(builder) {
	return webWith(meshtest.PodAnnotations("traffic.sidecar.istio.io/includeOutboundPorts=" + ports))
}

var _ = cases("include-outbound-ports-validated",
	fires("a range", blocker, "Deployment shop/web", outboundPortList("80-90")),
	fires("too high", blocker, "Deployment shop/web", outboundPortList("80,65536")),
	misses("spaces", outboundPortList("80, 443")),
)

var _ = cases("listener-filter-merge-scoped",
	fires("merge", note, "EnvoyFilter shop/f",
		rbacFilterIn("shop/f", "", "{applyTo: LISTENER_FILTER, patch: {operation: MERGE}}")),
	misses("insert", rbacFilterIn("shop/f", "", "{applyTo: LISTENER_FILTER, patch: {operation: INSERT_FIRST}}")),
)

var _ = cases("openshift-nftables",
	fires("not chosen", warning, theOverlay).overlaid("global: {platform: openshift}"),
	fires("only the chart's default", warning, suppliedValues, values(`{"global":{"platform":"openshift"}}`),
		configKey("values-"+oldRev, "merged-values", `{"global":{"nativeNftables":false}}`)),
	misses("chosen").overlaid("global: {platform: openshift, nativeNftables: false}"),
)

var _ = cases("untaint-waits-for-ztunnel",
	fires("variable", note, oldIstiod, ambient("1.31.0"), istiodEnv("PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS", "true")),
	fires("value", note, theOverlay, ambient("1.31.0")).overlaid("taint: {enabled: true}"),
	misses("no ambient", istiodEnv("PILOT_ENABLE_NODE_UNTAINT_CONTROLLERS", "true")),
)
