package words

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// risks is in order, worst first.
var risks = []api.Risk{api.RiskHigh, api.RiskMedium, api.RiskLow}

// RiskName is one of our own words, whatever the document holds.
func RiskName(risk api.Risk) string { return string(risks[RiskRank(risk)]) }

// RiskRank is 0 for a high risk, and 2 for a low one; an unfamiliar risk counts as the worst.
func RiskRank(risk api.Risk) int { return max(0, slices.Index(risks, risk)) }

// ChangeRank is RiskRank, with waived changes after all others.
func ChangeRank(c api.ProxyChange) int {
	if c.Waived {
		return len(risks)
	}
	return RiskRank(c.Risk)
}

func RiskiestFirst(changes []api.ProxyChange) []api.ProxyChange {
	return slices.SortedStableFunc(slices.Values(changes), func(a, b api.ProxyChange) int {
		return cmp.Compare(ChangeRank(a), ChangeRank(b))
	})
}

func CauseOf(c api.ProxyChange) (label, why string) {
	label, why = "Cause: ", c.Why
	if c.Unsure {
		label = "Likely cause: "
	}
	switch {
	case c.Cause != nil:
		why = c.Cause.String() + Labelled(": ", why, "")
	case why == "" && c.ReleaseWide:
		why = "the release makes this change to every proxy"
	default:
		label = "Cause: "
	}
	return label, why
}

// UnknownNoun allows for a twin, which also cannot tell about config and files.
func UnknownNoun(r *api.ProxyDiffReport) string {
	if r.Twin != nil {
		return "object"
	}
	return "workload"
}

// ChangeTally gives "3 changes: 1 high, 2 low."
func ChangeTally(r *api.ProxyDiffReport) string {
	unknown := ""
	if len(r.Unknown) > 0 {
		unknown = " " + Plural(len(r.Unknown), UnknownNoun(r)) + " unknown."
	}
	unknown += Labelled(" Not compared, as only one file holds that kind: ", strings.Join(r.LeftOut, ", "), ".")
	switch {
	case len(r.Changes) > 0:
	case r.Compared == 0:
		return "Nothing was compared." + unknown
	case unknown != "":
		return "No changes in what was compared." + unknown
	default:
		return "No changes."
	}
	var parts []string
	for _, group := range GroupBy(RiskiestFirst(r.Changes), ChangeRank) {
		word := "waived"
		if !group[0].Waived {
			word = RiskName(group[0].Risk)
		}
		parts = append(parts, strconv.Itoa(len(group))+" "+word)
	}
	return Plural(len(r.Changes), "change") + ": " + strings.Join(parts, ", ") + "." + unknown
}
