package v130

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	security "istio.io/api/security/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules132Security = []precheck.Rule{
	{
		ID: "authz-method-case", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Backports: []string{"1.29.9", "1.30.6", "1.31.2"},
		Summary: "These policies name an HTTP method in lower or mixed case. It matched nothing and now matches, " +
			"which changes who is allowed or denied.",
		Fix: "Write it in capitals if it is meant, so that both revisions agree; otherwise take it out.",
		Match: precheck.Each(snapshot.AuthorizationPolicies,
			func(c *precheck.Check, policy *snapshot.AuthorizationPolicy) bool {
				return slices.ContainsFunc(policy.Spec.GetRules(), func(rule *security.Rule) bool {
					return slices.ContainsFunc(rule.GetTo(), func(to *security.Rule_To) bool {
						methods := slices.Concat(to.GetOperation().GetMethods(), to.GetOperation().GetNotMethods())
						return slices.ContainsFunc(methods, func(method string) bool {
							return method != strings.ToUpper(method) && !precheck.Unfilled(c.Snapshot, method)
						})
					})
				})
			}),
	},
	{
		ID: "authz-host-header-case", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Backports: []string{"1.30.8", "1.31.4"},
		Summary: "These policies compare the host header with a value that has capitals. Case is now ignored, " +
			"so requests in lower case match it too.",
		Fix:   "Check that the rule is meant for every spelling of the host.",
		Match: authzHostHeaderCase,
	},
	{
		ID: "jwt-presence-required", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Summary: "Only 1.32 knows presence: REQUIRED. Requests without a token get 401 once a workload moves, " +
			"and get through before that and after a rollback.",
		Fix: "Until the upgrade is final, require the token with an AuthorizationPolicy on requestPrincipals.",
		Match: precheck.Each(snapshot.RequestAuthentications,
			func(_ *precheck.Check, policy *snapshot.RequestAuthentication) bool {
				return slices.ContainsFunc(policy.Spec.GetJwtRules(), func(rule *security.JWTRule) bool {
					return rule.GetPresence() == security.JWTRule_REQUIRED
				})
			}),
	},
	{
		ID: "backendtlspolicy-fails-closed", Minor: 32, Severity: api.SeverityBlocker, Source: precheck.ChangeNotes(32),
		Backports: []string{"1.29.7", "1.30.4", "1.31.1"},
		Summary: "The CA that these policies name cannot be resolved. Sidecars used plain text in that case, " +
			"and now fail the request.",
		Fix:   "Create the CA object in the policy's namespace, with the key ca.crt.",
		Match: backendTLSPolicyFailsClosed,
	},
	{
		ID: "wasm-no-plaintext-fallback", Minor: 32, Severity: api.SeverityWarning, Candidate: true,
		Source:    precheck.ChangeNotes(32),
		Backports: []string{"1.29.9", "1.30.6", "1.31.2"},
		Summary: "These pull a Wasm module from what looks like a local registry. If that has no TLS, " +
			"the pull now fails instead of trying HTTP.",
		Fix:   "Give the registry TLS, or list it in the proxies' WASM_INSECURE_REGISTRIES.",
		Match: wasmNoPlaintextFallback,
	},
	{
		ID: "link-local-fetch-blocked", Minor: 32, Severity: api.SeverityBlocker, Source: precheck.ChangeNotes(32),
		Summary: "These load a key set or a Wasm module from a link-local or cloud metadata address, " +
			"which Istio now refuses to contact.",
		Fix:   "Serve it from another address. A key set can also go inline, as jwks.",
		Match: linkLocalModules,
		// No announcement of 1.30 lists it. That of 1.30.8 is the first to speak of it as already there.
		Parts: []precheck.Part{
			{What: "jwksUri", Backports: []string{"1.29.7", "1.30.8", "1.31.1"}, Match: linkLocalKeySets},
		},
	},
	{
		ID: "ra-cert-ttl-cap", Minor: 32, Severity: api.SeverityWarning, Source: precheck.ChangeNotes(32),
		Backports: []string{"1.29.9", "1.30.6", "1.31.2"},
		Summary: "SECRET_TTL asks for certificates that live longer than istiod now allows when Kubernetes signs " +
			"them (48h by default).",
		Fix:   "Lower SECRET_TTL, or raise MAX_RA_WORKLOAD_CERT_TTL on istiod.",
		Match: raCertTTLCap,
	},
}

func authzHostHeaderCase(c *precheck.Check) {
	for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
		var hosts []string
		for _, rule := range policy.Spec.GetRules() {
			for _, when := range rule.GetWhen() {
				key := strings.ToLower(when.GetKey())
				if key == "request.headers[:authority]" || key == "request.headers[host]" {
					hosts = slices.Concat(hosts, when.GetValues(), when.GetNotValues())
				}
			}
		}
		ref := snapshot.AuthorizationPolicies.Ref(policy)
		if slices.ContainsFunc(hosts, func(host string) bool { return host != strings.ToLower(host) }) {
			c.Found(ref)
		} else if len(hosts) > 0 {
			c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{ref},
				Summary: "These policies have a condition on the host header, which now also matches requests that " +
					"write the host with capitals."})
		}
	}
}

