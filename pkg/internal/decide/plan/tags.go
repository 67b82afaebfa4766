package plan

import (
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

var revisionLabelPath = step.Path{"metadata", "labels", mesh.RevisionLabel}

// tagsLeft returns the user's tags that are not yet wholly on the new revision, default last.
func (p *planner) tagsLeft() []string {
	var names []string
	moveDefault := p.activeDefaultInjector() != nil
	for _, tag := range p.Mesh.Tags {
		switch {
		case tag.Ours() || !tag.Touches(p.from):
		case tag.Name == mesh.Default:
			moveDefault = true
		default:
			names = append(names, tag.Name)
		}
	}
	if moveDefault {
		names = append(names, mesh.Default)
	}
	return names
}

// moveTag retargets a tag's objects in place, so that there is no moment without it.
func (p *planner) moveTag(stage *step.Stage, name string) {
	if name == mesh.Default {
		p.takeOverDefaultInjector(stage)
	}
	if tag := p.Mesh.Tag(name); tag != nil {
		for _, edit := range p.retarget(tag) {
			stage.Add("patch", edit.Object, fmt.Sprintf("tag %s: %s -> %s", name, p.from, p.to), edit)
		}
	}
	p.keepHolds("")
}

func (p *planner) retarget(tag *mesh.Tag) []step.Edit {
	var edits []step.Edit
	point := func(r *snapshot.Resource, object metav1.Object, wants ...want) {
		if target := step.RefIn(r, object); !p.drifted(target) {
			if edit := p.change(target, append(wants, want{revisionLabelPath, step.ValueOf(p.to)})...); edit != nil {
				edits = append(edits, *edit)
			}
		}
	}
	if service, istiod := tag.Service, p.Mesh.Revision(p.to).Service; service != nil && istiod != nil &&
		service.Labels[mesh.RevisionLabel] == p.from {
		selector := istiod.Spec.Selector
		if len(selector) == 0 && len(service.Spec.Selector) > 0 {
			// A remote's istiod Service has no selector, but the chart gives its tags' Services this one.
			selector = map[string]string{"app": "istiod", mesh.RevisionLabel: p.to}
		}
		point(snapshot.Services.Resource, service, want{step.Path{"spec", "selector"}, step.ValueOf(selector)})
	}
	if injector := tag.Injector; injector != nil && injector.Labels[mesh.RevisionLabel] == p.from {
		var wants []want
		for _, entry := range injector.Webhooks {
			wants = append(wants, p.redirect(entry.Name, entry.ClientConfig)...)
		}
		point(snapshot.MutatingWebhooks.Resource, injector, wants...)
	}
	if validator := tag.Validator; validator != nil && mesh.ValidatorRevision(validator) == p.from {
		var wants []want
		for _, entry := range validator.Webhooks {
			wants = append(wants, p.redirect(entry.Name, entry.ClientConfig)...)
		}
		point(snapshot.ValidatingWebhooks.Resource, validator, wants...)
	}
	return edits
}

// redirect points a webhook entry at the new istiod. The CA bundle is istiod's own to keep current.
func (p *planner) redirect(entry string, client admissionv1.WebhookClientConfig) []want {
	if client.Service == nil || client.Service.Name != mesh.Suffixed("istiod", p.from) {
		return nil
	}
	return []want{
		{step.Path{"webhooks", entry, "clientConfig", "service", "name"}, step.ValueOf(mesh.Suffixed("istiod", p.to))},
	}
}

// activeDefaultInjector returns the injector of an old install without a revision, unless it is deactivated.
func (p *planner) activeDefaultInjector() *admissionv1.MutatingWebhookConfiguration {
	old := p.Mesh.Revision(p.from)
	if p.from != mesh.Default || old == nil || old.Injector == nil || mesh.IsDeactivated(old.Injector) {
		return nil
	}
	return old.Injector
}

// takeOverDefaultInjector gives the old injector's selectors to a default tag before deactivating it.
// For a moment both are called, which is harmless; the other order would start pods without a proxy.
func (p *planner) takeOverDefaultInjector(stage *step.Stage) {
	injector := p.activeDefaultInjector()
	if injector == nil {
		return
	}
	if tag := p.Mesh.Tag(mesh.Default); tag == nil || tag.Injector == nil {
		webhook := p.newTag(mesh.Default, p.to)
		for _, entry := range injector.DeepCopy().Webhooks {
			entry.ClientConfig = p.injectorEntry(p.to).ClientConfig
			webhook.Webhooks = append(webhook.Webhooks, entry)
		}
		if p.gitOwner(step.RefIn(snapshot.MutatingWebhooks.Resource, injector)) == "" {
			p.create(stage, webhook, "tag default -> "+p.to, true)
		} else {
			// The tag comes with the commit that deactivates the injector, or the two would overlap until then.
			target := p.tagRef(mesh.Default)
			p.assume(target, webhook)
			defer p.assume(target, nil)
		}
	}
	var wants []want
	for _, entry := range injector.Webhooks {
		wants = append(wants,
			want{step.Path{"webhooks", entry.Name, "namespaceSelector"}, step.ValueOf(mesh.Deactivated)},
			want{step.Path{"webhooks", entry.Name, "objectSelector"}, step.ValueOf(mesh.Deactivated)})
	}
	if edit := p.change(step.RefIn(snapshot.MutatingWebhooks.Resource, injector), wants...); edit != nil {
		stage.Add("patch", edit.Object, "deactivate the old injector, which the default tag replaces", *edit)
		if old := p.Helm().Istiod(p.from); old != nil {
			p.note("Until finalize, do not run helm upgrade on %s: it would revive the deactivated injector, "+
				"and two would then compete for each pod.", old.Name)
		}
	}
}

func (p *planner) tagRef(name string) step.Ref {
	name = "istio-revision-tag-" + name
	if p.Mesh.IstioNamespace != "istio-system" {
		name += "-" + p.Mesh.IstioNamespace
	}
	return step.Ref{Group: admissionv1.GroupName, Object: api.Object{Kind: snapshot.MutatingWebhooks.Kind, Name: name}}
}

func (p *planner) newTag(name, revision string) *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{
		Name:   p.tagRef(name).Name,
		Labels: map[string]string{"app": "sidecar-injector", mesh.TagLabel: name, mesh.RevisionLabel: revision},
	}}
}

