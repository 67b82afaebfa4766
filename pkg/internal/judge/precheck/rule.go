// Package precheck turns a mesh, a target version and a set of rules into findings. It does no I/O.
// The rules themselves are in package rules.
package precheck

import (
	"cmp"
	"maps"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Rule is one way in which an upgrade can go wrong.
type Rule struct {
	ID string
	// Minor is the first whose .0 has the change, 32 for 1.32. With 0 and no Broken, it runs on every upgrade.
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
	OptOut       OptOut
	// Backports are the first patches of older minors that have the change too, such as "1.28.6".
	Backports []string
	// Parts are the pieces of the change that reached other patches than the rest, which Match finds.
	Parts []Part
	// Broken makes the rule a regression, which has no Minor. It runs when the target is in one of these spans, oldest
	// first, and the running version is not. Fix is then what to do short of taking a good patch.
	Broken []Span
	// Explains lists variables, mesh keys and values. While this rule has a hit, broader rules such as
	// masked-change-surfaces leave them to it.
	Explains []string
	// Reads lists the on-demand kinds that Match looks at.
	Reads []*snapshot.Resource
	// Advisory marks a change that no object reveals. It is listed whenever it is crossed, unless
	// it has a Match and that finds nothing.
	Advisory bool
	Match    func(*Check)
}

// Set is the rules to judge by.
type Set []Rule

// sorted returns the rules by minor and then by id.
func (s Set) sorted() Set {
	return slices.SortedFunc(slices.Values(s), func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Minor, b.Minor), cmp.Compare(a.ID, b.ID))
	})
}

// Needs returns the on-demand kinds that the rules of an upgrade read.
func (s Set) Needs(catalog release.Catalog, from, to release.Version) []*snapshot.Resource {
	deleted := map[string]string{}
	for _, facts := range catalog.Crossed(from, to) {
		maps.Copy(deleted, facts.DeletedFlags)
	}
	return slices.DeleteFunc(snapshot.Resources(), func(kind *snapshot.Resource) bool {
		return !kind.OnDemand || !slices.ContainsFunc(s, func(rule Rule) bool {
			_, runsAgain := deleted[rule.OptOut.Flag]
			return (runsAgain || rule.Runs(from, to)) && slices.Contains(rule.Reads, kind)
		})
	})
}

// Hit is something that a rule found. Hits that differ only in their objects become one finding.
type Hit struct {
	Severity     api.Severity
	Summary, Fix string
	Objects      []api.Object
	// Candidate is set where this hit proves less than the rule's others.
	Candidate bool
	// Blocks is set where this hit stops something other than the rule's others do.
	Blocks api.Blocks

	// lostUntil is set where the upgrade gives the change up: the next version to have it.
	lostUntil release.Version
}
