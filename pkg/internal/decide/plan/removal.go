package plan

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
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

// Remains lists what is in the cluster of a revision that should be gone.
func Remains(in Input, name string) (objects []api.Object) {
	p := newPlanner(in)
	if revision := p.Mesh.Revision(name); revision != nil {
		objects = append(objects, revision.Ref())
	}
	for _, webhook := range p.Mesh.Webhooks() {
		if webhook.Own && webhook.Revisions[0] == name {
			objects = append(objects, webhook.Ref)
		}
	}
	for _, object := range p.removable(name) {
		objects = record.With(objects, step.RefOf(object).Object)
	}
	return objects
}

// HoldsOnly reports whether Helm has a release for the revision, with no workload in it but its istiod.
func HoldsOnly(in Input, revision *mesh.Revision) bool {
	r := newPlanner(in).revisionRelease(revision.Name)
	return r != nil && !slices.ContainsFunc(in.Mesh.Workloads, func(w *mesh.Workload) bool {
		return w.Object != nil && w.Ref != revision.Ref() && mesh.ReleaseOf(w.Object) == r.ReleaseName
	})
}

// removable returns the revision's objects. Tags, and the parts of a gateway or node agent that still runs,
// are never among them.
func (p *planner) removable(revision string) []*unstructured.Unstructured {
	var gatewayParts []*unstructured.Unstructured
	for _, w := range p.Mesh.Workloads {
		if w.Role != mesh.RoleApp {
			gatewayParts = append(gatewayParts, component.PartsOf(w, p.Installed)...)
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Installed), func(o *unstructured.Unstructured) bool {
		labels := o.GetLabels()
		gatewayService := o.GetKind() == snapshot.Services.Kind && strings.HasSuffix(labels[mesh.ComponentLabel],
			"Gateways")
		return labels[mesh.RevisionLabel] != revision || labels[mesh.TagLabel] != "" ||
			o.GetName() == mesh.DefaultValidator ||
			gatewayService || slices.Contains(gatewayParts, o)
	})
}

func (p *planner) isInstalled(revision string) bool {
	return p.revisionRelease(revision) != nil || len(p.removable(revision)) > 0
}

func (p *planner) uninstall(stage *step.Stage, revision string) {
	if p.dropRoutes(stage, revision); p.uninstallRelease(stage, revision) {
		return
	}
	objects := p.removable(revision)
	// Webhooks go first: without their istiod they would reject requests.
	rank := func(o *unstructured.Unstructured) int {
		switch {
		case step.RefOf(o).Group == snapshot.MutatingWebhooks.Group:
			return 0
		case o.GetKind() == snapshot.Deployments.Kind:
			return 1
		}
		return 2
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), step.RefOf(a).Compare(step.RefOf(b).Object))
	})
	var action step.Uninstall
	var shown []api.Object
	for _, object := range objects {
		target := step.RefOf(object)
		action.Objects, shown = append(action.Objects, step.Delete{Ref: target, UID: object.GetUID()}),
			append(shown, target.Object)
		p.assume(target, nil)
	}
	stage.Add("uninstall", api.Object{}, "delete the objects of revision "+revision, action).Objects = shown
}
