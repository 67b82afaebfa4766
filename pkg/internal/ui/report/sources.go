package report

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// sourcesListed is how many changes to labels are listed without -o wide.
const sourcesListed = 20

// sources prints what the team's own files need, and what --checkout made of it.
func (g *page) sources(s api.Sources) {
	if s.Checkout != nil && s.Checkout.Diff != "" {
		g.gap()
		g.unifiedDiff(s.Checkout.Diff)
	}
	var rows [][]string
	for i, change := range s.SourceChanges {
		if i == sourcesListed && !g.wide {
			rows = append(rows, []string{words.AndMore(len(s.SourceChanges) - i), "(-o wide lists all)"})
			break
		}
		for j, line := range words.DescribeSource(change, s.Checkout != nil) {
			if rows = append(rows, []string{"", words.Cell(line)}); j == 0 {
				rows[len(rows)-1][0] = words.Cell(words.SourceName(change))
			}
		}
	}
	if len(rows) > 0 {
		g.gap()
		g.heading(sourcesTitle(s))
		g.table([]string{"SOURCE", "CHANGE"}, rows)
	}
	if s.Checkout != nil {
		g.problems("Not changed in the checkout:", s.Checkout.Problems)
	}
	if s.PausePipelines != "" {
		g.gap()
		g.paragraph(g.paint(caution, "Pipelines:")+" ", s.PausePipelines)
		g.gap()
	}
}

func sourcesTitle(s api.Sources) string {
	if step := s.GitStep; step != nil {
		return fmt.Sprintf("Commit %d of %d, to %s (%d more after it):", step.Number, step.Of, step.Title,
			step.Of-step.Number)
	}
	return "Change in your files, where you have not yet:"
}
