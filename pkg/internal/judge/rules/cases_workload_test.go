package rules

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func namespace(name string, labels ...string) scenario {
	return given(func(b builder) { b.Namespace(name, labels...) })
}

var askOld = meshtest.PodLabels("istio.io/rev=" + oldRev)

var _ = cases("injection-label-wins",
	ruleCase{
		name: "both", scenario: namespace("shop", "istio-injection=enabled", "istio.io/rev=stable"), want: note,
		objects: "Namespace shop",
	},
	ruleCase{name: "disabled", scenario: namespace("shop", "istio-injection=disabled", "istio.io/rev=stable")},
)

var _ = cases("pinned-to-old-revision",
	ruleCase{
		name: "relabelled", want: note, objects: "Namespace stock, Deployment plain/solo, Gateway shop/edge",
		scenario: given(func(b builder) {
			b.Namespace("plain").Deployment("plain", "solo", askOld).KubeGateway("shop", "edge", "istio.io/rev="+oldRev)
		}),
	},
	ruleCase{
		name: "bare pod", want: warning, objects: "Pod stock/debug",
		scenario: given(func(b builder) { b.Namespace("stock").Pod("stock", "debug", askOld) }),
	},
	ruleCase{
		name: "outranked by the namespace",
		scenario: given(func(b builder) {
			b.Namespace("stock", "istio.io/rev=stable").Deployment("stock", "db", askOld)
		}),
	},
)

var _ = cases("label-names-nothing",
	ruleCase{
		name: "namespace", scenario: namespace("shop", "istio.io/rev=gone"), want: warning, objects: "Namespace shop",
		says: "istio.io/rev=gone",
	},
	ruleCase{name: "no default injector", want: warning, objects: "Namespace payments", says: "istio-injection=enabled",
		scenario: given(func(b builder) {
			b.Remove(snapshot.MutatingWebhooks.Resource, "", "istio-revision-tag-default")
		})},
	ruleCase{name: "template", want: note, objects: "CronJob plain/nightly",
		scenario: given(func(b builder) {
			b.Namespace("plain").CronJob("plain", "nightly", meshtest.PodLabels("istio.io/rev=gone"))
		})},
	ruleCase{
		name: "gateway", want: note, objects: "Gateway shop/edge",
		scenario: given(func(b builder) { b.KubeGateway("shop", "edge", "istio.io/rev=gone") }),
	},
	ruleCase{name: "injection disabled", scenario: namespace("shop", "istio-injection=disabled", "istio.io/rev=gone")},
	ruleCase{
		name: "webhooks unseen", scenario: given(func(b builder) { b.Unseen(snapshot.MutatingWebhooks.Resource) }),
	},
	fires("no proxy to lose", note, "Namespace empty", namespace("empty", "istio.io/rev=gone").given),
	fires("the revision to come", warning, "Namespace empty", namespace("empty", "istio.io/rev="+newRev).given).
		saying("Once it is installed"),
)

// ownProxy adds a gateway whose template names its proxy's image.
func ownProxy(namespaceLabel, version string) func(builder) {
	return func(b builder) {
		b.Namespace("edge", namespaceLabel).YAML(`{apiVersion: apps/v1, kind: Deployment,
  metadata: {namespace: edge, name: ingress}, spec: {template: {spec: {containers: [
    {name: istio-proxy, image: "hub/proxyv2:` + version + `", args: [proxy, router]}]}}}}`)
	}
}

var _ = cases("proxy-image-pinned",
	ruleCase{
		name: "annotation", scenario: given(proxyImage("hub/proxyv2:1.31.0")), want: warning,
		objects: "Deployment shop/web",
	},
	ruleCase{
		name: "values", scenario: scenario{overlay: "global: {proxy: {image: 'hub/proxyv2:1.31.0'}}"}, want: warning,
		objects: theOverlay,
	},
	ruleCase{name: "already the target's", scenario: given(proxyImage("hub/proxyv2:1.32.0"))},
	ruleCase{name: "auto", scenario: given(func(b builder) { b.InjectedGateway("shop", "edge") })},
	fires("a gateway that no injector serves", warning, "Deployment edge/ingress",
		ownProxy("istio-injection=disabled", "1.31.0")).saying("raise its tag to 1.32.0"),
	fires("a gateway that is injected", warning, "Deployment edge/ingress",
		ownProxy("istio.io/rev=stable", "1.31.0")).saying("istio-proxy to auto"),
	misses("not injected, and raised", ownProxy("istio-injection=disabled", "1.32.0")),
)

var _ = cases("workload-not-restartable",
	ruleCase{
		name: "bare pod", scenario: given(func(b builder) { b.Pod("shop", "debug") }), want: warning,
		objects: "Pod shop/debug",
	},
	ruleCase{
		name: "OnDelete", want: warning, objects: "StatefulSet shop/cache", says: "OnDelete",
		scenario: given(func(b builder) {
			meshtest.Edit(b.StatefulSet("shop", "cache"), snapshot.StatefulSets, "shop", "cache",
				func(s *appsv1.StatefulSet) {
					s.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
				})
		}),
	},
	ruleCase{name: "no proxy", scenario: given(func(b builder) { b.Namespace("plain").Pod("plain", "debug") })},
	ruleCase{
		name: "already moved",
		scenario: given(func(b builder) {
			b.Revision(newRev, meshtest.NewVersion).Tag("stable", newRev).Pod("shop", "debug")
		}),
	},
	ruleCase{name: "Rollout", scenario: given(func(b builder) { b.Rollout("shop", "argo") })},
	ruleCase{
		name: "Rollout in a release", want: warning, objects: "Rollout shop/argo", says: "release",
		scenario: given(func(b builder) {
			meshtest.Edit(b.Rollout("shop", "argo"), snapshot.Rollouts, "shop", "argo", func(r *snapshot.Rollout) {
				r.Status.CurrentPodHash = "next"
			})
		}),
	},
	ruleCase{
		name:     "Rollouts unseen",
		scenario: given(func(b builder) { b.Rollout("shop", "argo").Unseen(snapshot.Rollouts.Resource) }),
	},
	ruleCase{
		name:     "controller unseen",
		scenario: given(func(b builder) { b.StatefulSet("shop", "cache").Unseen(snapshot.StatefulSets.Resource) }),
	},
)
