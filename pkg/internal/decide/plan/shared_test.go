package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func shopWithGateway(t *testing.T, change func(*appsv1.Deployment)) *world {
	b := meshtest.Shop(t)
	meshtest.Edit(b, snapshot.Deployments, meshtest.IstioNamespace, "istio-ingressgateway", change)
	return newWorld(t, b, old)
}

func TestCarriedGatewaysChangeOnlyImageAndRevision(t *testing.T) {
	w := shopWithGateway(t, func(d *appsv1.Deployment) {
		d.ResourceVersion = "7"
		pod := &d.Spec.Template.Spec
		pod.Containers[0].Image = "mirror.example:5000/proxyv2:1.31.0-distroless@sha256:abc"
		pod.Containers[0].Env = []corev1.EnvVar{
			{Name: "CA_ADDR", Value: "istiod-1-31-0.istio-system.svc:15012"}, {Name: "OWN", Value: old},
		}
		config := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: "istio-" + old}}
		pod.Volumes = []corev1.Volume{{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: config}}}
	})
	in := w.input()
	var objects []string
	for _, object := range component.CarriedGateways(in.Record.Upgrade, in.Installed) {
		version := object.GetLabels()["operator.istio.io/version"]
		objects = append(objects, object.GetKind()+" "+revisionOf(object)+" "+version+object.GetResourceVersion())
		if object.GetKind() == snapshot.Deployments.Kind {
			template := step.Convert(object, &appsv1.Deployment{}).Spec.Template
			proxy := template.Spec.Containers[0]
			expect(t, []string{proxy.Image, proxy.Env[0].Value, proxy.Env[1].Value},
				"mirror.example:5000/proxyv2:1.32.0-distroless", "istiod-1-32-0.istio-system.svc:15012", old)
			expect(t, []string{template.Spec.Volumes[0].ConfigMap.Name, template.Annotations[mesh.RevisionLabel]},
				"istio-"+target, target)
		}
	}
	expect(t, slices.Sorted(slices.Values(objects)), "Deployment 1-32-0 1.32.0", "Service 1-32-0 1.32.0")
	if step.ValueOf(in.Installed) != step.ValueOf(w.Installed()) {
		t.Error("the live objects were changed")
	}
}

func ambientShop(t *testing.T) *world {
	return newWorld(t, meshtest.Shop(t).NodeAgents(old, meshtest.OldVersion), old)
}

