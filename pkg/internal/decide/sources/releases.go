package sources

import (
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	baseChart   = "base"
	istiodChart = "istiod"
)

var defaultRevision = source.Values("defaultRevision")

// releases lists what Helm or istioctl must be given, in the order of an install.
func (in Input) releases() (changes []source.Change) {
	r := in.Record
	promoted := r.Phase == api.PhasePromoted || r.Phase == api.PhaseFinalizing
	add := func(ref api.Object, chart string, fields ...step.Field) {
		if change := edit(ref, chart, fields...); len(change.Fields) > 0 {
			changes = append(changes, change)
		}
	}
	if r.Helm != nil {
		if base := in.Releases.Named(r.Helm.Base); base != nil {
			add(base.Ref(), baseChart, moved(r, base, defaultRevision, r.Helm.DefaultRevision)...)
		}
		if newer := in.Releases.Named(r.Helm.To); newer != nil && promoted {
			add(r.Helm.From.Ref(), istiodChart, settings.Diff(in.oldIstiod(newer), newer)...)
		}
	} else if promoted && in.byIstioctl() {
		add(api.Object{Kind: source.OperatorKind, Namespace: in.Mesh.IstioNamespace}, "", versions(r.From, r.To),
			revisions(step.Path{"spec", "revision"}, r.FromRevision, r.ToRevision))
	}
	for _, upgraded := range r.Upgraded {
		now := in.Releases.Named(upgraded.ReleaseName)
		if now == nil {
			continue
		}
		// A journal of the first release does not hold the changes.
		if fields := moved(r, now, source.Revision, ""); len(fieldsOf(fields...)) > 0 {
			if upgraded.Changes != nil {
				fields = upgraded.Changes
			}
			add(now.Ref(), now.Chart, fields...)
		}
	}
	return changes
}

func (in Input) byIstioctl() bool {
	revision := in.Mesh.Revision(in.Record.ToRevision)
	return revision != nil && revision.Installer == mesh.InstallerIstioctl &&
		in.GitOwner(revision.Ref(), revision.Deployment) == ""
}

// oldIstiod returns the old release as the files have it, with the tags that it has handed over.
func (in Input) oldIstiod(newer *settings.Release) *settings.Release {
	r := in.Record
	older := settings.Release{ReleaseName: r.Helm.From, Values: newer.Values.With(named(r.FromRevision), "revision")}
	older.Version, _ = release.Parse(r.From)
	if installed := in.Releases.Named(r.Helm.From); installed != nil {
		older = *installed
	}
	madeDefault := slices.ContainsFunc(r.Created, func(ref step.Ref) bool {
		return strings.HasPrefix(ref.Name, "istio-revision-tag-"+mesh.Default)
	})
	tags := slices.DeleteFunc(record.With(newer.Tags(), older.Tags()...), func(tag string) bool {
		return tag == mesh.Default && madeDefault
	})
	older.Values = older.Values.With(tags, "revisionTags")
	return &older
}

// moved gives a release's version and the value that names its revision, where they are the new ones.
func moved(r *record.Record, now *settings.Release, revision step.Path, was string) (fields []step.Field) {
	if now.Version.String() == r.To {
		fields = append(fields, versions(r.From, r.To))
	}
	if now.Values.Text(revision[1:]...) == r.ToRevision {
		field := revisions(revision, r.FromRevision, r.ToRevision)
		if was != "" && was != r.ToRevision {
			field.Before = step.ValueOf(was)
		}
		fields = append(fields, field)
	}
	return fields
}

func versions(before, after string) step.Field {
	return step.Field{Path: source.Version, Before: step.ValueOf(before), After: step.ValueOf(after)}
}

func revisions(path step.Path, before, after string) step.Field {
	return step.Field{Path: path, Before: step.ValueOf(named(before)), After: step.ValueOf(named(after))}
}

// named returns nil for the revision that files leave out.
func named(revision string) *string {
	if revision == mesh.Default {
		return nil
	}
	return &revision
}

// edit drops the values that could be credentials, which belong neither in the journal nor in Git.
func edit(ref api.Object, chart string, fields ...step.Field) source.Change {
	change := source.Change{Ref: step.Ref{Object: ref}, Action: api.SourceEdit, Chart: chart}
	for _, field := range fields {
		if settings.Private(field) {
			change.Fields = append(change.Fields, source.Field{Path: field.Path, Hidden: true})
		} else {
			change.Fields = append(change.Fields, fieldsOf(field)...)
		}
	}
	return change
}
