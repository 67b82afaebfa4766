package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Clusters prints what a command came to in several clusters. Only JUnit depends on failOn.
func (p *Printer) Clusters(r *api.ClustersReport, failOn api.Severity) error {
	switch p.format {
	case Markdown:
		return p.print(clustersMarkdown(r, p.now()))
	case JUnit, SARIF:
		return p.Precheck(asOnePrecheck(r), failOn)
	}
	return p.result(r, func(g *page) {
		if p.eventShown && !p.afterGap {
			g.line("")
		}
		g.clusters(r, p.now(), p.format == Diff)
	})
}

// Turn prints how one cluster's turn ended. Where stdout is to be one document, that goes to stderr.
func (p *Printer) Turn(r *api.RunReport) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle()
	to := p.out
	if p.printsDocument() || p.format == Markdown {
		to = p.errOut
	}
	return p.show(to, func(g *page) {
		if r.DryRun && r.Plan != nil {
			g.plan(r)
		}
		g.line("")
		g.runResult(r, labelled(" on ", r.Cluster, ""))
		g.gap()
	})
}

func (g *page) clusters(r *api.ClustersReport, now time.Time, diffs bool) {
	g.heading(fmt.Sprintf("%s on %s", capitalized(r.Command), plural(len(r.Clusters), "cluster")))
	for _, span := range r.Meshes {
		g.paragraph("", describeSpan(span))
	}
	header, rows := clusterRows(r)
	for _, row := range rows {
		for i := range row {
			row[i] = cell(row[i])
		}
	}
	g.table(upper(header), rows)
	for _, c := range r.Clusters {
		if c.Status != nil && g.wide {
			status := *c.Status
			status.Next = ""
			g.gap()
			g.status(&status, now)
		}
	}
	if !g.wide {
		g.statusRemarks(r.Clusters)
	}
	g.sharedFindings(r.Clusters)
	g.sharedChanges(r.Clusters, diffs)
	for _, c := range r.Clusters {
		if c.State == api.ClusterUnknown || c.State == api.ClusterFailed {
			g.gap()
			g.line(g.paint(bad, escape(c.Context+" "+stateWords(c)+":")) + " " + escapeLines(c.Reason, "  "))
		}
	}
	g.gap()
	g.paragraph("Digest: ", r.PlanDigest)
	g.paragraph("", r.Summary)
	g.next(r.Next)
}

func capitalized(text string) string { return strings.ToUpper(text[:1]) + text[1:] }

func upper(header []string) []string {
	return strings.Split(strings.ToUpper(strings.Join(header, "\n")), "\n")
}

func describeSpan(span api.MeshSpan) string {
	return "One mesh" + labelled(", ", span.Topology, "") + ": " + strings.Join(span.Contexts, ", ") + "." +
		labelled(" Not given: ", strings.Join(span.NotGiven, ", "), ".")
}

func stateWords(c api.ClusterResult) string {
	if c.State == api.ClusterUnknown {
		return "is unknown"
	}
	return strings.ReplaceAll(string(c.State), "-", " ")
}

// clusterRows gives one row for each cluster, as plain text.
func clusterRows(r *api.ClustersReport) (header []string, rows [][]string) {
	header = map[string][]string{
		"status":     {"Cluster", "Phase", "Role", "Upgrade", "Proxies"},
		"precheck":   {"Cluster", "Verdict", "Upgrade", "Findings"},
		"proxy-diff": {"Cluster", "Verdict", "Compared", "Changes"},
	}[r.Command]
	if header == nil {
		header = []string{"Cluster", "Outcome", "Phase", "Summary"}
	}
	for _, c := range r.Clusters {
		row := append([]string{c.Context}, clusterCells(c)...)
		if c.State != api.ClusterReported {
			row = slices.Concat([]string{c.Context, strings.ReplaceAll(string(c.State), "-", " ")},
				make([]string, len(header)-2))
			if c.ExitCode == api.ExitOK {
				row[len(row)-1] = c.Reason
			}
		}
		rows = append(rows, row)
	}
	return header, rows
}

func clusterCells(c api.ClusterResult) []string {
	switch {
	case c.Status != nil:
		var counts []string
		for _, revision := range c.Status.Revisions {
			count := fmt.Sprintf("%s(%d)", revision.Name, revision.Proxies)
			if !revision.Installed {
				count += ":not-installed"
			} else if revision.Ready < revision.Replicas {
				count += fmt.Sprintf(":istiod-%d/%d", revision.Ready, revision.Replicas)
			}
			counts = append(counts, count)
		}
		role := string(cmp.Or(c.Status.Mesh, &api.Membership{}).Role)
		return []string{
			string(c.Status.Phase), role, labelled(c.Status.From+" -> ", c.Status.To, ""), strings.Join(counts, " "),
		}
	case c.Precheck != nil:
		return []string{string(c.Precheck.Verdict), c.Precheck.From + " -> " + c.Precheck.To, tally(c.Precheck)}
	case c.Advice != nil:
		var lines []string
		for _, line := range adviceLines(&c.Advice.Advice) {
			lines = append(lines, line.Label+": "+line.Text)
		}
		return []string{"not checked", "", strings.Join(lines, " ")}
	case c.ProxyDiff != nil:
		return []string{string(c.ProxyDiff.Verdict), strconv.Itoa(c.ProxyDiff.Compared), changeTally(c.ProxyDiff)}
	case c.Run != nil:
		return []string{outcomeWords(c.Run.Outcome), string(c.Run.Phase), c.Run.Summary}
	}
	return nil
}

// statusRemarks adds what the table of clusters has no room for.
func (g *page) statusRemarks(results []api.ClusterResult) {
	var machines []api.MachineStatus
	var where []string
	for _, c := range results {
		if c.Status != nil {
			machines = append(machines, c.Status.Machines...)
			where = append(where, slices.Repeat([]string{c.Context}, len(c.Status.Machines))...)
		}
	}
	g.machines(machines, where)
	for _, c := range results {
		if c.Status == nil {
			continue
		}
		label := escape(c.Context) + ": "
		if wave := c.Status.Wave; wave != nil {
			g.paragraph(label, "a wave of "+plural(len(wave.Workloads), "workload")+" is open"+
				labelled(", and has failed the gate ", strings.Join(wave.Failed, ", "), "")+".")
		}
		if changes := len(c.Status.SourceChanges); c.Status.Checkout != nil {
			g.heading("On " + c.Context + ":")
			g.sources(c.Status.Sources)
		} else if changes > 0 {
			g.paragraph(label, "your files need "+plural(changes, "change")+", which -o wide lists.")
		}
		g.paragraph(label, takeOver(c.Status.TakeOver))
		g.paragraph(label, labelled("could not see ", strings.Join(c.Status.Unseen, "; "), ""))
	}
}
