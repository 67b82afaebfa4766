package v124

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
)

var rules126 = []precheck.Rule{
	{
		ID: "ztunnel-name-reverted", Minor: 26, Severity: api.SeverityBlocker, Candidate: true,
		Source: precheck.UpgradeNotes(26),
		Summary: "This DaemonSet is named after its Helm release. Unless the release sets resourceName, " +
			"the upgrade replaces it with one called ztunnel and interrupts ambient traffic.",
		Fix: "Set resourceName in the ztunnel release, and trustedZtunnelName in istiod's values, " +
			"to the DaemonSet's name.",
		Match: func(c *precheck.Check) {
			ztunnelRenamed(c, func(name, release string) bool { return name == release })
		},
	},
	{
		ID: "tracing-providers-ending", Minor: 26, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(26),
		Summary: "The mesh config has a lightstep or opencensus provider, and Istio is dropping both.",
		Fix:     "Replace it with an opentelemetry provider.",
		Match: func(c *precheck.Check) {
			config := c.Planned().MeshConfig()
			if len(config.Find("extensionProviders.lightstep"))+len(config.Find("extensionProviders.opencensus")) > 0 {
				c.Found(config.Ref)
			}
		},
	},
	{
		ID: "cni-no-host-network", Minor: 26, Severity: api.SeverityNote, Source: precheck.ChangeNotes(26),
		OptOut: precheck.OptOut{Compat: 25},
		Summary: "The CNI agent moves from the host's network to the pod network, where network policies apply to it " +
			"and it has an address of its own.",
		Fix: "If it must stay, set ambient.shareHostNetworkNamespace=true in the CNI chart.",
		Match: func(c *precheck.Check) {
			agent := c.CNI()
			if agent != nil && agent.Template.Spec.HostNetwork &&
				!c.OverlaySets("cni.ambient.shareHostNetworkNamespace", true) {
				c.Found(agent.Ref)
			}
		},
	},
	{
		ID: "accept-per-socket-event", Minor: 26, Severity: api.SeverityNote, Advisory: true,
		Source:  precheck.ChangeNotes(26),
		Summary: "Listeners take one new connection each time their socket wakes, instead of all that wait.",
		Fix:     "If bursts of connections get slower, set MAX_CONNECTIONS_PER_SOCKET_EVENT_LOOP=0 on istiod.",
	},
}
