// Package proxy simulates a pod's pilot-agent and Envoy: it holds a real ADS
// stream to istiod, shows what it received and counts imaginary requests.
//
// It shares no code with the plugin, so that tests can hold the plugin's
// preview against it.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/behaviour"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
)

// The ports that a proxy serves in its pod.
const (
	AdminPort         = 15000
	mergedMetricsPort = 15020
	statusPort        = 15021
	MetricsPort       = 15090
)

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Second
)

// Server says how to reach one istiod replica. TLS and Token are unset on its plaintext port.
type Server struct {
	Dial  func() (net.Conn, error)
	TLS   *tls.Config
	Token string
}

// Options configures New.
type Options struct {
	// Pod has a proxy container and an address.
	Pod *corev1.Pod
	// MeshConfig is the YAML that the pod mounts, if any.
	MeshConfig string
	// Locate resolves the pod's discovery address, once for each connection.
	Locate func(ctx context.Context, address string) (Server, error)
	Log    *slog.Logger
}

// Proxy is one simulated proxy.
type Proxy struct {
	options      Options
	identity     identity
	admin, stats net.Listener

	mu        sync.Mutex
	behaviour behaviour.Behaviour
	traffic   traffic
	config    map[string]*resourceSet
	ready     bool
	reconnect context.CancelFunc
}

// New opens the proxy's ports. Run serves and finally closes them.
func New(options Options) (*Proxy, error) {
	id, err := identify(options.Pod, options.MeshConfig)
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		options:   options,
		identity:  id,
		behaviour: behaviour.Of(options.Pod.Annotations, id.version),
		traffic:   traffic{countedUntil: time.Now()},
		config:    map[string]*resourceSet{},
	}
	for _, typeURL := range []string{clusterType, endpointType, listenerType, routeType, extensionType} {
		p.config[typeURL] = newResourceSet()
	}
	if p.admin, err = process.Listen(); err != nil {
		return nil, err
	}
	if p.stats, err = process.Listen(); err != nil {
		return nil, errors.Join(err, p.admin.Close())
	}
	return p, nil
}

// Run keeps the proxy connected until ctx ends. It calls becameReady when the first config is complete.
func (p *Proxy) Run(ctx context.Context, becameReady func()) {
	defer p.serve(p.admin, map[string]http.HandlerFunc{
		"/config_dump":      p.serveConfigDump,
		"/ready":            p.serveReady,
		"/stats/prometheus": p.serveMetrics,
	})()
	defer p.serve(p.stats, map[string]http.HandlerFunc{
		"/healthz/ready":    p.serveReady,
		"/stats/prometheus": p.serveMetrics,
	})()

	delay, lastError := firstRetry, ""
	for {
		began := time.Now()
		err := p.connect(ctx, becameReady)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > lastRetry {
			delay, lastError = firstRetry, ""
		}
		if err.Error() != lastError {
			lastError = err.Error()
			p.options.Log.Info("proxy has no ADS stream", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
			delay = min(2*delay, lastRetry)
		}
	}
}

func (p *Proxy) serve(listener net.Listener, routes map[string]http.HandlerFunc) (stop func()) {
	mux := http.NewServeMux()
	for path, handler := range routes {
		mux.Handle(path, handler)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			p.options.Log.Error("proxy stopped serving", "error", err)
		}
	}()
	return func() { _ = server.Close() } // Fails only on a listener that is already closed.
}

func (p *Proxy) serveReady(w http.ResponseWriter, _ *http.Request) {
	if !p.Ready() {
		http.Error(w, "PRE_INITIALIZING", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "LIVE\n") // Fails only when the client has left.
}

// Behave changes how the proxy acts from now on.
func (p *Proxy) Behave(asked behaviour.Behaviour) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic.advance(p.behaviour, time.Now())
	// A new stream makes istiod send the listeners again, to be judged anew.
	if asked.RejectConfig != p.behaviour.RejectConfig && p.reconnect != nil {
		p.reconnect()
	}
	p.behaviour = asked
}

// Ready reports whether the first config has arrived. Like Envoy, a proxy stays ready without istiod.
func (p *Proxy) Ready() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ready && !p.behaviour.NeverReady
}

// Restarts is always zero: a crash loop exists only in the pod's status.
func (p *Proxy) Restarts() int32 { return 0 }

// Address returns the loopback address that stands for one of the pod's ports.
func (p *Proxy) Address(port int) (string, bool) {
	switch port {
	case AdminPort:
		return p.admin.Addr().String(), true
	case MetricsPort, mergedMetricsPort, statusPort:
		return p.stats.Addr().String(), true
	}
	return "", false
}
