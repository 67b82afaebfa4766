package precheck

import (
	"fmt"
	"math"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Span is a run of releases that have a fault: from First, up to but not including Fixed.
type Span struct{ First, Fixed release.Version }

// spanOf returns the index of the span that holds a version, or -1. A bare minor stands for its newest patch.
func (r Rule) spanOf(v release.Version) int {
	if v.AnyPatch {
		v.Patch = math.MaxInt
	}
	return slices.IndexFunc(r.Broken, func(s Span) bool { return s.First.Compare(v) <= 0 && v.Compare(s.Fixed) < 0 })
}

// regresses reports whether the target has the rule's fault, and the running version is not known to.
func (r Rule) regresses(from, to release.Version) bool {
	oldest := from
	oldest.AnyPatch = false
	return r.spanOf(to) >= 0 && (r.spanOf(from) < 0 || r.spanOf(oldest) < 0)
}

// firstGood names the release to take instead. It passes over a minor's early patches if a later one breaks again.
func (r Rule) firstGood(to release.Version) string {
	i := r.spanOf(to)
	for i+1 < len(r.Broken) && r.Broken[i+1].First.Minor == r.Broken[i].Fixed.Minor {
		i++
	}
	good := r.Broken[i].Fixed
	if good.Minor != to.Minor {
		return fmt.Sprintf("No patch of %s is known to fix this; %s does.", minorName(to.Minor), good)
	}
	return fmt.Sprintf("Upgrade to %s or a later patch instead.", good)
}

func (r Rule) describeSpans() (spans []api.VersionSpan) {
	for _, s := range r.Broken {
		spans = append(spans, api.VersionSpan{First: s.First.String(), Fixed: s.Fixed.String()})
	}
	return spans
}
