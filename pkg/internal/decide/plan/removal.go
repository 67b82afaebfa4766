package plan

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/removal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Finalize plans the removal of the old revision. The caller has seen that nothing depends on it.
func Finalize(in Input) *step.Plan {
	p := newPlanner(in)
	tag := p.Mesh.Tag(mesh.Default)
	proof := health.Proof(p.Mesh, p.to)
	proves := "revision " + p.to + " injects pods"
	// A remote holds no config, and nobody gives its validator a CA bundle.
	if tag != nil && tag.Validator != nil && !p.Mesh.IsRemote() {
		proof.ValidateIn = p.Mesh.IstioNamespace
		proves += " and validates config"
	} else if !p.Mesh.IsRemote() {
		p.note("The mesh has no default validator, so Istio config without a revision label is not validated, " +
			"now or afterwards.")
	}
	if p.isInstalled(p.from) {
		p.stage("Check").Add("check", api.Object{}, proves, proof)
		p.syncHelm()
		remove := p.stageOf(step.Removing, "Remove revision "+p.from)
		remove.Add("check", api.Object{}, "nothing depends on "+p.from, step.CheckUnused{Revision: p.from})
		p.uninstall(remove, p.from)
		p.note("After this there is no way back to %s.", p.from)
	}
	p.prepare = p.stage("Return the last temporary labels")
	for _, g := range p.Mesh.Gateways {
		if g.Owner == p.to {
			p.moveKubeGateway(p.prepare, g, destination{revision: p.to})
		}
	}
	p.dropUnusedTempTags()
	p.disown()
	p.dropMarks()
	p.stage("Check again").Steps = []step.Step{step.Check("check", proves, proof)}
	return p.finish()
}

func (p *planner) isInstalled(revision string) bool {
	return p.Helm().Istiod(revision) != nil || len(removal.Objects(p.Mesh, p.Installed, revision)) > 0
}

func (p *planner) uninstall(stage *step.Stage, revision string) {
	if p.dropRoutes(stage, revision); p.uninstallRelease(stage, revision) {
		return
	}
	var action step.Uninstall
	var shown []api.Object
	for _, object := range removal.InOrder(removal.Objects(p.Mesh, p.Installed, revision)) {
		target := step.RefOf(object)
		action.Objects, shown = append(action.Objects, step.Delete{Ref: target, UID: object.GetUID()}),
			append(shown, target.Object)
		p.assume(target, nil)
	}
	stage.Add("uninstall", api.Object{}, "delete the objects of revision "+revision, action).Objects = shown
}
