package node

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// recheckInterval is how often an open connection looks whether its gateway pod and its route still stand.
	recheckInterval = 200 * time.Millisecond
	// staleRoutes is how old the routes may be for that. A new connection always reads them afresh.
	staleRoutes = time.Second
)

// passage is one connection through a gateway's pod.
type passage struct {
	pod  *corev1.Pod
	port int
	sni  string
}

// dialGateway connects to a load balancer. The gateway behind it passes TLS through to istiod, and nothing else.
func (s *Simulator) dialGateway(host string, port int) (net.Conn, error) {
	pod, err := s.pickGateway(host, port)
	if err != nil {
		return nil, fmt.Errorf("dialling %s:%d: connection refused: %w", host, port, err)
	}
	outside, inside := net.Pipe()
	go func() {
		ctx, cancel := context.WithCancel(s.lifetime)
		defer cancel()
		context.AfterFunc(ctx, func() { _ = inside.Close() })
		if err := s.passThrough(ctx, inside, passage{pod: pod, port: port}); err != nil {
			s.log.Info("gateway refused a connection", "pod", pod.Name, "port", port, "error", err)
		}
	}()
	return outside, nil
}

func (s *Simulator) pickGateway(host string, port int) (*corev1.Pod, error) {
	services, err := s.services.List(labels.Everything())
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(services, func(service *corev1.Service) bool {
		ingress := service.Status.LoadBalancer.Ingress
		return len(ingress) > 0 && ingress[0].IP == host
	})
	if i < 0 {
		return nil, errors.New("no Service has this address")
	}
	if _, err := servicePort(services[i], port); err != nil {
		return nil, err
	}
	pods, err := s.selectedPods(services[i])
	if err != nil {
		return nil, err
	}
	if pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !serving(pod) }); len(pods) == 0 {
		return nil, fmt.Errorf("Service %s has no ready pod", services[i].Name)
	}
	return pods[rand.IntN(len(pods))], nil
}

func serving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (s *Simulator) passThrough(ctx context.Context, client net.Conn, p passage) error {
	var hello bytes.Buffer
	p.sni = serverName(ctx, handshakeReader{client, io.TeeReader(client, &hello)})
	routes, err := s.routes.read(ctx, 0)
	if err != nil {
		return err
	}
	target, ok := routes.lookUp(p)
	if !ok {
		return fmt.Errorf("no route for %q", p.sni)
	}
	backend, err := s.dialDestination(target)
	if err != nil {
		return err
	}
	defer func() { _ = backend.Close() }()
	if _, err := hello.WriteTo(backend); err != nil {
		return err
	}

	// The API server keeps a webhook's connection, which must not outlive what it came by.
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	go func() {
		defer cut()
		_ = wait.PollUntilContextCancel(ctx, recheckInterval, false, func(ctx context.Context) (bool, error) {
			return !s.stillLeads(ctx, p, target), nil
		})
	}()
	splice(ctx, client, backend)
	return nil
}

func (s *Simulator) stillLeads(ctx context.Context, p passage, target destination) bool {
	pod, err := s.pods.Pods(p.pod.Namespace).Get(p.pod.Name)
	if err != nil || pod.UID != p.pod.UID || !serving(pod) {
		return false
	}
	routes, err := s.routes.read(ctx, staleRoutes)
	if err != nil {
		return true // A gateway keeps its last config.
	}
	current, _ := routes.lookUp(p)
	return current == target
}

func (s *Simulator) dialDestination(target destination) (net.Conn, error) {
	service, err := s.resolve(target.host)
	if err != nil {
		return nil, err
	}
	port, err := servicePort(service, target.port)
	if err != nil {
		return nil, err
	}
	replica, err := s.pickReplica(service)
	if err != nil {
		return nil, err
	}
	return dialPod(replica, port.TargetPort.IntValue())
}

// serverName reads a ClientHello by starting a handshake and giving it up.
func serverName(ctx context.Context, conn handshakeReader) (name string) {
	_ = tls.Server(conn, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name = hello.ServerName
			return nil, errors.ErrUnsupported
		},
	}).HandshakeContext(ctx)
	return name
}

// handshakeReader keeps the alert of that handshake from the client.
type handshakeReader struct {
	net.Conn
	reader io.Reader
}

func (h handshakeReader) Read(p []byte) (int, error) { return h.reader.Read(p) }
func (handshakeReader) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
