package v116

import (
	"encoding/json"
	"net"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	news116         = "https://istio.io/latest/news/releases/1.16.x/announcing-1.16/"
	nativeStatsFlag = "TELEMETRY_USE_NATIVE_STATS"
)

var rules116 = []precheck.Rule{
	{
		ID: "gwapi-v1beta1", Minor: 16, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: news116 + "upgrade-notes/", Backports: []string{"1.14.5", "1.15.2"},
		Summary: "The new istiod asks for these Gateway API kinds as v1beta1, which their CRDs do not serve.",
		Fix: "First install Gateway API 0.5.0 or later. Choose a release that still serves v1alpha2, " +
			"which the running istiod reads.",
		Match: needsV1beta1("gatewayclasses", "gateways", "httproutes"),
	},
	{
		ID: "host-match-ignores-port", Minor: 16, Severity: api.SeverityNote, Candidate: true,
		Source:  news116 + "change-notes/",
		OptOut:  precheck.OptOut{Flag: "SIDECAR_IGNORE_PORT_IN_HOST_MATCH"},
		Summary: "These list a host with a port, but sidecars now choose routes by the Host header without its port.",
		Fix:     "Take the port out of hosts, and tell ports apart with match.port.",
		Match:   precheck.Each(snapshot.VirtualServices, routesSidecarsByHostPort),
	},
	{
		ID: "native-stats-opt-in", Minor: 16, Severity: api.SeverityNote, Candidate: true,
		Source:  news116 + "change-notes/",
		Summary: nativeStatsFlag + " switches to the native stats filter, and these may depend on the Wasm one.",
		Fix:     "Unset the flag until they use only Envoy's standard attributes.",
		Match: func(c *precheck.Check) {
			if _, on := c.Planned().IstiodFlag(nativeStatsFlag, true); on {
				dependsOnWasmStats(c)
			}
		},
	},
	{
		ID: "resource-scoping-opt-in", Minor: 16, Severity: api.SeverityNote, Source: news116 + "change-notes/",
		Summary: "With ENABLE_ENHANCED_RESOURCE_SCOPING, discoverySelectors also decide where istiod reads Istio " +
			"config and writes its root certificate.",
		Fix:   "Make the selectors cover every namespace with proxies or Istio config, or unset the flag.",
		Match: resourceScopingOptIn,
	},
	{
		ID: "experimental-features-1-16", Minor: 16, Severity: api.SeverityNote, Source: news116,
		Summary: "Gateway API routes for traffic inside the mesh are experimental in this release.",
		Fix:     "Check them again at each upgrade until 1.19.",
		Match:   experimentalIn116,
	},
	{
		ID: "distribution-tracking-off", Minor: 16, Severity: api.SeverityNote, Advisory: true,
		Source:  news116 + "change-notes/",
		OptOut:  precheck.OptOut{Flag: "PILOT_ENABLE_CONFIG_DISTRIBUTION_TRACKING", Value: true},
		Summary: "istiod stops tracking which proxies have received a config, so istioctl x wait no longer works.",
		Fix: "If scripts use it, set PILOT_ENABLE_CONFIG_DISTRIBUTION_TRACKING=true on istiod. " +
			"That works up to 1.22.",
	},
}

// needsV1beta1 reports CRDs even if they have no objects, because istiod watches each one that is installed.
func needsV1beta1(plurals ...string) func(*precheck.Check) {
	return func(c *precheck.Check) {
		for _, plural := range plurals {
			definition := c.CRD(&snapshot.Resource{Group: gatewayv1.GroupName, Plural: plural})
			if definition == nil || precheck.Serves(definition, "v1beta1") {
				continue
			}
			if _, off := c.Planned().IstiodFlag("PILOT_ENABLE_GATEWAY_API", false); !off {
				c.Found(snapshot.CRDs.Ref(definition))
			}
		}
	}
}

func routesSidecarsByHostPort(_ *precheck.Check, service *snapshot.VirtualService) bool {
	if gateways := service.Spec.GetGateways(); len(gateways) > 0 && !slices.Contains(gateways, "mesh") {
		return false
	}
	return slices.ContainsFunc(service.Spec.GetHosts(), func(host string) bool {
		_, port, err := net.SplitHostPort(host)
		return err == nil && port != ""
	})
}

func resourceScopingOptIn(c *precheck.Check) {
	planned := c.Planned()
	flag, on := planned.IstiodFlag("ENABLE_ENHANCED_RESOURCE_SCOPING", true)
	if !on {
		return
	}
	var selectors []labels.Selector
	for _, found := range planned.MeshConfig().Find("discoverySelectors") {
		var selector metav1.LabelSelector
		if text, err := json.Marshal(found); err == nil && json.Unmarshal(text, &selector) == nil {
			selectors = append(selectors, mesh.Selector(&selector))
		}
	}
	if len(selectors) == 0 {
		return
	}
	inUse := map[string]bool{}
	for _, w := range c.Meshed() {
		inUse[w.Ref.Namespace] = true
	}
	for _, r := range snapshot.IstioResources() {
		for _, object := range c.Snapshot.Objects(r) {
			inUse[object.GetNamespace()] = true
		}
	}
	var outside []api.Object
	for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
		if inUse[namespace.Name] &&
			!slices.ContainsFunc(selectors, func(s labels.Selector) bool {
				return s.Matches(labels.Set(namespace.Labels))
			}) {
			outside = append(outside, snapshot.Namespaces.Ref(namespace))
		}
	}
	if len(outside) == 0 {
		c.Found(flag.Ref)
		return
	}
	c.Report(precheck.Hit{
		Objects: outside, Summary: "These have proxies or Istio config but match no discovery selector. " +
			"With ENABLE_ENHANCED_RESOURCE_SCOPING, istiod ignores their config and gives them no root certificate.",
	})
}

func experimentalIn116(c *precheck.Check) {
	for _, kind := range snapshot.RouteKinds() {
		precheck.Each(kind, func(_ *precheck.Check, route *snapshot.Route) bool {
			return slices.ContainsFunc(route.Spec.Parents(), func(parent gatewayv1.ParentReference) bool {
				return ptr.Deref(parent.Kind, "") == "Service" || ptr.Deref(parent.Kind, "") == "Mesh"
			})
		})(c)
	}
	if flag, on := c.Planned().IstiodFlag("PILOT_ENABLE_HBONE", true); on {
		c.Report(precheck.Hit{Objects: []api.Object{flag.Ref},
			Summary: "PILOT_ENABLE_HBONE turns on tunnelling that is experimental for sidecars and gateways.",
			Fix:     "Do not depend on it: the flag goes away in 1.22."})
	}
}
