package v124

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules124 = []precheck.Rule{
	{
		ID: "ambient-dns-upgrade-order", Minor: 24, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(24),
		Summary: "Ambient DNS capture is on. Pods lose name resolution if ztunnel is upgraded before they have " +
			"restarted under the new CNI agent.",
		Fix: "Upgrade istio-cni, restart the ambient workloads, and only then upgrade ztunnel.",
		Match: func(c *precheck.Check) {
			if capture, _ := c.CNIConfig("AMBIENT_DNS_CAPTURE"); capture.Is(true) && c.Ambient() != nil {
				c.Found(capture.Ref)
			}
		},
	},
	{
		ID: "telemetry-cel-attributes", Minor: 24, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(24),
		Summary: "An expression or log format uses a peer, node or Wasm attribute by its old name, " +
			"which has no value on new proxies.",
		Fix: `Use filter_state.downstream_peer, filter_state.upstream_peer, xds.node and ` +
			`filter_state["wasm.NAME"]. Choose between old and new with has() until all proxies have moved.`,
		Match: telemetryCELAttributes,
	},
	{
		ID: "no-default-503-retry", Minor: 24, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.UpgradeNotes(24),
		OptOut: precheck.OptOut{Flag: "EXCLUDE_UNSAFE_503_FROM_DEFAULT_RETRY", Compat: 23},
		Summary: "These routes ask for retries on the default conditions, which no longer cover a 503 response, " +
			"so callers may see more errors.",
		Fix: "Where a request is safe to repeat, set retryOn to " +
			"connect-failure,refused-stream,unavailable,cancelled,503, which keeps today's conditions.",
		Match: noDefault503Retry,
	},
	{
		ID: "destinationrule-merge-exportto", Minor: 24, Severity: api.SeverityWarning,
		Source: precheck.UpgradeNotes(24),
		OptOut: precheck.OptOut{Flag: "ENABLE_ENHANCED_DESTINATIONRULE_MERGE", Compat: 23},
		Summary: "DestinationRules for one host differ in exportTo and are no longer merged into one, " +
			"so a client may lose subsets or a traffic policy.",
		Fix:   "Give them the same exportTo, or make them one rule.",
		Match: destinationRuleMergeExportTo,
	},
	{
		ID: "external-tls-prefers-rule", Minor: 24, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(24),
		OptOut: precheck.OptOut{Flag: "PREFER_DESTINATIONRULE_TLS_FOR_EXTERNAL_SERVICES", Compat: 23},
		Summary: "For external hosts, proxies now use the certificate files of the DestinationRule instead of those " +
			"in ISTIO_META_TLS_CLIENT_* variables.",
		Fix:   "Check that the rule names the right files, and that they are mounted in the proxies.",
		Match: externalTLSPrefersRule,
	},
	{
		ID: "core-dump-annotation", Minor: 24, Severity: api.SeverityNote, Source: precheck.ChangeNotes(24),
		Summary: "The annotation sidecar.istio.io/enableCoreDump no longer has an effect.",
		Fix:     "Remove it, and set up core dumps on the nodes if you need them.",
		Match: precheck.EachMeshed(func(_ *precheck.Check, w *mesh.Workload) bool {
			return precheck.Setting{Value: w.Template.Annotations["sidecar.istio.io/enableCoreDump"]}.Is(true)
		}),
	},
	{
		ID: "inbound-retry", Minor: 24, Severity: api.SeverityNote, Advisory: true, Source: precheck.UpgradeNotes(24),
		OptOut: precheck.OptOut{Flag: "ENABLE_INBOUND_RETRY_POLICY", Compat: 23},
		Summary: "A sidecar tries an inbound request again if the connection to the application was reset before the " +
			"request went out.",
		Fix: "To turn it off, set ENABLE_INBOUND_RETRY_POLICY=false on istiod. That works up to 1.26.",
	},
	{
		ID: "envoy-bootstrap-defaults", Minor: 24, Severity: api.SeverityNote, Advisory: true,
		Source: precheck.UpgradeNotes(24),
		OptOut: precheck.OptOut{Compat: 23},
		Summary: "Some Envoy stats are absent until their first use, and the overload manager leaves static " +
			"listeners alone.",
		Fix: "Make alerts tolerate missing series. Up to 1.26, proxies can set ENABLE_DEFERRED_STATS_CREATION and " +
			"BYPASS_OVERLOAD_MANAGER_FOR_STATIC_LISTENERS to false.",
	},
	{
		ID: "cert-expiry-metrics", Minor: 24, Severity: api.SeverityNote, Advisory: true,
		Source:  precheck.ChangeNotes(24),
		Summary: "The metrics that give a certificate's expiry as a timestamp stay positive after it has expired.",
		Fix:     "Base alerts on the metrics that count the seconds left.",
	},
}

var (
	celString       = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	celInLogFormat  = regexp.MustCompile(`%CEL\((.*?)\)(?::\d+)?%`)
	celVersionGuard = regexp.MustCompile(`has\(\s*(filter_state\.(up|down)stream_peer|xds\.node)`)
	oldPeerState    = regexp.MustCompile(`wasm\.(up|down)stream_peer`)
	barePeerField   = regexp.MustCompile(`(^|[^\w.])(up|down)stream_peer\.`)
	bareAttribute   = regexp.MustCompile(`(^|[^\w.])(node\.|(up|down)stream_peer\b|istio_\w)`)
)

func usesOldAttribute(expression string) bool {
	return !celVersionGuard.MatchString(expression) &&
		(oldPeerState.MatchString(expression) || bareAttribute.MatchString(celString.ReplaceAllString(expression, "")))
}

