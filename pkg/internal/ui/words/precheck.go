package words

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// levels is in order, worst first. What could not be seen may hide a blocker.
var levels = []api.Severity{api.SeverityBlocker, api.SeverityUnknown, api.SeverityWarning, api.SeverityNote}

// SeverityRank is 0 for a blocker, and 3 for a note; an unfamiliar severity counts as the worst.
func SeverityRank(severity api.Severity) int {
	return max(0, slices.Index(levels, severity))
}

// FindingRank is SeverityRank, with waived findings after all others.
func FindingRank(f api.Finding) int {
	if f.Waived {
		return len(levels) + SeverityRank(f.Severity)
	}
	return SeverityRank(f.Severity)
}

func WorstFirst(findings []api.Finding) []api.Finding {
	return slices.SortedStableFunc(slices.Values(findings), func(a, b api.Finding) int {
		return cmp.Compare(FindingRank(a), FindingRank(b))
	})
}

func Qualifiers(f api.Finding) string {
	var parts []string
	switch {
	case f.Waived:
		parts = append(parts, "waived "+string(f.Severity))
	case f.CouldBe != "":
		parts = append(parts, "could be a "+string(f.CouldBe))
	case f.Blocks != "" && f.Severity == api.SeverityBlocker:
		parts = append(parts, "blocks the "+string(f.Blocks))
	}
	if f.Minor != "" {
		parts = append(parts, "Istio "+f.Minor)
	}
	return Labelled("(", strings.Join(parts, ", "), ")")
}

// Tally gives "2 blockers, 1 warning, 54 rules passed."
func Tally(r *api.PrecheckReport) string {
	counts := make([]int, len(levels))
	waived := 0
	for _, f := range r.Findings {
		if f.Waived {
			waived++
		} else {
			counts[SeverityRank(f.Severity)]++
		}
	}
	var parts []string
	for i, n := range counts {
		if n > 0 {
			parts = append(parts, Plural(n, string(levels[i])))
		}
	}
	if waived > 0 {
		parts = append(parts, fmt.Sprintf("%d waived", waived))
	}
	return strings.Join(append(parts, Plural(r.RulesPassed, "rule")+" passed."), ", ")
}

func Weight(rule api.Rule) string {
	switch {
	case rule.Advisory:
		return "advisory"
	case rule.Candidate:
		return string(rule.Severity) + ", candidate"
	case rule.Blocks == api.BlocksInstall:
		return "blocker of the install"
	}
	return string(rule.Severity)
}

func Spans(rule api.Rule) string {
	var texts []string
	for _, span := range rule.Broken {
		texts = append(texts, span.First+" until "+span.Fixed)
	}
	return strings.Join(texts, ", ")
}
