package v130

import (
	"maps"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"
	typev1beta1 "istio.io/api/type/v1beta1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	envoypatch "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/patch"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	httpRouteAuth   = "ENABLE_GATEWAY_API_HTTPROUTE_AUTH"
	envoyRBACFilter = "envoy.filters.http.rbac"
	allowRBACFilter = "istio.authorization.allow"
)

var rules132Gateway = []precheck.Rule{
	{
		ID: "gateway-rbac-filter-renamed", Minor: 32, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(32),
		Summary: "These patch a gateway's " + envoyRBACFilter + ". With " + httpRouteAuth +
			" on, its ALLOW filter is named " + allowRBACFilter +
			", so the patch misses it, and a filter inserted beside it can vanish without any error.",
		Fix:   "Add the same patch for " + allowRBACFilter + " and keep the old one, or leave the flag off.",
		Match: gatewayRBACFilterRenamed,
	},
	{
		ID: "httproute-authz-semantics", Minor: 32, Severity: api.SeverityNote, Source: precheck.ChangeNotes(32),
		Summary: "An AuthorizationPolicy targets an HTTPRoute in a way that is not enforced.",
		Fix: "Target the gateway instead. On a route, restrict with DENY: an ALLOW there only adds to what the " +
			"gateway allows.",
		Match: httpRouteAuthzSemantics,
	},
}

func gatewayRBACFilterRenamed(c *precheck.Check) {
	filters := slices.DeleteFunc(c.UserFilters(), func(f *snapshot.EnvoyFilter) bool {
		return !precheck.ReadBy(f, c.ToRevision)
	})
	for _, filter := range filters {
		misses := func(p *precheck.Patch) bool { return missesAllowFilter(c, filter, p, filters) }
		if !slices.ContainsFunc(filter.Spec.GetConfigPatches(), misses) {
			continue
		}
		hit := precheck.Hit{Objects: []api.Object{snapshot.EnvoyFilters.Ref(filter)}}
		_, now := c.Running().IstiodFlag(httpRouteAuth, true)
		if _, planned := c.Planned().IstiodFlag(httpRouteAuth, true); !now && !planned {
			hit.Severity = api.SeverityNote
			hit.Summary = "These patch a gateway's " + envoyRBACFilter +
				". They keep working, but would miss the ALLOW filter if " + httpRouteAuth + " were turned on."
			hit.Fix = "Before you turn it on, add the same patch for " + allowRBACFilter + "."
		}
		c.Report(hit)
	}
}

// anchoredAtGateway reports whether a patch looks for an HTTP filter of that name on gateways of the target version.
func anchoredAtGateway(c *precheck.Check, p *precheck.Patch, name string) bool {
	context := p.GetMatch().GetContext()
	return p.GetMatch().GetListener().GetFilterChain().GetFilter().GetSubFilter().GetName() == name &&
		(context == networking.EnvoyFilter_GATEWAY || context == networking.EnvoyFilter_ANY) &&
		envoypatch.MatchesVersion(p, c.To.String())
}

func missesAllowFilter(
	c *precheck.Check, filter *snapshot.EnvoyFilter, old *precheck.Patch, all []*snapshot.EnvoyFilter,
) bool {
	if !anchoredAtGateway(c, old, envoyRBACFilter) {
		return false
	}
	uncovered := gatewaysPatchedBy(c, filter)
	noneToday := len(uncovered) == 0
	if noneToday && old.GetMatch().GetContext() != networking.EnvoyFilter_GATEWAY {
		return false
	}
	for _, other := range all {
		if !slices.ContainsFunc(other.Spec.GetConfigPatches(), func(p *precheck.Patch) bool {
			return anchoredAtGateway(c, p, allowRBACFilter) &&
				p.GetPatch().GetOperation() == old.GetPatch().GetOperation()
		}) {
			continue
		}
		if noneToday && other.Namespace == filter.Namespace &&
			maps.Equal(other.Spec.GetWorkloadSelector().GetLabels(), filter.Spec.GetWorkloadSelector().GetLabels()) {
			return false
		}
		for gateway := range gatewaysPatchedBy(c, other) {
			delete(uncovered, gateway)
		}
	}
	return noneToday || len(uncovered) > 0
}

