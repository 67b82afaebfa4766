package api

// RulesReport is the output of rules.
type RulesReport struct {
	TypeMeta
	Rules []Rule `json:"rules"`
}

// Rule describes one thing that precheck looks for.
type Rule struct {
	ID string `json:"id"`
	// Minor is the Istio release that makes the change. Without it or Broken, the rule runs on every upgrade.
	Minor string `json:"minor,omitempty"`
	// Severity is the worst that the rule reports.
	Severity  Severity `json:"severity"`
	Blocks    Blocks   `json:"blocks,omitempty"`
	Candidate bool     `json:"candidate,omitempty"`
	Advisory  bool     `json:"advisory,omitempty"`
	Summary   string   `json:"summary"`
	Fix       string   `json:"fix"`
	// Backports are the first patches of older minors that have the change too.
	Backports []string `json:"backports,omitempty"`
	// Broken is set for a regression. The rule runs when the target is in a span and the running version is not.
	Broken []VersionSpan `json:"broken,omitempty"`
	Source string        `json:"source,omitempty"`
}

// VersionSpan is a run of releases that have a fault.
type VersionSpan struct {
	// First is the first release with the fault.
	First string `json:"first"`
	// Fixed is the next release without it.
	Fixed string `json:"fixed"`
}
