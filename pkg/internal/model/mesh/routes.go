package mesh

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Routes returns the VirtualServices whose one job is to lead remote clusters and machines through a gateway to a
// revision, by the name of its Service or by any name.
func (m *Mesh) Routes(revision string) []*snapshot.VirtualService {
	if m.IsRemote() || m.Primary != nil {
		return nil
	}
	other := func(route *networking.TLSRoute, namespace string) bool {
		to := destinations(route.GetRoute())
		return len(to) != 1 || len(m.Naming(revision, namespace, to)) == 0 ||
			slices.ContainsFunc(route.GetMatch(), func(match *networking.TLSMatchAttributes) bool {
				return slices.ContainsFunc(match.GetSniHosts(), func(host string) bool {
					return host != "*" && !strings.HasPrefix(host, m.ServerName(revision))
				})
			})
	}
	return slices.DeleteFunc(snapshot.VirtualServices.In(m.Snapshot), func(v *snapshot.VirtualService) bool {
		spec := &v.Spec
		return len(spec.GetGateways()) == 0 || len(spec.GetTls()) == 0 || len(spec.GetHttp())+len(spec.GetTcp()) > 0 ||
			slices.ContainsFunc(spec.GetTls(), func(route *networking.TLSRoute) bool {
				return other(route, v.Namespace)
			})
	})
}

// ServerName is what a proxy or an API server asks a gateway for, to reach a revision.
func (m *Mesh) ServerName(revision string) string {
	return Suffixed("istiod", revision) + "." + m.IstioNamespace + ".svc"
}

// Routed reports whether any VirtualService leads that name from a port of a gateway to the revision.
func (m *Mesh) Routed(revision string, port uint32) bool {
	for _, v := range snapshot.VirtualServices.In(m.Snapshot) {
		for _, route := range v.Spec.GetTls() {
			if len(m.Naming(revision, v.Namespace, destinations(route.GetRoute()))) > 0 &&
				slices.ContainsFunc(route.GetMatch(), func(match *networking.TLSMatchAttributes) bool {
					return match.GetPort() == port && slices.Contains(match.GetSniHosts(), m.ServerName(revision))
				}) {
				return true
			}
		}
	}
	return false
}

// OwnRoutes are those of its routes that are removed with a revision: all that Git and Helm do not own.
func (m *Mesh) OwnRoutes(revision string) []*snapshot.VirtualService {
	return slices.DeleteFunc(m.Routes(revision), func(v *snapshot.VirtualService) bool {
		return GitOwner(v) != "" || ReleaseOf(v).Name != ""
	})
}
