package unannounced

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var entryRules = []precheck.Rule{
	{
		ID: "empty-selector-picks-nothing", Minor: 18, Severity: api.SeverityWarning,
		Source: precheck.ReleaseNote("44159"),
		Summary: "These have a workloadSelector without labels. It picked every workload of the namespace, " +
			"and now none.",
		Fix: "Give the selector the labels of the workloads that are meant.",
		Match: precheck.Each(snapshot.ServiceEntries, func(_ *precheck.Check, entry *snapshot.ServiceEntry) bool {
			selector := entry.Spec.GetWorkloadSelector()
			return selector != nil && len(selector.GetLabels()) == 0
		}),
	},
	{
		ID: "serviceentry-not-merged", Minor: 22, Severity: api.SeverityBlocker,
		Source: source("1.22.0", "pilot/pkg/model/sidecar.go"),
		Summary: "Definitions of one host used to add up. Now a proxy keeps the first, and takes the ports of " +
			"another only if the two have the same namespace, resolution, labels, workloadSelector and exportTo.",
		Fix:   "Put all ports and addresses of the host into the definition that stays.",
		Match: entriesNotMerged,
	},
}

// definition is what istiod makes of one host of a ServiceEntry.
type definition struct {
	*snapshot.ServiceEntry
	labels map[string]string
	// visibleIn has "*" for all namespaces.
	visibleIn []string
}

// meshSettings are those that bear on merging. Where no control plane is in sight, Istio's defaults stand in.
type meshSettings struct {
	exportTo                    []string
	registryOnly, labelExternal bool
}

func mergeSettings(c *precheck.Check) (s meshSettings) {
	if c.FromIfSeen() == nil && c.Overlay == nil {
		return s
	}
	planned := c.Planned()
	for _, namespace := range planned.MeshConfig().Find("defaultServiceExportTo") {
		s.exportTo = append(s.exportTo, fmt.Sprint(namespace))
	}
	// Until 1.31 istiod heeds only these two in the default, and "." first.
	switch {
	case slices.Contains(s.exportTo, "."):
		s.exportTo = []string{"."}
	case len(s.exportTo) > 0 && !slices.Contains(s.exportTo, "*"):
		s.exportTo = []string{"~"}
	}
	mode, _ := planned.MeshConfig().Text("outboundTrafficPolicy.mode")
	s.registryOnly = mode == "REGISTRY_ONLY"
	_, s.labelExternal = planned.IstiodFlag("LABEL_CANONICAL_SERVICES_FOR_MESH_EXTERNAL_SERVICE_ENTRIES", true)
	return s
}

func (s meshSettings) define(entry *snapshot.ServiceEntry) definition {
	d := definition{
		entry, map[string]string{}, precheck.ExportedTo(entry.Namespace, entry.Spec.GetExportTo(), s.exportTo),
	}
	if slices.Contains(d.visibleIn, "~") {
		d.visibleIn = nil
	}
	maps.Copy(d.labels, entry.Labels)
	if s.labelExternal && entry.Spec.GetLocation() == networking.ServiceEntry_MESH_EXTERNAL {
		const name = "service.istio.io/canonical-name"
		d.labels[name] = cmp.Or(d.labels[name], d.labels["app.kubernetes.io/name"], d.labels["app"], entry.Name)
	}
	return d
}

func (d definition) public() bool { return slices.Contains(d.visibleIn, "*") }

// before is istiod's order: what is exported by name comes first, and then the older. It has none for equal times.
func (d definition) before(other definition) bool {
	if d.public() != other.public() {
		return other.public()
	}
	return d.CreationTimestamp.Before(&other.CreationTimestamp)
}

// differsIn follows istiod's canMergeServices, which compares exportTo as it is written.
func (d definition) differsIn(other definition) string {
	written := func(d definition) []string { return slices.Compact(slices.Sorted(slices.Values(d.Spec.GetExportTo()))) }
	switch {
	case d.Namespace != other.Namespace:
		return "namespace"
	case d.Spec.GetResolution() != other.Spec.GetResolution():
		return "resolution"
	case !maps.Equal(d.labels, other.labels):
		return "labels"
	case !maps.Equal(d.Spec.GetWorkloadSelector().GetLabels(), other.Spec.GetWorkloadSelector().GetLabels()):
		return "workloadSelector"
	case !slices.Equal(written(d), written(other)):
		return "exportTo"
	}
	return ""
}

func (d definition) ports() (numbers []uint32) {
	for _, port := range d.Spec.GetPorts() {
		numbers = append(numbers, port.GetNumber())
	}
	return numbers
}

func without[T comparable](all, kept []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return slices.Contains(kept, item) })
}

