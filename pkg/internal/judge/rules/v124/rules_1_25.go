package v124

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules125 = []precheck.Rule{
	{
		ID: "ambient-dns-capture", Minor: 25, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(25),
		OptOut: precheck.OptOut{Compat: 24},
		Summary: "ztunnel starts to answer the DNS queries of new ambient pods, while running pods keep " +
			"resolving as before.",
		Fix: "Restart ambient workloads after the upgrade. To stay as you are, set cni.ambient.dnsCapture=false, " +
			"or annotate pods ambient.istio.io/dns-capture=false.",
		Match: ambientDNSCapture,
	},
	{
		ID: "ambient-reconcile-opt-in", Minor: 25, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(25),
		Summary: "Running ambient pods keep the redirection rules of the old CNI agent unless the new one is told to " +
			"rewrite them.",
		Fix: "Set cni.ambient.reconcileIptablesOnStartup=true, or restart the pods.",
		Match: func(c *precheck.Check) {
			if c.To.Has(release.AmbientReconcilesOnStartup) ||
				c.OverlaySets("cni.ambient.reconcileIptablesOnStartup", true) || c.Ambient() == nil {
				return
			}
			if agent := c.CNI(); agent != nil {
				c.Found(agent.Ref)
			}
		},
	},
	{
		ID: "opencensus-removed", Minor: 25, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(25),
		Explains: []string{"defaultConfig.tracing.openCensusAgent"},
		Summary:  "Proxies no longer have the OpenCensus tracer, so these traces stop.",
		Fix:      "Send traces through an opentelemetry extension provider.",
		Match:    openCensusTracerRemoved,
	},
	{
		ID: "ztunnel-named-after-release", Minor: 25, Severity: api.SeverityBlocker, Candidate: true,
		Source: precheck.UpgradeNotes(25),
		Summary: "The 1.25 chart names ztunnel after its Helm release, so the upgrade replaces the DaemonSet and " +
			"interrupts ambient traffic.",
		Fix: "Set resourceName=ztunnel in the ztunnel release.",
		Match: func(c *precheck.Check) {
			if c.To.Has(release.ZtunnelNamedAfterRelease) {
				ztunnelRenamed(c, func(name, release string) bool { return name != release })
			}
		},
	},
	{
		ID: "grafana-minimum", Minor: 25, Severity: api.SeverityNote, Candidate: true,
		Source:  precheck.UpgradeNotes(25),
		Summary: "Istio's dashboards no longer work on a Grafana older than 7.2.",
		Fix:     "Upgrade Grafana before you import the new dashboards.",
		Match: func(c *precheck.Check) {
			for _, w := range c.Workloads() {
				if slices.ContainsFunc(w.Template.Spec.Containers, isOldGrafana) {
					c.Found(w.Ref)
				}
			}
		},
	},
	{
		ID: "internal-addresses-empty", Minor: 25, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.ChangeNotes(25),
		Summary: "This config uses x-envoy-* request headers. Gateways no longer count private addresses as " +
			"internal, and drop such headers from those callers.",
		Fix: "Use a header of your own, or set ENABLE_HCM_INTERNAL_NETWORKS=true on istiod and list only trusted " +
			"ranges in meshNetworks.",
		Match: internalAddressesEmpty,
	},
	{
		ID: "ip-autoallocate-v2", Minor: 25, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(25),
		OptOut: precheck.OptOut{Flag: "PILOT_ENABLE_IP_AUTOALLOCATE", Compat: 24},
		Summary: "istiod now gives these ServiceEntries a virtual address in status.addresses, " +
			"and captured DNS queries get that address as the answer.",
		Fix:   "Where clients need the real address, label the entry networking.istio.io/enable-autoallocate-ip=false.",
		Match: ipAutoallocateV2,
	},
	{
		ID: "kubevirt-annotation", Minor: 25, Severity: api.SeverityNote, Source: precheck.ChangeNotes(25),
		Summary: "The annotation traffic.sidecar.istio.io/kubevirtInterfaces is deprecated.",
		Fix:     "Once the workload has moved, rename it to istio.io/reroute-virtual-interfaces.",
		Match: precheck.EachMeshed(func(_ *precheck.Check, w *mesh.Workload) bool {
			return w.Template.Annotations["traffic.sidecar.istio.io/kubevirtInterfaces"] != ""
		}),
	},
}

func ambientDNSCapture(c *precheck.Check) {
	ztunnel := c.Ambient()
	if capture, _ := c.CNIConfig("AMBIENT_DNS_CAPTURE"); ztunnel == nil || capture.Is(true) {
		return
	}
	hit := precheck.Hit{Objects: []api.Object{ztunnel.Ref}}
	if c.OverlaySets("cni.ambient.dnsCapture", false) {
		hit.Severity, hit.Summary = api.SeverityNote, "DNS capture becomes the default for ambient pods, "+
			"but the overlay keeps it off."
		hit.Fix = "Keep cni.ambient.dnsCapture=false until you want it."
	}
	c.Report(hit)
}

func openCensusTracerRemoved(c *precheck.Check) {
	planned := c.Planned()
	for _, config := range planned.ProxyConfigs() {
		if len(config.Find("tracing.openCensusAgent")) > 0 {
			c.Found(config.Ref)
		}
	}
	if tracer, _ := planned.Value("global.proxy.tracer"); tracer.Value == "openCensusAgent" {
		c.Found(tracer.Ref)
	}
}

