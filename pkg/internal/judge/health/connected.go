package health

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Fault is what the gate connected holds against a proxy.
type Fault int

// The faults. Waiting can mend all but Rejected.
const (
	noFault Fault = iota
	Disconnected
	Behind
	Rejected
)

// Faults gives each member the fault that the gate connected reports for it: that of its first troubled pod.
func Faults(gate step.Gate, evidence step.Evidence) map[api.Object]Fault {
	w, faults := newWave(gate, evidence), map[api.Object]Fault{}
	for _, member := range w.present {
		for _, pod := range w.Workloads[member.Object].Serving(w.Revision) {
			if fault, _, _ := w.trouble(member, pod); fault != noFault {
				faults[member.Object] = fault
				break
			}
		}
	}
	return faults
}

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
			if fault, trouble, fix := w.trouble(member, pod); fault != noFault {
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

func (w wave) trouble(member step.Member, pod *corev1.Pod) (fault Fault, trouble, fix string) {
	fix = fmt.Sprintf("see what changes for it: kubectl meshupgrade proxy-diff %s/%s -n %s -o wide",
		member.Kind, member.Name, member.Namespace)
	switch connection, found := w.Connections[pod.Name+"."+pod.Namespace]; {
	case !found:
		trouble = "is not connected to " + mesh.Suffixed("istiod", w.Revision)
		if address, set := mesh.DiscoveryAddress(pod); set {
			trouble += "; its " + address.String()
		}
		return Disconnected, trouble, "if it calls another istiod, take discoveryAddress out of its " +
			"proxy.istio.io/config annotation or the mesh config; otherwise look at its proxy's log"
	case member.Rejecting:
		return noFault, "", ""
	case connection.Trouble == "" && connection.RejectedClusters && !member.RejectedClusters:
		return Rejected, "rejected its Cluster config, as Envoy's cluster_manager.cds.update_rejected shows",
			"its log says why; only a restart clears the counter. To " + fix
	case connection.Trouble == "":
		return noFault, "", ""
	case connection.Rejected:
		return Rejected, connection.Trouble, fix
	default:
		return Behind, connection.Trouble, fix
	}
}
