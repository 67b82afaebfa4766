package rules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const bothAgents = "DaemonSet istio-system/istio-cni-node, DaemonSet istio-system/ztunnel"

var _ = cases("cni-not-ready",
	fires("one node", blocker, "DaemonSet istio-system/istio-cni-node", ambient("1.31.0"), func(b builder) {
		pods := snapshot.Pods.In(b.Snapshot())
		agent := pods[slices.IndexFunc(pods, func(pod *corev1.Pod) bool {
			return pod.Labels["k8s-app"] == "istio-cni-node"
		})]
		meshtest.Edit(b, snapshot.Pods, system, agent.Name, func(pod *corev1.Pod) { pod.Status.Conditions = nil })
	}),
	misses("ready", ambient("1.31.0")),
)

var _ = cases("node-agent-skew",
	fires("ambient", blocker, bothAgents, ambient("1.30.3")),
	fires("nothing enrolled", warning, bothAgents, func(b builder) { b.NodeAgents(oldRev, "1.30.3") }),
	fires("no version", warning, bothAgents, ambient("latest")).saying("no version"),
	misses("one minor", ambient("1.31.0")),
)
