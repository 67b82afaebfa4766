package v116

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	networking "istio.io/api/networking/v1alpha3"
	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const news119 = "https://istio.io/latest/news/releases/1.19.x/announcing-1.19/"

var rules119 = []precheck.Rule{
	{
		ID: "envoyfilter-legacy-names", Minor: 19, Severity: api.SeverityBlocker, Source: news119 + "upgrade-notes/",
		Summary: "A patch looks for a filter by a short name such as envoy.router. That finds nothing now, " +
			"and the patch is silently left out.",
		Fix: "Match on the full name, such as envoy.filters.http.router.",
		Match: precheck.EachPatch(func(p *precheck.Patch) bool {
			filter := p.GetMatch().GetListener().GetFilterChain().GetFilter()
			return legacyFilterName.MatchString(filter.GetName()) ||
				legacyFilterName.MatchString(filter.GetSubFilter().GetName())
		}),
	},
	{
		ID: "envoyfilter-needs-type-url", Minor: 19, Severity: api.SeverityBlocker, Source: news119 + "upgrade-notes/",
		Summary: "A patch adds a filter by its name only. Envoy now needs the type, and rejects config without it.",
		Fix:     "Give the filter a typed_config that has an @type.",
		Match:   precheck.EachPatch(addsUntypedFilter),
	},
	{
		ID: "envoyfilter-xds-v2", Minor: 19, Severity: api.SeverityBlocker, Source: news119 + "change-notes/",
		Summary: "A patch uses a type from Envoy's v2 API, which is now rejected.",
		Fix:     "Rewrite it with the matching v3 type.",
		Match: precheck.EachPatch(func(p *precheck.Patch) bool {
			return holdsV2Type(p.GetPatch().GetValue().AsMap())
		}),
	},
	{
		ID: "base-chart-rbac", Minor: 19, Severity: api.SeverityWarning, Source: news119 + "upgrade-notes/",
		Reads: []*snapshot.Resource{snapshot.RoleBindings.Resource, snapshot.ClusterRoleBindings.Resource},
		Summary: "These rely on ServiceAccount istiod-service-account or on a ClusterRole that upgrading the base " +
			"chart deletes.",
		Fix: "Move them, and any token of that account, to istiod's own account and the roles named " +
			"istiod-clusterrole* or istio-reader-clusterrole*.",
		Match: baseChartRBAC,
	},
	{
		ID: "service-parentref-group", Minor: 19, Severity: api.SeverityBlocker, Source: news119 + "upgrade-notes/",
		Summary: "These routes name a Service as parent but leave its group at the default, so they stop applying.",
		Fix:     `Add group: "" to that entry of parentRefs.`,
		Match: func(c *precheck.Check) {
			for _, kind := range snapshot.RouteKinds() {
				precheck.Each(kind, hasServiceParentInDefaultGroup)(c)
			}
		},
	},
	{
		ID: "gateway-chart-replicas", Minor: 19, Severity: api.SeverityNote, Candidate: true,
		Source:  news119 + "change-notes/",
		Reads:   []*snapshot.Resource{snapshot.Autoscalers.Resource},
		Summary: "No autoscaler sizes these gateways, and their chart no longer sets a number of replicas by default.",
		Fix:     "Set replicaCount in their Helm values.",
		Match:   precheck.Each(snapshot.Deployments, isUnscaledChartGateway),
	},
	{
		ID: "default-request-timeout", Minor: 19, Severity: api.SeverityWarning, Source: news119 + "change-notes/",
		Explains: []string{"ISTIO_DEFAULT_REQUEST_TIMEOUT"},
		Summary: "The new istiod ignores ISTIO_DEFAULT_REQUEST_TIMEOUT, so requests on routes without their own " +
			"timeout can wait forever.",
		Fix: "Set timeout on the VirtualService routes that need one.",
		Match: func(c *precheck.Check) {
			setting, _ := c.Running().IstiodEnv("ISTIO_DEFAULT_REQUEST_TIMEOUT")
			if timeout, err := time.ParseDuration(setting.Value); err == nil && timeout > 0 {
				c.Found(setting.Ref)
			}
		},
	},
	{
		ID: "spiffe-bundle-endpoints", Minor: 19, Severity: api.SeverityBlocker, Source: news119 + "change-notes/",
		Explains: []string{"SPIFFE_BUNDLE_ENDPOINTS"},
		Summary:  "The new istiod ignores SPIFFE_BUNDLE_ENDPOINTS, so it stops trusting the domains listed there.",
		Fix: "List each endpoint as a spiffeBundleUrl under caCertificates in the mesh config, " +
			"and unset the variable.",
		Match: func(c *precheck.Check) {
			if setting, _ := c.Running().IstiodEnv("SPIFFE_BUNDLE_ENDPOINTS"); setting.Value != "" {
				c.Found(setting.Ref)
			}
		},
	},
}

