package e2e

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

func (m *trialMesh) newIstiodDies(t *testing.T) {
	revive := sync.OnceFunc(func() { m.scaleIstiod(t, m.newRevision, 1) })
	defer revive()
	var moved state
	// Without the gates that ask istiod, it is the next wave that meets the outage.
	r := m.inFirstWave(t, func() {
		moved = m.state(t)
		m.scaleIstiod(t, m.newRevision, 0)
		m.Kubectl(t, "wait", "pods", "-n", istioNamespace, "-l", revisionKey+"="+m.newRevision, "--for", "delete")
	}, "--timeout", trialPatience, "--skip-gates", "connected,traffic")

	now := m.state(t)
	equal(t, "tags", now.Tags, m.unmoved.Tags)
	equal(t, "labels", now.Labels, m.unmoved.Labels)
	if r.code != api.ExitGateFailed {
		r.exits(api.ExitNeedsPerson)
		equal(t, "pods of the first wave", now.podsIn("alpha/"), moved.podsIn("alpha/"))
	}
	const pinned = `jsonpath={.spec.template.metadata.labels.istio\.io/rev}`
	equal(t, "delta's template", m.Kubectl(t, "get", "deployment", "web", "-n", "delta", "-o", pinned), oldRevision)
	for _, namespace := range []string{"alpha", "beta", "gamma"} {
		equal(t, "injector of "+namespace, m.injector(t, namespace), oldRevision)
	}

	revive()
	m.do(t, "promote").succeeds()
	m.wantRunning(t, m.newRevision, trialNamespaces...)
}

// stallingWatch is the body of a watch that stays open, but delivers nothing more, once stalled is set.
type stallingWatch struct {
	io.ReadCloser
	stalled *atomic.Bool
	request context.Context
}

func (w stallingWatch) Read(data []byte) (int, error) {
	n, err := w.ReadCloser.Read(data)
	if w.stalled.Load() && err == nil {
		<-w.request.Done()
	}
	return n, err
}

func (m *trialMesh) watchesStall(t *testing.T) {
	var stalled atomic.Bool
	stall := func(run *proxiedRun, request *http.Request, _ string) (*http.Response, error) {
		if !request.URL.Query().Has("watch") || stalled.Load() {
			return nil, nil
		}
		response, err := run.upstream.RoundTrip(request)
		if err == nil {
			response.Body = stallingWatch{response.Body, &stalled, request.Context()}
		}
		return response, err
	}
	args := m.args("promote", "--yes", "--namespaces", "alpha", "--soak", "5s", "--on-failure", "halt", "-o", "json")
	run := m.startProxied(t, disturbance{answer: stall}, args...)
	lab.Eventually(t, func() error {
		pods, err := m.Client.CoreV1().Pods("alpha").List(t.Context(), metav1.ListOptions{})
		if err == nil && (len(pods.Items) != 1 || proxyRevision(pods.Items[0]) != m.newRevision) {
			return errors.New("alpha has not moved")
		}
		return err
	})
	time.Sleep(time.Second) // The plugin sees the same, and begins its soak.
	stalled.Store(true)
	m.Kubectl(t, "annotate", "pods", "--all", "-n", "alpha", lab.AnnotationNeverReady+"="+lab.AnyVersion)
	run.wait(t).exits(api.ExitGateFailed).gated("ready", api.GateFailed).blames("alpha/web", "ready")
}

func (m *trialMesh) apiServerGoes(t *testing.T) {
	wave := newHeldWave(t)
	run := m.startProxied(t, disturbance{}, m.args("promote", "--yes", "--namespaces", "alpha", wave.flag)...)
	wave.await(t, run.wait)
	check(t, run.server.Listener.Close())
	run.server.CloseClientConnections()
	wave.end().exits(api.ExitError).says("API server", "reach")
}
