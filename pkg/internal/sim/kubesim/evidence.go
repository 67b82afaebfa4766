package kubesim

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// FailingScript is a gate command that fails. Any other succeeds.
const FailingScript = "false"

// RiskyChange is the id of the change that a preview finds for a Risky workload.
const RiskyChange = "0badc0de"

func (c *Cluster) count(counts step.Counts, workload api.Object, revision string) {
	counts.Add(workload, "destination", "200", "", 500)
	counts.Add(workload, "destination", cmp.Or(c.Trouble(workload, revision).Failing, "200"), "", 500)
}

// watch looks at the members before and after a soak of one tick.
func (c *Cluster) watch(gate step.Gate) step.Evidence {
	evidence := step.Evidence{
		Workloads: map[api.Object]*mesh.Workload{}, Incidents: map[api.Object]string{},
		Connections: map[string]step.Connection{}, Traffic: step.Counts{}, Alarms: map[string][]api.Problem{},
	}
	seen := health.Watch{}
	for _, member := range gate.Members {
		if w := c.Workload(member.Object); w != nil {
			seen.Incident(member, w, gate.Revision)
			c.crash(w)
		}
	}
	c.Tick()
	for _, member := range gate.Members {
		w := c.Workload(member.Object)
		if w == nil {
			continue
		}
		evidence.Workloads[w.Ref], evidence.Incidents[w.Ref] = w, seen.Incident(member, w, gate.Revision)
		for _, pod := range w.Serving(gate.Revision) {
			var connection step.Connection
			if c.Trouble(w.Ref, gate.Revision).RejectsConfig {
				connection = step.Connection{Trouble: "rejected its listeners", Rejected: true}
			}
			evidence.Connections[pod.Name+"."+pod.Namespace] = connection
			c.count(evidence.Traffic, w.Ref, gate.Revision)
		}
	}
	evidence.Alarms[step.GateQuery], evidence.Alarms[step.GateCommand] = nil, nil
	if gate.Gates.Command == FailingScript {
		evidence.Alarms[step.GateCommand] = []api.Problem{{Reason: "it exited with 1"}}
	}
	evidence.Unseen = map[string]api.Problem{c.Blind: {Reason: "nothing answers"}}
	if gate.Runs(step.GatePeers) {
		var err error
		if evidence.Views, err = c.views(); err != nil {
			evidence.Unseen[step.GatePeers] = api.Problem{Reason: err.Error()}
		}
	}
	if c.Blind == step.GateTraffic {
		evidence.Traffic = nil
	}
	if c.Blind == step.GateConnected || !gate.ReadyOnly && !c.Up(gate.Revision) {
		evidence.Connections, evidence.Unseen[step.GateConnected] = nil, api.Problem{Reason: "istiod does not answer"}
	}
	return evidence
}

func (c *Cluster) crash(w *mesh.Workload) {
	for _, pod := range w.Pods {
		if c.Trouble(w.Ref, mesh.RevisionOf(pod)).CrashLoops {
			pod = shallow(pod)
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", RestartCount: int32(c.clock)}}
			c.Put(snapshot.Pods.Resource, pod)
		}
	}
}

func (c *Cluster) preview(action step.Preview) step.Result {
	report := &api.ProxyDiffReport{From: action.From, To: action.To, Compared: len(action.Workloads)}
	for _, revision := range []string{action.From, action.To} {
		if action.Mesh != nil && !c.Host().Up(revision) {
			return resultOf(fmt.Errorf("the istiod of %s does not answer", revision))
		}
	}
	for _, workload := range action.Workloads {
		switch trouble := c.Trouble(workload, action.To); {
		case trouble.Unpreviewable:
			report.Unknown = append(report.Unknown, api.Problem{Object: workload, Reason: "istiod sent it nothing"})
		case trouble.Risky:
			report.Changes = append(report.Changes, api.ProxyChange{
				ID: RiskyChange, Risk: api.RiskHigh, Workloads: []api.Object{workload},
				Waived: slices.Contains(action.Waivers, "proxy-diff:"+RiskyChange),
			})
		}
	}
	return step.Result{Status: step.Done, Preview: report}
}
