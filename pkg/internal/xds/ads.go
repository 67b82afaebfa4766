package xds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/proxyconfig"
)

const (
	readTimeout  = time.Minute
	readAttempts = 5
	firstPause   = 100 * time.Millisecond
	// lastRoute is asked for where a proxy has no route, to get an answer that ends the read.
	lastRoute = "meshupgrade-end"
)

var (
	errChanged = errors.New("its config kept changing while it was read")
	errLost    = errors.New("it stopped answering")
)

// reader fetches a proxy's config over ADS. It never asks for secrets.
type reader struct {
	conn      grpc.ClientConnInterface
	decoder   *proxyconfig.Decoder
	endpoints bool
}

// read returns a config that is whole and all of one version, and that version.
func (r *reader) read(ctx context.Context, node *corev3.Node) (*proxyconfig.Config, string, error) {
	for attempt := 1; ; attempt++ {
		config, version, err := r.readOnce(ctx, node)
		switch code := status.Code(err); {
		case err == nil:
			return config, version, nil
		case ctx.Err() != nil:
			return nil, "", context.Cause(ctx)
		case code == codes.DeadlineExceeded:
			return nil, "", fmt.Errorf("%w for %s", errLost, readTimeout)
		case code == codes.Unavailable:
			err = fmt.Errorf("%w: %s", errLost, status.Convert(err).Message())
		case code != codes.ResourceExhausted && !errors.Is(err, errChanged):
			return nil, "", err
		}
		if attempt == readAttempts {
			return nil, "", err
		}
		select {
		case <-ctx.Done():
		case <-time.After(firstPause << (attempt - 1)):
		}
	}
}

func (r *reader) readOnce(ctx context.Context, node *corev3.Node) (*proxyconfig.Config, string, error) {
	// Cancelling also ends the stream, so that istiod forgets the node at once.
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(r.conn).StreamAggregatedResources(ctx)
	if err != nil {
		return nil, "", err
	}
	e := &exchange{stream: stream, decoder: r.decoder, node: node, pending: map[string]bool{}}
	e.ask(proxyconfig.Cluster, nil)
	e.ask(proxyconfig.Listener, nil)
	if err := e.await(proxyconfig.Cluster, proxyconfig.Listener); err != nil {
		return nil, "", err
	}
	var needed []proxyconfig.Type
	if names := e.referred(proxyconfig.Endpoints, r.endpoints); len(names) > 0 {
		e.ask(proxyconfig.Endpoints, names)
		needed = append(needed, proxyconfig.Endpoints)
	}
	// istiod is silent about extensions that it lacks. It answers in order, so the routes tell when to stop waiting.
	routes := e.referred(proxyconfig.Route, true)
	if names := e.referred(proxyconfig.Extension, true); len(names) > 0 {
		e.ask(proxyconfig.Extension, names)
		if len(routes) == 0 {
			routes = []string{lastRoute}
		}
	}
	if len(routes) > 0 {
		e.ask(proxyconfig.Route, routes)
		needed = append(needed, proxyconfig.Route)
	}
	if err := e.await(needed...); err != nil {
		return nil, "", err
	}
	resources := slices.DeleteFunc(e.resources, func(r *proxyconfig.Resource) bool { return r.Type == proxyconfig.Route && r.Name == lastRoute })
	return proxyconfig.NewConfig(resources), e.version, nil
}

// exchange is the state of one stream.
type exchange struct {
	stream  discovery.AggregatedDiscoveryService_StreamAggregatedResourcesClient
	decoder *proxyconfig.Decoder
	node    *corev3.Node
	// pending holds the type URLs that were asked for and are not yet answered.
	pending   map[string]bool
	version   string
	resources []*proxyconfig.Resource
}

func (e *exchange) ask(kind proxyconfig.Type, names []string) {
	url := proxyconfig.TypeURL(kind)
	// Only Recv tells why a stream broke.
	_ = e.stream.Send(&discovery.DiscoveryRequest{Node: e.node, TypeUrl: url, ResourceNames: names})
	e.node, e.pending[url] = nil, true
}

func (e *exchange) await(kinds ...proxyconfig.Type) error {
	for slices.ContainsFunc(kinds, func(kind proxyconfig.Type) bool { return e.pending[proxyconfig.TypeURL(kind)] }) {
		response, err := e.stream.Recv()
		if _, isStatus := status.FromError(err); !isStatus {
			return status.Error(codes.Unavailable, "the stream ended early")
		} else if err != nil {
			return err
		}
		if !e.pending[response.TypeUrl] {
			continue // A push. If it matters, the next answer has another version.
		}
		delete(e.pending, response.TypeUrl)
		if e.version != "" && e.version != response.VersionInfo {
			return errChanged
		}
		e.version = response.VersionInfo
		e.resources = slices.Grow(e.resources, len(response.Resources))
		for _, raw := range response.Resources {
			resource, err := e.decoder.Decode(response.TypeUrl, raw.Value)
			if err != nil {
				return err
			}
			e.resources = append(e.resources, resource)
		}
	}
	return nil
}

// referred lists the names of one type that the resources so far make a proxy ask for.
func (e *exchange) referred(kind proxyconfig.Type, wanted bool) []string {
	if !wanted {
		return nil
	}
	var names []string
	for _, resource := range e.resources {
		names = append(names, resource.Refers[kind]...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
