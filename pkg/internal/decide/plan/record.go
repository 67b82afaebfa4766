package plan

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Record is what an upgrade must remember because the cluster cannot tell it. The journal stores it,
// so its JSON form is a file format: add to it, and rename nothing.
type Record struct {
	api.Upgrade
	Phase api.Phase `json:"phase"`
	// Adopted is set where the new revision was there before canary, so rollback leaves it installed.
	Adopted bool `json:"adopted,omitempty"`
	// Recovered is set where the overlay was worked out from the old revision, and so describes no gateway.
	Recovered bool     `json:"recovered,omitempty"`
	Charts    string   `json:"charts,omitempty"`
	Waivers   []string `json:"waivers,omitempty"`
	// Helm is set where Helm installed the old revision.
	Helm *HelmReleases `json:"helm,omitempty"`
	// Upgraded lists the releases of gateways and node agents that were given a new chart.
	Upgraded []HelmUndo `json:"upgraded,omitempty"`
	// Held namespaces stay on the old revision until they are named again.
	Held []string `json:"held,omitempty"`
	// Edited holds the earlier value of every field that was written, or was about to be.
	Edited []Edited `json:"edited,omitempty"`
	// Created lists the objects that did not exist before, other than those of the new revision.
	Created []Target `json:"created,omitempty"`
	// Unhealthy workloads lacked ready pods before they moved, so rollback does not wait for them.
	Unhealthy []api.Object `json:"unhealthy,omitempty"`
	// Evicted workloads were moved by eviction, so rollback may evict them again.
	Evicted []api.Object `json:"evicted,omitempty"`
	// Wave is the wave that has begun to move and has not passed its gate.
	Wave    *Wave              `json:"wave,omitempty"`
	History []api.HistoryEntry `json:"history,omitempty"`
}

// Private is the part of the record that can hold credentials.
type Private struct {
	// Overlay is the merged install overlay, as YAML.
	Overlay string `json:"overlay,omitempty"`
	// Replaced holds whole objects as they were before being rendered again.
	Replaced []*unstructured.Unstructured `json:"replaced,omitempty"`
}

// Edited is the undo of all edits to one object.
type Edited struct {
	Target
	Fields []EditedField `json:"fields"`
}

// EditedField is a field's first value, and those that the plugin gave it since. Any other value is someone else's.
type EditedField struct {
	Path     Path    `json:"path"`
	Original Value   `json:"original"`
	Written  []Value `json:"written"`
}

// Wave is a group of workloads that is judged together.
type Wave struct {
	Namespaces []string `json:"namespaces,omitempty"`
	Members    []Member `json:"members"`
	// SoakEnds is only for status to show.
	SoakEnds time.Time `json:"soakEnds,omitzero"`
}

// Member is one workload of a wave, with how it fared before the move.
type Member struct {
	api.Object
	// Unhealthy is set where it lacked ready pods before the move, so that it cannot fail a gate.
	Unhealthy bool `json:"unhealthy,omitempty"`
	// Rejecting is set where its proxies rejected their config before the move too.
	Rejecting bool `json:"rejecting,omitempty"`
	// Before holds its requests on the old revision, by reporter. It is nil until some have been counted.
	Before map[string]Traffic `json:"before,omitempty"`
}

// Traffic counts requests, and those among them that failed.
type Traffic struct {
	Requests float64 `json:"requests"`
	Errors   float64 `json:"errors"`
}

// Active reports whether an upgrade has begun and not ended. A nil record has none.
func (r *Record) Active() bool {
	return r != nil && r.Phase != api.PhaseRolledBack && r.Phase != api.PhaseFinalized
}

// CutShort reports whether the last command was killed, was interrupted or failed.
func (r *Record) CutShort() bool {
	return len(r.History) > 0 && slices.Contains([]api.Outcome{"", api.OutcomeInterrupted, api.OutcomeFailed}, r.History[len(r.History)-1].Outcome)
}

// Begin notes all that is needed to undo or resume a stage. It must be saved before the stage's first write.
func (r *Record) Begin(stage *Stage) {
	r.Phase = cmp.Or(stage.Phase, r.Phase)
	r.Remember(stage.Edits()...)
	for _, create := range Actions[Create](stage) {
		if create.Lasting {
			r.Created = with(r.Created, TargetOf(create.Object))
		}
	}
	for _, move := range Actions[Move](stage) {
		if h := move.Helm; h != nil && h.Op == HelmUpgrade && !slices.ContainsFunc(r.Upgraded, func(u HelmUndo) bool { return u.ReleaseName == h.ReleaseName }) {
			r.Upgraded = append(r.Upgraded, HelmUndo{h.ReleaseName, h.Number})
		}
		if move.Unhealthy {
			r.Unhealthy = with(r.Unhealthy, move.Object)
		}
		if move.Method == ByEviction {
			r.Evicted = with(r.Evicted, move.Object)
		}
	}
	if stage.Wave != nil {
		r.Wave = stage.Wave
	}
}

func with[T comparable](items []T, item T) []T {
	if slices.Contains(items, item) {
		return items
	}
	return append(items, item)
}

// Forget drops the undo of some objects.
func (r *Record) Forget(targets []Target) {
	r.Edited = slices.DeleteFunc(r.Edited, func(e Edited) bool { return slices.Contains(targets, e.Target) })
}

// ClearUndo drops everything that only rollback needs.
func (r *Record) ClearUndo() {
	r.Held, r.Edited, r.Created, r.Unhealthy, r.Evicted, r.Upgraded, r.Wave = nil, nil, nil, nil, nil, nil, nil
}

// Remember adds the undo of the edits.
func (r *Record) Remember(edits ...Edit) {
	index := make(map[Target]int, len(r.Edited))
	for i, edited := range r.Edited {
		index[edited.Target] = i
	}
	for _, edit := range edits {
		i, known := index[edit.Target]
		if !known {
			i, index[edit.Target] = len(r.Edited), len(r.Edited)
			r.Edited = append(r.Edited, Edited{Target: edit.Target})
		}
		for _, field := range edit.Fields {
			r.Edited[i].remember(field)
		}
	}
}

func (e *Edited) remember(change Field) {
	i := slices.IndexFunc(e.Fields, func(f EditedField) bool { return slices.Equal(f.Path, change.Path) })
	if i < 0 {
		i = len(e.Fields)
		e.Fields = append(e.Fields, EditedField{Path: change.Path, Original: change.Before})
	}
	if field := &e.Fields[i]; !field.ours(change.After) {
		field.Written = append(field.Written, change.After)
	}
}

// ours reports whether a value is the original, or one that the plugin wrote.
func (f EditedField) ours(value Value) bool {
	return value == f.Original || slices.Contains(f.Written, value)
}

// Value is a field's content as canonical JSON, or "" where the field is absent.
type Value string

// ValueOf encodes anything that JSON can hold. Nil gives the absent value.
func ValueOf[T any](content T) Value {
	var value Value
	if encoded, err := json.Marshal(content); err != nil || value.UnmarshalJSON(encoded) != nil {
		return ""
	}
	return value
}

// MarshalJSON writes the content itself, and null for an absent field.
func (v Value) MarshalJSON() ([]byte, error) {
	if v == "" {
		return []byte("null"), nil
	}
	return []byte(v), nil
}

// UnmarshalJSON sorts keys and drops spaces, so that equal content gives equal values.
func (v *Value) UnmarshalJSON(data []byte) error {
	var content any
	if err := json.Unmarshal(data, &content); err != nil || content == nil {
		*v = ""
		return err
	}
	canonical, err := json.Marshal(content)
	*v = Value(canonical)
	return err
}
