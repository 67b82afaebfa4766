package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// wildcardRoute sends every name to the old istiod, as Istio's sample for a mesh without revisions does.
const wildcardRoute = `
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: istiod-vs, namespace: istio-system},
  spec: {gateways: [istiod-gateway], hosts: ["*"], tls: [
    {match: [{port: 15012, sniHosts: ["*"]}], route: [{destination: {host: %[1]s, port: {number: 15012}}}]},
    {match: [{port: 15017, sniHosts: ["*"]}], route: [{destination: {host: %[1]s, port: {number: 443}}}]}]}}`

func TestPrimaryRemote(t *testing.T) {
	m := newPairMesh(t, lab.PrimaryRemote)
	before := m.setups(t)

	t.Run("status recognises the mesh", func(t *testing.T) {
		remote := m.wantRecognised(t, lab.PrimaryRemote).Clusters[1].Status.Mesh
		equal(t, "west's primary", remote.Primary, "east")
	})
	step(t, "canary installs in the primary first", func(t *testing.T) {
		writes := m.writesOf(t, func() {
			m.run(t, m.args("canary", "--contexts=west,east", "-f", m.overlays)...).succeeds()
		})
		equal(t, "order of the writes", turnsIn(writes, ""), []string{"east", "west"})
		m.wantOn(t, oldRevision)
	})
	t.Run("the remote's pods are previewed through the primary", m.previewsRemote)
	step(t, "promote is killed in the second cluster", m.killedInSecondCluster)
	step(t, "promote resumes", m.promotes)
	step(t, "rollback", func(t *testing.T) {
		m.wantRolledBack(t, before, func() { m.write(t, "rollback").succeeds() })
	})

	m.east.applyAll(t, fmt.Sprintf(wildcardRoute, "istiod-"+oldRevision+".istio-system.svc.cluster.local"))
	m.east.Kubectl(t, "delete", "virtualservice", "istiod-vs-"+oldRevision, "-n", istioNamespace)
	machines := startMachines(t, m)

	t.Run("machines show in status and precheck", machines.areListed)
	step(t, "a namespace moves beside a wildcard route, without overlays", func(t *testing.T) {
		m.write(t, "canary", "--namespaces", "shop").succeeds()
		for _, c := range m.both() {
			equal(t, "proxies of "+c.Name, c.state(t).proxies()["shop"], map[string]int{m.newRevision: 1})
		}
		m.wantWhole(t)
	})
	step(t, "the remote is rolled back alone", func(t *testing.T) {
		writes := m.writesOf(t, func() { m.run(t, m.args("rollback", "--context", "west")...).succeeds() })
		equal(t, "clusters written", turnsIn(writes, ""), []string{"west"})
		equal(t, "setup", m.west.state(t).setup, before[1])
		m.west.wantPairShopOn(t, oldRevision)
		m.west.wantGone(t, m.newRevision)
		m.wantWhole(t)
	})
	step(t, "upgrade again, which leaves the machines behind", func(t *testing.T) {
		m.write(t, "canary").succeeds()
		m.promote(t, api.ExitNeedsPerson).says("workload entry configure --revision " + m.newRevision)
	})
	t.Run("machines hold up finalize", machines.holdUpFinalize)
	machines.move(t)
	t.Run("the primary is not finalized alone", m.primaryAloneIsNotFinalized)
	t.Run("a remote's pod or idle webhook keeps the old revision", m.remoteUsersBlock)
	step(t, "finalize", func(t *testing.T) { m.wantFinalized(t, "west", "east") })
}

// previewsRemote plants, in the primary, a policy that only the old revision reads.
func (m *pairMesh) previewsRemote(t *testing.T) {
	m.east.applyAll(t, "{apiVersion: security.istio.io/v1, kind: PeerAuthentication, spec: {mtls: {mode: STRICT}}, "+
		"metadata: {name: strict, namespace: shop, labels: {"+revisionKey+": "+oldRevision+"}}}")
	defer m.east.Kubectl(t, "delete", "peerauthentication", "strict", "-n", "shop")
	cause := api.Object{Kind: "PeerAuthentication", Namespace: "shop", Name: "strict"}
	var r result
	lab.Eventually(t, func() error {
		if r = m.run(t, "proxy-diff", "-A", bothContexts, "-o", "json"); r.code == api.ExitOK {
			return fmt.Errorf("istiod has yet to read %s", cause)
		}
		return nil
	})
	found := highIn(*decode[api.ClustersReport](r.exits(api.ExitBlocked)).Clusters[1].ProxyDiff, "shop")
	if !slices.ContainsFunc(found, func(c api.ProxyChange) bool { return c.Cause != nil && *c.Cause == cause }) {
		t.Errorf("west's high risks are %+v, want one because of %s", found, cause)
	}
}

func (m *pairMesh) remoteUsersBlock(t *testing.T) {
	blockedBy := func(name string) {
		t.Helper()
		m.writesNothing(t, func() { m.write(t, "finalize").shouldExit(api.ExitBlocked).says(name) })
	}
	m.west.Kubectl(t, "run", "straggler", "--image", "web", "--labels", revisionKey+"="+oldRevision)
	blockedBy("straggler")
	m.west.Kubectl(t, "delete", "pod", "straggler")

	m.west.Run(t, m.west.Programs.IstioctlOld, "tag", "set", "idle", "--revision", oldRevision)
	blockedBy("idle")
	m.west.Run(t, m.west.Programs.IstioctlOld, "tag", "remove", "idle", "-y")
}
