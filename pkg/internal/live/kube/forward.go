package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

// ErrNoForward means that the caller has no right to port-forward.
var ErrNoForward = errors.New("no right to port-forward")

const (
	forwardTimeout = 20 * time.Second
	podGetTimeout  = time.Minute
	// causeGrace is how long the kubelet's explanation may lag behind the end of a connection.
	causeGrace = 500 * time.Millisecond
)

// PodPort is a port inside a pod.
type PodPort struct {
	Namespace, Pod string
	Port           int
}

// Network and String make it a net.Addr.
func (PodPort) Network() string { return "portforward" }

func (p PodPort) String() string {
	return fmt.Sprintf("port %d of pod %s/%s", p.Port, p.Namespace, p.Pod)
}

// Forward connects to a pod's port through the API server. It opens no local port, which other users of
// the machine could reach. The connection ignores deadlines: close it to end a read.
func (c *Client) Forward(ctx context.Context, to PodPort) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	limited, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	// client-go's dialers take no context.
	results := make(chan result)
	go func() {
		conn, err := c.openTunnel(to)
		select {
		case results <- result{conn, err}:
		case <-limited.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	var r result
	select {
	case r = <-results:
	case <-limited.Done():
		r.err = fmt.Errorf("no answer within %s", forwardTimeout)
	}
	switch {
	case r.err == nil:
		return r.conn, nil
	case apierrors.IsForbidden(r.err) || strings.Contains(r.err.Error(), " is forbidden: "):
		return nil, fmt.Errorf("%w to pod %s/%s; use an identity that may create pods/portforward in namespace %[2]s",
			ErrNoForward, to.Namespace, to.Pod)
	}
	return nil, c.explain(ctx, fmt.Errorf("cannot forward to %s: %w", to, r.err))
}

func (c *Client) openTunnel(to PodPort) (net.Conn, error) {
	address := c.Kube.CoreV1().RESTClient().Post().Namespace(to.Namespace).Resource("pods").
		Name(to.Pod).SubResource("portforward").URL()
	webSocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, c.Config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.Config)
	if err != nil {
		return nil, err
	}
	dialer := portforward.NewFallbackDialerForStreaming(webSocket,
		spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address),
		func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })
	tunnel, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	conn := &forwarded{to: to, tunnel: tunnel, explained: make(chan struct{})}
	if err := conn.open(); err != nil {
		_ = tunnel.Close()
		return nil, err
	}
	return conn, nil
}

// forwarded has a tunnel to itself, because the kubelet ends a whole tunnel when one of its connections fails.
type forwarded struct {
	httpstream.Stream
	to     PodPort
	tunnel httpstream.Connection
	// cause is the kubelet's error message, and is set once explained is closed.
	cause     string
	explained chan struct{}
}

func (f *forwarded) open() error {
	stream := func(kind string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, kind)
		headers.Set(corev1.PortHeader, strconv.Itoa(f.to.Port))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return f.tunnel.CreateStream(headers)
	}
	failures, err := stream(corev1.StreamTypeError)
	if err != nil {
		return err
	}
	_ = failures.Close() // This closes only the direction that is not used.
	go func() {
		message, _ := io.ReadAll(io.LimitReader(failures, 4096)) // A broken tunnel shows on the data stream too.
		f.cause = string(message)
		close(f.explained)
	}()
	f.Stream, err = stream(corev1.StreamTypeData)
	return err
}

func (f *forwarded) Read(p []byte) (int, error) {
	n, err := f.Stream.Read(p)
	if err == nil {
		return n, nil
	}
	select {
	case <-f.explained:
		if f.cause != "" {
			err = errors.New(f.cause)
		}
	case <-time.After(causeGrace):
	}
	return n, err
}

func (f *forwarded) Close() error                   { return f.tunnel.Close() }
func (f *forwarded) LocalAddr() net.Addr            { return f.to }
func (f *forwarded) RemoteAddr() net.Addr           { return f.to }
func (*forwarded) SetDeadline(time.Time) error      { return nil }
func (*forwarded) SetReadDeadline(time.Time) error  { return nil }
func (*forwarded) SetWriteDeadline(time.Time) error { return nil }

// GetFromPod returns the body at a path on a pod's port, which may be bound to the pod's loopback.
// Any status but 200, and a body of more than limit bytes, is an error.
func (c *Client) GetFromPod(ctx context.Context, from PodPort, path string, limit int64) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, podGetTimeout)
	defer cancel()
	conn, err := c.Forward(ctx, from)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	address := fmt.Sprintf("http://localhost:%d%s", from.Port, path)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	transport := &http.Transport{DisableKeepAlives: true, DialContext: dial}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("reading %s on %s: %w", path, from, err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s with %s", from, path, response.Status)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s on %s: %w", path, from, err)
	}
	if int64(len(body)) > limit {
		return nil, fmt.Errorf("%s on %s is larger than %d MiB", path, from, limit>>20)
	}
	return body, nil
}
