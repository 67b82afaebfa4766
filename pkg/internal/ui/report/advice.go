package report

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Advice prints which version to go to.
func (p *Printer) Advice(r *api.AdviceReport) error {
	if p.format == Markdown {
		return p.print(export.AdviceMarkdown(r))
	}
	return p.result(r, func(g *page) {
		g.heading("Istio" + words.Labelled(" on ", r.Cluster, "") + words.Labelled(" (Kubernetes ", r.Kubernetes, ")"))
		g.advice(&r.Advice)
		g.paragraph("", words.NoneJudged)
		g.next(r.Next)
	})
}

func (g *page) advice(a *api.Advice) {
	if a == nil {
		return
	}
	g.gap()
	g.heading("Which version, by the facts of " + a.FactsDate)
	for _, line := range words.AdviceLines(a) {
		g.paragraph(fmt.Sprintf("  %-10s", line.Label+":"), line.Text)
	}
	g.gap()
}
