package plan

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/helm"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	tagServicePrefix = "istiod-revision-tag-"
	keepAnnotation   = "helm.sh/resource-policy"
	// passingAnnotation marks a keepAnnotation as the plugin's own, to be taken off again.
	passingAnnotation = "meshupgrade/passing"
)

var defaultValidator = step.Ref{
	Group:  admissionv1.GroupName,
	Object: api.Object{Kind: snapshot.ValidatingWebhooks.Kind, Name: mesh.DefaultValidator},
}

// syncHelm makes the releases' values say where the tags now point, so that no later helm upgrade moves one back.
// A tag is adopted by its new release before its old one lets go, and marked so that Helm does not delete it then.
// It works from the present state alone, in either direction, and so needs no undo.
func (p *planner) syncHelm() {
	older, newer := p.Helm().Istiod(p.from), p.Helm().Istiod(p.to)
	if older == nil || newer == nil {
		return
	}
	stage := p.stage("Bring Helm's values into line with the tags")
	holders := map[string]*settings.Release{p.from: older, p.to: newer}
	wanted := map[*settings.Release][]string{older: older.Tags(), newer: newer.Tags()}
	tags := slices.Concat(older.Tags(), newer.Tags())
	if p.createdTag(mesh.Default) {
		tags = append(tags, mesh.Default)
	}
	tags = slices.Compact(slices.Sorted(slices.Values(tags)))
	for _, tag := range tags {
		// A tag that was deleted, or moved to a third revision, has no holder. Listing it would bring it back.
		var holder *settings.Release
		if injector := p.current(p.tagRef(tag)); injector != nil {
			holder = holders[revisionOf(injector)]
		}
		for r, listed := range wanted {
			if wanted[r] = slices.DeleteFunc(slices.Clone(listed),
				func(t string) bool { return t == tag && r != holder }); r == holder {
				wanted[r] = record.With(wanted[r], tag)
			}
			p.passed[tag] = p.passed[tag] || len(wanted[r]) != len(listed)
		}
		// A run that was cut short may have begun to hand the tag the other way.
		if p.passed[tag] || p.inPassing(tag) {
			p.handOver(stage, tag, holder)
		}
	}
	p.setTags(stage, wanted, older, newer)
	for _, tag := range p.Mesh.Tags {
		tags = record.With(tags, tag.Name)
	}
	for _, tag := range tags {
		p.endHandOver(stage, tag)
	}
	p.syncDefaultRevision(stage)
}

// createdTag reports whether the upgrade made the tag, in this plan or an earlier one.
func (p *planner) createdTag(name string) bool {
	tag := p.Mesh.Tag(name)
	planned := (tag == nil || tag.Injector == nil) && p.current(p.tagRef(name)) != nil
	return planned || slices.Contains(p.Record.Created, p.tagRef(name))
}

// setTags upgrades a release that gains a tag before one that only loses.
func (p *planner) setTags(stage *step.Stage, wanted map[*settings.Release][]string, older, newer *settings.Release) {
	order := []*settings.Release{newer, older}
	if slices.ContainsFunc(wanted[older], func(tag string) bool { return !slices.Contains(older.Tags(), tag) }) {
		slices.Reverse(order)
	}
	for _, r := range order {
		if slices.Equal(wanted[r], r.Tags()) {
			continue
		}
		stage.Add("helm", r.Ref(), "revisionTags: ["+strings.Join(wanted[r], ", ")+"]",
			helm.WithValues(r, r.Values.With(wanted[r], "revisionTags")))
		if r == older {
			p.deactivateAgain(stage, older)
		}
	}
}

