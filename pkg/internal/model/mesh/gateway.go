package mesh

import (
	"cmp"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// KubeGateway is a Gateway API gateway or waypoint that Istio serves.
type KubeGateway struct {
	*gatewayv1.Gateway
	// Owner is the revision that programs it, or "" if none does.
	Owner string
	// Workload is nil unless istiod deploys the gateway's pods.
	Workload *Workload
}

// Ref names the Gateway object.
func (g *KubeGateway) Ref() api.Object { return snapshot.KubeGateways.Ref(g.Gateway) }

// PassesLabelsToPods reports whether istiod copies the Gateway's labels to its pods, so that changing one rolls them.
func (g *KubeGateway) PassesLabelsToPods() bool {
	return g.Spec.Infrastructure == nil || g.Spec.Infrastructure.Labels == nil
}

// PassesAnnotationsToPods says the same of its annotations.
func (g *KubeGateway) PassesAnnotationsToPods() bool {
	return g.Spec.Infrastructure == nil || g.Spec.Infrastructure.Annotations == nil
}

func (m *Mesh) findKubeGateways() []*KubeGateway {
	deployed := map[[2]string]*Workload{}
	for _, w := range m.Workloads {
		if w.Role == RoleKubeGateway || w.Role == RoleWaypoint {
			name := cmp.Or(w.Template.Labels["gateway.networking.k8s.io/gateway-name"],
				w.Template.Labels["istio.io/gateway-name"])
			deployed[[2]string{w.Ref.Namespace, name}] = w
		}
	}
	var gateways []*KubeGateway
	for _, gateway := range snapshot.KubeGateways.In(m.Snapshot) {
		workload := deployed[[2]string{gateway.Namespace, gateway.Name}]
		class := string(gateway.Spec.GatewayClassName)
		if workload != nil || class == "istio" || strings.HasPrefix(class, "istio-") {
			owner := m.Routing.GatewayOwner(gateway.Namespace, gateway.Labels[RevisionLabel])
			gateways = append(gateways, &KubeGateway{Gateway: gateway, Owner: owner, Workload: workload})
		}
	}
	return gateways
}
