package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Finalize plans the removal of the old revision. The caller has seen that nothing depends on it.
func Finalize(in Input) *Plan {
	p := newPlanner(in)
	tag := p.Mesh.Tag(mesh.Default)
	proof := Prove{Revision: p.to, Probes: p.probes(p.routing, p.to)}
	proves := "revision " + p.to + " injects pods"
	if tag != nil && tag.Validator != nil {
		proof.ValidateIn = p.Mesh.IstioNamespace
		proves += " and validates config"
	} else {
		p.note("The mesh has no default validator, so Istio config without a revision label is not validated, now or afterwards.")
	}
	if p.isInstalled(p.from) {
		before := p.stage("Check")
		before.add("check", api.Object{}, "nothing depends on "+p.from, CheckUnused{p.from})
		before.add("check", api.Object{}, proves, proof)
		p.syncHelm()
		remove := p.stage("Remove revision " + p.from)
		remove.Phase = api.PhaseFinalizing
		p.uninstall(remove, p.from)
		p.note("After this there is no way back to %s.", p.from)
	}
	p.prepare = p.stage("Return the last borrowed labels")
	for _, g := range p.Mesh.Gateways {
		if g.Owner == p.to {
			p.moveKubeGateway(p.prepare, g, heading{revision: p.to})
		}
	}
	p.dropUnusedOwnTags(p.prepare)
	after := p.stage("Check again")
	after.Phase = api.PhaseFinalizing
	after.check("check", proves, proof)
	return p.finish()
}

// removable returns the revision's objects. Tags, and the parts of a gateway or node agent that still runs, are never among them.
func (p *planner) removable(revision string) []*unstructured.Unstructured {
	var gatewayParts []*unstructured.Unstructured
	for _, w := range p.Mesh.Workloads {
		if w.Role != mesh.RoleApp {
			gatewayParts = append(gatewayParts, partsOf(w, p.Installed)...)
		}
	}
	return slices.DeleteFunc(slices.Clone(p.Installed), func(o *unstructured.Unstructured) bool {
		labels := o.GetLabels()
		gatewayService := o.GetKind() == snapshot.Services.Kind && strings.HasSuffix(labels[mesh.ComponentLabel], "Gateways")
		return labels[mesh.RevisionLabel] != revision || labels[mesh.TagLabel] != "" || o.GetName() == mesh.DefaultValidator ||
			gatewayService || slices.Contains(gatewayParts, o)
	})
}

func (p *planner) isInstalled(revision string) bool {
	return p.revisionRelease(revision) != nil || len(p.removable(revision)) > 0
}

func (p *planner) uninstall(stage *Stage, revision string) {
	if p.uninstallRelease(stage, revision) {
		return
	}
	objects := p.removable(revision)
	// Webhooks go first: without their istiod they would reject requests.
	rank := func(o *unstructured.Unstructured) int {
		switch {
		case TargetOf(o).Group == snapshot.MutatingWebhooks.Group:
			return 0
		case o.GetKind() == snapshot.Deployments.Kind:
			return 1
		}
		return 2
	}
	slices.SortFunc(objects, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), TargetOf(a).Compare(TargetOf(b).Object))
	})
	var action Uninstall
	var shown []api.Object
	for _, object := range objects {
		target := TargetOf(object)
		action.Objects, shown = append(action.Objects, Delete{Target: target, UID: object.GetUID()}), append(shown, target.Object)
		p.assume(target, nil)
	}
	stage.add("uninstall", api.Object{}, "delete the objects of revision "+revision, action).Objects = shown
}

// probes returns one pod for each webhook through which the revision injects. Real templates are
// preferred, as they are known to pass the namespace's other admission rules.
func (p *planner) probes(routing *mesh.Routing, revision string) []Probe {
	var probes []Probe
	covered := map[string]bool{}
	try := func(namespace string, template *corev1.PodTemplateSpec) {
		if injection := routing.Inject(namespace, template); injection.Revision == revision && !covered[injection.Tag] {
			covered[injection.Tag] = true
			probes = append(probes, Probe{namespace, template})
		}
	}
	for _, w := range p.Mesh.Workloads {
		if w.Role == mesh.RoleApp && w.Ref.Kind == snapshot.Deployments.Kind && w.ReadyPods() > 0 {
			try(w.Ref.Namespace, w.Template)
		}
	}
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "registry.k8s.io/pause"}}}}
	template.Labels = map[string]string{mesh.RevisionLabel: revision, mesh.InjectLabel: "true"}
	for _, namespace := range slices.Concat([]string{p.Mesh.IstioNamespace}, p.namespaceNames()) {
		if len(probes) == 0 {
			try(namespace, template)
		}
	}
	return probes
}

func (p *planner) namespaceNames() []string {
	var names []string
	for _, namespace := range snapshot.Namespaces.In(p.Mesh.Snapshot) {
		names = append(names, namespace.Name)
	}
	return names
}
