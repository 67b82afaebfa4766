package words

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const NoneJudged = "No upgrade was checked, as --to names none."

type AdviceLine struct{ Label, Text string }

func AdviceLines(a *api.Advice) (lines []AdviceLine) {
	for _, running := range a.Running {
		lines = append(lines, AdviceLine{"Running", running.Summary})
	}
	if a.Recommended != nil {
		lines = append(lines, AdviceLine{"Go to", a.Recommended.Summary})
	}
	if len(a.Route) > 1 || slices.ContainsFunc(a.Route, func(hop api.Hop) bool { return hop.Kubernetes != "" }) {
		route := a.Route[0].From
		for _, hop := range a.Route {
			route += Labelled(", then Kubernetes ", hop.Kubernetes, "") + ", then " + hop.To
		}
		lines = append(lines, AdviceLine{"Route", route + "."})
	}
	if a.SmallestStep != nil {
		lines = append(lines, AdviceLine{"At least", a.SmallestStep.Summary})
	}
	for _, note := range a.Notes {
		lines = append(lines, AdviceLine{"Note", note})
	}
	return lines
}
