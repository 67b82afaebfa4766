package plan

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"

// hold is a held namespace or a Gateway, which must not be carried along by a write to something else.
type hold struct {
	labelSite
	revision string
	gateway  *mesh.KubeGateway
}

// holdGateways keeps every Gateway API gateway with its owner, because it rolls the moment that changes.
func (p *planner) holdGateways() {
	for _, g := range p.Mesh.Gateways {
		switch {
		case !p.involves(g.Owner):
		case g.PodsInjected():
			p.note("%s has injected pods, so nothing can hold it: it follows its namespace or its tag.", g.Ref())
		default:
			p.holds = append(p.holds, hold{p.gatewaySite(g), g.Owner, g})
		}
	}
}

func (p *planner) holdOn(g *mesh.KubeGateway, revision string) {
	for i := range p.holds {
		if p.holds[i].gateway == g {
			p.holds[i].revision = revision
		}
	}
}

// keepHolds looks at what the last write would carry along, in one namespace or in all if that is empty,
// and holds it before anything moves.
func (p *planner) keepHolds(namespace string) {
	for _, hold := range p.holds {
		if namespace != "" && hold.Namespace != namespace || hold.resolve(hold.now()).revision == hold.revision {
			continue
		}
		edit, description := p.useTempTag(hold.labelSite, hold.revision)
		if edit == nil {
			p.cannotHold = true
			continue
		}
		description += ", to stay on " + hold.revision
		if hold.gateway == nil {
			p.prepare.Add("label", hold.Object, description, *edit)
		} else {
			p.relabelGateway(p.prepare, hold.gateway, hold.revision, edit, description)
		}
	}
}
