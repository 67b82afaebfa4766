package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// statusMarkdown is the record of an upgrade for a change ticket, so it leaves nothing out.
func statusMarkdown(r *api.StatusReport, now time.Time) string {
	var m markdown
	m.block("# Istio upgrade on %s", plain(r.Cluster))
	m.block("Phase: **%s**%s. Kubernetes %s, as of %s UTC.", plain(string(r.Phase)),
		plain(labelled(" (", describeUpgrade(r.Upgrade), ")")),
		plain(r.Kubernetes), now.UTC().Format(time.DateTime))
	if r.Part != nil {
		m.block("%s", plain(statusRest(r)))
	}
	if r.Mesh != nil {
		m.block("%s", plain(membership(r.Mesh)))
	}
	if r.TakeOver != nil {
		m.block("%s", plain(takeOver(r.TakeOver)))
	}
	m.findings("Broken", r.Findings)
	markdownSection(&m, "History", []string{"Time (UTC)", "User", "Command", "Outcome"}, r.History,
		func(h api.HistoryEntry) []string {
			return []string{utc(h.Time), h.User, h.Command, string(h.Outcome)}
		})
	m.account(r)
	markdownSection(&m, "Waivers", []string{"Waiver", "Reason"}, r.Waivers,
		func(waiver string) []string { return []string{waiver, r.WaiverReasons[waiver]} })
	markdownSection(&m, "Revisions", []string{"Revision", "Version", "Installer", "Ready", "Proxies", "Tags"},
		r.Revisions, func(v api.RevisionStatus) []string {
			return []string{
				v.Name, v.Version, v.Installer, fmt.Sprintf("%d/%d", v.Ready, v.Replicas), strconv.Itoa(v.Proxies),
				strings.Join(v.Tags, ", "),
			}
		})
	markdownSection(&m, "Namespaces", []string{"Namespace", "Labels", "New pods", "Proxies"}, r.Namespaces,
		func(n api.NamespaceStatus) []string {
			return []string{n.Name, strings.Join(n.Labels, ", "), newPods(n), proxies(n.Proxies)}
		})
	markdownSection(&m, "Gateways", []string{"Gateway", "Type", "Ready", "Proxies"}, r.Gateways,
		func(w api.GatewayStatus) []string {
			return []string{w.Object.String(), w.Type, fmt.Sprintf("%d/%d", w.Ready, w.Replicas), proxies(w.Proxies)}
		})
	markdownSection(&m, "Node agents", []string{"Agent", "Version", "Ready"}, r.NodeAgents,
		func(w api.NodeAgentStatus) []string {
			return []string{w.Object.String(), w.Version, fmt.Sprintf("%d/%d", w.Ready, w.Replicas)}
		})
	markdownSection(&m, "Machines", append(slices.Clip(machineHeader), "To do"), r.Machines,
		func(machine api.MachineStatus) []string { return append(machineRow(machine), machine.Fix) })
	markdownSources(&m, r.Sources)
	m.advice(r.Advice)
	markdownSection(&m, "Could not see", []string{"What"}, r.Unseen, oneCell)
	if r.Next != "" {
		m.block("**Next:** %s", plain(r.Next))
	}
	return m.String()
}

func markdownSection[T any](m *markdown, title string, header []string, items []T, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	rows := make([][]string, len(items))
	for i, item := range items {
		rows[i] = plainRow(row(item)...)
	}
	m.block("## %s", title)
	m.table(header, rows)
}
