package mesh_test

import (
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestEachMinorsPodsNameTheirRevision(t *testing.T) {
	for _, version := range []string{"1.16.7", "1.17.8", "1.18.7", "1.22.8", "1.23.6", "1.24.6", "1.30.3"} {
		m := meshtest.Cluster(t).Revision("r", version).Tag("stable", "r").IngressGateway("r").EastWestGateway("r").
			NodeAgents("r", version).Namespace("shop", "istio.io/rev=stable").Deployment("shop", "web").
			KubeGateway("shop", "edge").Mesh()
		for _, w := range m.Workloads {
			// These charts give ztunnel no revision, so it calls the plain istiod.
			plain := w.IsZtunnel() && version < "1.20"
			if w.Ref.Name != "istiod-r" && !w.IsCNI() && w.Runs("r") == plain {
				t.Errorf("%s: %s runs %v", version, w.Ref, w.Proxies())
			}
		}
		if w := m.Gateways[0].Workload; w == nil || w.Role != mesh.RoleKubeGateway || w.PinnedImage() != "" {
			t.Errorf("%s: the Gateway's Deployment is not known as such", version)
		}
	}
}

func TestInfrastructureLabelsCountOnceIstiodReadsThem(t *testing.T) {
	for version, passes := range map[string]bool{"1.20.8": true, "1.21.0": false} {
		b := meshtest.Cluster(t).Revision("r", version).Namespace("shop", "istio.io/rev=r").KubeGateway("shop", "edge")
		meshtest.Edit(b, snapshot.KubeGateways, "shop", "edge", func(g *gatewayv1.Gateway) {
			g.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{
				Labels: map[gatewayv1.LabelKey]gatewayv1.LabelValue{"team": "edge"},
			}
		})
		if got := b.Mesh().Gateways[0].PassesLabelsToPods(); got != passes {
			t.Errorf("%s: got %v", version, got)
		}
	}
}

func TestATagWithOnlyAServiceOwnsGateways(t *testing.T) {
	m := meshtest.Shop(t).Remove(snapshot.MutatingWebhooks.Resource, "", "istio-revision-tag-stable").Mesh()
	if got := m.Routing.GatewayOwner("shop", ""); got != meshtest.Old {
		t.Errorf("got %q", got)
	}
}
