package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fatih/color"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// releaseChangesNamed is how many low-risk changes of the release are listed without -o wide.
const releaseChangesNamed = 5

// ProxyDiff prints proxy changes, worst first.
func (p *Printer) ProxyDiff(r *api.ProxyDiffReport) error {
	if p.format == Markdown {
		return p.print(export.ProxyDiffMarkdown(r))
	}
	return p.result(r, func(g *page) {
		g.proxyDiff(r, p.format == Diff)
		g.next(r.Next)
	})
}

func stoppedByProxyDiff(r *api.RunReport) bool {
	stopped := r.Outcome == api.OutcomeBlocked || r.Outcome == api.OutcomeNeedsPerson
	return stopped && r.ProxyDiff != nil &&
		(r.ProxyDiff.Verdict == api.VerdictBlocked || r.ProxyDiff.Verdict == api.VerdictUnknown)
}

func (g *page) proxyDiff(r *api.ProxyDiffReport, diffs bool) {
	cluster, compared := words.Labelled(" on ", r.Cluster, ""), words.Plural(r.Compared, "workload")
	g.heading(fmt.Sprintf("Proxy config %s -> %s%s: %s compared", r.From, r.To, cluster, compared))
	if r.Twin != nil {
		g.paragraph("", "Both sides are twins on this machine, of Istio "+r.Twin.From+" and "+r.Twin.To+".")
	}
	var own, release []api.ProxyChange
	for _, c := range words.RiskiestFirst(r.Changes) {
		if c.ReleaseWide && words.RiskRank(c.Risk) > 0 && !g.wide && !diffs {
			release = append(release, c)
		} else {
			own = append(own, c)
		}
	}
	for _, c := range own {
		g.change(c)
		if diffs && c.Diff != "" {
			g.unifiedDiff(c.Diff)
		} else if diffs || g.wide {
			g.fields(c.Fields)
		}
	}
	g.releaseChanges(release)
	g.patches(r.Patches)
	g.problems("Not compared, so not known to be safe:", r.Unknown)
	g.standIns(r.Twin)
	g.gap()
	g.paragraph("", words.ChangeTally(r))
}

func (g *page) standIns(twin *api.Twin) {
	if twin == nil || len(twin.StandIns) == 0 {
		return
	}
	g.gap()
	g.heading("Stand-ins for what the twins lacked:")
	for _, standIn := range twin.StandIns {
		g.paragraph("  - ", standIn)
	}
}

// riskTones is in the order of words.RiskRank.
var riskTones = []color.Attribute{bad, caution, quiet}

// changeRow gives the risk, the id and the summary, with the count if the change repeats.
func (g *page) changeRow(indent string, c api.ProxyChange) {
	risk, tone := words.Cell(string(c.Risk)), riskTones[words.RiskRank(c.Risk)]
	summary := wordsOf(c.Summary)
	if c.Count > 1 {
		summary = append(summary, "(x"+strconv.Itoa(c.Count)+")")
	}
	if c.Waived {
		summary = append(summary, "("+risk+" risk)")
		risk, tone = "waived", quiet
	}
	padding := strings.Repeat(" ", max(0, len("medium")-len(risk)))
	g.hang(indent+g.paint(tone, risk)+padding+columnGap+words.Cell(c.ID)+columnGap, summary)
}

func (g *page) change(c api.ProxyChange) {
	g.gap()
	g.changeRow("", c)
	label, why := words.CauseOf(c)
	g.paragraph("  "+label, why)
	g.someObjects("  On: ", c.Workloads)
}

func (g *page) releaseChanges(changes []api.ProxyChange) {
	if len(changes) == 0 {
		return
	}
	g.gap()
	g.heading("From the release itself:")
	for i, c := range changes {
		if i >= releaseChangesNamed && words.ChangeRank(c) >= words.RiskRank(api.RiskLow) {
			g.line("  " + words.AndMore(len(changes)-i) + " (-o wide lists all)")
			return
		}
		g.changeRow("  ", c)
	}
}

// fields leaves values unwrapped, so that they can be copied.
func (g *page) fields(fields []api.FieldChange) {
	for _, group := range words.GroupBy(fields, func(f api.FieldChange) string { return f.Resource }) {
		g.line("  In " + words.Cell(group[0].Resource) + ":")
		for _, f := range group {
			g.line("    " + words.Cell(f.Path))
			if f.Before != "" {
				g.line("      " + g.paint(bad, "- "+words.Escape(f.Before)))
			}
			if f.After != "" {
				g.line("      " + g.paint(good, "+ "+words.Escape(f.After)))
			}
		}
	}
}

func (g *page) unifiedDiff(diff string) {
	for line := range strings.Lines(diff) {
		line = words.Escape(strings.TrimSuffix(line, "\n"))
		switch {
		case strings.HasPrefix(line, "--- "), strings.HasPrefix(line, "+++ "):
			line = g.paint(strong, line)
		case strings.HasPrefix(line, "@@"):
			line = g.paint(color.FgCyan, line)
		case strings.HasPrefix(line, "-"):
			line = g.paint(bad, line)
		case strings.HasPrefix(line, "+"):
			line = g.paint(good, line)
		case !strings.HasPrefix(line, " "):
			line = " " + line
		}
		g.line(line)
	}
}

func (g *page) patches(patches []api.PatchCheck) {
	var rows [][]string
	for _, p := range patches {
		after := words.Cell(string(p.New))
		if p.Old != p.New && p.New != api.AppliesYes {
			after = g.paint(bad, after)
		}
		name := strings.TrimPrefix(p.Filter.String(), p.Filter.Kind+" ")
		rows = append(rows, []string{words.Cell(name), strconv.Itoa(p.Patch), words.Cell(string(p.Old)), after,
			words.Cell(p.Why)})
	}
	g.table([]string{"ENVOYFILTER", "PATCH", "ON OLD", "ON NEW", "WHY"}, rows)
}
