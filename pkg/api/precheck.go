package api

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	SeverityBlocker Severity = "blocker"
	SeverityWarning Severity = "warning"
	SeverityNote    Severity = "note"
	SeverityUnknown Severity = "unknown"
)

// Blocks names the first stage that a blocker stops.
type Blocks string

// A blocker of the move still lets the new control plane be installed and previewed.
const (
	BlocksInstall Blocks = "install"
	BlocksMove    Blocks = "move"
)

// Verdict sums up a report.
type Verdict string

// The verdicts, best first.
const (
	VerdictPass    Verdict = "pass"
	VerdictWarn    Verdict = "warn"
	VerdictUnknown Verdict = "unknown"
	VerdictBlocked Verdict = "blocked"
)

// Finding is one cause, with every object that it affects.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	// CouldBe is, for an unknown finding, the worst severity that looking might have given.
	CouldBe Severity `json:"couldBe,omitempty"`
	Blocks  Blocks   `json:"blocks,omitempty"`
	Summary string   `json:"summary"`
	Fix     string   `json:"fix"`
	Objects []Object `json:"objects"`
	// Candidate marks objects that are worth a look, where impact cannot be proved.
	Candidate bool `json:"candidate,omitempty"`
	// Minor is the Istio release that makes the change, if it is one release's.
	Minor  string `json:"minor,omitempty"`
	Waived bool   `json:"waived,omitempty"`
}

// Hop is one canary upgrade of a longer route.
type Hop struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Kubernetes is the version that the cluster must be raised to first.
	Kubernetes string `json:"kubernetes,omitempty"`
	// Rules are those that found something in the minors that the hop crosses.
	Rules []string `json:"rules,omitempty"`
	// Findings are those rules' own.
	Findings []Finding `json:"findings,omitempty"`
}

// Advisory is a change to know about, which cannot be detected.
type Advisory struct {
	Rule    string `json:"rule"`
	Minor   string `json:"minor"`
	Summary string `json:"summary"`
	Fix     string `json:"fix"`
}

// PrecheckReport is the output of precheck.
type PrecheckReport struct {
	TypeMeta
	Cluster    string        `json:"cluster,omitempty"`
	Kubernetes string        `json:"kubernetes,omitempty"`
	From       string        `json:"from"`
	To         string        `json:"to"`
	Workloads  int           `json:"workloads"`
	Namespaces int           `json:"namespaces"`
	Verdict    Verdict       `json:"verdict"`
	Findings   []Finding     `json:"findings"`
	Part       *PrecheckPart `json:"part,omitempty"`
	// Resolved says what a --to without a patch was taken for, and why.
	Resolved string `json:"resolved,omitempty"`
	// Files is set where manifests were read.
	Files *Files `json:"files,omitempty"`
	// Route is set where the upgrade is too long for one hop.
	Route []Hop `json:"route,omitempty"`
	// Advisories are changes that no object reveals.
	Advisories  []Advisory `json:"advisories,omitempty"`
	RulesPassed int        `json:"rulesPassed"`
	// Preview is the command that tries the upgrade on a twin, where nothing is installed yet.
	Preview string `json:"preview,omitempty"`
	Next    string `json:"next,omitempty"`
}
