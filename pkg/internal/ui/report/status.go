package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/export"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// Without -o wide, longer lists are summarised.
const (
	rowsListed    = 20
	historyListed = 5
)

// Status prints where the mesh stands.
func (p *Printer) Status(r *api.StatusReport) error {
	if p.format == Markdown {
		return p.print(export.StatusMarkdown(r, p.now()))
	}
	return p.result(r, func(g *page) { g.status(r, p.now()) })
}

func (g *page) status(r *api.StatusReport, now time.Time) {
	g.heading("Istio" + words.Labelled(" in ", r.IstioNamespace, "") + words.Labelled(" on ", r.Cluster,
		"") + words.Labelled(" (Kubernetes ", r.Kubernetes, ")"))
	g.paragraph("", words.Membership(r.Mesh))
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
	g.paragraph("", words.StatusRest(r))
	g.advice(r.Advice)
	g.broken(r.Findings)
	g.gap()
	g.paragraph("", words.TakeOver(r.TakeOver))
	for _, unseen := range r.Unseen {
		g.paragraph(g.paint(caution, "Could not see:")+" ", unseen)
	}
	detail := words.DescribeUpgrade(r.Upgrade)
	if r.Phase == api.PhaseNone {
		detail = "no upgrade under way"
	}
	g.paragraph(g.paint(strong, "Phase:")+" ", string(r.Phase)+words.Labelled(" (", detail, ")"))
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
			ready = g.ready(r.Ready, r.Replicas) + words.Escape(words.Labelled(" on ", r.Primary, ""))
		}
		tool, _, _ := strings.Cut(r.GitOwner, " ")
		installer := r.Installer + words.Labelled(" (", strings.Replace(tool, "Argo", "Argo CD", 1), ")")
		rows = append(rows, []string{
			words.Cell(r.Name), words.Cell(r.Version), words.Cell(installer), ready, strconv.Itoa(r.Proxies),
			words.Cell(strings.Join(r.Tags, ", ")),
		})
	}
	g.table([]string{"REVISION", "VERSION", "INSTALLER", "READY", "PROXIES", "TAGS"}, rows)
}

func (g *page) tags(tags []api.TagStatus) {
	var rows [][]string
	for _, t := range tags {
		rows = append(rows, []string{words.Cell(t.Name), words.Cell(t.Revision), strconv.Itoa(t.Namespaces)})
	}
	g.table([]string{"TAG", "REVISION", "NAMESPACES"}, rows)
}

func (g *page) namespaces(namespaces []api.NamespaceStatus) {
	var rows [][]string
	if g.wide || len(namespaces) <= rowsListed {
		for _, n := range namespaces {
			rows = append(rows, []string{
				words.Cell(n.Name), words.Cell(strings.Join(n.Labels, ",")), words.Cell(words.NewPods(n)),
				words.Proxies(n.Proxies),
			})
		}
		g.table([]string{"NAMESPACE", "LABELS", "NEW PODS", "PROXIES"}, rows)
		return
	}
	state := func(n api.NamespaceStatus) [3]string {
		return [3]string{strings.Join(n.Labels, ","), words.NewPods(n),
			strings.Join(words.RevisionsInUse(n.Proxies), ",")}
	}
	g.gap()
	g.paragraph("", words.Plural(len(namespaces), "namespace")+", grouped by state (-o wide lists all):")
	for _, group := range words.GroupBy(namespaces, state) {
		total := map[string]int{}
		for _, n := range group {
			for revision, count := range n.Proxies {
				total[revision] += count
			}
		}
		name := group[0].Name
		if len(group) > 1 {
			name += " " + words.AndMore(len(group)-1)
		}
		rows = append(rows, []string{words.Cell(name), words.Cell(state(group[0])[0]),
			words.Cell(words.NewPods(group[0])), words.Proxies(total)})
	}
	g.table([]string{"NAMESPACES", "LABELS", "NEW PODS", "PROXIES"}, rows)
}

func (g *page) gateways(gateways []api.GatewayStatus) {
	var rows [][]string
	for _, w := range gateways {
		rows = append(rows, []string{
			words.Cell(words.Labelled("", w.Namespace, "/") + w.Name), words.Cell(w.Type), g.ready(w.Ready, w.Replicas),
			words.Proxies(w.Proxies),
		})
	}
	g.table([]string{"GATEWAY", "TYPE", "READY", "PROXIES"}, rows)
}

func (g *page) nodeAgents(agents []api.NodeAgentStatus) {
	var rows [][]string
	for _, w := range agents {
		rows = append(rows, []string{words.Cell(w.Namespace + "/" + w.Name), words.Cell(w.Version),
			g.ready(w.Ready, w.Replicas)})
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
			h.Time.UTC().Format("2006-01-02 15:04"), words.Cell(h.User),
			words.Cell(cmp.Or(string(h.Outcome), "unfinished")),
			words.Cell(h.Command),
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
