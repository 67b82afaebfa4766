package v116

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules122 = []precheck.Rule{
	{
		ID: "delta-xds", Minor: 22, Severity: api.SeverityNote, Advisory: true, Source: precheck.UpgradeNotes(22),
		OptOut:  precheck.OptOut{Flag: "ISTIO_DELTA_XDS", Compat: 21, CompatPatch: 4},
		Summary: "istiod sends proxies only what changed in their config (delta xDS).",
		Fix:     "If proxies miss updates, set ISTIO_DELTA_XDS=false in proxyMetadata.",
	},
	{
		ID: "default-zipkin-gone", Minor: 22, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(22),
		OptOut:  precheck.OptOut{Compat: 21},
		Summary: "This Service gets spans only through a default that the target drops, so traces stop arriving.",
		Fix: "Add a zipkin extension provider, and name it in a mesh-wide Telemetry or in " +
			"defaultProviders.tracing.",
		Match: defaultZipkinGone,
	},
	{
		ID: "resource-scoping", Minor: 22, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(22),
		OptOut: precheck.OptOut{Flag: "ENABLE_ENHANCED_RESOURCE_SCOPING", Compat: 21, CompatPatch: 2},
		Summary: "These are in namespaces that discoverySelectors leave out. istiod starts to ignore Istio config " +
			"there, and stops keeping the root certificate there for proxies.",
		Fix:   "Label their namespaces to match a selector, or widen discoverySelectors.",
		Match: resourceScoping,
	},
	{
		ID: "resolution-none-targetport", Minor: 22, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(22),
		OptOut: precheck.OptOut{Flag: "ENABLE_RESOLUTION_NONE_TARGET_PORT", Compat: 21},
		Summary: "These have resolution NONE and a targetPort that was ignored so far. Traffic starts going " +
			"to that port.",
		Fix: "Remove targetPort, unless the server does listen on it.",
		Match: precheck.Each(snapshot.ServiceEntries, func(_ *precheck.Check, entry *snapshot.ServiceEntry) bool {
			return entry.Spec.GetResolution() == networking.ServiceEntry_NONE &&
				slices.ContainsFunc(entry.Spec.GetPorts(), func(port *networking.ServicePort) bool {
					return port.GetTargetPort() != 0 && port.GetTargetPort() != port.GetNumber()
				})
		}),
	},
	{
		ID: "waypoint-attachment", Minor: 22, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(22),
		Summary: "A waypoint now serves only what names it in a label, so traffic skips these and their policies.",
		Fix: "Label the namespaces, Services or pods istio.io/use-waypoint=NAME. Drop the annotation " +
			"istio.io/for-service-account only as the waypoint moves.",
		Match: waypointAttachment,
	},
	{
		ID: "ambient-opt-out-label", Minor: 22, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("50804"),
		Summary: "The annotation ambient.istio.io/redirection=disabled stops keeping these pods out of the " +
			"ambient mesh.",
		Fix: "Label the pods istio.io/dataplane-mode=none.",
		Match: func(c *precheck.Check) {
			for _, w := range c.Workloads() {
				// Istio puts the annotation on its own pods, and ambient never captures a pod that has a proxy.
				if w.Template.Annotations["ambient.istio.io/redirection"] == "disabled" &&
					w.Template.Labels[mesh.DataplaneLabel] != "none" &&
					!w.HasProxy() && w.Role != mesh.RoleNodeAgent && w.Template.Labels["app"] != "istiod" {
					c.Found(w.Ref)
				}
			}
		},
	},
	{
		ID: "gwapi-grpcroute-v1", Minor: 22, Severity: api.SeverityBlocker,
		Source:  "https://github.com/istio/istio/blob/1.22.0/pkg/kube/kclient/crdwatcher.go",
		Summary: "The GRPCRoute CRD is older than Gateway API 1.1.0, so the target ignores these routes.",
		Fix: "Install the CRDs of Gateway API 1.1.0 or later, from a channel that still serves the version which " +
			"the running istiod reads.",
		Match: grpcRouteV1,
	},
	{
		ID: "duplicate-subsets", Minor: 22, Severity: api.SeverityWarning,
		Source:  precheck.ReleaseNote("duplicate-subset-names"),
		Summary: "These have two subsets of one name, so the target rejects the next change to them.",
		Fix:     "Give each subset its own name, or merge them.",
		Match: precheck.Each(snapshot.DestinationRules, func(_ *precheck.Check, rule *snapshot.DestinationRule) bool {
			return repeatsKey(rule.Spec.GetSubsets(), (*networking.Subset).GetName)
		}),
	},
	{
		ID: "first-party-jwt", Minor: 22, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("no-1p-jwt"),
		Reads:   []*snapshot.Resource{snapshot.IstioOperators.Resource},
		Summary: "The JWT policy first-party-jwt is gone; proxies always identify themselves with a projected token.",
		Fix: "Check that the cluster issues projected service account tokens, then remove jwtPolicy " +
			"and JWT_POLICY.",
		Match: firstPartyJWT,
	},
	{
		ID: "external-profile", Minor: 22, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  precheck.ReleaseNote("50218"),
		Reads:   []*snapshot.Resource{snapshot.IstioOperators.Resource},
		Summary: "The target has no install profile named external.",
		Fix:     "Use the profile remote.",
		Match:   externalProfile,
	},
}

