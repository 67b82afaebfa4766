package xds

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	extensions "istio.io/api/extensions/v1alpha1"
	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const startAPod = "start one pod of it, and try again"

// missesServices says, for each side, whether it answered as if no Service selected a workload that has no pod. An
// istiod without release.ServicesOfPodlessProxy does so or not by what its last push was, and a build's version can
// mislead. So the answer decides.
func missesServices(
	m *mesh.Mesh, w *mesh.Workload, podLabels labels.Set, versions [2]release.Version, configs [2]*envoy.Config,
) (missed [2]bool) {
	if w.CurrentPod() != nil {
		return missed
	}
	ports := servicePorts(m, w.Ref.Namespace, podLabels)
	if len(ports) == 0 {
		return missed
	}
	serves := func(config *envoy.Config) bool {
		return listens(mesh.RoleKubeGateway, config) || config.HasCluster("inbound-vip|")
	}
	for side, config := range configs {
		switch {
		case !w.IsGateway():
			missed[side] = !config.HasCluster("inbound|")
		case (w.Role == mesh.RoleKubeGateway || w.Role == mesh.RoleWaypoint) && !serves(config):
			// These are found by their Service, but may also have nothing to serve.
			missed[side] = serves(configs[1-side]) || !versions[side].Has(release.ServicesOfPodlessProxy)
		default:
			missed[side] = listensOnServicePort(config, ports)
		}
	}
	return missed
}

// servicePorts returns the ports that Services give a pod, less those that a proxy does not carry.
func servicePorts(m *mesh.Mesh, namespace string, podLabels labels.Set) (ports []corev1.ServicePort) {
	for _, service := range snapshot.Services.In(m.Snapshot) {
		if service.Namespace == namespace && len(service.Spec.Selector) > 0 &&
			labels.ValidatedSetSelector(service.Spec.Selector).Matches(podLabels) {
			ports = append(ports, service.Spec.Ports...)
		}
	}
	return slices.DeleteFunc(ports, func(p corev1.ServicePort) bool { return p.Protocol == corev1.ProtocolUDP })
}

// listensOnServicePort finds a gateway's listener that istiod would have moved to a target port, had it known of one.
func listensOnServicePort(config *envoy.Config, ports []corev1.ServicePort) bool {
	return slices.ContainsFunc(ports, func(port corev1.ServicePort) bool {
		isTarget := func(p corev1.ServicePort) bool { return p.TargetPort.IntVal == port.Port }
		binds := func(r *envoy.Resource) bool { return strings.HasSuffix(r.Name, "_"+strconv.Itoa(int(port.Port))) }
		return !slices.ContainsFunc(ports, isTarget) && slices.ContainsFunc(config.Of(envoy.Listener), binds)
	})
}

// portsUnseen is what to say of a sidecar whose inbound ports were left out. A gate only stops for that if some config
// tells those ports apart; all other config also shows on the chains for the remaining ports, which were compared.
func (p *previewer) portsUnseen(w *mesh.Workload, podLabels labels.Set, revision string) error {
	reason := "it has no pod, so revision " + revision + " left out the inbound ports of its Services"
	config, _ := p.Old.Config() // Without one, the root namespace is Istio's.
	namespaces := []string{w.Ref.Namespace, config.RootNamespace(p.Mesh.IstioNamespace)}
	switch object := configByPort(p.Mesh.Snapshot, namespaces, podLabels); {
	case object != api.Object{}:
		return &Error{reason + ", on which " + object.String() + " may act; the rest was compared", startAPod}
	case p.Gate:
		return nil
	default:
		return &Error{reason + "; the rest was compared", startAPod}
	}
}

// configByPort returns an object that may treat one inbound port of a pod unlike the others, or a kind that is unseen.
func configByPort(s *snapshot.Snapshot, namespaces []string, podLabels labels.Set) api.Object {
	reaches := func(namespace string, selector map[string]string) bool {
		return slices.Contains(namespaces, namespace) && labels.ValidatedSetSelector(selector).Matches(podLabels)
	}
	hasPorts := func(match *extensions.TrafficSelector) bool { return len(match.GetPorts()) > 0 }
	return cmp.Or(
		first(s, snapshot.EnvoyFilters, func(f *snapshot.EnvoyFilter) bool {
			return reaches(f.Namespace, f.Spec.GetWorkloadSelector().GetLabels()) &&
				slices.ContainsFunc(f.Spec.GetConfigPatches(), patchesByPort)
		}),
		first(s, snapshot.PeerAuthentications, func(a *snapshot.PeerAuthentication) bool {
			return reaches(a.Namespace, a.Spec.GetSelector().GetMatchLabels()) && len(a.Spec.GetPortLevelMtls()) > 0
		}),
		first(s, snapshot.Sidecars, func(c *snapshot.Sidecar) bool {
			return reaches(c.Namespace, c.Spec.GetWorkloadSelector().GetLabels()) &&
				(len(c.Spec.GetIngress()) > 0 || c.Spec.GetInboundConnectionPool() != nil)
		}),
		first(s, snapshot.WasmPlugins, func(w *snapshot.WasmPlugin) bool {
			return reaches(w.Namespace, w.Spec.GetSelector().GetMatchLabels()) &&
				slices.ContainsFunc(w.Spec.GetMatch(), func(m *extensions.WasmPlugin_TrafficSelector) bool {
					return len(m.GetPorts()) > 0
				})
		}),
		first(s, snapshot.TrafficExtensions, func(e *snapshot.TrafficExtension) bool {
			return reaches(e.Namespace, e.Spec.GetSelector().GetMatchLabels()) &&
				slices.ContainsFunc(e.Spec.GetMatch(), hasPorts)
		}),
	)
}

func first[T metav1.Object](s *snapshot.Snapshot, kind snapshot.Kind[T], fits func(T) bool) api.Object {
	if s.Unseen(kind.Resource) != "" {
		return api.Object{Kind: kind.Kind, Name: "(not readable)"}
	}
	all := kind.In(s)
	if i := slices.IndexFunc(all, fits); i >= 0 {
		return kind.Ref(all[i])
	}
	return api.Object{}
}

func patchesByPort(patch *networking.EnvoyFilter_EnvoyConfigObjectPatch) bool {
	match := patch.GetMatch()
	if context := match.GetContext(); context != networking.EnvoyFilter_ANY &&
		context != networking.EnvoyFilter_SIDECAR_INBOUND {
		return false
	}
	listener := match.GetListener()
	return match.GetCluster() != nil || match.GetRouteConfiguration() != nil || listener.GetPortNumber() != 0 ||
		listener.GetFilterChain().GetDestinationPort() != 0 || listener.GetFilterChain().GetName() != "" ||
		patch.GetApplyTo() == networking.EnvoyFilter_LISTENER_FILTER
}
