package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fatih/color"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// releaseChangesNamed is how many low-risk changes of the release are listed without -o wide.
const releaseChangesNamed = 5

// ProxyDiff prints proxy changes, worst first.
func (p *Printer) ProxyDiff(r *api.ProxyDiffReport) error {
	if p.format == Markdown {
		return p.print(proxyDiffMarkdown(r))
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
	cluster, compared := labelled(" on ", r.Cluster, ""), plural(r.Compared, "workload")
	g.heading(fmt.Sprintf("Proxy config %s -> %s%s: %s compared", r.From, r.To, cluster, compared))
	if r.Twin != nil {
		g.paragraph("", "Both sides are twins on this machine, of Istio "+r.Twin.From+" and "+r.Twin.To+".")
	}
	var own, release []api.ProxyChange
	for _, c := range riskiestFirst(r.Changes) {
		if c.ReleaseWide && riskRank(c.Risk) > 0 && !g.wide && !diffs {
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
	g.paragraph("", changeTally(r))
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

// risks is in order, worst first.
var risks = []api.Risk{api.RiskHigh, api.RiskMedium, api.RiskLow}

// riskTones is in the order of words.RiskRank.
var riskTones = []color.Attribute{bad, caution, quiet}

// riskName is one of our own words, whatever the document holds.
func riskName(risk api.Risk) string { return string(risks[riskRank(risk)]) }

// riskRank is 0 for a high risk, and 2 for a low one; an unfamiliar risk counts as the worst.
func riskRank(risk api.Risk) int { return max(0, slices.Index(risks, risk)) }

// standing is RiskRank, with waived changes after all others.
func standing(c api.ProxyChange) int {
	if c.Waived {
		return len(risks)
	}
	return riskRank(c.Risk)
}

func riskiestFirst(changes []api.ProxyChange) []api.ProxyChange {
	return slices.SortedStableFunc(slices.Values(changes), func(a, b api.ProxyChange) int {
		return cmp.Compare(standing(a), standing(b))
	})
}

// changeRow gives the risk, the id and the summary, with the count if the change repeats.
func (g *page) changeRow(indent string, c api.ProxyChange) {
	risk, tone := cell(string(c.Risk)), riskTones[riskRank(c.Risk)]
	summary := wordsOf(c.Summary)
	if c.Count > 1 {
		summary = append(summary, "(x"+strconv.Itoa(c.Count)+")")
	}
	if c.Waived {
		summary = append(summary, "("+risk+" risk)")
		risk, tone = "waived", quiet
	}
	padding := strings.Repeat(" ", max(0, len("medium")-len(risk)))
	g.hang(indent+g.paint(tone, risk)+padding+columnGap+cell(c.ID)+columnGap, summary)
}

func (g *page) change(c api.ProxyChange) {
	g.gap()
	g.changeRow("", c)
	label, why := causeOf(c)
	g.paragraph("  "+label, why)
	g.someObjects("  On: ", c.Workloads)
}

func causeOf(c api.ProxyChange) (label, why string) {
	label, why = "Cause: ", c.Why
	if c.Unsure {
		label = "Likely cause: "
	}
	switch {
	case c.Cause != nil:
		why = c.Cause.String() + labelled(": ", why, "")
	case why == "" && c.ReleaseWide:
		why = "the release makes this change to every proxy"
	default:
		label = "Cause: "
	}
	return label, why
}

func (g *page) releaseChanges(changes []api.ProxyChange) {
	if len(changes) == 0 {
		return
	}
	g.gap()
	g.heading("From the release itself:")
	for i, c := range changes {
		if i >= releaseChangesNamed && standing(c) >= riskRank(api.RiskLow) {
			g.line("  " + andMore(len(changes)-i) + " (-o wide lists all)")
			return
		}
		g.changeRow("  ", c)
	}
}

// fields leaves values unwrapped, so that they can be copied.
func (g *page) fields(fields []api.FieldChange) {
	for _, group := range groupBy(fields, func(f api.FieldChange) string { return f.Resource }) {
		g.line("  In " + cell(group[0].Resource) + ":")
		for _, f := range group {
			g.line("    " + cell(f.Path))
			if f.Before != "" {
				g.line("      " + g.paint(bad, "- "+escape(f.Before)))
			}
			if f.After != "" {
				g.line("      " + g.paint(good, "+ "+escape(f.After)))
			}
		}
	}
}

func (g *page) unifiedDiff(diff string) {
	for line := range strings.Lines(diff) {
		line = escape(strings.TrimSuffix(line, "\n"))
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
		after := cell(string(p.New))
		if p.Old != p.New && p.New != api.AppliesYes {
			after = g.paint(bad, after)
		}
		name := strings.TrimPrefix(p.Filter.String(), p.Filter.Kind+" ")
		rows = append(rows, []string{cell(name), strconv.Itoa(p.Patch), cell(string(p.Old)), after, cell(p.Why)})
	}
	g.table([]string{"ENVOYFILTER", "PATCH", "ON OLD", "ON NEW", "WHY"}, rows)
}

// unknownNoun allows for a twin, which also cannot tell about config and files.
func unknownNoun(r *api.ProxyDiffReport) string {
	if r.Twin != nil {
		return "object"
	}
	return "workload"
}

// changeTally gives "3 changes: 1 high, 2 low."
func changeTally(r *api.ProxyDiffReport) string {
	unknown := ""
	if len(r.Unknown) > 0 {
		unknown = " " + plural(len(r.Unknown), unknownNoun(r)) + " unknown."
	}
	unknown += labelled(" Not compared, as only one file holds that kind: ", strings.Join(r.LeftOut, ", "), ".")
	switch {
	case len(r.Changes) > 0:
	case r.Compared == 0:
		return "Nothing was compared." + unknown
	case unknown != "":
		return "No changes in what was compared." + unknown
	default:
		return "No changes."
	}
	var parts []string
	for _, group := range groupBy(riskiestFirst(r.Changes), standing) {
		word := "waived"
		if !group[0].Waived {
			word = riskName(group[0].Risk)
		}
		parts = append(parts, strconv.Itoa(len(group))+" "+word)
	}
	return plural(len(r.Changes), "change") + ": " + strings.Join(parts, ", ") + "." + unknown
}
