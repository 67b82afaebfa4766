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

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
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
	decoder   *envoy.Decoder
	endpoints bool
}

// read returns a config that is whole and all of one version, and that version.
func (r *reader) read(ctx context.Context, node *corev3.Node) (*envoy.Config, string, error) {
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

func (r *reader) readOnce(ctx context.Context, node *corev3.Node) (*envoy.Config, string, error) {
	// Cancelling also ends the stream, so that istiod forgets the node at once.
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(r.conn).StreamAggregatedResources(ctx)
	if err != nil {
		return nil, "", err
	}
	e := &exchange{stream: stream, decoder: r.decoder, node: node, pending: map[string]bool{}}
	e.ask(envoy.Cluster, nil)
	e.ask(envoy.Listener, nil)
	if err := e.await(envoy.Cluster, envoy.Listener); err != nil {
		return nil, "", err
	}
	var needed []envoy.Type
	if names := e.referred(envoy.Endpoints, r.endpoints); len(names) > 0 {
		e.ask(envoy.Endpoints, names)
		needed = append(needed, envoy.Endpoints)
	}
	// istiod is silent about extensions that it lacks. It answers in order, so the routes tell when to stop waiting.
	routes := e.referred(envoy.Route, true)
	if names := e.referred(envoy.Extension, true); len(names) > 0 {
		e.ask(envoy.Extension, names)
		if len(routes) == 0 {
			routes = []string{lastRoute}
		}
	}
	if len(routes) > 0 {
		e.ask(envoy.Route, routes)
		needed = append(needed, envoy.Route)
	}
	if err := e.await(needed...); err != nil {
		return nil, "", err
	}
	resources := slices.DeleteFunc(e.resources, func(r *envoy.Resource) bool {
		return r.Type == envoy.Route && r.Name == lastRoute
	})
	return envoy.NewConfig(resources), e.version, nil
}

// exchange is the state of one stream.
type exchange struct {
	stream  discovery.AggregatedDiscoveryService_StreamAggregatedResourcesClient
	decoder *envoy.Decoder
	node    *corev3.Node
	// pending holds the type URLs that were asked for and are not yet answered.
	pending   map[string]bool
	version   string
	resources []*envoy.Resource
}

func (e *exchange) ask(kind envoy.Type, names []string) {
	url := envoy.TypeURL(kind)
	// Only Recv tells why a stream broke.
	_ = e.stream.Send(&discovery.DiscoveryRequest{Node: e.node, TypeUrl: url, ResourceNames: names})
	e.node, e.pending[url] = nil, true
}

func (e *exchange) await(kinds ...envoy.Type) error {
	for slices.ContainsFunc(kinds, func(kind envoy.Type) bool { return e.pending[envoy.TypeURL(kind)] }) {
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
func (e *exchange) referred(kind envoy.Type, wanted bool) []string {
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
