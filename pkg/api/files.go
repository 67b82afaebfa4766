package api

// Files says what precheck has made of the manifests that it was given.
type Files struct {
	// Read counts the files that gave objects, or a part of one.
	Read int `json:"read"`
	// First is the first of those. SARIF puts there what names no object.
	First string `json:"first,omitempty"`
	// Objects were judged. OtherObjects are of kinds that no rule reads.
	Objects      int `json:"objects"`
	OtherObjects int `json:"otherObjects"`
	// OtherFiles are neither YAML, JSON nor templates.
	OtherFiles int `json:"otherFiles"`
	// Built lists the Kustomize folders that were built.
	Built []string `json:"built,omitempty"`
	// Variants is the number of sets that were judged apart, because objects of one name differ.
	Variants int           `json:"variants"`
	Installs []Install     `json:"installs,omitempty"`
	Skipped  []SkippedFile `json:"skipped,omitempty"`
}

// Install is a place where files declare a control plane.
type Install struct {
	Object
	Version string `json:"version,omitempty"`
	// Note says what could not be used of it.
	Note string `json:"note,omitempty"`
}

// SkipReason says why something was not judged.
type SkipReason string

// The reasons. Templates, patches and what Kustomize could not build may hide config, and need rendering.
const (
	SkipBroken     SkipReason = "broken"
	SkipTemplate   SkipReason = "template"
	SkipPatch      SkipReason = "patch"
	SkipNotBuilt   SkipReason = "not-built"
	SkipLeftOut    SkipReason = "left-out"
	SkipNoManifest SkipReason = "no-manifest"
	SkipNotEntered SkipReason = "not-entered"
	SkipOverridden SkipReason = "overridden"
)

// SkippedFile is a file, a folder, or the part of a file that begins at Line.
type SkippedFile struct {
	Path   string     `json:"path"`
	Line   int        `json:"line,omitempty"`
	Reason SkipReason `json:"reason"`
	Detail string     `json:"detail,omitempty"`
}