// embedsOldAttribute looks at each string in JSON that is not all CEL, where node.
// and istio_ also begin ordinary names.
func embedsOldAttribute(encoded []byte) bool {
	tokens := json.NewDecoder(strings.NewReader(string(encoded)))
	for token, err := tokens.Token(); err == nil; token, err = tokens.Token() {
		text, _ := token.(string)
		for _, match := range celInLogFormat.FindAllStringSubmatch(text, -1) {
			if usesOldAttribute(match[1]) {
				return true
			}
		}
		if !celVersionGuard.MatchString(text) && (oldPeerState.MatchString(text) || barePeerField.MatchString(text)) {
			return true
		}
	}
	return false
}

func telemetryCELAttributes(c *precheck.Check) {
	for _, telemetry := range snapshot.Telemetries.In(c.Snapshot) {
		var expressions []string
		for _, logging := range telemetry.Spec.GetAccessLogging() {
			expressions = append(expressions, logging.GetFilter().GetExpression())
		}
		for _, metrics := range telemetry.Spec.GetMetrics() {
			for _, override := range metrics.GetOverrides() {
				for _, tag := range override.GetTagOverrides() {
					expressions = append(expressions, tag.GetValue())
				}
			}
		}
		if slices.ContainsFunc(expressions, usesOldAttribute) {
			c.Found(snapshot.Telemetries.Ref(telemetry))
		}
	}
	precheck.EachPatch(func(p *precheck.Patch) bool {
		encoded, err := protojson.Marshal(p.GetPatch())
		return err == nil && embedsOldAttribute(encoded)
	})(c)
	config := c.Planned().MeshConfig()
	formats := slices.Concat(config.Find("accessLogFormat"), config.Find("extensionProviders"))
	encoded, err := json.Marshal(formats)
	if err == nil && embedsOldAttribute(encoded) {
		c.Found(config.Ref)
	}
}

func noDefault503Retry(c *precheck.Check) {
	config := c.Planned().MeshConfig()
	attempts, _ := config.Text("defaultHttpRetryPolicy.attempts")
	retryOn, _ := config.Text("defaultHttpRetryPolicy.retryOn")
	builtIn := len(config.Find("defaultHttpRetryPolicy")) == 0 || attempts != "" && attempts != "0" && retryOn == ""
	// A route that asks for no retries fares like all other traffic, which one note covers.
	meshWide := func(object api.Object) {
		c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{object},
			Summary: "The mesh uses the default retry conditions, which no longer cover a 503 response."})
	}
	for _, service := range snapshot.VirtualServices.In(c.Snapshot) {
		for _, route := range service.Spec.GetHttp() {
			switch retries := route.GetRetries(); {
			case len(route.GetRoute()) == 0:
			case retries.GetAttempts() > 0 && retries.GetRetryOn() == "":
				c.Found(snapshot.VirtualServices.Ref(service))
			case retries == nil && builtIn:
				meshWide(snapshot.VirtualServices.Ref(service))
			}
		}
	}
	if builtIn && config.Root != nil {
		meshWide(config.Ref)
	}
}

func destinationRuleMergeExportTo(c *precheck.Check) {
	// Rules with different selectors were never merged.
	type mergeKey struct{ namespace, host, selector string }
	rules, exports := map[mergeKey][]api.Object{}, map[mergeKey][]string{}
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		key := mergeKey{
			rule.Namespace, precheck.HostIdentity(rule.Spec.GetHost(), rule.Namespace),
			fmt.Sprint(rule.Spec.GetWorkloadSelector().GetMatchLabels()),
		}
		rules[key] = append(rules[key], snapshot.DestinationRules.Ref(rule))
		exports[key] = append(exports[key],
			strings.Join(precheck.ExportedTo(rule.Namespace, rule.Spec.GetExportTo(), nil), ","))
	}
	for key, refs := range rules {
		if len(slices.Compact(exports[key])) > 1 {
			c.Found(refs...)
		}
	}
}

func externalTLSPrefersRule(c *precheck.Check) {
	var setBy []api.Object
	for name, settings := range c.Planned().ProxyEnv() {
		if strings.HasPrefix(name, "ISTIO_META_TLS_CLIENT_") {
			for _, setting := range settings {
				setBy = append(setBy, setting.Ref)
			}
		}
	}
	if len(setBy) == 0 {
		return
	}
	// external also holds each wildcard that covers an external host.
	external := map[string]bool{}
	for _, entry := range snapshot.ServiceEntries.In(c.Snapshot) {
		if entry.Spec.GetLocation() != networking.ServiceEntry_MESH_EXTERNAL {
			continue
		}
		for _, host := range entry.Spec.GetHosts() {
			external[host], external["*"] = true, true
			for _, rest, more := strings.Cut(host, "."); more; _, rest, more = strings.Cut(rest, ".") {
				external["*."+rest] = true
			}
		}
	}
	precheck.Each(snapshot.DestinationRules, func(_ *precheck.Check, rule *snapshot.DestinationRule) bool {
		return external[rule.Spec.GetHost()] &&
			slices.ContainsFunc(precheck.TLSBlocks(rule), func(tls *networking.ClientTLSSettings) bool {
				return tls.GetMode() == networking.ClientTLSSettings_SIMPLE ||
					tls.GetMode() == networking.ClientTLSSettings_MUTUAL
			})
	})(c)
	if c.HasHits() {
		c.Found(setBy...)
	}
}