var legacyFilterName = regexp.MustCompile(`^envoy\.(buffer|client_ssl_auth|cors|csrf|ext_authz|fault|` +
	`grpc_http1_bridge|grpc_json_transcoder|grpc_web|gzip|health_check|http_connection_manager|http_dynamo_filter|` +
	`ip_tagging|lua|mongo_proxy|rate_limit|ratelimit|redis_proxy|router|squash|tcp_proxy|listener\.(http_inspector|` +
	`original_dst|original_src|proxy_protocol|tls_inspector))$`)

func addsUntypedFilter(p *precheck.Patch) bool {
	value := precheck.Document{Root: p.GetPatch().GetValue().AsMap()}
	switch p.GetApplyTo() {
	case networking.EnvoyFilter_HTTP_FILTER, networking.EnvoyFilter_NETWORK_FILTER,
		networking.EnvoyFilter_LISTENER_FILTER:
		// A merge keeps the type of the filter that is already there.
		operation := p.GetPatch().GetOperation()
		adds := insertsFilter(p) || operation == networking.EnvoyFilter_Patch_ADD ||
			operation == networking.EnvoyFilter_Patch_REPLACE
		if adds && isUntypedFilter(value) {
			return true
		}
	}
	return listsUntypedFilter(value)
}

func insertsFilter(p *precheck.Patch) bool {
	return strings.HasPrefix(p.GetPatch().GetOperation().String(), "INSERT_")
}

func isUntypedFilter(filter precheck.Document) bool {
	return len(filter.Find("name")) > 0 && len(filter.Find("typedConfig"))+len(filter.Find("configDiscovery")) == 0
}

// listsUntypedFilter follows only Envoy's own lists of filters, since a plugin's settings may use the same words.
func listsUntypedFilter(parent precheck.Document) bool {
	for _, path := range []string{
		"filters", "listenerFilters", "filterChains.filters", "defaultFilterChain.filters", "typedConfig.httpFilters",
		"typedConfig.value.httpFilters",
	} {
		for _, found := range parent.Find(path) {
			if filter := (precheck.Document{Root: found}); isUntypedFilter(filter) || listsUntypedFilter(filter) {
				return true
			}
		}
	}
	return false
}

var envoyV2Type = regexp.MustCompile(`(^|/)envoy\..*\.v2\.`)

func holdsV2Type(node any) bool {
	switch container := node.(type) {
	case []any:
		return slices.ContainsFunc(container, holdsV2Type)
	case map[string]any:
		for key, value := range container {
			if text, _ := value.(string); key == "@type" && envoyV2Type.MatchString(text) || holdsV2Type(value) {
				return true
			}
		}
	}
	return false
}

func baseChartRBAC(c *precheck.Check) {
	const account = "istiod-service-account"
	// The chart names its roles and its own bindings alike.
	dropped := []string{"istiod-" + c.IstioNamespace, "istio-reader-" + c.IstioNamespace}
	relies := func(name string, role rbacv1.RoleRef, subjects []rbacv1.Subject, namespace string) bool {
		return !slices.Contains(dropped, name) && (role.Kind == "ClusterRole" && slices.Contains(dropped, role.Name) ||
			slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool {
				return s.Kind == rbacv1.ServiceAccountKind && s.Name == account &&
					cmp.Or(s.Namespace, namespace) == c.IstioNamespace
			}))
	}
	precheck.Each(snapshot.RoleBindings, func(_ *precheck.Check, b *rbacv1.RoleBinding) bool {
		return relies(b.Name, b.RoleRef, b.Subjects, b.Namespace)
	})(c)
	precheck.Each(snapshot.ClusterRoleBindings, func(_ *precheck.Check, b *rbacv1.ClusterRoleBinding) bool {
		return relies(b.Name, b.RoleRef, b.Subjects, "")
	})(c)
	for _, w := range c.Workloads() {
		if w.Ref.Namespace == c.IstioNamespace && w.Template.Spec.ServiceAccountName == account {
			c.Found(w.Ref)
		}
	}
}

// hasServiceParentInDefaultGroup passes over other groups, which belong to other meshes and never attached to Istio.
func hasServiceParentInDefaultGroup(_ *precheck.Check, route *snapshot.Route) bool {
	return slices.ContainsFunc(route.Spec.Parents(), func(parent gatewayv1.ParentReference) bool {
		return ptr.Deref(parent.Kind, "") == "Service" &&
			ptr.Deref(parent.Group, gatewayv1.GroupName) == gatewayv1.GroupName
	})
}

func isUnscaledChartGateway(c *precheck.Check, d *appsv1.Deployment) bool {
	if !strings.HasPrefix(d.Labels["helm.sh/chart"], "gateway-") || mesh.Proxy(&d.Spec.Template.Spec) == nil ||
		!c.Sees(snapshot.Autoscalers.Resource) {
		return false
	}
	for _, autoscaler := range snapshot.Autoscalers.In(c.Snapshot) {
		target := autoscaler.Spec.ScaleTargetRef
		if autoscaler.Namespace == d.Namespace && target.Kind == snapshot.Deployments.Kind && target.Name == d.Name {
			return false
		}
	}
	return true
}
