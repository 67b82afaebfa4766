package rules

import (
	"encoding/pem"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// asEast installs the old revision as cluster east.
func asEast(b builder) {
	b.At(meshtest.Site{Name: "east", ServesRemotes: true}).Revision(oldRev, meshtest.OldVersion)
}

// watchingWest gives the cluster a Secret for west and the root a. West is given too, if it has roots.
func (c ruleCase) watchingWest(roots ...string) ruleCase {
	c.among = func(t *testing.T, in *precheck.Input) {
		var others []clusters.Cluster
		if roots != nil {
			west := meshtest.Member(t, meshtest.Site{Name: "west"}).Mesh()
			others = append(others, clusters.New(west, clusters.Links{Roots: roots}))
		}
		in.Place = clusters.New(in.Mesh, clusters.Links{Watches: []string{"west"}, Roots: []string{"a"}}).Among(others)
	}
	return c
}

// asRemote judges the remote west of the case's cluster, which is to be installed with an injection path.
func (c ruleCase) asRemote(path string) ruleCase {
	c.among = func(t *testing.T, in *precheck.Input) {
		west := meshtest.Member(t, meshtest.Site{Name: "west", PrimaryAddress: meshtest.AddressOf("east")}).Mesh()
		in.Place = clusters.New(west, clusters.Links{}).Among(nil)
		in.Mesh = west.ServedBy(in.Mesh).AsServed()
		in.From = in.Mesh.Revision(oldRev)
		var err error
		text := "spec: {values: {istiodRemote: {injectionPath: " + path + "}}}"
		file := overlay.File{Name: "west.yaml", Data: []byte(text)}
		if in.RemoteOverlay, err = overlay.Parse([]overlay.File{file}, nil); err != nil {
			t.Fatal(err)
		}
	}
	return c
}

func identity(name, network, servesRemotes string) string {
	return "global: {multiCluster: {clusterName: " + name + "}, network: " + network + ", externalIstiod: " +
		servesRemotes + "}"
}

var _ = cases("overlay-identity-changed",
	fires("another cluster's name", blocker, theOverlay, asEast).overlaid(identity("west", "net-east", "true")).
		watchingWest("a").saying("clusterName"),
	fires("another network", blocker, theOverlay, asEast).overlaid(identity("east", "net-west", "true")).
		watchingWest("a").saying("network"),
	fires("its remotes are dropped", blocker, theOverlay, asEast).overlaid(identity("east", "net-east", "false")).
		watchingWest("a"),
	fires("a remote names another cluster", blocker, theOverlay, asEast).asRemote("/inject/cluster/far/net/net-west").
		saying("injectionPath"),
	misses("a remote keeps its path", asEast).asRemote("/inject/cluster/west/net/net-west"),
	misses("in the other spelling", asEast).asRemote("'/inject/:ENV:cluster=west:ENV:net=net-west'"),
	misses("all is kept", asEast).overlaid(identity("east", "net-east", "true")).watchingWest("a"),
	misses("a mesh in one cluster", asEast).overlaid(identity("west", "net-west", "true")),
)

var _ = cases("cluster-not-given",
	fires("a Secret without a context", note, "Cluster west", asEast).watchingWest(),
	misses("given", asEast).watchingWest("a"),
	misses("a mesh in one cluster"),
)

var _ = cases("peer-roots-differ",
	fires("each made its own", blocker, "Cluster west", asEast).watchingWest("b"),
	misses("one of its roots is common", asEast).watchingWest("b", "a"),
	misses("not given", asEast).watchingWest(),
)

// trusting installs the new revision, and gives each webhook a bundle with a certificate for each letter.
func trusting(before, after string) func(builder) {
	return func(b builder) {
		b.Revision(newRev, meshtest.NewVersion)
		for revision, roots := range map[string]string{oldRev: before, newRev: after} {
			var bundle []byte
			for _, root := range []byte(roots) {
				bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte{root}})...)
			}
			meshtest.Edit(b, snapshot.MutatingWebhooks, "", "istio-sidecar-injector-"+revision,
				func(w *admissionv1.MutatingWebhookConfiguration) { w.Webhooks[0].ClientConfig.CABundle = bundle })
		}
	}
}

var _ = cases("overlay-roots-changed",
	fires("another root", blocker, arrivingIstiod, trusting("a", "b")),
	fires("one of two is dropped", blocker, arrivingIstiod, trusting("ab", "a")),
	misses("the same, in another order", trusting("ab", "ba")),
	misses("one more", trusting("a", "ab")),
	misses("not patched yet", trusting("a", "")),
	misses("not installed"),
)

func registeredOn(revision string) func(builder) {
	return manifests("{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, spec: {address: 192.0.2.1}, " +
		"metadata: {namespace: shop, name: vm, " +
		"annotations: {istio.io/workloadController: istiod-" + revision + "-5d9c7-x2x7k}}}")
}

var _ = cases("machine-not-moved",
	fires("registered", warning, "WorkloadEntry shop/vm", registeredOn(oldRev)).saying("--revision "+newRev),
	fires("a group whose machines are off", warning, "WorkloadGroup shop/legacy",
		istio(snapshot.WorkloadGroups.Resource, "shop/legacy", "{template: {serviceAccount: legacy}}")),
	misses("moved", registeredOn(newRev)),
	misses("an entry without a proxy", istio(snapshot.WorkloadEntries.Resource, "shop/db", "{address: 192.0.2.1}")),
)
