package v130

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	autoSendUnhealthy = "PILOT_AUTO_SEND_UNHEALTHY_ENDPOINTS"
)

var rules131 = []precheck.Rule{
	{
		ID: "send-unhealthy-endpoints", Minor: 31, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.UpgradeNotes(31),
		OptOut: precheck.OptOut{Flag: autoSendUnhealthy, Value: false, Compat: 30},
		Summary: "Proxies now learn of unready endpoints. These filters change the panic threshold, " +
			"below which Envoy sends traffic to them too.",
		Fix:   "Leave healthy_panic_threshold at 0, or set " + autoSendUnhealthy + "=false on istiod.",
		Match: sendUnhealthyEndpoints,
	},
	{
		ID: "workloadentry-hbone-label", Minor: 31, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(31),
		Backports: []string{"1.29.6", "1.30.3"},
		Summary: "These entries registered themselves before Istio marked them as speaking HBONE, " +
			"so ambient clients keep reaching them in plain text.",
		Fix:   "Register them again, or label those that speak HBONE networking.istio.io/tunnel=http.",
		Match: workloadEntryHBONELabel,
	},
	{
		ID: "upstream-span-flag-removed", Minor: 31, Severity: api.SeverityWarning, Source: precheck.UpgradeNotes(31),
		Explains: []string{"PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY"},
		Summary: "PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY=false stops working, so gateways emit one more span for each " +
			"traced request.",
		Fix: "Allow for more trace data, and leave the variable out of the new revision's settings.",
		Match: func(c *precheck.Check) {
			for _, side := range []precheck.Settings{c.Running(), c.Planned()} {
				if setting, off := side.IstiodFlag("PILOT_SPAWN_UPSTREAM_SPAN_FOR_GATEWAY", false); off {
					c.Found(setting.Ref)
				}
			}
		},
	},
	{
		ID: "wds-reconnect-size", Minor: 31, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(31),
		Backports: []string{"1.29.7", "1.30.4"},
		Summary: "On reconnecting, ztunnel lists all that it knows in one message. If that is too large for istiod, " +
			"it never gets back in.",
		Fix: "Raise ISTIO_GPRC_MAXRECVMSGSIZE (spelt so, in bytes) on istiod: 1 MiB for every 10,000 objects, " +
			"and some to spare.",
		Match: wdsReconnectSize,
	},
	{
		ID: "xds-api-generator-auth", Minor: 31, Severity: api.SeverityNote, Advisory: true,
		Source:    precheck.UpgradeNotes(31),
		OptOut:    precheck.OptOut{Flag: "ENABLE_XDS_API_GENERATOR_AUTH", Value: false},
		Backports: []string{"1.29.7", "1.30.4"},
		Summary: "A tool that reads Istio's config from istiod over MCP now needs an identity of the control " +
			"plane's namespace.",
		Fix: "Run it in that namespace, or set ENABLE_XDS_API_GENERATOR_AUTH=false on istiod.",
	},
	{
		ID: "strict-gateway-merging", Minor: 31, Severity: api.SeverityBlocker, Source: precheck.ChangeNotes(31),
		OptOut: precheck.OptOut{Flag: "PILOT_ENABLE_STRICT_GATEWAY_MERGING", Value: false, Compat: 30},
		Summary: "These Istio Gateways select the pods of a Gateway API gateway in another namespace, " +
			"which stop serving their hosts.",
		Fix:   "Move each to the namespace of those pods, or set PILOT_ENABLE_STRICT_GATEWAY_MERGING=false on istiod.",
		Match: strictGatewayMerging,
	},
	{
		ID: "destinationrule-beats-backend-policy", Minor: 31, Severity: api.SeverityWarning,
		Source: precheck.ChangeNotes(31),
		Summary: "A DestinationRule and a backend policy configure the same Service. Where both set a field, " +
			"the DestinationRule now wins even if it is the newer.",
		Fix:   "Set each field in only one of them.",
		Reads: []*snapshot.Resource{snapshot.BackendTrafficPolicies.Resource},
		Match: destinationRuleBeatsBackendPolicy,
	},
	{
		ID: "default-export-to-honoured", Minor: 31, Severity: api.SeverityNote, Source: precheck.ChangeNotes(31),
		Backports: []string{"1.30.3"},
		Summary: "A default export list has namespaces beside \".\". They were ignored, and now see the exported " +
			"services or routes.",
		Fix: "Remove those that should not.",
		Match: func(c *precheck.Check) {
			config := c.Planned().MeshConfig()
			for _, key := range []string{"defaultServiceExportTo", "defaultVirtualServiceExportTo"} {
				names := config.Find(key)
				if slices.Contains(names, ".") &&
					slices.ContainsFunc(names, func(name any) bool { return name != "." }) {
					c.Found(config.Ref)
				}
			}
		},
	},
	{
		ID: "nftables-unpinned", Minor: 31, Severity: api.SeverityWarning, Candidate: true,
		Source:    precheck.ChangeNotes(31),
		Backports: []string{"1.29.7", "1.30.4"},
		Summary:   "The distroless images bring a newer nftables, whose rules can crash an old nft on the node.",
		Fix:       "Update the nftables package on the nodes first.",
		Match:     nftablesUnpinned,
	},
}

