package regressions

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// relations are the subjects that compare one object with another, which a row's tests cannot.
var relations = map[string]func(*precheck.Check) []api.Object{
	"routedOpenListener":      routedOpenListeners,
	"routeToUnaliasedService": routesToUnaliasedServices,
	"clashingPortName":        clashingPortNames,
	"sharedRoundRobinHost":    sharedRoundRobinHosts,
	"rangeAfterAddress":       rangesAfterAddresses,
	"sharedAddress":           sharedAddresses,
	"repairUnlikeChained":     repairUnlikeChained,
	"exemptUnderStrictMesh":   exemptUnderStrictMesh,
}

// routedOpenListeners needs a hostname, as istiod rewrites "*/HOST" in place, but replaces the list for "*/*".
func routedOpenListeners(c *precheck.Check) (refs []api.Object) {
	for _, g := range c.KubeGateways() {
		if slices.ContainsFunc(g.Spec.Listeners, func(l gatewayv1.Listener) bool {
			allowed := ptr.Deref(ptr.Deref(l.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces,
				gatewayv1.RouteNamespaces{})
			return l.Hostname != nil && ptr.Deref(allowed.From, "") == gatewayv1.NamespacesFromAll && routed(c, g, l)
		}) {
			refs = append(refs, g.Ref())
		}
	}
	return refs
}

func routed(c *precheck.Check, g *mesh.KubeGateway, l gatewayv1.Listener) bool {
	for _, kind := range snapshot.RouteKinds() {
		for _, route := range kind.In(c.Snapshot) {
			if slices.ContainsFunc(route.Spec.Parents(), func(p gatewayv1.ParentReference) bool {
				return ptr.Deref(p.Kind, "Gateway") == "Gateway" && string(p.Name) == g.Name &&
					string(ptr.Deref(p.Namespace, gatewayv1.Namespace(route.Namespace))) == g.Namespace &&
					ptr.Deref(p.SectionName, l.Name) == l.Name && ptr.Deref(p.Port, l.Port) == l.Port
			}) {
				return true
			}
		}
	}
	return false
}

func routesToUnaliasedServices(c *precheck.Check) (refs []api.Object) {
	for _, vs := range snapshot.VirtualServices.In(c.Snapshot) {
		d := document(snapshot.VirtualServices.Ref(vs), &vs.Spec)
		if slices.ContainsFunc(at(d, []string{"*", "route", "destination", "host"}), func(host precheck.Document) bool {
			name, _ := host.Root.(string)
			ref := precheck.ServiceFor(name, vs.Namespace)
			service := snapshot.Services.Get(c.Snapshot, ref.Namespace, ref.Name)
			return service != nil && service.Spec.Type == corev1.ServiceTypeExternalName
		}) && !aliasesExternalNames(c) {
			refs = append(refs, d.Ref)
		}
	}
	return refs
}

func aliasesExternalNames(c *precheck.Check) bool {
	if flag, set := c.Planned().IstiodEnv("ENABLE_EXTERNAL_NAME_ALIAS"); set {
		return flag.Is(true)
	}
	profile, _ := c.OverlayValues().Text("compatibilityVersion")
	return c.To.Has(release.ExternalNameAlias) && profile != "1.20"
}

// claim is a port of a host or an address, as a ServiceEntry or a Service has it.
type claim struct {
	name, namespace, portName string
	port                      uint32
}

// eachHostPort calls visit for every host and port of the ServiceEntries with one of the resolutions.
func eachHostPort(c *precheck.Check, visit func(api.Object, claim), resolutions ...networking.ServiceEntry_Resolution) {
	for _, entry := range snapshot.ServiceEntries.In(c.Snapshot) {
		if !slices.Contains(resolutions, entry.Spec.GetResolution()) {
			continue
		}
		for _, host := range entry.Spec.GetHosts() {
			for _, port := range entry.Spec.GetPorts() {
				visit(snapshot.ServiceEntries.Ref(entry),
					claim{host, entry.Namespace, port.GetName(), port.GetNumber()})
			}
		}
	}
}

// clashes groups objects by what they share, and then by what sets them apart.
type clashes[T comparable] map[claim]map[T][]api.Object

func (all clashes[T]) add(shared claim, apart T, ref api.Object) {
	if all[shared] == nil {
		all[shared] = map[T][]api.Object{}
	}
	all[shared][apart] = append(all[shared][apart], ref)
}

func (all clashes[T]) objects() (refs []api.Object) {
	for _, groups := range all {
		for _, group := range groups {
			if len(groups) > 1 {
				refs = append(refs, group...)
			}
		}
	}
	return refs
}

func clashingPortNames(c *precheck.Check) []api.Object {
	found := clashes[uint32]{}
	eachHostPort(c, func(ref api.Object, of claim) {
		found.add(claim{name: of.name, namespace: of.namespace, portName: of.portName}, of.port, ref)
	}, networking.ServiceEntry_DNS, networking.ServiceEntry_DNS_ROUND_ROBIN)
	return found.objects()
}

func sharedRoundRobinHosts(c *precheck.Check) []api.Object {
	found := clashes[string]{}
	eachHostPort(c, func(ref api.Object, of claim) {
		found.add(claim{name: of.name, port: of.port}, of.namespace, ref)
	}, networking.ServiceEntry_DNS_ROUND_ROBIN)
	return found.objects()
}

// listenedPorts leaves out HTTP, for which a sidecar listens on every address.
func listenedPorts(entry *snapshot.ServiceEntry) (ports []uint32) {
	for _, port := range entry.Spec.GetPorts() {
		if !slices.Contains([]string{"HTTP", "HTTP2", "GRPC", "GRPC-WEB", "UDP"}, strings.ToUpper(port.GetProtocol())) {
			ports = append(ports, port.GetNumber())
		}
	}
	return ports
}

func rangesAfterAddresses(c *precheck.Check) (refs []api.Object) {
	isRange := func(address string) bool {
		prefix, err := netip.ParsePrefix(address)
		return err == nil && !prefix.IsSingleIP()
	}
	for _, entry := range snapshot.ServiceEntries.In(c.Snapshot) {
		if slices.IndexFunc(entry.Spec.GetAddresses(), isRange) > 0 && len(listenedPorts(entry)) > 0 {
			refs = append(refs, snapshot.ServiceEntries.Ref(entry))
		}
	}
	return refs
}

// sharedAddresses finds the entries with several addresses, of which another object has some but not just the same.
func sharedAddresses(c *precheck.Check) []api.Object {
	found, several := clashes[string]{}, map[api.Object]bool{}
	add := func(ref api.Object, addresses []string, port uint32) {
		for _, address := range addresses {
			if _, err := netip.ParseAddr(address); err == nil {
				found.add(claim{name: address, port: port}, strings.Join(addresses, " "), ref)
			}
		}
	}
	for _, entry := range snapshot.ServiceEntries.In(c.Snapshot) {
		for _, port := range listenedPorts(entry) {
			add(snapshot.ServiceEntries.Ref(entry), entry.Spec.GetAddresses(), port)
			if len(entry.Spec.GetAddresses()) > 1 {
				several[snapshot.ServiceEntries.Ref(entry)] = true
			}
		}
	}
	if len(several) == 0 {
		return nil
	}
	for _, service := range snapshot.Services.In(c.Snapshot) {
		for _, port := range service.Spec.Ports {
			add(snapshot.Services.Ref(service), []string{service.Spec.ClusterIP}, uint32(port.Port))
		}
	}
	return slices.DeleteFunc(found.objects(), func(ref api.Object) bool { return !several[ref] })
}

// repairUnlikeChained reads the agent's own variables first, which is where charts before 1.23 put both.
func repairUnlikeChained(c *precheck.Check) []api.Object {
	agent := c.CNI()
	if agent == nil {
		return nil
	}
	setting := func(name string) string {
		value, _ := mesh.Env(&agent.Template.Spec.Containers[0], name)
		config, _ := c.CNIConfig(name)
		return cmp.Or(value, config.Value, "true")
	}
	if setting("REPAIR_ENABLED") == setting("CHAINED_CNI_PLUGIN") {
		return nil
	}
	return []api.Object{agent.Ref}
}

// exemptUnderStrictMesh finds the policies that relax a STRICT mesh for a workload without a sidecar, but keep a port
// STRICT, where the namespace sets no mode of its own.
func exemptUnderStrictMesh(c *precheck.Check) (refs []api.Object) {
	const unset, strict = security.PeerAuthentication_MutualTLS_UNSET, security.PeerAuthentication_MutualTLS_STRICT
	policies := snapshot.PeerAuthentications.In(c.Snapshot)
	oldest := map[string]*snapshot.PeerAuthentication{}
	for _, p := range policies {
		if first := oldest[p.Namespace]; len(p.Spec.GetSelector().GetMatchLabels()) == 0 &&
			(first == nil || p.CreationTimestamp.Before(&first.CreationTimestamp)) {
			oldest[p.Namespace] = p
		}
	}
	modeOf := func(namespace string) security.PeerAuthentication_MutualTLS_Mode {
		if p := oldest[namespace]; p != nil {
			return p.Spec.GetMtls().GetMode()
		}
		return unset
	}
	for _, p := range policies {
		mode, selector := p.Spec.GetMtls().GetMode(), p.Spec.GetSelector().GetMatchLabels()
		keepsPort := false
		for _, port := range p.Spec.GetPortLevelMtls() {
			keepsPort = keepsPort || port.GetMode() == strict
		}
		if keepsPort && mode != unset && mode != strict && len(selector) > 0 && modeOf(p.Namespace) == unset &&
			modeOf(c.RootNamespace()) == strict && len(c.Selected(p.Namespace, selector)) == 0 {
			refs = append(refs, snapshot.PeerAuthentications.Ref(p))
		}
	}
	return refs
}
