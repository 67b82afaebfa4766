package clusters

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Proxy is one that is connected to a revision without a pod.
type Proxy struct {
	Name, Namespace, Revision string
	// Addresses and Group, the WorkloadGroup that its files were made from, are empty where istiod does not tell.
	Addresses []string
	Group     string
}

// ProxyKind is that of the object which stands for a Proxy.
const ProxyKind = "Proxy"

// istiodPod is the name of one, as in istiod-1-31-0-5d9c7b8f6d-x2x7k.
var istiodPod = regexp.MustCompile(`^istiod(?:-(.+))?-[^-]+-[^-]+$`)

// Machines lists the WorkloadEntries, the WorkloadGroups, and the proxies that no entry stands for.
func Machines(m *mesh.Mesh, proxies []Proxy) (machines []api.MachineStatus) {
	entries, unlisted := snapshot.WorkloadEntries.In(m.Snapshot), slices.Clone(proxies)
	for _, entry := range entries {
		machine := entryStatus(entry)
		itsOwn := func(p Proxy) bool {
			return p.Namespace == entry.Namespace && slices.Contains(p.Addresses, machine.Address)
		}
		// Machines on different networks can have one address.
		on := sets.New[string]()
		for _, p := range proxies {
			if itsOwn(p) {
				on.Insert(p.Revision)
			}
		}
		if len(on) > 0 {
			machine.Revisions, machine.Connected, machine.NoProxy = sets.List(on), true, false
			unlisted = slices.DeleteFunc(unlisted, itsOwn)
		}
		machines = append(machines, machine)
	}
	for _, group := range snapshot.WorkloadGroups.In(m.Snapshot) {
		machine := api.MachineStatus{Object: snapshot.WorkloadGroups.Ref(group), Revisions: []string{}}
		for i, entry := range entries {
			if isMember(entry, group) {
				machine.Revisions = append(machine.Revisions, machines[i].Revisions...)
				machine.Connected = machine.Connected || machines[i].Connected
			}
		}
		for _, p := range proxies {
			if p.Namespace == group.Namespace && p.Group == group.Name {
				machine.Revisions, machine.Connected = append(machine.Revisions, p.Revision), true
			}
		}
		slices.Sort(machine.Revisions)
		machine.Revisions = slices.Compact(machine.Revisions)
		machines = append(machines, machine)
	}
	for _, p := range unlisted {
		machines = append(machines, api.MachineStatus{
			Object:    api.Object{Kind: ProxyKind, Namespace: p.Namespace, Name: p.Name},
			Address:   strings.Join(p.Addresses, ","),
			Revisions: []string{p.Revision}, Connected: true,
		})
	}
	return machines
}

// entryStatus goes by what istiod notes on an entry, and expects a proxy where istiod would.
func entryStatus(entry *snapshot.WorkloadEntry) api.MachineStatus {
	machine := api.MachineStatus{
		Object: snapshot.WorkloadEntries.Ref(entry), Address: entry.Spec.GetAddress(), Revisions: []string{},
	}
	if found := istiodPod.FindStringSubmatch(entry.Annotations["istio.io/workloadController"]); found != nil {
		machine.Revisions = []string{cmp.Or(found[1], mesh.Default)}
		machine.Connected = entry.Annotations["istio.io/disconnectedAt"] == ""
		return machine
	}
	mode, stated := labels.Merge(entry.Spec.GetLabels(), entry.Labels)["security.istio.io/tlsMode"]
	// An entry without an address stands for another network's.
	machine.NoProxy = stated && mode != "istio" || !stated && entry.Spec.GetServiceAccount() == "" ||
		machine.Address == ""
	return machine
}

func isMember(entry *snapshot.WorkloadEntry, group *snapshot.WorkloadGroup) bool {
	wanted := group.Spec.GetMetadata().GetLabels()
	return entry.Namespace == group.Namespace && (entry.Annotations["istio.io/autoRegistrationGroup"] == group.Name ||
		len(wanted) > 0 && labels.SelectorFromValidatedSet(wanted).Matches(labels.Merge(entry.Spec.GetLabels(),
			entry.Labels)))
}

// Behind says why a machine may still need a revision, or returns "".
func Behind(machine api.MachineStatus, revision string) string {
	switch on := slices.Contains(machine.Revisions, revision); {
	case on && machine.Kind == snapshot.WorkloadGroups.Kind:
		return "machines of this group are on " + revision
	case on && machine.Connected:
		return "its proxy is connected to " + revision
	case on:
		return "its proxy was last connected to " + revision
	case len(machine.Revisions) > 0 || machine.NoProxy:
		return ""
	case machine.Kind == snapshot.WorkloadGroups.Kind:
		return "no machine of this group is connected, so the files that the next one starts with may name " + revision
	}
	return "its proxy is not connected, so its files may name " + revision
}

// HowToMove says what to change on a machine.
func HowToMove(revision, version string) string {
	return fmt.Sprintf("make its files again with istioctl x workload entry configure --revision %s, "+
		"copy cluster.env, mesh.yaml and hosts to it, install istio-sidecar %s, and restart istio", revision, version)
}
