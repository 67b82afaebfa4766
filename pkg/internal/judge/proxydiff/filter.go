package proxydiff

import (
	"cmp"
	"reflect"
	"regexp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

var (
	// guards matches the names and types of filters that decide who gets through, or that run a user's code.
	guards = regexp.MustCompile(`(?i)rbac|authz|authn|authorization|jwt|oauth|_auth\b|lua|wasm|ext_proc|rate_?limit`)
	// stock matches the filters that istiod adds by itself, and that guard nothing.
	stock = regexp.MustCompile(`^(istio\.(stats|alpn|metadata_exchange|stackdriver)|(waypoint_)?(up|` +
		`down)stream_peer_metadata|connect_authority|envoy\.filters\.(http\.(router|fault|cors|grpc_stats|grpc_web)|` +
		`network\.(http_connection_manager|tcp_proxy)|listener\.(tls_inspector|http_inspector|original_dst)))$`)
	// istioRBAC matches the names that istiod gives its RBAC filters; 1.32 renamed a gateway's ALLOW filter.
	istioRBAC  = regexp.MustCompile(`^(envoy\.filters\.(http|network)\.rbac|istio\.authorization\.allow)$`)
	policyName = regexp.MustCompile(`ns\[([^\]]+)\]-policy\[([^\]]+)\]`)
)

type filter struct {
	name string
	body node
}

func filtersOf(list []node) []filter {
	filters := make([]filter, len(list))
	for i, n := range list {
		filters[i] = filter{text(n, "name"), n}
	}
	return filters
}

func (f filter) config() node { return child(f.body, "typed_config") }
func (f filter) isRBAC() bool { return istioRBAC.MatchString(f.name) }

func (f filter) isStock() bool {
	return stock.MatchString(f.name) && !strings.Contains(text(f.config(), "@type"), ".lua.")
}

// identity tells apart istiod's RBAC filters, which share a name, by what they do.
func (f filter) identity() string {
	if !f.isRBAC() {
		return f.name
	}
	if rules := child(f.config(), "rules"); rules != nil {
		return "RBAC " + cmp.Or(text(rules, "action"), "ALLOW")
	}
	return "RBAC shadow"
}

func (s site) inFilter(f filter) site {
	s = s.at("[" + f.name + "]")
	if !f.isStock() {
		s.object, s.host = extensionObject(f.name), ""
	}
	s.name = f.name
	return s
}

// filters compares two ordered lists of filters. Kind is "HTTP filter" or the like.
func (s site) filters(kind string, before, after []node) {
	a, b := filtersOf(before), filtersOf(after)
	partner, gained := pair(a, b, func(f filter) string { return string(encode(f.body)) }, filter.identity)
	for i, f := range a {
		in := s.inFilter(f)
		switch {
		case partner[i] >= 0:
			in.filterConfig(f, b[partner[i]], kind)
		case f.isRBAC() && in.policies(f.config(), nil):
		default:
			in.report(topicFilter, api.RiskHigh, "loses "+kind+" "+f.name, f.body, nil).key = "loses filter " + f.name
		}
	}
	for _, j := range gained {
		f, in := b[j], s.inFilter(b[j])
		if f.isRBAC() && in.policies(nil, f.config()) {
			continue
		}
		risk := api.RiskMedium
		if guards.MatchString(f.name + text(f.config(), "@type")) {
			risk = api.RiskHigh
		}
		in.report(topicFilter, risk, "gains "+kind+" "+f.name, nil, f.body).key = "gains filter " + f.name
	}
	swaps(partner, func(i, j int) {
		first, second := a[i], a[j]
		moved, risk := first, api.RiskHigh
		if first.isStock() || first.isRBAC() && !second.isStock() {
			moved = second
		}
		if moved.isStock() {
			risk = api.RiskMedium
		}
		d := s.inFilter(moved).report(topicFilter, risk,
			"runs "+kind+" "+second.identity()+" before "+first.identity()+", no longer after it",
			[]string{first.name, second.name}, []string{second.name, first.name})
		d.key = "moves filter " + moved.identity()
	})
}

func (s site) filterConfig(before, after filter, kind string) {
	if reflect.DeepEqual(before.body, after.body) {
		return
	}
	if before.name != after.name {
		s.report(topicField, api.RiskLow, "renames "+kind+" "+before.name+" to "+after.name, before.name, after.name)
	}
	a, b := before.config(), after.config()
	var handled []string
	switch config := s.at("typed_config"); {
	case before.isRBAC():
		config.policies(a, b)
		handled = []string{"rules", "shadow_rules"}
	case strings.HasSuffix(text(a, "@type"), ".HttpConnectionManager"):
		config.at("http_filters").filters("HTTP filter", nodes(a["http_filters"]), nodes(b["http_filters"]))
		handled = []string{"http_filters"}
		if x, y := child(a, "route_config"), child(b, "route_config"); x != nil && y != nil {
			config.at("route_config").routeConfig(x, y)
			handled = append(handled, "route_config")
		}
	}
	rest := func(f filter) node {
		body := without(f.body, "name", "typed_config")
		if config := f.config(); config != nil {
			body["typed_config"] = without(config, handled...)
		}
		return body
	}
	suffix := " in " + kind + " " + strings.TrimPrefix(before.name, "envoy.filters.network.")
	if before.isStock() || before.isRBAC() {
		s.plainIn(suffix, rest(before), rest(after))
		return
	}
	for _, e := range edits("", rest(before), rest(after)) {
		s.edited(topicFilter, api.RiskHigh, e, suffix)
	}
}

// policies compares the rules of two RBAC configs, of which one may be nil, and reports whether any differ.
func (s site) policies(before, after node) bool {
	found := len(*s.out)
	for _, set := range []string{"rules", "shadow_rules"} {
		x, y := child(before, set), child(after, set)
		a, b := child(x, "policies"), child(y, "policies")
		for _, name := range keysOf(a, b) {
			if reflect.DeepEqual(a[name], b[name]) {
				continue
			}
			in, label := s.at(set+".policies["+name+"]"), name
			if m := policyName.FindStringSubmatch(name); m != nil {
				in.object, label = api.Object{Kind: "AuthorizationPolicy", Namespace: m[1], Name: m[2]}, m[1]+"/"+m[2]
			}
			verb, rules := "changes", x
			if a[name] == nil {
				verb, rules = "gains", y
			} else if b[name] == nil {
				verb = "loses"
			}
			action, risk := cmp.Or(text(rules, "action"), "ALLOW"), api.RiskHigh
			if strings.Contains(name, "CUSTOM") || strings.HasPrefix(name, "istio-ext-authz") {
				in.field = "custom"
			}
			if set == "shadow_rules" && in.field != "" {
				action = "CUSTOM"
			} else if set == "shadow_rules" {
				action, risk = "dry-run", api.RiskMedium
			}
			d := in.report(topicPolicy, risk, verb+" "+action+" policy "+label, a[name], b[name])
			if verb == "gains" && strings.Contains(name, "bad-CUSTOM-action") {
				d.what = "denies all requests that CUSTOM policy " + label + " covers"
			}
			if verb == "changes" {
				d.key += digest(string(encode(a[name])), string(encode(b[name])))
			}
		}
		if before != nil && after != nil && len(*s.out) == found {
			for _, e := range edits(set, without(x, "policies"), without(y, "policies")) {
				s.edited(topicPolicy, api.RiskHigh, e, " in RBAC")
			}
		}
	}
	return len(*s.out) > found
}
