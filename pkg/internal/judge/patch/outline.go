package patch

import (
	"encoding/json"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// These types hold the few fields of Envoy's config that a patch can match on.
type (
	named struct {
		Name string `json:"name"`
	}
	listener struct {
		Address struct {
			Socket struct {
				Port uint32 `json:"port_value"`
			} `json:"socket_address"`
		} `json:"address"`
		ListenerFilters []named `json:"listener_filters"`
		Chains          []chain `json:"filter_chains"`
		DefaultChain    *chain  `json:"default_filter_chain"`
	}
	chain struct {
		named
		Match struct {
			Port                 uint32   `json:"destination_port"`
			TransportProtocol    string   `json:"transport_protocol"`
			ApplicationProtocols []string `json:"application_protocols"`
			ServerNames          []string `json:"server_names"`
		} `json:"filter_chain_match"`
		Filters []networkFilter `json:"filters"`
	}
	networkFilter struct {
		named
		Config struct {
			HTTPFilters []named     `json:"http_filters"`
			Routes      *routeTable `json:"route_config"`
		} `json:"typed_config"`
	}
	routeTable struct {
		named
		VirtualHosts []struct {
			named
			Domains []string `json:"domains"`
			Routes  []named  `json:"routes"`
		} `json:"virtual_hosts"`
	}
)

func (l *listener) chains() []chain {
	if l.DefaultChain == nil {
		return l.Chains
	}
	return append(slices.Clip(l.Chains), *l.DefaultChain)
}

// outlines lives as long as each resource does, because a thousand proxies share most of theirs.
var outlines sync.Map

func outline[T listener | routeTable](resource *envoy.Resource) *T {
	key := weak.Make(resource)
	if known, ok := outlines.Load(key); ok {
		return known.(*T)
	}
	parsed := new(T)
	_ = json.Unmarshal(resource.JSON, parsed) // A field of an unexpected type stays empty, and so matches nothing.
	if _, raced := outlines.LoadOrStore(key, parsed); !raced {
		runtime.AddCleanup(resource, func(key weak.Pointer[envoy.Resource]) { outlines.Delete(key) }, key)
	}
	return parsed
}
