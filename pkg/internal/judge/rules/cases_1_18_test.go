package rules

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// proxyCPU sets the request and the limit of a namespace's running proxies. A limit of 0 is none.
func proxyCPU(namespace, limit string) func(builder) {
	return func(b builder) {
		for _, pod := range b.Mesh().PodsIn(namespace) {
			meshtest.Edit(b, snapshot.Pods, namespace, pod.Name, func(pod *corev1.Pod) {
				if proxy := mesh.Proxy(&pod.Spec); proxy != nil {
					proxy.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
					proxy.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(limit)}
				}
			})
		}
	}
}

func webAnnotated(annotations ...string) func(builder) {
	return func(b builder) { b.Deployment("shop", "web", meshtest.PodAnnotations(annotations...)) }
}

func deployedEdge(b builder) { b.KubeGateway("shop", "edge") }

var _ = cases("proxy-concurrency",
	fires("gateway", warning, "Deployment istio-system/istio-ingressgateway", proxyCPU(system, "2")),
	fires("small sidecar", warning, "Deployment shop/web", proxyCPU("shop", "500m")),
	fires("unlimited sidecar", warning, "Deployment shop/web", proxyCPU("shop", "0")),
	misses("unlimited gateway", proxyCPU(system, "0")),
	misses("rounds up to two", proxyCPU("shop", "1500m")),
	misses("set for the mesh", proxyCPU(system, "2"), meshConfig("defaultConfig: {concurrency: 0}")),
	misses("set by annotation", webAnnotated("proxy.istio.io/config=concurrency: 2"), proxyCPU("shop", "4")),
	misses("set by ProxyConfig", proxyCPU("shop", "4"),
		istio(snapshot.ProxyConfigs.Resource, "shop/p", "{concurrency: 0}")),
)

var _ = cases("managed-gateway-rendered",
	fires("1.17.2", blocker, "Deployment istio-system/istiod-"+oldRev+", Gateway shop/edge", shopEdge("", "")).
		across("1.17.2", "1.18.0"),
	fires("1.16.4", blocker, "Deployment istio-system/istiod-"+oldRev+", Gateway shop/edge", shopEdge("", "")).
		across("1.16.4", "1.18.0"),
	fires("1.16.5", warning, "Gateway shop/edge", shopEdge("", "")).across("1.16.5", "1.18.0").
		saying("no clean rollback"),
	fires("1.17.3", warning, "Gateway shop/edge", shopEdge("", "")).across("1.17.3", "1.18.0"),
	fires("a forgotten revision", blocker, "Deployment istio-system/istiod-stale, Gateway shop/edge", shopEdge("", ""),
		func(b builder) { b.Revision("stale", "1.16.1") }).across("1.17.3", "1.18.0"),
	misses("deployed by hand", shopEdge("", manualAddress)),
)

var referenceGrantKind = &snapshot.Resource{Group: "gateway.networking.k8s.io", Plural: "referencegrants"}

var _ = cases("gwapi-referencegrant-beta",
	fires("alpha only", blocker, "CustomResourceDefinition referencegrants.gateway.networking.k8s.io",
		crd(referenceGrantKind, "v0.5.1", "v1alpha2")),
	misses("beta", crd(referenceGrantKind, "v0.6.0", "v1alpha2", "v1beta1")),
)

var _ = cases("gwapi-alpha-off",
	fires("TCP", blocker, "TCPRoute shop/r", shopEdge("", ""), routeOn(snapshot.TCPRoutes, "{name: edge}")),
	fires("overlay drops the flag", blocker, "TLSRoute shop/r", istiodEnv(precheck.AlphaGatewayAPI, "true"),
		routeOn(snapshot.TLSRoutes, "{kind: Service, name: web}")).overlaid("pilot: {replicaCount: 2}"),
	misses("overlay sets the flag", shopEdge("", ""), routeOn(snapshot.TCPRoutes, "{name: edge}")).
		overlaid("pilot: {env: {"+precheck.AlphaGatewayAPI+": true}}"),
	misses("another controller's", routeOn(snapshot.TCPRoutes, "{name: other}")),
)

var _ = cases("gateway-proxyconfig-selector",
	fires("annotation", warning, "Gateway shop/edge", shopEdge("proxy.istio.io/config: 'concurrency: 2'", "")),
	fires("other label", warning, "ProxyConfig shop/p", deployedEdge,
		istio(snapshot.ProxyConfigs.Resource, "shop/p", "{selector: {matchLabels: {app: edge-istio}}}")),
	misses("gateway name", deployedEdge, func(b builder) {
		meshtest.Edit(b, snapshot.Deployments, "shop", "edge-istio", func(d *appsv1.Deployment) {
			d.Spec.Template.Labels["istio.io/gateway-name"] = "edge"
		})
	}, istio(snapshot.ProxyConfigs.Resource, "shop/p", "{selector: {matchLabels: {istio.io/gateway-name: edge}}}")),
	misses("whole namespace", deployedEdge, istio(snapshot.ProxyConfigs.Resource, "shop/p", "{concurrency: 2}")),
	misses("a sidecar's", deployedEdge,
		istio(snapshot.ProxyConfigs.Resource, "shop/p", "{selector: {matchLabels: {app: web}}}")),
)

var _ = cases("mesh-certificates",
	fires("listed", blocker, "ConfigMap istio-system/istio-"+oldRev,
		meshConfig("certificates: [{secretName: dns, dnsNames: [a.example.com]}]")),
	misses("empty", meshConfig("certificates: []")),
)

func headerMatch(match string) func(builder) {
	return istio(snapshot.VirtualServices.Resource, "shop/v", "{http: [{match: [{headers: {x-team: "+match+"}}]}]}")
}

var _ = cases("empty-prefix-header-match",
	fires("empty", warning, "VirtualService shop/v", headerMatch("{prefix: ''}")),
	misses("presence", headerMatch("{}")),
	misses("prefix", headerMatch("{prefix: a}")),
	misses("backported", headerMatch("{prefix: ''}")).across("1.17.3", "1.18.0"),
)

var _ = cases("cni-taint-controller",
	fires("running", warning, "DaemonSet istio-system/istio-cni-node", func(b builder) {
		meshtest.Edit(b.NodeAgents(oldRev, "1.17.0"), snapshot.DaemonSets, system, "istio-cni-node",
			func(d *appsv1.DaemonSet) {
				d.Spec.Template.Spec.Containers = append(d.Spec.Template.Spec.Containers, corev1.Container{
					Name: "taint-controller",
				})
			})
	}),
	fires("in the overlay", warning, "Overlay "+newRev).overlaid("cni: {taint: {enabled: true}}"),
	misses("plain CNI", func(b builder) { b.NodeAgents(oldRev, "1.17.0") }).overlaid("cni: {taint: {enabled: false}}"),
)
