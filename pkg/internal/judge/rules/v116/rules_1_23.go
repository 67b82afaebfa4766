package v116

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const externalSDSFlag = "USE_EXTERNAL_WORKLOAD_SDS"

var rules123 = []precheck.Rule{
	{
		ID: "api-proto-merge", Minor: 23, Severity: api.SeverityNote, Advisory: true, Source: precheck.UpgradeNotes(23),
		Summary: "istio.io/api ships one protobuf package for each API. YAML is not affected.",
		Fix:     "In programs that import the protos, use the oldest version's package.",
	},
	{
		ID: "deferred-clusters", Minor: 23, Severity: api.SeverityNote, Advisory: true,
		Source:  precheck.ReleaseNote("deferred_cluster_creation"),
		OptOut:  precheck.OptOut{Flag: "ENABLE_DEFERRED_CLUSTER_CREATION", Compat: 22},
		Summary: "Envoy sets up a cluster only when a request first needs it.",
		Fix:     "To go back, up to 1.25, set ENABLE_DEFERRED_CLUSTER_CREATION=false in proxyMetadata.",
	},
	{
		ID: "proxy-100-continue", Minor: 23, Severity: api.SeverityNote, Advisory: true,
		Source:  precheck.ReleaseNote("36278"),
		OptOut:  precheck.OptOut{Flag: "ENABLE_100_CONTINUE_HEADERS"},
		Summary: "The application, not the proxy, now answers Expect: 100-continue.",
		Fix:     "If uploads stall, set ENABLE_100_CONTINUE_HEADERS=false on istiod.",
	},
	{
		ID: "cluster-stat-delimiter", Minor: 23, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.ReleaseNote("51761"),
		OptOut: precheck.OptOut{Flag: "ENABLE_DELIMITED_STATS_TAG_REGEX", Compat: 22, CompatPatch: 1},
		Summary: "These name or collect Envoy's cluster stats, whose names and cluster_name label change as a " +
			"semicolon now closes the cluster's name.",
		Fix:   "Check the stat matchers, dashboards and alerts that use them against a proxy of the target.",
		Match: clusterStatDelimiter,
	},
	{
		ID: "stackdriver-removed", Minor: 23, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("51044"),
		Reads:    []*snapshot.Resource{snapshot.IstioOperators.Resource},
		Explains: []string{"extensionProviders.stackdriver", "defaultConfig.tracing.stackdriver"},
		Summary:  "These send telemetry to Stackdriver, which the target's proxies cannot do.",
		Fix:      "Collect metrics with Prometheus, and logs and traces with OpenTelemetry.",
		Match:    stackdriverRemoved,
	},
	{
		ID: "opencensus-provider-removed", Minor: 23, Severity: api.SeverityWarning,
		Source:   precheck.ReleaseNote("51078"),
		Explains: []string{"extensionProviders.opencensus"},
		Summary:  "The mesh config has an opencensus extension provider, which yields no traces on the target.",
		Fix:      "Replace it with an opentelemetry provider.",
		Match: func(c *precheck.Check) {
			if config := c.Planned().MeshConfig(); len(config.Find("extensionProviders.opencensus")) > 0 {
				c.Found(config.Ref)
			}
		},
	},
	{
		ID: "dns-honours-exclusions", Minor: 23, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(25),
		Summary: "These capture DNS but exclude port 53 or the DNS server from outbound capture. " +
			"The exclusion starts to win, so names that only the mesh knows stop resolving.",
		Fix:   "Take port 53 and the cluster's DNS address out of the exclusion.",
		Match: dnsHonoursExclusions,
	},
	{
		ID: "external-sds-flag", Minor: 23, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("51979"),
		Explains: []string{externalSDSFlag},
		Summary: externalSDSFlag + " is gone, so a proxy that finds no external SDS socket gets its certificate " +
			"from istiod instead of failing.",
		Fix:   "Name the socket in WORKLOAD_IDENTITY_SOCKET_FILE, and remove the old variable.",
		Match: precheck.EachFlagSetter(externalSDSFlag, true),
	},
}

var clusterStat = regexp.MustCompile(`\bcluster\b|outbound|inbound|upstream_|outlier_detection|circuit_breakers`)

