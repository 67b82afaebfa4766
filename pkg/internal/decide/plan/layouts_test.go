package plan_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestThirdRevisionIsLeftAlone(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Revision("1-30-0", "1.30.0").Tag("legacy", "1-30-0").
		Namespace("archive", "istio.io/rev=legacy").Deployment("archive", "app"), old)
	w.run(w.forward(plan.ForwardOptions{}))
	w.run(plan.Finalize(w.input()))
	m := w.Mesh()
	if m.Revision(old) != nil || m.Revision("1-30-0") == nil {
		t.Errorf("finalize left %d revisions", len(m.Revisions))
	}
	expect(t, []string{m.Tag("legacy").Revision, w.revisions()["archive/app"], w.revisions()["shop/web"]},
		"1-30-0", "1-30-0", target)
}

// injectByDefault adds the webhook of enableNamespacesByDefault.
func injectByDefault(injector *admissionv1.MutatingWebhookConfiguration) {
	without := func(keys ...string) *metav1.LabelSelector {
		var terms []metav1.LabelSelectorRequirement
		for _, key := range keys {
			term := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}
			terms = append(terms, term)
		}
		return &metav1.LabelSelector{MatchExpressions: terms}
	}
	auto := *injector.Webhooks[0].DeepCopy()
	auto.Name = "auto.sidecar-injector.istio.io"
	auto.NamespaceSelector = without(mesh.InjectionLabel, mesh.RevisionLabel)
	auto.ObjectSelector = without(mesh.InjectLabel, mesh.RevisionLabel)
	injector.Webhooks = append(injector.Webhooks, auto)
}

func TestNamespacesInjectedByDefaultStayInjected(t *testing.T) {
	for _, strategy := range []policy.Strategy{policy.StrategyRelabel, policy.StrategyTags} {
		t.Run(string(strategy), func(t *testing.T) {
			b := meshtest.Shop(t)
			meshtest.Edit(b, snapshot.MutatingWebhooks, "", "istio-revision-tag-default", injectByDefault)
			w := newWorld(t, b.Namespace("plain").Deployment("plain", "app").Namespace("empty").
				Namespace("out", "istio-injection=disabled").Deployment("out", "app"), old)
			before := w.state()
			w.afterStep = func(each step.Step) {
				if w.Injector("plain", nil) == "" || w.Injector("out", nil) != "" {
					t.Fatalf("%s %s changes which namespaces are injected", each.Action, each.Object)
				}
			}

			w.run(w.forward(plan.ForwardOptions{Strategy: strategy}))
			m := w.Mesh()
			expect(t, []string{before["plain/app"], w.revisions()["plain/app"], w.Injector("empty", nil)},
				old, target, target)
			labels, dependents := m.Routing.NamespaceLabels("plain").Pairs(), m.Dependents(old, "")
			if len(labels)+len(dependents) > 0 {
				t.Errorf("plain is labelled %v; on the old revision: %v", labels, dependents)
			}

			w.run(w.back())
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
	for _, test := range []struct{ given, want string }{
		{
			"global: {hub: hub.example:5000/istio, tag: 1.31.1, variant: distroless}",
			"global: {hub: hub.example:5000/istio, variant: distroless}",
		},
		{"global: {tag: 1.31.1-distroless}", "global: {tag: 1.31.4-distroless}"},
		{
			"pilot: {image: 'hub.example:5000/1.31.1/pilot:1.31.1@sha256:01'}",
			"pilot: {image: 'hub.example:5000/1.31.1/pilot:1.31.4'}",
		},
		{"pilot: {image: 'hub.example:5000/pilot@sha256:01'}", "pilot: {image: 'hub.example:5000/pilot@sha256:01'}"},
	} {
		got := settings.Unpinned(parse(test.given), "1.31.1", "1.31.4")
		expect(t, []string{string(got.YAML())}, string(parse(test.want).YAML()))
	}
}

func TestGatewayIsCarriedOnlyIfItsImageCanBe(t *testing.T) {
	for image, want := range map[string][]string{
		"hub.example:5000/proxyv2:1.31.0-distroless": {"hub.example:5000/proxyv2:1.32.0-distroless"},
		"hub.example:5000/proxyv2@sha256:01":         nil,
	} {
		w := shopWithGateway(t, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
		w.rendered = component.CarriedGateways(w.input().Record.Upgrade, w.input().Installed)
		var images []string
		for _, object := range w.rendered {
			if object.GetKind() == snapshot.Deployments.Kind {
				images = append(images,
					step.Convert(object, &appsv1.Deployment{}).Spec.Template.Spec.Containers[0].Image)
			}
		}
		expect(t, images, want...)
		if want == nil {
			left := w.forward(plan.ForwardOptions{}).LeftBehind
			wantProblem(t, left, "Deployment istio-system/istio-ingressgateway", "-f")
		}
	}
}
