package proxy

import (
	"context"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
	"k8s.io/apimachinery/pkg/util/sets"
)

// stream is an ADS stream in either of xDS's two protocols.
type stream interface {
	receive() (update, error)
	// subscribe tells istiod that the names have changed from those before. The node is only in the first request.
	subscribe(s *subscription, before []string, node *corev3.Node) error
	// answer is an ACK of the last update, or a NACK if there is a failure.
	answer(s *subscription, failure *status.Status) error
}

// subscription is what a proxy wants of one type, with the last version that it took and the last nonce that it saw.
type subscription struct {
	typeURL        string
	names          []string
	version, nonce string
}

// update is one response. If it is partial, what it does not mention stays.
type update struct {
	typeURL, version, nonce string
	resources               []*anypb.Any
	removed                 []string
	partial                 bool
}

func openStream(ctx context.Context, conn *grpc.ClientConn, delta bool) (stream, error) {
	client := discoveryv3.NewAggregatedDiscoveryServiceClient(conn)
	if delta {
		opened, err := client.DeltaAggregatedResources(ctx)
		return deltaStream{opened}, err
	}
	opened, err := client.StreamAggregatedResources(ctx)
	return worldStream{opened}, err
}

// worldStream is state-of-the-world xDS, in which every request repeats the whole subscription.
type worldStream struct {
	discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient
}

func (w worldStream) receive() (update, error) {
	response, err := w.Recv()
	return update{
		typeURL: response.GetTypeUrl(), version: response.GetVersionInfo(), nonce: response.GetNonce(),
		resources: response.GetResources(), partial: dependents[response.GetTypeUrl()] == nil,
	}, err
}

func (w worldStream) subscribe(s *subscription, _ []string, node *corev3.Node) error {
	return w.Send(&discoveryv3.DiscoveryRequest{
		TypeUrl: s.typeURL, ResourceNames: s.names, VersionInfo: s.version, ResponseNonce: s.nonce, Node: node,
	})
}

func (w worldStream) answer(s *subscription, failure *status.Status) error {
	return w.Send(&discoveryv3.DiscoveryRequest{
		TypeUrl: s.typeURL, ResourceNames: s.names, VersionInfo: s.version, ResponseNonce: s.nonce,
		ErrorDetail: failure.Proto(),
	})
}

// deltaStream is incremental xDS, in which both sides send only what has changed.
type deltaStream struct {
	discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
}

func (d deltaStream) receive() (update, error) {
	response, err := d.Recv()
	u := update{
		typeURL: response.GetTypeUrl(), version: response.GetSystemVersionInfo(), nonce: response.GetNonce(),
		removed: response.GetRemovedResources(), partial: true,
	}
	for _, resource := range response.GetResources() {
		u.resources = append(u.resources, resource.GetResource())
	}
	return u, err
}

func (d deltaStream) subscribe(s *subscription, before []string, node *corev3.Node) error {
	was, is := sets.New(before...), sets.New(s.names...)
	return d.Send(&discoveryv3.DeltaDiscoveryRequest{
		TypeUrl: s.typeURL, Node: node,
		ResourceNamesSubscribe: sets.List(is.Difference(was)), ResourceNamesUnsubscribe: sets.List(was.Difference(is)),
	})
}

func (d deltaStream) answer(s *subscription, failure *status.Status) error {
	return d.Send(&discoveryv3.DeltaDiscoveryRequest{
		TypeUrl: s.typeURL, ResponseNonce: s.nonce, ErrorDetail: failure.Proto(),
	})
}
