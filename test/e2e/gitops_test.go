package e2e

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

// The test plays the part of Argo CD and Flux: it marks the objects as they do, and makes their syncs.
func TestGitOpsPrimary(t *testing.T) {
	c := newShop(t)
	kubectl := func(t *testing.T, args ...string) string { return c.Run(t, c.Programs.Kubectl, args...) }
	kubectl(t, "annotate", "namespace", shop.ByRevision,
		"argocd.argoproj.io/tracking-id=shop:/Namespace:shop/"+shop.ByRevision)
	kubectl(t, "label", "namespace", shop.ByTag, "kustomize.toolkit.fluxcd.io/name=apps",
		"kustomize.toolkit.fluxcd.io/namespace=flux-system")

	step(t, "a waived write is made, and its revert is noticed", func(t *testing.T) {
		revert := c.Programs.Kubectl + " label --overwrite namespace " + shop.ByTag + " " + revisionKey + "=prod"
		c.canary(t, "--namespaces", shop.ByTag, "--waive", "gitops-owned:Namespace//"+shop.ByTag,
			"--gate-command", revert, "-o", "json").exits(api.ExitNeedsPerson).
			blames("/"+shop.ByTag, "Flux Kustomization flux-system/apps put metadata.labels['istio.io/rev'] back")
		equal(t, "proxies", c.state(t).proxies()[shop.ByTag], map[string]int{c.newRevision: 3})
	})
	moved := c.state(t).podsIn(shop.ByTag + "/")

	step(t, "promote prints the change, and waits for it", func(t *testing.T) {
		c.write(t, "promote").exits(api.ExitNeedsPerson).
			says("Argo CD application shop", `set metadata.labels['istio.io/rev'] to "`+c.newRevision+`"`)
		waiting := shopProxies(c.newRevision)
		waiting[shop.ByRevision] = map[string]int{oldRevision: 3}
		waiting[istioNamespace] = map[string]int{oldRevision: 1}
		equal(t, "proxies", c.state(t).proxies(), waiting)
		equal(t, "injector", c.injector(t, shop.ByRevision), oldRevision)
		equal(t, "phase", decode[api.StatusReport](c.run(t, "status", "-o", "json")).Phase, api.PhasePromoting)
		c.writesNothing(t, func() { c.write(t, "promote").exits(api.ExitNeedsPerson) })
	})

	step(t, "after the sync it carries on, and restarts nothing twice", func(t *testing.T) {
		kubectl(t, "label", "--overwrite", "namespace", shop.ByRevision, revisionKey+"="+c.newRevision)
		c.write(t, "promote").succeeds()
		equal(t, "pods that had moved", c.state(t).podsIn(shop.ByTag+"/"), moved)
	})

	step(t, "a run with nothing to do removes an abandoned lock", func(t *testing.T) {
		kubectl(t, "create", "-f", tempFile(t, "lease.yaml",
			"apiVersion: coordination.k8s.io/v1\nkind: Lease\n"+
				"metadata: {namespace: "+istioNamespace+", name: "+crashJournal+"}\n"))
		c.write(t, "promote").succeeds()
		_, err := c.Client.CoordinationV1().Leases(istioNamespace).Get(t.Context(), crashJournal, metav1.GetOptions{})
		if !apierrors.IsNotFound(err) {
			t.Errorf("reading the Lease gives %v, want it gone", err)
		}
	})

	step(t, "another cluster blocks finalize until it is ruled out", func(t *testing.T) {
		kubectl(t, "create", "secret", "generic", "istio-remote-secret-far", "-n", istioNamespace)
		kubectl(t, "label", "secret", "istio-remote-secret-far", "-n", istioNamespace, "istio/multiCluster=true")
		c.write(t, "finalize").exits(api.ExitBlocked).says("cluster far")
		equal(t, "control planes", c.state(t).Revisions, []string{oldRevision, c.newRevision})
		c.write(t, "finalize", "--waive", "remote-clusters").succeeds()
		c.wantShopOn(t, c.newRevision)
	})
}