func (p *planner) injectorEntry(revision string) admissionv1.MutatingWebhook {
	return *p.Mesh.Revision(revision).Injector.Webhooks[0].DeepCopy()
}

// tempTag returns the plugin's tag for a revision, and has it created before anything moves.
func (p *planner) tempTag(revision string) string {
	name := mesh.HoldTag
	if revision == p.to {
		name = mesh.CanaryTag
	}
	webhook := p.newTag(name, revision)
	webhook.Webhooks = mesh.TagEntries(name, p.injectorEntry(revision))
	p.create(p.prepare, webhook, fmt.Sprintf("tag %s -> %s", name, revision), false)
	return name
}

// dropUnusedTempTags deletes the plugin's tags that no label names any more.
func (p *planner) dropUnusedTempTags() *step.Stage {
	stage := p.stageOf(step.DroppingTags, "Remove the plugin's tags")
	named := map[string]bool{}
	for _, namespace := range snapshot.Namespaces.In(p.Mesh.Snapshot) {
		if namespace.DeletionTimestamp == nil {
			named[p.routing.NamespaceLabels(namespace.Name).Name()] = true
		}
	}
	for _, g := range p.Mesh.Gateways {
		named[p.gatewaySite(g).now().Name()] = true
	}
	for _, w := range p.Mesh.Workloads {
		if w.Injected() {
			named[p.template(w).Labels[mesh.RevisionLabel]] = true
		}
	}
	for _, name := range []string{mesh.CanaryTag, mesh.HoldTag} {
		if !named[name] {
			p.delete(stage, p.tagRef(name), "nothing uses tag "+name+" any more")
		}
	}
	return stage
}
