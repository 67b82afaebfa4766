package refused

import (
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	networking "istio.io/api/networking/v1alpha3"
	security "istio.io/api/security/v1beta1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var (
	plainName = regexp.MustCompile(`^[-\w]+$`)
	// httpName is HTTP's own rule, but for the comma, which istiod lets through.
	httpName     = regexp.MustCompile("^[-\\w!#$%&'*+,.^`|~]+$")
	pseudoHeader = regexp.MustCompile(`^:(method|scheme|authority|path|status)$`)
	claimHeader  = regexp.MustCompile(`(?i)^@request\.auth\.claims(\..+|\[.+])$`)
	pathSegment  = regexp.MustCompile(`^[-\w.~%!$&'()+,;:@=]+$`)
	// oneWildcard fits a value with no wildcard but at one of its ends.
	oneWildcard = regexp.MustCompile(`^(\*?[^*]*|[^*]*\*)$`)
)

const anySegment, anySegments = "{*}", "{**}"

// byValidator is read from pkg/config/validation and pkg/config/security. What a release note told of has its own rule.
var byValidator = []refusal{
	{
		in:   release.Between("1.20", ""),
		what: "have a port with a targetPort", fix: "Remove it; it has no effect.",
		//nolint:staticcheck // The deprecated field is what is looked for.
		find: either(
			within(func(p *networking.Port) bool { return p.GetTargetPort() > 0 }, gateways),
			within(func(p *networking.SidecarPort) bool { return p.GetTargetPort() > 0 }, sidecars)),
	},
	{
		in:   release.Between("1.20", ""),
		what: "have a server without a port number", fix: "Give it one, or bind it to a Unix socket.",
		find: within(func(s *networking.Server) bool {
			return s.GetPort() != nil && s.GetPort().GetNumber() == 0 && !strings.HasPrefix(s.GetBind(), "unix://")
		}, gateways),
	},
	{
		in:   release.Between("1.20", ""),
		what: "have failover, and a region or zone in failoverPriority", fix: "Keep one of the two.",
		find: within(func(s *networking.LocalityLoadBalancerSetting) bool {
			return len(s.GetFailover()) > 0 && slices.ContainsFunc(s.GetFailoverPriority(), func(label string) bool {
				return label == "topology.kubernetes.io/region" || label == "topology.kubernetes.io/zone" ||
					label == "topology.istio.io/subzone"
			})
		}, destinations),
	},
	{
		in:   release.Between("1.22", ""),
		what: "have a path with a brace outside {*} and {**}, or with a * beside those",
		fix:  "A name in braces never matched more than itself. Write {*} if any segment is meant.",
		find: paths(func(path string) bool {
			return slices.ContainsFunc(strings.Split(path, "/"), func(segment string) bool {
				return !operator(segment) &&
					(strings.ContainsAny(segment, "{}") || template(path) && strings.Contains(segment, "*"))
			})
		}),
	},
	{
		in:   release.Between("1.22", ""),
		what: "have a maglev tableSize that is not a prime below 5000011", fix: "Write one, such as 65537.",
		find: within(func(m *networking.LoadBalancerSettings_ConsistentHashLB_MagLev) bool {
			return m.GetTableSize() >= 5000011 || !new(big.Int).SetUint64(m.GetTableSize()).ProbablyPrime(0)
		}, destinations),
	},
	{
		in:   release.Between("1.22", ""),
		what: "match on an empty prefix in withoutHeaders, queryParams, scheme, method or authority",
		fix:  "To test for presence, write {} in place of the prefix.",
		find: within(func(m *networking.HTTPMatchRequest) bool {
			return slices.ContainsFunc(otherMatches(m), func(match *networking.StringMatch) bool {
				prefix, ok := match.GetMatchType().(*networking.StringMatch_Prefix)
				return ok && prefix.Prefix == ""
			})
		}, routes),
	},
	{
		in:   release.Between("1.22", ""),
		what: "have a regex that is empty, too long or not RE2, in withoutHeaders or in a route that delegation joins",
		fix:  "Correct it.", find: within(uncheckedRegex, routes),
	},
	{
		in:   release.Between("1.22.4 1.23.3", ""),
		what: "route by a JWT claim, and are bound to the mesh as well as to a gateway",
		fix:  "Put the routes for the mesh into a VirtualService of their own.",
		find: within(func(vs *networking.VirtualService) bool {
			return len(vs.GetGateways()) > 1 && slices.Contains(vs.GetGateways(), precheck.SidecarsGateway) &&
				slices.ContainsFunc(matchedHeaders(vs), claimHeader.MatchString)
		}, routes),
	},
	{
		in:   release.Between("1.23", "1.24.4"),
		what: "name a pseudo-header such as :method, or a header with more than letters, digits, - and _",
		fix:  "For a pseudo-header, match on method, scheme, authority or uri.",
		find: headerNames(func(name string, cors bool) bool {
			return !plainName.MatchString(name) && validHeader(name, cors)
		}),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have a header name, in a match or a CORS policy, that HTTP does not allow",
		fix:  "Write one name in each item, without spaces.",
		find: headerNames(func(name string, cors bool) bool { return !validHeader(name, cors) }),
	},
	{
		in:   release.Between("1.23", ""),
		what: "have an idleTimeout, a tcpKeepalive or a JWT timeout that is not a whole number of milliseconds",
		fix:  "Round it.",
		find: either(within(func(p *tcpPool) bool {
			return tooFine(p.GetIdleTimeout()) || tooFine(p.GetTcpKeepalive().GetTime()) ||
				tooFine(p.GetTcpKeepalive().GetInterval())
		}, destinations, sidecars), within(func(r *security.JWTRule) bool { return tooFine(r.GetTimeout()) }, tokens)),
	},
	{
		in:   release.Between("1.23", ""),
		what: "probe with a header whose name has more than letters, digits, - and _", fix: "Rename the header.",
		find: within(func(h *networking.HTTPHeader) bool { return !plainName.MatchString(h.GetName()) }, groups),
	},
	{
		in:   release.Between("1.23.5 1.24.3", ""),
		what: "have a path template with an operator after {**}, or a segment that is empty or not plain",
		fix:  "Make {**} the last operator, and percent-encode other characters.", find: paths(badTemplate),
	},
	{
		in:   release.Between("1.24.4", "1.26.5 1.27.2"),
		what: "copy a claim to a header with _ in its name", fix: "Rename the header, also in the application.",
		find: within(func(c *security.ClaimToHeader) bool { return strings.Contains(c.GetHeader(), "_") }, tokens),
	},
	{
		in:   release.Between("1.24.4", ""),
		what: "probe with a header that has _ in its name", fix: "Rename the header.",
		find: within(func(h *networking.HTTPHeader) bool { return strings.Contains(h.GetName(), "_") }, groups),
	},
	{
		in:   release.Between("1.27", ""),
		what: "have a server with a credentialName, and with a serverCertificate and privateKey too",
		fix:  "Remove serverCertificate and privateKey; the credentialName is what counts.",
		find: within(func(tls *networking.ServerTLSSettings) bool {
			return tls.GetCredentialName() != "" && tls.GetServerCertificate() != "" && tls.GetPrivateKey() != ""
		}, gateways),
	},
	{
		in:   release.Between("1.27", ""),
		what: "have the annotation internal.istio.io/parents or parent-namespace", fix: "Remove it.",
		find: each(func(config snapshot.IstioConfig) bool {
			_, parents := config.GetAnnotations()["internal.istio.io/parents"]
			_, namespace := config.GetAnnotations()["internal.istio.io/parent-namespace"]
			return parents || namespace
		}, routes, destinations, gateways),
	},
	{
		in:   release.Between("1.30.2", ""),
		what: "name a trust domain in a CUSTOM policy, or one with a slash or an inner wildcard",
		fix:  "Write the bare trust domain, in an ALLOW or a DENY.", find: within(badTrustDomain, policies),
	},
}