func repeatsKey[T any, K comparable](items []T, key func(T) K) bool {
	seen := map[K]bool{}
	for _, item := range items {
		seen[key(item)] = true
	}
	return len(seen) < len(items)
}

func defaultZipkinGone(c *precheck.Check) {
	zipkin := snapshot.Services.Get(c.Snapshot, c.IstioNamespace, "zipkin")
	if zipkin == nil {
		return
	}
	planned := c.Planned()
	config := planned.MeshConfig()
	enabled, _ := config.Text("enableTracing")
	if enabled == "false" || len(config.Find("defaultProviders.tracing")) > 0 {
		return
	}
	// The old chart wrote the default address itself, so in the running revision only another one is a choice.
	address, set := config.Text("defaultConfig.tracing.zipkin.address")
	if set &&
		(planned.Revision == nil || planned.Revision != c.FromIfSeen() ||
			address != "zipkin."+c.IstioNamespace+":9411") {
		return
	}
	for _, tracer := range []string{"datadog", "lightstep", "stackdriver", "openCensusAgent"} {
		if len(config.Find("defaultConfig.tracing."+tracer)) > 0 {
			return
		}
	}
	root := c.RootNamespace()
	for _, telemetry := range snapshot.Telemetries.In(c.Snapshot) {
		for _, tracing := range telemetry.Spec.GetTracing() {
			if len(tracing.GetProviders()) > 0 && telemetry.Namespace == root && len(policySelector(telemetry)) == 0 {
				return
			}
		}
	}
	c.Found(snapshot.Services.Ref(zipkin))
}

