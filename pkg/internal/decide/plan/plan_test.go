package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func shop(t *testing.T) *world { return newWorld(t, meshtest.Shop(t), old) }

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

var (
	tagMoves = []string{
		"patch Service istio-system/istiod-revision-tag-stable", "patch MutatingWebhookConfiguration istio-revision-tag-stable",
		"patch Service istio-system/istiod-revision-tag-default", "patch MutatingWebhookConfiguration istio-revision-tag-default",
		"patch ValidatingWebhookConfiguration istiod-default-validator",
	}
	restarts    = []string{"restart Deployment payments/api", "restart Deployment shop/web", "restart Deployment stock/db", "gate"}
	gatewayMove = []string{
		"label Service istio-system/istio-ingressgateway", "apply Deployment istio-system/istio-ingressgateway",
		"wait Deployment istio-system/istio-ingressgateway", "gate",
	}
)

func TestOrderOfPromote(t *testing.T) {
	const canaryTag = "MutatingWebhookConfiguration istio-revision-tag-meshupgrade-canary"
	expect(t, writes(shop(t).forward(ForwardOptions{Strategy: StrategyTags})),
		slices.Concat(tagMoves, []string{"label Namespace stock"}, restarts, gatewayMove)...)
	expect(t, writes(shop(t).forward(ForwardOptions{Strategy: StrategyRelabel})), slices.Concat(
		[]string{"create " + canaryTag, "label Namespace payments", "label Namespace shop", "label Namespace stock"}, restarts, tagMoves,
		[]string{"label Namespace payments", "label Namespace shop"}, gatewayMove, []string{"delete " + canaryTag})...)
}

func TestStepTakesOneWaveForEachRun(t *testing.T) {
	w := shop(t)
	waves, _ := ParseWaves("stock,50%")
	var remaining []int
	var moved []string
	for p := (&step.Plan{Remaining: 1}); p.Remaining > 0; {
		p = w.run(w.forward(ForwardOptions{Waves: waves, Step: true}))
		remaining = append(remaining, p.Remaining)
		for _, move := range step.Actions[step.Move](p.Stages...) {
			moved = append(moved, move.Name)
		}
	}
	expect(t, moved, "db", "api", "web", "istio-ingressgateway")
	if !slices.Equal(remaining, []int{3, 2, 1, 0}) {
		t.Errorf("waves remaining after each run: %v", remaining)
	}
}

func TestExcludedNamespaceIsHeldUntilNamed(t *testing.T) {
	w := shop(t)
	w.run(w.forward(ForwardOptions{Scope: Scope{Exclude: []string{"shop"}}}))
	p := w.run(w.forward(ForwardOptions{}))
	if got := w.Mesh().Routing.NamespaceInjector("shop").Revision; got != old || len(p.LeftBehind) != 1 || !p.Empty() {
		t.Fatalf("shop injects %s; plan %v leaves %v", got, writes(p), p.LeftBehind)
	}
	w.run(w.forward(ForwardOptions{Scope: Scope{Namespaces: []string{"shop"}}}))
	if dependents := w.Mesh().Dependents(old, ""); len(dependents) > 0 {
		t.Errorf("still on the old revision: %v", dependents)
	}
}

func TestEveryWorkloadHasAnOutcome(t *testing.T) {
	deployment := func(change func(*appsv1.Deployment)) func(*meshtest.Builder) {
		return func(b *meshtest.Builder) {
			meshtest.Edit(b.Deployment("shop", "x"), snapshot.Deployments, "shop", "x", change)
		}
	}
	onDelete := func(b *meshtest.Builder) {
		meshtest.Edit(b.StatefulSet("shop", "x"), snapshot.StatefulSets, "shop", "x", func(s *appsv1.StatefulSet) { s.Spec.UpdateStrategy.Type = "OnDelete" })
	}
	for name, c := range map[string]struct {
		add     func(*meshtest.Builder)
		options ForwardOptions
		want    string
	}{
		"paused":            {add: deployment(func(d *appsv1.Deployment) { d.Spec.Paused = true }), want: "left: it is paused"},
		"recreate":          {add: deployment(func(d *appsv1.Deployment) { d.Spec.Strategy.Type = "Recreate" }), want: "restart: downtime"},
		"on delete":         {add: onDelete, want: "left: its update strategy is OnDelete"},
		"on delete, evict":  {add: onDelete, options: ForwardOptions{Evict: true}, want: "evict: downtime"},
		"bare pod, evict":   {add: func(b *meshtest.Builder) { b.Pod("shop", "x") }, options: ForwardOptions{Evict: true}, want: "left: it is a bare pod"},
		"job, evict":        {add: func(b *meshtest.Builder) { b.Job("shop", "x") }, options: ForwardOptions{Evict: true}, want: "left: it is a running Job"},
		"cron job":          {add: func(b *meshtest.Builder) { b.CronJob("shop", "x") }, want: "note: CronJob shop/x gets 1-32-0 at its next run"},
		"scaled to zero":    {add: func(b *meshtest.Builder) { b.Deployment("shop", "x", meshtest.Replicas(0)) }, want: "note: Deployment shop/x has no pods"},
		"already unhealthy": {add: func(b *meshtest.Builder) { b.Deployment("shop", "x", meshtest.NotReady()) }, want: "restart: already unhealthy"},
		"pinned image": {want: "left: its template pins the proxy image", add: func(b *meshtest.Builder) {
			b.Deployment("shop", "x", meshtest.PodAnnotations("sidecar.istio.io/proxyImage=example.com/proxyv2:1.31.0"))
		}},
		"rollout": {want: "restart: downtime", add: func(b *meshtest.Builder) { b.Rollout("shop", "x") }},
		"rollout in a release, evict": {want: "left: it is in the middle of a release", options: ForwardOptions{Evict: true}, add: func(b *meshtest.Builder) {
			meshtest.Edit(b.Rollout("shop", "x"), snapshot.Rollouts, "shop", "x", func(r *snapshot.Rollout) { r.Status.CurrentPodHash = "next" })
		}},
		"rollout that names the revision": {want: "left: its pod labels choose 1-31-0, and the plugin does not edit", add: func(b *meshtest.Builder) {
			b.Namespace("own").Rollout("own", "x", meshtest.PodLabels("istio.io/rev="+old))
		}},
		"label was removed": {want: "left: it has a proxy, but nothing would inject", add: func(b *meshtest.Builder) {
			b.Namespace("gone", "istio.io/rev=stable").Deployment("gone", "x").Namespace("gone")
		}},
		"excluded by label": {want: "left: its labels exclude it", add: func(b *meshtest.Builder) { b.Deployment("shop", "x", meshtest.Labels("tier=db")) },
			options: ForwardOptions{Scope: Scope{ExcludeLabels: labels.SelectorFromSet(labels.Set{"tier": "db"})}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := shop(t)
			c.Add(w.Builder)
			p := w.forward(c.options)
			var outcomes []string
			for _, stage := range p.Stages {
				for _, added := range stage.Steps {
					if added.Object != nil && added.Object.Name == "x" {
						outcomes = append(outcomes, added.Action+": "+added.Warning)
					}
				}
			}
			for _, problem := range p.LeftBehind {
				outcomes = append(outcomes, "left: "+problem.Reason)
			}
			for _, note := range p.Notes[1:] {
				outcomes = append(outcomes, "note: "+note)
			}
			if len(outcomes) != 1 || !strings.HasPrefix(outcomes[0], c.want) {
				t.Errorf("outcomes %q, want only %q", outcomes, c.want)
			}
		})
	}
}

