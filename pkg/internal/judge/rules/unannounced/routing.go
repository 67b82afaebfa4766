package unannounced

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var routingRules = []precheck.Rule{
	{
		ID: "delegating-route-order", Minor: 21, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("49539"),
		Backports: []string{"1.19.8", "1.20.4"},
		Summary: "These delegate, and share a host with a newer VirtualService that does not. They used to come " +
			"after it and now come first, so other routes may take its requests.",
		Fix: "Make the matches of the two disjoint, " +
			"or put their routes into one VirtualService in the order you want.",
		Match: delegatingRouteOrder,
	},
	{
		ID: "without-headers-absent", Minor: 22, Severity: api.SeverityWarning, Source: precheck.ReleaseNote("49537"),
		Summary: "These match on withoutHeaders with a value. A request that lacks the header used to miss that " +
			"route, and now takes it.",
		Fix:   "To keep such requests off the route, also list the header under headers, with {} as its match.",
		Match: precheck.Each(snapshot.VirtualServices, takesAbsentHeader),
	},
	{
		ID: "destinationrule-selector-first", Minor: 22, Severity: api.SeverityWarning,
		Source: source("1.22.0", "pilot/pkg/model/push_context.go"),
		Summary: "One of these has a workloadSelector, and is newer than the one for its host that has none. " +
			"It used to lend that one its subsets and traffic policy, and now borrows them instead.",
		Fix:   "Write out in each rule all the subsets and the trafficPolicy that its clients need.",
		Match: selectorRuleFirst,
	},
	{
		ID: "proxy-protocol-plaintext", Minor: 23, Severity: api.SeverityWarning,
		Source: precheck.ReleaseNote("proxy-protocol"),
		Summary: "These ask for proxyProtocol without TLS. That did nothing, and now sends the PROXY header, " +
			"which a server that does not expect it refuses.",
		Fix:   "Check that the server takes the PROXY protocol, or remove proxyProtocol.",
		Match: precheck.Each(snapshot.DestinationRules, startsProxyProtocol),
	},
	{
		ID: "same-age-order", Minor: 23, Severity: api.SeverityWarning, Candidate: true,
		Source: source("1.23.0", "pilot/pkg/model/config.go"),
		Summary: "These are for one host, were created in the same second, and have names like web and web-v2. " +
			"The longer name used to come first, and now the shorter does, with its routes or its traffic policy.",
		Fix:   "Put the two into one object, so that their order is written down.",
		Match: sameAgeOrder,
	},
	{
		ID: "upstream-cluster-semicolon", Minor: 23, Severity: api.SeverityWarning,
		Source:  "https://github.com/istio/istio/issues/54219",
		OptOut:  precheck.OptOut{Flag: "ENABLE_DELIMITED_STATS_TAG_REGEX", Compat: 22, CompatPatch: 1},
		Summary: "These log or pass on %UPSTREAM_CLUSTER%, whose value gains a semicolon at its end.",
		Fix: "Write %UPSTREAM_CLUSTER_RAW%, but only for the new revision, as proxies before 1.23 reject it: " +
			"in its overlay, or in an EnvoyFilter once all proxies have moved.",
		Match: upstreamClusterSemicolon,
	},
	{
		ID: "source-namespace-hides-destination", Minor: 24, Severity: api.SeverityWarning, Candidate: true,
		Source: source("1.24.0", "pilot/pkg/model/push_context.go"),
		Summary: "A route of these has one match with a sourceNamespace and one without. In other namespaces, " +
			"a proxy with a Sidecar keeps the route but no longer imports its destination, and answers 503.",
		Fix:   "Give each of the two matches a route of its own.",
		Match: precheck.Each(snapshot.VirtualServices, mixesSourceNamespaces),
	},
}

func delegates(vs *snapshot.VirtualService) bool {
	return slices.ContainsFunc(vs.Spec.GetHttp(), func(route *networking.HTTPRoute) bool {
		return route.GetDelegate() != nil
	})
}

// sharingHosts calls visit with each pair of VirtualServices whose HTTP routes go into one list, and whose
// first passes the test.
func sharingHosts(
	c *precheck.Check, test func(*snapshot.VirtualService) bool, visit func(a, b *snapshot.VirtualService),
) {
	lists := map[[2]string][]*snapshot.VirtualService{}
	for _, vs := range snapshot.VirtualServices.In(c.Snapshot) {
		for _, host := range vs.Spec.GetHosts() {
			for _, gateway := range precheck.BoundGateways(vs) {
				if key := [2]string{precheck.HostIdentity(host, vs.Namespace), gateway}; len(vs.Spec.GetHttp()) > 0 {
					lists[key] = append(lists[key], vs)
				}
			}
		}
	}
	for _, list := range lists {
		for _, a := range list {
			for _, b := range list {
				if a != b && test(a) {
					visit(a, b)
				}
			}
		}
	}
}

func delegatingRouteOrder(c *precheck.Check) {
	sharingHosts(c, delegates, func(root, plain *snapshot.VirtualService) {
		if !delegates(plain) && byAge(root, plain) < 0 {
			c.Found(snapshot.VirtualServices.Ref(root))
		}
	})
}

