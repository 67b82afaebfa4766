package api

// Risk says how likely a proxy change is to break traffic or security.
type Risk string

// The risks.
const (
	RiskHigh   Risk = "high"
	RiskMedium Risk = "medium"
	RiskLow    Risk = "low"
)

// ProxyDiffReport is the output of proxy-diff.
type ProxyDiffReport struct {
	TypeMeta
	Cluster string `json:"cluster,omitempty"`
	// From and To name the two sides: revisions, pods or files.
	From string `json:"from"`
	To   string `json:"to"`
	// Twin is set where both sides ran on the user's machine.
	Twin *Twin `json:"twin,omitempty"`
	// Compared counts the workloads whose two sides were both seen.
	Compared int           `json:"compared"`
	Verdict  Verdict       `json:"verdict"`
	Changes  []ProxyChange `json:"changes"`
	// LeftOut names the areas that were not compared, as only one of two files holds them.
	LeftOut []string `json:"leftOut,omitempty"`
	// Patches says, for each EnvoyFilter patch that concerns a compared workload, where it applies.
	Patches []PatchCheck `json:"patches,omitempty"`
	// Unknown lists the workloads that could not be previewed, and what a twin could not model.
	Unknown []Problem `json:"unknown,omitempty"`
	Next    string    `json:"next,omitempty"`
}

// Twin describes a comparison of two istiods that were never in a cluster.
type Twin struct {
	// From and To are their versions.
	From string `json:"from"`
	To   string `json:"to"`
	// StandIns says, in a sentence each, what was made up for both.
	StandIns []string `json:"standIns"`
}

// ProxyChange is one change, however many resources and workloads it is repeated on.
type ProxyChange struct {
	// ID stays the same from run to run, and is waived as proxy-diff:ID.
	ID   string `json:"id"`
	Risk Risk   `json:"risk"`
	// Area is listener, route, cluster, extension, endpoints, pod or config.
	Area    string `json:"area"`
	Summary string `json:"summary"`
	// Cause is the object behind the change, and Why says how, or that this is not known.
	Cause *Object `json:"cause,omitempty"`
	Why   string  `json:"why,omitempty"`
	// Unsure marks a cause that is likely, but not proven.
	Unsure bool `json:"unsure,omitempty"`
	// ReleaseWide marks a change that the release itself makes to every proxy.
	ReleaseWide bool `json:"releaseWide,omitempty"`
	// Count is the number of resources with this change, on the workload that has most.
	Count     int      `json:"count"`
	Workloads []Object `json:"workloads"`
	// Fields are the changed values in one such resource.
	Fields []FieldChange `json:"fields,omitempty"`
	// Diff is a unified diff of that resource. It is only made for -o diff, and once for each resource.
	Diff   string `json:"diff,omitempty"`
	Waived bool   `json:"waived,omitempty"`
}

// FieldChange is one value of a resource. Before and After are JSON, and empty where the field is absent.
type FieldChange struct {
	Resource string `json:"resource"`
	Path     string `json:"path"`
	Before   string `json:"before,omitempty"`
	After    string `json:"after,omitempty"`
}

// Applies says whether an EnvoyFilter patch takes effect.
type Applies string

// A patch applies partly where it does on some workloads only, and is undetermined where the config cannot show it.
const (
	AppliesYes          Applies = "yes"
	AppliesPartly       Applies = "partly"
	AppliesNo           Applies = "no"
	AppliesUndetermined Applies = "undetermined"
)

// PatchCheck is one patch of an EnvoyFilter, on both sides.
type PatchCheck struct {
	Filter Object `json:"filter"`
	// Patch counts from 1.
	Patch int     `json:"patch"`
	Old   Applies `json:"old"`
	New   Applies `json:"new"`
	Why   string  `json:"why,omitempty"`
}
