package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const canaryTag = "MutatingWebhookConfiguration istio-revision-tag-meshupgrade-canary"

var (
	tagMoves = []string{
		"patch Service istio-system/istiod-revision-tag-stable",
		"patch MutatingWebhookConfiguration istio-revision-tag-stable",
		"patch Service istio-system/istiod-revision-tag-default",
		"patch MutatingWebhookConfiguration istio-revision-tag-default",
		"patch ValidatingWebhookConfiguration istiod-default-validator",
	}
	restarts = []string{
		"restart Deployment payments/api", "restart Deployment shop/web", "restart Deployment stock/db", "gate",
	}
	gatewayMove = []string{
		"label Service istio-system/istio-ingressgateway", "apply Deployment istio-system/istio-ingressgateway",
		"wait Deployment istio-system/istio-ingressgateway", "gate",
	}
)

func TestOrderOfPromote(t *testing.T) {
	expect(t, writes(shop(t).forward(plan.ForwardOptions{Strategy: policy.StrategyTags})),
		slices.Concat(tagMoves, []string{"label Namespace stock"}, restarts, gatewayMove)...)
	expect(t, writes(shop(t).forward(plan.ForwardOptions{Strategy: policy.StrategyRelabel})), slices.Concat(
		[]string{"create " + canaryTag, "label Namespace payments", "label Namespace shop", "label Namespace stock"},
		restarts, tagMoves, []string{"label Namespace payments", "label Namespace shop"},
		gatewayMove, []string{"delete " + canaryTag})...)
}

func TestWaveIsCheckedBeforeItsLabelsAndItsRestarts(t *testing.T) {
	p := shop(t).forward(plan.ForwardOptions{Scope: scope.Scope{Namespaces: []string{"shop"}}})
	var actions []string
	for _, action := range step.Actions[step.Action](p.Stages[len(p.Stages)-1]) {
		actions = append(actions, fmt.Sprintf("%T", action))
	}
	expect(t, actions, "step.VerifyRevision", "step.Edit", "step.DryRunPods", "step.Move", "step.Gate")
}

func TestWaveNamesOnlyTheNamespacesThatItTouches(t *testing.T) {
	w := shop(t)
	w.run(w.forward(plan.ForwardOptions{Scope: scope.Scope{Namespaces: []string{"stock"}}}))
	stages := w.forward(plan.ForwardOptions{Strategy: policy.StrategyTags}).Stages
	first := slices.IndexFunc(stages, func(stage *step.Stage) bool { return stage.Wave != nil })
	expect(t, stages[first].Wave.Namespaces, "payments", "shop")
}

func TestFinalizeLeavesNoTraceOfThePlugin(t *testing.T) {
	for _, strategy := range []policy.Strategy{policy.StrategyRelabel, policy.StrategyTags} {
		w := newWorld(t, meshtest.Shop(t).KubeGateway("shop", "edge"), old)
		w.run(w.forward(plan.ForwardOptions{Strategy: strategy}))
		if !strings.Contains(w.state()["Namespace stock"], step.UndoAnnotation) {
			t.Errorf("%s: the relabelled namespace does not carry its undo", strategy)
		}
		w.run(plan.Finalize(w.input()))
		for name, content := range w.state() {
			if strings.Contains(name+content, "meshupgrade") {
				t.Errorf("%s: %s is left as %s", strategy, name, content)
			}
		}
	}
}

