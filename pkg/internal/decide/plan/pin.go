package plan

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// pin is a held namespace or a Gateway, which must not be carried along by a write to something else.
type pin struct {
	anchor
	revision string
	gateway  *mesh.KubeGateway
}

// pinGateways keeps every Gateway API gateway with its owner, because it rolls the moment that changes.
func (p *planner) pinGateways() {
	for _, g := range p.Mesh.Gateways {
		if p.involves(g.Owner) {
			p.pins = append(p.pins, pin{p.gatewayAnchor(g), g.Owner, g})
		}
	}
}

func (p *planner) repin(g *mesh.KubeGateway, revision string) {
	for i := range p.pins {
		if p.pins[i].gateway == g {
			p.pins[i].revision = revision
		}
	}
}

// keepPins looks at what the last write would carry along, in one namespace or in all if that is empty,
// and holds it before anything moves.
func (p *planner) keepPins(namespace string) {
	for _, pin := range p.pins {
		if namespace != "" && pin.Namespace != namespace || pin.resolve(pin.now()).revision == pin.revision {
			continue
		}
		edit, description := p.borrow(pin.anchor, pin.revision)
		if edit == nil {
			p.unpinned = true
			continue
		}
		description += ", to stay on " + pin.revision
		if pin.gateway == nil {
			p.prepare.add("label", pin.Object, description, *edit)
		} else {
			p.relabelGateway(p.prepare, pin.gateway, pin.revision, edit, description)
		}
	}
}
