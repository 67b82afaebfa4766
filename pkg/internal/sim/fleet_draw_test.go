package sim

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// fleetLayout holds the meshes, each with its primaries first, and the order in which their contexts are given.
type fleetLayout struct {
	Meshes [][]layout
	Order  []int
}

func drawFleet(t *rapid.T) (f fleetLayout) {
	count := pick(t, "clusters", 2, 3, 2, 4, 5, 3, 1)
	for len(f.Order) < count {
		size := min(count-len(f.Order), pick(t, "size", 2, 5, 1, 3, 2))
		primaries := min(size, pick(t, "primaries", 1, size, 1, 2))
		members := drawMesh(t, size, primaries)
		for i := range members {
			members[i].Context, f.Order = fmt.Sprint("m", len(f.Meshes), "c", i), append(f.Order, len(f.Order))
		}
		f.Meshes = append(f.Meshes, members)
	}
	f.Order = rapid.Permutation(f.Order).Draw(t, "order")
	return f
}

// drawMesh gives every mesh the same id and cluster names, as those who copy Istio's guides do.
func drawMesh(t *rapid.T, size, primaries int) []layout {
	members := make([]layout, size)
	for i := range members {
		l := &members[i]
		if *l = drawMember(t); size == 1 {
			break
		}
		if l.Site = (meshtest.Site{Name: fmt.Sprint("c", i), MeshID: "mesh1"}); i < primaries {
			continue
		}
		host := &members[pick(t, "primary", 0, primaries-1)]
		host.Site.ServesRemotes, host.SNIHost = true, pick(t, "route", "", "*")
		l.Site.PrimaryAddress = meshtest.AddressOf(host.Site.Name)
		l.Site.Primaries = pick(t, "accepts", host.Site.Name, "*")
		l.becomeRemote(host.From)
	}
	return members
}

// drawMember keeps most clusters free of trouble, or few of five would get past their checks.
func drawMember(t *rapid.T) layout {
	l, tame := drawLayout(t), !oneIn(t, 4, "wild")
	l.versions, l.NodeAgents, l.Namespaces = versions{}, false, l.Namespaces[:min(2, len(l.Namespaces))]
	l.relabel(third, "stable")
	for i := range l.Namespaces {
		n := &l.Namespaces[i]
		n.InGit = n.InGit && !tame
		for j := range n.Workloads {
			if w := &n.Workloads[j]; tame {
				w.Trouble = ""
			}
		}
	}
	return l
}

func (l *layout) relabel(from, to string) {
	rename := strings.NewReplacer("rev="+from, "rev="+to).Replace
	for i := range l.Namespaces {
		n := &l.Namespaces[i]
		n.Labels = rename(n.Labels)
		for j := range n.Workloads {
			n.Workloads[j].Labels = rename(n.Workloads[j].Labels)
		}
	}
}

// becomeRemote takes the primary's revision, and drops what only an istiod in the cluster would deploy.
func (l *layout) becomeRemote(from string) {
	l.relabel(l.From, from)
	l.From, l.DefaultTag, l.Ingress = from, from != mesh.Default, l.Ingress && l.Helm
	for i := range l.Namespaces {
		n := &l.Namespaces[i]
		n.Workloads = slices.DeleteFunc(n.Workloads, func(w workloadLayout) bool { return w.Kind == "gateway" })
	}
}

// fleetCommand has its faults by context, and can leave some contexts out.
type fleetCommand struct {
	Line   string
	Faults map[string][]fault
	Omits  []string
}

// meshEvents are those that only a cluster among others can have.
var meshEvents = map[string]func(t *trial, namespace string){
	"unreachable":    func(t *trial, _ string) { t.Unreachable = true },
	"peer unsynced":  func(t *trial, _ string) { t.Host().Unsynced[target] = t.somePeer() },
	"endpoints lost": func(t *trial, _ string) { t.Host().Lost[target] = t.somePeer() },
}

func eventOf(kind string) func(*trial, string) {
	if event := meshEvents[kind]; event != nil {
		return event
	}
	return events[kind]
}

// somePeer is one that the cluster's istiods watch, which for a remote can be itself. It is nil if there is none.
func (t *trial) somePeer() *kubesim.Cluster {
	if peers := t.Host().Watches; len(peers) > 0 {
		return peers[t.Clock()%len(peers)]
	}
	return nil
}

func drawFleetCommand(t *rapid.T, given []*trial, phase api.Phase) fleetCommand {
	words := strings.Fields(drawCommand(t, pick(t, "like", given...).layout, phase).Line)
	// A remote has no mesh config in which to see a --set.
	words = slices.DeleteFunc(words, func(word string) bool { return strings.HasPrefix(word, "--set") })
	c := fleetCommand{Line: strings.Join(words, " "), Faults: map[string][]fault{}}
	shuffled := rapid.Permutation(given).Draw(t, "omitted")
	for _, omitted := range shuffled[:min(len(given)-1, pick(t, "omits", 0, 0, 1, 4))] {
		c.Omits = append(c.Omits, omitted.Context)
	}
	for range pick(t, "faults", 0, 1, 1, 2) {
		victim := pick(t, "cluster", given...)
		f := drawFault(t, pick(t, "namespace", victim.Namespaces...).Name)
		if oneIn(t, 2, "across clusters") || f.Kind == "journal lost" {
			f.Kind = pick(t, "event", append(sorted(meshEvents), "new istiod dies", "machine joins")...)
			// istiod reports only its first sync, so that cannot fail midway.
			if f.Kind == "peer unsynced" || oneIn(t, 2, "early") {
				f.At = beforehand
			}
		}
		c.Faults[victim.Context] = append(c.Faults[victim.Context], f)
	}
	return c
}
