package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	toolRef       = "Deployment tools/tool"
	chosenRef     = "ConfigMap istio-system/values-" + oldRev
	sidecarCRDRef = "CustomResourceDefinition sidecars.networking.istio.io"
)

func toolRunning(name, image string, command ...string) func(builder) {
	return func(b builder) {
		b.Namespace("tools").Deployment("tools", "tool", meshtest.Template(func(t *corev1.PodTemplateSpec) {
			t.Spec.Containers = []corev1.Container{{Name: name, Image: image, Command: command}}
		}))
	}
}

func inHelmRelease[T metav1.Object](kind snapshot.Kind[T], namespace, name, release string) func(builder) {
	return func(b builder) {
		meshtest.Edit(b, kind, namespace, name, func(object T) {
			object.SetAnnotations(map[string]string{
				"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": system,
			})
		})
	}
}

func sidecarCRDOf(release string) func(builder) {
	return manifests(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: sidecars.networking.istio.io,
  labels: {app.kubernetes.io/managed-by: Helm}, annotations: {meta.helm.sh/release-name: %s,
  meta.helm.sh/release-namespace: istio-system}}}`, release))
}

var (
	betaSidecarCRD = crd(snapshot.Sidecars.Resource, "", "v1beta1")
	baseByHelm     = inHelmRelease(snapshot.ValidatingWebhooks, "", mesh.DefaultValidator, "istio-base")
	istiodByHelm   = inHelmRelease(snapshot.Deployments, system, "istiod-"+oldRev, "istiod")
	oldCNIValue    = configKey("istio-sidecar-injector-"+oldRev, "values",
		`{"istio_cni": {"enabled": true}, "pilot": {"cni": {"enabled": false}}}`)
	oldIstioCSR = toolRunning("csr", "quay.io/jetstack/cert-manager-istio-csr:v0.12.0")
)

var _ = cases("in-cluster-operator-removed",
	fires("running", blocker, toolRef,
		toolRunning("main", "localhost:5000/istio/operator:1.23.0", "operator", "server")),
	fires("in a saved snapshot", blocker, toolRef, toolRunning("istio-operator", "docker.io/istio/operator:1.23.0")),
	fires("before 1.24", blocker, toolRef, toolRunning("istio-operator", "docker.io/istio/operator:1.20.0")).
		across("1.20.0", "1.21.0"),
	misses("a namesake", toolRunning("istio-operator", "example.test/istio-operator:2.0.0", "/manager")),
	misses("another product", toolRunning("tigera-operator", "quay.io/tigera/operator:v1.23.0")),
)

var _ = cases("helm-owns-crds",
	fires("unowned", blocker, sidecarCRDRef, baseByHelm, betaSidecarCRD),
	fires("owned by another release", blocker, sidecarCRDRef, baseByHelm, sidecarCRDOf("other")),
	fires("base release not seen", warning, sidecarCRDRef, istiodByHelm, betaSidecarCRD),
	misses("adopted", baseByHelm, sidecarCRDOf("istio-base")),
	misses("istioctl", betaSidecarCRD),
	misses("excluded", baseByHelm, betaSidecarCRD).overlaid("base: {excludedCRDs: [sidecars.networking.istio.io]}"),
	misses("not templated", baseByHelm, betaSidecarCRD).overlaid("base: {enableCRDTemplates: false}"),
)

var _ = cases("istiod-remote-chart",
	fires("injector without istiod", blocker, "MutatingWebhookConfiguration istio-sidecar-injector-far",
		func(b builder) {
			b.Revision("far", "1.23.0").Remove(snapshot.Deployments.Resource, system, "istiod-far")
		},
		inHelmRelease(snapshot.MutatingWebhooks, "", "istio-sidecar-injector-far", "remote")),
	misses("istiod chart", istiodByHelm,
		inHelmRelease(snapshot.MutatingWebhooks, "", "istio-sidecar-injector-"+oldRev, "istiod")),
)

var _ = cases("istio-crds-v1",
	fires("canary upgrades them", note, sidecarCRDRef, betaSidecarCRD),
	fires("the chart will not", blocker, sidecarCRDRef, betaSidecarCRD).overlaid("base: {enableCRDTemplates: false}"),
	misses("served, or never v1", crd(snapshot.Sidecars.Resource, "", "v1beta1", "v1"),
		crd(snapshot.EnvoyFilters.Resource, "", "v1alpha3")),
)

var _ = cases("istio-csr-alpn",
	fires("old", blocker, toolRef, oldIstioCSR),
	fires("variable on istiod alone", blocker, toolRef, oldIstioCSR, istiodEnv("GRPC_ENFORCE_ALPN_ENABLED", "false")),
	fires("not enforced", note, toolRef, oldIstioCSR,
		meshConfig("defaultConfig: {proxyMetadata: {GRPC_ENFORCE_ALPN_ENABLED: 'false'}}")),
	fires("no version", warning, toolRef, toolRunning("csr", "example.test/istio-csr@sha256:12")),
	misses("fixed", toolRunning("csr", "quay.io/jetstack/cert-manager-istio-csr:v0.13.0")),
)

var _ = cases("istio-cni-value",
	fires("live", warning, "ConfigMap istio-system/istio-sidecar-injector-"+oldRev, oldCNIValue),
	fires("in the overlay", warning, theOverlay).overlaid("istio_cni: {enabled: true}"),
	misses("both keys").overlaid("{istio_cni: {enabled: true}, pilot: {cni: {enabled: true}}}"),
	misses("component in the overlay").overlaid("spec: {components: {cni: {enabled: true}}, "+
		"values: {istio_cni: {enabled: true}}}"),
	misses("live component", oldCNIValue, ambient("1.23.0")),
)

var _ = cases("dead-helm-values",
	ruleCase{
		name: "chosen", scenario: scenario{overlay: "global: {useMCP: false}"}, want: note, objects: theOverlay,
		says: "global.useMCP",
	},
	misses("a chart default", configKey("istio-sidecar-injector-"+oldRev, "values", `{"global": {"useMCP": false}}`)),
)

var _ = cases("openshift-profile-variants",
	fires("variant", warning, chosenRef, values(`{"profile": "openshift-ambient"}`)),
	misses("platform", values(`{"profile": "ambient", "global": {"platform": "openshift"}}`)),
)

var _ = cases("ambient-dns-upgrade-order",
	fires("capturing", warning, "ConfigMap istio-system/istio-cni-config",
		ambient("1.23.0", "AMBIENT_DNS_CAPTURE=true")),
	misses("not capturing", ambient("1.23.0", "AMBIENT_DNS_CAPTURE=false")),
	misses("nothing enrolled", func(b builder) { b.NodeAgents(oldRev, "1.23.0", "AMBIENT_DNS_CAPTURE=true") }),
)

func metricTagFrom(expression string) func(builder) {
	return istio(snapshot.Telemetries.Resource, "shop/t",
		fmt.Sprintf("{metrics: [{overrides: [{tagOverrides: {a: {value: %q}}}]}]}", expression))
}

func filterWithValue(value string) func(builder) {
	return istio(snapshot.EnvoyFilters.Resource, "shop/f", "{configPatches: [{patch: {value: "+value+"}}]}")
}

var _ = cases("telemetry-cel-attributes",
	fires("Wasm peer", warning, "Telemetry shop/t", metricTagFrom(`filter_state["wasm.downstream_peer"].namespace`)),
	fires("bare peer", warning, "Telemetry shop/t", metricTagFrom(`upstream_peer.labels['app'].value`)),
	fires("bare Wasm attribute", warning, "Telemetry shop/t", metricTagFrom("istio_responseClass")),
	fires("log filter", warning, "Telemetry shop/t",
		istio(snapshot.Telemetries.Resource, "shop/t", `{accessLogging: [{filter: {expression: "node.id != ''"}}]}`)),
	fires("log format", warning, oldMesh, meshConfig("accessLogFormat: '%CEL(node.id)%'")),
	fires("EnvoyFilter", warning, "EnvoyFilter shop/f",
		filterWithValue("{format: '%FILTER_STATE(wasm.upstream_peer:PLAIN)%'}")),
	misses("new names",
		metricTagFrom(`xds.node.id + filter_state.upstream_peer.app + filter_state["wasm.istio_responseClass"] + `+
			`'node.js istio_x'`)),
	misses("guarded",
		metricTagFrom(`has(filter_state.downstream_peer) ? filter_state.downstream_peer.app : `+
			`filter_state["wasm.downstream_peer"].app`)),
	misses("ordinary names", filterWithValue("{name: istio_requests_total, host: node.test}")),
)

func routeRetrying(retries string) func(builder) {
	return istio(snapshot.VirtualServices.Resource, "shop/v",
		"{hosts: [web], http: [{route: [{destination: {host: web}}], "+retries+"}]}")
}

var ownRetryPolicy = meshConfig("defaultHttpRetryPolicy: {attempts: 2, retryOn: '503'}")

var _ = cases("no-default-503-retry",
	fires("route without retries", note, oldMesh+", VirtualService shop/v", routeRetrying("name: a")),
	fires("attempts alone", warning, "VirtualService shop/v", ownRetryPolicy, routeRetrying("retries: {attempts: 3}")),
	fires("only the mesh default", note, oldMesh, routeRetrying("retries: {attempts: 3, retryOn: 5xx}")),
	misses("own mesh policy", ownRetryPolicy, routeRetrying("name: a")),
	misses("retries off", meshConfig("defaultHttpRetryPolicy: {attempts: 0}"), routeRetrying("retries: {attempts: 0}")),
)

func shopRule(name, spec string) func(builder) {
	return istio(snapshot.DestinationRules.Resource, "shop/"+name, spec)
}

var _ = cases("destinationrule-merge-exportto",
	fires("differ", warning, "DestinationRule shop/a, DestinationRule shop/b",
		shopRule("a", "{host: web, exportTo: ['.']}"),
		shopRule("b", "{host: web.shop.svc.cluster.local, exportTo: [stock]}")),
	misses("same set", shopRule("a", "{host: web, exportTo: ['.', stock]}"),
		shopRule("b", "{host: web, exportTo: [stock, shop]}")),
	misses("other selector", shopRule("a", "{host: web}"),
		shopRule("b", "{host: web, exportTo: ['.'], workloadSelector: {matchLabels: {app: web}}}")),
)

var (
	clientCertInEnv = proxyConfig("proxyMetadata: {ISTIO_META_TLS_CLIENT_KEY: /key.pem}")
	mutualToTest    = shopRule("a", "{host: '*.test', trafficPolicy: {tls: {mode: MUTUAL}}}")
)

var _ = cases("external-tls-prefers-rule",
	fires("both set", warning, "Deployment shop/web, DestinationRule shop/a", clientCertInEnv, mutualToTest,
		claimedIn("shop", "a.x.test", 2020, "")),
	misses("no variables", mutualToTest, claimedIn("shop", "a.x.test", 2020, "")),
	misses("internal", clientCertInEnv, mutualToTest,
		istio(snapshot.ServiceEntries.Resource, "shop/e", "{hosts: [x.test], location: MESH_INTERNAL}")),
)

var _ = cases("core-dump-annotation",
	fires("on", note, "Deployment shop/web", webAnnotated("sidecar.istio.io/enableCoreDump=true")),
	misses("off", webAnnotated("sidecar.istio.io/enableCoreDump=false")),
)
