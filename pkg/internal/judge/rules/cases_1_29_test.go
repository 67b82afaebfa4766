package rules

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var _ = cases("debug-endpoint-auth",
	fires("Kiali", warning, "Pod ops/kiali", barePod("ops/kiali", "labels: {app: kiali}", "{}")),
	fires("script", warning, "Pod ops/sync",
		barePod("ops/sync", "", "{containers: [{name: a, env: [{name: URL, value: 'istiod:15014/debug/syncz'}]}]}")),
	misses("metrics", barePod("ops/sync", "", "{containers: [{name: a, args: ['istiod:15014/metrics']}]}")),
	misses("beside istiod", barePod(system+"/kiali", "labels: {app: kiali}", "{}")),
	misses("allowed", barePod("ops/kiali", "labels: {app: kiali}", "{}"),
		istiodEnv("DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES", "a, ops")).across("1.28.0", "1.30.0"),
	misses("allowed by a patch", barePod("ops/kiali", "labels: {app: kiali}", "{}"),
		istiodEnv("DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES", "ops")).across("1.28.0", "1.29.1"),
	fires("allowed too early", warning, "Pod ops/kiali", barePod("ops/kiali", "labels: {app: kiali}", "{}"),
		istiodEnv("DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES", "ops")).across("1.28.0", "1.28.5"),
	fires("a target with the list", warning, "Pod ops/kiali", barePod("ops/kiali", "labels: {app: kiali}", "{}")).
		across("1.28.0", "1.28.6").saying("List their namespace"),
	fires("a target without it", warning, "Pod ops/kiali", barePod("ops/kiali", "labels: {app: kiali}", "{}")).
		across("1.28.0", "1.28.5").saying("Move them"),
)

var _ = cases("stats-compression",
	fires("annotation", note, "Deployment shop/web",
		webWith(meshtest.PodAnnotations("sidecar.istio.io/statsCompression=gzip"))),
	misses("proxy config", webWith(meshtest.PodAnnotations("proxy.istio.io/config=statsCompression: false"))),
)

var _ = cases("circuit-breaker-remaining",
	fires("regexp", warning, runningMeshConfig,
		meshConfig("defaultConfig: {proxyStatsMatcher: {inclusionRegexps: ['.*circuit_breakers.*']}}")),
	fires("prefix", warning, "Deployment shop/web",
		webWith(meshtest.PodAnnotations("sidecar.istio.io/statsInclusionPrefixes=listener,cluster.outbound"))),
	misses("other stats",
		meshConfig("defaultConfig: {proxyStatsMatcher: {inclusionRegexps: ['.*outlier.*', '('], "+
			"inclusionPrefixes: [listener]}}")),
)

var _ = cases("ambient-reconcile-default",
	fires("off today", note, "DaemonSet istio-system/istio-cni-node",
		ambient("1.28.0", "AMBIENT_RECONCILE_POD_RULES_ON_STARTUP=false")),
	misses("on today", ambient("1.28.0", "AMBIENT_RECONCILE_POD_RULES_ON_STARTUP=true")),
)

var dryRunPolicy = manifests("{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, " +
	"metadata: {namespace: ambient, name: try, annotations: {istio.io/dry-run: 'true'}}, spec: {}}")

const ambientDryRunOn = "pilot: {env: {AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY: true}}"

var _ = cases("ambient-dry-run-enforced",
	fires("flag", blocker, "AuthorizationPolicy ambient/try", ambient("1.28.0"), dryRunPolicy).
		overlaid(ambientDryRunOn),
	fires("no flag", note, "AuthorizationPolicy ambient/try", ambient("1.28.0"), dryRunPolicy),
	misses("new ztunnel", ambient("1.29.0"), dryRunPolicy).overlaid(ambientDryRunOn),
)

func istiodMemoryLimit(b builder) {
	meshtest.Edit(b, snapshot.Deployments, system, "istiod-"+oldRev, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].Resources.Limits = corev1.ResourceList{
			corev1.ResourceMemory: resource.MustParse("2Gi"),
		}
	})
}

var _ = cases("istiod-gomemlimit",
	fires("limit", note, runningIstiod, istiodMemoryLimit),
	misses("own target", istiodMemoryLimit, istiodEnv("GOMEMLIMIT", "1800MiB")),
	misses("no limit"),
)

var twoAppNames = webWith(meshtest.PodLabels("app=web", "app.kubernetes.io/name=store"))

var _ = cases("app-label-regression",
	fires("a patch", warning, "Deployment shop/web", twoAppNames).across("1.29.0", "1.29.1"),
	fires("any patch", warning, "Deployment shop/web", twoAppNames).across("1.28.0", "1.29"),
	misses("before it", twoAppNames).across("1.28.0", "1.29.0"),
	misses("within it", twoAppNames).across("1.29.1", "1.31.0"),
	misses("past it", twoAppNames).across("1.29.0", "1.32.0"),
	misses("same value", webWith(meshtest.PodLabels("app=web", "app.kubernetes.io/name=web"))).
		across("1.29.0", "1.30.0"),
	fires("versions", warning, "Deployment shop/web",
		webWith(meshtest.PodLabels("version=v1", "app.kubernetes.io/version=1.2"))).across("1.28.0", "1.29.1"),
	fires("a later patch ends it", warning, "Deployment shop/web", twoAppNames).across("1.28.0", "1.30.1").
		saying("Go to 1.30.8"),
)
