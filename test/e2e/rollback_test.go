package e2e

import (
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

func TestRollback(t *testing.T) {
	c := newShop(t)
	before := c.state(t)
	rollBack := func(t *testing.T) {
		c.writesNothing(t, func() { c.write(t, "rollback", "--dry-run", "-o", "json").plans() })
		c.write(t, "rollback").succeeds()
		equal(t, "setup", c.state(t).setup, before.setup)
		c.wantShopOn(t, oldRevision)
		c.writesNothing(t, func() { c.write(t, "rollback").succeeds() })
	}

	step(t, "after canary", func(t *testing.T) {
		c.canary(t, "--namespaces", shop.ByInjection+","+shop.ByRevision).succeeds()
		moved := shopProxies(oldRevision)
		moved[shop.ByInjection] = map[string]int{c.newRevision: 3}
		moved[shop.ByRevision] = map[string]int{c.newRevision: 3}
		equal(t, "proxies after canary", c.state(t).proxies(), moved)

		rollBack(t)
		equal(t, "pods that never moved", c.state(t).podsIn(istioNamespace+"/", shop.ByTag+"/"),
			before.podsIn(istioNamespace+"/", shop.ByTag+"/"))
	})

	step(t, "after promote", func(t *testing.T) {
		c.canary(t, "--namespaces", shop.ByTag).succeeds()
		c.write(t, "promote").succeeds()
		equal(t, "proxies after promote", c.state(t).proxies(), shopProxies(c.newRevision))

		rollBack(t)
	})
}
