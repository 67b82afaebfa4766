package words

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func DescribeSpan(span api.MeshSpan) string {
	return "One mesh" + Labelled(", ", span.Topology, "") + ": " + strings.Join(span.Contexts, ", ") + "." +
		Labelled(" Not given: ", strings.Join(span.NotGiven, ", "), ".")
}

// ClusterRows gives one row for each cluster, as plain text.
func ClusterRows(r *api.ClustersReport) (header []string, rows [][]string) {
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

func isRemote(s *api.StatusReport) bool { return s.Mesh != nil && s.Mesh.Role == api.RoleRemote }

func clusterCells(c api.ClusterResult) []string {
	switch {
	case c.Status != nil:
		var counts []string
		for _, revision := range c.Status.Revisions {
			count := fmt.Sprintf("%s(%d)", revision.Name, revision.Proxies)
			if !revision.Installed {
				count += ":not-installed"
			} else if revision.Ready < revision.Replicas || revision.Replicas == 0 && !isRemote(c.Status) {
				count += fmt.Sprintf(":istiod-%d/%d", revision.Ready, revision.Replicas)
			}
			counts = append(counts, count)
		}
		role := string(cmp.Or(c.Status.Mesh, &api.Membership{}).Role)
		return []string{
			string(c.Status.Phase), role, Labelled(c.Status.From+" -> ", c.Status.To, ""), strings.Join(counts, " "),
		}
	case c.Precheck != nil:
		return []string{string(c.Precheck.Verdict), c.Precheck.From + " -> " + c.Precheck.To, Tally(c.Precheck)}
	case c.Advice != nil:
		var lines []string
		for _, line := range AdviceLines(&c.Advice.Advice) {
			lines = append(lines, line.Label+": "+line.Text)
		}
		return []string{"not checked", "", strings.Join(lines, " ")}
	case c.ProxyDiff != nil:
		return []string{string(c.ProxyDiff.Verdict), strconv.Itoa(c.ProxyDiff.Compared), ChangeTally(c.ProxyDiff)}
	case c.Run != nil:
		return []string{OutcomeWords(c.Run.Outcome), string(c.Run.Phase), c.Run.Summary}
	}
	return nil
}