// deactivateAgain follows an upgrade of the old release, which puts its injector's selectors back.
func (p *planner) deactivateAgain(stage *step.Stage, older *settings.Release) {
	for _, object := range older.Objects {
		target := step.RefOf(object)
		now, _ := p.current(target).(*admissionv1.MutatingWebhookConfiguration)
		if now == nil || !mesh.IsDeactivated(now) {
			continue
		}
		edit := step.Edit{Ref: target, Derived: true}
		for _, entry := range now.Webhooks {
			for _, selector := range []string{"namespaceSelector", "objectSelector"} {
				path := step.Path{"webhooks", entry.Name, selector}
				edit.Fields = append(edit.Fields, step.Field{
					Path: path, Before: path.Get(object.Object), After: step.ValueOf(mesh.Deactivated),
				})
			}
		}
		stage.Add("patch", target.Object, "deactivate the old injector again, which Helm has just revived", edit)
	}
}

// dropAddedTagServices is for going back to a chart before 1.28, whose tags have no Service.
// One that the new release added would keep the tag's Gateways with the new istiod.
func (p *planner) dropAddedTagServices(stage *step.Stage) {
	older, newer := p.Helm().Istiod(p.from), p.Helm().Istiod(p.to)
	if newer == nil {
		return
	}
	tags := newer.Tags()
	if older != nil {
		// A partial rollback may have handed the tag back already.
		tags = record.With(slices.Clone(tags), older.Tags()...)
	}
	for _, tag := range tags {
		injector, service := p.current(p.tagRef(tag)), p.tagService(tag)
		if _, edited := p.edited[service]; !edited && injector != nil && revisionOf(injector) == p.from &&
			p.current(service) != nil && revisionOf(p.current(service)) == p.to {
			p.delete(stage, service, "the new release added it to tag "+tag)
		}
	}
}

func (p *planner) tagService(name string) step.Ref {
	return step.Ref{
		Object: api.Object{
			Kind: snapshot.Services.Kind, Namespace: p.Mesh.IstioNamespace, Name: tagServicePrefix + name,
		},
	}
}

func (p *planner) tagObjects(name string) []step.Ref {
	return slices.DeleteFunc([]step.Ref{p.tagRef(name), p.tagService(name)},
		func(t step.Ref) bool { return p.current(t) == nil })
}

func (p *planner) inPassing(tag string) bool {
	return slices.ContainsFunc(p.tagObjects(tag), func(t step.Ref) bool {
		return p.current(t).GetAnnotations()[passingAnnotation] != ""
	})
}

func annotation(key string) step.Path { return step.Path{"metadata", "annotations", key} }

func (p *planner) handOver(stage *step.Stage, tag string, holder *settings.Release) {
	for _, target := range p.tagObjects(tag) {
		var wants []want
		description := "keep Helm from deleting it"
		if holder != nil {
			description = "let release " + holder.Name + " adopt it, and keep the other from deleting it"
			wants = []want{
				{annotation(mesh.ReleaseNameAnnotation), step.ValueOf(holder.Name)},
				{annotation(mesh.ReleaseNamespaceAnnotation), step.ValueOf(holder.Namespace)},
				{step.Path{"metadata", "labels", "app.kubernetes.io/managed-by"}, step.ValueOf("Helm")},
			}
		}
		if p.current(target).GetAnnotations()[keepAnnotation] == "" {
			wants = append(wants, want{annotation(keepAnnotation), step.ValueOf("keep")},
				want{annotation(passingAnnotation), step.ValueOf("true")})
		}
		p.passingEdit(stage, target, description, wants...)
	}
}

func (p *planner) endHandOver(stage *step.Stage, tag string) {
	for _, target := range p.tagObjects(tag) {
		if p.current(target).GetAnnotations()[passingAnnotation] != "" {
			p.passingEdit(stage, target, "its old release has let go of it", want{annotation(keepAnnotation), ""},
				want{annotation(passingAnnotation), ""})
		}
	}
}

func (p *planner) passingEdit(stage *step.Stage, target step.Ref, description string, wants ...want) {
	if edit := p.make(step.Edit{Ref: target, Derived: true}, wants); edit != nil {
		stage.Add("patch", target.Object, description, *edit)
	}
}
