package plan_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/helm"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var bothTags = []string{mesh.Default, "stable"}

func releaseName(name string) mesh.ReleaseName {
	return mesh.ReleaseName{Namespace: meshtest.IstioNamespace, Name: name}
}

func inIstioSystem(kind, name string) api.Object {
	return api.Object{Kind: kind, Namespace: meshtest.IstioNamespace, Name: name}
}

// newHelmWorld has the releases base, older and newer. The tags belong to older.
func newHelmWorld(t *testing.T, b *meshtest.Builder, from string, tags ...string) *world {
	w := newWorld(t, b, from)
	w.record.Helm = &record.HelmReleases{
		Base: releaseName("base"), From: releaseName("older"), To: releaseName("newer"),
	}
	older := fmt.Sprintf("{revision: %s, revisionTags: [%s]}", from, strings.Join(tags, ", "))
	w.AddRelease(releaseName("base"), "base", meshtest.NewVersion, "defaultRevision: "+from)
	w.AddRelease(releaseName("older"), "istiod", meshtest.OldVersion, older)
	w.AddRelease(releaseName("newer"), "istiod", meshtest.NewVersion, "revision: "+target)
	return w
}

func taggedShop(t *testing.T) *meshtest.Builder {
	return meshtest.Cluster(t).Revision(old, meshtest.OldVersion).Tag(mesh.Default, old).Tag("stable", old).
		Namespace("shop", "istio.io/rev=stable").Deployment("shop", "web")
}

func helmShop(t *testing.T) *world { return newHelmWorld(t, taggedShop(t), old, bothTags...) }

func (w *world) promote() *step.Plan {
	return w.forward(plan.ForwardOptions{Strategy: policy.StrategyTags, NodeAgents: true})
}

func (w *world) release(name string) *settings.Release { return w.Releases().Named(releaseName(name)) }

// guardTags fails the test if Helm itself moves or deletes a part of a tag.
func (w *world) guardTags() *world {
	w.Intercept = func(write kubesim.Write, store func()) error {
		_, byHelm := write.Action.(step.Helm)
		if byHelm && write.Before != nil && write.Before.GetLabels()[mesh.TagLabel] != "" &&
			(write.After == nil || revisionOf(write.After) != revisionOf(write.Before)) {
			w.t.Fatalf("Helm moves or deletes %s", write.Object)
		}
		store()
		return nil
	}
	return w
}

func revisionOf(object metav1.Object) string { return object.GetLabels()[mesh.RevisionLabel] }

// wantTags checks what the releases list, and that no hand-over is left open.
func (w *world) wantTags(older, newer []string) {
	w.t.Helper()
	expect(w.t, slices.Sorted(slices.Values(w.release("older").Tags())), older...)
	expect(w.t, slices.Sorted(slices.Values(w.release("newer").Tags())), newer...)
	for name, content := range w.state() {
		if strings.Contains(content, plan.KeepAnnotation) || strings.Contains(content, plan.PassingAnnotation) {
			w.t.Errorf("%s is left in passing: %s", name, content)
		}
	}
}

func TestHelmTagsSurviveACrashAtAnyStep(t *testing.T) {
	for cut := range len(step.Actions[step.Action](helmShop(t).promote().Stages...)) + 1 {
		w := helmShop(t).guardTags()
		w.runUpTo(w.promote(), cut)
		w.run(w.promote())
		w.wantTags(nil, bothTags)
		expect(t, []string{w.release("base").DefaultRevision()}, target)
		expect(t, writes(w.promote()))

		w = helmShop(t).guardTags()
		before := w.state()
		w.runUpTo(w.promote(), cut)
		w.runUpTo(w.back(), cut)
		w.run(w.back())
		w.wantTags(bothTags, nil)
		expect(t, []string{w.release("base").DefaultRevision()}, old)
		if diff := cmp.Diff(before, w.state()); diff != "" {
			t.Errorf("cut after %d steps, then rolled back (-before +after):\n%s", cut, diff)
		}
	}
}

func TestHelmLetsGoOfATagThatWasMovedElsewhere(t *testing.T) {
	b := taggedShop(t).Revision("third", meshtest.OldVersion).Tag("stable", "third").Restart("shop", "web")
	w := newHelmWorld(t, b, old, bothTags...).guardTags()
	w.add(b, "tag-stable")
	w.run(w.promote())
	w.wantTags(nil, []string{mesh.Default})
	expect(t, []string{w.Mesh().Tag("stable").Revision}, "third")
}