func resourceScoping(c *precheck.Check) {
	config := c.Planned().MeshConfig()
	var selectors []labels.Selector
	for _, raw := range config.Find("discoverySelectors") {
		var selector metav1.LabelSelector
		if text, err := json.Marshal(raw); err != nil || json.Unmarshal(text, &selector) != nil {
			c.CannotSee("which namespaces discoverySelectors select",
				"Write each as a label selector, with its values in quotes.")
			return
		}
		selectors = append(selectors, mesh.Selector(&selector))
	}
	if len(selectors) == 0 || !c.Sees(snapshot.Namespaces.Resource) {
		return
	}
	root := c.RootNamespace()
	report := func(object api.Object, isConfig bool) {
		set := labelsOfNamespace(c, object.Namespace)
		hit := precheck.Hit{Objects: []api.Object{object}}
		switch {
		case slices.ContainsFunc(selectors, func(s labels.Selector) bool { return s.Matches(set) }):
			return
		case snapshot.Namespaces.Get(c.Snapshot, "", object.Namespace) == nil:
			c.CannotSee("the labels of some namespaces", "Add every Namespace to the snapshot.")
			return
		case isConfig && object.Namespace == root:
			hit.Summary = fmt.Sprintf("discoverySelectors leave out the root namespace %s, so istiod starts to "+
				"ignore its config, mesh-wide policies included.", root)
		case isConfig && c.Bystander(c.Routing().NamespaceInjector(object.Namespace).Revision):
			hit.Severity, hit.Candidate = api.SeverityWarning, true
			hit.Summary = "These are in namespaces that another revision serves and discoverySelectors leave out, " +
				"so they stop applying to this revision's proxies."
		}
		c.Report(hit)
	}
	for _, r := range snapshot.IstioResources() {
		for _, object := range c.Snapshot.Objects(r) {
			if !precheck.ShippedWithIstio(object) && !c.Bystander(object.GetLabels()[mesh.RevisionLabel]) {
				report(r.Ref(object), true)
			}
		}
	}
	for _, w := range c.Meshed() {
		if !c.Bystander(w.Injection.Revision) {
			report(w.Ref, false)
		}
	}
}

func waypointAttachment(c *precheck.Check) {
	waypoints := slices.DeleteFunc(slices.Clone(c.KubeGateways()), func(g *mesh.KubeGateway) bool {
		return g.Spec.GatewayClassName != "istio-waypoint"
	})
	if len(waypoints) == 0 {
		return
	}
	used := map[[2]string]bool{}
	use := func(namespace string, set map[string]string) {
		used[[2]string{cmp.Or(set["istio.io/use-waypoint-namespace"], namespace), set["istio.io/use-waypoint"]}] = true
	}
	for _, r := range []*snapshot.Resource{
		snapshot.Namespaces.Resource, snapshot.Services.Resource, snapshot.ServiceEntries.Resource,
		snapshot.WorkloadEntries.Resource,
	} {
		for _, object := range c.Snapshot.Objects(r) {
			use(cmp.Or(object.GetNamespace(), object.GetName()), object.GetLabels())
		}
	}
	for _, w := range c.Workloads() {
		use(w.Ref.Namespace, w.Template.Labels)
	}
	for _, g := range waypoints {
		if !used[[2]string{g.Namespace, g.Name}] || g.Annotations["istio.io/for-service-account"] != "" {
			c.Found(g.Ref())
		}
	}
}

func grpcRouteV1(c *precheck.Check) {
	routes := c.Attached(snapshot.GRPCRoutes)
	if len(routes) == 0 {
		return
	}
	definition := c.CRD(snapshot.GRPCRoutes.Resource)
	if definition == nil {
		c.CannotSee("the GRPCRoute CRD", "Add the Gateway API CRDs to the snapshot.")
	} else if !precheck.BundleAtLeast(definition, "1.1.0") {
		for _, route := range routes {
			c.Found(snapshot.CRDs.Ref(definition), snapshot.GRPCRoutes.Ref(route))
		}
	}
}

func firstPartyJWT(c *precheck.Check) {
	// The chart repeats the install value in istiod's environment.
	istiod, _ := c.Running().IstiodEnv("JWT_POLICY")
	settings := append([]precheck.Setting{istiod}, c.Running().ProxyEnv()["JWT_POLICY"]...)
	for _, values := range c.KnownValues() {
		setting, _ := precheck.SettingIn(values, "global.jwtPolicy")
		settings = append(settings, setting)
	}
	for _, setting := range settings {
		if setting.Value == "first-party-jwt" {
			c.Found(setting.Ref)
		}
	}
}

func externalProfile(c *precheck.Check) {
	if c.Overlay != nil {
		if profile, _ := c.Overlay.Get("spec", "profile"); profile == "external" {
			c.Found(c.Planned().FromOverlay().Ref)
		}
		return
	}
	for _, spec := range c.StoredOperators() {
		if profile, _ := spec.Text("profile"); profile == "external" {
			c.Found(spec.Ref)
		}
	}
}
