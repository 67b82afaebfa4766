package xds

import (
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
)

// fakeIstiod answers each request as its script says. Streams count from 1.
type fakeIstiod struct {
	discovery.UnimplementedAggregatedDiscoveryServiceServer
	server  *grpc.Server
	streams atomic.Int32
	script  script
}

// script returns nil to end the stream.
type script func(f *fakeIstiod, typeURL string) []*discovery.DiscoveryResponse

func (f *fakeIstiod) StreamAggregatedResources(
	stream discovery.AggregatedDiscoveryService_StreamAggregatedResourcesServer,
) error {
	f.streams.Add(1)
	for {
		request, err := stream.Recv()
		if err != nil {
			return err
		}
		responses := f.script(f, request.TypeUrl)
		if responses == nil {
			return nil
		}
		for _, response := range responses {
			if err := stream.Send(response); err != nil {
				return err
			}
		}
	}
}

func answer(version string, resources ...proto.Message) []*discovery.DiscoveryResponse {
	var responses []*discovery.DiscoveryResponse
	for _, resource := range resources {
		packed, err := anypb.New(resource)
		if err != nil {
			panic(err)
		}
		responses = append(responses, &discovery.DiscoveryResponse{
			VersionInfo: version, TypeUrl: packed.TypeUrl, Resources: []*anypb.Any{packed},
		})
	}
	return responses
}

func serve(t *testing.T, s script) *reader {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	f := &fakeIstiod{server: grpc.NewServer(), script: s}
	discovery.RegisterAggregatedDiscoveryServiceServer(f.server, f)
	go func() { _ = f.server.Serve(listener) }()
	t.Cleanup(f.server.Stop)
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return &reader{conn: conn, decoder: envoy.NewDecoder()}
}

func TestRead(t *testing.T) {
	cds, lds := envoy.TypeURL(envoy.Cluster), envoy.TypeURL(envoy.Listener)
	first, second := &clusterv3.Cluster{Name: "first"}, &clusterv3.Cluster{Name: "second"}
	inbound := &listenerv3.Listener{Name: "inbound"}
	type responses = []*discovery.DiscoveryResponse
	afterClusters := func(rest func(*fakeIstiod) responses) script {
		return func(f *fakeIstiod, url string) responses {
			if url == cds {
				return answer("1", first)
			}
			return rest(f)
		}
	}
	for name, test := range map[string]struct {
		script script
		want   []string
		err    error
	}{
		"a push is not taken for the answer": {
			script: afterClusters(func(*fakeIstiod) responses { return answer("1", second, inbound) }),
			want:   []string{"first", "inbound"},
		},
		"config that changed mid-read is read again": {
			script: func(f *fakeIstiod, url string) responses {
				switch {
				case url == lds:
					return answer("2", second, inbound)
				case f.streams.Load() == 1:
					return answer("1", first)
				}
				return answer("2", second)
			},
			want: []string{"inbound", "second"},
		},
		"config that is never stable": {
			script: afterClusters(func(*fakeIstiod) responses { return answer("2", inbound) }),
			err:    errChanged,
		},
		"istiod dies mid-read": {
			script: afterClusters(func(f *fakeIstiod) responses { go f.server.Stop(); return responses{} }),
			err:    errLost,
		},
		"istiod ends the stream early": {
			script: afterClusters(func(*fakeIstiod) responses { return nil }),
			err:    errLost,
		},
		"an extension that istiod lacks does not stall the read": {
			script: func(_ *fakeIstiod, url string) responses {
				switch url {
				case cds:
					return answer("1", first)
				case lds:
					return answer("1", &listenerv3.Listener{
						Name: "inbound", FilterChains: []*listenerv3.FilterChain{{Filters: []*listenerv3.Filter{{
							Name: "missing",
							ConfigType: &listenerv3.Filter_ConfigDiscovery{
								ConfigDiscovery: &corev3.ExtensionConfigSource{TypeUrls: []string{"a"}},
							},
						}}}},
					})
				case envoy.TypeURL(envoy.Extension):
					return responses{}
				}
				return responses{{VersionInfo: "1", TypeUrl: url}}
			},
			want: []string{"first", "inbound"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, _, err := serve(t, test.script).read(t.Context(), &corev3.Node{Id: "test"})
			if !errors.Is(err, test.err) {
				t.Fatalf("error = %v, want %v", err, test.err)
			}
			var got []string
			if config != nil {
				for _, resource := range config.Resources {
					got = append(got, resource.Name)
				}
			}
			if slices.Sort(got); !slices.Equal(got, test.want) {
				t.Errorf("resources = %v, want %v", got, test.want)
			}
		})
	}
}
