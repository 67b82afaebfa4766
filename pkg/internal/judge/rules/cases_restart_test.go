package rules

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var _ = cases("image-auto-uninjected",
	fires("serving", blocker, "Deployment shop/edge", func(b builder) {
		b.InjectedGateway("shop", "edge").Namespace("shop", "istio-injection=disabled")
	}),
	fires("already down", note, "Deployment off/edge", func(b builder) {
		b.Namespace("off", "istio-injection=disabled").InjectedGateway("off", "edge", meshtest.NotReady())
	}),
	misses("injected", func(b builder) { b.Namespace("edge").InjectedGateway("edge", "edge") }),
)

func templatePin(namespace, name string) func(builder) {
	return func(b builder) {
		b.Namespace("free").Deployment(namespace, "app", meshtest.PodLabels("istio.io/rev="+name))
	}
}

var _ = cases("template-pin-ignored",
	fires("canary", note, "Deployment shop/app", templatePin("shop", newRev)),
	fires("hold-back", warning, "Deployment shop/app", templatePin("shop", oldRev)),
	misses("same tag", templatePin("shop", "stable")),
	misses("unlabelled namespace", templatePin("free", oldRev)),
)

var maistraInjector = manifests(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
  metadata: {name: maistra},
  webhooks: [{name: sidecar-injector.istio.io, clientConfig: {service: {namespace: ossm, name: istiod-basic}},
    namespaceSelector: {matchExpressions: [{key: maistra.io/member-of, operator: Exists},
  {key: maistra.io/ignore-namespace, operator: DoesNotExist}]}}]}`)

var _ = cases("foreign-injector",
	fires("both", blocker, "MutatingWebhookConfiguration maistra, Namespace shop", maistraInjector,
		func(b builder) { b.Namespace("shop", "istio.io/rev=stable", "maistra.io/member-of=ossm") }),
	misses("ignored", maistraInjector, func(b builder) {
		b.Namespace("shop", "istio.io/rev=stable", "maistra.io/member-of=ossm", "maistra.io/ignore-namespace=true")
	}),
)

func pausedWeb(b builder) {
	meshtest.Edit(b, snapshot.Deployments, "shop", "web", func(d *appsv1.Deployment) { d.Spec.Paused = true })
}

func shopBudget(name, limit string) func(builder) {
	return istio(snapshot.DisruptionBudgets.Resource, "shop/"+name, "{selector: {}, "+limit+"}")
}

var _ = cases("eviction-blocked",
	fires("strict", warning, "Deployment shop/web, PodDisruptionBudget shop/a", pausedWeb,
		shopBudget("a", "minAvailable: 100%")),
	fires("two", warning, "Deployment shop/web, PodDisruptionBudget shop/a, PodDisruptionBudget shop/b", pausedWeb,
		shopBudget("a", "maxUnavailable: 1"), shopBudget("b", "maxUnavailable: 1")),
	misses("loose", pausedWeb, shopBudget("a", "maxUnavailable: 1")),
	misses("a restart needs no eviction", shopBudget("a", "maxUnavailable: 0")),
)

func istioCSR(b builder) {
	b.Namespace("cert-manager").Deployment("cert-manager", "csr", meshtest.Template(func(pod *corev1.PodTemplateSpec) {
		pod.Spec.Containers[0].Image = "quay.io/jetstack/cert-manager-istio-csr:v0.14.0"
	}))
}

func servingCertificate(revision string) func(builder) {
	return istio(snapshot.IstiodCertificates.Resource, "istio-system/istiod",
		"{dnsNames: [istiod-"+revision+".istio-system.svc]}")
}

var _ = cases("istio-csr-revision",
	fires("not listed", blocker, "Certificate istio-system/istiod", istioCSR, servingCertificate(oldRev)),
	fires("no certificate", warning, "Deployment cert-manager/csr", istioCSR),
	misses("listed", istioCSR, servingCertificate(newRev)),
)
