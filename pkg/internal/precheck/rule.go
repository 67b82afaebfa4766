// Package precheck turns a mesh and a target version into findings. It does no I/O.
package precheck

import (
	"cmp"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Rule is one way in which an upgrade can go wrong.
type Rule struct {
	ID string
	// Minor is the release that makes the change, 32 for 1.32. Rules with 0 run on every upgrade.
	Minor int
	// Severity is the worst that the rule reports; a Hit may say less.
	Severity api.Severity
	// Blocks is what a blocker stops. The default is the move.
	Blocks api.Blocks
	// Candidate marks a rule that finds objects worth a look but cannot prove impact.
	Candidate bool
	// Summary and Fix are sentences. They stand in for a Hit's own where it has none.
	Summary, Fix string
	Source       string
	// OptOut is the variable that holds the change back. The rule runs again when an upgrade deletes it.
	OptOut string
	Match  func(*Check)
}

// Hit is something that a rule found. Hits that differ only in their objects become one finding.
type Hit struct {
	Severity     api.Severity
	Summary, Fix string
	Objects      []api.Object
}

var registry []Rule

// register adds rules from a package-level declaration, so that a new rule touches one file.
func register(rules ...Rule) struct{} {
	registry = append(registry, rules...)
	return struct{}{}
}

// Rules returns every rule, by minor and then by id.
func Rules() []Rule {
	return slices.SortedFunc(slices.Values(registry), func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Minor, b.Minor), cmp.Compare(a.ID, b.ID))
	})
}
