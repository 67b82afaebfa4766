package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Clusters prints what a command came to in several clusters. Only JUnit depends on failOn.
func (p *Printer) Clusters(r *api.ClustersReport, failOn api.Severity) error {
	// Without the flags, a pasted command would act on the current context alone.
	document := *r
	document.Next = pastable(r.Next, p.clusterFlags)
	switch p.format {
	case Markdown:
		return p.print(export.ClustersMarkdown(&document, p.now()))
	case JUnit, SARIF:
		return p.Precheck(export.AsOnePrecheck(r), failOn)
	}
	return p.result(&document, func(g *page) {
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
		g.runResult(r, words.Labelled(" on ", r.Cluster, ""))
		g.gap()
	})
}

func (g *page) clusters(r *api.ClustersReport, now time.Time, diffs bool) {
	g.heading(fmt.Sprintf("%s on %s", words.Capitalized(r.Command), words.Plural(len(r.Clusters), "cluster")))
	for _, span := range r.Meshes {
		g.paragraph("", words.DescribeSpan(span))
	}
	header, rows := words.ClusterRows(r)
	for _, row := range rows {
		for i := range row {
			row[i] = words.Cell(row[i])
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
			g.line(g.paint(bad, words.Escape(c.Context+" "+stateWords(c)+":")) + " " +
				escapeLines(withClusterFlags(c.Reason, g.clusterFlags), "  "))
		}
	}
	g.gap()
	g.paragraph("Digest: ", r.PlanDigest)
	g.paragraph("", r.Summary)
	g.next(r.Next)
}

func upper(header []string) []string {
	return strings.Split(strings.ToUpper(strings.Join(header, "\n")), "\n")
}

func stateWords(c api.ClusterResult) string {
	if c.State == api.ClusterUnknown {
		return "is unknown"
	}
	return strings.ReplaceAll(string(c.State), "-", " ")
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
		label := words.Escape(c.Context) + ": "
		if wave := c.Status.Wave; wave != nil {
			g.paragraph(label, "a wave of "+words.Plural(len(wave.Workloads), "workload")+" is open"+
				words.Labelled(", and has failed the gate ", strings.Join(wave.Failed, ", "), "")+".")
		}
		if changes := len(c.Status.SourceChanges); c.Status.Checkout != nil {
			g.heading("On " + c.Context + ":")
			g.sources(c.Status.Sources)
		} else if changes > 0 {
			g.paragraph(label, "your files need "+words.Plural(changes, "change")+", which -o wide lists.")
		}
		g.paragraph(label, words.TakeOver(c.Status.TakeOver))
		g.paragraph(label, words.Labelled("could not see ", strings.Join(c.Status.Unseen, "; "), ""))
	}
}
