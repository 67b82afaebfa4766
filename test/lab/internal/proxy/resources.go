package proxy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
)

const (
	clusterType   = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	endpointType  = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"
	listenerType  = "type.googleapis.com/envoy.config.listener.v3.Listener"
	routeType     = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
	extensionType = "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig"
)

// dependents lists, for each type that is sent whole, the types that its resources refer to by name.
var dependents = map[string][]string{
	clusterType:  {endpointType},
	listenerType: {routeType, extensionType},
}

// resourceSet is what a proxy holds of one type. The resources stay encoded, which is far smaller.
type resourceSet struct {
	version  string
	updated  time.Time
	accepted map[string]*anypb.Any
	rejected map[string]*anypb.Any
}

// references holds resource names by type URL.
type references map[string][]string

// index names the resources of a response and collects what they refer to, sorted.
func index(resources []*anypb.Any) (map[string]*anypb.Any, references, error) {
	byName, wanted := make(map[string]*anypb.Any, len(resources)), references{}
	for _, resource := range resources {
		message, err := resource.UnmarshalNew()
		if err != nil {
			return nil, nil, fmt.Errorf("decoding %s: %w", resource.GetTypeUrl(), err)
		}
		switch typed := message.(type) {
		case *clusterv3.Cluster:
			byName[typed.GetName()] = resource
			if typed.GetType() == clusterv3.Cluster_EDS {
				wanted.add(endpointType, cmp.Or(typed.GetEdsClusterConfig().GetServiceName(), typed.GetName()))
			}
		case *listenerv3.Listener:
			byName[typed.GetName()] = resource
			if err := wanted.addListener(typed); err != nil {
				return nil, nil, fmt.Errorf("listener %s: %w", typed.GetName(), err)
			}
		case *endpointv3.ClusterLoadAssignment:
			byName[typed.GetClusterName()] = resource
		case *routev3.RouteConfiguration:
			byName[typed.GetName()] = resource
		case *corev3.TypedExtensionConfig:
			byName[typed.GetName()] = resource
		}
	}
	for typeURL, names := range wanted {
		slices.Sort(names)
		wanted[typeURL] = slices.Compact(names)
	}
	return byName, wanted, nil
}

func (r references) add(typeURL, name string) { r[typeURL] = append(r[typeURL], name) }

func (r references) addListener(listener *listenerv3.Listener) error {
	for _, filter := range listener.GetListenerFilters() {
		if filter.GetConfigDiscovery() != nil {
			r.add(extensionType, filter.GetName())
		}
	}
	for _, chain := range append(slices.Clone(listener.GetFilterChains()), listener.GetDefaultFilterChain()) {
		for _, filter := range chain.GetFilters() {
			if err := r.addNetworkFilter(filter); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r references) addNetworkFilter(filter *listenerv3.Filter) error {
	if filter.GetConfigDiscovery() != nil {
		r.add(extensionType, filter.GetName())
	}
	var manager hcmv3.HttpConnectionManager
	if !filter.GetTypedConfig().MessageIs(&manager) {
		return nil
	}
	if err := filter.GetTypedConfig().UnmarshalTo(&manager); err != nil {
		return err
	}
	if rds := manager.GetRds(); rds != nil {
		r.add(routeType, rds.GetRouteConfigName())
	}
	for _, httpFilter := range manager.GetHttpFilters() {
		if httpFilter.GetConfigDiscovery() != nil {
			r.add(extensionType, httpFilter.GetName())
		}
	}
	return nil
}
