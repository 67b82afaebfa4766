package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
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
			rows = append(rows, []string{andMore(len(s.SourceChanges) - i), "(-o wide lists all)"})
			break
		}
		for j, line := range describeSource(change, s.Checkout != nil) {
			if rows = append(rows, []string{"", cell(line)}); j == 0 {
				rows[len(rows)-1][0] = cell(sourceName(change))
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

func sourceName(change api.SourceChange) string {
	if change.Object.Name == "" {
		return change.Object.Kind
	}
	return change.Object.String()
}

// describeSource gives a line for each field. After a checkout, each says where it is.
func describeSource(change api.SourceChange, checkedOut bool) (lines []string) {
	switch change.Action {
	case api.SourceAdd:
		lines = append(lines, "add a copy of it, with:")
	case api.SourceRemove:
		lines = append(lines, "remove it")
	}
	shown := func(value json.RawMessage) string {
		var text string
		if json.Unmarshal(value, &text) == nil {
			return text
		}
		return cmp.Or(string(value), "unset")
	}
	for _, field := range change.Fields {
		key := field.Key
		switch {
		case key == "version" && change.Chart == "":
			key = "version of istioctl, and of any pinned image"
		case key == "version":
			key = "chart version"
		}
		line := key + ": " + shown(field.Old) + " -> " + shown(field.New)
		if field.Hidden {
			line = key + ": as in helm get values"
		}
		if checkedOut {
			line += " (" + cmp.Or(field.File, "left to you") + ")"
		}
		lines = append(lines, line)
	}
	return lines
}

func markdownSources(m *markdown, s api.Sources) {
	markdownSection(m, "Changes to the files", []string{"Source", "Change"}, s.SourceChanges,
		func(change api.SourceChange) []string {
			return []string{sourceName(change), strings.Join(describeSource(change, s.Checkout != nil), "; ")}
		})
	if s.PausePipelines != "" {
		m.block("**Pipelines:** %s", plain(s.PausePipelines))
	}
}
