package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// The steps that both topologies take.

const (
	webWrite     = "/statefulsets/web"
	gatewayWrite = "/deployments/" + lab.EastWestGateway
)

func (m *pairMesh) setups(t *testing.T) []setup {
	t.Helper()
	return []setup{m.east.state(t).setup, m.west.state(t).setup}
}

// wantRecognised returns the status of both clusters.
func (m *pairMesh) wantRecognised(t *testing.T, topology lab.Topology) api.ClustersReport {
	t.Helper()
	report := decode[api.ClustersReport](m.run(t, "status", bothContexts, "-o", "json").succeeds())
	equal(t, "meshes", report.Meshes, []api.MeshSpan{{Topology: string(topology), Contexts: []string{"east", "west"}}})
	alone := decode[api.StatusReport](m.run(t, "status", "--context", "east", "-o", "json").succeeds())
	equal(t, "clusters not given", alone.Mesh.NotGiven, []string{"west"})
	among := *report.Clusters[0].Status
	among.Mesh = alone.Mesh
	equal(t, "east's own report", among, alone)
	equal(t, "the second report's cluster", report.Clusters[1].Status.Cluster, "west")
	return report
}

func (m *pairMesh) killedInSecondCluster(t *testing.T) {
	writes := m.writesOf(t, func() {
		m.writeDisturbed(t, m.west, func(run *proxiedRun, point cutPoint) {
			if point.when == "after" && strings.Contains(point.write, webWrite) {
				run.signal(os.Kill)
			}
		}, "promote").exits(-1)
	})
	equal(t, "clusters whose workload was written", turnsIn(writes, webWrite), []string{"east", "west"})
	equal(t, "clusters whose gateway was written", turnsIn(writes, gatewayWrite), nil)
	m.west.Kubectl(t, "rollout", "status", "statefulset/web", "-n", "shop", "--timeout", "2m")
	m.wantWhole(t)
	m.west.dropLock(t)
}

func (m *pairMesh) promotes(t *testing.T) { m.promote(t, api.ExitOK) }

// promote wants the east-west gateways to go last, and west's to be done before east's is touched.
func (m *pairMesh) promote(t *testing.T, code int) result {
	t.Helper()
	// The proxy calls from a goroutine of its own, which may not end the test.
	westIsDone := func(_ *proxiedRun, point cutPoint) {
		if point.when != "before" || !strings.Contains(point.write, gatewayWrite) {
			return
		}
		pods, err := m.west.Client.CoreV1().Pods(istioNamespace).
			List(t.Context(), metav1.ListOptions{LabelSelector: "app=" + lab.EastWestGateway})
		if err != nil {
			t.Error(err)
			return
		}
		for _, p := range pods.Items {
			if p.DeletionTimestamp == nil && (proxyRevision(p) != m.newRevision || !lab.PodReady(&p)) {
				t.Errorf("east's gateway is written while west's pod %s has not moved", p.Name)
			}
		}
	}
	var r result
	writes := m.writesOf(t, func() {
		r = m.writeDisturbed(t, m.east, westIsDone, "promote", "-o", "json").exits(code)
	})
	equal(t, "order of the gateways", turnsIn(writes, gatewayWrite), []string{"west", "east"})
	first := slices.IndexFunc(writes, func(write string) bool { return strings.Contains(write, gatewayWrite) })
	equal(t, "workloads written after a gateway", turnsIn(writes[max(first, 0):], webWrite), nil)
	for _, c := range decode[api.ClustersReport](r).Clusters {
		equal(t, "report of "+c.Context, []string{c.Run.Cluster, string(c.Run.Phase)},
			[]string{c.Context, string(api.PhasePromoted)})
	}
	// Helm would write this selector too, and rollback takes any other for someone else's change.
	equal(t, "revision that west's tag selects", m.west.Kubectl(t, "get", "service", "istiod-revision-tag-"+lab.PairTag,
		"-n", istioNamespace, "-o", `jsonpath={.spec.selector.istio\.io/rev}`), m.newRevision)
	m.wantOn(t, m.newRevision)
	return r
}

// wantRolledBack runs rollback, which must undo west and then east.
func (m *pairMesh) wantRolledBack(t *testing.T, before []setup, rollback func()) {
	t.Helper()
	equal(t, "order of the writes", turnsIn(m.writesOf(t, rollback), ""), []string{"west", "east"})
	equal(t, "setups", m.setups(t), before)
	m.wantOn(t, oldRevision)
	for _, c := range m.both() {
		c.wantGone(t, m.newRevision)
	}
}

func (m *pairMesh) wantFinalized(t *testing.T, order ...string) {
	t.Helper()
	writes := m.writesOf(t, func() { decode[api.ClustersReport](m.write(t, "finalize", "-o", "json").succeeds()) })
	equal(t, "order of the writes", turnsIn(writes, ""), order)
	m.wantOn(t, m.newRevision)
	for _, c := range m.both() {
		c.wantGone(t, oldRevision)
	}
}

func (m *pairMesh) primaryAloneIsNotFinalized(t *testing.T) {
	m.writesNothing(t, func() {
		m.run(t, m.args("finalize", "--context", "east")...).exits(api.ExitBlocked).says("cluster west")
	})
}