// ztunnelRenamed reports each ztunnel of a Helm release not called ztunnel to which the target's chart gives another
// name.
func ztunnelRenamed(c *precheck.Check, renamed func(name, release string) bool) {
	for _, w := range c.Workloads() {
		release := precheck.HelmOwnerOf(w.Object).Name
		if !w.IsZtunnel() || release == "" || release == "ztunnel" || !renamed(w.Ref.Name, release) {
			continue
		}
		hit := precheck.Hit{Objects: []api.Object{w.Ref}}
		if pinned, _ := c.OverlayValues().Text("ztunnel.resourceName"); pinned == w.Ref.Name {
			hit.Severity, hit.Summary = api.SeverityNote, "The target's chart would rename ztunnel, "+
				"but the overlay pins its name."
			hit.Fix = "Make sure that the ztunnel release gets that resourceName."
		}
		c.Report(hit)
	}
}

func isOldGrafana(container corev1.Container) bool {
	name, tag := precheck.ImageNameAndTag(container.Image)
	return slices.Contains([]string{"grafana", "grafana-oss", "grafana-enterprise"}, name) && tag != nil &&
		tag.LessThan(version.MustParseGeneric("7.2"))
}

var envoyHeaderName = regexp.MustCompile(`x-envoy-[a-z0-9-]+`)

// namesInternalHeader passes over the headers that Envoy adds to responses and Istio's own, which config often removes.
func namesInternalHeader(text string) bool {
	return slices.ContainsFunc(envoyHeaderName.FindAllString(strings.ToLower(text), -1), func(name string) bool {
		return !slices.Contains([]string{"x-envoy-upstream-service-time", "x-envoy-overloaded", "x-envoy-ratelimited",
			"x-envoy-decorator-operation", "x-envoy-peer-metadata", "x-envoy-peer-metadata-id"}, name)
	})
}

func internalAddressesEmpty(c *precheck.Check) {
	var users []api.Object
	for _, r := range []*snapshot.Resource{
		snapshot.VirtualServices.Resource, snapshot.AuthorizationPolicies.Resource, snapshot.EnvoyFilters.Resource,
	} {
		for _, object := range c.Snapshot.Objects(r) {
			config, isConfig := object.(snapshot.IstioConfig)
			if !isConfig {
				continue
			}
			if spec, err := protojson.Marshal(config.Message()); err == nil && namesInternalHeader(string(spec)) {
				users = append(users, r.Ref(object))
			}
		}
	}
	for _, kind := range []snapshot.Kind[*snapshot.Route]{snapshot.HTTPRoutes, snapshot.GRPCRoutes} {
		for _, route := range c.Attached(kind) {
			if slices.ContainsFunc(route.Spec.MatchedHeaders(), namesInternalHeader) {
				users = append(users, kind.Ref(route))
			}
		}
	}
	planned := c.Planned()
	if len(users) > 0 {
		hit := precheck.Hit{Objects: users}
		// This is no OptOut: false is the variable's default, and does not mean that the mesh has the change.
		if _, listed := planned.IstiodFlag("ENABLE_HCM_INTERNAL_NETWORKS", true); listed {
			hit.Severity, hit.Fix = api.SeverityNote, "ENABLE_HCM_INTERNAL_NETWORKS is on, so check that "+
				"meshNetworks lists those callers."
		}
		c.Report(hit)
	}
	for _, config := range planned.ProxyConfigs() {
		for _, found := range config.Find("runtimeValues") {
			runtime, _ := found.(map[string]any)
			if runtime["envoy.reloadable_features.explicit_internal_address_config"] != nil {
				c.Report(precheck.Hit{Objects: []api.Object{config.Ref},
					Summary: "The proxy config sets explicit_internal_address_config, a temporary Envoy switch. " +
						"By default no address now counts as internal.",
					Fix: "Remove it. If gateways must trust some callers, set ENABLE_HCM_INTERNAL_NETWORKS=true on " +
						"istiod and list them in meshNetworks."})
			}
		}
	}
}

func ipAutoallocateV2(c *precheck.Check) {
	env := c.Planned().ProxyEnv()
	for _, setting := range env["ISTIO_META_DNS_AUTO_ALLOCATE"] {
		if !setting.Is(true) {
			continue
		}
		c.Report(precheck.Hit{Objects: []api.Object{setting.Ref},
			Summary: "ISTIO_META_DNS_AUTO_ALLOCATE is deprecated. istiod now allocates addresses for the whole mesh, " +
				"and they can differ from today's.",
			Fix: "Remove the variable after the upgrade, and label networking.istio.io/enable-autoallocate-ip=false " +
				"the entries that should get none."})
	}
	// Ambient DNS capture becomes the default in the same release.
	isOn := func(s precheck.Setting) bool { return s.Is(true) }
	captured := slices.ContainsFunc(env["ISTIO_META_DNS_CAPTURE"], isOn) ||
		c.Ambient() != nil && !c.OverlaySets("cni.ambient.dnsCapture", false)
	if !captured {
		return
	}
	precheck.Each(snapshot.ServiceEntries, func(_ *precheck.Check, entry *snapshot.ServiceEntry) bool {
		return len(entry.Spec.GetAddresses()) == 0 && entry.Spec.GetResolution() != networking.ServiceEntry_NONE &&
			!strings.EqualFold(entry.Labels["networking.istio.io/enable-autoallocate-ip"], "false") &&
			slices.ContainsFunc(entry.Spec.GetHosts(), func(host string) bool { return !strings.HasPrefix(host, "*") })
	})(c)
}
