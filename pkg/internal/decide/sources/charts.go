package sources

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Install returns the commit that brings the CRDs to the new version, and installs a second istiod beside the first.
func Install(m *mesh.Mesh, u api.Upgrade) (changes []source.Change) {
	if base := baseObject(m); base != nil && chartVersion(base).String() != u.To {
		changes = append(changes, awaited(base, baseChart, versions(u.From, u.To)))
	}
	old := m.Revision(u.FromRevision).Deployment
	name := releaseOf(old).Name
	add := awaited(old, istiodChart,
		step.Field{Path: source.Name, Before: step.ValueOf(name), After: step.ValueOf(mesh.Renamed(name, u))},
		versions(u.From, u.To), revisions(source.Revision, u.FromRevision, u.ToRevision),
		tagList(tagsOn(m, u.FromRevision), nil))
	add.Action, add.Installs = api.SourceAdd, u.FromRevision
	return append(changes, add)
}

// Removal returns the commit that removes a revision.
func Removal(revision *mesh.Revision) source.Change {
	change := awaited(revision.Deployment, istiodChart)
	change.Action, change.Installs = api.SourceRemove, revision.Name
	return change
}

// inCharts says the changes to what Git installs from Istio's charts as changes to those charts' values.
// It adds what Git has yet to follow the cluster in, and nothing waits for.
func inCharts(m *mesh.Mesh, r *record.Record, changes []source.Change) (said []source.Change) {
	var tags tagMove
	gateways := map[api.Object]bool{}
	for _, change := range changes {
		object := find(m, change.Ref)
		if object == nil || mesh.GitOwner(object) == "" || !fromChart(object) {
			said = append(said, change)
			continue
		}
		from, to := r.FromRevision, r.ToRevision
		if slices.ContainsFunc(change.Fields, func(f source.Field) bool { return f.Before == step.ValueOf(to) }) {
			from, to = to, from
		}
		translated := change
		switch tag := object.GetLabels()[mesh.TagLabel]; {
		case change.Name == mesh.DefaultValidator:
			translated = awaited(object, baseChart, revisions(defaultRevision, from, to))
		case tag != "":
			tags = tagMove{record.With(tags.names, tag), from, to, change.Awaited}
			continue
		case change.Kind == snapshot.MutatingWebhooks.Kind:
			// No value deactivates the injector of an install without a revision, but the default tag replaces it.
			if strings.Contains(string(change.Fields[0].Before), "istio.io/deactivated") {
				from, to = to, from
			}
			tags = tagMove{record.With(tags.names, mesh.Default), from, to, change.Awaited}
		case mesh.IstioChart(object):
			label, version := change.Fields[0], chartTo(object, r, to)
			if !change.Awaited && to == r.FromRevision {
				version = versions(r.To, r.From) // The commit that this takes back has not reached the cluster.
			}
			translated = awaited(object, chartOf(object), version,
				step.Field{Path: source.Revision, Before: label.Before, After: label.After})
			gateways[change.Object] = true
		}
		translated.Awaited = change.Awaited
		said = append(said, translated)
	}
	return slices.Concat(tags.changes(m), said, afterwards(m, r, gateways))
}

// afterwards lists the charts of gateways that have moved by their tag, and after a rollback the new istiod.
func afterwards(m *mesh.Mesh, r *record.Record, listed map[api.Object]bool) (changes []source.Change) {
	on, off := r.ToRevision, r.FromRevision
	if r.Phase == api.PhaseRollingBack || r.Phase == api.PhaseRolledBack {
		on, off = off, on
	}
	for _, w := range m.Workloads {
		if w.Role != mesh.RoleInjectedGateway || w.Object == nil || listed[w.Ref] || !w.Runs(on) || w.Runs(off) ||
			mesh.GitOwner(w.Object) == "" || !mesh.IstioChart(w.Object) {
			continue
		}
		if change := awaited(w.Object, chartOf(w.Object), chartTo(w.Object, r, on)); len(change.Fields) > 0 {
			changes = append(changes, change)
		}
	}
	if added := m.Revision(r.ToRevision); r.Phase == api.PhaseRolledBack && added != nil && added.GitOwner() != "" &&
		len(m.Dependents(added.Name, "")) == 0 {
		changes = append(changes, Removal(added))
	}
	return changes
}

