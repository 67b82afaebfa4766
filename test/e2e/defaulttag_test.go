package e2e

import (
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

// Left to itself, istioctl install gives the default tag to the new revision whenever there is none.
func TestMeshWithoutDefaultTag(t *testing.T) {
	c := newShop(t)
	c.Kubectl(t, "label", "namespace", shop.ByInjection, "istio-injection-", revisionKey+"=prod")
	c.Kubectl(t, "delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations,services",
		"-n", istioNamespace, "-l", tagKey+"=default")
	before := c.state(t)
	equal(t, "tags at the start", before.Tags, map[string]string{"prod": oldRevision})

	step(t, "canary creates none", func(t *testing.T) {
		c.canary(t, "--namespaces", shop.ByTag).succeeds()
		equal(t, "tags", c.state(t).Tags, map[string]string{"prod": oldRevision, canaryTag: c.newRevision})
		equal(t, "objects of the default tag",
			len(c.list(t, tagKey+"=default", append(webhookResources, services)...)), 0)
	})

	step(t, "promote creates none", func(t *testing.T) {
		c.write(t, "promote").succeeds()
		equal(t, "proxies", c.state(t).proxies(), shopProxies(c.newRevision))
		equal(t, "objects of the default tag",
			len(c.list(t, tagKey+"=default", append(webhookResources, services)...)), 0)
	})

	step(t, "rollback leaves the mesh as it was", func(t *testing.T) {
		c.write(t, "rollback").succeeds()
		now := c.state(t)
		equal(t, "setup", now.setup, before.setup)
		equal(t, "proxies", now.proxies(), shopProxies(oldRevision))
	})
}
