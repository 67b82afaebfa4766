package proxy

import (
	"context"
	"maps"
	"math"
	"net"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"
)

// session is one ADS stream.
type session struct {
	proxy         *Proxy
	stream        stream
	subscriptions map[string]*subscription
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
	transport, authority := insecure.NewCredentials(), p.identity.discoveryAddress
	if server.TLS != nil {
		transport, authority = credentials.NewTLS(server.TLS), server.TLS.ServerName
		ctx = metadata.AppendToOutgoingContext(ctx,
			"authorization", "Bearer "+server.Token, "clusterid", p.identity.metadata("CLUSTER_ID"))
	}
	conn, err := grpc.NewClient("passthrough:///"+authority, grpc.WithTransportCredentials(transport),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return server.Dial() }),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	stream, err := openStream(ctx, conn, p.identity.delta)
	if err != nil {
		return err
	}

	s := &session{proxy: p, stream: stream, subscriptions: map[string]*subscription{}}
	if err := s.subscribe(clusterType, nil); err != nil {
		return err
	}
	for {
		response, err := stream.receive()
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

func (s *session) handle(u update) error {
	subscribed := s.subscriptions[u.typeURL]
	if subscribed == nil {
		return nil
	}
	// A new stream claims to hold nothing, so its first clusters and listeners are all that there are.
	if subscribed.nonce == "" && dependents[u.typeURL] != nil {
		u.partial = false
	}
	resources, err := index(u.resources)
	if err != nil {
		return err
	}
	subscribed.nonce = u.nonce
	var failure *status.Status
	wanted, reason := s.proxy.apply(u, resources)
	if reason == "" {
		subscribed.version = u.version
	} else {
		failure = status.New(codes.Internal, reason)
	}
	s.proxy.prune(u.typeURL, subscribed.names)
	if err := s.stream.answer(subscribed, failure); err != nil {
		return err
	}

	for _, dependent := range dependents[u.typeURL] {
		s.proxy.prune(dependent, wanted[dependent])
		if err := s.subscribe(dependent, wanted[dependent]); err != nil {
			return err
		}
	}
	// Like Envoy, ask for listeners only once there are clusters for them to route to.
	return s.subscribe(listenerType, nil)
}

func (p *Proxy) apply(u update, resources map[string]resource) (wanted references, reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if u.typeURL == listenerType && p.behaviour.RejectConfig {
		for name, listener := range resources {
			listener.fault = "the pod's reject-config annotation applies"
			resources[name] = listener
		}
	}
	set := p.config[u.typeURL]
	set.apply(u, resources)
	return set.wanted(), set.reason
}

// subscribe sends nothing if istiod knows the names already, or if there have never been any of a named type.
func (s *session) subscribe(typeURL string, names []string) error {
	// istiod reads the node from the stream's first request alone.
	var node *corev3.Node
	if len(s.subscriptions) == 0 {
		node = s.proxy.identity.node
	}
	subscribed := s.subscriptions[typeURL]
	switch {
	case subscribed == nil && (dependents[typeURL] != nil || len(names) > 0):
		subscribed = &subscription{typeURL: typeURL}
		s.subscriptions[typeURL] = subscribed
	case subscribed == nil || slices.Equal(names, subscribed.names):
		return nil
	}
	before := subscribed.names
	subscribed.names = names
	return s.stream.subscribe(subscribed, before, node)
}

// complete reports whether every subscription has had an answer. Extension
// configs are not awaited, because istiod is silent about those it lacks.
func (s *session) complete() bool {
	for typeURL, subscribed := range s.subscriptions {
		awaited := dependents[typeURL] != nil || (typeURL != extensionType && len(subscribed.names) > 0)
		if awaited && subscribed.nonce == "" {
			return false
		}
	}
	return s.subscriptions[listenerType] != nil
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
