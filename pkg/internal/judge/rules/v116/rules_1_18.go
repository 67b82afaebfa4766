package v116

import (
	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const news118 = "https://istio.io/latest/news/releases/1.18.x/announcing-1.18/"

var rules118 = []precheck.Rule{
	{
		ID: "proxy-concurrency", Minor: 18, Severity: api.SeverityWarning, Source: news118 + "upgrade-notes/",
		Summary: "These gateways go from one worker thread for each core of the node to as many as their CPU limit, " +
			"which can cut throughput.",
		Fix:   "Set concurrency in their proxy config (0 uses every core), or change the limit.",
		Match: proxyConcurrency,
	},
	{
		ID: "managed-gateway-rendered", Minor: 18, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: news118 + "upgrade-notes/",
		Summary: "An installed istiod is too old to hand these gateways over, so it and the new one would keep " +
			"overwriting their Deployments.",
		Fix:   "First patch that control plane to at least 1.16.5, or 1.17.3 if it runs 1.17.",
		Match: managedGatewayRendered,
	},
	{
		ID: "gwapi-referencegrant-beta", Minor: 18, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  news118 + "change-notes/",
		Summary: "The new istiod asks for ReferenceGrants as v1beta1, which their CRD does not serve.",
		Fix: "First install Gateway API 0.6.0 or later. Choose a release that still serves v1alpha2, " +
			"which the running istiod reads.",
		Match: needsV1beta1("referencegrants"),
	},
	{
		ID: "gwapi-alpha-off", Minor: 18, Severity: api.SeverityBlocker, Source: news118 + "change-notes/",
		Summary: "The new istiod skips alpha kinds of the Gateway API unless told otherwise, " +
			"so these routes stop carrying traffic.",
		Fix: "Set " + precheck.AlphaGatewayAPI + "=true on the new istiod.",
		Match: func(c *precheck.Check) {
			for _, kind := range []snapshot.Kind[*snapshot.Route]{snapshot.TCPRoutes, snapshot.TLSRoutes} {
				for _, route := range c.Attached(kind) {
					if _, on := c.Planned().IstiodFlag(precheck.AlphaGatewayAPI, true); !on {
						c.Found(kind.Ref(route))
					}
				}
			}
		},
	},
	{
		ID: "gateway-proxyconfig-selector", Minor: 18, Severity: api.SeverityWarning, Source: news118 + "change-notes/",
		Summary: "These proxy settings no longer reach the pods of a Gateway API gateway.",
		Fix:     "Put them in a ProxyConfig that selects on istio.io/gateway-name alone.",
		Match:   gatewayProxyConfigSelector,
	},
	{
		ID: "gwapi-old-conditions", Minor: 18, Severity: api.SeverityNote, Advisory: true,
		Source: news118 + "change-notes/",
		Summary: "Scripts that wait for a Gateway to be Ready, Scheduled or Detached will time out, " +
			"because those conditions are gone.",
		Fix: "Have them wait for Accepted or Programmed.",
		Match: func(c *precheck.Check) {
			for _, g := range c.KubeGateways() {
				c.Found(g.Ref())
			}
		},
	},
	{
		ID: "mesh-certificates", Minor: 18, Severity: api.SeverityBlocker, Source: news118 + "change-notes/",
		Explains: []string{"certificates"},
		Summary:  "The new istiod neither issues nor renews what the mesh config lists under certificates.",
		Fix:      "Get those certificates from another issuer, such as cert-manager, and only then remove the key.",
		Match: func(c *precheck.Check) {
			for _, config := range []precheck.Document{c.Running().MeshConfig(), c.Planned().MeshConfig()} {
				if len(config.Find("certificates")) > 0 {
					c.Found(config.Ref)
				}
			}
		},
	},
	{
		ID: "empty-prefix-header-match", Minor: 18, Severity: api.SeverityWarning, Source: news118 + "change-notes/",
		Backports: []string{"1.16.5", "1.17.3"},
		Summary:   "These match a header on an empty prefix, so validation will reject the next change to them.",
		Fix:       "To test that the header is there, write {} in place of the prefix.",
		Match:     precheck.Each(snapshot.VirtualServices, matchesEmptyHeaderPrefix),
	},
	{
		ID: "cni-taint-controller", Minor: 18, Severity: api.SeverityWarning, Source: news118 + "change-notes/",
		Summary: "The CNI chart has no taint controller any more, so pods can be scheduled on a node whose agent " +
			"is not ready.",
		Fix:   "Remove cni.taint, and keep cni.repair enabled.",
		Match: cniTaintController,
	},
}

func proxyConcurrency(c *precheck.Check) {
	planned := c.Planned()
	if _, set := planned.MeshConfig().Text("defaultConfig.concurrency"); set {
		return
	}
	chosen := map[api.Object]bool{}
	for _, config := range planned.ProxyConfigs() {
		_, chosen[config.Ref] = config.Text("concurrency")
	}
	for _, config := range snapshot.ProxyConfigs.In(c.Snapshot) {
		if config.Spec.GetConcurrency() != nil {
			for _, w := range c.Selected(config.Namespace, config.Spec.GetSelector().GetMatchLabels()) {
				chosen[w.Ref] = true
			}
		}
	}
	for _, w := range c.Meshed() {
		proxy := liveProxy(w)
		if proxy == nil || chosen[w.Ref] {
			continue
		}
		// Value rounds up, as the proxy does. Sidecars had two threads, which is also what the default limit gives.
		switch cores := proxy.Resources.Limits.Cpu().Value(); {
		case w.IsGateway() && cores > 0:
			c.Found(w.Ref)
		case !w.IsGateway() && cores > 0 && cores != 2:
			c.Report(precheck.Hit{Objects: []api.Object{w.Ref},
				Summary: "These sidecars go from two worker threads to as many as their CPU limit, " +
					"which changes their throughput and memory use.",
				Fix: "To keep two, set concurrency: 2 in their proxy config."})
		case !w.IsGateway() && cores == 0 && !proxy.Resources.Requests.Cpu().IsZero():
			c.Report(precheck.Hit{Objects: []api.Object{w.Ref},
				Summary: "These sidecars request CPU but have no limit, so they go from two worker threads to one " +
					"for each core of the node.",
				Fix: "To keep two, set concurrency: 2 in their proxy config."})
		}
	}
}

// liveProxy returns a workload's proxy as the injector made it, else as its template has it, or nil.
func liveProxy(w *mesh.Workload) *corev1.Container {
	for _, pod := range w.Pods {
		if proxy := mesh.Proxy(&pod.Spec); proxy != nil {
			return proxy
		}
	}
	return mesh.Proxy(&w.Template.Spec)
}

func managedGatewayRendered(c *precheck.Check) {
	var gateways, tooOld []api.Object
	for _, g := range c.KubeGateways() {
		if precheck.IsManaged(g) {
			gateways = append(gateways, g.Ref())
		}
	}
	if len(gateways) == 0 {
		return
	}
	running := c.From()
	for _, revision := range c.MeshAsRead().Revisions {
		v := revision.Version
		if revision == running {
			v = c.FromVersion
		}
		if !v.Has(release.GatewayControllerVersion) {
			tooOld = append(tooOld, revision.Ref())
		}
	}
	if len(tooOld) > 0 {
		c.Found(append(tooOld, gateways...)...)
		return
	}
	c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: gateways,
		Summary: "These gateways roll the moment a new istiod takes them over, and have no clean rollback: it marks " +
			"them as its own, and the old istiod never takes a marked Gateway back.",
		Fix: "Give them enough replicas to roll without an outage. After a rollback, remove the annotation " +
			"gateway.istio.io/controller-version from each, and check that its pods are replaced."})
}