func TestStepTakesOneWaveForEachRun(t *testing.T) {
	w := shop(t)
	list, _ := waves.Parse("stock,50%")
	var remaining []int
	var moved []string
	for p := (&step.Plan{Remaining: 1}); p.Remaining > 0; {
		p = w.run(w.forward(plan.ForwardOptions{Waves: list, Step: true}))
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
	w.run(w.forward(plan.ForwardOptions{Scope: scope.Scope{Exclude: []string{"shop"}}}))
	p := w.run(w.forward(plan.ForwardOptions{}))
	got := w.Mesh().Routing.NamespaceInjector("shop").Revision
	if got != old || len(p.LeftBehind) != 1 || !p.Empty() {
		t.Fatalf("shop injects %s; plan %v leaves %v", got, writes(p), p.LeftBehind)
	}
	w.run(w.forward(plan.ForwardOptions{Scope: scope.Scope{Namespaces: []string{"shop"}}}))
	if dependents := w.Mesh().Dependents(old, ""); len(dependents) > 0 {
		t.Errorf("still on the old revision: %v", dependents)
	}
}

func pause(d *appsv1.Deployment) { d.Spec.Paused = true }

func TestEveryWorkloadHasAnOutcome(t *testing.T) {
	deployment := func(change func(*appsv1.Deployment)) func(*meshtest.Builder) {
		return func(b *meshtest.Builder) {
			meshtest.Edit(b.Deployment("shop", "x"), snapshot.Deployments, "shop", "x", change)
		}
	}
	recreate := func(d *appsv1.Deployment) { d.Spec.Strategy.Type = "Recreate" }
	onDelete := func(b *meshtest.Builder) {
		meshtest.Edit(b.StatefulSet("shop", "x"), snapshot.StatefulSets, "shop", "x", func(s *appsv1.StatefulSet) {
			s.Spec.UpdateStrategy.Type = "OnDelete"
		})
	}
	with := func(option meshtest.Option) func(*meshtest.Builder) {
		return func(b *meshtest.Builder) { b.Deployment("shop", "x", option) }
	}
	evict, databases := plan.ForwardOptions{Evict: true}, labels.SelectorFromSet(labels.Set{"tier": "db"})
	for name, c := range map[string]struct {
		add     func(*meshtest.Builder)
		options plan.ForwardOptions
		want    string
	}{
		"paused":            {add: deployment(pause), want: "left: it is paused"},
		"recreate":          {add: deployment(recreate), want: "restart: downtime"},
		"on delete":         {add: onDelete, want: "left: its update strategy is OnDelete"},
		"on delete, evict":  {add: onDelete, options: evict, want: "evict: downtime"},
		"scaled to zero":    {add: with(meshtest.Replicas(0)), want: "note: Deployment shop/x has no pods"},
		"already unhealthy": {add: with(meshtest.NotReady()), want: "restart: already unhealthy"},
		"bare pod, evict": {
			add: func(b *meshtest.Builder) { b.Pod("shop", "x") }, options: evict, want: "left: it is a bare pod",
		},
		"job, evict": {
			add: func(b *meshtest.Builder) { b.Job("shop", "x") }, options: evict, want: "left: it is a running Job",
		},
		"cron job": {
			add:  func(b *meshtest.Builder) { b.CronJob("shop", "x") },
			want: "note: CronJob shop/x gets 1-32-0 at its next run",
		},
		"pinned image": {
			add:  with(meshtest.PodAnnotations("sidecar.istio.io/proxyImage=example.com/proxyv2:1.31.0")),
			want: "left: its template pins the proxy image",
		},
		"rollout": {add: func(b *meshtest.Builder) { b.Rollout("shop", "x") }, want: "restart: downtime"},
		"rollout in a release, evict": {
			add: func(b *meshtest.Builder) {
				meshtest.Edit(b.Rollout("shop", "x"), snapshot.Rollouts, "shop", "x", func(r *snapshot.Rollout) {
					r.Status.CurrentPodHash = "next"
				})
			},
			options: evict, want: "left: it is in the middle of a release",
		},
		"rollout that names the revision": {
			add: func(b *meshtest.Builder) {
				b.Namespace("own").Rollout("own", "x", meshtest.PodLabels("istio.io/rev="+old))
			},
			want: "left: its pod labels choose 1-31-0, and the plugin does not edit",
		},
		"label was removed": {
			add: func(b *meshtest.Builder) {
				b.Namespace("gone", "istio.io/rev=stable").Deployment("gone", "x").Namespace("gone")
			},
			want: "left: it has a proxy, but nothing would inject",
		},
		"excluded by label": {
			add: with(meshtest.Labels("tier=db")), want: "left: its labels exclude it",
			options: plan.ForwardOptions{Scope: scope.Scope{ExcludeLabels: databases}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := meshtest.Shop(t)
			c.add(b)
			p := newWorld(t, b, old).forward(c.options)
			var outcomes []string
			for _, stage := range p.Stages {
				for _, each := range stage.Steps {
					if each.Object != nil && each.Object.Name == "x" {
						outcomes = append(outcomes, each.Action+": "+each.Warning)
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
		b := meshtest.Shop(t).Namespace("own").Deployment("own", "x", meshtest.PodLabels("istio.io/rev="+label))
		meshtest.Edit(b, snapshot.Deployments, "own", "x", pause)
		p := newWorld(t, b, old).forward(plan.ForwardOptions{Evict: true})
		evicted := slices.Contains(writes(p), "evict Deployment own/x")
		if evicted != want || evicted == (len(p.LeftBehind) > 0) {
			t.Errorf("label %s: writes %q, left behind %v", label, writes(p), p.LeftBehind)
		}
	}
}

func TestSomeoneElsesLabelIsReportedAndKept(t *testing.T) {
	w := shop(t)
	w.run(w.forward(plan.ForwardOptions{Scope: scope.Scope{Namespaces: []string{"shop"}}}))
	w.relabel("shop", old)
	p := w.run(w.rollback(plan.RollbackOptions{}))
	if len(p.LeftBehind) != 1 || !strings.Contains(p.LeftBehind[0].Reason, "someone else changed") ||
		w.Mesh().Revision(target) == nil {
		t.Fatalf("left behind: %v", p.LeftBehind)
	}
	w.run(w.rollback(plan.RollbackOptions{}))
	if m := w.Mesh(); m.Routing.NamespaceLabels("shop").Name() != old || m.Revision(target) != nil {
		t.Errorf("after a second rollback, shop has %s and the revisions are %v",
			m.Routing.NamespaceLabels("shop"), m.Status().Revisions)
	}
}

func TestAutoAvoidsLabelsThatSomethingSelectsOn(t *testing.T) {
	b := meshtest.Shop(t).YAML(`{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy,
metadata: {namespace: shop, name: mesh-only},
spec: {ingress: [{from: [{namespaceSelector: {matchLabels: {istio-injection: enabled}}}]}]}}`)
	p := newWorld(t, b, old).forward(plan.ForwardOptions{Strategy: policy.StrategyAuto})
	if !strings.HasPrefix(p.Notes[0], "Strategy tags, because NetworkPolicy shop/mesh-only") ||
		slices.Contains(writes(p), "label Namespace payments") {
		t.Errorf("notes %q, writes %q", p.Notes, writes(p))
	}
}

func TestBadScopes(t *testing.T) {
	for want, scope := range map[string]scope.Scope{
		`namespace "nope" does not exist`:  {Namespaces: []string{"nope"}},
		`namespace "typo" does not exist`:  {Exclude: []string{"typo"}},
		"nothing in namespace kube-system": {Namespaces: []string{"kube-system"}},
		"whose tags are: stable, default":  {Tags: []string{"prod"}},
		"both named and excluded":          {Namespaces: []string{"shop"}, Exclude: []string{"shop"}},
	} {
		_, err := plan.Forward(shop(t).input(), plan.ForwardOptions{Scope: scope})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v gives %v, want %q", scope, err, want)
		}
	}
}
