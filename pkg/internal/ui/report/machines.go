package report

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// machines takes the cluster of each, or nil.
func (g *page) machines(machines []api.MachineStatus, where []string) {
	header := upper(words.MachineHeader)
	if where != nil {
		header = slices.Insert(header, 0, "CLUSTER")
	}
	var rows [][]string
	for i, m := range machines {
		if i == rowsListed && !g.wide {
			defer g.paragraph("", words.Plural(len(machines), "machine")+" in all (-o wide lists them).")
			break
		}
		row := words.MachineRow(m)
		if where != nil {
			row = slices.Insert(row, 0, where[i])
		}
		for column := range row {
			row[column] = words.Cell(row[column])
		}
		rows = append(rows, row)
	}
	g.table(header, rows)
	behind := slices.DeleteFunc(slices.Clone(machines), func(m api.MachineStatus) bool { return m.Fix == "" })
	for _, group := range words.GroupBy(behind, func(m api.MachineStatus) string { return m.Fix }) {
		var objects []api.Object
		for _, m := range group {
			objects = append(objects, m.Object)
		}
		g.someObjects("Still to move: ", objects)
		g.paragraph("  For each machine, ", group[0].Fix+".")
		g.gap()
	}
}