func isIngressClass(g *mesh.KubeGateway) bool {
	class := string(g.Spec.GatewayClassName)
	return !strings.Contains(class, "waypoint") && !strings.Contains(class, "east-west")
}

// gatewaysPatchedBy returns the gateways, waypoints aside, that a filter selects or targets.
func gatewaysPatchedBy(c *precheck.Check, filter *snapshot.EnvoyFilter) map[api.Object]bool {
	reached := map[api.Object]bool{}
	targets := filter.Spec.GetTargetRefs()
	if len(targets) == 0 {
		for _, w := range c.Selected(filter.Namespace, filter.Spec.GetWorkloadSelector().GetLabels()) {
			if w.IsGateway() && w.Role != mesh.RoleWaypoint {
				reached[w.Ref] = true
			}
		}
		return reached
	}
	for _, g := range c.KubeGateways() {
		if isIngressClass(g) && slices.ContainsFunc(targets, func(target *typev1beta1.PolicyTargetReference) bool {
			return target.GetKind() == "Gateway" && target.GetName() == g.Name && filter.Namespace == g.Namespace ||
				target.GetKind() == "GatewayClass" && target.GetName() == string(g.Spec.GatewayClassName)
		}) {
			ref := g.Ref()
			if g.Workload != nil {
				ref = g.Workload.Ref
			}
			reached[ref] = true
		}
	}
	return reached
}

func httpRouteAuthzSemantics(c *precheck.Check) {
	for _, policy := range snapshot.AuthorizationPolicies.In(c.Snapshot) {
		targets := append([]*typev1beta1.PolicyTargetReference{policy.Spec.GetTargetRef()},
			policy.Spec.GetTargetRefs()...)
		for _, target := range targets {
			if target.GetKind() != snapshot.HTTPRoutes.Kind {
				continue
			}
			if hit, faulty := routePolicyFault(c, policy, target); faulty {
				hit.Objects = []api.Object{snapshot.AuthorizationPolicies.Ref(policy)}
				c.Report(hit)
			}
		}
	}
}

func routePolicyFault(
	c *precheck.Check, policy *snapshot.AuthorizationPolicy, target *typev1beta1.PolicyTargetReference,
) (precheck.Hit, bool) {
	const ignored = "These policies target an HTTPRoute but are not enforced, because "
	action := policy.Spec.GetAction()
	if _, on := c.Planned().IstiodFlag(httpRouteAuth, true); !on {
		return precheck.Hit{
			Summary: ignored + httpRouteAuth + " is off.",
			Fix:     "Target the gateway instead, or turn the flag on once the upgrade is final.",
		}, true
	}
	if action != security.AuthorizationPolicy_ALLOW && action != security.AuthorizationPolicy_DENY {
		return precheck.Hit{
			Summary: ignored + "only ALLOW and DENY work there.", Fix: "Target the gateway instead.",
		}, true
	}
	if !c.Sees(snapshot.HTTPRoutes.Resource, snapshot.KubeGateways.Resource) {
		return precheck.Hit{}, false
	}
	route := snapshot.HTTPRoutes.Get(c.Snapshot, policy.Namespace, target.GetName())
	if route == nil || target.GetNamespace() != "" && target.GetNamespace() != policy.Namespace {
		return precheck.Hit{
			Summary: ignored + "the route is not in their namespace.", Fix: "Put each policy beside its route.",
		}, true
	}
	if !slices.ContainsFunc(c.ParentGateways(route), isIngressClass) {
		return precheck.Hit{
			Summary: ignored + "the route is on no ingress gateway.",
			Fix:     "Target the Service or the waypoint instead.",
		}, true
	}
	return precheck.Hit{}, false
}
