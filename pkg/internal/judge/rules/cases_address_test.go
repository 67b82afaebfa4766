package rules

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	oldIstiodHost    = "istiod-" + oldRev + ".istio-system.svc"
	oldIstiodAddress = oldIstiodHost + ":15012"
)

func idleWithProxyConfig(config string) func(builder) {
	return func(b builder) {
		b.Deployment("shop", "sleeper", meshtest.Replicas(0), meshtest.PodAnnotations("proxy.istio.io/config="+config))
	}
}

var _ = cases("old-istiod-address",
	fires("scaled to zero", warning, "Deployment shop/sleeper",
		idleWithProxyConfig("discoveryAddress: "+oldIstiodAddress)).saying("discoveryAddress"),
	fires("a route", warning, "VirtualService shop/expose", istio(snapshot.VirtualServices.Resource, "shop/expose",
		"{tls: [{route: [{destination: {host: "+oldIstiodHost+"}}]}]}")),
	fires("Helm values", warning, "Overlay "+newRev).
		overlaid("meshConfig: {defaultConfig: {discoveryAddress: '"+oldIstiodAddress+"'}}"),
	fires("a gateway's env in the overlay", warning, "Overlay "+newRev).saying("CA_ADDR").
		overlaid("{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator, spec: {components: {ingressGateways: "+
			"[{name: edge, k8s: {env: [{name: CA_ADDR, value: '"+oldIstiodAddress+"'}]}}]}}}"),
	fires("mesh config that would be carried over", warning, "ConfigMap istio-system/istio-"+oldRev,
		meshConfig("defaultConfig: {proxyMetadata: {CA_ADDR: '"+oldIstiodAddress+"'}}")),
	misses("mesh config that the overlay replaces",
		meshConfig("defaultConfig: {proxyMetadata: {CA_ADDR: '"+oldIstiodAddress+"'}}")).overlaid("meshConfig: {}"),
	misses("the revision's own mesh config"),
	misses("a tag's Service",
		idleWithProxyConfig("discoveryAddress: istiod-revision-tag-stable.istio-system.svc:15012")),
	misses("a gateway that was rendered for the revision", func(b builder) {
		meshtest.Edit(b, snapshot.Deployments, system, "istio-ingressgateway", func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "CA_ADDR", Value: oldIstiodAddress}}
		})
	}),
)
