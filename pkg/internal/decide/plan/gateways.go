package plan

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// moveKubeGateway hands a Gateway API gateway to a revision, whose istiod then rolls it.
func (p *planner) moveKubeGateway(stage *step.Stage, g *mesh.KubeGateway, h destination) {
	a, w, other := p.gatewaySite(g), g.Workload, p.other(h.revision)
	ledThere, stale := a.resolve(a.now()).revision == h.revision, w != nil && w.Runs(other)
	edit, description := p.pointGatewayAt(g, a, h)
	if a.resolve(a.now()).revision != h.revision {
		p.leave(g.Ref(), "its labels still lead to "+other, "point it, its namespace or its tag at "+h.revision)
		return
	}
	p.holdOn(g, h.revision)
	version := p.version(h.revision)
	wait := func() { p.move(stage, w, step.Move{Revision: h.revision}, "istiod rolls it to "+h.revision) }
	switch {
	case g.Shuns(version):
		if edit != nil {
			stage.Add("label", g.Ref(), description, *edit)
		}
		p.leave(g.Ref(), "a later istiod has deployed it, so Istio "+version.String()+" does not take it back",
			"remove its annotation "+mesh.ControllerVersionAnnotation+", and run the command again")
	case edit != nil:
		if stale && ledThere && p.back && p.routing.HidesGateway(a.now().Name(), other) {
			wait() // The label comes back once no pod is left that it would cut off.
		}
		p.relabelGateway(stage, g, h.revision, edit, description)
	case stale && g.PodsInjected() && version.Has(release.GatewayPodsInjected):
		p.move(stage, w, step.Move{Revision: h.revision, Method: step.ByRestart}, "to get a proxy of "+h.revision)
	case stale, w != nil && p.awaitsGate(w, h.revision):
		wait()
	}
}

// pointGatewayAt moves a Gateway without a label where one would hide it from the old istiod, which serves it until
// it has rolled. Its own label returns when that istiod is gone.
func (p *planner) pointGatewayAt(g *mesh.KubeGateway, a labelSite, h destination) (*step.Edit, string) {
	settled := g.Owner == p.to && a.now().Rev != nil
	if h.revision == p.to && !settled && p.runs(p.from) && p.routing.HidesGateway(p.to, p.from) {
		switch bare := a.resolve(mesh.InjectionLabels{}); {
		case bare.revision == p.to:
			return p.relabel(a, mesh.InjectionLabels{})
		case bare.revision == p.from && bare != route{mesh.Default, mesh.Default}:
			p.leave(g.Ref(), "a label that names "+p.to+" would take the listeners from its running pods",
				"move its namespace or its tag, as a whole promote does")
			return nil, ""
		}
	}
	return p.pointAt(a, h.revision, h.useTempTag)
}

func (p *planner) version(revision string) (version release.Version) {
	if r := p.Mesh.Revision(revision); r != nil {
		version = r.Version
	}
	return version
}

func (p *planner) relabelGateway(
	stage *step.Stage, g *mesh.KubeGateway, revision string, edit *step.Edit, description string,
) {
	added := stage.Add("label", g.Ref(), description, *edit)
	if g.Workload == nil {
		return
	}
	rolls := "istiod rolls it to " + revision
	if label := p.gatewaySite(g).now().Name(); g.Owner != revision && p.routing.HidesGateway(label, g.Owner) {
		added.Warning = "pods that are still on " + g.Owner + " lose their listeners"
	}
	if g.Owner == revision {
		if !g.PassesLabelsToPods() {
			return
		}
		added.Warning = "istiod copies the label to the gateway's pods, so they restart"
		rolls = "istiod rolls it, on " + revision
	}
	p.move(stage, g.Workload, step.Move{Revision: revision, Rolls: true}, rolls)
}
