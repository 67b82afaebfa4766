package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Precheck prints findings, worst first. Only JUnit depends on failOn.
func (p *Printer) Precheck(r *api.PrecheckReport, failOn api.Severity) error {
	switch p.format {
	case Markdown:
		return p.print(export.PrecheckMarkdown(r))
	case SARIF:
		document, err := export.PrecheckSARIF(r)
		if err != nil {
			return err
		}
		return p.print(document)
	case JUnit:
		document, err := export.PrecheckJUnit(r, failOn)
		if err != nil {
			return err
		}
		return p.print(document)
	}
	return p.result(r, func(g *page) {
		g.precheck(r)
		if r.Preview != "" {
			g.line(g.paint(strong, "Next, to see what each proxy would get:") + " " +
				words.Escape(r.Preview+g.clusterFlags))
		}
		g.next(r.Next)
	})
}

func (g *page) precheck(r *api.PrecheckReport) {
	kubernetes := words.Labelled(" (Kubernetes ", r.Kubernetes, ")")
	title := fmt.Sprintf("Istio %s -> %s%s%s:", r.From, r.To, words.Labelled(" on ", r.Cluster, ""), kubernetes)
	size := words.Plural(r.Workloads, "workload") + " in " + words.Plural(r.Namespaces, "namespace")
	for _, line := range fill(append(wordsOf(title), size), g.width) {
		g.line(g.paint(strong, line))
	}
	g.paragraph("", r.Resolved)
	findings := words.WorstFirst(r.Findings)
	var rows [][]string
	for _, f := range findings {
		rows = append(rows, []string{g.severity(f), words.Cell(f.Rule), words.FirstObject(f.Objects)})
	}
	g.table([]string{"SEVERITY", "RULE", "OBJECTS"}, rows)
	for _, f := range findings {
		g.gap()
		g.hang("", append([]string{g.paint(strong, words.Escape(f.Rule))}, wordsOf(words.Qualifiers(f))...))
		g.paragraph("  ", f.Summary)
		if f.Candidate {
			g.someObjects("  Worth a look: ", f.Objects)
		} else if len(f.Objects) > 1 {
			g.someObjects("  Objects: ", f.Objects)
		}
		g.paragraph("  Fix: ", f.Fix)
	}
	g.files(r.Files)
	g.route(r.Route)
	g.advisories(r.Advisories)
	g.gap()
	g.paragraph("", words.Tally(r))
	g.paragraph("", words.PrecheckRest(r.Part))
}

func (g *page) route(hops []api.Hop) {
	var rows [][]string
	for _, hop := range hops {
		rows = append(rows, []string{
			words.Cell(hop.From + " -> " + hop.To),
			words.Cell(words.Labelled("Kubernetes ", hop.Kubernetes, "")),
			words.Cell(strings.Join(hop.Rules, ", ")),
		})
	}
	g.table([]string{"HOP", "FIRST NEEDS", "FINDINGS"}, rows)
}

// advisories are only named, unless they are few or -o wide asks for them.
func (g *page) advisories(list []api.Advisory) {
	if len(list) == 0 {
		return
	}
	g.gap()
	g.heading("Changes that no object reveals (kubectl meshupgrade rules RULE says more)")
	var names []string
	for _, a := range list {
		if names = append(names, a.Rule); g.wide {
			g.hang("  ", append([]string{words.Escape(a.Rule) + ":"}, wordsOf(a.Summary)...))
		}
	}
	if !g.wide {
		g.paragraph("  ", strings.Join(names, ", "))
	}
}

// briefPrecheck leaves out notes and fixes, but nothing that bears on saying yes to a plan.
func (g *page) briefPrecheck(r *api.PrecheckReport) {
	g.gap()
	defer g.closingTally(r)
	for _, f := range words.WorstFirst(r.Findings) {
		if f.Severity == api.SeverityNote {
			continue
		}
		label := g.severity(f)
		if f.Waived {
			label += " " + words.Escape(string(f.Severity))
		}
		g.paragraph("  "+label+": ", f.Rule)
		g.paragraph("    ", f.Summary)
		g.someObjects("    ", f.Objects)
	}
}

// closingTally names the rules too, whose findings may have scrolled away.
func (g *page) closingTally(r *api.PrecheckReport) {
	var ids []string
	for _, f := range words.WorstFirst(r.Findings) {
		if f.Severity != api.SeverityNote && !f.Waived && !slices.Contains(ids, f.Rule) {
			ids = append(ids, f.Rule)
		}
	}
	g.paragraph("Precheck: ", words.Tally(r)+words.Labelled(" See ", strings.Join(ids, ", "), "."))
}

// severityTones is in the order of words.SeverityRank.
var severityTones = []color.Attribute{bad, caution, caution, quiet}

func (g *page) severity(f api.Finding) string {
	if f.Waived {
		return g.paint(quiet, "waived")
	}
	return g.paint(severityTones[words.SeverityRank(f.Severity)], words.Cell(string(f.Severity)))
}
