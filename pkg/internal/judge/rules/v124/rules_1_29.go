package v124

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var rules129 = []precheck.Rule{
	{
		ID: "debug-endpoint-auth", Minor: 29, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.UpgradeNotes(29),
		Summary: "These workloads seem to use istiod's debug pages on port 15014, most of which are now closed to " +
			"callers outside Istio's namespace.",
		Fix: "Move them to Istio's namespace. ENABLE_DEBUG_ENDPOINT_AUTH=false on istiod also works, but opens " +
			"the pages to all again.",
		OptOut: precheck.OptOut{Flag: "ENABLE_DEBUG_ENDPOINT_AUTH"}, Backports: []string{"1.27.6", "1.28.4"},
		Match: debugPageCallers,
	},
	{
		ID: "stats-compression", Minor: 29, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(29),
		Summary: "The annotation sidecar.istio.io/statsCompression has no effect any more: proxies compress metrics " +
			"for any scraper that accepts it.",
		Fix: "Remove the annotation. For plain text, set statsCompression: false in the proxy config.",
		Match: precheck.EachMeshed(func(_ *precheck.Check, w *mesh.Workload) bool {
			return w.Template.Annotations["sidecar.istio.io/statsCompression"] != ""
		}),
	},
	{
		ID: "circuit-breaker-remaining", Minor: 29, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.UpgradeNotes(29),
		Summary: "These settings collect circuit breaker stats, of which the remaining_* gauges are no " +
			"longer produced.",
		Fix: "Take those gauges out of alerts and dashboards, or set " +
			"DISABLE_TRACK_REMAINING_CB_METRICS=false on istiod.",
		OptOut: precheck.OptOut{Flag: "DISABLE_TRACK_REMAINING_CB_METRICS", Compat: 28},
		Match:  circuitBreakerStats,
	},
	{
		ID: "ambient-reconcile-default", Minor: 29, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(29),
		Summary: "When the new CNI agent starts, it rewrites the traffic rules of running ambient pods. " +
			"Older pods begin to have their DNS captured.",
		Fix:    "To leave running pods alone, set cni.ambient.reconcileIptablesOnStartup=false.",
		OptOut: precheck.OptOut{Compat: 28},
		Match: func(c *precheck.Check) {
			setting, _ := c.CNIConfig("AMBIENT_RECONCILE_POD_RULES_ON_STARTUP")
			if !setting.Is(true) && c.Ambient() != nil && c.CNI() != nil {
				c.Found(c.CNI().Ref)
			}
		},
	},
	{
		ID: "ambient-dry-run-enforced", Minor: 29, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: precheck.UpgradeNotes(29),
		Summary: "With AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY on, a ztunnel older than 1.29 takes these dry-run " +
			"policies for real ones and denies traffic.",
		Fix:   "Leave that variable off until every ztunnel runs 1.29 or later.",
		Match: dryRunOnOldZtunnel,
	},
	{
		ID: "istiod-gomemlimit", Minor: 29, Severity: api.SeverityNote, Source: precheck.ChangeNotes(29),
		Summary: "istiod starts collecting garbage harder at 90% of its memory limit rather than at the limit itself.",
		Fix:     "If it runs close to the limit, raise that, or set GOMEMLIMIT or AUTOMEMLIMIT.",
		Match:   istiodMemoryTarget,
	},
	{
		ID: "app-label-regression", Severity: api.SeverityWarning,
		Source: "https://github.com/istio/istio/issues/62280",
		Summary: "From 1.29.1 until 1.30.8 and 1.31.4, metrics name a peer by app.kubernetes.io/name and " +
			"app.kubernetes.io/version. On these workloads they differ from app or version, so their series " +
			"are renamed.",
		Fix:   "Make dashboards and alerts accept both values. Leave the labels alone, as selectors rest on them.",
		Match: appLabelRegression,
	},
}

func appLabelRegression(c *precheck.Check) {
	to := c.To
	if to.AnyPatch {
		to.Patch = math.MaxInt // A bare minor stands for its newest patch.
	}
	if !to.Has(release.AppNameLabelWins) || !c.KnowsFromVersion() || c.FromVersion.Has(release.AppNameLabelWins) {
		return
	}
	for _, w := range c.Meshed() {
		differ := func(plain, qualified string) bool {
			a, b := w.Template.Labels[plain], w.Template.Labels["app.kubernetes.io/"+qualified]
			return a != "" && b != "" && a != b
		}
		// The notes of the patches that end it speak only of the name.
		switch end := to.EndOf(release.AppNameLabelWins); {
		case differ("app", "name") && end.Known():
			c.Report(precheck.Hit{Objects: []api.Object{w.Ref},
				Fix: fmt.Sprintf("Go to %s or later, or make dashboards and alerts accept both values.", end)})
		case differ("app", "name"), differ("version", "version"):
			c.Found(w.Ref)
		}
	}
}