func entriesNotMerged(c *precheck.Check) {
	entries := map[string][]*snapshot.ServiceEntry{}
	for _, entry := range snapshot.ServiceEntries.In(c.Snapshot) {
		for _, host := range entry.Spec.GetHosts() {
			if precheck.ReadBy(entry, c.ToRevision) && !slices.Contains(entries[host], entry) {
				entries[host] = append(entries[host], entry)
			}
		}
	}
	for _, host := range slices.Sorted(maps.Keys(entries)) {
		if shadowedByService(c, host, entries[host]) || len(entries[host]) < 2 {
			continue
		}
		settings := mergeSettings(c)
		var all []definition
		var viewers []string
		for _, entry := range entries[host] {
			d := settings.define(entry)
			all, viewers = append(all, d), append(viewers, d.visibleIn...)
		}
		for _, viewer := range slices.Compact(slices.Sorted(slices.Values(viewers))) {
			reportLosses(c, host, settings, slices.DeleteFunc(slices.Clone(all), func(d definition) bool {
				return !d.public() && !slices.Contains(d.visibleIn, viewer)
			}))
		}
	}
}

// reportLosses takes the definitions of a host that one namespace sees.
func reportLosses(c *precheck.Check, host string, settings meshSettings, seen []definition) {
	firsts := slices.DeleteFunc(slices.Clone(seen), func(d definition) bool {
		return slices.ContainsFunc(seen, func(other definition) bool { return other.before(d) })
	})
	for _, first := range firsts {
		var kept []uint32
		for _, d := range seen {
			if first.differsIn(d) == "" {
				kept = append(kept, d.ports()...)
			}
		}
		for _, d := range seen {
			// A Sidecar never let a proxy see one host from two namespaces, so there it depends on the client.
			hit := precheck.Hit{
				Severity: api.SeverityWarning, Candidate: len(firsts) > 1 || d.Namespace != first.Namespace,
				Objects: []api.Object{snapshot.ServiceEntries.Ref(d.ServiceEntry)},
			}
			winner := snapshot.ServiceEntries.Ref(first.ServiceEntry)
			if lost := without(d.ports(), kept); len(lost) > 0 {
				hit.Summary = fmt.Sprintf("Proxies lose %s of %s. They now keep only %s, as the two differ in %s.",
					portList(lost), host, winner, first.differsIn(d))
				if !hit.Candidate && (settings.registryOnly || routedTo(c, host, lost)) {
					hit.Severity = api.SeverityBlocker
				}
				c.Report(hit)
			} else if lost := without(d.Spec.GetAddresses(), first.Spec.GetAddresses()); len(lost) > 0 {
				hit.Summary = fmt.Sprintf("Proxies no longer know %s as %s. They now take its addresses from %s alone.",
					precheck.Enumerate(lost), host, winner)
				c.Report(hit)
			}
		}
	}
}

// shadowedByService reports the entries that add ports to a Kubernetes Service, and whether the host is one.
func shadowedByService(c *precheck.Check, host string, entries []*snapshot.ServiceEntry) bool {
	ref := precheck.ServiceFor(host, "")
	if !strings.Contains(host, ".svc.") || ref.Name == "" {
		return false
	}
	service := snapshot.Services.Get(c.Snapshot, ref.Namespace, ref.Name)
	if service == nil || !strings.HasSuffix(host, ".svc.cluster.local") {
		return false
	}
	var kept []uint32
	for _, port := range service.Spec.Ports {
		kept = append(kept, uint32(port.Port))
	}
	for _, entry := range entries {
		if lost := without(definition{ServiceEntry: entry}.ports(), kept); len(lost) > 0 {
			c.Report(precheck.Hit{
				Severity: api.SeverityWarning, Objects: []api.Object{snapshot.ServiceEntries.Ref(entry)},
				Summary: fmt.Sprintf("Proxies lose %s of %s. They now keep only %s.", portList(lost), host, ref),
			})
		}
	}
	return true
}

func portList(ports []uint32) string {
	var words []string
	for _, port := range ports {
		words = append(words, fmt.Sprint("port ", port))
	}
	return precheck.Enumerate(words)
}

// routedTo reports whether a route needs the cluster of one of the ports, and so cannot fall back on passthrough.
func routedTo(c *precheck.Check, host string, ports []uint32) bool {
	return slices.ContainsFunc(snapshot.VirtualServices.In(c.Snapshot), func(vs *snapshot.VirtualService) bool {
		return slices.ContainsFunc(precheck.RouteDestinations(vs), func(to *networking.Destination) bool {
			return to.GetHost() == host && slices.Contains(ports, to.GetPort().GetNumber())
		})
	})
}