func TestHelmRollbackDropsATagServiceThatTheOldChartLacks(t *testing.T) {
	w := helmShop(t).guardTags()
	w.AddRelease(releaseName("older"), "istiod", "1.27.0", "{revision: "+old+", revisionTags: [default, stable]}")
	w.Remove(snapshot.Services.Resource, meshtest.IstioNamespace, "istiod-revision-tag-default")
	w.Remove(snapshot.Services.Resource, meshtest.IstioNamespace, "istiod-revision-tag-stable")
	w.run(w.promote())
	if !slices.Contains(writes(w.run(w.back())), "delete Service istio-system/istiod-revision-tag-stable") ||
		w.Mesh().Tag("stable").Touches(target) {
		t.Error("the Service that the new release gave the tag is not deleted")
	}
}

func TestHelmWithoutRevisionParksItsInjectorAgain(t *testing.T) {
	b := meshtest.Cluster(t).Revision(mesh.Default, meshtest.OldVersion).Tag("stable", mesh.Default).
		Namespace("shop", "istio-injection=enabled").Deployment("shop", "web")
	w := newHelmWorld(t, b, mesh.Default, "stable").guardTags()
	injector := func() string { return string(step.ValueOf(w.Mesh().Revision(mesh.Default).Injector.Webhooks)) }
	before := injector()
	if p := w.run(w.promote()); !strings.Contains(strings.Join(p.Notes, " "), "revive the deactivated injector") {
		t.Errorf("no warning in %q", p.Notes)
	}
	w.wantTags(nil, bothTags)
	if !mesh.IsDeactivated(w.Mesh().Revision(mesh.Default).Injector) {
		t.Error("the old injector is active")
	}
	w.run(w.back())
	w.wantTags([]string{"stable"}, nil)
	expect(t, []string{injector()}, before)
}

func TestHelmFinalizeUninstallsTheOldReleaseOnly(t *testing.T) {
	w := helmShop(t).guardTags()
	w.run(w.promote())
	expect(t, writes(w.run(plan.Finalize(w.input()))), "uninstall Release istio-system/older",
		"patch Service istio-system/istiod-revision-tag-default",
		"patch Service istio-system/istiod-revision-tag-stable",
		"patch MutatingWebhookConfiguration istio-revision-tag-default",
		"patch MutatingWebhookConfiguration istio-revision-tag-stable",
		"patch ValidatingWebhookConfiguration istiod-default-validator")
}

func chartMoves(p *step.Plan) []string {
	var lines []string
	for _, move := range step.Actions[step.Move](p.Stages...) {
		switch h := move.Helm; {
		case h == nil:
		case h.Op == step.HelmRollback:
			lines = append(lines, fmt.Sprintf("%s back to %d", h.Name, h.Number))
		default:
			values := strings.Join(strings.Fields(string(h.Values.YAML())), " ")
			lines = append(lines, fmt.Sprintf("%s to chart %q with %s", h.Name, h.Chart, values))
		}
	}
	return lines
}

func TestHelmGatewayMovesLastAndGoesBack(t *testing.T) {
	for name, test := range map[string]struct{ version, label, want string }{
		"by revision": {meshtest.OldVersion, old, `edge to chart "gateway" with replicaCount: 2 revision: ` + target},
		"by tag": {
			meshtest.OldVersion, "stable", `edge to chart "gateway" with replicaCount: 2 revision: stable`,
		},
		"a newer chart": {"1.33.0", old, `edge to chart "" with replicaCount: 2 revision: ` + target},
	} {
		t.Run(name, func(t *testing.T) {
			b := taggedShop(t)
			b.InjectedGateway(meshtest.IstioNamespace, "edge", meshtest.PodLabels("istio.io/rev="+test.label))
			w := newHelmWorld(t, b, old, bothTags...)
			values := "{replicaCount: 2, revision: " + test.label + "}"
			w.AddRelease(releaseName("edge"), "gateway", test.version, values, inIstioSystem("Deployment", "edge"))
			p := w.run(w.promote())
			expect(t, chartMoves(p), test.want)
			moves := slices.DeleteFunc(writes(p), func(write string) bool { return strings.HasPrefix(write, "patch ") })
			expect(t, moves[len(moves)-2:], "helm Deployment istio-system/edge", "gate")

			expect(t, writes(w.promote()))
			expect(t, chartMoves(w.run(w.back())), "edge back to 1")
		})
	}
}