func sameAgeOrder(c *precheck.Check) {
	report := func(r *snapshot.Resource, a, b metav1.Object) {
		created := a.GetCreationTimestamp()
		if !created.Time.Equal(b.GetCreationTimestamp().Time) || a.GetName() >= b.GetName() || byAge(a, b) < 0 {
			return
		}
		hit := precheck.Hit{Objects: []api.Object{r.Ref(a), r.Ref(b)}}
		if created.IsZero() {
			hit.Severity = api.SeverityNote
			hit.Summary = strings.Replace(c.Rule.Summary, "were created", "may have been created", 1)
		}
		c.Report(hit)
	}
	sharingHosts(c, func(*snapshot.VirtualService) bool { return true }, func(a, b *snapshot.VirtualService) {
		report(snapshot.VirtualServices.Resource, a, b)
	})
	for _, rules := range rulesByHost(c) {
		for _, a := range rules {
			for _, b := range rules {
				if a.Spec.GetTrafficPolicy() != nil && b.Spec.GetTrafficPolicy() != nil &&
					!proto.Equal(a.Spec.GetTrafficPolicy(), b.Spec.GetTrafficPolicy()) &&
					proto.Equal(a.Spec.GetWorkloadSelector(), b.Spec.GetWorkloadSelector()) {
					report(snapshot.DestinationRules.Resource, a, b)
				}
			}
		}
	}
}

// rulesByHost groups the DestinationRules that istiod merges: those of one namespace for one host.
func rulesByHost(c *precheck.Check) map[[2]string][]*snapshot.DestinationRule {
	groups := map[[2]string][]*snapshot.DestinationRule{}
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		key := [2]string{rule.Namespace, precheck.HostIdentity(rule.Spec.GetHost(), rule.Namespace)}
		groups[key] = append(groups[key], rule)
	}
	return groups
}

func takesAbsentHeader(_ *precheck.Check, vs *snapshot.VirtualService) bool {
	for _, route := range vs.Spec.GetHttp() {
		for _, match := range route.GetMatch() {
			for name, value := range match.GetWithoutHeaders() {
				// A claim is not a header, and a pseudo-header is never absent.
				_, required := match.GetHeaders()[name]
				if !required && !strings.HasPrefix(name, "@") && !strings.HasPrefix(name, ":") && refusesEmpty(value) {
					return true
				}
			}
		}
	}
	return false
}

// refusesEmpty reports whether a match is on a value, and one that an absent header, taken as empty, does not have.
func refusesEmpty(match *networking.StringMatch) bool {
	if pattern := match.GetRegex(); pattern != "" {
		fits, err := regexp.MatchString("^(?:"+pattern+")$", "")
		return err == nil && !fits // "*" does not compile, and stands for presence.
	}
	return match.GetExact()+match.GetPrefix() != ""
}

func selectorRuleFirst(c *precheck.Check) {
	subsets := func(rule *snapshot.DestinationRule) (names []string) {
		for _, subset := range rule.Spec.GetSubsets() {
			names = append(names, subset.GetName())
		}
		return slices.Sorted(slices.Values(names))
	}
	for _, rules := range rulesByHost(c) {
		for _, narrow := range rules {
			for _, broad := range rules {
				if narrow.Spec.GetWorkloadSelector() == nil || broad.Spec.GetWorkloadSelector() != nil ||
					byAge(broad, narrow) > 0 {
					continue
				}
				// Subsets that the narrow rule only gains do no harm.
				if len(without(subsets(narrow), subsets(broad))) > 0 ||
					(narrow.Spec.GetTrafficPolicy() == nil) != (broad.Spec.GetTrafficPolicy() == nil) {
					c.Found(snapshot.DestinationRules.Ref(broad), snapshot.DestinationRules.Ref(narrow))
				}
			}
		}
	}
}

func startsProxyProtocol(_ *precheck.Check, rule *snapshot.DestinationRule) bool {
	// Without TLS settings, a Service gets automatic mutual TLS, with which the header was always sent.
	inMesh := precheck.ServiceFor(rule.Spec.GetHost(), rule.Namespace).Name != ""
	return slices.ContainsFunc(precheck.TrafficPolicies(rule), func(policy *networking.TrafficPolicy) bool {
		tls := policy.GetTls()
		if tls == nil {
			tls = rule.Spec.GetTrafficPolicy().GetTls()
		}
		return policy.GetProxyProtocol() != nil && tls.GetMode() == networking.ClientTLSSettings_DISABLE &&
			(tls != nil || !inMesh)
	})
}

var upstreamCluster = regexp.MustCompile(`%UPSTREAM_CLUSTER(:\d+)?%`)

func upstreamClusterSemicolon(c *precheck.Check) {
	config := c.Planned().MeshConfig()
	if upstreamCluster.MatchString(fmt.Sprint(config.Find("accessLogFormat"), config.Find("extensionProviders"))) {
		c.Found(config.Ref)
	}
	precheck.EachPatch(func(p *precheck.Patch) bool {
		return upstreamCluster.MatchString(fmt.Sprint(p.GetPatch().GetValue().AsMap()))
	})(c)
	precheck.Each(snapshot.VirtualServices, func(_ *precheck.Check, vs *snapshot.VirtualService) bool {
		return precheck.Mentions(vs, "%UPSTREAM_CLUSTER%")
	})(c)
}

func mixesSourceNamespaces(c *precheck.Check, vs *snapshot.VirtualService) bool {
	scoped := func(match *networking.HTTPMatchRequest) bool { return match.GetSourceNamespace() != "" }
	open := func(match *networking.HTTPMatchRequest) bool { return !scoped(match) }
	return slices.ContainsFunc(vs.Spec.GetHttp(), func(route *networking.HTTPRoute) bool {
		return len(route.GetRoute()) > 0 && slices.ContainsFunc(route.GetMatch(), scoped) &&
			slices.ContainsFunc(route.GetMatch(), open)
	}) && slices.ContainsFunc(snapshot.Sidecars.In(c.Snapshot), func(sidecar *snapshot.Sidecar) bool {
		importsAll := func(egress *networking.IstioEgressListener) bool {
			return slices.Contains(egress.GetHosts(), "*/*")
		}
		return len(sidecar.Spec.GetEgress()) > 0 && !slices.ContainsFunc(sidecar.Spec.GetEgress(), importsAll)
	})
}
