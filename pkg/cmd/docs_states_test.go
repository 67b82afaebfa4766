package cmd

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
)

func TestDocsOfTheStateMachine(t *testing.T) {
	var table strings.Builder
	table.WriteString("<!-- table -->\n| Phase |")
	for _, verb := range phases.Verbs {
		fmt.Fprintf(&table, " `%s` |", verb)
	}
	table.WriteString("\n|---|" + strings.Repeat("---|", len(phases.Verbs)))
	for _, row := range append(phases.Table[:len(phases.Table):len(phases.Table)], phases.RowOf("any other")) {
		fmt.Fprintf(&table, "\n| %s |", row.Phase)
		for _, verb := range phases.Verbs {
			fmt.Fprintf(&table, " %v |", drawn(row.Cells[verb]))
		}
	}
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	place := regexp.MustCompile(`(?s)<!-- table -->.*<!-- end -->`)
	if !place.Match(page) {
		t.Fatal("the page has no place for the table")
	}
	generated(t, "architecture.md", place.ReplaceAllLiteralString(string(page), table.String()+"\n<!-- end -->"))
}

func drawn(cell phases.Cell) string {
	switch {
	case cell.Runs():
		return string(cell.After)
	case cell.Same:
		return "same"
	case cell.Blocked:
		return fmt.Sprint(api.ExitBlocked)
	}
	return fmt.Sprint(api.ExitError)
}
