package rules

import (
	"fmt"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const autoSendUnhealthy = "PILOT_AUTO_SEND_UNHEALTHY_ENDPOINTS"

const suppliedValues = "ConfigMap istio-system/values-" + oldRev

func runningHub(hub string) func(builder) { return values(`{"global":{"hub":"` + hub + `"}}`) }

func istiodMarked(key string) func(builder) {
	return func(b builder) {
		meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
			delete(d.Labels, "operator.istio.io/managed")
			d.Annotations = map[string]string{key: "istiod"}
		})
	}
}

func webWith(options ...meshtest.Option) func(builder) {
	return func(b builder) { b.Deployment("shop", "web", options...) }
}

func webSidecar(container corev1.Container) func(builder) {
	container.Name = "istio-proxy"
	return webWith(meshtest.Template(func(t *corev1.PodTemplateSpec) {
		t.Spec.Containers = append(t.Spec.Containers, container)
	}))
}

func unreadable(kinds ...*snapshot.Resource) func(builder) {
	return func(b builder) {
		for _, kind := range kinds {
			b.Unseen(kind)
		}
	}
}

func webRule(policy string) func(builder) {
	return istio(snapshot.DestinationRules.Resource, "shop/web",
		"{host: web.shop.svc.cluster.local, trafficPolicy: "+policy+"}")
}

var (
	webSelectingService = manifests("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web}, " +
		"spec: {selector: {app: web}}}")
	edgeKubeGateway = func(b builder) { b.KubeGateway("shop", "edge") }
)

var _ = cases("gcp-hosting-retired",
	fires("hub in the overlay", blocker, theOverlay).overlaid("spec: {hub: gcr.io/istio-release}"),
	fires("image in the overlay", blocker, theOverlay).
		overlaid("global: {proxy: {image: registry.istio.io/release/proxyv2:1.30.0}}"),
	fires("istiod's hub in the overlay", blocker, theOverlay).overlaid("pilot: {hub: gcr.io/istio-release}"),
	fires("old target", blocker, theOverlay).overlaid("spec: {hub: gcr.io/istio-release}").across("1.20.0", "1.21.0"),
	fires("chosen hub", blocker, suppliedValues+", "+oldIstiod, runningHub("gcr.io/istio-release")),
	fires("istioctl's default", warning, oldIstiod, runningHub("registry.istio.io/release")).across("1.30.0", "1.32.0").
		saying("rollback"),
	fires("the default, supplied to Helm", blocker, suppliedValues+", "+oldIstiod,
		runningHub("registry.istio.io/release"), istiodMarked("meta.helm.sh/release-name")).across("1.30.0", "1.32.0"),
	fires("only the way back", warning, oldIstiod, runningHub("gcr.io/istio-release")).
		overlaid("spec: {hub: docker.io/istio}").saying("rollback"),
	fires("the target's default", warning, theOverlay).overlaid("spec: {}").across("1.30.0", "1.30.1"),
	misses("left to default-hub-moved").overlaid("spec: {}").across("1.29.0", "1.30.0"),
	fires("annotation", blocker, "Deployment shop/web",
		webWith(meshtest.PodAnnotations("sidecar.istio.io/proxyImage=gcr.io/istio-release/proxyv2:1.30.0"))),
	fires("hand-written container", blocker, "Deployment shop/web",
		webSidecar(corev1.Container{Image: "gcr.io/istio-release/proxyv2:1.30.0"})),
	fires("Argo CD", blocker, "Application argocd/istiod",
		istio(snapshot.ArgoChartSources.Resource, "argocd/istiod",
			"{sources: [{repoURL: 'https://istio-release.storage.googleapis.com/charts'}]}")),
	fires("Flux", blocker, "HelmRepository flux/istio",
		istio(snapshot.FluxHelmSources.Resource, "flux/istio", "{url: 'oci://gcr.io/istio-release/charts'}")),
	fires("Argo CD's sources unread", note, oldIstiod, istiodMarked("argocd.argoproj.io/tracking-id"),
		unreadable(snapshot.ArgoChartSources.Resource)),
	misses("new chart host",
		istio(snapshot.ArgoChartSources.Resource, "argocd/istiod",
			"{source: {repoURL: 'https://blob.istio.io/istio-release/charts'}}")),
	misses("a mirror").overlaid("spec: {hub: gcr.io/istio-release-mirror}"),
	misses("1.30 with a hub").overlaid("spec: {hub: docker.io/istio}").across("1.29.0", "1.30.0"),
)

