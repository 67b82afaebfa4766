package report

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

func (g *page) files(f *api.Files) {
	if f == nil {
		return
	}
	g.gap()
	lists, title := words.FileLists(f), "Files"
	if !g.wide && slices.ContainsFunc(lists, words.FileList.Long) {
		title += " (-o wide lists all)"
	}
	g.heading(title)
	g.paragraph("  ", words.FilesSummary(f))
	for _, list := range lists {
		g.paragraph("  - ", list.Text(g.wide))
	}
}
