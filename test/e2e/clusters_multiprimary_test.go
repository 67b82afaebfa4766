package e2e

import (
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/terminal"
)

const withUnreachable = "--contexts=east,gone,west"

func TestMultiPrimary(t *testing.T) {
	m := newPairMesh(t, lab.MultiPrimary)
	m.west.awaitValidators(t)
	m.addContexts(t)
	before := m.setups(t)

	t.Run("status recognises the mesh", func(t *testing.T) { m.wantRecognised(t, lab.MultiPrimary) })
	t.Run("an unreachable cluster is unknown, and stops writes", m.unreachableCluster)
	t.Run("two contexts of one cluster are refused", func(t *testing.T) {
		m.writesNothing(t, func() {
			m.run(t, m.args("canary", "--contexts=east,west,alias")...).
				exits(api.ExitError).
				says("same cluster as east")
		})
	})
	t.Run("east's overlay is blocked in west, so neither is written", func(t *testing.T) {
		m.writesNothing(t, func() {
			r := m.write(t, "canary", "-f", m.Overlay(m.East), "-o", "json").exits(api.ExitBlocked)
			equal(t, "states", statesIn(r.says("overlay-identity-changed")),
				map[string]api.ClusterState{"east": api.ClusterNotBegun, "west": api.ClusterReported})
		})
	})
	step(t, "the guide installs in both", m.guideInstalls)
	t.Run("an istiod that cannot read its peer gets no workload", m.unsyncedPeer)
	t.Run("a wave that loses the peer's gateway fails", m.lostGateway)
	step(t, "promote is killed in the second cluster", m.killedInSecondCluster)
	step(t, "promote resumes", m.promotes)
	step(t, "rollback goes past an unreachable cluster", func(t *testing.T) {
		m.wantRolledBack(t, before, func() {
			m.run(t, m.args("rollback", withUnreachable)...).exits(api.ExitNeedsPerson).says("gone")
		})
	})
	step(t, "upgrade again, without overlays", func(t *testing.T) {
		m.write(t, "canary").succeeds()
		m.promotes(t)
	})
	t.Run("one cluster is not finalized alone", m.primaryAloneIsNotFinalized)
	step(t, "finalize", func(t *testing.T) { m.wantFinalized(t, "east", "west") })
}

// addContexts adds an alias of east, and gone, whose server has a certificate that nobody trusts. Unlike a gateway
// error, that is not tried again for 20 s.
func (m *pairMesh) addContexts(t *testing.T) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	kubeconfig, err := clientcmd.LoadFromFile(m.Kubeconfig)
	check(t, err)
	kubeconfig.Contexts["alias"] = kubeconfig.Contexts["east"]
	kubeconfig.Clusters["gone"] = &clientcmdapi.Cluster{Server: server.URL}
	kubeconfig.Contexts["gone"] = &clientcmdapi.Context{Cluster: "gone", AuthInfo: "gone"}
	kubeconfig.AuthInfos["gone"] = &clientcmdapi.AuthInfo{Token: "unused"}
	check(t, clientcmd.WriteToFile(*kubeconfig, m.Kubeconfig))
}

func (m *pairMesh) unreachableCluster(t *testing.T) {
	want := map[string]api.ClusterState{
		"east": api.ClusterReported, "gone": api.ClusterUnknown, "west": api.ClusterReported,
	}
	m.writesNothing(t, func() {
		precheck := []string{"precheck", "--to", m.east.Programs.VersionNew, "--skip-istioctl"}
		for _, read := range [][]string{{"status"}, precheck} {
			r := m.run(t, append(read, withUnreachable, "-o", "json")...).exits(api.ExitNeedsPerson)
			equal(t, "states in "+read[0], statesIn(r), want)
		}
		m.run(t, m.args("canary", withUnreachable)...).exits(api.ExitNeedsPerson).says("gone")
	})
}

