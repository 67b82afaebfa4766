package plan

import (
	"fmt"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// addRoutes leads to the new revision wherever a gateway leads to the old one. The new route names the revision, so
// it wins over a wildcard, and takes nothing from the old one.
func (p *planner) addRoutes(stage *step.Stage) {
	name, planned := p.Mesh.ServerName(p.to), sets.New[string]()
	for _, old := range p.Mesh.Routes(p.from) {
		route := &snapshot.VirtualService{
			TypeMeta: metav1.TypeMeta{APIVersion: "networking.istio.io/v1beta1", Kind: snapshot.VirtualServices.Kind},
			ObjectMeta: metav1.ObjectMeta{
				Namespace: old.Namespace, Name: mesh.Renamed(old.Name, p.Record.Upgrade),
			},
		}
		route.Spec.Gateways, route.Spec.ExportTo = old.Spec.GetGateways(), old.Spec.GetExportTo()
		for _, host := range old.Spec.GetHosts() {
			route.Spec.Hosts = append(route.Spec.Hosts, strings.Replace(host, p.Mesh.ServerName(p.from), name, 1))
		}
		for _, each := range old.Spec.GetTls() {
			// A wildcard and a route by name can share a port, which takes each name once.
			tls := p.rerouted(each)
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
		target := step.RefIn(snapshot.VirtualServices.Resource, route)
		switch {
		case len(route.Spec.GetTls()) == 0:
		case p.current(target) != nil:
			p.leave(target.Object, "it has the name of the route to "+p.to+", but does not lead there",
				"have it send the SNI host "+name+" to that Service, or delete it")
		default:
			stage.Add("create", target.Object,
				"lead remote clusters and machines to "+p.to+", as "+old.Name+" does to "+p.from,
				step.Create{Object: &unstructured.Unstructured{Object: step.ContentOf(route)}})
			if owner := mesh.GitOwner(old); owner != "" {
				p.note("%s owns %s. Add %s to your files too.", owner, snapshot.VirtualServices.Ref(old), route.Name)
			}
		}
	}
}

// rerouted returns a route for the ports that do not lead to the new revision yet.
func (p *planner) rerouted(old *networking.TLSRoute) *networking.TLSRoute {
	name, route := p.Mesh.ServerName(p.to), old.DeepCopy()
	destination := route.GetRoute()[0].GetDestination()
	_, domain, qualified := strings.Cut(destination.GetHost(), ".svc.")
	if !qualified {
		domain = "cluster.local"
	}
	destination.Host = name + "." + domain
	route.Match = slices.DeleteFunc(route.GetMatch(), func(match *networking.TLSMatchAttributes) bool {
		match.SniHosts = []string{name, destination.GetHost()}
		return p.Mesh.Routed(p.to, match.GetPort())
	})
	return route
}

// dropRoutes comes before the revision goes, so that its istiod can still tell the gateway.
func (p *planner) dropRoutes(stage *step.Stage, revision string) {
	for _, route := range p.Mesh.OwnRoutes(revision) {
		p.delete(stage, step.RefIn(snapshot.VirtualServices.Resource, route), "it leads only to "+revision)
	}
}

// moveEastWest comes after all other gateways: its restart cuts what other clusters and machines have open.
func (m *mover) moveEastWest(gateways []gatewayMove) {
	if !m.options.KeepEastWest {
		m.moveEach(gateways)
		return
	}
	m.plan.KeptEastWest = slices.ContainsFunc(gateways, func(g gatewayMove) bool {
		return g.workload.Runs(m.from) || m.awaitsGate(g.workload, m.to)
	})
}

// gatewayMove plans one gateway's stage. The workload is nil for a Gateway that has none.
type gatewayMove struct {
	ref      api.Object
	workload *mesh.Workload
	plan     func(*step.Stage)
}
