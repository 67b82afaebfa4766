package record

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Edited is the undo of all edits to one object.
type Edited struct {
	step.Ref
	Fields []EditedField `json:"fields"`
}

// EditedField is a field's first value, and those that the plugin gave it since. Any other value is someone else's.
type EditedField struct {
	Path     step.Path    `json:"path"`
	Original step.Value   `json:"original"`
	Written  []step.Value `json:"written"`
}

// Ours reports whether a value is the original, or one that the plugin wrote.
func (f EditedField) Ours(value step.Value) bool {
	return value == f.Original || slices.Contains(f.Written, value)
}

// With returns a copy that undoes one more edit.
func (e Edited) With(edit step.Edit) Edited {
	e.Ref, e.Fields = edit.Ref, slices.Clone(e.Fields)
	for _, change := range edit.Fields {
		i := slices.IndexFunc(e.Fields, func(f EditedField) bool { return slices.Equal(f.Path, change.Path) })
		if i < 0 {
			i = len(e.Fields)
			e.Fields = append(e.Fields, EditedField{Path: change.Path, Original: change.Before})
		}
		if field := &e.Fields[i]; !field.Ours(change.After) {
			field.Written = append(slices.Clip(field.Written), change.After)
		}
	}
	return e
}

// Begin notes all that is needed to undo or resume a stage. It must be saved before the stage's first write.
func (r *Record) Begin(stage *step.Stage) {
	var edits []step.Edit
	for _, action := range step.Actions[step.Action](stage) {
		undo := action.Undo()
		edits = append(edits, undo.Edits...)
		r.Created, r.HelmRuns = With(r.Created, undo.Created...), With(r.HelmRuns, undo.HelmRuns...)
		r.Unhealthy, r.Evicted = With(r.Unhealthy, undo.Unhealthy...), With(r.Evicted, undo.Evicted...)
		for _, upgraded := range undo.Upgraded {
			if r.UpgradedFrom(upgraded.ReleaseName) == 0 {
				r.Upgraded = append(r.Upgraded, upgraded)
			}
		}
	}
	r.Remember(edits...)
	if stage.Wave != nil {
		r.open(stage.Wave)
	}
}

// UpgradedFrom returns the number that a release had before the upgrade changed it, or 0.
func (r *Record) UpgradedFrom(name mesh.ReleaseName) int {
	if i := slices.IndexFunc(r.Upgraded, func(u step.HelmUndo) bool { return u.ReleaseName == name }); i >= 0 {
		return r.Upgraded[i].Number
	}
	return 0
}

// With adds the items that a list lacks.
func With[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Remember adds the undo of the edits.
func (r *Record) Remember(edits ...step.Edit) {
	index := make(map[step.Ref]int, len(r.Edited))
	for i, edited := range r.Edited {
		index[edited.Ref] = i
	}
	for _, edit := range edits {
		i, known := index[edit.Ref]
		if !known {
			i, index[edit.Ref] = len(r.Edited), len(r.Edited)
			r.Edited = append(r.Edited, Edited{})
		}
		r.Edited[i] = r.Edited[i].With(edit)
	}
}

// Knows reports whether the record already has the undo of all these edits.
func (r *Record) Knows(edits ...step.Edit) bool {
	after := Record{Edited: slices.Clone(r.Edited)}
	after.Remember(edits...)
	return len(edits) == 0 || step.ValueOf(after.Edited) == step.ValueOf(r.Edited)
}

// Forget drops the undo of some objects.
func (r *Record) Forget(refs []step.Ref) {
	r.Edited = slices.DeleteFunc(r.Edited, func(e Edited) bool { return slices.Contains(refs, e.Ref) })
}

// ClearUndo drops everything that only an upgrade in motion needs.
func (r *Record) ClearUndo() {
	r.Held, r.Edited, r.Created, r.Upgraded, r.HelmRuns = nil, nil, nil, nil, nil
	r.Unhealthy, r.Evicted, r.Unstartable, r.Wave, r.Exposed, r.Kept = nil, nil, nil, nil, nil, nil
}
