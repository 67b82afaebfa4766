package precheck

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// SidecarsGateway is the name by which a VirtualService binds to all sidecars.
const SidecarsGateway = "mesh"

func PlainHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// ServiceNamed is serviceFor, but also takes name.namespace where that Service exists.
func (c *Check) ServiceNamed(host, namespace string) api.Object {
	if parts := strings.Split(PlainHost(host), "."); len(parts) == 2 {
		if service := snapshot.Services.Get(c.Snapshot, parts[1], parts[0]); service != nil {
			return snapshot.Services.Ref(service)
		}
	}
	return ServiceFor(host, namespace)
}

// BoundGateways returns the gateways of a VirtualService as namespace/name, or sidecarsGateway.
func BoundGateways(vs *snapshot.VirtualService) []string {
	if len(vs.Spec.GetGateways()) == 0 {
		return []string{SidecarsGateway}
	}
	var names []string
	for _, name := range vs.Spec.GetGateways() {
		name = strings.TrimPrefix(name, "./")
		if name != SidecarsGateway && !strings.Contains(name, "/") {
			parts := append(strings.Split(name, "."), vs.Namespace)
			name = parts[1] + "/" + parts[0]
		}
		names = append(names, name)
	}
	return names
}

// RouteDestinations returns everywhere that a VirtualService sends traffic, mirrors included.
func RouteDestinations(vs *snapshot.VirtualService) []*networking.Destination {
	var all []*networking.Destination
	for _, http := range vs.Spec.GetHttp() {
		all = append(all, http.GetMirror())
		for _, mirror := range http.GetMirrors() {
			all = append(all, mirror.GetDestination())
		}
		for _, route := range http.GetRoute() {
			all = append(all, route.GetDestination())
		}
	}
	for _, tcp := range vs.Spec.GetTcp() {
		for _, route := range tcp.GetRoute() {
			all = append(all, route.GetDestination())
		}
	}
	for _, tls := range vs.Spec.GetTls() {
		for _, route := range tls.GetRoute() {
			all = append(all, route.GetDestination())
		}
	}
	return slices.DeleteFunc(all, func(d *networking.Destination) bool { return d == nil })
}

// ExportedTo gives an exportTo list in one spelling: sorted, with its default applied and "." written out.
func ExportedTo(namespace string, exportTo, byDefault []string) []string {
	if len(exportTo) == 0 {
		exportTo = byDefault
	}
	if len(exportTo) == 0 || slices.Contains(exportTo, "*") {
		return []string{"*"}
	}
	names := slices.Clone(exportTo)
	for i, name := range names {
		if name == "." {
			names[i] = namespace
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// HostIdentity is equal for the spellings of one host in the config of any namespace.
func HostIdentity(host, namespace string) string {
	if service := ServiceFor(host, namespace); service.Name != "" {
		return service.String()
	}
	return host
}