func tooFine(d *durationpb.Duration) bool {
	return d.AsDuration() > time.Millisecond && d.AsDuration()%time.Millisecond != 0
}

func paths(test func(string) bool) finder {
	return func(s *snapshot.Snapshot) []api.Object {
		return within(func(op *security.Operation) bool {
			return slices.ContainsFunc(slices.Concat(op.GetPaths(), op.GetNotPaths()),
				func(path string) bool { return !precheck.Unfilled(s, path) && test(path) })
		}, policies)(s)
	}
}

func operator(segment string) bool { return segment == anySegment || segment == anySegments }

func template(path string) bool {
	return strings.Contains(path, anySegment) || strings.Contains(path, anySegments)
}

func badTemplate(path string) bool {
	ended := false
	for segment := range strings.SplitSeq(strings.Trim(path, "/"), "/") {
		// Braces and stars were refused before.
		literal := template(path) && !strings.ContainsAny(segment, "{}*")
		if operator(segment) && ended || literal && !pathSegment.MatchString(segment) {
			return true
		}
		ended = ended || segment == anySegments
	}
	return false
}

// otherMatches are those of a request but for uri and headers.
func otherMatches(m *networking.HTTPMatchRequest) []*networking.StringMatch {
	all := []*networking.StringMatch{m.GetScheme(), m.GetMethod(), m.GetAuthority()}
	return slices.AppendSeq(slices.AppendSeq(all, maps.Values(m.GetWithoutHeaders())), maps.Values(m.GetQueryParams()))
}

