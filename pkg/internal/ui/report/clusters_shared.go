package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// from is something that one cluster has reported.
type from[T any] struct {
	context string
	item    T
}

func contextsOf[T any](group []from[T]) string {
	var names []string
	for _, each := range group {
		names = append(names, each.context)
	}
	return strings.Join(slices.Compact(names), ", ")
}

// objectsByCluster names together the clusters that have the same objects.
func objectsByCluster[T any](g *page, group []from[T], objects func(T) []api.Object) {
	for _, alike := range words.GroupBy(group,
		func(each from[T]) string { return words.ObjectList(objects(each.item)) }) {
		if list := objects(alike[0].item); len(list) > 0 {
			g.someObjects("  On "+words.Escape(contextsOf(alike))+": ", list)
		} else {
			g.paragraph("  On ", contextsOf(alike)+".")
		}
	}
}

// sharedFindings gives each cause once, with the clusters that have it.
func (g *page) sharedFindings(results []api.ClusterResult) {
	var all []from[api.Finding]
	var advisories []api.Advisory
	for _, c := range results {
		findings := cmp.Or(c.Precheck, &api.PrecheckReport{}).Findings
		if c.Status != nil && !g.wide {
			findings = c.Status.Findings
		}
		for _, f := range findings {
			all = append(all, from[api.Finding]{c.Context, f})
		}
		for _, a := range cmp.Or(c.Precheck, &api.PrecheckReport{}).Advisories {
			if !slices.Contains(advisories, a) {
				advisories = append(advisories, a)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b from[api.Finding]) int {
		return cmp.Compare(words.FindingRank(a.item), words.FindingRank(b.item))
	})
	groups := words.GroupBy(all, func(each from[api.Finding]) [4]string {
		f := each.item
		return [4]string{f.Rule, string(f.Severity) + words.Qualifiers(f), f.Summary, f.Fix}
	})
	var rows [][]string
	for _, group := range groups {
		rows = append(rows, []string{g.severity(group[0].item), words.Cell(group[0].item.Rule),
			words.Cell(contextsOf(group))})
	}
	g.table([]string{"SEVERITY", "RULE", "CLUSTERS"}, rows)
	for _, group := range groups {
		f := group[0].item
		g.gap()
		g.hang("", append([]string{g.paint(strong, words.Escape(f.Rule))}, wordsOf(words.Qualifiers(f))...))
		g.paragraph("  ", f.Summary)
		objectsByCluster(g, group, func(f api.Finding) []api.Object { return f.Objects })
		g.paragraph("  Fix: ", f.Fix)
	}
	g.advisories(advisories)
	for _, c := range results {
		if c.Precheck != nil && len(c.Precheck.Route) > 0 {
			g.heading("The way for " + c.Context + ":")
			g.route(c.Precheck.Route)
		}
		if c.Precheck != nil {
			g.paragraph(words.Escape(c.Context)+": ",
				strings.TrimSpace(c.Precheck.Resolved+" "+words.PrecheckRest(c.Precheck.Part)))
		}
	}
}

// sharedChanges gives each change of the proxies once. With -o wide and -o diff, each cluster's report is given whole.
func (g *page) sharedChanges(results []api.ClusterResult, diffs bool) {
	var all []from[api.ProxyChange]
	for _, c := range results {
		if c.ProxyDiff != nil && (g.wide || diffs) {
			g.gap()
			g.proxyDiff(c.ProxyDiff, diffs)
		} else if c.ProxyDiff != nil {
			for _, change := range c.ProxyDiff.Changes {
				all = append(all, from[api.ProxyChange]{c.Context, change})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b from[api.ProxyChange]) int {
		return cmp.Compare(words.ChangeRank(a.item), words.ChangeRank(b.item))
	})
	var release []api.ProxyChange
	for _, group := range words.GroupBy(all, func(each from[api.ProxyChange]) [2]string {
		return [2]string{each.item.ID, strconv.Itoa(words.ChangeRank(each.item))}
	}) {
		change := group[0].item
		if change.ReleaseWide && words.RiskRank(change.Risk) > 0 {
			release = append(release, change)
			continue
		}
		g.gap()
		g.changeRow("", change)
		label, why := words.CauseOf(change)
		g.paragraph("  "+label, why)
		objectsByCluster(g, group, func(c api.ProxyChange) []api.Object { return c.Workloads })
	}
	g.releaseChanges(release)
	for _, c := range results {
		if c.ProxyDiff != nil && !g.wide && !diffs {
			g.problems("Not compared on "+c.Context+", so not known to be safe:", c.ProxyDiff.Unknown)
		}
	}
}
