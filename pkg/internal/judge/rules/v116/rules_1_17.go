package v116

import (
	"regexp"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const news117 = "https://istio.io/latest/news/releases/1.17.x/announcing-1.17/"

var rules117 = []precheck.Rule{
	{
		ID: "managed-gateway-renamed", Minor: 17, Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: news117 + "upgrade-notes/",
		Summary: "istiod gives these gateways a new Deployment and Service named NAME-CLASS, " +
			"so their address can change.",
		Fix:   "Annotate each Gateway with gateway.istio.io/name-override set to its own name.",
		Match: managedGatewayRenamed,
	},
	{
		ID: "istioctl-auth-plugins", Minor: 17, Severity: api.SeverityNote, Advisory: true,
		Source:  news117 + "upgrade-notes/",
		Summary: "istioctl can no longer log in with a kubeconfig whose auth-provider is gcp or azure.",
		Fix:     "Switch the kubeconfig to gke-gcloud-auth-plugin or kubelogin.",
	},
	{
		ID: "native-stats", Minor: 17, Severity: api.SeverityWarning, Candidate: true,
		Source: news117 + "change-notes/",
		OptOut: precheck.OptOut{Flag: nativeStatsFlag},
		Summary: "Metrics now come from a native filter. These customise them in ways that may need the Wasm one, " +
			"so labels can change or go missing.",
		Fix: "Use only Envoy's standard attributes, drop patches of envoy.wasm.stats, and compare the " +
			"metrics on a canary.",
		Match: dependsOnWasmStats,
	},
	{
		ID: "referencepolicy-dropped", Minor: 17, Severity: api.SeverityBlocker, Source: news117 + "change-notes/",
		Reads:   []*snapshot.Resource{snapshot.ReferencePolicies.Resource},
		Summary: "istiod ignores ReferencePolicies, so the references across namespaces that these allow are refused.",
		Fix:     "Replace each with a ReferenceGrant that has the same spec.",
		Match: func(c *precheck.Check) {
			for _, policy := range snapshot.ReferencePolicies.In(c.Snapshot) {
				c.Found(snapshot.ReferencePolicies.Ref(policy))
			}
		},
	},
	{
		ID: "operator-chart-url", Minor: 17, Severity: api.SeverityWarning, Source: news117 + "change-notes/",
		Reads:   []*snapshot.Resource{snapshot.IstioOperators.Resource},
		Summary: "installPackagePath is a URL, and the operator no longer downloads charts.",
		Fix:     "Point it at a local folder, or remove it to use the built-in charts.",
		Match: precheck.Each(snapshot.IstioOperators, func(_ *precheck.Check, operator *snapshot.IstioOperator) bool {
			return strings.Contains(operator.Spec.InstallPackagePath, "://")
		}),
	},
}

func managedGatewayRenamed(c *precheck.Check) {
	losesAccount := map[string][]api.Object{}
	for _, g := range c.KubeGateways() {
		if !precheck.IsManaged(g) {
			continue
		}
		if g.Annotations["gateway.istio.io/name-override"] == "" {
			c.Found(g.Ref())
		}
		if g.Annotations["gateway.istio.io/service-account"] != "default" {
			losesAccount[g.Namespace] = append(losesAccount[g.Namespace], g.Ref())
		}
	}
	if len(losesAccount) == 0 {
		return
	}
	for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
		for _, namespace := range defaultAccountsNamedBy(policy) {
			if gateways := losesAccount[namespace]; len(gateways) > 0 {
				c.Report(precheck.Hit{
					Candidate: true,
					Objects:   append([]api.Object{snapshot.AuthorizationPolicies.Ref(policy)}, gateways...),
					Summary: "These gateways stop running as ServiceAccount default, so policies that name that " +
						"account no longer match them.",
					Fix: "Annotate each Gateway with gateway.istio.io/service-account=default, " +
						"or add its new account to the policies.",
				})
			}
		}
	}
}

var defaultAccountPrincipal = regexp.MustCompile(`/ns/([^/]+)/sa/default$`)

// defaultAccountsNamedBy returns the namespaces whose default ServiceAccount a policy names.
func defaultAccountsNamedBy(policy *snapshot.AuthorizationPolicy) []string {
	var principals, namespaces []string
	for _, rule := range policy.Spec.GetRules() {
		for _, from := range rule.GetFrom() {
			principals = slices.Concat(principals, from.GetSource().GetPrincipals(),
				from.GetSource().GetNotPrincipals())
		}
		for _, condition := range rule.GetWhen() {
			if condition.GetKey() == "source.principal" {
				principals = slices.Concat(principals, condition.GetValues(), condition.GetNotValues())
			}
		}
	}
	for _, principal := range principals {
		if match := defaultAccountPrincipal.FindStringSubmatch(principal); match != nil {
			namespaces = append(namespaces, match[1])
		}
	}
	return namespaces
}

// portableExpression is nothing, a constant, or one of the attributes that Envoy offers to every filter.
var portableExpression = regexp.MustCompile(`^(|'[^']*'|"[^"]*"|` +
	`(request|response|connection|upstream|source|destination)\.\w+(\[['"][^'"]*['"]\])?)$`)

func dependsOnWasmStats(c *precheck.Check) {
	for _, telemetry := range snapshot.Telemetries.In(c.Snapshot) {
		for _, metrics := range telemetry.Spec.GetMetrics() {
			for _, override := range metrics.GetOverrides() {
				for _, tag := range override.GetTagOverrides() {
					if !portableExpression.MatchString(strings.TrimSpace(tag.GetValue())) {
						c.Found(snapshot.Telemetries.Ref(telemetry))
					}
				}
			}
		}
	}
	for _, filter := range c.UserFilters() {
		if precheck.Mentions(filter, "envoy.wasm.stats") {
			c.Found(snapshot.EnvoyFilters.Ref(filter))
		}
	}
}
