package v116

import (
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	"k8s.io/apimachinery/pkg/labels"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const news120 = "https://istio.io/latest/news/releases/1.20.x/announcing-1.20/"

var rules120 = []precheck.Rule{
	{
		ID: "filter-order", Minor: 20, Severity: api.SeverityWarning, Candidate: true,
		Source: news120 + "upgrade-notes/",
		Summary: "These insert a network filter into inbound or gateway TCP chains, whose built-in filters change " +
			"order. It may end up on the other side of authentication or stats.",
		Fix: "Compare the listeners with proxy-diff before you move workloads.",
		Match: func(c *precheck.Check) {
			precheck.EachPatch(insertsIntoReorderedChain)(c)
			customAuthzOnTCPGateways(c)
		},
	},
	{
		ID: "sidecar-startup-probe", Minor: 20, Severity: api.SeverityWarning, Candidate: true,
		Source: news120 + "upgrade-notes/",
		Summary: "These tune the sidecar's readiness probe, but a new startup probe now runs first and restarts a " +
			"sidecar that is not up in 10 minutes.",
		Fix: "Drop tuning that was only there for slow starts. To allow more time, raise " +
			"global.proxy.startupProbe.failureThreshold.",
		Match: sidecarStartupProbe,
	},
	{
		ID: "custom-network-filters-gone", Minor: 20, Severity: api.SeverityBlocker, Source: news120 + "change-notes/",
		Summary: "These use forward_downstream_sni, tcp_cluster_rewrite or sni_verifier, none of which the new " +
			"proxy contains.",
		Fix: "Remove those patches, or do their work in a Wasm plugin.",
		Match: func(c *precheck.Check) {
			for _, filter := range c.UserFilters() {
				if precheck.Mentions(filter, "forward_downstream_sni", "tcp_cluster_rewrite", "sni_verifier") {
					c.Found(snapshot.EnvoyFilters.Ref(filter))
				}
			}
		},
	},
	{
		ID: "destinationrule-inheritance", Minor: 20, Severity: api.SeverityBlocker, Source: news120 + "change-notes/",
		Explains: []string{"PILOT_ENABLE_DESTINATION_RULE_INHERITANCE"},
		Summary: "These have no host and only pass their settings, TLS included, on to other DestinationRules. " +
			"The new istiod does not do that.",
		Fix: "Copy the settings into each rule that needs them, then delete these.",
		Match: precheck.Each(snapshot.DestinationRules, func(c *precheck.Check, rule *snapshot.DestinationRule) bool {
			if rule.Spec.GetHost() != "" {
				return false
			}
			_, inherited := c.Running().IstiodFlag("PILOT_ENABLE_DESTINATION_RULE_INHERITANCE", true)
			return inherited
		}),
	},
}

func insertsIntoReorderedChain(p *precheck.Patch) bool {
	if p.GetApplyTo() != networking.EnvoyFilter_NETWORK_FILTER || !insertsFilter(p) ||
		p.GetMatch().GetContext() == networking.EnvoyFilter_SIDECAR_OUTBOUND {
		return false
	}
	// A filter placed beside the HTTP connection manager is in no TCP chain.
	// INSERT_FIRST ignores the filter that the match names.
	anchor := p.GetMatch().GetListener().GetFilterChain().GetFilter().GetName()
	return p.GetPatch().GetOperation() == networking.EnvoyFilter_Patch_INSERT_FIRST ||
		!strings.HasSuffix(anchor, ".http_connection_manager")
}

func customAuthzOnTCPGateways(c *precheck.Check) {
	for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
		if policy.Spec.GetAction() != security.AuthorizationPolicy_CUSTOM {
			continue
		}
		selected := c.Selected(policy.Namespace, policy.Spec.GetSelector().GetMatchLabels())
		proxiesTCP := func(w *mesh.Workload) bool { return w.IsGateway() && gatewayProxiesTCP(c, w) }
		if slices.ContainsFunc(selected, proxiesTCP) {
			c.Report(precheck.Hit{Objects: []api.Object{snapshot.AuthorizationPolicies.Ref(policy)},
				Summary: "On a gateway's TCP ports these CUSTOM policies now run before authentication, " +
					"and stats are taken after authorization.",
				Fix: "Test the external authorizer, and the TCP metrics of denied connections, on a canary gateway."})
		}
	}
}

