package precheck

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// sidecarsGateway is the name by which a VirtualService binds to all sidecars.
const sidecarsGateway = "mesh"

func plainHost(host string) string { return strings.TrimSuffix(strings.ToLower(host), ".") }

// serviceNamed is serviceFor, but also takes name.namespace where that Service exists.
func (c *Check) serviceNamed(host, namespace string) api.Object {
	if parts := strings.Split(plainHost(host), "."); len(parts) == 2 {
		if service := snapshot.Services.Get(c.Snapshot, parts[1], parts[0]); service != nil {
			return snapshot.Services.Ref(service)
		}
	}
	return serviceFor(host, namespace)
}

// boundGateways returns the gateways of a VirtualService as namespace/name, or sidecarsGateway.
func boundGateways(vs *snapshot.VirtualService) []string {
	if len(vs.Spec.GetGateways()) == 0 {
		return []string{sidecarsGateway}
	}
	var names []string
	for _, name := range vs.Spec.GetGateways() {
		name = strings.TrimPrefix(name, "./")
		if name != sidecarsGateway && !strings.Contains(name, "/") {
			parts := append(strings.Split(name, "."), vs.Namespace)
			name = parts[1] + "/" + parts[0]
		}
		names = append(names, name)
	}
	return names
}

// routeDestinations returns everywhere that a VirtualService sends traffic, mirrors included.
func routeDestinations(vs *snapshot.VirtualService) []*networking.Destination {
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