func sendUnhealthyEndpoints(c *precheck.Check) {
	for _, filter := range c.UserFilters() {
		if precheck.Mentions(filter, "healthy_panic_threshold", "healthyPanicThreshold") {
			c.Found(snapshot.EnvoyFilters.Ref(filter))
		}
	}
	unready := map[string][]labels.Set{}
	for _, w := range c.Meshed() {
		if i := slices.IndexFunc(w.Pods, func(pod *corev1.Pod) bool {
			return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && !mesh.Ready(pod)
		}); i >= 0 {
			unready[w.Ref.Namespace] = append(unready[w.Ref.Namespace], w.Pods[i].Labels)
		}
	}
	if len(unready) == 0 {
		return
	}
	exempt := map[api.Object]bool{}
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		if rule.Spec.GetTrafficPolicy().GetOutlierDetection().GetMinHealthPercent() > 0 {
			exempt[precheck.ServiceFor(rule.Spec.GetHost(), rule.Namespace)] = true
		}
	}
	for _, service := range snapshot.Services.In(c.Snapshot) {
		ref, selector := snapshot.Services.Ref(service), labels.ValidatedSetSelector(service.Spec.Selector)
		if len(selector) > 0 && !service.Spec.PublishNotReadyAddresses && !exempt[ref] &&
			slices.ContainsFunc(unready[service.Namespace], func(set labels.Set) bool {
				return selector.Matches(set)
			}) {
			c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{ref},
				Summary: "These Services have unready pods, which proxies will now list as unhealthy endpoints. " +
					"They still get no traffic.",
				Fix: "Check alerts on endpoint counts, or set " + autoSendUnhealthy + "=false on istiod."})
		}
	}
}

func workloadEntryHBONELabel(c *precheck.Check) {
	if c.Ambient() == nil {
		return
	}
	const tunnel = "networking.istio.io/tunnel"
	precheck.Each(snapshot.WorkloadEntries, func(_ *precheck.Check, entry *snapshot.WorkloadEntry) bool {
		return entry.Annotations["istio.io/autoRegistrationGroup"] != "" && entry.Labels[tunnel] != "http" &&
			entry.Spec.GetLabels()[tunnel] != "http"
	})(c)
}

