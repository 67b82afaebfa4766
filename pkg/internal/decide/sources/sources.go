// Package sources works out what must change in the files that a mesh is deployed from. It does no I/O.
package sources

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Input is an upgrade at one moment.
type Input struct {
	Mesh     *mesh.Mesh
	Record   *record.Record
	Releases settings.Releases
	// GitOwner names the controller that would undo a write to an object, or returns "".
	GitOwner func(api.Object, metav1.Object) string

	Commits
	// Assumed stages are taken as done, for a dry run.
	Assumed []*step.Stage
}

// Commits are what a plan wants from Git.
type Commits struct {
	Proposed []step.Edit
	// Whole is set where nothing else is wanted any more, and Back where the plan is a rollback.
	Whole, Back bool
}

// Changes returns what the files need: each difference between the mesh as it was and as it is, each edit that awaits
// Git, and the reverse of whatever the record has listed before and holds no longer.
func Changes(in Input) []source.Change {
	earlier := Unsynced(in.Mesh, in.Record.Sources)
	removing := in.Record.Phase == api.PhaseFinalizing || in.Mesh.Revision(in.Record.FromRevision) == nil
	if in.Record.Phase == api.PhaseFinalized || removing && len(earlier) > 0 {
		return earlier // What they were worked out from is gone.
	}
	written := in.assume()
	changes := in.releases()
	changes = append(changes, in.labels(written, changes)...)
	for _, edit := range in.Proposed {
		fields := fieldsOf(edit.Fields...)
		for i := range fields {
			fields[i].Back = in.Back
		}
		changes = append(changes, source.Change{Ref: edit.Ref, Action: api.SourceEdit, Awaited: true, Fields: fields})
	}
	for _, change := range earlier {
		i := slices.IndexFunc(changes, func(c source.Change) bool { return c.Ref == change.Ref })
		// Halfway through a promote no set of files describes the control planes, so what was said stands.
		stands := change.Awaited && !in.Whole || in.Record.Phase == api.PhasePromoting && isControlPlane(change)
		switch {
		case i >= 0:
			changes[i].Fields = append(changes[i].Fields, undone(in.Mesh, change, changes[i].Fields)...)
		case stands:
			changes = append(changes, change)
		default:
			change.Awaited, change.Fields = false, undone(in.Mesh, change, nil)
			changes = append(changes, change)
		}
	}
	return changes
}

func isControlPlane(change source.Change) bool {
	return change.Chart == istiodChart || change.Kind == source.OperatorKind
}

// undone returns the way back for the earlier fields that are not among the present ones.
// A commit that was asked for may have been made, and so is taken back in either direction,
// but for those of its fields that the cluster has by now.
func undone(m *mesh.Mesh, earlier source.Change, present []source.Field) (fields []source.Field) {
	for _, field := range earlier.Fields {
		awaited := earlier.Awaited && awaits(m, earlier.Ref, field)
		if has(present, field.Path) || earlier.Awaited && !awaited && !field.Back {
			continue
		}
		if !field.Back || awaited {
			field.Before, field.After, field.Back = field.After, field.Before, true
		}
		fields = append(fields, field)
	}
	return fields
}

func has(fields []source.Field, path step.Path) bool {
	return slices.ContainsFunc(fields, func(field source.Field) bool { return slices.Equal(field.Path, path) })
}

// Unsynced leaves out the changes that were awaited from Git, and have come.
func Unsynced(m *mesh.Mesh, changes []source.Change) []source.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change source.Change) bool {
		return change.Awaited &&
			!slices.ContainsFunc(change.Fields, func(f source.Field) bool { return awaits(m, change.Ref, f) })
	})
}

// awaits reports whether an object still has a field as it was before the change.
func awaits(m *mesh.Mesh, ref step.Ref, field source.Field) bool {
	object := find(m, ref)
	return object != nil && field.Path.Get(step.ContentOf(object)) == field.Before
}

