package plan

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// moveKubeGateway hands a Gateway API gateway to a revision, whose istiod then rolls it.
func (p *planner) moveKubeGateway(stage *step.Stage, g *mesh.KubeGateway, h destination) {
	a := p.gatewaySite(g)
	edit, description := p.pointAt(a, h.revision, h.useTempTag)
	if a.resolve(a.now()).revision != h.revision {
		p.leave(g.Ref(), "its labels still lead to "+p.other(h.revision),
			"point it, its namespace or its tag at "+h.revision)
		return
	}
	p.holdOn(g, h.revision)
	switch w := g.Workload; {
	case edit != nil:
		p.relabelGateway(stage, g, h.revision, edit, description)
	case w != nil && (w.Runs(p.other(h.revision)) || p.awaitsGate(w, h.revision)):
		p.move(stage, w, step.Move{Revision: h.revision}, "istiod rolls it to "+h.revision)
	}
}

func (p *planner) relabelGateway(
	stage *step.Stage, g *mesh.KubeGateway, revision string, edit *step.Edit, description string,
) {
	added := stage.Add("label", g.Ref(), description, *edit)
	if g.Workload == nil {
		return
	}
	rolls := "istiod rolls it to " + revision
	if g.Owner == revision {
		if !g.PassesLabelsToPods() {
			return
		}
		added.Warning = "istiod copies the label to the gateway's pods, so they restart"
		rolls = "istiod rolls it, on " + revision
	}
	p.move(stage, g.Workload, step.Move{Revision: revision, Rolls: true}, rolls)
}
