package mesh

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// ControllerVersionAnnotation is where istiod notes which generation of its controller has deployed a Gateway.
const ControllerVersionAnnotation = "gateway.istio.io/controller-version"

// KubeGateway is a Gateway API gateway or waypoint that Istio serves.
type KubeGateway struct {
	*gatewayv1.Gateway
	// Owner is the revision that programs it, or "" if none does.
	Owner string
	// Workload is nil unless istiod deploys the gateway's pods.
	Workload *Workload

	ownerVersion release.Version
}

// Ref names the Gateway object.
func (g *KubeGateway) Ref() api.Object { return snapshot.KubeGateways.Ref(g.Gateway) }

// PassesLabelsToPods reports whether istiod copies the Gateway's labels to its pods, so that changing one rolls them.
func (g *KubeGateway) PassesLabelsToPods() bool {
	return g.infrastructure().Labels == nil
}

// PassesAnnotationsToPods says the same of its annotations.
func (g *KubeGateway) PassesAnnotationsToPods() bool {
	return g.infrastructure().Annotations == nil
}

func (g *KubeGateway) infrastructure() *gatewayv1.GatewayInfrastructure {
	if g.Spec.Infrastructure == nil || !g.ownerVersion.Has(release.GatewayInfrastructure) {
		return &gatewayv1.GatewayInfrastructure{}
	}
	return g.Spec.Infrastructure
}

// PodsInjected reports whether its pods take their proxy from an injector, which no label of the Gateway can hold back.
func (g *KubeGateway) PodsInjected() bool {
	return g.Workload != nil && g.Workload.AsksForProxy()
}

// Shuns reports whether an istiod keeps off the Gateway because a later one has marked it.
func (g *KubeGateway) Shuns(istiod release.Version) bool {
	mark := g.Annotations[ControllerVersionAnnotation]
	return istiod.Has(release.GatewayPodsInjected) && istiod.Has(release.GatewayControllerVersion) &&
		mark != "" && mark != "1"
}

// GatewayOwner returns the revision whose proxy a Gateway API gateway gets, if its own revision label is label.
// Unlike injection, the object's label outranks the namespace's, and istio-injection does not count.
func (r *Routing) GatewayOwner(namespace, label string) string {
	name := cmp.Or(label, r.namespaces[namespace][RevisionLabel])
	owner := r.resolveForGateway(cmp.Or(name, Default))
	if owner == "" && name == "" && r.versions[r.defaultValidator].Has(release.GatewayOwnedByValidator) {
		owner = r.defaultValidator
	}
	if owner != "" && r.versions[owner].Has(release.GatewayDeployedByRevision) {
		return owner
	}
	// An istiod that knows no owners deploys what no other claims, and leaves the proxy to the injectors.
	for _, version := range r.versions {
		if version.Has(release.GatewayPodsInjected) {
			var pod corev1.PodTemplateSpec
			if pod.Labels = map[string]string{InjectLabel: "true"}; label != "" {
				pod.Labels[RevisionLabel] = label
			}
			return r.Inject(namespace, &pod).Revision
		}
	}
	return ""
}

// resolveForGateway also knows the tags that have no injector, as in a mesh without sidecars.
func (r *Routing) resolveForGateway(name string) string {
	if revision := r.Resolve(name); revision != "" || !r.versions[r.serviceTags[name]].Has(release.TagServices) {
		return revision
	}
	return r.serviceTags[name]
}

// NeedsValidator reports whether neither a label nor the default tag gives a Gateway an owner.
func (r *Routing) NeedsValidator(g *KubeGateway) bool {
	return cmp.Or(g.Labels[RevisionLabel], r.namespaces[g.Namespace][RevisionLabel]) == "" &&
		r.resolveForGateway(Default) == ""
}

// HidesGateway reports whether a revision label of the Gateway's own keeps a revision from reading it at all.
func (r *Routing) HidesGateway(label, revision string) bool {
	return label != "" && label != revision && !r.versions[revision].Has(release.GatewayFollowsTag)
}

// gatewayOf names the Gateway that a workload was deployed for, or is "".
func gatewayOf(w *Workload) string {
	if w.Object != nil {
		for _, owner := range w.Object.GetOwnerReferences() {
			if owner.Kind == snapshot.KubeGateways.Kind &&
				strings.HasPrefix(owner.APIVersion, gatewayv1.GroupName+"/") {
				return owner.Name
			}
		}
	}
	return ""
}

func (m *Mesh) findKubeGateways() []*KubeGateway {
	deployed := map[[2]string]*Workload{}
	for _, w := range m.Workloads {
		if w.Role == RoleKubeGateway || w.Role == RoleWaypoint {
			name := cmp.Or(gatewayOf(w), w.Template.Labels["gateway.networking.k8s.io/gateway-name"],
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
			gateways = append(gateways, &KubeGateway{
				Gateway: gateway, Owner: owner, Workload: workload, ownerVersion: m.Routing.versions[owner],
			})
		}
	}
	return gateways
}
