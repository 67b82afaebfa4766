package proxy

import (
	"maps"
	"net/http"
	"slices"

	adminv3 "github.com/envoyproxy/go-control-plane/envoy/admin/v3"
	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func (p *Proxy) serveConfigDump(w http.ResponseWriter, r *http.Request) {
	dump, err := p.configDump(r.URL.Query().Has("include_eds"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(dump) // Fails only when the client has left.
}

// configDump renders what the proxy holds as Envoy's admin interface does.
func (p *Proxy) configDump(withEndpoints bool) ([]byte, error) {
	dump := &adminv3.ConfigDump{}
	for _, section := range p.sections(withEndpoints) {
		packed, err := anypb.New(section)
		if err != nil {
			return nil, err
		}
		dump.Configs = append(dump.Configs, packed)
	}
	return protojson.MarshalOptions{UseProtoNames: true, Indent: " ", Resolver: lenientTypes}.Marshal(dump)
}

// sections returns the parts of the dump in Envoy's order.
func (p *Proxy) sections(withEndpoints bool) []proto.Message {
	p.mu.Lock()
	defer p.mu.Unlock()
	sections := []proto.Message{
		&adminv3.BootstrapConfigDump{
			Bootstrap:   &bootstrapv3.Bootstrap{Node: p.identity.node},
			LastUpdated: timestamppb.New(p.options.Pod.CreationTimestamp.Time),
		},
		dumpClusters(p.config[clusterType]),
	}
	if extensions := p.config[extensionType]; len(extensions.accepted) > 0 {
		sections = append(sections, dumpExtensions(extensions))
	}
	if withEndpoints {
		sections = append(sections, dumpEndpoints(p.config[endpointType]))
	}
	return append(sections,
		dumpListeners(p.config[listenerType]),
		&adminv3.ScopedRoutesConfigDump{},
		dumpRoutes(p.config[routeType]),
		&adminv3.SecretsConfigDump{},
	)
}

func (s *resourceSet) sorted() []*anypb.Any {
	resources := make([]*anypb.Any, 0, len(s.accepted))
	for _, name := range slices.Sorted(maps.Keys(s.accepted)) {
		resources = append(resources, s.accepted[name])
	}
	return resources
}

func dumpClusters(set *resourceSet) *adminv3.ClustersConfigDump {
	dump := &adminv3.ClustersConfigDump{VersionInfo: set.version}
	for _, cluster := range set.sorted() {
		dump.DynamicActiveClusters = append(dump.DynamicActiveClusters, &adminv3.ClustersConfigDump_DynamicCluster{
			VersionInfo: set.version, Cluster: cluster, LastUpdated: timestamppb.New(set.updated),
		})
	}
	return dump
}

func dumpExtensions(set *resourceSet) *adminv3.EcdsConfigDump {
	dump := &adminv3.EcdsConfigDump{}
	for _, filter := range set.sorted() {
		dump.EcdsFilters = append(dump.EcdsFilters, &adminv3.EcdsConfigDump_EcdsFilterConfig{
			VersionInfo: set.version, EcdsFilter: filter, LastUpdated: timestamppb.New(set.updated),
		})
	}
	return dump
}

func dumpEndpoints(set *resourceSet) *adminv3.EndpointsConfigDump {
	dump := &adminv3.EndpointsConfigDump{}
	for _, assignment := range set.sorted() {
		dump.DynamicEndpointConfigs = append(dump.DynamicEndpointConfigs,
			&adminv3.EndpointsConfigDump_DynamicEndpointConfig{EndpointConfig: assignment})
	}
	return dump
}

func dumpListeners(set *resourceSet) *adminv3.ListenersConfigDump {
	names := slices.AppendSeq(slices.Collect(maps.Keys(set.accepted)), maps.Keys(set.rejected))
	slices.Sort(names)
	dump := &adminv3.ListenersConfigDump{VersionInfo: set.version}
	for _, name := range slices.Compact(names) {
		entry := &adminv3.ListenersConfigDump_DynamicListener{Name: name}
		if listener := set.accepted[name]; listener != nil {
			entry.ActiveState = &adminv3.ListenersConfigDump_DynamicListenerState{
				VersionInfo: set.version, Listener: listener, LastUpdated: timestamppb.New(set.updated),
			}
		}
		if listener := set.rejected[name]; listener != nil {
			entry.ErrorState = &adminv3.UpdateFailureState{
				FailedConfiguration: listener, Details: set.reason, LastUpdateAttempt: timestamppb.New(set.updated),
			}
		}
		dump.DynamicListeners = append(dump.DynamicListeners, entry)
	}
	return dump
}

func dumpRoutes(set *resourceSet) *adminv3.RoutesConfigDump {
	dump := &adminv3.RoutesConfigDump{}
	for _, route := range set.sorted() {
		dump.DynamicRouteConfigs = append(dump.DynamicRouteConfigs, &adminv3.RoutesConfigDump_DynamicRouteConfig{
			VersionInfo: set.version, RouteConfig: route, LastUpdated: timestamppb.New(set.updated),
		})
	}
	return dump
}
