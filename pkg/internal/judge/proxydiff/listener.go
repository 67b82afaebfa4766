package proxydiff

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// How a port or a cluster protects its traffic.
const (
	strict     = "STRICT mTLS"
	permissive = "PERMISSIVE mTLS"
	mutual     = "mTLS"
	autoMutual = "automatic mTLS"
	oneWay     = "TLS"
	plaintext  = "plaintext"
)

const inboundListener = envoy.InboundListener

func chainsOf(listener node) []node {
	chains := nodes(listener["filter_chains"])
	if fallback := child(listener, "default_filter_chain"); fallback != nil {
		fallback["filter_chain_match"] = "default"
		chains = append(chains, fallback)
	}
	return chains
}

func chainPort(chain node) string {
	return text(child(chain, "filter_chain_match"), "destination_port")
}

func chainSecurity(chain node) string {
	socket := child(chain, "transport_socket", "typed_config")
	switch {
	case socket["require_client_certificate"] == true:
		return mutual
	case strings.Contains(text(socket, "@type"), "Tls"), strings.Contains(text(socket, "@type"), "Quic"):
		return oneWay
	default:
		return plaintext
	}
}

// portSecurity says what each port accepts. The key "" stands for all other ports.
func portSecurity(chains []node) map[string]string {
	ports := map[string]string{}
	for _, chain := range chains {
		port, security := chainPort(chain), strings.Replace(chainSecurity(chain), mutual, strict, 1)
		if known := ports[port]; known != "" && known != security {
			security = permissive
		}
		ports[port] = security
	}
	return ports
}

func listenerPlace(name, port string) string {
	switch {
	case name == inboundListener && port != "":
		return "inbound :" + port
	case name == inboundListener:
		return "inbound on other ports"
	case name == "virtualOutbound":
		return "outbound"
	default:
		return "listener " + name
	}
}

func (s site) listener(name string, before, after node) {
	a, b := chainsOf(before), chainsOf(after)
	// A new mTLS mode reshapes a port's chains and the inspectors; that is one change.
	reshaped := map[string]bool{}
	if name == inboundListener {
		was, is := portSecurity(a), portSecurity(b)
		for _, port := range keysOf(was, is) {
			from, to := cmp.Or(was[port], was[""]), cmp.Or(is[port], is[""])
			if from != to && from != "" && to != "" {
				reshaped[port], s.where = true, listenerPlace(name, port)
				s.at("filter_chains").report(topicInboundTLS, api.RiskHigh, "goes from "+from+" to "+to, from, to)
			}
		}
	}

	match := func(chain node) string { return string(encode(chain["filter_chain_match"])) }
	purpose := func(chain node) string {
		last := append([]node{nil}, nodes(chain["filters"])...)
		return chainPort(chain) + text(chain, "name") + text(last[len(last)-1], "name") +
			string(encode(child(chain, "filter_chain_match")["server_names"]))
	}
	partner, gained := pair(a, b,
		func(chain node) string { return match(chain) + purpose(chain) + chainSecurity(chain) },
		func(chain node) string { return purpose(chain) + chainSecurity(chain) }, match, purpose)
	in := func(chain node) site {
		c := s.at("filter_chains[" + cmp.Or(text(chain, "name"), match(chain)) + "]")
		c.where, c.host = listenerPlace(name, chainPort(chain)), onlyHost(encode(chain["filters"]))
		c.object = shapedBy(chain)
		return c
	}
	for i, chain := range a {
		switch {
		case partner[i] >= 0 && !reflect.DeepEqual(chain, b[partner[i]]):
			c := in(chain)
			c.object = replaced([]node{chain}, []node{b[partner[i]]}, shapedBy)
			c.chain(chain, b[partner[i]], reshaped[chainPort(chain)])
		case partner[i] < 0 && !reshaped[chainPort(chain)]:
			in(chain).lost("a filter chain", cmp.Or[any](chain["name"], match(chain)))
		}
	}
	for _, j := range gained {
		if !reshaped[chainPort(b[j])] {
			in(b[j]).gained("a filter chain", cmp.Or[any](b[j]["name"], match(b[j])))
		}
	}

	s.where = strings.TrimSuffix(listenerPlace(name, ""), " on other ports")
	inspected := func(listener node) []node {
		var kept []node
		for _, f := range nodes(listener["listener_filters"]) {
			if len(reshaped) == 0 || !strings.HasSuffix(text(f, "name"), "_inspector") {
				kept = append(kept, f)
			}
		}
		return kept
	}
	s.at("listener_filters").filters("listener filter", inspected(before), inspected(after))
	handled := []string{"filter_chains", "default_filter_chain", "listener_filters"}
	s.plain(without(before, handled...), without(after, handled...))
}

func (s site) chain(before, after node, reshaped bool) {
	handled := []string{"filters"}
	if from, to := chainSecurity(before), chainSecurity(after); from != to {
		handled = append(handled, "transport_socket")
		if !reshaped {
			s.at("transport_socket").report(topicTLS, api.RiskHigh, "goes from "+from+" to "+to, from, to)
		}
	}
	if reshaped {
		handled = append(handled, "filter_chain_match")
	}
	s.at("filters").filters("network filter", nodes(before["filters"]), nodes(after["filters"]))
	s.plain(without(before, handled...), without(after, handled...))
}
