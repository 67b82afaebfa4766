package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/helm"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// nodeAgents returns istio-cni before ztunnel, the order in which they are upgraded.
func (p *planner) nodeAgents() []*mesh.Workload {
	var cni, ztunnel []*mesh.Workload
	for _, w := range p.Mesh.Workloads {
		switch {
		case w.Object == nil:
		case w.IsCNI():
			cni = append(cni, w)
		case w.IsZtunnel():
			ztunnel = append(ztunnel, w)
		}
	}
	return slices.Concat(cni, ztunnel)
}

// proxyRevision is what a workload's pods show once it belongs to a revision. Those of istio-cni show none.
func proxyRevision(w *mesh.Workload, revision string) string {
	if w.IsCNI() {
		return ""
	}
	return revision
}

// agentTrails reports whether a node agent is older than the target, or still tied to the old revision.
func (p *planner) agentTrails(w *mesh.Workload) bool {
	version := release.OfImage(w.Template.Spec.Containers[0].Image)
	return version.Known() && version.Compare(p.Mesh.Revision(p.to).Version) < 0 || w.Runs(p.from) ||
		p.installedWith(workloadRef(w)) == p.from
}

func (p *planner) upgradeNodeAgent(stage *step.Stage, w *mesh.Workload, rendered []*unstructured.Unstructured) {
	switch {
	case w.IsZtunnel() && !p.version(p.to).Has(release.ZtunnelCallsRevision):
		p.leave(w.Ref, "the ztunnel chart of Istio "+p.Record.To+" knows no revisions",
			"upgrade it yourself, with XDS_ADDRESS and CA_ADDRESS in its env set to the istiod of "+p.to)
		return
	case w.IsZtunnel():
		p.note("Upgrading ztunnel cuts connections: on each node in turn the old pod drains for about 30 s, " +
			"and whatever ambient connection " +
			"is still open then is reset. To avoid that, drain the nodes and upgrade it yourself.")
	default:
		p.note("While istio-cni restarts on a node, new pods wait there. " +
			"Running pods and their connections are not affected.")
	}
	switch chart := p.chartMove(w, p.to); {
	case chart != nil:
		p.move(stage, w, step.Move{Revision: proxyRevision(w, p.to), Helm: chart}, helm.Describe(chart, p.Record.To))
	case p.Record.Recovered && component.LosesHostPath(w, rendered):
		p.leave(w.Ref, "the recovered settings would take a folder of the node away from it",
			"run promote --node-agents again with -f and the overlay that installed it")
	case p.installedWith(workloadRef(w)) != "":
		p.upgradeComponent(stage, w, rendered)
	case p.awaitsGate(w, p.to):
		p.move(stage, w, step.Move{Revision: proxyRevision(w, p.to)}, "it had begun to move to "+p.to)
	case p.agentTrails(w) && p.gitOwner(workloadRef(w)) != "":
		p.leave(w.Ref, p.gitOwner(workloadRef(w))+" owns this node agent",
			"commit its chart version "+p.Record.To+", istio-cni's first, and for ztunnel also revision: "+p.to)
	case p.agentTrails(w):
		p.leave(w.Ref, "neither istioctl nor a Helm release that can be read installed this node agent",
			"upgrade it with the tool that did")
	}
}

func (p *planner) returnNodeAgent(stage *step.Stage, w *mesh.Workload, saved []*unstructured.Unstructured) {
	if chart := p.chartMove(w, p.from); chart != nil {
		p.move(stage, w, step.Move{Revision: proxyRevision(w, p.from), Helm: chart},
			helm.Describe(chart, p.Record.From))
	} else if p.installedWith(workloadRef(w)) != "" {
		p.restoreComponent(stage, w, saved)
	}
}
