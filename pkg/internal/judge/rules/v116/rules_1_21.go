package v116

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	verifyAtClientFlag     = "VERIFY_CERTIFICATE_AT_CLIENT"
	autoSNIFlag            = "ENABLE_AUTO_SNI"
	oldestFirstFlag        = "PERSIST_OLDEST_FIRST_HEURISTIC_FOR_VIRTUAL_SERVICE_HOST_MATCHING"
	bootstrapAgentFlag     = "BOOTSTRAP_XDS_AGENT"
	inboundPassthroughFlag = "PILOT_ENABLE_INBOUND_PASSTHROUGH"
)

var rules121 = []precheck.Rule{
	{
		ID: "verify-cert-at-client", Minor: 21, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(21),
		OptOut: precheck.OptOut{Flag: verifyAtClientFlag, Compat: 20},
		Summary: "These originate TLS without naming a CA. Proxies start to check the server against the public CAs, " +
			"so a private certificate fails.",
		Fix:   "Name the CA in caCertificates or credentialName, or set insecureSkipVerify to go on without the check.",
		Match: verifyCertAtClient,
	},
	{
		ID: "auto-sni", Minor: 21, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(21),
		OptOut: precheck.OptOut{Flag: autoSNIFlag, Compat: 20},
		Summary: "These originate TLS without an sni. Proxies start to send the request's host as SNI, " +
			"which the server may answer differently. Without subjectAltNames, its certificate must name that host.",
		Fix: "Set sni to the name that the server expects.",
		Match: precheck.Each(snapshot.DestinationRules, func(_ *precheck.Check, rule *snapshot.DestinationRule) bool {
			return slices.ContainsFunc(originatedTLS(rule), func(tls *networking.ClientTLSSettings) bool {
				return tls.GetSni() == ""
			})
		}),
	},
	{
		ID: "wildcard-host-precedence", Minor: 21, Severity: api.SeverityWarning,
		Source:    precheck.ReleaseNote("45415-overlapping-wildcards"),
		OptOut:    precheck.OptOut{Flag: oldestFirstFlag, Value: true, Compat: 20},
		Backports: []string{"1.18.7", "1.19.6", "1.20.2"},
		Summary: "These VirtualServices have overlapping hosts. In sidecars, the narrower host takes over from the " +
			"older, broader one.",
		Fix:   "Check that the narrower VirtualService routes as you want, or remove the overlap.",
		Match: wildcardHostPrecedence,
	},
	{
		ID: "telemetry-config-override", Minor: 21, Severity: api.SeverityWarning,
		Source:  precheck.ReleaseNote("drop-telemetry-envoyfilter"),
		Reads:   []*snapshot.Resource{snapshot.IstioOperators.Resource},
		Summary: "Metrics or logs are customised through telemetry.v2 install values, which the target ignores.",
		Fix:     "Move the customisation to Telemetry resources.",
		Match:   telemetryConfigOverride,
	},
	{
		ID: "jwt-metadata-key", Minor: 21, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("extended-jwt"),
		Summary: "These refer to istio_authn, whose dynamic metadata no longer holds the JWT claims.",
		Fix:     "Read claims from the metadata of envoy.filters.http.jwt_authn, and from both until all have moved.",
		Match:   jwtMetadataKey,
	},
	{
		ID: "bootstrap-patches", Minor: 21, Severity: api.SeverityBlocker, Source: precheck.ReleaseNote("bds-removal"),
		Explains: []string{bootstrapAgentFlag},
		Summary: bootstrapAgentFlag +
			" is gone, so proxies start without the BOOTSTRAP patches of these EnvoyFilters.",
		Fix: "Put the patch in a ConfigMap, and name that in the pod annotation sidecar.istio.io/bootstrapOverride.",
		Match: func(c *precheck.Check) {
			if setters := c.FlagSetters(bootstrapAgentFlag, true); len(setters) > 0 {
				precheck.EachPatch(func(p *precheck.Patch) bool { return p.GetApplyTo().String() == "BOOTSTRAP" })(c)
				if c.HasHits() {
					c.Found(setters...)
				}
			}
		},
	},
	{
		ID: "inbound-passthrough-flag", Minor: 21, Severity: api.SeverityBlocker,
		Source: precheck.ReleaseNote("drop-legacy-inbound-passthrough"), Explains: []string{inboundPassthroughFlag},
		Summary: inboundPassthroughFlag +
			"=false stops working, so applications that listen only on localhost get no traffic.",
		Fix: "Have them listen on the pod's address, or set defaultEndpoint in a Sidecar's ingress. " +
			"Then remove the variable.",
		Match: precheck.EachFlagSetter(inboundPassthroughFlag, false),
	},
	{
		ID: "installed-state-gone", Minor: 21, Severity: api.SeverityNote, Source: precheck.ReleaseNote("drop-iop"),
		Reads:   []*snapshot.Resource{snapshot.IstioOperators.Resource},
		Summary: "istioctl stops recording its settings in an installed-state IstioOperator, so this one goes stale.",
		Fix:     "Keep the install overlay in version control.",
		Match: precheck.Each(snapshot.IstioOperators, func(_ *precheck.Check, operator *snapshot.IstioOperator) bool {
			return strings.HasPrefix(operator.Name, "installed-state")
		}),
	},
	{
		ID: "ambient-in-pod-capture", Minor: 21, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("48253"),
		Summary: "Ambient traffic is now captured inside each pod, and node agents from before the change do not " +
			"work with those after it.",
		Fix: "Upgrade istio-cni and ztunnel in one go, then restart the ambient pods.",
		Match: func(c *precheck.Check) {
			if ztunnel := c.Ambient(); ztunnel != nil {
				c.Found(ztunnel.Ref)
			}
		},
	},
}