func debugPageCallers(c *precheck.Check) {
	allowed, fix := []string{c.IstioNamespace}, ""
	if c.To.Has(release.DebugAllowedNamespaces) {
		fix = "List their namespace in istiod's DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES, or move them to Istio's."
		setting, _ := c.Planned().IstiodEnv("DEBUG_ENDPOINT_AUTH_ALLOWED_NAMESPACES")
		allowed = append(allowed, precheck.CommaSeparated(setting.Value)...)
	}
	for _, w := range c.Workloads() {
		kiali := w.Template.Labels["app"] == "kiali" || w.Template.Labels["app.kubernetes.io/name"] == "kiali"
		if !slices.Contains(allowed, w.Ref.Namespace) && (kiali || podSpecSays(&w.Template.Spec, ":15014/debug")) {
			c.Report(precheck.Hit{Objects: []api.Object{w.Ref}, Fix: fix})
		}
	}
}

func circuitBreakerStats(c *precheck.Check) {
	const gauge = "cluster.outbound|80||a.b.svc.cluster.local;.circuit_breakers.default.remaining_rq"
	for form, matches := range map[string]func(string) bool{
		"Prefixes": func(prefix string) bool { return strings.HasPrefix(gauge, prefix) },
		"Suffixes": func(suffix string) bool { return strings.Contains(suffix, "remaining_") },
		"Regexps": func(pattern string) bool {
			matched, err := regexp.MatchString("^(?:"+pattern+")$", gauge)
			return err == nil && matched || strings.Contains(pattern, "circuit_breakers") ||
				strings.Contains(pattern, "remaining_")
		},
	} {
		for _, config := range c.Planned().ProxyConfigs() {
			for _, pattern := range config.Find("proxyStatsMatcher.inclusion" + form) {
				if text := fmt.Sprint(pattern); text != "" && matches(text) {
					c.Found(config.Ref)
				}
			}
		}
		for _, w := range c.Meshed() {
			if slices.ContainsFunc(precheck.CommaSeparated(w.Template.Annotations["sidecar.istio.io/statsInclusion"+
				form]), matches) {
				c.Found(w.Ref)
			}
		}
	}
}

func dryRunOnOldZtunnel(c *precheck.Check) {
	old := func(spec *corev1.PodSpec) bool {
		proxy := mesh.Proxy(spec)
		if proxy == nil {
			return true
		}
		version := release.OfImage(proxy.Image)
		return !version.Known() || !version.Has(release.ZtunnelDryRun)
	}
	if c.Ambient() == nil || !slices.ContainsFunc(c.Workloads(), func(w *mesh.Workload) bool {
		return w.IsZtunnel() &&
			(old(&w.Template.Spec) || slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return old(&pod.Spec) }))
	}) {
		return
	}
	severity := api.SeverityNote
	if _, on := c.Planned().IstiodFlag("AMBIENT_ENABLE_DRY_RUN_AUTHORIZATION_POLICY", true); on {
		severity = api.SeverityBlocker
	}
	for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
		if (precheck.Setting{Value: policy.Annotations["istio.io/dry-run"]}).Is(true) {
			c.Report(precheck.Hit{
				Severity: severity, Objects: []api.Object{snapshot.AuthorizationPolicies.Ref(policy)},
			})
		}
	}
}

func istiodMemoryTarget(c *precheck.Check) {
	from := c.From()
	if from == nil || from.Istiod() == nil || from.Istiod().Resources.Limits.Memory().IsZero() {
		return
	}
	// The old chart's own GOMEMLIMIT refers to the limit, and so has no value here.
	fixed, _ := c.Planned().IstiodEnv("GOMEMLIMIT")
	ratio, _ := c.Planned().IstiodEnv("AUTOMEMLIMIT")
	if fixed.Value == "" && ratio.Value == "" {
		c.Found(from.Ref())
	}
}
