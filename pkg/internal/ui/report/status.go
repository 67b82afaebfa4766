package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Without -o wide, longer lists are summarised.
const (
	rowsListed    = 20
	historyListed = 5
)

// Status prints where the mesh stands.
func (p *Printer) Status(r *api.StatusReport) error {
	if p.format == Markdown {
		return p.print(statusMarkdown(r, p.now()))
	}
	return p.result(r, func(g *page) { g.status(r, p.now()) })
}

func (g *page) status(r *api.StatusReport, now time.Time) {
	g.heading("Istio" + labelled(" in ", r.IstioNamespace, "") + labelled(" on ", r.Cluster,
		"") + labelled(" (Kubernetes ", r.Kubernetes, ")"))
	g.paragraph("", membership(r.Mesh))
	g.revisions(r.Revisions)
	g.tags(r.Tags)
	g.namespaces(r.Namespaces)
	g.gateways(r.Gateways)
	g.nodeAgents(r.NodeAgents)
	g.machines(r.Machines, nil)
	g.wave(r.Wave, now)
	g.history(r.History)
	g.lastFailure(r.Waves)
	g.sources(r.Sources)
	g.gap()
	g.paragraph("", statusRest(r))
	g.advice(r.Advice)
	g.broken(r.Findings)
	g.gap()
	g.paragraph("", takeOver(r.TakeOver))
	for _, unseen := range r.Unseen {
		g.paragraph(g.paint(caution, "Could not see:")+" ", unseen)
	}
	detail := describeUpgrade(r.Upgrade)
	if r.Phase == api.PhaseNone {
		detail = "no upgrade under way"
	}
	g.paragraph(g.paint(strong, "Phase:")+" ", string(r.Phase)+labelled(" (", detail, ")"))
	g.next(r.Next)
}

func (g *page) revisions(revisions []api.RevisionStatus) {
	var rows [][]string
	for _, r := range revisions {
		ready := g.paint(bad, "not installed")
		switch {
		case r.Remote:
			ready = "elsewhere"
		case r.Installed:
			ready = g.ready(r.Ready, r.Replicas) + escape(labelled(" on ", r.Primary, ""))
		}
		tool, _, _ := strings.Cut(r.GitOwner, " ")
		installer := r.Installer + labelled(" (", strings.Replace(tool, "Argo", "Argo CD", 1), ")")
		rows = append(rows, []string{
			cell(r.Name), cell(r.Version), cell(installer), ready, strconv.Itoa(r.Proxies),
			cell(strings.Join(r.Tags, ", ")),
		})
	}
	g.table([]string{"REVISION", "VERSION", "INSTALLER", "READY", "PROXIES", "TAGS"}, rows)
}

func (g *page) tags(tags []api.TagStatus) {
	var rows [][]string
	for _, t := range tags {
		rows = append(rows, []string{cell(t.Name), cell(t.Revision), strconv.Itoa(t.Namespaces)})
	}
	g.table([]string{"TAG", "REVISION", "NAMESPACES"}, rows)
}

func (g *page) namespaces(namespaces []api.NamespaceStatus) {
	var rows [][]string
	if g.wide || len(namespaces) <= rowsListed {
		for _, n := range namespaces {
			rows = append(rows, []string{
				cell(n.Name), cell(strings.Join(n.Labels, ",")), cell(newPods(n)), proxies(n.Proxies),
			})
		}
		g.table([]string{"NAMESPACE", "LABELS", "NEW PODS", "PROXIES"}, rows)
		return
	}
	state := func(n api.NamespaceStatus) [3]string {
		return [3]string{strings.Join(n.Labels, ","), newPods(n), strings.Join(running(n.Proxies), ",")}
	}
	g.gap()
	g.paragraph("", plural(len(namespaces), "namespace")+", grouped by state (-o wide lists all):")
	for _, group := range groupBy(namespaces, state) {
		total := map[string]int{}
		for _, n := range group {
			for revision, count := range n.Proxies {
				total[revision] += count
			}
		}
		name := group[0].Name
		if len(group) > 1 {
			name += " " + andMore(len(group)-1)
		}
		rows = append(rows, []string{cell(name), cell(state(group[0])[0]), cell(newPods(group[0])), proxies(total)})
	}
	g.table([]string{"NAMESPACES", "LABELS", "NEW PODS", "PROXIES"}, rows)
}

func (g *page) gateways(gateways []api.GatewayStatus) {
	var rows [][]string
	for _, w := range gateways {
		rows = append(rows, []string{
			cell(labelled("", w.Namespace, "/") + w.Name), cell(w.Type), g.ready(w.Ready, w.Replicas),
			proxies(w.Proxies),
		})
	}
	g.table([]string{"GATEWAY", "TYPE", "READY", "PROXIES"}, rows)
}

func newPods(n api.NamespaceStatus) string {
	if n.Ambient && n.Revision == "" {
		return "ambient"
	}
	return n.Revision
}

func (g *page) nodeAgents(agents []api.NodeAgentStatus) {
	var rows [][]string
	for _, w := range agents {
		rows = append(rows, []string{cell(w.Namespace + "/" + w.Name), cell(w.Version), g.ready(w.Ready, w.Replicas)})
	}
	g.table([]string{"NODE AGENT", "VERSION", "READY"}, rows)
}

func (g *page) history(history []api.HistoryEntry) {
	if !g.wide && len(history) > historyListed {
		g.gap()
		g.paragraph("", fmt.Sprintf("The last %d of %d commands (-o wide lists all):", historyListed, len(history)))
		history = history[len(history)-historyListed:]
	}
	var rows [][]string
	for _, h := range history {
		rows = append(rows, []string{
			h.Time.UTC().Format("2006-01-02 15:04"), cell(h.User), cell(cmp.Or(string(h.Outcome), "unfinished")),
			cell(h.Command),
		})
	}
	g.table([]string{"TIME (UTC)", "USER", "OUTCOME", "COMMAND"}, rows)
}

func (g *page) ready(ready, replicas int) string {
	text := fmt.Sprintf("%d/%d", ready, replicas)
	if ready < replicas {
		return g.paint(bad, text)
	}
	return text
}

// running gives the revisions that have proxies, sorted.
func running(counts map[string]int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(counts)),
		func(revision string) bool { return counts[revision] == 0 })
}

// proxies gives "1-31-0(3) 1-32-0(1)", in which only a whole entry can wrap.
func proxies(counts map[string]int) string {
	var parts []string
	for _, revision := range running(counts) {
		parts = append(parts, fmt.Sprintf("%s(%d)", cmp.Or(revision, "unknown"), counts[revision]))
	}
	return cell(strings.Join(parts, " "))
}
