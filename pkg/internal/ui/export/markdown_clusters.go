package export

import (
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// ClustersMarkdown is the table of clusters, and then each one's own document.
func ClustersMarkdown(r *api.ClustersReport, now time.Time) string {
	var m markdown
	m.block("# %s on %s", plain(words.Capitalized(r.Command)), words.Plural(len(r.Clusters), "cluster"))
	for _, span := range r.Meshes {
		m.block("%s", plain(words.DescribeSpan(span)))
	}
	header, rows := words.ClusterRows(r)
	for i, row := range rows {
		if reason := r.Clusters[i].Reason; reason != "" {
			row[len(row)-1] = reason
		}
		plainRow(row...)
	}
	m.table(header, rows)
	for _, line := range []string{words.Labelled("Digest: ", r.PlanDigest, ""), r.Summary,
		words.Labelled("Next: ", r.Next, "")} {
		if line != "" {
			m.block("%s", plain(line))
		}
	}
	// A cluster's own next command would take it ahead of the others.
	for _, c := range r.Clusters {
		switch {
		case c.Status != nil:
			own := *c.Status
			own.Next = ""
			m.WriteString("\n" + StatusMarkdown(&own, now))
		case c.Precheck != nil:
			own := *c.Precheck
			own.Next, own.Preview = "", ""
			m.WriteString("\n" + PrecheckMarkdown(&own))
		case c.ProxyDiff != nil:
			own := *c.ProxyDiff
			own.Next = ""
			m.WriteString("\n" + ProxyDiffMarkdown(&own))
		}
		for _, run := range []*api.RunReport{c.EarlierRun, c.Run} {
			if run != nil {
				own := *run
				own.Next = ""
				m.WriteString("\n" + RunMarkdown(&own))
			}
		}
	}
	return m.String()
}

// AsOnePrecheck is for the formats that CI reads, which know of one suite. A cluster without a report is a finding.
func AsOnePrecheck(r *api.ClustersReport) *api.PrecheckReport {
	all := &api.PrecheckReport{}
	for _, c := range r.Clusters {
		cluster := api.Object{Kind: "Cluster", Name: c.Context}
		if c.Precheck == nil && c.ExitCode != api.ExitOK {
			all.Findings = append(all.Findings, api.Finding{
				Rule: "not-seen", Severity: api.SeverityUnknown, CouldBe: api.SeverityBlocker,
				Objects: []api.Object{cluster},
				Summary: c.Reason, Fix: "See to that cluster, then check again.",
			})
		} else if c.Precheck != nil {
			all.From, all.To, all.RulesPassed = c.Precheck.From, c.Precheck.To, all.RulesPassed+c.Precheck.RulesPassed
			all.Part = addPart(all.Part, c.Precheck.Part)
			for _, f := range c.Precheck.Findings {
				// CI tells its cases apart by their first object.
				f.Summary = "On cluster " + c.Context + ": " + f.Summary
				f.Objects = append([]api.Object{cluster}, f.Objects...)
				all.Findings = append(all.Findings, f)
			}
		}
	}
	return all
}

func addPart(sum, part *api.PrecheckPart) *api.PrecheckPart {
	if sum == nil || part == nil {
		return part
	}
	return &api.PrecheckPart{
		Namespace: part.Namespace, OtherBlockers: sum.OtherBlockers + part.OtherBlockers,
		OtherWarnings: sum.OtherWarnings + part.OtherWarnings, OtherNotes: sum.OtherNotes + part.OtherNotes,
		OtherWaived: sum.OtherWaived + part.OtherWaived,
	}
}
