// Package routes makes the VirtualServices that lead other clusters and machines to a new istiod. It does no I/O.
package routes

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Missing pairs each route to the old revision with the one that the new revision lacks. The new route names the
// revision, so it wins over a wildcard, and takes nothing from the old one.
func Missing(m *mesh.Mesh, u api.Upgrade) iter.Seq2[*snapshot.VirtualService, *snapshot.VirtualService] {
	return func(yield func(old, route *snapshot.VirtualService) bool) {
		oldName, name, planned := m.ServerName(u.FromRevision), m.ServerName(u.ToRevision), sets.New[string]()
		for _, old := range m.Routes(u.FromRevision) {
			route := &snapshot.VirtualService{
				TypeMeta: metav1.TypeMeta{
					APIVersion: "networking.istio.io/v1beta1", Kind: snapshot.VirtualServices.Kind,
				},
				ObjectMeta: metav1.ObjectMeta{
					Namespace: old.Namespace, Name: mesh.Renamed(old.Name, u),
				},
			}
			route.Spec.Gateways, route.Spec.ExportTo = old.Spec.GetGateways(), old.Spec.GetExportTo()
			for _, host := range old.Spec.GetHosts() {
				route.Spec.Hosts = append(route.Spec.Hosts, strings.Replace(host, oldName, name, 1))
			}
			for _, each := range old.Spec.GetTls() {
				// A wildcard and a route by name can share a port, which takes each name once.
				tls := rerouted(m, u.ToRevision, each)
				tls.Match = slices.DeleteFunc(tls.GetMatch(), func(match *networking.TLSMatchAttributes) bool {
					listener := fmt.Sprint(old.Namespace, old.Spec.GetGateways(), match.GetPort())
					taken := planned.Has(listener)
					planned.Insert(listener)
					return taken
				})
				if len(tls.GetMatch()) > 0 {
					route.Spec.Tls = append(route.Spec.Tls, tls)
				}
			}
			if len(route.Spec.GetTls()) > 0 && !yield(old, route) {
				return
			}
		}
	}
}

// rerouted returns a route for the ports that do not lead to the new revision yet.
func rerouted(m *mesh.Mesh, revision string, old *networking.TLSRoute) *networking.TLSRoute {
	name, route := m.ServerName(revision), old.DeepCopy()
	destination := route.GetRoute()[0].GetDestination()
	_, domain, qualified := strings.Cut(destination.GetHost(), ".svc.")
	if !qualified {
		domain = "cluster.local"
	}
	destination.Host = name + "." + domain
	route.Match = slices.DeleteFunc(route.GetMatch(), func(match *networking.TLSMatchAttributes) bool {
		match.SniHosts = []string{name, destination.GetHost()}
		return m.Routed(revision, match.GetPort())
	})
	return route
}
