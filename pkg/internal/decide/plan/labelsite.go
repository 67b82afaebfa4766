package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// labelSite is a place where labels choose a revision: a namespace, a pod template or a Gateway.
type labelSite struct {
	step.Ref
	// labels is the path of the labels within the object.
	labels step.Path
	// now returns the labels as the planned steps leave them.
	now func() mesh.InjectionLabels
	// resolve says where the given labels would lead.
	resolve func(mesh.InjectionLabels) route
}

// route is a revision, and the tag that leads to it if one does.
type route struct{ revision, tag string }

var objectLabels = step.Path{"metadata", "labels"}

func namespaceRef(name string) step.Ref {
	return step.Ref{Object: api.Object{Kind: snapshot.Namespaces.Kind, Name: name}}
}

func (p *planner) namespaceSite(name string) labelSite {
	return labelSite{
		Ref: namespaceRef(name), labels: objectLabels,
		now: func() mesh.InjectionLabels { return p.routing.NamespaceLabels(name) },
		resolve: func(labels mesh.InjectionLabels) route {
			defer p.pretend(name, labels)()
			injector := p.routing.NamespaceInjector(name)
			return routeVia(injector.Revision, injector.Tag)
		},
	}
}

// pretend gives a namespace other labels until undo is called.
func (p *planner) pretend(namespace string, labels mesh.InjectionLabels) (undo func()) {
	actual := p.routing.NamespaceLabels(namespace)
	p.routing.SetNamespaceLabels(namespace, labels)
	return func() { p.routing.SetNamespaceLabels(namespace, actual) }
}

// routeVia counts an install without a revision as holding the default tag, which takes over from it.
func routeVia(revision, tag string) route {
	if revision == mesh.Default {
		tag = cmp.Or(tag, mesh.Default)
	}
	return route{revision, tag}
}

// templateSite is false where the workload's namespace chooses for it.
func (p *planner) templateSite(w *mesh.Workload) (labelSite, bool) {
	namespace := w.Ref.Namespace
	a := labelSite{
		Ref: workloadRef(w), labels: step.Path{"spec", "template", "metadata", "labels"},
		now: func() mesh.InjectionLabels { return revisionLabelOf(p.template(w).Labels) },
		resolve: func(labels mesh.InjectionLabels) route {
			template := *p.template(w)
			template.Labels = labels.Over(template.Labels)
			injection := p.routing.Inject(namespace, &template)
			return routeVia(injection.Revision, injection.Tag)
		},
	}
	if _, cron := w.Object.(*batchv1.CronJob); cron {
		a.labels = slices.Concat(step.Path{"spec", "jobTemplate"}, a.labels)
	}
	unlabelled := p.routing.NamespaceLabels(namespace) == mesh.InjectionLabels{}
	return a, unlabelled && (a.now().Rev != nil || p.routing.NamespaceInjector(namespace).Revision == "")
}

func (p *planner) gatewaySite(g *mesh.KubeGateway) labelSite {
	target := step.RefIn(snapshot.KubeGateways.Resource, g.Gateway)
	return labelSite{
		Ref: target, labels: objectLabels,
		now: func() mesh.InjectionLabels { return revisionLabelOf(p.current(target).GetLabels()) },
		resolve: func(labels mesh.InjectionLabels) route {
			name := cmp.Or(labels.Name(), p.routing.NamespaceLabels(g.Namespace).Name(), mesh.Default)
			owner := p.routing.GatewayOwner(g.Namespace, labels.Name())
			switch {
			case name == mesh.Default && owner != mesh.Default && p.runs(mesh.Default) &&
				p.version(mesh.Default).Has(release.GatewayDeployedByRevision):
				// An istiod without a revision claims these too, and the two would overwrite each other forever.
				return route{tag: name}
			case name == owner:
				return routeVia(owner, "")
			}
			return route{owner, name}
		},
	}
}

func (p *planner) runs(name string) bool {
	revision := p.Mesh.Revision(name)
	if revision != nil && revision.Elsewhere() {
		return p.current(step.RefIn(snapshot.MutatingWebhooks.Resource, revision.Injector)) != nil
	}
	return revision != nil && p.current(step.RefIn(snapshot.Deployments.Resource, revision.Deployment)) != nil
}

func revisionLabelOf(labels map[string]string) mesh.InjectionLabels {
	return mesh.InjectionLabels{Rev: mesh.LabelsOf(labels).Rev}
}

func workloadRef(w *mesh.Workload) step.Ref { return step.Ref{Group: w.Group, Object: w.Ref} }

