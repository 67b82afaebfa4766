// Package export turns the public documents into Markdown, JUnit and SARIF. It only returns text.
package export

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// markup matches whatever could open a link, a tag, an emphasis, a cell, a formula or a mention.
// An underscore inside a word opens nothing.
var markup = regexp.MustCompile("[\\\\`*\\[\\]<>|#~&$@]|\\b_|_\\b")

// plain makes text that a Markdown renderer only displays.
func plain(text string) string {
	return markup.ReplaceAllStringFunc(words.Escape(text), func(mark string) string {
		if mark == "@" {
			return "&#64;"
		}
		return `\` + mark
	})
}

// markdown collects a document. Its methods take text that is already plain.
type markdown struct{ strings.Builder }

func (m *markdown) block(format string, args ...any) {
	if m.Len() > 0 {
		m.WriteString("\n")
	}
	fmt.Fprintf(m, format+"\n", args...)
}

func (m *markdown) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	m.block("| %s |\n|%s", strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	for _, row := range rows {
		fmt.Fprintf(m, "| %s |\n", strings.Join(row, " | "))
	}
}

func plainRow(cells ...string) []string {
	for i, text := range cells {
		cells[i] = plain(text)
	}
	return cells
}

func PrecheckMarkdown(r *api.PrecheckReport) string {
	var m markdown
	m.block("# Precheck: Istio %s to %s%s", plain(r.From), plain(r.To), plain(words.Labelled(" on ", r.Cluster, "")))
	m.block("Verdict: **%s**. %s %s in %s%s.", plain(string(r.Verdict)), words.Tally(r),
		words.Plural(r.Workloads, "workload"), words.Plural(r.Namespaces, "namespace"),
		plain(words.Labelled(", on Kubernetes ", r.Kubernetes, "")))
	if remarks := strings.TrimSpace(words.PrecheckRest(r.Part) + " " + r.Resolved); remarks != "" {
		m.block("%s", plain(remarks))
	}
	findings := words.WorstFirst(r.Findings)
	var rows [][]string
	for _, f := range findings {
		severity := string(f.Severity)
		if f.Waived {
			severity += " (waived)"
		}
		rows = append(rows, []string{plain(severity), plain(f.Rule), plain(words.FirstObject(f.Objects))})
	}
	m.table([]string{"Severity", "Rule", "Objects"}, rows)
	if len(r.Route) > 0 {
		m.block("## Route")
		rows = nil
		for _, hop := range r.Route {
			rows = append(rows, plainRow(hop.From+" to "+hop.To, hop.Kubernetes, strings.Join(hop.Rules, ", ")))
		}
		m.table([]string{"Hop", "First upgrade Kubernetes to", "Findings"}, rows)
	}
	for _, f := range findings {
		m.block("## %s", plain(strings.TrimSpace(f.Rule+" "+words.Qualifiers(f))))
		m.block("- **Effect:** %s", plain(f.Summary))
		if label := "Objects"; len(f.Objects) > 0 {
			if f.Candidate {
				label = "Worth a look"
			}
			fmt.Fprintf(&m, "- **%s:** %s\n", label, plain(words.ObjectList(f.Objects)))
		}
		fmt.Fprintf(&m, "- **Fix:** %s\n", plain(f.Fix))
	}
	m.files(r.Files)
	if len(r.Advisories) > 0 {
		m.block("## Changes that no object reveals")
		rows = nil
		for _, a := range r.Advisories {
			rows = append(rows, plainRow(a.Minor, a.Rule, a.Summary, a.Fix))
		}
		m.table([]string{"Istio", "Rule", "Change", "What to do"}, rows)
	}
	if r.Preview != "" {
		m.block("**To see what each proxy would get:** %s", code(r.Preview))
	}
	if r.Next != "" {
		m.block("**Next:** %s", plain(r.Next))
	}
	return m.String()
}

func (m *markdown) files(f *api.Files) {
	if f == nil {
		return
	}
	m.block("## Files")
	m.block("- %s", plain(words.FilesSummary(f)))
	for _, list := range words.FileLists(f) {
		fmt.Fprintf(m, "- %s\n", plain(list.Text(false)))
	}
}

func markdownSection[T any](m *markdown, title string, header []string, items []T, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = plainRow(row(item)...)
	}
	m.block("## %s", title)
	m.table(header, rows)
}

func oneCell(text string) []string { return []string{text} }