// backendTLSPolicyFailsClosed goes by the policy's status, which saves reading every ConfigMap.
func backendTLSPolicyFailsClosed(c *precheck.Check) {
	for _, policy := range snapshot.BackendTLSPolicies.In(c.Snapshot) {
		if len(policy.Spec.Validation.CACertificateRefs) == 0 ||
			policy.Annotations["istio.io/ignore-policy-attachment"] == "true" {
			continue
		}
		var resolved, failed bool
		for _, ancestor := range policy.Status.Ancestors {
			condition := meta.FindStatusCondition(ancestor.Conditions, "ResolvedRefs")
			if condition != nil && condition.ObservedGeneration >= policy.Generation {
				resolved = resolved || condition.Status == metav1.ConditionTrue
				failed = failed || condition.Status == metav1.ConditionFalse
			}
		}
		if ref := snapshot.BackendTLSPolicies.Ref(policy); failed {
			c.Found(ref)
		} else if !resolved {
			c.Report(precheck.Hit{Severity: api.SeverityWarning, Candidate: true, Objects: []api.Object{ref},
				Summary: "The status of these policies does not say whether their CA exists. If it does not, " +
					"sidecars now fail the request instead of using plain text.",
				Fix: "Check that each object in caCertificateRefs exists and has the key ca.crt."})
		}
	}
}

// parseModuleURL takes a URL without a scheme for an OCI image, as Istio does. A malformed one is empty.
func parseModuleURL(text string) *url.URL {
	if !strings.Contains(text, "://") {
		text = "oci://" + text
	}
	if parsed, err := url.Parse(text); err == nil {
		return parsed
	}
	return &url.URL{}
}

func wasmModuleURLs(c *precheck.Check) map[api.Object]*url.URL {
	urls := map[api.Object]*url.URL{}
	for _, plugin := range snapshot.WasmPlugins.In(c.Snapshot) {
		urls[snapshot.WasmPlugins.Ref(plugin)] = parseModuleURL(plugin.Spec.GetUrl())
	}
	for _, extension := range snapshot.TrafficExtensions.In(c.Snapshot) {
		urls[snapshot.TrafficExtensions.Ref(extension)] = parseModuleURL(extension.Spec.GetWasm().GetUrl())
	}
	return urls
}

func wasmNoPlaintextFallback(c *precheck.Check) {
	urls := wasmModuleURLs(c)
	if len(urls) == 0 {
		return
	}
	listed := map[string]bool{}
	for _, setting := range c.Planned().ProxyEnv()["WASM_INSECURE_REGISTRIES"] {
		for host := range strings.SplitSeq(setting.Value, ",") {
			listed[host] = true
		}
	}
	for ref, module := range urls {
		host := module.Hostname()
		address, _ := netip.ParseAddr(host)
		local := module.Port() != "" && module.Port() != "443" || host == "localhost" || address.IsPrivate() ||
			address.IsLoopback() ||
			strings.Contains(host+".", ".svc.") || strings.HasSuffix(host, ".local")
		if module.Scheme == "oci" && local && !listed["*"] && !listed[module.Host] {
			c.Found(ref)
		}
	}
}

// isMetadataHost judges the text alone: no name is resolved, and nothing is contacted.
func isMetadataHost(host string) bool {
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if address, err := netip.ParseAddr(host); err == nil {
		if address = address.Unmap(); address.IsLinkLocalUnicast() {
			return true
		}
		host = address.String()
	}
	return host == "metadata.google.internal" || host == "fd00:ec2::254" || host == "100.100.100.200"
}

func linkLocalModules(c *precheck.Check) {
	for ref, module := range wasmModuleURLs(c) {
		if isMetadataHost(module.Hostname()) {
			c.Found(ref)
		}
	}
}

func linkLocalKeySets(c *precheck.Check) {
	precheck.Each(snapshot.RequestAuthentications,
		func(_ *precheck.Check, policy *snapshot.RequestAuthentication) bool {
			return slices.ContainsFunc(policy.Spec.GetJwtRules(), func(rule *security.JWTRule) bool {
				keys, err := url.Parse(rule.GetJwksUri())
				return err == nil && isMetadataHost(keys.Hostname())
			})
		})(c)
}

func raCertTTLCap(c *precheck.Check) {
	planned := c.Planned()
	if ca, _ := planned.IstiodEnv("EXTERNAL_CA"); ca.Value != "ISTIOD_RA_KUBERNETES_API" {
		return
	}
	limit := planned.Duration("MAX_RA_WORKLOAD_CERT_TTL", 48*time.Hour)
	for _, setting := range planned.ProxyEnv()["SECRET_TTL"] {
		if ttl, err := time.ParseDuration(setting.Value); err == nil && ttl > limit {
			c.Found(setting.Ref)
		}
	}
}
