package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestRoutesFollowTheRevision(t *testing.T) {
	const own, next = "istiod-vs-" + old, "istiod-vs-" + target
	type builder = *meshtest.Builder
	for name, c := range map[string]struct {
		given            func(builder)
		created, removed string
		left             bool
	}{
		"none":         {given: func(builder) {}},
		"per revision": {given: func(b builder) { b.Route(own, old, "") }, created: next, removed: own},
		"a wildcard": {
			given: func(b builder) { b.Route("istiod-vs", old, "*") }, created: next, removed: "istiod-vs",
		},
		"both": {
			given:   func(b builder) { b.Route("any", old, "*").Route(own, old, "") },
			created: "any-" + target, removed: "any " + own,
		},
		"made already": {given: func(b builder) { b.Route(own, old, "").Route("mine", target, "") }, removed: own},
		"owned by Git": {created: next, given: func(b builder) {
			b.Route(own, old, "").Own(meshtest.ArgoCD, snapshot.VirtualServices.Resource, meshtest.IstioNamespace, own)
		}},
		"its name is taken": {
			given: func(b builder) { b.Route(own, old, "").Route(next, "other", "") }, removed: own, left: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := meshtest.Shop(t)
			c.given(b)
			w := newWorld(t, b, old)
			routes := func(lines []string, action string) string {
				var names []string
				for _, line := range lines {
					if name, is := strings.CutPrefix(line, action+" VirtualService istio-system/"); is {
						names = append(names, name)
					}
				}
				return strings.Join(names, " ")
			}
			canary, err := plan.Canary(w.input(), nil, plan.ForwardOptions{})
			if err != nil {
				t.Fatal(err)
			}
			if got := routes(writes(w.run(canary)), "create"); got != c.created ||
				len(canary.LeftBehind) > 0 != c.left {
				t.Errorf("canary creates %q and leaves %v, want %q", got, canary.LeftBehind, c.created)
			}
			if routed := name != "none"; w.Offers(old) != routed || w.Offers(target) != (routed && !c.left) {
				t.Errorf("the gateway leads to the old revision: %t, to the new: %t", w.Offers(old), w.Offers(target))
			}
			if got := routes(writes(plan.Finalize(w.input())), "delete"); got != c.removed {
				t.Errorf("finalize deletes %q, want %q", got, c.removed)
			}
		})
	}
}

func TestEastWestGatewayMovesLastAndKeepsItsAddress(t *testing.T) {
	b := meshtest.Member(t, meshtest.Site{Name: "east"}).IngressGateway(old).InjectedGateway("shop", "zone")
	w := newWorld(t, b, old)
	w.rendered = append(w.rendered, component.CarriedEastWest(w.Mesh(), w.record.Upgrade, w.Installed(), w.rendered)...)
	const gateway = meshtest.IstioNamespace + "/" + meshtest.EastWest

	var moved []string
	for _, line := range writes(w.forward(plan.ForwardOptions{})) {
		if _, name, is := strings.Cut(line, " Deployment "); is {
			moved = append(moved, name)
		}
	}
	if slices.Index(slices.Compact(moved), gateway) != 3 {
		t.Errorf("the order is %v", moved)
	}
	first := w.run(w.forward(plan.ForwardOptions{KeepEastWest: true}))
	if got := w.revisions(); !first.KeptEastWest || got[gateway] != old || got["shop/zone"] != target {
		t.Errorf("when it is to be kept, the proxies are %v", got)
	}
	w.run(w.forward(plan.ForwardOptions{}))
	service := snapshot.Services.Get(w.Snapshot(), meshtest.IstioNamespace, meshtest.EastWest)
	if w.revisions()[gateway] != target || !slices.Equal(service.Spec.ExternalIPs,
		[]string{meshtest.AddressOf("east")}) ||
		service.Labels["topology.istio.io/network"] != "net-east" {
		t.Errorf("it runs %s behind %+v", w.revisions()[gateway], service)
	}
	if w.forward(plan.ForwardOptions{KeepEastWest: true}).KeptEastWest {
		t.Error("one that has moved is still kept")
	}
}

// Without a revision, Istio's sample gateway has no label, and so follows the default tag.
func TestAnUnlabelledEastWestGatewayGoesBackWithTheDefaultTag(t *testing.T) {
	b := meshtest.Cluster(t).At(meshtest.Site{Name: "east"}).Revision("default", meshtest.OldVersion).Expose("default")
	w := newWorld(t, b, "default")
	w.rendered = component.CarriedGateways(w.record.Upgrade, w.Installed())
	w.run(w.forward(plan.ForwardOptions{}))
	alone := w.rollback(plan.RollbackOptions{Wave: &step.Wave{Members: []step.Member{{Object: kubesim.EastWest}}}})
	if step.Has[step.Move](alone.Stages...) || len(alone.LeftBehind) != 1 {
		t.Errorf("while the tag stays, the plan is %v, and leaves %v", writes(alone), alone.LeftBehind)
	}
	for _, saved := range w.saved {
		w.must(step.Restore{Object: saved})
	}
	w.run(w.back())
	if got := w.revisions()[meshtest.IstioNamespace+"/"+meshtest.EastWest]; got != "default" {
		t.Errorf("once restored ahead of its tag, it stays on %s", got)
	}
}
