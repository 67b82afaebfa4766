package proxydiff

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// The virtual hosts that take what no other does.
const (
	allowAny = "allow_any"
	blockAll = "block_all"
)

func nameOf(n node) string { return text(n, "name") }

func (s site) routeConfig(before, after node) {
	a, b := nodes(before["virtual_hosts"]), nodes(after["virtual_hosts"])
	partner, gained := pair(a, b, nameOf, func(host node) string { return string(encode(host["domains"])) })
	in := func(host node) site {
		h := s.at("virtual_hosts[" + nameOf(host) + "]")
		h.name, h.object = nameOf(host), firstObject(encode(host))
		h.host, _, _ = strings.Cut(h.name, ":")
		return h
	}
	for i, host := range a {
		if partner[i] >= 0 && reflect.DeepEqual(host, b[partner[i]]) {
			continue
		}
		switch h := in(host); {
		case partner[i] < 0 && !istiodHost.MatchString(h.host):
			h.lost("virtual host "+h.name, h.name)
		case partner[i] < 0:
		case h.name == allowAny && nameOf(b[partner[i]]) == blockAll,
			h.name == blockAll && nameOf(b[partner[i]]) == allowAny:
			h.egress(h.name == blockAll, h.name, nameOf(b[partner[i]]))
		default:
			h.virtualHost(host, b[partner[i]])
		}
	}
	for _, j := range gained {
		if h := in(b[j]); !istiodHost.MatchString(h.host) {
			h.gained("virtual host "+h.name, h.name)
		}
	}
	s.plain(without(before, "virtual_hosts"), without(after, "virtual_hosts"))
}

func routeLabel(route node) string {
	match := child(route, "match")
	path := cmp.Or(text(match, "path"), text(match, "prefix"), text(match, "path_separated_prefix"),
		text(child(match, "safe_regex"), "regex"))
	return strings.TrimSpace(nameOf(route) + " " + path)
}

// shapedBy returns the object that istiod noted on a route, chain or cluster.
func shapedBy(n node) api.Object { return firstObject(encode(n["metadata"])) }

func (s site) virtualHost(before, after node) {
	if !strings.HasPrefix(s.where, "inbound") {
		s.where = "virtual host " + s.name
	}
	a, b := nodes(before["routes"]), nodes(after["routes"])
	match := func(route node) string { return string(encode(route["match"])) }
	partner, gained := pair(a, b, func(route node) string { return nameOf(route) + match(route) }, match)
	// Only an object that stops, or starts, to shape this host explains its changes.
	s.object = replaced(a, b, shapedBy)
	in := func(route node) site {
		r := s.at("routes[" + routeLabel(route) + "]")
		r.name = nameOf(route)
		return r
	}
	for i, route := range a {
		r := in(route)
		if partner[i] < 0 {
			r.object = cmp.Or(shapedBy(route), s.object)
			r.report(topicRouting, api.RiskHigh, "loses route "+routeLabel(route), route, nil)
			continue
		}
		if from, to := shapedBy(route), shapedBy(b[partner[i]]); from != to {
			r.object = cmp.Or(from, to)
			r.shaped(from, to)
		}
		r.plain(route, b[partner[i]])
	}
	for _, j := range gained {
		in(b[j]).report(topicRouting, api.RiskMedium, "gains route "+routeLabel(b[j]), nil, b[j])
	}
	overtaken(partner, func(i, j int) {
		first, second := routeLabel(a[i]), routeLabel(a[j])
		in(a[i]).report(topicRouting, api.RiskHigh, "tries route "+second+" before "+first+", no longer after it",
			[]string{first, second}, []string{second, first}).key = "reorders routes"
	})

	handled := []string{"routes"}
	was, _ := before["domains"].([]any)
	is, _ := after["domains"].([]any)
	domains := sets.New[string]()
	for _, domain := range is {
		domains.Insert(string(encode(domain)))
	}
	kept := func(domain any) bool { return domains.Has(string(encode(domain))) }
	if gone := slices.DeleteFunc(slices.Clone(was), kept); len(gone) > 0 {
		handled = append(handled, "domains")
		d := s.at("domains").report(topicRouting, api.RiskHigh,
			"no longer answers to "+strings.Trim(brief(gone[0]), `"`), was, is)
		d.key = "loses domains"
	}
	s.plain(without(before, handled...), without(after, handled...))
}

// replaced returns an object that only one side names, preferring the side before.
func replaced(before, after []node, objectOf func(node) api.Object) api.Object {
	for _, sides := range [][2][]node{{before, after}, {after, before}} {
		named := sets.New(api.Object{})
		for _, n := range sides[1] {
			named.Insert(objectOf(n))
		}
		for _, n := range sides[0] {
			if o := objectOf(n); !named.Has(o) {
				return o
			}
		}
	}
	return api.Object{}
}

// shaped reports that another DestinationRule or VirtualService, or none, shapes this site.
func (s site) shaped(from, to api.Object) {
	if s = s.at("metadata"); from.Name == "" {
		s.report(topicRouting, api.RiskMedium, "starts to follow "+to.String(), nil, to.String())
		return
	}
	s.report(topicRouting, api.RiskHigh, "no longer follows "+from.String(), from.String(), nil)
}
