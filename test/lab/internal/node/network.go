package node

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/proxy"
)

// serveEgress takes the API server's CONNECT requests for kubelets, webhooks and pods/proxy.
func (s *Simulator) serveEgress() error {
	listener, err := net.Listen("unix", s.options.EgressSocket)
	if err != nil {
		return err
	}
	s.serve(listener, http.HandlerFunc(s.tunnel))
	return nil
}

func (s *Simulator) tunnel(w http.ResponseWriter, r *http.Request) {
	backend, err := s.dialCluster(r.RequestURI)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = backend.Close() }()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer func() { _ = client.Close() }()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		splice(s.lifetime, client, backend)
	}
}

// dialCluster connects to what stands for the address of a node, a pod or a load balancer. It knows no other.
func (s *Simulator) dialCluster(address string) (net.Conn, error) {
	host, port, _ := splitAddress(address)
	for _, ip := range s.nodeIPs {
		if host == ip && port == kubeletPort {
			return dialLoopback(s.kubeletAddress)
		}
	}
	for _, owner := range []*Simulator{s, s.peer.Load()} {
		if owner != nil && owner.options.Site.hasLoadBalancer(host) {
			return owner.dialGateway(host, port)
		}
	}
	if port == proxy.AdminPort {
		return nil, fmt.Errorf("port %d listens only inside its pod", port)
	}
	return dialPod(s.programAt(host), port)
}

func dialPod(running program, port int) (net.Conn, error) {
	if running != nil {
		if address, ok := running.Address(port); ok {
			return dialLoopback(address)
		}
	}
	return nil, fmt.Errorf("dialling port %d of the pod: connection refused", port)
}

func dialLoopback(address string) (net.Conn, error) { return net.Dial("tcp", address) }

// splice copies both ways until the backend has no more to say or ctx ends.
// A copy's error only means that one side hung up.
func splice(ctx context.Context, client io.ReadWriter, backend net.Conn) {
	defer context.AfterFunc(ctx, func() { _ = backend.Close() })()
	go func() {
		_, _ = io.Copy(backend, client)
		if tcp, ok := backend.(*net.TCPConn); ok {
			_ = tcp.CloseWrite()
		} else {
			_ = backend.Close()
		}
	}()
	_, _ = io.Copy(client, backend)
}

// serveFirewall is istiod's HTTP proxy. It refuses everything, so that a jwksUri
// in a test's manifest is not fetched from outside the machine.
func (s *Simulator) serveFirewall() error {
	listener, err := process.Listen()
	if err != nil {
		return err
	}
	s.firewallAddress = listener.Addr().String()
	s.serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.log.Warn("refused a request to an outside host", "host", r.Host)
		http.Error(w, "the lab has no outside network", http.StatusForbidden)
	}))
	return nil
}