func gatewayProxyConfigSelector(c *precheck.Check) {
	configs := snapshot.ProxyConfigs.In(c.Snapshot)
	for _, g := range c.KubeGateways() {
		if !precheck.IsManaged(g) {
			continue
		}
		if g.Annotations["proxy.istio.io/config"] != "" {
			c.Found(g.Ref())
		}
		if g.Workload == nil {
			continue
		}
		for _, config := range configs {
			selector := labels.ValidatedSetSelector(config.Spec.GetSelector().GetMatchLabels())
			if config.Namespace == g.Namespace && selector.Matches(labels.Set(g.Workload.Template.Labels)) &&
				!selector.Matches(labels.Set{"istio.io/gateway-name": g.Name}) {
				c.Found(snapshot.ProxyConfigs.Ref(config))
			}
		}
	}
}

func matchesEmptyHeaderPrefix(_ *precheck.Check, service *snapshot.VirtualService) bool {
	for _, route := range service.Spec.GetHttp() {
		for _, match := range route.GetMatch() {
			for _, header := range match.GetHeaders() {
				if prefix, ok := header.GetMatchType().(*networking.StringMatch_Prefix); ok && prefix.Prefix == "" {
					return true
				}
			}
		}
	}
	return false
}

// cniTaintController looks for the controller itself, since a cluster of this age does not keep the CNI's values.
func cniTaintController(c *precheck.Check) {
	if agent := c.CNI(); agent != nil && mesh.Container(agent.Template.Spec.Containers, "taint-controller") != nil {
		c.Found(agent.Ref)
	}
	if c.Overlay != nil {
		if setting, _ := c.Planned().Value("cni.taint.enabled"); setting.Is(true) {
			c.Found(setting.Ref)
		}
	}
}