// chartTo takes an object's chart to a revision's version.
// It never goes back from a version that the upgrade did not give.
func chartTo(object metav1.Object, r *record.Record, revision string) step.Field {
	now := chartVersion(object)
	target, _ := release.Parse(r.To)
	switch {
	case revision == r.ToRevision && now.Known() && now.Compare(target) < 0:
		return versions(now.String(), r.To)
	case revision == r.FromRevision && now.String() == r.To:
		return versions(r.To, r.From)
	}
	return step.Field{}
}

// tagMove hands tags from one istiod's release to the other's.
type tagMove struct {
	names    []string
	from, to string
	awaited  bool
}

func (t tagMove) changes(m *mesh.Mesh) (changes []source.Change) {
	for _, name := range []string{t.from, t.to} {
		revision := m.Revision(name)
		if revision == nil || len(t.names) == 0 {
			continue
		}
		without := slices.DeleteFunc(tagsOn(m, name), func(tag string) bool { return slices.Contains(t.names, tag) })
		field := tagList(without, slices.Concat(without, t.names))
		if name == t.from {
			field.Before, field.After = field.After, field.Before
		}
		change := awaited(revision.Deployment, istiodChart, field)
		change.Installs, change.Awaited = name, t.awaited
		changes = append(changes, change)
	}
	return changes
}

func tagsOn(m *mesh.Mesh, revision string) (names []string) {
	for _, tag := range m.Tags {
		if tag.Injector != nil && tag.Injector.Labels[mesh.RevisionLabel] == revision &&
			mesh.GitOwner(tag.Injector) != "" {
			names = append(names, tag.Name)
		}
	}
	return names
}

func tagList(before, after []string) step.Field {
	value := func(tags []string) step.Value { return step.ValueOf(append([]string{}, tags...)) }
	return step.Field{Path: source.Tags, Before: value(before), After: value(after)}
}

func awaited(object metav1.Object, chart string, fields ...step.Field) source.Change {
	change := edit(releaseOf(object).Ref(), chart, fields...)
	change.Awaited = true
	return change
}

// releaseOf also knows the releases of Argo CD, which renders charts itself and leaves only their labels.
func releaseOf(object metav1.Object) mesh.ReleaseName {
	return cmp.Or(mesh.ReleaseOf(object), mesh.ReleaseName{
		Namespace: object.GetNamespace(),
		Name: cmp.Or(object.GetLabels()["app.kubernetes.io/instance"], object.GetLabels()["release"],
			object.GetName()),
	})
}

func baseObject(m *mesh.Mesh) metav1.Object {
	if crd := snapshot.CRDs.Get(m.Snapshot, "", snapshot.VirtualServices.String()); crd != nil && fromChart(crd) {
		return crd
	}
	if validator := snapshot.ValidatingWebhooks.Get(m.Snapshot, "", mesh.DefaultValidator); validator != nil {
		return validator
	}
	return nil
}

const chartLabel = "helm.sh/chart"

func fromChart(object metav1.Object) bool {
	return object.GetLabels()[chartLabel] != "" || mesh.ReleaseOf(object).Name != ""
}

func chartOf(object metav1.Object) string {
	chart, _, _ := strings.Cut(object.GetLabels()[chartLabel], "-")
	return chart
}

// chartVersion leaves out the digest that Flux adds to it.
func chartVersion(object metav1.Object) release.Version {
	_, text, _ := strings.Cut(object.GetLabels()[chartLabel], "-")
	text, _, _ = strings.Cut(text, "_")
	version, _ := release.Parse(text) // An unknown version changes nothing.
	return version
}
