package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/routes"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// addRoutes leads to the new revision wherever a gateway leads to the old one.
func (p *planner) addRoutes(stage *step.Stage) {
	name := p.Mesh.ServerName(p.to)
	for old, route := range routes.Missing(p.Mesh, p.Record.Upgrade) {
		target := step.RefIn(snapshot.VirtualServices.Resource, route)
		switch {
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
