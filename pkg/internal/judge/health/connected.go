package health

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// connected wants every proxy connected to the new istiod, with no config rejected.
func (w wave) connected() api.GateCheck {
	if w.Connections == nil {
		return api.GateCheck{Result: api.GateUnknown, Summary: "istiod was not asked about its proxies"}
	}
	var problems []api.Problem
	proxies, uncounted, passed := 0, 0, "proxies are connected, and have accepted their config"
	for _, member := range w.present {
		for _, pod := range w.Workloads[member.Object].Serving(w.Revision) {
			if proxies++; w.Connections[pod.Name+"."+pod.Namespace].Uncounted {
				uncounted++
			}
			if trouble, fix := w.trouble(member, pod); trouble != "" {
				problems = append(problems, api.Problem{
					Object: member.Object, Reason: "the proxy of pod " + pod.Name + " " + trouble, Fix: fix,
				})
				break
			}
		}
	}
	if proxies == 0 {
		return inconclusive("no proxy is ready on " + w.Revision)
	}
	if slices.ContainsFunc(w.present, func(m step.Member) bool { return m.Rejecting || m.RejectedClusters }) {
		passed += ", apart from some that rejected it before the move too"
	}
	if uncounted > 0 {
		passed += fmt.Sprintf("; for %d that is istiod's word alone, as their counters could not be read", uncounted)
	}
	return verdict(problems, "proxies rejected their config, or are not connected", passed)
}

func (w wave) trouble(member step.Member, pod *corev1.Pod) (trouble, fix string) {
	fix = fmt.Sprintf("see what changes for it: kubectl meshupgrade proxy-diff %s/%s -n %s -o wide",
		member.Kind, member.Name, member.Namespace)
	switch connection, found := w.Connections[pod.Name+"."+pod.Namespace]; {
	case !found:
		trouble = "is not connected to " + mesh.Suffixed("istiod", w.Revision)
		if address, set := mesh.DiscoveryAddress(pod); set {
			trouble += "; its " + address.String()
		}
		return trouble, "if it calls another istiod, take discoveryAddress out of its proxy.istio.io/config " +
			"annotation or the mesh config; otherwise look at its proxy's log"
	case member.Rejecting:
		return "", ""
	case connection.Trouble == "" && connection.RejectedClusters && !member.RejectedClusters:
		return "rejected its Cluster config, as Envoy's cluster_manager.cds.update_rejected shows",
			"its log says why; only a restart clears the counter. To " + fix
	default:
		return connection.Trouble, fix
	}
}
