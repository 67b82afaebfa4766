package api

import "encoding/json"

// Sources says what must change in the files that the mesh is deployed from.
type Sources struct {
	SourceChanges []SourceChange `json:"sourceChanges,omitempty"`
	// PausePipelines says why, and until when, nothing may deploy from those files.
	PausePipelines string `json:"pausePipelines,omitempty"`
	// GitStep is set while the upgrade waits for a commit.
	GitStep *GitStep `json:"gitStep,omitempty"`
	// Checkout is what --checkout did, or would do.
	Checkout *Checkout `json:"checkout,omitempty"`
}

// SourceAction says what is to be done with an object's source.
type SourceAction string

// The actions. Only a Helm release of istiod is ever added or removed.
const (
	SourceEdit   SourceAction = "edit"
	SourceAdd    SourceAction = "add"
	SourceRemove SourceAction = "remove"
)

// SourceChange is the change to one Helm release, IstioOperator, namespace, workload or Gateway.
type SourceChange struct {
	Action SourceAction `json:"action"`
	Object Object       `json:"object"`
	Chart  string       `json:"chart,omitempty"`
	// Awaited is set where the cluster gets the change from Git. Otherwise the cluster has it already.
	Awaited bool          `json:"awaited,omitempty"`
	Fields  []SourceField `json:"fields,omitempty"`
}

// SourceField is one value. Those of a release are name, version and values.KEY.
type SourceField struct {
	Key string `json:"key"`
	// Old and New are left out where the key is not set, or Hidden.
	Old json.RawMessage `json:"old,omitempty"`
	New json.RawMessage `json:"new,omitempty"`
	// Hidden is set where a value could be a credential.
	Hidden bool `json:"hidden,omitempty"`
	// File is where --checkout has put the new value, or found it.
	File string `json:"file,omitempty"`
}

// GitStep places a commit among those that the upgrade, or its rollback, takes.
type GitStep struct {
	Number int    `json:"number"`
	Of     int    `json:"of"`
	Title  string `json:"title"`
}

// Checkout is the edit to a folder.
type Checkout struct {
	// Files are relative to the folder.
	Files []string `json:"files"`
	// Diff is the unified diff of a dry run.
	Diff string `json:"diff,omitempty"`
	// Problems are the changes that were not made, with the files that they might belong in.
	Problems []Problem `json:"problems,omitempty"`
}
