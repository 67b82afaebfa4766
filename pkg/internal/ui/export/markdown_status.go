package export

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/words"
)

// StatusMarkdown is the record of an upgrade for a change ticket, so it leaves nothing out.
func StatusMarkdown(r *api.StatusReport, now time.Time) string {
	var m markdown
	m.block("# Istio upgrade on %s", plain(r.Cluster))
	m.block("Phase: **%s**%s. Kubernetes %s, as of %s UTC.", plain(string(r.Phase)),
		plain(words.Labelled(" (", words.DescribeUpgrade(r.Upgrade), ")")),
		plain(r.Kubernetes), now.UTC().Format(time.DateTime))
	if r.Part != nil {
		m.block("%s", plain(words.StatusRest(r)))
	}
	if r.Mesh != nil {
		m.block("%s", plain(words.Membership(r.Mesh)))
	}
	if r.TakeOver != nil {
		m.block("%s", plain(words.TakeOver(r.TakeOver)))
	}
	m.findings("Broken", r.Findings)
	markdownSection(&m, "History", []string{"Time (UTC)", "User", "Command", "Outcome"}, r.History,
		func(h api.HistoryEntry) []string {
			return []string{words.UTC(h.Time), h.User, h.Command, string(h.Outcome)}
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
			return []string{n.Name, strings.Join(n.Labels, ", "), words.NewPods(n), words.Proxies(n.Proxies)}
		})
	markdownSection(&m, "Gateways", []string{"Gateway", "Type", "Ready", "Proxies"}, r.Gateways,
		func(w api.GatewayStatus) []string {
			return []string{w.Object.String(), w.Type, fmt.Sprintf("%d/%d", w.Ready, w.Replicas),
				words.Proxies(w.Proxies)}
		})
	markdownSection(&m, "Node agents", []string{"Agent", "Version", "Ready"}, r.NodeAgents,
		func(w api.NodeAgentStatus) []string {
			return []string{w.Object.String(), w.Version, fmt.Sprintf("%d/%d", w.Ready, w.Replicas)}
		})
	markdownSection(&m, "Machines", append(slices.Clip(words.MachineHeader), "To do"), r.Machines,
		func(machine api.MachineStatus) []string { return append(words.MachineRow(machine), machine.Fix) })
	markdownSources(&m, r.Sources)
	m.advice(r.Advice)
	markdownSection(&m, "Could not see", []string{"What"}, r.Unseen, oneCell)
	if r.Next != "" {
		m.block("**Next:** %s", plain(r.Next))
	}
	return m.String()
}

// account is every wave, every gate's result, and what none of them saw.
func (m *markdown) account(r *api.StatusReport) {
	markdownSection(m, "Waves", []string{"Wave", "Began (UTC)", "Ended (UTC)", "Result", "Members", "Traffic"}, r.Waves,
		func(w api.WaveRecord) []string {
			return []string{w.Title, words.UTC(w.Began), words.UTC(w.Ended), words.WaveResult(w),
				words.ObjectList(w.Members), words.WaveTraffic(w)}
		})
	var checks []api.GateCheck
	for _, wave := range r.Waves {
		checks = append(checks, wave.Gates...)
	}
	m.gates("Gate results", checks)
	m.problems("Never judged", r.Unjudged)
}

func (m *markdown) advice(a *api.Advice) {
	if a == nil {
		return
	}
	m.block("## Which version, by the facts of %s\n", plain(a.FactsDate))
	for _, line := range words.AdviceLines(a) {
		fmt.Fprintf(m, "- **%s:** %s\n", line.Label, plain(line.Text))
	}
}

// AdviceMarkdown says which version to go to.
func AdviceMarkdown(r *api.AdviceReport) string {
	var m markdown
	m.block("# Istio%s", plain(words.Labelled(" on ", r.Cluster, "")+
		words.Labelled(" (Kubernetes ", r.Kubernetes, ")")))
	m.advice(&r.Advice)
	if m.block(words.NoneJudged); r.Next != "" {
		m.block("**Next:** %s", plain(r.Next))
	}
	return m.String()
}
