package proxy

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
)

const rejection = "Error adding/updating listener(s): the pod's reject-config annotation applies"

// session is one state-of-the-world ADS stream.
type session struct {
	proxy  *Proxy
	stream discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesClient
	// subscriptions holds the last request of each type. Every request repeats its names, version and nonce.
	subscriptions map[string]*discoveryv3.DiscoveryRequest
}

// connect runs one session and returns why it ended.
func (p *Proxy) connect(ctx context.Context, becameReady func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.mu.Lock()
	p.reconnect = cancel
	p.mu.Unlock()

	server, err := p.options.Locate(ctx, p.identity.discoveryAddress)
	if err != nil {
		return err
	}
	transport := insecure.NewCredentials()
	if server.TLS != nil {
		transport = credentials.NewTLS(server.TLS)
		ctx = metadata.AppendToOutgoingContext(ctx,
			"authorization", "Bearer "+server.Token, "clusterid", p.identity.metadata("CLUSTER_ID"))
	}
	conn, err := grpc.NewClient("passthrough:///"+server.Address, grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}

	s := &session{proxy: p, stream: stream, subscriptions: map[string]*discoveryv3.DiscoveryRequest{}}
	if err := s.subscribe(clusterType, nil); err != nil {
		return err
	}
	for {
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := s.handle(response); err != nil {
			return err
		}
		if s.complete() && p.markReady() {
			becameReady()
		}
	}
}

func (s *session) handle(response *discoveryv3.DiscoveryResponse) error {
	typeURL := response.GetTypeUrl()
	request := s.subscriptions[typeURL]
	if request == nil {
		return nil
	}
	resources, wanted, err := index(response.GetResources())
	if err != nil {
		return err
	}
	request.ResponseNonce = response.GetNonce()
	if !s.proxy.accept(typeURL, response.GetVersionInfo(), resources) {
		return s.send(request, status.New(codes.Internal, rejection))
	}
	s.proxy.prune(typeURL, request.GetResourceNames())
	request.VersionInfo = response.GetVersionInfo()
	if err := s.send(request, nil); err != nil {
		return err
	}

	for _, dependent := range dependents[typeURL] {
		s.proxy.prune(dependent, wanted[dependent])
		if !slices.Equal(wanted[dependent], s.subscriptions[dependent].GetResourceNames()) {
			if err := s.subscribe(dependent, wanted[dependent]); err != nil {
				return err
			}
		}
	}
	// Like Envoy, ask for listeners only once there are clusters for them to route to.
	if s.subscriptions[listenerType] == nil {
		return s.subscribe(listenerType, nil)
	}
	return nil
}

func (s *session) subscribe(typeURL string, names []string) error {
	if s.subscriptions[typeURL] == nil {
		s.subscriptions[typeURL] = &discoveryv3.DiscoveryRequest{TypeUrl: typeURL}
	}
	s.subscriptions[typeURL].ResourceNames = names
	return s.send(s.subscriptions[typeURL], nil)
}

// send repeats a subscription, as a NACK if there is a failure.
func (s *session) send(subscription *discoveryv3.DiscoveryRequest, failure *status.Status) error {
	request := &discoveryv3.DiscoveryRequest{
		TypeUrl:       subscription.GetTypeUrl(),
		ResourceNames: subscription.GetResourceNames(),
		VersionInfo:   subscription.GetVersionInfo(),
		ResponseNonce: subscription.GetResponseNonce(),
		ErrorDetail:   failure.Proto(),
	}
	// istiod reads the node from the stream's first request alone.
	if request.GetTypeUrl() == clusterType && request.GetResponseNonce() == "" {
		request.Node = s.proxy.identity.node
	}
	return s.stream.Send(request)
}

// complete reports whether every subscription has had an answer. Extension
// configs are not awaited, because istiod is silent about those it lacks.
func (s *session) complete() bool {
	for typeURL, request := range s.subscriptions {
		awaited := dependents[typeURL] != nil || (typeURL != extensionType && len(request.GetResourceNames()) > 0)
		if awaited && request.GetResponseNonce() == "" {
			return false
		}
	}
	return s.subscriptions[listenerType] != nil
}

// accept stores a response's resources and reports whether the proxy took them.
func (p *Proxy) accept(typeURL, version string, resources map[string]*anypb.Any) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := p.config[typeURL]
	set.updated = time.Now()
	if typeURL == listenerType && p.behaviour.RejectConfig {
		set.rejected = resources
		return false
	}
	set.version, set.rejected = version, nil
	if dependents[typeURL] != nil || set.accepted == nil {
		set.accepted = resources
	} else {
		// A response of a named type may hold only what changed.
		maps.Copy(set.accepted, resources)
	}
	return true
}

// prune drops the resources of a named type that are not among the sorted names.
func (p *Proxy) prune(typeURL string, names []string) {
	if dependents[typeURL] != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.config[typeURL].accepted, func(name string, _ *anypb.Any) bool {
		_, wanted := slices.BinarySearch(names, name)
		return !wanted
	})
}

// markReady reports whether the proxy was not ready before.
func (p *Proxy) markReady() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := !p.ready
	p.ready = true
	return first
}
