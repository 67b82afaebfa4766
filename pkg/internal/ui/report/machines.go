package report

import (
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

var machineHeader = []string{"Machine", "Address", "Revision"}

func machineRow(m api.MachineStatus) []string {
	state := strings.Join(m.Revisions, ", ")
	switch {
	case m.NoProxy:
		state = "no proxy"
	case state == "":
		state = "unknown"
	case !m.Connected:
		state += ", not connected"
	}
	return []string{m.Object.String(), m.Address, state}
}

// machines takes the cluster of each, or nil.
func (g *page) machines(machines []api.MachineStatus, where []string) {
	header := upper(machineHeader)
	if where != nil {
		header = slices.Insert(header, 0, "CLUSTER")
	}
	var rows [][]string
	for i, m := range machines {
		if i == rowsListed && !g.wide {
			defer g.paragraph("", plural(len(machines), "machine")+" in all (-o wide lists them).")
			break
		}
		row := machineRow(m)
		if where != nil {
			row = slices.Insert(row, 0, where[i])
		}
		for column := range row {
			row[column] = cell(row[column])
		}
		rows = append(rows, row)
	}
	g.table(header, rows)
	behind := slices.DeleteFunc(slices.Clone(machines), func(m api.MachineStatus) bool { return m.Fix == "" })
	for _, group := range groupBy(behind, func(m api.MachineStatus) string { return m.Fix }) {
		var objects []api.Object
		for _, m := range group {
			objects = append(objects, m.Object)
		}
		g.someObjects("Still to move: ", objects)
		g.paragraph("  For each machine, ", group[0].Fix+".")
		g.gap()
	}
}

// membership says in one sentence where a cluster stands in its mesh.
func membership(m *api.Membership) string {
	if m == nil {
		return ""
	}
	return "This is" + labelled(" cluster ", m.Name, "") + labelled(" on network ", m.Network, "") +
		", a " + string(m.Role) + labelled(" of ", m.Primary, "") + " in a mesh of several." +
		labelled(" Not given with --contexts: ", strings.Join(m.NotGiven, ", "), ".")
}
