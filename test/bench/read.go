//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const replicas = 5

// readCosts is what the read-only commands cost on a mesh of one size.
type readCosts struct {
	precheck, withIstioctl, status, peer, pods cost
	requests                                   float64
}

func (b *bench) read(ctx context.Context) error {
	m, err := b.startMesh(ctx)
	if err != nil {
		return err
	}
	defer m.Stop()
	small, err := b.readAt(ctx, m, b.deployments/10)
	if err != nil {
		return err
	}
	large, err := b.readAt(ctx, m, b.deployments)
	if err != nil {
		return err
	}
	const peer = "istioctl x precheck"
	pods := b.deployments * replicas
	at := fmt.Sprintf(", %d pods", pods)
	b.add(row{"precheck" + at, "s", peer, large.precheck.seconds, large.peer.seconds, 0.6})
	b.add(row{"precheck" + at, "MiB", peer, large.precheck.mebibytes, large.peer.mebibytes, 0.33})
	b.add(row{"precheck with istioctl's pass" + at, "s", peer, large.withIstioctl.seconds, large.peer.seconds, 1.4})
	b.add(row{"status" + at, "s", peer, large.status.seconds, large.peer.seconds, 0.6})
	b.add(row{"status" + at, "MiB", peer, large.status.mebibytes, large.peer.mebibytes, 0.33})
	b.add(row{"the floor: the pods' bytes, not decoded", "s", peer, large.pods.seconds, large.peer.seconds, 0})
	tenth := fmt.Sprintf("itself at %d pods", pods/10)
	b.add(row{"precheck" + at, "s", tenth, large.precheck.seconds, small.precheck.seconds, 12})
	b.add(row{"status" + at, "s", tenth, large.status.seconds, small.status.seconds, 12})
	b.add(row{"precheck" + at, "requests", tenth, large.requests, small.requests, 0})
	return b.offline(ctx, m)
}

func (b *bench) readAt(ctx context.Context, m *largeMesh, deployments int) (readCosts, error) {
	if err := m.grow(ctx, deployments, replicas); err != nil {
		return readCosts{}, err
	}
	precheck := []string{"precheck", "--to", m.Programs.VersionNew, "--skip-istioctl"}
	// A garbage collection in the API server can double one run of a second.
	costs, err := medians(3*b.runs,
		m.timed(ctx, m.plugin, precheck...),
		m.timed(ctx, m.plugin, "precheck", "--to", m.Programs.VersionNew, "--istioctl", m.Programs.IstioctlNew),
		m.timed(ctx, m.plugin, "status"),
		m.timed(ctx, m.Programs.IstioctlNew, "x", "precheck", "--from-version", m.Programs.VersionOld[:len("1.NN")]),
		func() (cost, error) { return m.fetchPods(ctx) })
	if err != nil {
		return readCosts{}, err
	}
	requests, err := m.countRequests(ctx, precheck)
	return readCosts{costs[0], costs[1], costs[2], costs[3], costs[4], requests}, err
}

// fetchPods is the least that any reader of every pod must wait for.
func (m *largeMesh) fetchPods(ctx context.Context) (cost, error) {
	began := time.Now()
	body, err := m.Client.Discovery().RESTClient().Get().AbsPath("/api/v1/pods").
		SetHeader("Accept", runtime.ContentTypeProtobuf).Stream(ctx)
	if err == nil {
		defer body.Close()
		_, err = io.Copy(io.Discard, body)
	}
	return cost{seconds: time.Since(began).Seconds()}, err
}

func (m *largeMesh) timed(ctx context.Context, program string, args ...string) func() (cost, error) {
	return func() (cost, error) {
		spent, _, err := measure(m.Command(ctx, program, args...))
		return spent, err
	}
}

// proxy serves the API on loopback, as the administrator, and calls before for each request.
func (m *largeMesh) proxy(before func(*http.Request), after func(*http.Response) error) (*httptest.Server, error) {
	server, err := url.Parse(m.Config.Host)
	if err != nil {
		return nil, err
	}
	forward := httputil.NewSingleHostReverseProxy(server)
	forward.ModifyResponse = after
	// A port-forward upgrades its connection, which HTTP/2 cannot.
	config := rest.CopyConfig(m.Config)
	config.NextProtos = []string{"http/1.1"}
	if forward.Transport, err = rest.TransportFor(config); err != nil {
		return nil, err
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		forward.ServeHTTP(w, r)
	})), nil
}

func (m *largeMesh) countRequests(ctx context.Context, args []string) (float64, error) {
	var requests atomic.Int64
	proxy, err := m.proxy(func(*http.Request) { requests.Add(1) }, nil)
	if err != nil {
		return 0, err
	}
	defer proxy.Close()
	_, _, err = measure(m.Command(ctx, m.plugin, append([]string{"--server", proxy.URL}, args...)...))
	return float64(requests.Load()), err
}

// offline reads the cluster's objects as files, once as they are and once with ten copies of every namespace.
func (b *bench) offline(ctx context.Context, m *largeMesh) error {
	dir, err := os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	for _, path := range []string{"/api/v1/namespaces", "/api/v1/pods", "/api/v1/services", "/api/v1/configmaps",
		"/apis/apps/v1/deployments",
		"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"} {
		list, err := m.Client.Discovery().RESTClient().Get().AbsPath(path).
			SetHeader("Accept", "application/json").DoRaw(ctx)
		for i := 0; i < 10 && err == nil; i++ {
			folder := filepath.Join(dir, fmt.Sprint(i))
			if err = os.MkdirAll(folder, 0o700); err == nil {
				renamed := bytes.ReplaceAll(list, []byte("team-"), fmt.Appendf(nil, "t%d-", i))
				err = os.WriteFile(filepath.Join(folder, filepath.Base(path)+".json"), renamed, 0o600)
			}
		}
		if err != nil {
			return err
		}
	}
	m.Stop()
	earlier, err := buildYardstick(ctx, dir)
	if err != nil {
		return err
	}
	read := func(plugin string, copies int) func() (cost, error) {
		args := []string{"precheck", "--to", m.Programs.VersionNew, "--kube-version", "1.34"}
		for i := range copies {
			args = append(args, "--snapshot", filepath.Join(dir, fmt.Sprint(i)))
		}
		// The files lack Istio's own kinds, which is exit 5.
		return func() (cost, error) {
			spent, _, err := measure(m.Command(ctx, plugin, args...), api.ExitNeedsPerson)
			return spent, err
		}
	}
	costs, err := medians(b.runs, read(m.plugin, 10), read(m.plugin, 1), read(earlier, 10))
	if err == nil {
		pods := b.deployments * replicas
		what, tenth := fmt.Sprintf("offline precheck, %d pods", pods*10), fmt.Sprintf("itself at %d pods", pods)
		b.add(row{what, "s", tenth, costs[0].seconds, costs[1].seconds, 12})
		b.add(row{what, "s", "commit " + yardstick, costs[0].seconds, costs[2].seconds, 1.0 / 3})
		b.add(row{what, "MiB", "commit " + yardstick, costs[0].mebibytes, costs[2].mebibytes, 0.5})
	}
	return err
}