func TestUnreadableChartSourcesLeaveAnOrdinaryMeshPassing(t *testing.T) {
	report := Run(given(unreadable(snapshot.ArgoChartSources.Resource, snapshot.FluxHelmSources.Resource,
		snapshot.FluxOCISources.Resource,
		snapshot.KyvernoClusterPolicies.Resource, snapshot.KyvernoPolicies.Resource,
		snapshot.SigstorePolicies.Resource)).input(t))
	if report.Verdict != api.VerdictPass {
		t.Errorf("got %s: %+v", report.Verdict, report.Findings)
	}
}

func TestRetiredImageOfAWorkloadBlocksOnlyTheMove(t *testing.T) {
	found := findingsOf(Run(given(webSidecar(corev1.Container{Image: "gcr.io/istio-release/proxyv2:1.30.0"})).input(t)),
		"gcp-hosting-retired")
	if len(found) != 1 || found[0].Blocks != api.BlocksMove {
		t.Errorf("got %+v", found)
	}
}

func kyvernoVerifies(pattern string) func(builder) {
	return istio(snapshot.KyvernoPolicies.Resource, "shop/signed",
		"{rules: [{verifyImages: [{imageReferences: ['"+pattern+"']}]}]}")
}

var _ = cases("image-signing-key",
	fires("Kyverno", warning, "Policy shop/signed", kyvernoVerifies("docker.io/istio/*")),
	fires("Sigstore", warning, "ClusterImagePolicy signed", manifests(
		"{apiVersion: policy.sigstore.dev/v1beta1, kind: ClusterImagePolicy, metadata: {name: signed}, "+
			"spec: {images: [{glob: 'index.docker.io/istio/**'}]}}")),
	misses("other images", kyvernoVerifies("example.com/*")),
	misses("already on the new key", kyvernoVerifies("docker.io/istio/*")).across("1.31.1", "1.32.0"),
	misses("still on the old key", kyvernoVerifies("docker.io/istio/*")).across("1.30.0", "1.31.0"),
)

var panicThresholdFilter = istio(snapshot.EnvoyFilters.Resource, "shop/panic",
	"{configPatches: [{applyTo: CLUSTER, patch: {operation: MERGE, value: {common_lb_config: "+
		"{healthy_panic_threshold: {value: 50}}}}}]}")

var _ = cases("send-unhealthy-endpoints",
	fires("panic threshold", warning, "EnvoyFilter shop/panic", panicThresholdFilter),
	fires("held back", note, "EnvoyFilter shop/panic", panicThresholdFilter, istiodEnv(autoSendUnhealthy, "false")),
	fires("unready pod", note, "Service shop/web", webSelectingService, webWith(meshtest.NotReady())),
	misses("all ready", webSelectingService),
	misses("minHealthPercent", webSelectingService, webWith(meshtest.NotReady()),
		webRule("{outlierDetection: {minHealthPercent: 10}}")),
)

func registeredEntry(labels string) func(builder) {
	return manifests("{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, spec: {address: 10.0.0.1}, " +
		"metadata: {namespace: shop, name: vm, annotations: {istio.io/autoRegistrationGroup: vms}, labels: {" + labels +
		"}}}")
}

var _ = cases("workloadentry-hbone-label",
	fires("unlabelled", note, "WorkloadEntry shop/vm", ambient("1.30.0"), registeredEntry("")),
	misses("labelled", ambient("1.30.0"), registeredEntry("networking.istio.io/tunnel: http")),
	misses("no ambient", registeredEntry("")),
)

var _ = cases("upstream-span-flag-removed",
	fires("off", warning, oldIstiod, istiodEnv(spanFlag, "false")),
	misses("on", istiodEnv(spanFlag, "true")),
)

