package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestCarriedGatewaysChangeOnlyImageAndRevision(t *testing.T) {
	w := shop(t)
	meshtest.Edit(w.Builder, snapshot.Deployments, meshtest.IstioNamespace, "istio-ingressgateway", func(d *appsv1.Deployment) {
		d.ResourceVersion = "7"
		pod := &d.Spec.Template.Spec
		pod.Containers[0].Image = "mirror.example:5000/proxyv2:1.31.0-distroless@sha256:abc"
		pod.Containers[0].Env = []corev1.EnvVar{{Name: "CA_ADDR", Value: "istiod-1-31-0.istio-system.svc:15012"}, {Name: "OWN", Value: old}}
		pod.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: "istio-" + old},
		}}}}
	})
	in := w.input()
	var objects []string
	for _, object := range CarriedGateways(in) {
		objects = append(objects, object.GetKind()+" "+revisionOf(object)+" "+object.GetLabels()["operator.istio.io/version"]+object.GetResourceVersion())
		if object.GetKind() == snapshot.Deployments.Kind {
			template := step.Convert(object, &appsv1.Deployment{}).Spec.Template
			proxy := template.Spec.Containers[0]
			expect(t, []string{proxy.Image, proxy.Env[0].Value, proxy.Env[1].Value, template.Spec.Volumes[0].ConfigMap.Name, template.Annotations[mesh.RevisionLabel]},
				"mirror.example:5000/proxyv2:1.32.0-distroless", "istiod-1-32-0.istio-system.svc:15012", old, "istio-"+target, target)
		}
	}
	expect(t, slices.Sorted(slices.Values(objects)), "Deployment 1-32-0 1.32.0", "Service 1-32-0 1.32.0")
	if step.ValueOf(in.Installed) != step.ValueOf(w.installed()) {
		t.Error("the live objects were changed")
	}
}

func ambientShop(t *testing.T) *world {
	w := newWorld(t, meshtest.Shop(t).NodeAgents(old, meshtest.OldVersion), old)
	rendering := &world{Builder: meshtest.Cluster(t).Revision(target, meshtest.NewVersion).NodeAgents(target, meshtest.NewVersion)}
	w.rendered = append(w.rendered, slices.DeleteFunc(rendering.installed(), func(o *unstructured.Unstructured) bool {
		return o.GetLabels()[mesh.ComponentLabel] == "Pilot"
	})...)
	return w
}

func TestRecoveredSettingsKeepTheCNIFolders(t *testing.T) {
	for _, recovered := range []bool{true, false} {
		w := ambientShop(t)
		w.record.Recovered = recovered
		meshtest.Edit(w.Builder, snapshot.DaemonSets, meshtest.IstioNamespace, "istio-cni-node", func(d *appsv1.DaemonSet) {
			d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "cni-bin-dir", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data/cni"}}}}
		})
		p := w.forward(ForwardOptions{NodeAgents: true})
		for _, agent := range []string{"istio-cni-node", "ztunnel"} {
			if applied := slices.Contains(writes(p), "apply DaemonSet istio-system/"+agent); applied == recovered || applied == (len(p.LeftBehind) == 2) {
				t.Errorf("recovered %t: writes %q, left behind %v", recovered, writes(p), p.LeftBehind)
			}
		}
	}
}

func TestOrderOfNodeAgents(t *testing.T) {
	w := ambientShop(t)
	awaited := func(p *step.Plan) []string {
		var names []string
		for _, stage := range p.Stages {
			for _, move := range step.Actions[step.Move](stage) {
				if move.Namespace == meshtest.IstioNamespace {
					names = append(names, move.Name+strings.Repeat(", gate", len(step.Actions[step.Gate](stage))))
				}
			}
		}
		return names
	}

	unasked := w.forward(ForwardOptions{})
	expect(t, awaited(unasked), "istio-ingressgateway, gate")
	if left := unasked.LeftBehind; len(left) != 2 || !strings.Contains(left[0].Fix, "--node-agents") {
		t.Errorf("left behind: %v", left)
	}
	expect(t, awaited(w.run(w.forward(ForwardOptions{NodeAgents: true}))), "istio-cni-node, gate", "ztunnel, gate", "istio-ingressgateway, gate")
	expect(t, awaited(w.run(w.rollback(RollbackOptions{}))), "istio-ingressgateway", "ztunnel", "istio-cni-node")
}

