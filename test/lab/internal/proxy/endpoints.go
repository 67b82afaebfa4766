package proxy

import (
	"net"
	"slices"
	"strconv"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
)

// Endpoints lists, as sorted address:port, what EDS has given a cluster. An unknown cluster has none.
func (p *Proxy) Endpoints(cluster string) ([]string, error) {
	p.mu.Lock()
	encoded := p.config[endpointType].accepted[cluster]
	p.mu.Unlock()
	if encoded == nil {
		return nil, nil
	}
	var assignment endpointv3.ClusterLoadAssignment
	if err := encoded.UnmarshalTo(&assignment); err != nil {
		return nil, err
	}
	var endpoints []string
	for _, locality := range assignment.GetEndpoints() {
		for _, endpoint := range locality.GetLbEndpoints() {
			if socket := endpoint.GetEndpoint().GetAddress().GetSocketAddress(); socket != nil {
				port := strconv.Itoa(int(socket.GetPortValue()))
				endpoints = append(endpoints, net.JoinHostPort(socket.GetAddress(), port))
			}
		}
	}
	slices.Sort(endpoints)
	return endpoints, nil
}