func clusterStatDelimiter(c *precheck.Check) {
	planned := c.Planned()
	config := planned.MeshConfig()
	statNames := slices.Concat(config.Find("inboundClusterStatName"), config.Find("outboundClusterStatName"))
	if slices.ContainsFunc(statNames, tuned) {
		c.Found(config.Ref)
	}
	for _, config := range planned.ProxyConfigs() {
		if clusterStat.MatchString(fmt.Sprint(config.Find("proxyStatsMatcher"))) {
			c.Found(config.Ref)
		}
	}
	for _, w := range c.Meshed() {
		for key, value := range w.Template.Annotations {
			if strings.HasPrefix(key, "sidecar.istio.io/statsInclusion") && clusterStat.MatchString(value) {
				c.Found(w.Ref)
			}
		}
	}
}

func stackdriverRemoved(c *precheck.Check) {
	names := []string{"stackdriver"}
	named := func(name any) bool { return slices.Contains(names, fmt.Sprint(name)) }
	for _, side := range []precheck.Settings{c.Running(), c.Planned()} {
		config := side.MeshConfig()
		for _, root := range config.Find("extensionProviders") {
			provider := precheck.Document{Root: root}
			if name, _ := provider.Text("name"); len(provider.Find("stackdriver")) > 0 {
				names = append(names, name)
			}
		}
		for _, signal := range []string{"metrics", "tracing", "accessLogging"} {
			if slices.ContainsFunc(config.Find("defaultProviders."+signal), named) {
				c.Found(config.Ref)
			}
		}
		for _, proxy := range side.ProxyConfigs() {
			if len(proxy.Find("tracing.stackdriver")) > 0 {
				c.Found(proxy.Ref)
			}
		}
	}
	for _, telemetry := range snapshot.Telemetries.In(c.Snapshot) {
		spec := precheck.SpecDocument(snapshot.Telemetries.Ref(telemetry), &telemetry.Spec)
		for _, signal := range []string{"metrics", "tracing", "accessLogging"} {
			if slices.ContainsFunc(spec.Find(signal+".providers.name"), named) {
				c.Found(spec.Ref)
			}
		}
	}
	for _, values := range c.KnownValues() {
		if setting, _ := precheck.SettingIn(values, "telemetry.v2.stackdriver.enabled"); setting.Is(true) {
			c.Found(values.Ref)
		}
	}
}

func dnsHonoursExclusions(c *precheck.Check) {
	const flag = "ISTIO_META_DNS_CAPTURE"
	planned := c.Planned()
	capture := map[api.Object]bool{}
	for _, setting := range planned.ProxyEnv()[flag] {
		capture[setting.Ref] = setting.Is(true)
	}
	if len(capture) == 0 {
		return
	}
	// A workload's own setting outranks a ProxyConfig, and that outranks the mesh config.
	byProxyConfig := map[api.Object]bool{}
	for _, config := range snapshot.ProxyConfigs.In(c.Snapshot) {
		if on, set := capture[snapshot.ProxyConfigs.Ref(config)]; set {
			for _, w := range c.Selected(config.Namespace, policySelector(config)) {
				byProxyConfig[w.Ref] = byProxyConfig[w.Ref] || on
			}
		}
	}
	meshWide := capture[planned.MeshConfig().Ref]
	ports, _ := planned.Value("global.proxy.excludeOutboundPorts")
	ranges, _ := planned.Value("global.proxy.excludeIPRanges")
	var servers []netip.Addr
	for _, service := range snapshot.Services.In(c.Snapshot) {
		address, err := netip.ParseAddr(service.Spec.ClusterIP)
		if err == nil && (service.Name == "kube-dns" || service.Labels["k8s-app"] == "kube-dns") {
			servers = append(servers, address)
		}
	}
	for _, w := range c.Meshed() {
		on, set := capture[w.Ref]
		if !set {
			on, set = byProxyConfig[w.Ref]
		}
		if w.IsGateway() || set && !on || !set && !meshWide {
			continue
		}
		excluded := func(annotation string, fallback precheck.Setting) []string {
			text, set := w.Template.Annotations["traffic.sidecar.istio.io/"+annotation]
			if !set {
				text = fallback.Value
			}
			return strings.Fields(strings.ReplaceAll(text, ",", " "))
		}
		cidrs := excluded("excludeOutboundIPRanges", ranges)
		switch {
		case slices.Contains(excluded("excludeOutboundPorts", ports), "53"),
			slices.ContainsFunc(cidrs, func(cidr string) bool {
				prefix, err := netip.ParsePrefix(cidr)
				return err == nil && slices.ContainsFunc(servers, prefix.Contains)
			}):
			c.Found(w.Ref)
		case len(cidrs) > 0 && len(servers) == 0:
			c.CannotSee("the cluster's DNS address", "Check by hand that no excluded IP range holds the DNS server.")
		}
	}
}
