package plan

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"

// moveKubeGateway hands a Gateway API gateway to a revision, whose istiod then rolls it.
func (p *planner) moveKubeGateway(stage *Stage, g *mesh.KubeGateway, h heading) {
	a := p.gatewayAnchor(g)
	edit, description := p.steer(a, h.revision, h.borrow)
	if a.resolve(a.now()).revision != h.revision {
		p.leave(g.Ref(), "its labels still lead to "+p.other(h.revision), "point it, its namespace or its tag at "+h.revision)
		return
	}
	p.repin(g, h.revision)
	switch w := g.Workload; {
	case edit != nil:
		p.relabelGateway(stage, g, h.revision, edit, description)
	case w != nil && (w.Runs(p.other(h.revision)) || p.awaitsGate(w, h.revision)):
		p.move(stage, w, Move{Revision: h.revision}, "istiod rolls it to "+h.revision)
	}
}

func (p *planner) relabelGateway(stage *Stage, g *mesh.KubeGateway, revision string, edit *Edit, description string) {
	step := stage.add("label", g.Ref(), description, *edit)
	if g.Workload == nil {
		return
	}
	rolls := "istiod rolls it to " + revision
	if g.Owner == revision {
		if !g.PassesLabelsToPods() {
			return
		}
		step.Warning = "istiod copies the label to the gateway's pods, so they restart"
		rolls = "istiod rolls it, on " + revision
	}
	p.move(stage, g.Workload, Move{Revision: revision, Rolls: true}, rolls)
}