func wdsReconnectSize(c *precheck.Check) {
	ztunnel := c.Ambient()
	if ztunnel == nil {
		return
	}
	const mebibyte, objectsPerMebibyte, near = 1 << 20, 10_000, 0.8
	setting, _ := c.Planned().IstiodEnv("ISTIO_GPRC_MAXRECVMSGSIZE")
	limit, err := strconv.ParseFloat(setting.Value, 64)
	if err != nil || limit <= 0 {
		limit = 4 * mebibyte
	}
	room := limit / mebibyte * objectsPerMebibyte
	count := len(c.Snapshot.Objects(snapshot.Services.Resource)) +
		len(c.Snapshot.Objects(snapshot.WorkloadEntries.Resource))
	for _, w := range c.Workloads() {
		count += len(w.Pods)
	}
	if float64(count) < near*room {
		return
	}
	hit := precheck.Hit{Objects: []api.Object{ztunnel.Ref},
		Summary: fmt.Sprintf("The cluster has %d pods, Services and WorkloadEntries, and istiod's message limit fits "+
			"about %.0f. Past it, a ztunnel cannot reconnect.", count, room)}
	if float64(count) < room {
		hit.Severity = api.SeverityWarning
	}
	c.Report(hit)
}

func strictGatewayMerging(c *precheck.Check) {
	if _, scoped := c.Running().IstiodFlag("PILOT_SCOPE_GATEWAY_TO_NAMESPACE", true); scoped {
		return
	}
	for _, target := range c.KubeGateways() {
		if !precheck.IsManaged(target) || target.Workload == nil || target.Workload.Role != mesh.RoleKubeGateway {
			continue
		}
		for _, gateway := range snapshot.IstioGateways.In(c.Snapshot) {
			selector := labels.ValidatedSetSelector(gateway.Spec.GetSelector())
			if gateway.Namespace == target.Namespace || !selector.Matches(labels.Set(target.Workload.Template.Labels)) {
				continue
			}
			hit := precheck.Hit{Objects: []api.Object{snapshot.IstioGateways.Ref(gateway)}}
			if len(selector) == 0 {
				hit.Severity = api.SeverityWarning
				hit.Summary = "These Istio Gateways have no selector, so today they also configure Gateway API " +
					"gateways in other namespaces. That ends."
			}
			c.Report(hit)
		}
	}
}

func destinationRuleBeatsBackendPolicy(c *precheck.Check) {
	rules := map[api.Object][]api.Object{}
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		if len(precheck.TrafficPolicies(rule)) > 0 {
			service := precheck.ServiceFor(rule.Spec.GetHost(), rule.Namespace)
			rules[service] = append(rules[service], snapshot.DestinationRules.Ref(rule))
		}
	}
	if len(rules) == 0 {
		return
	}
	compare := func(policy api.Object, target gatewayv1.LocalPolicyTargetReference) {
		if rivals := rules[api.Object{
			Kind: string(target.Kind), Namespace: policy.Namespace, Name: string(target.Name),
		}]; len(rivals) > 0 {
			c.Found(append([]api.Object{policy}, rivals...)...)
		}
	}
	for _, policy := range snapshot.BackendTLSPolicies.In(c.Snapshot) {
		for _, target := range policy.Spec.TargetRefs {
			compare(snapshot.BackendTLSPolicies.Ref(policy), target.LocalPolicyTargetReference)
		}
	}
	if _, alpha := c.Planned().IstiodFlag(precheck.AlphaGatewayAPI, true); alpha {
		for _, policy := range snapshot.BackendTrafficPolicies.In(c.Snapshot) {
			for _, target := range policy.Spec.TargetRefs {
				compare(snapshot.BackendTrafficPolicies.Ref(policy), target)
			}
		}
	}
}

func nftablesUnpinned(c *precheck.Check) {
	native, _ := c.Planned().Value("global.nativeNftables")
	if !native.Is(true) {
		return
	}
	// An overlay may get the variant from a profile, which shows only in what runs.
	for _, side := range []precheck.Settings{c.Planned(), c.Running()} {
		variant, _ := side.Value("global.variant")
		tag, _ := side.Value("global.tag")
		imageType, _ := side.MeshConfig().Text("defaultConfig.image.imageType")
		if strings.Contains(variant.Value+tag.Value+imageType, "distroless") {
			c.Found(native.Ref)
		}
	}
}