func TestPausedPodsAreEvictedOnlyIfTheirOwnLabelsLeadOn(t *testing.T) {
	for label, want := range map[string]bool{"stable": true, old: false} {
		w := shop(t)
		w.Namespace("own").Deployment("own", "x", meshtest.PodLabels("istio.io/rev="+label))
		meshtest.Edit(w.Builder, snapshot.Deployments, "own", "x", func(d *appsv1.Deployment) { d.Spec.Paused = true })
		p := w.forward(ForwardOptions{Evict: true})
		if evicted := slices.Contains(writes(p), "evict Deployment own/x"); evicted != want || evicted == (len(p.LeftBehind) > 0) {
			t.Errorf("label %s: writes %q, left behind %v", label, writes(p), p.LeftBehind)
		}
	}
}

func TestSomeoneElsesLabelIsReportedAndKept(t *testing.T) {
	w := shop(t)
	w.run(w.forward(ForwardOptions{Scope: Scope{Namespaces: []string{"shop"}}}))
	w.Namespace("shop", "istio.io/rev="+old)
	p := w.run(w.rollback(RollbackOptions{}))
	if len(p.LeftBehind) != 1 || !strings.Contains(p.LeftBehind[0].Reason, "someone else changed") || w.Mesh().Revision(target) == nil {
		t.Fatalf("left behind: %v", p.LeftBehind)
	}
	w.run(w.rollback(RollbackOptions{}))
	if m := w.Mesh(); m.Routing.NamespaceLabels("shop").Name() != old || m.Revision(target) != nil {
		t.Errorf("after a second rollback, shop has %s and the revisions are %v", m.Routing.NamespaceLabels("shop"), m.Status().Revisions)
	}
}

func TestAutoAvoidsLabelsThatSomethingSelectsOn(t *testing.T) {
	w := shop(t)
	w.YAML(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {namespace: shop, name: mesh-only},
spec: {ingress: [{from: [{namespaceSelector: {matchLabels: {istio-injection: enabled}}}]}]}}`)
	p := w.forward(ForwardOptions{Strategy: StrategyAuto})
	if !strings.HasPrefix(p.Notes[0], "Strategy tags, because NetworkPolicy shop/mesh-only") || slices.Contains(writes(p), "label Namespace payments") {
		t.Errorf("notes %q, writes %q", p.Notes, writes(p))
	}
}

func TestBadScopes(t *testing.T) {
	for want, scope := range map[string]Scope{
		`namespace "nope" does not exist`:  {Namespaces: []string{"nope"}},
		`namespace "typo" does not exist`:  {Exclude: []string{"typo"}},
		"nothing in namespace kube-system": {Namespaces: []string{"kube-system"}},
		"whose tags are: stable, default":  {Tags: []string{"prod"}},
		"both named and excluded":          {Namespaces: []string{"shop"}, Exclude: []string{"shop"}},
	} {
		if _, err := Forward(shop(t).input(), ForwardOptions{Scope: scope}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", scope, err, want)
		}
	}
}

func TestBadWaves(t *testing.T) {
	for _, text := range []string{"", "0%", "101%", "50%,10%", "50%,50%", "1.5%", "100%,shop", "shop,shop", "Shop", "a+", "10%,,50%"} {
		if waves, err := ParseWaves(text); err == nil {
			t.Errorf("%q gives %v, want an error", text, waves)
		}
	}
}