func TestHelmNodeAgentsMoveInOrder(t *testing.T) {
	w := newHelmWorld(t, taggedShop(t).NodeAgents(old, meshtest.OldVersion), old, bothTags...)
	w.AddRelease(releaseName("cni"), "cni", meshtest.OldVersion, "{profile: ambient, tag: 1.31.0}",
		inIstioSystem("DaemonSet", "istio-cni-node"))
	w.AddRelease(releaseName("ztunnel"), "ztunnel", meshtest.OldVersion, "caAddress: istiod-1-31-0.istio-system.svc",
		inIstioSystem("DaemonSet", "ztunnel"))
	expect(t, chartMoves(w.promote()), `cni to chart "cni" with profile: ambient`,
		`ztunnel to chart "ztunnel" with caAddress: istiod-1-32-0.istio-system.svc revision: 1-32-0`)
}

func TestOwnDeadHelmRunIsClearedFirst(t *testing.T) {
	w := helmShop(t)
	p := w.promote()
	w.runUpTo(p, slices.IndexFunc(step.Actions[step.Action](p.Stages...), func(a step.Action) bool {
		return len(step.HelmSteps(a)) > 0
	}))
	// Helm dies once it has written its record.
	w.Intercept = func(_ kubesim.Write, store func()) error {
		store()
		w.Intercept = func(kubesim.Write, func()) error { return errors.New("killed") }
		return nil
	}
	w.Cluster.Cluster.Do(step.Actions[step.Helm](p.Stages...)[0])
	w.Intercept = nil

	p = w.promote()
	if others := w.input().Helm().ClearPending(p); len(others) > 0 {
		t.Errorf("the run is taken for someone else's: %v", others)
	}
	expect(t, writes(w.run(p))[:1], "delete Secret istio-system/sh.helm.release.v1.newer.v2")
	w.wantTags(nil, bothTags)
}

func TestADeadHelmRunIsClearedUnlessItsReleaseIsOnlyUninstalled(t *testing.T) {
	for name, c := range map[string]struct {
		ops     []step.HelmOp
		cleared bool
	}{
		"left alone":                {nil, true},
		"uninstalled":               {[]step.HelmOp{step.HelmUninstall}, false},
		"upgraded, and uninstalled": {[]step.HelmOp{step.HelmUpgrade, step.HelmUninstall}, true},
	} {
		t.Run(name, func(t *testing.T) {
			run := step.HelmRun{ReleaseName: releaseName("newer"), Digest: "ours"}
			state := helm.State{
				Record:   &record.Record{HelmRuns: []step.HelmRun{run}},
				Releases: settings.Releases{{ReleaseName: run.ReleaseName, Pending: &settings.Pending{Run: run}}},
			}
			stage := &step.Stage{}
			for _, op := range c.ops {
				stage.Add("helm", run.Ref(), "", step.Helm{ReleaseName: run.ReleaseName, Op: op})
			}
			p := &step.Plan{Stages: []*step.Stage{stage}}
			if state.ClearPending(p); step.Has[step.Delete](p.Stages[0]) != c.cleared {
				t.Errorf("the plan begins with %+v", p.Stages[0])
			}
		})
	}
}

func TestSomeoneElsesHelmRunIsReportedAndKept(t *testing.T) {
	w := helmShop(t)
	want := writes(w.promote())
	w.SetBusy(releaseName("older"), true)
	p := w.promote()
	wantProblem(t, w.input().Helm().ClearPending(p), "Release istio-system/older",
		"another Helm run", "kubectl delete secret sh.helm.release.v1.older.v2 -n istio-system")
	expect(t, writes(p), want...)

	canary := w.forward(plan.ForwardOptions{Scope: scope.Scope{Namespaces: []string{"shop"}}})
	if others := w.input().Helm().ClearPending(canary); len(others) > 0 {
		t.Errorf("a plan that leaves the release alone is stopped by %v", others)
	}
}
