package envoy

import (
	"slices"
	"strings"
)

// InboundListener takes all the traffic to a sidecar's pod.
const InboundListener = "virtualInbound"

// HasCluster reports whether the name of any cluster starts with a prefix.
func (c *Config) HasCluster(prefix string) bool {
	return slices.ContainsFunc(c.Of(Cluster), func(r *Resource) bool { return strings.HasPrefix(r.Name, prefix) })
}

// WithoutInboundPorts returns a sidecar's config less all that it has for single inbound ports. What serves every
// other port stays, and has the filters and policies of the whole workload.
func (c *Config) WithoutInboundPorts() *Config {
	var resources []*Resource
	var extensions []string
	for _, r := range c.Resources {
		if r.Type == Listener && r.Name == InboundListener {
			r = withoutPortChains(r)
		}
		if r.Type != Cluster || !strings.HasPrefix(r.Name, "inbound|") {
			resources, extensions = append(resources, r), append(extensions, r.Refers[Extension]...)
		}
	}
	rest := *c
	rest.Resources = slices.DeleteFunc(resources, func(r *Resource) bool {
		return r.Type == Extension && !slices.Contains(extensions, r.Name)
	})
	return &rest
}

func withoutPortChains(listener *Resource) *Resource {
	content := listener.Content()
	content["filter_chains"] = slices.DeleteFunc(items(content, "filter_chains"), func(chain any) bool {
		return at(chain, "filter_chain_match", "destination_port") != nil
	})
	// Which ports are inspected, and so whether any is, depends on their protocols.
	content["listener_filters"] = slices.DeleteFunc(items(content, "listener_filters"), func(filter any) bool {
		return strings.HasSuffix(text(filter, "name"), "_inspector")
	})
	rest, _ := newResource(Listener, content) // It has kept its name.
	return rest
}
