package proxy

import (
	"cmp"
	"fmt"
	"maps"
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
	refers   map[string]references
	// rejected and reason are about the last update alone. rejections counts all that had any.
	rejected   map[string]*anypb.Any
	reason     string
	rejections int
}

func newResourceSet() *resourceSet {
	return &resourceSet{accepted: map[string]*anypb.Any{}, refers: map[string]references{}}
}

// apply takes the sound resources of an update. One with a fault stays as it was, and the update counts as rejected.
func (s *resourceSet) apply(u update, resources map[string]resource) {
	s.updated, s.rejected, s.reason = time.Now(), map[string]*anypb.Any{}, ""
	maps.DeleteFunc(s.accepted, func(name string, _ *anypb.Any) bool {
		_, sent := resources[name]
		return !sent && (!u.partial || slices.Contains(u.removed, name))
	})
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		if r := resources[name]; r.fault == "" {
			s.accepted[name], s.refers[name] = r.encoded, r.refers
		} else {
			s.rejected[name], s.reason = r.encoded, cmp.Or(s.reason, "Error adding/updating "+name+": "+r.fault)
		}
	}
	if s.reason == "" {
		s.version = u.version
	} else {
		s.rejections++
	}
}

// wanted collects what the accepted resources refer to, sorted.
func (s *resourceSet) wanted() references {
	wanted := references{}
	for name := range s.accepted {
		for typeURL, names := range s.refers[name] {
			wanted[typeURL] = append(wanted[typeURL], names...)
		}
	}
	for typeURL, names := range wanted {
		slices.Sort(names)
		wanted[typeURL] = slices.Compact(names)
	}
	return wanted
}

// references holds resource names by type URL.
type references map[string][]string

// resource is one of an update. A fault says why Envoy would not take it.
type resource struct {
	encoded *anypb.Any
	refers  references
	fault   string
}

// index names and validates the resources of an update.
func index(resources []*anypb.Any) (map[string]resource, error) {
	byName := make(map[string]resource, len(resources))
	for _, encoded := range resources {
		message, err := encoded.UnmarshalNew()
		if err != nil {
			return nil, fmt.Errorf("decoding %s: %w", encoded.GetTypeUrl(), err)
		}
		r := resource{encoded: encoded, refers: references{}}
		if err := validate(message); err != nil {
			r.fault = "Proto constraint validation failed: " + err.Error()
		}
		switch typed := message.(type) {
		case *clusterv3.Cluster:
			byName[typed.GetName()] = r
			if typed.GetType() == clusterv3.Cluster_EDS {
				r.refers.add(endpointType, cmp.Or(typed.GetEdsClusterConfig().GetServiceName(), typed.GetName()))
			}
		case *listenerv3.Listener:
			byName[typed.GetName()] = r
			if err := r.refers.addListener(typed); err != nil {
				return nil, fmt.Errorf("listener %s: %w", typed.GetName(), err)
			}
		case *endpointv3.ClusterLoadAssignment:
			byName[typed.GetClusterName()] = r
		case *routev3.RouteConfiguration:
			byName[typed.GetName()] = r
		case *corev3.TypedExtensionConfig:
			byName[typed.GetName()] = r
		}
	}
	return byName, nil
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
