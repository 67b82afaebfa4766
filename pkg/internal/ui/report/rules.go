package report

import (
	"cmp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Rules prints a table of rules, or all that is known of a single one. As Markdown it is the rule reference.
func (p *Printer) Rules(r *api.RulesReport) error {
	if p.format == Markdown {
		return p.print(export.RulesMarkdown(r))
	}
	return p.result(r, func(g *page) {
		if len(r.Rules) == 1 {
			g.rule(r.Rules[0])
			return
		}
		header := []string{"RULE", "ISTIO", "WORST"}
		if g.wide {
			header = append(header, "SUMMARY")
		}
		var rows [][]string
		for _, rule := range r.Rules {
			istio := cmp.Or(rule.Minor, "any")
			if rule.Broken != nil {
				istio = "some"
			}
			rows = append(rows, []string{rule.ID, istio, words.Weight(rule), rule.Summary}[:len(header)])
		}
		g.table(header, rows)
		g.next("kubectl meshupgrade rules RULE")
	})
}

func (g *page) rule(rule api.Rule) {
	g.heading(rule.ID + " (" + words.Weight(rule) + ")")
	g.paragraph("  ", rule.Summary)
	g.paragraph("  Fix: ", rule.Fix)
	when := "every upgrade"
	if rule.Minor != "" {
		when = "upgrades that cross Istio " + strings.Join(append([]string{rule.Minor}, rule.Backports...), " or ")
	}
	if rule.Broken != nil {
		when = "upgrades into " + words.Spans(rule) + ", from a version without the fault"
	}
	g.paragraph("  Runs on: ", when)
	g.paragraph("  Source: ", rule.Source)
}
