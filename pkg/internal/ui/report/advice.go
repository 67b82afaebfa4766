package report

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const noneJudged = "No upgrade was checked, as --to names none."

// Advice prints which version to go to.
func (p *Printer) Advice(r *api.AdviceReport) error {
	if p.format == Markdown {
		return p.print(adviceMarkdown(r))
	}
	return p.result(r, func(g *page) {
		g.heading("Istio" + labelled(" on ", r.Cluster, "") + labelled(" (Kubernetes ", r.Kubernetes, ")"))
		g.advice(&r.Advice)
		g.paragraph("", noneJudged)
		g.next(r.Next)
	})
}

type adviceLine struct{ Label, Text string }

func adviceLines(a *api.Advice) (lines []adviceLine) {
	for _, running := range a.Running {
		lines = append(lines, adviceLine{"Running", running.Summary})
	}
	if a.Recommended != nil {
		lines = append(lines, adviceLine{"Go to", a.Recommended.Summary})
	}
	if len(a.Route) > 1 || slices.ContainsFunc(a.Route, func(hop api.Hop) bool { return hop.Kubernetes != "" }) {
		route := a.Route[0].From
		for _, hop := range a.Route {
			route += labelled(", then Kubernetes ", hop.Kubernetes, "") + ", then " + hop.To
		}
		lines = append(lines, adviceLine{"Route", route + "."})
	}
	if a.SmallestStep != nil {
		lines = append(lines, adviceLine{"At least", a.SmallestStep.Summary})
	}
	for _, note := range a.Notes {
		lines = append(lines, adviceLine{"Note", note})
	}
	return lines
}

func (g *page) advice(a *api.Advice) {
	if a == nil {
		return
	}
	g.gap()
	g.heading("Which version, by the facts of " + a.FactsDate)
	for _, line := range adviceLines(a) {
		g.paragraph(fmt.Sprintf("  %-10s", line.Label+":"), line.Text)
	}
	g.gap()
}

func (m *markdown) advice(a *api.Advice) {
	if a == nil {
		return
	}
	m.block("## Which version, by the facts of %s\n", plain(a.FactsDate))
	for _, line := range adviceLines(a) {
		fmt.Fprintf(m, "- **%s:** %s\n", line.Label, plain(line.Text))
	}
}

// adviceMarkdown says which version to go to.
func adviceMarkdown(r *api.AdviceReport) string {
	var m markdown
	m.block("# Istio%s", plain(labelled(" on ", r.Cluster, "")+labelled(" (Kubernetes ", r.Kubernetes, ")")))
	m.advice(&r.Advice)
	if m.block(noneJudged); r.Next != "" {
		m.block("**Next:** %s", plain(r.Next))
	}
	return m.String()
}