// crowdedAmbient has a limit that fits 1,000 objects, and a dozen or so beside the given pods.
func crowdedAmbient(pods int32) func(builder) {
	return func(b builder) {
		ambient("1.30.0")(b)
		istiodEnv("ISTIO_GPRC_MAXRECVMSGSIZE", fmt.Sprint(1<<20/10))(b)
		b.Deployment("ambient", "app", meshtest.Replicas(pods))
	}
}

var _ = cases("wds-reconnect-size",
	fires("past the limit", blocker, "DaemonSet istio-system/ztunnel", crowdedAmbient(1000)),
	fires("near it", warning, "DaemonSet istio-system/ztunnel", crowdedAmbient(850)),
	misses("raised in the overlay", crowdedAmbient(1000)).
		overlaid("pilot: {env: {ISTIO_GPRC_MAXRECVMSGSIZE: 8388608}}"),
)

func selectsEdge(name string) func(builder) {
	return istio(snapshot.IstioGateways.Resource, name, "{selector: {gateway.networking.k8s.io/gateway-name: edge}}")
}

var _ = cases("strict-gateway-merging",
	fires("from another namespace", blocker, "Gateway stock/extra", edgeKubeGateway, selectsEdge("stock/extra")),
	fires("no selector", warning, "Gateway stock/extra", edgeKubeGateway,
		istio(snapshot.IstioGateways.Resource, "stock/extra", "{}")),
	fires("held back", note, "Gateway stock/extra", edgeKubeGateway, selectsEdge("stock/extra")).
		overlaid(`compatibilityVersion: "1.30"`),
	misses("same namespace", edgeKubeGateway, selectsEdge("shop/extra")),
	misses("scoped already", edgeKubeGateway, selectsEdge("stock/extra"),
		istiodEnv("PILOT_SCOPE_GATEWAY_TO_NAMESPACE", "true")),
)

func backendPolicyOn(kind *snapshot.Resource, service string) func(builder) {
	return istio(kind, "shop/policy", "{targetRefs: [{group: '', kind: Service, name: "+service+"}]}")
}

var _ = cases("destinationrule-beats-backend-policy",
	fires("TLS", warning, "BackendTLSPolicy shop/policy, DestinationRule shop/web", webRule("{tls: {mode: DISABLE}}"),
		backendPolicyOn(snapshot.BackendTLSPolicies.Resource, "web")),
	fires("traffic", warning, "DestinationRule shop/web, XBackendTrafficPolicy shop/policy",
		webRule("{loadBalancer: {simple: RANDOM}}"),
		backendPolicyOn(snapshot.BackendTrafficPolicies.Resource, "web"), istiodEnv(precheck.AlphaGatewayAPI, "true")),
	misses("another Service", webRule("{tls: {mode: DISABLE}}"),
		backendPolicyOn(snapshot.BackendTLSPolicies.Resource, "cart")),
)

var _ = cases("default-export-to-honoured",
	fires("dot and a name", note, oldMesh, meshConfig("defaultServiceExportTo: ['.', shop]")),
	misses("dot alone", meshConfig("defaultServiceExportTo: ['.']")),
	misses("backported", meshConfig("defaultServiceExportTo: ['.', shop]")).across("1.30.3", "1.31.0"),
)

var _ = cases("nftables-unpinned",
	fires("distroless", warning, suppliedValues, values(`{"global":{"nativeNftables":true,"variant":"distroless"}}`)),
	misses("the usual images", values(`{"global":{"nativeNftables":true}}`)),
)

func TestHostingIsJudgedWithoutAValuesConfigMap(t *testing.T) {
	in := scenario{
		from: "1.24.0", to: "1.25.0",
		given: func(b builder) { b.Remove(snapshot.ConfigMaps.Resource, system, "values-"+oldRev) },
	}.input(t)
	rules := slices.DeleteFunc(slices.Clone(all()), func(r precheck.Rule) bool { return r.ID != "gcp-hosting-retired" })
	if report := rules.Run(in); report.RulesPassed != 1 {
		t.Errorf("got %+v", report.Findings)
	}
}
