package mesh

import (
	"cmp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// repoint offers no tag's Service, as istiod's certificate does not name those.
const repoint = "remove that setting, or point it at the revision that stays"

// istiodPorts are those of config, certificates and webhooks.
var istiodPorts = []int32{15010, 15012, 15017}

// Caller is an object that leads to a revision by its address, whatever labels and tags say.
type Caller struct {
	Object api.Object
	Address
	// Derived is set where a chart or an injector wrote the address, and writes another when the workload moves.
	Derived bool
	fix     string
}

// CallerResources returns the kinds in which a revision's users are looked for, beside those of the mesh.
func CallerResources() []*snapshot.Resource {
	kinds := []*snapshot.Resource{
		snapshot.WorkloadEntries.Resource, snapshot.WorkloadGroups.Resource, snapshot.ProxyConfigs.Resource,
		snapshot.VirtualServices.Resource, snapshot.ServiceEntries.Resource,
	}
	for _, kind := range snapshot.RouteKinds() {
		kinds = append(kinds, kind.Resource)
	}
	return kinds
}

// Callers lists the workloads, proxy settings and routes that name a revision's own Service, and do not end with it.
func (m *Mesh) Callers(revision string) (callers []Caller) {
	for _, w := range m.Workloads {
		if w.HasProxy() || w.IsZtunnel() {
			callers = append(callers, m.workloadCaller(w, revision)...)
		}
	}
	routes := m.OwnRoutes(revision)
	for _, kind := range append(CallerResources(), snapshot.Services.Resource) {
		// A served remote holds its primary's config, which is the primary's to answer for.
		if m.Primary != nil && slices.Contains(snapshot.IstioResources(), kind) {
			continue
		}
		for _, object := range m.Snapshot.Objects(kind) {
			if route, is := object.(*snapshot.VirtualService); is && slices.Contains(routes, route) {
				continue
			}
			// Config that only the revision reads ends with it.
			if kind != snapshot.Services.Resource && object.GetLabels()[RevisionLabel] == revision &&
				revision != Default {
				continue
			}
			if found := m.Naming(revision, object.GetNamespace(), addressesOf(object)); len(found) > 0 {
				callers = append(callers, Caller{Object: kind.Ref(object), Address: found[0]})
			}
		}
	}
	return append(callers, m.secondServices(revision)...)
}

// workloadCaller returns the first setting, if any, with which a workload names the revision.
func (m *Mesh) workloadCaller(w *Workload, revision string) []Caller {
	naming := func(addresses []Address) []Address { return m.Naming(revision, w.Ref.Namespace, addresses) }
	if found := naming(addressesAmong("annotation", w.Template.Annotations)); len(found) > 0 {
		// istiod copies a Gateway's annotations, and would put them back.
		for _, g := range m.Gateways {
			if g.Workload == w {
				return []Caller{{Object: g.Ref(), Address: found[0]}}
			}
		}
		return []Caller{{Object: w.Ref, Address: found[0]}}
	}
	if found := naming(proxyAddresses(&w.Template.Spec)); len(found) > 0 {
		pod := &corev1.Pod{ObjectMeta: w.Template.ObjectMeta, Spec: w.Template.Spec}
		derived := w.IsZtunnel() || Proxy(&pod.Spec).Image != "" && RevisionOf(pod) == revision
		return []Caller{{Object: w.Ref, Address: found[0], Derived: derived}}
	}
	for _, pod := range w.Pods {
		if pod.DeletionTimestamp != nil || RevisionOf(pod) == revision {
			continue
		}
		found := naming(append(addressesAmong("annotation", pod.Annotations), proxyAddresses(&pod.Spec)...))
		if len(found) > 0 {
			found[0].Setting = "pod " + pod.Name + "'s " + found[0].Setting
			return []Caller{{
				Object: w.Ref, Address: found[0], Derived: w.IsZtunnel(),
				fix: "restart it, once no setting gives it that address",
			}}
		}
	}
	return nil
}

// configuringRevisions lists the other control planes that give their proxies the revision's address.
func (m *Mesh) configuringRevisions(revision string) (callers []Caller) {
	add := func(configMap *corev1.ConfigMap, addresses []Address) {
		if found := m.Naming(revision, m.IstioNamespace, addresses); len(found) > 0 {
			callers = append(callers, Caller{Object: snapshot.ConfigMaps.Ref(configMap), Address: found[0]})
		}
	}
	for _, other := range m.Revisions {
		if other.Name != revision {
			meshConfig, values := other.StoredAddresses()
			add(other.MeshConfigMap, meshConfig)
			add(other.InjectorConfigMap, values)
		}
	}
	return callers
}

// secondServices lists the Services, other than its own and those of tags, that lead only to a revision's istiod.
func (m *Mesh) secondServices(revision string) (callers []Caller) {
	for _, service := range snapshot.Services.In(m.Snapshot) {
		if service.Namespace != m.IstioNamespace || len(service.Spec.Selector) == 0 || service.Labels[TagLabel] != "" ||
			service.Name == Suffixed("istiod", revision) || !slices.ContainsFunc(service.Spec.Ports, isIstiodPort) {
			continue
		}
		selector := labels.ValidatedSetSelector(service.Spec.Selector)
		selected := slices.DeleteFunc(slices.Clone(m.Revisions), func(r *Revision) bool {
			return r.Served || !selector.Matches(labels.Set(r.Deployment.Spec.Template.Labels))
		})
		// An istiod without a revision is told apart by istio: pilot.
		pinned := service.Spec.Selector[RevisionLabel] != "" || service.Spec.Selector["istio"] == "pilot"
		if len(selected) == 1 && selected[0].Name == revision && (pinned || len(m.Revisions) > 1) {
			callers = append(callers, Caller{
				Object: snapshot.Services.Ref(service), Address: Address{"selector", selector.String()},
				fix: "have it select the revision that stays, or delete it",
			})
		}
	}
	return callers
}

func isIstiodPort(port corev1.ServicePort) bool {
	return slices.Contains([]string{"grpc-xds", "tls-xds", "https-webhooks"}, port.TargetPort.StrVal) ||
		slices.Contains(istiodPorts, cmp.Or(port.TargetPort.IntVal, port.Port))
}

func addressesOf(object metav1.Object) (found []Address) {
	switch o := object.(type) {
	case *snapshot.ProxyConfig:
		return addressesAmong("variable", o.Spec.GetEnvironmentVariables())
	case *snapshot.WorkloadGroup:
		return addressesAmong("annotation", o.Spec.GetMetadata().GetAnnotations())
	case *snapshot.WorkloadEntry:
		return []Address{{"address", o.Spec.GetAddress()}}
	case *corev1.Service:
		return []Address{{"externalName", o.Spec.ExternalName}}
	case *snapshot.ServiceEntry:
		for _, endpoint := range o.Spec.GetEndpoints() {
			found = append(found, Address{"endpoint", endpoint.GetAddress()})
		}
	case *snapshot.VirtualService:
		for _, route := range o.Spec.GetHttp() {
			found = slices.Concat(found, destinations(route.GetRoute()), destinations(route.GetMirrors()),
				[]Address{{"mirror", route.GetMirror().GetHost()}})
		}
		for _, route := range o.Spec.GetTls() {
			found = append(found, destinations(route.GetRoute())...)
		}
		for _, route := range o.Spec.GetTcp() {
			found = append(found, destinations(route.GetRoute())...)
		}
	case *snapshot.Route:
		for _, rule := range o.Spec.Rules {
			for _, backend := range rule.BackendRefs {
				found = append(found, Address{"backend", backendHost(backend, o.Namespace)})
			}
		}
	}
	return found
}

func destinations[T interface {
	GetDestination() *networking.Destination
}](routes []T) (found []Address) {
	for _, route := range routes {
		found = append(found, Address{"destination", route.GetDestination().GetHost()})
	}
	return found
}

func backendHost(backend gatewayv1.BackendObjectReference, namespace string) string {
	switch ptr.Deref(backend.Kind, "Service") {
	case "Service", "ServiceImport":
		return string(backend.Name) + "." + cmp.Or(string(ptr.Deref(backend.Namespace, "")), namespace)
	case "Hostname":
		return string(backend.Name)
	}
	return ""
}