func originatedTLS(rule *snapshot.DestinationRule) []*networking.ClientTLSSettings {
	return slices.DeleteFunc(precheck.TLSBlocks(rule), func(tls *networking.ClientTLSSettings) bool {
		return tls.GetMode() != networking.ClientTLSSettings_SIMPLE &&
			tls.GetMode() != networking.ClientTLSSettings_MUTUAL
	})
}

func verifyCertAtClient(c *precheck.Check) {
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		if !slices.ContainsFunc(originatedTLS(rule), func(tls *networking.ClientTLSSettings) bool {
			return tls.GetCaCertificates() == "" && tls.GetCredentialName() == "" &&
				!tls.GetInsecureSkipVerify().GetValue()
		}) {
			continue
		}
		hit := precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{snapshot.DestinationRules.Ref(rule)}}
		host := precheck.PlainHost(rule.Spec.GetHost())
		ref := c.ServiceNamed(host, rule.Namespace)
		inCluster := ref != api.Object{} || strings.HasSuffix(host, ".cluster.local") ||
			strings.HasPrefix(host, "*") && strings.Contains(host, ".svc.")
		service := snapshot.Services.Get(c.Snapshot, ref.Namespace, ref.Name)
		if inCluster && (service == nil || service.Spec.Type != corev1.ServiceTypeExternalName) {
			hit.Severity = api.SeverityBlocker
			hit.Summary = "These originate TLS to a host in the cluster without naming a CA. " +
				"Proxies start to accept only public CAs, which do not sign such names."
		}
		c.Report(hit)
	}
}

// wildcardHostPrecedence follows istiod, which went by age only for sidecars.
func wildcardHostPrecedence(c *precheck.Check) {
	all := slices.DeleteFunc(snapshot.VirtualServices.In(c.Snapshot), func(vs *snapshot.VirtualService) bool {
		return !slices.Contains(precheck.BoundGateways(vs), precheck.SidecarsGateway)
	})
	wildcards := map[string][]*snapshot.VirtualService{}
	for _, vs := range all {
		for _, host := range vs.Spec.GetHosts() {
			if suffix, ok := strings.CutPrefix(precheck.PlainHost(host), "*"); ok {
				wildcards[suffix] = append(wildcards[suffix], vs)
			}
		}
	}
	for _, narrow := range all {
		for _, suffix := range broaderSuffixes(narrow) {
			for _, broad := range wildcards[suffix] {
				// Manifests have no age, so there either could be the older.
				if broad != narrow && !narrow.CreationTimestamp.Before(&broad.CreationTimestamp) {
					c.Report(precheck.Hit{
						Objects: []api.Object{
							snapshot.VirtualServices.Ref(broad), snapshot.VirtualServices.Ref(narrow),
						},
						Candidate: !broad.CreationTimestamp.Before(&narrow.CreationTimestamp),
					})
				}
			}
		}
	}
}

// broaderSuffixes returns what follows the star in each wildcard that is broader than a host of the VirtualService.
func broaderSuffixes(vs *snapshot.VirtualService) []string {
	var suffixes []string
	for _, host := range vs.Spec.GetHosts() {
		if host = precheck.PlainHost(host); !strings.ContainsAny(host, ".*") {
			host += "." + vs.Namespace + ".svc.cluster.local"
		}
		host = strings.TrimPrefix(host, "*")
		for i := range len(host) {
			suffixes = append(suffixes, host[i+1:])
		}
	}
	return suffixes
}

func telemetryConfigOverride(c *precheck.Check) {
	for _, values := range c.KnownValues() {
		for _, path := range []string{
			"prometheus.configOverride", "stackdriver.configOverride", "stackdriver.disableOutbound",
			"stackdriver.outboundAccessLogging",
		} {
			if slices.ContainsFunc(values.Find("telemetry.v2."+path), tuned) {
				c.Found(values.Ref)
			}
		}
	}
	if c.HasHits() {
		return
	}
	// Helm leaves no values to read, but an override shows in the filters that it rendered.
	for _, filter := range snapshot.EnvoyFilters.In(c.Snapshot) {
		// Older charts add the cluster dimensions themselves.
		dimensions := precheck.Mentions(filter, "dimensions") && !precheck.Mentions(filter, "destination_cluster")
		if precheck.ShippedWithIstio(filter) &&
			(dimensions || precheck.Mentions(filter, "definitions", "tags_to_remove", "tcp_reporting_duration")) {
			c.Report(precheck.Hit{Candidate: true, Objects: []api.Object{snapshot.EnvoyFilters.Ref(filter)}})
		}
	}
}

// tuned tells a value from the empty ones that charts have as defaults.
func tuned(value any) bool {
	if fields, ok := value.(map[string]any); ok {
		return slices.ContainsFunc(slices.Collect(maps.Values(fields)), tuned)
	}
	return value != nil && value != false && value != ""
}

func jwtMetadataKey(c *precheck.Check) {
	const key = "istio_authn"
	for _, filter := range c.UserFilters() {
		if precheck.Mentions(filter, key) {
			c.Found(snapshot.EnvoyFilters.Ref(filter))
		}
	}
	precheck.Each(snapshot.WasmPlugins, func(_ *precheck.Check, plugin *snapshot.WasmPlugin) bool {
		return precheck.Mentions(plugin, key)
	})(c)
	config := c.Planned().MeshConfig()
	if strings.Contains(fmt.Sprint(config.Find("accessLogFormat"), config.Find("extensionProviders")), key) {
		c.Found(config.Ref)
	}
}
