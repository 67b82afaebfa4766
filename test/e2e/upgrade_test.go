package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

func TestUpgrade(t *testing.T) {
	c := newShop(t)
	before := c.state(t)
	canaries := []string{"--namespaces", shop.ByTag + "," + shop.ByInjection}

	step(t, "status and precheck only read", func(t *testing.T) {
		c.writesNothing(t, func() {
			status := decode[api.StatusReport](c.run(t, "status", "-o", "json").succeeds())
			equal(t, "phase", status.Phase, api.PhaseNone)
			equal(t, "revisions", status.Revisions, []api.RevisionStatus{{
				Name: oldRevision, Installed: true, Version: c.Programs.VersionOld, Installer: "istioctl",
				Ready: 1, Replicas: 1, Tags: []string{"default", "prod"}, Proxies: 10,
			}})
			report := decode[api.PrecheckReport](c.run(t, "precheck", "--to", c.Programs.VersionNew,
				"-f", shop.Overlay, "--istioctl", c.Programs.IstioctlNew, "-o", "json").succeeds())
			equal(t, "versions", []string{report.From, report.To},
				[]string{c.Programs.VersionOld, c.Programs.VersionNew})
		})
	})

	step(t, "canary installs the control plane and nothing else", func(t *testing.T) {
		c.writesNothing(t, func() { c.canary(t, append(canaries, "--dry-run", "-o", "json")...).plans() })
		c.canary(t).succeeds()

		now := c.state(t)
		equal(t, "control planes", now.Revisions, []string{oldRevision, c.newRevision})
		equal(t, "labels", now.Labels, before.Labels)
		equal(t, "gateways", now.Gateways, before.Gateways)
		for name, webhook := range before.Webhooks {
			equal(t, name, now.Webhooks[name], webhook)
		}
		maps.DeleteFunc(now.Pods, func(name string, _ pod) bool {
			return strings.Contains(name, "/istiod-"+c.newRevision)
		})
		equal(t, "pods", now.Pods, before.Pods)
		mesh := c.Kubectl(t, "get", "configmap", "istio-"+c.newRevision, "-n", istioNamespace, "-o", "yaml")
		if !strings.Contains(mesh, "accessLogFile") {
			t.Errorf("the new revision lacks the overlay's meshConfig:\n%s", mesh)
		}
	})

	step(t, "canary moves the named namespaces alone", func(t *testing.T) {
		c.canary(t, canaries...).succeeds()

		now := c.state(t)
		want := shopProxies(oldRevision)
		for _, namespace := range []string{shop.ByTag, shop.ByInjection} {
			want[namespace] = map[string]int{c.newRevision: 3}
			equal(t, "labels of "+namespace, now.Labels[namespace],
				map[string]string{"kubernetes.io/metadata.name": namespace, revisionKey: canaryTag})
		}
		equal(t, "proxies", now.proxies(), want)
		equal(t, "tags", now.Tags, map[string]string{
			"default": oldRevision, "prod": oldRevision, canaryTag: c.newRevision,
		})
		equal(t, "gateways", now.Gateways, before.Gateways)
		equal(t, "other pods", now.podsIn(gatewayPods, shop.ByRevision+"/"),
			before.podsIn(gatewayPods, shop.ByRevision+"/"))
		c.writesNothing(t, func() { c.canary(t, canaries...).succeeds() })
	})

	step(t, "finalize refuses before promote", func(t *testing.T) {
		c.writesNothing(t, func() { c.write(t, "finalize").exits(api.ExitBlocked).says("promote") })
	})

	step(t, "promote moves the rest", func(t *testing.T) {
		c.writesNothing(t, func() { c.write(t, "promote", "--dry-run", "-o", "json").plans() })
		canaryPods := c.state(t).podsIn(shop.ByTag+"/", shop.ByInjection+"/")
		c.write(t, "promote").succeeds()

		now := c.state(t)
		equal(t, "control planes", now.Revisions, []string{oldRevision, c.newRevision})
		equal(t, "proxies", now.proxies(), shopProxies(c.newRevision))
		equal(t, "pods that canary had moved", now.podsIn(shop.ByTag+"/", shop.ByInjection+"/"), canaryPods)
		c.writesNothing(t, func() { c.write(t, "promote").succeeds() })
	})

	step(t, "finalize refuses while a bare pod runs the old revision", func(t *testing.T) {
		c.Kubectl(t, "run", "debug", "--image", "shop.example/debug:1.0", "--labels", revisionKey+"="+oldRevision)
		c.Kubectl(t, "wait", "pod/debug", "--for", "condition=Ready", "--timeout", "2m")
		c.writesNothing(t, func() {
			report := decode[api.RunReport](c.write(t, "finalize", "-o", "json").exits(api.ExitBlocked))
			bare := api.Object{Kind: "Pod", Namespace: "default", Name: "debug"}
			if !slices.ContainsFunc(report.Problems, func(p api.Problem) bool { return p.Object == bare }) {
				t.Errorf("the problems lack %s", bare)
			}
		})
		c.Kubectl(t, "delete", "pod", "debug")
	})

	step(t, "finalize removes the old revision", func(t *testing.T) {
		c.writesNothing(t, func() { c.write(t, "finalize", "--dry-run", "-o", "json").plans() })
		promoted := c.state(t)
		promoted.dropUndoNotes()
		c.write(t, "finalize").succeeds()

		c.wantShopOn(t, c.newRevision)
		now := c.state(t)
		wantLabels := maps.Clone(before.Labels)
		wantLabels[shop.ByRevision] = map[string]string{
			"kubernetes.io/metadata.name": shop.ByRevision, revisionKey: c.newRevision,
		}
		equal(t, "labels", now.Labels, wantLabels)
		equal(t, "gateways", now.Gateways, promoted.Gateways)
		equal(t, "gateway pods", now.podsIn(gatewayPods), promoted.podsIn(gatewayPods))
		equal(t, "the gateway Service's UID", now.Gateways.uid(gatewayService), before.Gateways.uid(gatewayService))
		equal(t, "objects of the old revision",
			c.Kubectl(t, "get", "-A", "-o", "name", "-l", revisionKey+"="+oldRevision,
				"deployments,services,configmaps,mutatingwebhookconfigurations,validatingwebhookconfigurations"), "")
	})

	step(t, "a finished upgrade stays finished", func(t *testing.T) {
		c.writesNothing(t, func() {
			c.write(t, "finalize").succeeds()
			c.write(t, "rollback").exits(api.ExitError)
			equal(t, "phase", decode[api.StatusReport](c.run(t, "status", "-o", "json").succeeds()).Phase,
				api.PhaseFinalized)
		})
	})
}