func (m *pairMesh) guideInstalls(t *testing.T) {
	programs := m.east.Programs
	screen := terminal.Start(t, m.command(t, "guide", bothContexts, "--to", programs.VersionNew, "-f", m.overlays,
		"--istioctl", programs.IstioctlNew, "--skip-istioctl", "--soak", "0s"))
	answer := func(question, key string) {
		t.Helper()
		if shown := screen.Expect(question, "Try again on", "Check again on"); shown != question {
			t.Fatalf("want %q, got:\n%s", question, screen.Screen())
		}
		screen.Answer("[q]uit:", key)
	}
	answer("Plan the install", "c")
	answer("Install it on east?", "c")
	answer("Install it on west?", "c")
	answer("Go on to moving workloads", "q")
	screen.Exits(api.ExitOK)
	m.wantNoCredential(t, "the screen", strings.ReplaceAll(screen.Screen(), "\n", ""))
	for _, c := range m.both() {
		equal(t, "control planes of "+c.Name, c.state(t).Revisions, []string{oldRevision, m.newRevision})
	}
	m.wantOn(t, oldRevision)
}

// unsyncedPeer restarts east's new istiod while it has no rights in west. The old one keeps what it has read.
func (m *pairMesh) unsyncedPeer(t *testing.T) {
	bind := func(account string) {
		for _, revision := range []string{oldRevision, m.newRevision} {
			m.west.Kubectl(t, "patch", "clusterrolebinding", "istio-reader-clusterrole-"+revision+"-"+istioNamespace,
				"--type", "json", "-p", `[{"op": "replace", "path": "/subjects/0/name", "value": "`+account+`"}]`)
		}
	}
	restartWith := func(variable string) {
		istiod := "deployment/istiod-" + m.newRevision
		m.east.Kubectl(t, "set", "env", istiod, "-n", istioNamespace, variable)
		m.east.Kubectl(t, "rollout", "status", istiod, "-n", istioNamespace, "--timeout", "2m")
	}
	bind("nobody")
	// Without this, istiod waits 30 s for the peer before it is ready.
	restartWith("PILOT_REMOTE_CLUSTER_TIMEOUT=1s")
	defer func() {
		bind("istio-reader-service-account")
		restartWith("PILOT_REMOTE_CLUSTER_TIMEOUT-")
	}()
	writes := m.writesOf(t, func() {
		m.write(t, "promote", "--timeout", "2s").exits(api.ExitBlocked).says("peer-not-synced", "west")
	})
	equal(t, "clusters whose workload was written", turnsIn(writes, webWrite), nil)
	m.wantOn(t, oldRevision)
}

// lostGateway takes the network label off west's gateway just as east's workload restarts.
func (m *pairMesh) lostGateway(t *testing.T) {
	label := func(network any) {
		patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{ // Maps of strings always encode.
			"labels": map[string]any{"topology.istio.io/network": network},
		}})
		_, err := m.west.Client.CoreV1().Services(istioNamespace).
			Patch(t.Context(), lab.EastWestGateway, types.MergePatchType, patch, metav1.PatchOptions{})
		if err != nil {
			t.Error(err)
		}
	}
	var r result
	writes := m.writesOf(t, func() {
		defer label("net-west")
		r = m.writeDisturbed(t, m.east, func(_ *proxiedRun, point cutPoint) {
			if point.when == "before" && strings.Contains(point.write, webWrite) {
				label(nil)
			}
		}, "promote", "--timeout", trialPatience, "-o", "json")
	})
	gates := decode[api.ClustersReport](r.exits(api.ExitGateFailed)).Clusters[0].Run.Gates
	if !slices.ContainsFunc(
		gates,
		func(g api.GateCheck) bool { return g.Gate == "peers" && g.Result == api.GateFailed },
	) {
		t.Errorf("the gate peers did not fail: %+v", gates)
	}
	equal(t, "clusters whose workload was written", turnsIn(writes, webWrite), []string{"east"})
	m.wantOn(t, oldRevision)
}
