package words

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func WaveResult(w api.WaveRecord) string {
	result := cmp.Or(string(w.Result), "unfinished")
	if w.RolledBack {
		result += ", and rolled back"
	}
	return result
}

func WaveTraffic(w api.WaveRecord) string {
	var parts []string
	for _, t := range w.Traffic {
		parts = append(parts, fmt.Sprintf("%s: %d errors in %d requests, and %d in %d before",
			t.Reporter, t.Errors, t.Requests, t.ErrorsBefore, t.RequestsBefore))
	}
	return strings.Join(parts, "; ")
}

func TakeOver(u *api.Upgrade) string {
	if u == nil {
		return ""
	}
	return "Revision " + u.ToRevision + " runs Istio " + u.To + ", and canary would take it over. " + api.TakeOverCaveat
}

func NewPods(n api.NamespaceStatus) string {
	if n.Ambient && n.Revision == "" {
		return "ambient"
	}
	return n.Revision
}

// RevisionsInUse gives the revisions that have proxies, sorted.
func RevisionsInUse(counts map[string]int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(counts)),
		func(revision string) bool { return counts[revision] == 0 })
}

// Proxies gives "1-31-0(3) 1-32-0(1)", in which only a whole entry can wrap.
func Proxies(counts map[string]int) string {
	var parts []string
	for _, revision := range RevisionsInUse(counts) {
		parts = append(parts, fmt.Sprintf("%s(%d)", cmp.Or(revision, "unknown"), counts[revision]))
	}
	return Cell(strings.Join(parts, " "))
}

var MachineHeader = []string{"Machine", "Address", "Revision"}

func MachineRow(m api.MachineStatus) []string {
	state := strings.Join(m.Revisions, ", ")
	switch {
	case m.NoProxy:
		state = "no proxy"
	case state == "":
		state = "unknown"
	case !m.Connected:
		state += ", not connected"
	}
	return []string{m.Object.String(), m.Address, state}
}

// Membership says in one sentence where a cluster stands in its mesh.
func Membership(m *api.Membership) string {
	if m == nil {
		return ""
	}
	return "This is" + Labelled(" cluster ", m.Name, "") + Labelled(" on network ", m.Network, "") +
		", a " + string(m.Role) + Labelled(" of ", m.Primary, "") + " in a mesh of several." +
		Labelled(" Not given with --contexts: ", strings.Join(m.NotGiven, ", "), ".")
}