// withoutRevision is a mesh as plain istioctl install leaves it, with or without the default tag that it makes.
func withoutRevision(t *testing.T, tagged bool) *world {
	b := meshtest.Cluster(t).Revision(mesh.Default, meshtest.OldVersion)
	if tagged {
		b.Tag(mesh.Default, mesh.Default)
	}
	b.Namespace("apps", "istio-injection=enabled").Deployment("apps", "web").KubeGateway("apps", "edge")
	return newWorld(t, b, mesh.Default)
}

func TestUnlabelledGatewayNeverHasTwoOwners(t *testing.T) {
	for _, tagged := range []bool{true, false} {
		for _, strategy := range []Strategy{StrategyRelabel, StrategyTags} {
			w := withoutRevision(t, tagged)
			before := w.state()
			label := func() string { return w.Mesh().Gateways[0].Labels[mesh.RevisionLabel] }
			w.afterStep = func(added step.Step) {
				m := w.Mesh()
				if label()+m.Routing.NamespaceLabels("apps").Name() == "" && m.Routing.Resolve(mesh.Default) == target && m.Revision(mesh.Default) != nil {
					t.Errorf("tagged %t, %s: both istiods claim the Gateway after %s %s", tagged, strategy, added.Action, added.Object)
				}
			}
			w.run(w.forward(ForwardOptions{Strategy: strategy}))
			w.run(w.rollback(RollbackOptions{KeepRevision: true}))
			if diff := cmp.Diff(before, w.state()); diff != "" {
				t.Errorf("tagged %t, %s: after rollback (-want +got):\n%s", tagged, strategy, diff)
			}
			w.record.ClearUndo()
			w.run(w.forward(ForwardOptions{Strategy: strategy}))
			w.run(Finalize(w.input()))
			if m := w.Mesh(); label() != "" || m.Gateways[0].Owner != target || len(m.Tags) != 1 || m.Revision(mesh.Default) != nil {
				t.Errorf("tagged %t, %s: after finalize, label %q in %v", tagged, strategy, label(), m.Status())
			}
		}
	}
}

func TestGatewaysAreHeldAndThenMovedOneByOne(t *testing.T) {
	w := shop(t)
	w.KubeGateway("shop", "edge").KubeGateway("shop", "quiet")
	meshtest.Edit(w.Builder, snapshot.KubeGateways, "shop", "quiet", func(g *gatewayv1.Gateway) {
		g.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{Labels: map[gatewayv1.LabelKey]gatewayv1.LabelValue{"team": "edge"}}
	})
	p := w.forward(ForwardOptions{Strategy: StrategyTags})
	const holdTag = "MutatingWebhookConfiguration istio-revision-tag-meshupgrade-hold"
	expect(t, writes(p), slices.Concat(
		[]string{"create " + holdTag, "label Gateway shop/edge", "wait Deployment shop/edge-istio", "label Gateway shop/quiet"},
		tagMoves, []string{"label Namespace stock"}, restarts,
		[]string{"label Gateway shop/edge", "wait Deployment shop/edge-istio", "gate", "label Gateway shop/quiet", "wait Deployment shop/quiet-istio", "gate"},
		gatewayMove, []string{"delete " + holdTag})...)
	var warned []string
	for _, stage := range p.Stages {
		for _, added := range stage.Steps {
			if strings.Contains(added.Warning, "so they restart") {
				warned = append(warned, added.Object.Name)
			}
		}
	}
	expect(t, warned, "edge")
}
