package precheck

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const AlphaGatewayAPI = "PILOT_ENABLE_ALPHA_GATEWAY_API"

// CRD returns the definition of a kind, or nil if it is not installed.
func (c *Check) CRD(r *snapshot.Resource) *snapshot.CRD {
	return snapshot.CRDs.Get(c.Snapshot, "", r.String())
}

func Serves(crd *snapshot.CRD, name string) bool {
	return slices.Contains(crd.Spec.Versions, snapshot.CRDVersion{Name: name, Served: true})
}

// BundleAtLeast follows istiod, for which a missing or unreadable annotation is too old, and a pre-release counts.
func BundleAtLeast(crd *snapshot.CRD, minimum string) bool {
	bundle, err := version.ParseGeneric(crd.Annotations["gateway.networking.k8s.io/bundle-version"])
	return err == nil && bundle.AtLeast(version.MustParseGeneric(minimum))
}

// IsManaged reports whether istiod deploys a Gateway's pods, which it does unless an address names an existing Service.
func IsManaged(g *mesh.KubeGateway) bool {
	addresses := g.Spec.Addresses
	return len(addresses) == 0 ||
		len(addresses) == 1 && ptr.Deref(addresses[0].Type, gatewayv1.IPAddressType) == gatewayv1.IPAddressType
}

// ParentGateways returns the Istio gateways that a route attaches to.
func (c *Check) ParentGateways(route *snapshot.Route) []*mesh.KubeGateway {
	return slices.DeleteFunc(slices.Clone(c.KubeGateways()), func(g *mesh.KubeGateway) bool {
		return !slices.ContainsFunc(route.Spec.Parents(), func(parent gatewayv1.ParentReference) bool {
			return ptr.Deref(parent.Kind, "Gateway") == "Gateway" && string(parent.Name) == g.Name &&
				string(ptr.Deref(parent.Namespace, gatewayv1.Namespace(route.Namespace))) == g.Namespace
		})
	})
}

// Attached returns the routes of a kind that Istio serves: those on one of its gateways, or on a Service.
func (c *Check) Attached(kind snapshot.Kind[*snapshot.Route]) []*snapshot.Route {
	return slices.DeleteFunc(kind.In(c.Snapshot), func(route *snapshot.Route) bool {
		onService := slices.ContainsFunc(route.Spec.Parents(), func(parent gatewayv1.ParentReference) bool {
			return ptr.Deref(parent.Kind, "") == "Service"
		})
		return !onService && len(c.ParentGateways(route)) == 0
	})
}
