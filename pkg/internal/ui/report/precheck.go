package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fatih/color"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Precheck prints findings, worst first. Only JUnit depends on failOn.
func (p *Printer) Precheck(r *api.PrecheckReport, failOn api.Severity) error {
	switch p.format {
	case Markdown:
		return p.print(precheckMarkdown(r))
	case SARIF:
		document, err := precheckSARIF(r)
		if err != nil {
			return err
		}
		return p.print(document)
	case JUnit:
		document, err := precheckJUnit(r, failOn)
		if err != nil {
			return err
		}
		return p.print(document)
	}
	return p.result(r, func(g *page) {
		g.precheck(r)
		if r.Preview != "" {
			g.line(g.paint(strong, "Next, to see what each proxy would get:") + " " + escape(r.Preview+g.clusterFlags))
		}
		g.next(r.Next)
	})
}

func (g *page) precheck(r *api.PrecheckReport) {
	kubernetes := labelled(" (Kubernetes ", r.Kubernetes, ")")
	title := fmt.Sprintf("Istio %s -> %s%s%s:", r.From, r.To, labelled(" on ", r.Cluster, ""), kubernetes)
	size := plural(r.Workloads, "workload") + " in " + plural(r.Namespaces, "namespace")
	for _, line := range fill(append(wordsOf(title), size), g.width) {
		g.line(g.paint(strong, line))
	}
	g.paragraph("", r.Resolved)
	findings := worstFirst(r.Findings)
	var rows [][]string
	for _, f := range findings {
		rows = append(rows, []string{g.severity(f), cell(f.Rule), firstObject(f.Objects)})
	}
	g.table([]string{"SEVERITY", "RULE", "OBJECTS"}, rows)
	for _, f := range findings {
		g.gap()
		g.hang("", append([]string{g.paint(strong, escape(f.Rule))}, wordsOf(qualifiers(f))...))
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
	g.paragraph("", tally(r))
	g.paragraph("", precheckRest(r.Part))
}

func (g *page) route(hops []api.Hop) {
	var rows [][]string
	for _, hop := range hops {
		rows = append(rows, []string{
			cell(hop.From + " -> " + hop.To),
			cell(labelled("Kubernetes ", hop.Kubernetes, "")),
			cell(strings.Join(hop.Rules, ", ")),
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
			g.hang("  ", append([]string{escape(a.Rule) + ":"}, wordsOf(a.Summary)...))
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
	for _, f := range worstFirst(r.Findings) {
		if f.Severity == api.SeverityNote {
			continue
		}
		label := g.severity(f)
		if f.Waived {
			label += " " + escape(string(f.Severity))
		}
		g.paragraph("  "+label+": ", f.Rule)
		g.paragraph("    ", f.Summary)
		g.someObjects("    ", f.Objects)
	}
}

// closingTally names the rules too, whose findings may have scrolled away.
func (g *page) closingTally(r *api.PrecheckReport) {
	var ids []string
	for _, f := range worstFirst(r.Findings) {
		if f.Severity != api.SeverityNote && !f.Waived && !slices.Contains(ids, f.Rule) {
			ids = append(ids, f.Rule)
		}
	}
	g.paragraph("Precheck: ", tally(r)+labelled(" See ", strings.Join(ids, ", "), "."))
}

// levels is in order, worst first. What could not be seen may hide a blocker.
var levels = []api.Severity{api.SeverityBlocker, api.SeverityUnknown, api.SeverityWarning, api.SeverityNote}

// severityTones is in the order of words.SeverityRank.
var severityTones = []color.Attribute{bad, caution, caution, quiet}

// rank is 0 for a blocker, and 3 for a note; an unfamiliar severity counts as the worst.
func rank(severity api.Severity) int {
	return max(0, slices.Index(levels, severity))
}

// findingRank is SeverityRank, with waived findings after all others.
func findingRank(f api.Finding) int {
	if f.Waived {
		return len(levels) + rank(f.Severity)
	}
	return rank(f.Severity)
}

func worstFirst(findings []api.Finding) []api.Finding {
	return slices.SortedStableFunc(slices.Values(findings), func(a, b api.Finding) int {
		return cmp.Compare(findingRank(a), findingRank(b))
	})
}

func (g *page) severity(f api.Finding) string {
	if f.Waived {
		return g.paint(quiet, "waived")
	}
	return g.paint(severityTones[rank(f.Severity)], cell(string(f.Severity)))
}

func qualifiers(f api.Finding) string {
	var parts []string
	switch {
	case f.Waived:
		parts = append(parts, "waived "+string(f.Severity))
	case f.CouldBe != "":
		parts = append(parts, "could be a "+string(f.CouldBe))
	case f.Blocks != "" && f.Severity == api.SeverityBlocker:
		parts = append(parts, "blocks the "+string(f.Blocks))
	}
	if f.Minor != "" {
		parts = append(parts, "Istio "+f.Minor)
	}
	return labelled("(", strings.Join(parts, ", "), ")")
}

func firstObject(objects []api.Object) string {
	switch len(objects) {
	case 0:
		return cell("")
	case 1:
		return cell(objects[0].String())
	default:
		return cell(objects[0].String() + " " + andMore(len(objects)-1))
	}
}

// tally gives "2 blockers, 1 warning, 54 rules passed."
func tally(r *api.PrecheckReport) string {
	counts := make([]int, len(levels))
	waived := 0
	for _, f := range r.Findings {
		if f.Waived {
			waived++
		} else {
			counts[rank(f.Severity)]++
		}
	}
	var parts []string
	for i, n := range counts {
		if n > 0 {
			parts = append(parts, plural(n, string(levels[i])))
		}
	}
	if waived > 0 {
		parts = append(parts, fmt.Sprintf("%d waived", waived))
	}
	return strings.Join(append(parts, plural(r.RulesPassed, "rule")+" passed."), ", ")
}
