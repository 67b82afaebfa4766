package patch

import (
	"slices"
	"strconv"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// sites sums up the places in a config that a patch's match selects.
type sites struct {
	// noun is what the patch acts on, and within what its match selects.
	noun, within string
	// ordered is set for the items of a list, among which anchor names one.
	ordered bool
	anchor  string
	// found is set if the match selects anything, and names holds the items there.
	found bool
	names map[string]bool
}

func (s *sites) add(items []named) {
	s.found = true
	for _, item := range items {
		s.names[item.Name] = true
	}
}

func sitesOf(patch *configPatch, p Proxy) sites {
	s := sites{names: map[string]bool{}}
	switch patch.GetApplyTo() {
	case networking.EnvoyFilter_CLUSTER:
		s.clusters(patch.GetMatch(), p)
	case networking.EnvoyFilter_EXTENSION_CONFIG:
		s.noun = "extension config"
		for _, extension := range p.Config.Of(envoy.Extension) {
			s.names[extension.Name] = true
		}
	case networking.EnvoyFilter_ROUTE_CONFIGURATION, networking.EnvoyFilter_VIRTUAL_HOST,
		networking.EnvoyFilter_HTTP_ROUTE:
		s.routes(patch, p)
	default:
		s.listeners(patch, p)
	}
	return s
}

// inContext takes a waypoint for a sidecar, as istiod does.
func inContext(match *objectMatch, p Proxy, inbound bool) bool {
	switch context := match.GetContext(); {
	case p.Role != "sidecar":
		return true
	case context == networking.EnvoyFilter_SIDECAR_INBOUND:
		return inbound
	case context == networking.EnvoyFilter_SIDECAR_OUTBOUND:
		return !inbound
	}
	return true
}

// allows reports whether a field of a match is unset, or has the value.
func allows[T comparable](wanted, actual T) bool {
	var unset T
	return wanted == unset || wanted == actual
}

func port(text string) uint32 {
	number, _ := strconv.ParseUint(text, 10, 32) // What is no port matches no port.
	return uint32(number)
}

func (s *sites) clusters(match *objectMatch, p Proxy) {
	s.noun, s.within = "cluster", "cluster"
	wanted := match.GetCluster()
	for _, cluster := range p.Config.Of(envoy.Cluster) {
		s.names[cluster.Name] = true
		parts := append(strings.Split(cluster.Name, "|"), "", "", "")
		inbound := strings.HasPrefix(strings.ToLower(cluster.Name), "inbound")
		byParts := allows(wanted.GetPortNumber(), port(parts[1])) && allows(wanted.GetSubset(), parts[2]) &&
			(inbound || allows(wanted.GetService(), parts[3]))
		if inContext(match, p, inbound) && (wanted.GetName() == cluster.Name || wanted.GetName() == "" && byParts) {
			s.found = true
		}
	}
}

func (s *sites) listeners(patch *configPatch, p Proxy) {
	wanted, applyTo := patch.GetMatch().GetListener(), patch.GetApplyTo()
	filter := wanted.GetFilterChain().GetFilter()
	switch applyTo {
	case networking.EnvoyFilter_LISTENER:
		s.noun, s.within = "listener", "listener"
	case networking.EnvoyFilter_LISTENER_FILTER:
		s.noun, s.within, s.ordered, s.anchor = "listener filter", "listener", true, wanted.GetListenerFilter()
	case networking.EnvoyFilter_FILTER_CHAIN:
		s.noun, s.within = "filter chain", "filter chain"
	case networking.EnvoyFilter_NETWORK_FILTER:
		s.noun, s.within, s.ordered, s.anchor = "network filter", "filter chain", true, filter.GetName()
	default:
		s.noun, s.within = "HTTP filter", "HTTP filter chain"
		s.ordered, s.anchor = true, filter.GetSubFilter().GetName()
	}
	for _, resource := range p.Config.Of(envoy.Listener) {
		if applyTo == networking.EnvoyFilter_LISTENER {
			s.names[resource.Name] = true
		}
		if !inContext(patch.GetMatch(), p, resource.Name == "virtualInbound") ||
			!allows(wanted.GetName(), resource.Name) {
			continue
		}
		l := outline[listener](resource)
		// Below a virtual listener, the port is that of each filter chain.
		byChain := strings.HasPrefix(resource.Name, "virtual") && applyTo != networking.EnvoyFilter_LISTENER
		switch {
		case !byChain && !allows(wanted.GetPortNumber(), l.Address.Socket.Port):
		case applyTo == networking.EnvoyFilter_LISTENER:
			s.found = true
		case applyTo == networking.EnvoyFilter_LISTENER_FILTER:
			s.add(l.ListenerFilters)
		default:
			for _, c := range l.chains() {
				if applyTo == networking.EnvoyFilter_FILTER_CHAIN {
					s.names[c.Name] = true
				}
				if (!byChain || allows(wanted.GetPortNumber(), c.Match.Port)) && c.matches(wanted.GetFilterChain()) {
					s.chain(c, applyTo)
				}
			}
		}
	}
}

func (c chain) matches(wanted *networking.EnvoyFilter_ListenerMatch_FilterChainMatch) bool {
	isComma := func(r rune) bool { return r == ',' }
	for protocol := range strings.FieldsFuncSeq(wanted.GetApplicationProtocols(), isComma) {
		if !slices.Contains(c.Match.ApplicationProtocols, protocol) {
			return false
		}
	}
	return allows(wanted.GetName(), c.Name) && allows(wanted.GetTransportProtocol(), c.Match.TransportProtocol) &&
		allows(wanted.GetDestinationPort(), c.Match.Port) &&
		(wanted.GetSni() == "" || slices.Contains(c.Match.ServerNames, wanted.GetSni()))
}

func (s *sites) chain(c chain, applyTo networking.EnvoyFilter_ApplyTo) {
	for _, filter := range c.Filters {
		switch {
		case applyTo == networking.EnvoyFilter_FILTER_CHAIN:
			s.found = true
		case applyTo == networking.EnvoyFilter_NETWORK_FILTER:
			s.add([]named{filter.named})
		case filter.Name == "envoy.filters.network.http_connection_manager":
			s.add(filter.Config.HTTPFilters)
		}
	}
}

func (s *sites) routes(patch *configPatch, p Proxy) {
	wanted, applyTo := patch.GetMatch().GetRouteConfiguration(), patch.GetApplyTo()
	switch applyTo {
	case networking.EnvoyFilter_ROUTE_CONFIGURATION:
		s.noun, s.within = "route configuration", "route configuration"
	case networking.EnvoyFilter_VIRTUAL_HOST:
		s.noun, s.within = "virtual host", "virtual host"
	default:
		s.noun, s.within, s.ordered, s.anchor = "route", "virtual host", true, wanted.GetVhost().GetRoute().GetName()
	}
	for _, table := range routeTables(patch.GetMatch(), p) {
		if !allows(wanted.GetName(), table.Name) || !table.servesPort(wanted.GetPortNumber(), p) {
			continue
		}
		s.found = s.found || applyTo == networking.EnvoyFilter_ROUTE_CONFIGURATION
		for _, host := range table.VirtualHosts {
			vhost := wanted.GetVhost()
			matches := allows(vhost.GetName(), host.Name) &&
				(vhost.GetDomainName() == "" || slices.Contains(host.Domains, vhost.GetDomainName()))
			if applyTo == networking.EnvoyFilter_VIRTUAL_HOST {
				s.names[host.Name], s.found = true, s.found || matches
			} else if matches && applyTo == networking.EnvoyFilter_HTTP_ROUTE {
				s.add(host.Routes)
			}
		}
	}
}

// routeTables includes the inbound ones, which are inline in their listener.
func routeTables(match *objectMatch, p Proxy) []*routeTable {
	var tables []*routeTable
	if inContext(match, p, false) {
		for _, resource := range p.Config.Of(envoy.Route) {
			tables = append(tables, outline[routeTable](resource))
		}
	}
	for _, resource := range p.Config.Of(envoy.Listener) {
		if !inContext(match, p, true) || p.Role == "sidecar" && resource.Name != "virtualInbound" {
			continue
		}
		for _, c := range outline[listener](resource).chains() {
			for _, filter := range c.Filters {
				if filter.Config.Routes != nil {
					tables = append(tables, filter.Config.Routes)
				}
			}
		}
	}
	return tables
}

// servesPort is lenient for a gateway, whose match names the Service's port while its tables name the pod's.
func (t *routeTable) servesPort(wanted uint32, p Proxy) bool {
	if rest, inbound := strings.CutPrefix(t.Name, "inbound|"); inbound {
		number, _, _ := strings.Cut(rest, "|")
		return allows(wanted, port(number))
	}
	return p.Role == "router" || allows(wanted, port(t.Name))
}
