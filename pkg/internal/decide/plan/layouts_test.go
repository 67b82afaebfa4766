package plan

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestThirdRevisionIsLeftAlone(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Revision("1-30-0", "1.30.0").Tag("legacy", "1-30-0").
		Namespace("archive", "istio.io/rev=legacy").Deployment("archive", "app"), old)
	w.run(w.forward(ForwardOptions{}))
	w.run(Finalize(w.input()))
	m := w.Mesh()
	if m.Revision(old) != nil || m.Revision("1-30-0") == nil {
		t.Errorf("finalize left %d revisions", len(m.Revisions))
	}
	expect(t, []string{m.Tag("legacy").Revision, w.revisions()["archive/app"], w.revisions()["shop/web"]}, "1-30-0", "1-30-0", target)
}

func TestNamespacesInjectedByDefaultStayInjected(t *testing.T) {
	for _, strategy := range []Strategy{StrategyRelabel, StrategyTags} {
		t.Run(string(strategy), func(t *testing.T) {
			b := meshtest.Shop(t)
			meshtest.Edit(b, snapshot.MutatingWebhooks, "", "istio-revision-tag-default", func(webhook *admissionv1.MutatingWebhookConfiguration) {
				without := func(keys ...string) *metav1.LabelSelector {
					selector := &metav1.LabelSelector{}
					for _, key := range keys {
						selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist})
					}
					return selector
				}
				auto := *webhook.Webhooks[0].DeepCopy()
				auto.Name = "auto.sidecar-injector.istio.io"
				auto.NamespaceSelector, auto.ObjectSelector = without(mesh.InjectionLabel, mesh.RevisionLabel), without(mesh.InjectLabel, mesh.RevisionLabel)
				webhook.Webhooks = append(webhook.Webhooks, auto)
			})
			w := newWorld(t, b.Namespace("plain").Deployment("plain", "app").Namespace("empty").
				Namespace("out", "istio-injection=disabled").Deployment("out", "app"), old)
			before := w.state()
			w.afterStep = func(added step.Step) {
				if routing := w.Mesh().Routing; routing.NamespaceInjector("plain").Revision == "" || routing.NamespaceInjector("out").Revision != "" {
					t.Fatalf("%s %s changes which namespaces are injected", added.Action, added.Object)
				}
			}

			w.run(w.forward(ForwardOptions{Strategy: strategy}))
			m := w.Mesh()
			expect(t, []string{before["plain/app"], w.revisions()["plain/app"], m.Routing.NamespaceInjector("empty").Revision}, old, target, target)
			if labels, dependents := m.Routing.NamespaceLabels("plain").Pairs(), m.Dependents(old, ""); len(labels)+len(dependents) > 0 {
				t.Errorf("plain is labelled %v; on the old revision: %v", labels, dependents)
			}

			w.run(w.rollback(RollbackOptions{KeepRevision: true}))
			if diff := cmp.Diff(before, w.state()); diff != "" {
				t.Errorf("after the rollback (-want +got):\n%s", diff)
			}
		})
	}
}

func TestUnpinnedKeepsHubAndVariant(t *testing.T) {
	parse := func(text string) *overlay.Overlay {
		values, err := overlay.Parse([]overlay.File{{Name: "values", Data: []byte(text)}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return values
	}
	for given, want := range map[string]string{
		"global: {hub: hub.example:5000/istio, tag: 1.31.1, variant: distroless}": "global: {hub: hub.example:5000/istio, variant: distroless}",
		"global: {tag: 1.31.1-distroless}":                                        "global: {tag: 1.31.4-distroless}",
		"pilot: {image: 'hub.example:5000/1.31.1/pilot:1.31.1@sha256:01'}":        "pilot: {image: 'hub.example:5000/1.31.1/pilot:1.31.4'}",
		"pilot: {image: 'hub.example:5000/pilot@sha256:01'}":                      "pilot: {image: 'hub.example:5000/pilot@sha256:01'}",
	} {
		expect(t, []string{string(settings.Unpinned(parse(given), "1.31.1", "1.31.4").YAML())}, string(parse(want).YAML()))
	}
}

func TestGatewayIsCarriedOnlyIfItsImageCanBe(t *testing.T) {
	for image, want := range map[string][]string{
		"hub.example:5000/proxyv2:1.31.0-distroless": {"hub.example:5000/proxyv2:1.32.0-distroless"},
		"hub.example:5000/proxyv2@sha256:01":         nil,
	} {
		w := shop(t)
		meshtest.Edit(w.Builder, snapshot.Deployments, meshtest.IstioNamespace, "istio-ingressgateway", func(d *appsv1.Deployment) {
			d.Spec.Template.Spec.Containers[0].Image = image
		})
		w.rendered = CarriedGateways(w.input())
		var images []string
		for _, object := range slices.DeleteFunc(slices.Clone(w.rendered), func(o *unstructured.Unstructured) bool { return o.GetKind() != "Deployment" }) {
			images = append(images, step.Convert(object, &appsv1.Deployment{}).Spec.Template.Spec.Containers[0].Image)
		}
		expect(t, images, want...)
		if want == nil {
			wantProblem(t, w.forward(ForwardOptions{}).LeftBehind, "Deployment istio-system/istio-ingressgateway", "-f")
		}
	}
}