// template returns a workload's pod template as the planned steps leave it.
func (p *planner) template(w *mesh.Workload) *corev1.PodTemplateSpec {
	if object := p.changed[workloadRef(w)]; object != nil {
		return mesh.NewWorkload(object).Template
	}
	return w.Template
}

// original returns the labels that a site had before the upgrade.
func (p *planner) original(a labelSite) mesh.InjectionLabels {
	labels := a.now()
	for _, field := range p.edited[a.Ref].Fields {
		var value *string
		if field.Original != "" && json.Unmarshal([]byte(field.Original), &value) != nil {
			continue
		}
		switch {
		case slices.Equal(field.Path, a.path(mesh.RevisionLabel)):
			labels.Rev = value
		case slices.Equal(field.Path, a.path(mesh.InjectionLabel)):
			labels.Injection = value
		}
	}
	return labels
}

// finalLabels returns the labels that a site should end with on a revision: its own, with only a literal name replaced.
func (p *planner) finalLabels(a labelSite, revision string) mesh.InjectionLabels {
	labels := p.original(a)
	if revision == p.to && labels.Name() == p.from && p.from != mesh.Default {
		labels.Rev = &p.to
	}
	return labels
}

// relabel plans nothing itself: it returns the edit and its description, for the caller to place.
func (p *planner) relabel(a labelSite, labels mesh.InjectionLabels) (*step.Edit, string) {
	before := a.now()
	if before.Equal(labels) || p.drifted(a.Ref) {
		return nil, ""
	}
	wants := []want{{a.path(mesh.RevisionLabel), step.ValueOf(labels.Rev)}}
	if a.Kind == snapshot.Namespaces.Kind {
		wants = append(wants, want{a.path(mesh.InjectionLabel), step.ValueOf(labels.Injection)})
	}
	return p.change(a.Ref, wants...), fmt.Sprintf("%s -> %s", before, labels)
}

// pointAt returns the edit that leads a site to a revision. It prefers the site's own labels, and
// falls back on the plugin's tag for that revision if useTempTag is set.
func (p *planner) pointAt(a labelSite, revision string, useTempTag bool) (*step.Edit, string) {
	if final := p.finalLabels(a, revision); a.resolve(final).revision == revision {
		return p.relabel(a, final)
	}
	if !useTempTag || a.resolve(a.now()).revision == revision || p.drifted(a.Ref) {
		return nil, ""
	}
	return p.useTempTag(a, revision)
}

// useTempTag names the plugin's own tag, except in Git, where a name that is soon deleted does not belong,
// and on a Gateway that a tag would hide from the revision.
func (p *planner) useTempTag(a labelSite, revision string) (*step.Edit, string) {
	hides := a.Kind == snapshot.KubeGateways.Kind && p.routing.HidesGateway(mesh.HoldTag, revision)
	if hides || p.gitWouldRevert(step.Edit{
		Ref: a.Ref, Fields: []step.Field{{Before: step.ValueOf(a.now().Rev), After: step.ValueOf(mesh.HoldTag)}},
	}) {
		return p.relabel(a, mesh.Naming(revision))
	}
	return p.relabel(a, mesh.Naming(p.tempTag(revision)))
}

func (a labelSite) path(label string) step.Path { return slices.Concat(a.labels, step.Path{label}) }

// pointNamespaceAt plans the relabelling that leads a namespace's new pods to a revision.
func (p *planner) pointNamespaceAt(stage *step.Stage, name, revision string, useTempTag bool) {
	a := p.namespaceSite(name)
	if !p.involves(a.resolve(a.now()).revision) && !p.involves(a.resolve(p.original(a)).revision) {
		return
	}
	if edit, description := p.pointAt(a, revision, useTempTag && !p.labelWouldCapture(name, revision)); edit != nil {
		stage.Add("label", a.Object, description, *edit)
		p.keepHolds(name)
	}
}

// labelWouldCapture reports whether a namespace label would take over pods that are no part of the upgrade,
// as it can where namespaces are injected by default and some pods choose for themselves.
func (p *planner) labelWouldCapture(namespace, revision string) bool {
	outsiders := slices.DeleteFunc(slices.Clone(p.byNamespace[namespace]), func(w *mesh.Workload) bool {
		return p.involves(w.Injection.Revision)
	})
	defer p.pretend(namespace, mesh.Naming(revision))()
	return slices.ContainsFunc(outsiders, func(w *mesh.Workload) bool {
		return p.routing.Inject(namespace, w.Template).Revision != w.Injection.Revision
	})
}
