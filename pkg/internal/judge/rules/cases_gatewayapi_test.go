package rules

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func definitionOf(plural string) string {
	return "CustomResourceDefinition " + plural + ".gateway.networking.k8s.io"
}

// onEdge adds Gateway shop/edge and attaches shop/pass to it.
func onEdge(kind snapshot.Kind[*snapshot.Route]) func(builder) {
	return func(b builder) {
		istio(kind.Resource, "shop/pass", "{parentRefs: [{name: edge}]}")(b.KubeGateway("shop", "edge"))
	}
}

var (
	alphaFlagOn     = istiodEnv(precheck.AlphaGatewayAPI, "true")
	edgeTLSRoute    = onEdge(snapshot.TLSRoutes)
	edgeTCPRoute    = onEdge(snapshot.TCPRoutes)
	tlsRoutes14     = crd(snapshot.TLSRoutes.Resource, "v1.4.0", "v1alpha2")
	tlsRoutes15     = crd(snapshot.TLSRoutes.Resource, "v1.5.0-rc.1", "v1alpha2", "v1")
	tlsRoutesV1Only = crd(snapshot.TLSRoutes.Resource, "v1.5.1", "v1")
	backendPolicy   = istio(snapshot.BackendTLSPolicies.Resource, "shop/tls", "{}")
	experimentalSet = istio(snapshot.XListenerSets.Resource, "shop/more", "{parentRef: {name: edge}}")
)

var _ = cases("gwapi-bundle",
	fires("way back closed", blocker, definitionOf("tlsroutes")+", TLSRoute shop/pass", alphaFlagOn, edgeTLSRoute,
		tlsRoutesV1Only).across("1.29.0", "1.30.0").saying("rollback"),
	fires("way back closed without routes", warning, definitionOf("tlsroutes"), alphaFlagOn, tlsRoutesV1Only).
		across("1.29.0", "1.30.0"),
	fires("too new for both", blocker, definitionOf("tlsroutes")+", TLSRoute shop/pass", alphaFlagOn, edgeTLSRoute,
		tlsRoutesV1Only).across("1.28.0", "1.29.0").saying("never turn ready"),
	fires("too old for both", note, definitionOf("tlsroutes")+", TLSRoute shop/pass", edgeTLSRoute, tlsRoutes14).
		saying("1.5.0"),
	fires("core kind too old", blocker, definitionOf("gateways")+", Gateway shop/edge", edgeTLSRoute,
		crd(snapshot.KubeGateways.Resource, "v0.8.0", "v1beta1")),
	misses("the crossed minor's rule says it", alphaFlagOn, edgeTLSRoute, tlsRoutes14).across("1.29.0", "1.31.0"),
	misses("serves both", alphaFlagOn, edgeTLSRoute, tlsRoutes15).across("1.29.0", "1.30.0"),
	misses("never read before", edgeTLSRoute, tlsRoutesV1Only).across("1.29.0", "1.30.0"),
	misses("old but unused", tlsRoutes14),
)

var _ = cases("backendtlspolicy-v1",
	fires("goes dark", blocker, definitionOf("backendtlspolicies")+", BackendTLSPolicy shop/tls", alphaFlagOn,
		backendPolicy,
		crd(snapshot.BackendTLSPolicies.Resource, "v1.3.0", "v1alpha3")).saying("Keep v1alpha3"),
	fires("wakes up", warning, "BackendTLSPolicy shop/tls", backendPolicy,
		crd(snapshot.BackendTLSPolicies.Resource, "v1.4.0", "v1")),
	misses("ready", alphaFlagOn, backendPolicy, crd(snapshot.BackendTLSPolicies.Resource, "v1.4.0", "v1alpha3", "v1")),
)

var _ = cases("gwapi-v1",
	fires("beta", blocker, definitionOf("httproutes"), crd(snapshot.HTTPRoutes.Resource, "v0.8.0", "v1beta1")),
	misses("v1", crd(snapshot.HTTPRoutes.Resource, "v1.0.0", "v1beta1", "v1")),
)

var _ = cases("gwapi-tlsroute-v1",
	fires("goes dark", blocker, definitionOf("tlsroutes")+", TLSRoute shop/pass", alphaFlagOn, edgeTLSRoute,
		tlsRoutes14).saying("Keep v1alpha2"),
	fires("dark already", note, definitionOf("tlsroutes")+", TLSRoute shop/pass", edgeTLSRoute, tlsRoutes14),
	fires("another old CRD", warning, definitionOf("httproutes"), onEdge(snapshot.HTTPRoutes),
		crd(snapshot.HTTPRoutes.Resource, "v1.4.0", "v1")),
	misses("new enough", alphaFlagOn, edgeTLSRoute, tlsRoutes15),
	misses("another controller's", alphaFlagOn, tlsRoutes14,
		istio(snapshot.TLSRoutes.Resource, "shop/pass", "{parentRefs: [{name: other}]}")),
)

var _ = cases("tls-listeners-ungated",
	fires("route", warning, "TLSRoute shop/pass", edgeTLSRoute, tlsRoutes15),
	fires("listener", warning, "Gateway shop/edge",
		istio(snapshot.KubeGateways.Resource, "shop/edge", "{gatewayClassName: istio, listeners: [{protocol: TLS}]}")),
	misses("live already", alphaFlagOn, edgeTLSRoute, tlsRoutes15),
	misses("stays dark", edgeTLSRoute, tlsRoutes14),
)

var _ = cases("xlistenerset-dropped",
	fires("in use", blocker, "XListenerSet shop/more", alphaFlagOn, edgeTLSRoute, experimentalSet),
	misses("never read", edgeTLSRoute, experimentalSet),
	misses("has a successor", alphaFlagOn, edgeTLSRoute, experimentalSet,
		istio(snapshot.ListenerSets.Resource, "shop/more", "{parentRef: {name: edge}}")),
)

var _ = cases("gwapi-tcproute-v1",
	fires("goes dark", blocker, definitionOf("tcproutes")+", TCPRoute shop/pass", alphaFlagOn, edgeTCPRoute,
		crd(snapshot.TCPRoutes.Resource, "v1.5.1", "v1alpha2")),
	fires("wakes up", warning, "TCPRoute shop/pass", edgeTCPRoute, crd(snapshot.TCPRoutes.Resource, "v1.6.0", "v1")),
	misses("ready", alphaFlagOn, edgeTCPRoute, crd(snapshot.TCPRoutes.Resource, "v1.6.0", "v1alpha2", "v1")),
)