func TestRecoveredSettingsKeepTheCNIFolders(t *testing.T) {
	ownFolder := func(d *appsv1.DaemonSet) {
		folder := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data/cni"}}
		d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "cni-bin-dir", VolumeSource: folder}}
	}
	for _, recovered := range []bool{true, false} {
		w := ambientShop(t)
		w.record.Recovered = recovered
		kubesim.Edit(w.Cluster.Cluster, snapshot.DaemonSets, meshtest.IstioNamespace, "istio-cni-node", ownFolder)
		w.Settle()
		p := w.forward(plan.ForwardOptions{NodeAgents: true})
		for _, agent := range []string{"istio-cni-node", "ztunnel"} {
			applied := slices.Contains(writes(p), "apply DaemonSet istio-system/"+agent)
			if applied == recovered || applied == (len(p.LeftBehind) == 2) {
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

	unasked := w.forward(plan.ForwardOptions{})
	expect(t, awaited(unasked), "istio-ingressgateway, gate")
	if left := unasked.LeftBehind; len(left) != 2 || !strings.Contains(left[0].Fix, "--node-agents") {
		t.Errorf("left behind: %v", left)
	}
	expect(t, awaited(w.run(w.forward(plan.ForwardOptions{NodeAgents: true}))),
		"istio-cni-node, gate", "ztunnel, gate", "istio-ingressgateway, gate")
	expect(t, awaited(w.run(w.rollback(plan.RollbackOptions{}))), "istio-ingressgateway", "ztunnel", "istio-cni-node")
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
		for _, strategy := range []policy.Strategy{policy.StrategyRelabel, policy.StrategyTags} {
			w := withoutRevision(t, tagged)
			before := w.state()
			label := func() string { return w.Mesh().Gateways[0].Labels[mesh.RevisionLabel] }
			w.afterStep = func(each step.Step) {
				m := w.Mesh()
				unlabelled := label()+m.Routing.NamespaceLabels("apps").Name() == ""
				if unlabelled && m.Routing.Resolve(mesh.Default) == target && m.Revision(mesh.Default) != nil {
					t.Errorf("tagged %t, %s: both istiods claim the Gateway after %s %s",
						tagged, strategy, each.Action, each.Object)
				}
			}
			w.run(w.forward(plan.ForwardOptions{Strategy: strategy}))
			w.run(w.back())
			if diff := cmp.Diff(before, w.state()); diff != "" {
				t.Errorf("tagged %t, %s: after rollback (-want +got):\n%s", tagged, strategy, diff)
			}
			w.record.ClearUndo()
			w.run(w.forward(plan.ForwardOptions{Strategy: strategy}))
			w.run(plan.Finalize(w.input()))
			m := w.Mesh()
			if label() != "" || m.Gateways[0].Owner != target || len(m.Tags) != 1 || m.Revision(mesh.Default) != nil {
				t.Errorf("tagged %t, %s: after finalize, label %q in %v", tagged, strategy, label(), m.Status())
			}
		}
	}
}

func TestGatewaysAreHeldAndThenMovedOneByOne(t *testing.T) {
	b := meshtest.Shop(t).KubeGateway("shop", "edge").KubeGateway("shop", "quiet")
	meshtest.Edit(b, snapshot.KubeGateways, "shop", "quiet", func(g *gatewayv1.Gateway) {
		g.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{
			Labels: map[gatewayv1.LabelKey]gatewayv1.LabelValue{"team": "edge"},
		}
	})
	p := newWorld(t, b, old).forward(plan.ForwardOptions{Strategy: policy.StrategyTags})
	const holdTag = "MutatingWebhookConfiguration istio-revision-tag-meshupgrade-hold"
	expect(t, writes(p), slices.Concat(
		[]string{"create " + holdTag},
		[]string{"label Gateway shop/edge", "wait Deployment shop/edge-istio", "label Gateway shop/quiet"},
		tagMoves, []string{"label Namespace stock"}, restarts,
		[]string{"label Gateway shop/edge", "wait Deployment shop/edge-istio", "gate"},
		[]string{"label Gateway shop/quiet", "wait Deployment shop/quiet-istio", "gate"},
		gatewayMove, []string{"delete " + holdTag})...)
	var warned []string
	for _, stage := range p.Stages {
		for _, each := range stage.Steps {
			if strings.Contains(each.Warning, "so they restart") {
				warned = append(warned, each.Object.Name)
			}
		}
	}
	expect(t, warned, "edge")
}

func TestAnInjectedComponentGatewayIsCarried(t *testing.T) {
	for _, from := range []string{old, mesh.Default} {
		w := newWorld(t, meshtest.Cluster(t).Revision(from, meshtest.OldVersion).EastWestGateway(from), from)
		w.rendered = component.CarriedGateways(w.record.Upgrade, w.Installed())
		w.run(w.forward(plan.ForwardOptions{}))
		expect(t, []string{w.revisions()["istio-system/istio-eastwestgateway"]}, target)
	}
}

func TestAZtunnelThatKnowsNoRevisionsIsLeft(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Revision(old, "1.18.7").NodeAgents(old, "1.18.7"), old)
	w.add(meshtest.Cluster(t).Revision(target, "1.19.10"), target)
	wantProblem(t, w.forward(plan.ForwardOptions{NodeAgents: true}).LeftBehind, "DaemonSet istio-system/ztunnel",
		"XDS_ADDRESS")
}