// gatewayProxiesTCP reports whether a gateway has a port on which it does not read HTTP.
func gatewayProxiesTCP(c *precheck.Check, w *mesh.Workload) bool {
	for _, g := range c.KubeGateways() {
		if g.Workload == w && slices.ContainsFunc(g.Spec.Listeners, func(l gatewayv1.Listener) bool {
			return l.Protocol == gatewayv1.TCPProtocolType || l.Protocol == gatewayv1.TLSProtocolType
		}) {
			return true
		}
	}
	return slices.ContainsFunc(snapshot.IstioGateways.In(c.Snapshot), func(g *snapshot.IstioGateway) bool {
		return labels.ValidatedSetSelector(g.Spec.GetSelector()).Matches(labels.Set(w.Template.Labels)) &&
			slices.ContainsFunc(g.Spec.GetServers(), isTCPServer)
	})
}

func isTCPServer(server *networking.Server) bool {
	switch strings.ToUpper(server.GetPort().GetProtocol()) {
	case "HTTP", "HTTP2", "HTTP_PROXY", "GRPC", "GRPC-WEB":
		return false
	case "HTTPS":
		mode := server.GetTls().GetMode()
		return mode == networking.ServerTLSSettings_PASSTHROUGH || mode == networking.ServerTLSSettings_AUTO_PASSTHROUGH
	}
	return true
}

// sidecarReadiness lists the probe's settings, with the charts' defaults before 1.20 and from then on.
var sidecarReadiness = []struct{ annotation, value, before, after string }{
	{"readiness.status.sidecar.istio.io/initialDelaySeconds", "global.proxy.readinessInitialDelaySeconds", "1", "0"},
	{"readiness.status.sidecar.istio.io/periodSeconds", "global.proxy.readinessPeriodSeconds", "2", "15"},
	{"readiness.status.sidecar.istio.io/failureThreshold", "global.proxy.readinessFailureThreshold", "30", "4"},
}

func sidecarStartupProbe(c *precheck.Check) {
	// The gateway template gets no startup probe, and status port 0 turns off all of a sidecar's probes.
	sidecars := slices.DeleteFunc(c.Meshed(), func(w *mesh.Workload) bool {
		proxy := liveProxy(w)
		return w.IsGateway() || w.Template.Annotations["status.sidecar.istio.io/port"] == "0" ||
			proxy != nil && proxy.StartupProbe != nil
	})
	if len(sidecars) == 0 {
		return
	}
	planned := c.Planned()
	if enabled, _ := planned.Value("global.proxy.startupProbe.enabled"); enabled.Is(false) {
		if period, set := planned.Value("global.proxy.readinessPeriodSeconds"); !set || period.Value == "15" {
			c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{enabled.Ref},
				Summary: "The startup probe is off, but readiness is now checked only every 15 seconds, " +
					"so pods take longer to become ready.",
				Fix: "Under global.proxy, also set readinessInitialDelaySeconds: 1, readinessPeriodSeconds: 2 and " +
					"readinessFailureThreshold: 30."})
		}
		return
	}
	for _, probe := range sidecarReadiness {
		setting, set := planned.Value(probe.value)
		if set && setting.Value != probe.before && setting.Value != probe.after {
			c.Found(setting.Ref)
		}
	}
	for _, w := range sidecars {
		tuned := false
		for _, probe := range sidecarReadiness {
			tuned = tuned || w.Template.Annotations[probe.annotation] != ""
		}
		if tuned {
			c.Found(w.Ref)
			continue
		}
		c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{w.Ref},
			Summary: "These sidecars get a startup probe, which restarts one that is not up in 10 minutes. " +
				"After that, readiness is checked every 15 seconds, not every 2.",
			Fix: "Nothing, unless sidecars can take that long: then raise global.proxy.startupProbe.failureThreshold."})
	}
}
