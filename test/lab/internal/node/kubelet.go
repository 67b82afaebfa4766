package node

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
)

// serveKubelet serves the kubelet API for both nodes. It speaks only SPDY;
// the API server unwraps a client's WebSocket tunnel.
func (s *Simulator) serveKubelet() error {
	listener, err := process.Listen()
	if err != nil {
		return err
	}
	s.kubeletAddress = listener.Addr().String()
	mux := http.NewServeMux()
	mux.HandleFunc("/portForward/{namespace}/{pod}", s.portForward)
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", s.containerLogs)
	config := &tls.Config{Certificates: []tls.Certificate{s.options.Certificate}, MinVersion: tls.VersionTLS12}
	s.serve(tls.NewListener(listener, config), mux)
	return nil
}

func requestedPod(r *http.Request) cache.ObjectName {
	return cache.NewObjectName(r.PathValue("namespace"), r.PathValue("pod"))
}

// containerLogs serves an istiod's whole log. Simulated containers log nothing.
func (s *Simulator) containerLogs(w http.ResponseWriter, r *http.Request) {
	if d, ok := s.programOf(requestedPod(r)).(*istiod); ok {
		http.ServeFile(w, r, d.logPath)
	} else {
		_, _ = io.WriteString(w, "this container is simulated\n")
	}
}

// forwardedStream is one of the two streams, data and error, that make up a forwarded connection.
type forwardedStream struct {
	httpstream.Stream
	accepted <-chan struct{}
}

func (s *Simulator) portForward(w http.ResponseWriter, r *http.Request) {
	// On failure, Handshake and UpgradeResponse answer the request themselves.
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	ctx, cancel := context.WithCancel(s.lifetime)
	defer cancel()
	arrivals := make(chan forwardedStream)
	upgrader := spdy.NewResponseUpgrader()
	conn := upgrader.UpgradeResponse(w, r, func(stream httpstream.Stream, accepted <-chan struct{}) error {
		select {
		case arrivals <- forwardedStream{stream, accepted}:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if conn == nil {
		return
	}
	var connections sync.WaitGroup
	defer func() {
		cancel()
		_ = conn.Close()
		connections.Wait()
	}()

	unpaired := map[string]forwardedStream{}
	for {
		select {
		case <-ctx.Done():
			return
		case <-conn.CloseChan():
			return
		case data := <-arrivals:
			id := data.Headers().Get(corev1.PortForwardRequestIDHeader)
			failure, paired := unpaired[id]
			if !paired {
				unpaired[id] = data
				continue
			}
			delete(unpaired, id)
			if data.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
				data, failure = failure, data
			}
			connections.Go(func() {
				defer conn.RemoveStreams(data.Stream, failure.Stream)
				s.forward(ctx, requestedPod(r), data, failure)
			})
		}
	}
}

// forward carries one connection. Errors on the streams mean that the client has left.
func (s *Simulator) forward(ctx context.Context, pod cache.ObjectName, data, failure forwardedStream) {
	<-data.accepted
	<-failure.accepted
	defer func() { _, _ = data.Close(), failure.Close() }()

	port, err := strconv.Atoi(data.Headers().Get(corev1.PortHeader))
	if err != nil {
		_, _ = io.WriteString(failure, "invalid port: "+err.Error())
		return
	}
	backend, err := dialPod(s.programOf(pod), port)
	if err != nil {
		_, _ = io.WriteString(failure, err.Error())
		return
	}
	defer func() { _ = backend.Close() }()
	splice(ctx, data, backend)
}