func uncheckedRegex(vs *networking.VirtualService) bool {
	bad := func(match *networking.StringMatch) bool {
		regex, ok := match.GetMatchType().(*networking.StringMatch_Regex)
		if !ok {
			return false
		}
		_, err := regexp.Compile(regex.Regex)
		return err != nil || regex.Regex == "" || len(regex.Regex) > 1024
	}
	for _, route := range vs.GetHttp() {
		for _, m := range route.GetMatch() {
			// In withoutHeaders, "*" stands for presence.
			all := slices.DeleteFunc(slices.Collect(maps.Values(m.GetWithoutHeaders())),
				func(match *networking.StringMatch) bool { return match.GetRegex() == "*" })
			if route.GetDelegate() != nil || len(vs.GetHosts()) == 0 {
				all = append(all, m.GetUri(), m.GetScheme(), m.GetMethod(), m.GetAuthority())
				all = slices.AppendSeq(slices.AppendSeq(all, maps.Values(m.GetHeaders())),
					maps.Values(m.GetQueryParams()))
			}
			if slices.ContainsFunc(all, bad) {
				return true
			}
		}
	}
	return false
}

func matchedHeaders(vs *networking.VirtualService) (names []string) {
	for _, route := range vs.GetHttp() {
		for _, m := range route.GetMatch() {
			names = slices.AppendSeq(names, maps.Keys(m.GetHeaders()))
			names = slices.AppendSeq(names, maps.Keys(m.GetWithoutHeaders()))
		}
	}
	return names
}

func validHeader(name string, cors bool) bool {
	return httpName.MatchString(name) || !cors && pseudoHeader.MatchString(name)
}

// headerNames tests the names that no version exempts: all but a claim in a match, and * in a CORS policy.
func headerNames(test func(name string, cors bool) bool) finder {
	inMatch := func(name string) bool { return !claimHeader.MatchString(name) && test(name, false) }
	inCORS := func(name string) bool { return name != "*" && test(name, true) }
	return within(func(vs *networking.VirtualService) bool {
		return slices.ContainsFunc(matchedHeaders(vs), inMatch) ||
			slices.ContainsFunc(vs.GetHttp(), func(route *networking.HTTPRoute) bool {
				cors := route.GetCorsPolicy()
				return slices.ContainsFunc(slices.Concat(cors.GetAllowHeaders(), cors.GetExposeHeaders()), inCORS)
			})
	}, routes)
}

func badTrustDomain(policy *security.AuthorizationPolicy) bool {
	var inSources, all []string
	for _, rule := range policy.GetRules() {
		for _, from := range rule.GetFrom() {
			inSources = slices.Concat(inSources, from.GetSource().GetTrustDomains(),
				from.GetSource().GetNotTrustDomains())
		}
		for _, when := range rule.GetWhen() {
			if when.GetKey() == "source.trustDomain" {
				all = slices.Concat(all, when.GetValues(), when.GetNotValues())
			}
		}
	}
	all = append(all, inSources...)
	return len(all) > 0 && policy.GetAction() == security.AuthorizationPolicy_CUSTOM ||
		slices.ContainsFunc(all, func(domain string) bool { return !oneWildcard.MatchString(domain) }) ||
		slices.ContainsFunc(inSources, func(domain string) bool { return strings.Contains(domain, "/") })
}
