package general

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

var nodeAgentRules = []precheck.Rule{
	{
		ID: "cni-not-ready", Severity: api.SeverityBlocker,
		Source:  "https://istio.io/latest/docs/ops/diagnostic-tools/cni/",
		Summary: "The CNI agent is not ready on every node, and a pod that restarts on such a node cannot start.",
		Fix:     "Get every pod of the DaemonSet ready first.",
		Match: func(c *precheck.Check) {
			if agent := c.CNI(); agent != nil && agent.ReadyPods() < agent.Replicas {
				c.Found(agent.Ref)
			}
		},
	},
	{
		ID: "node-agent-skew", Severity: api.SeverityBlocker,
		Source:  "https://istio.io/latest/docs/ambient/upgrade/helm/",
		Summary: "These node agents would trail the new control plane by more than the one minor that Istio supports.",
		Fix:     "Upgrade one minor at a time: the control plane, then istio-cni, then ztunnel.",
		Match:   nodeAgentSkew,
	},
}

func nodeAgentSkew(c *precheck.Check) {
	for _, w := range c.Workloads() {
		if !w.IsCNI() && !w.IsZtunnel() || len(w.Template.Spec.Containers) == 0 {
			continue
		}
		version := release.OfImage(w.Template.Spec.Containers[0].Image)
		// An agent that is updated node by node can run pods older than its template.
		for _, pod := range w.Pods {
			if len(pod.Spec.Containers) > 0 {
				running := release.OfImage(pod.Spec.Containers[0].Image)
				if running.Known() && (!version.Known() || running.Compare(version) < 0) {
					version = running
				}
			}
		}
		hit := precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{w.Ref}}
		switch {
		case !version.Known():
			hit.Candidate, hit.Summary = true, "The images of these node agents show no version. "+
				"They may trail the new control plane by one minor at most."
		case c.To.Minor-version.Minor > 1:
			hit.Summary = fmt.Sprintf("These node agents run 1.%d, and Istio 1.%d supports none older than 1.%d.",
				version.Minor, c.To.Minor, c.To.Minor-1)
			// In an ambient mesh they carry the traffic.
			if c.Ambient() != nil {
				hit.Severity = api.SeverityBlocker
			}
		default:
			continue
		}
		c.Report(hit)
	}
}