func find(m *mesh.Mesh, ref step.Ref) metav1.Object {
	if r := snapshot.Lookup(ref.Group, ref.Kind); r != nil {
		if object := m.Snapshot.Find(r, ref.Namespace, ref.Name); object != nil {
			return object
		}
	}
	return nil
}

func fieldsOf(all ...step.Field) (fields []source.Field) {
	for _, field := range all {
		if field.Before != field.After {
			fields = append(fields, source.Field{Path: field.Path, Before: field.Before, After: field.After})
		}
	}
	return fields
}

// assume gives the record and the releases what the assumed stages would, and returns their edits.
func (in *Input) assume() map[step.Ref][]step.Edit {
	written := map[step.Ref][]step.Edit{}
	in.Record = in.Record.Clone()
	for _, stage := range in.Assumed {
		in.Record.Begin(stage)
	}
	for _, action := range step.Actions[step.Action](in.Assumed...) {
		for _, edit := range action.Undo().Edits {
			if _, install := action.(step.Install); !install {
				written[edit.Ref] = append(written[edit.Ref], edit)
			}
		}
		for _, helm := range step.HelmSteps(action) {
			chart := cmp.Or(in.Releases.Named(helm.ReleaseName), &settings.Release{Chart: helm.Chart}).Chart
			in.Releases = slices.DeleteFunc(slices.Clone(in.Releases), func(r *settings.Release) bool {
				return r.ReleaseName == helm.ReleaseName && helm.Op != step.HelmUninstall
			})
			if helm.Op == step.HelmUpgrade {
				in.Releases = append(in.Releases,
					&settings.Release{
						ReleaseName: helm.ReleaseName, Chart: chart, Version: helm.Version, Values: helm.Values,
					})
			}
		}
	}
	return written
}

// labels lists the namespaces, pod templates and Gateways that name another revision than they did.
// The plugin's own tags never belong in a file.
func (in Input) labels(written map[step.Ref][]step.Edit, releases []source.Change) (changes []source.Change) {
	for _, edited := range in.Record.Edited {
		object := find(in.Mesh, edited.Ref)
		if object == nil || isTagPart(edited.Ref) || in.GitOwner(edited.Object, object) != "" {
			continue
		}
		if slices.ContainsFunc(releases, func(c source.Change) bool {
			return c.Object == mesh.ReleaseOf(object).Ref() && has(c.Fields, source.Revision)
		}) {
			continue // That value makes the label.
		}
		content := step.ContentOf(object)
		for _, edit := range written[edited.Ref] {
			_, _ = edit.ApplyTo(content) // An edit that would meet someone else's change is not made.
		}
		var fields []step.Field
		lasting := true
		for _, field := range edited.Fields {
			now := field.Path.Get(content)
			lasting = lasting && field.Ours(now) &&
				now != step.ValueOf(mesh.CanaryTag) && now != step.ValueOf(mesh.HoldTag)
			if edited.Kind == snapshot.KubeGateways.Kind {
				now = in.lastingLabel(field.Original, now)
			}
			fields = append(fields, step.Field{Path: field.Path, Before: field.Original, After: now})
		}
		if changed := fieldsOf(fields...); lasting && len(changed) > 0 {
			changes = append(changes, source.Change{Ref: edited.Ref, Action: api.SourceEdit, Fields: changed})
		}
	}
	slices.SortFunc(changes, func(a, b source.Change) int { return a.Compare(b.Object) })
	return changes
}

// lastingLabel returns the revision label that a Gateway will end with. For an istiod that reads no tags there,
// it has a revision's name or none for a while.
func (in Input) lastingLabel(original, now step.Value) step.Value {
	if from := in.Record.FromRevision; now != original && original == step.ValueOf(from) && from != mesh.Default {
		return step.ValueOf(in.Record.ToRevision)
	}
	return original
}

// isTagPart also holds for the Service of one of istioctl's gateways, which no file of the team's describes.
func isTagPart(ref step.Ref) bool {
	return ref.Kind == snapshot.Services.Kind || ref.Group == snapshot.MutatingWebhooks.Group
}
