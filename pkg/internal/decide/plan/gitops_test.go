package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var namespaceKind = snapshot.Namespaces.Resource

// sync commits what a plan proposed.
func (w *world) sync(p *step.Plan) {
	for _, edit := range p.Proposed {
		w.do(edit)
	}
}

// converge runs a command again after each sync, and returns all that it wrote itself and the number of commits.
// It fails if the command writes to what Git owns, or does more when run again before the sync.
func (w *world) converge(command func() *step.Plan) (written []string, commits int) {
	w.Helper()
	for ; commits < 4; commits++ {
		p := command()
		for _, stage := range p.Stages {
			for _, edit := range stage.Edits() {
				object := w.Snapshot().Find(snapshot.Lookup(edit.Group, edit.Kind), edit.Namespace, edit.Name)
				if object != nil && edit.Kind != snapshot.KubeGateways.Kind && mesh.GitOwner(object) != "" {
					w.Fatalf("the plan writes to %s, which Git owns", edit.Object)
				}
			}
		}
		written = append(written, writes(w.run(p))...)
		if len(p.Proposed) == 0 {
			if len(p.LeftBehind) > 0 {
				w.Fatalf("nothing to commit, yet left behind: %v", p.LeftBehind)
			}
			return written, commits
		}
		if again := command(); !again.Empty() || len(again.Proposed) == 0 || !w.record.Knows(again.Proposed) {
			w.Fatalf("before the sync, a second run plans %v and proposes %v", writes(again), again.Proposed)
		}
		w.sync(p)
	}
	w.Fatalf("still not done after %d commits", commits)
	return nil, commits
}

func wantProblem(t *testing.T, problems []api.Problem, object string, texts ...string) {
	t.Helper()
	i := slices.IndexFunc(problems, func(p api.Problem) bool { return p.Object.String() == object })
	if i < 0 {
		t.Fatalf("%s is not among %v", object, problems)
	}
	for _, text := range texts {
		if got := problems[i].Reason + ". " + problems[i].Fix; !strings.Contains(got, text) {
			t.Errorf("%s: %q lacks %q", object, got, text)
		}
	}
}

func TestGitOwnedMeshGoesForwardAndBack(t *testing.T) {
	ownNamespaces := func(b *meshtest.Builder, mark meshtest.Mark) {
		b.Own(mark, namespaceKind, "", "shop").Own(mark, namespaceKind, "", "payments").Own(mark, namespaceKind, "", "stock")
	}
	ownTags := func(b *meshtest.Builder, mark meshtest.Mark) {
		b.OwnTag(mark, "stable").OwnTag(mark, mesh.Default).Own(mark, snapshot.ValidatingWebhooks.Resource, "", mesh.DefaultValidator)
	}
	for name, own := range map[string]func(*meshtest.Builder){
		"Argo CD namespaces": func(b *meshtest.Builder) { ownNamespaces(b, meshtest.ArgoCD) },
		"Flux namespaces":    func(b *meshtest.Builder) { ownNamespaces(b, meshtest.FluxKustomization) },
		"Argo CD tags":       func(b *meshtest.Builder) { ownTags(b, meshtest.ArgoCD) },
		"Flux tags":          func(b *meshtest.Builder) { ownTags(b, meshtest.FluxHelmRelease) },
		"both": func(b *meshtest.Builder) {
			ownNamespaces(b, meshtest.FluxKustomization)
			ownTags(b, meshtest.ArgoCD)
		},
		"a pod template": func(b *meshtest.Builder) {
			b.Namespace("plain").Deployment("plain", "job", meshtest.PodLabels(mesh.RevisionLabel+"="+old)).
				Own(meshtest.ArgoCD, snapshot.Deployments.Resource, "plain", "job")
		},
	} {
		for _, strategy := range []Strategy{StrategyAuto, StrategyRelabel, StrategyTags} {
			t.Run(name+"/"+string(strategy), func(t *testing.T) {
				b := meshtest.Shop(t).KubeGateway("shop", "edge")
				own(b)
				w := newWorld(t, b, old)
				before := w.state()

				written, commits := w.converge(func() *step.Plan { return w.forward(ForwardOptions{Strategy: strategy}) })
				if dependents := w.Mesh().Dependents(old, ""); commits != 1 || len(dependents) > 0 {
					t.Fatalf("after %d commits, still on the old revision: %v", commits, dependents)
				}
				restarted := slices.DeleteFunc(written, func(line string) bool { return !strings.HasPrefix(line, "restart ") })
				if len(restarted) < 3 || len(slices.Compact(slices.Sorted(slices.Values(restarted)))) != len(restarted) {
					t.Errorf("want each workload restarted once, got %v", restarted)
				}

				w.converge(func() *step.Plan { return w.rollback(RollbackOptions{KeepRevision: true}) })
				if diff := cmp.Diff(before, w.state()); diff != "" {
					t.Errorf("after the rollback (-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestProposalNamesTheExactChange(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.ArgoCD, namespaceKind, "", "stock").OwnTag(meshtest.FluxHelmRelease, "stable"), old)
	p := w.forward(ForwardOptions{})
	wantProblem(t, p.LeftBehind, "Namespace stock", "Argo CD application shop owns it", `commit this: set metadata.labels['istio.io/rev'] to "1-32-0"`)
	wantProblem(t, p.LeftBehind, "MutatingWebhookConfiguration istio-revision-tag-stable", "Flux HelmRelease flux-system/istio", "revisionTags",
		`set webhooks['rev.namespace.sidecar-injector.istio.io'].clientConfig.service.name to "istiod-1-32-0"`)
	if slices.Contains(writes(p), gatewayMove[1]) {
		t.Error("the gateway moves before the workloads that wait for Git")
	}
	// The sync exposes these without the plugin, so they are previewed before it is asked for.
	if previews := step.Actions[step.Preview](p.Stages...); len(previews) != 1 || len(previews[0].Workloads) != 3 {
		t.Errorf("previews %v, want one of all three workloads", previews)
	}
}

func TestGitOwnedNamespaceMovesEarlyAndGetsItsLabelBack(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.FluxKustomization, namespaceKind, "", "payments"), old)
	canary := func() *step.Plan { return w.forward(ForwardOptions{Scope: Scope{Namespaces: []string{"payments"}}}) }
	wantProblem(t, canary().LeftBehind, "Namespace payments", `set metadata.labels['istio.io/rev'] to "1-32-0"; remove metadata.labels.istio-injection`)
	written, _ := w.converge(canary)
	expect(t, written, "restart Deployment payments/api", "gate")

	w.converge(func() *step.Plan { return w.forward(ForwardOptions{}) })
	expect(t, w.Mesh().Routing.NamespaceLabels("payments").Pairs(), "istio-injection=enabled")
}

func TestNothingMovesUntilGitHoldsWhatMustStay(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.ArgoCD, namespaceKind, "", "shop"), old)
	exclude := ForwardOptions{Scope: Scope{Exclude: []string{"shop"}}}
	p := w.run(w.forward(exclude))
	expect(t, writes(p))
	wantProblem(t, p.LeftBehind, "Namespace shop", `to "1-31-0"`)

	w.sync(p)
	w.run(w.forward(exclude))
	if m := w.Mesh(); m.Tag("stable").Revision != target || m.Routing.NamespaceInjector("shop").Revision != old {
		t.Errorf("the tag is on %s, and shop on %s", m.Tag("stable").Revision, m.Routing.NamespaceInjector("shop").Revision)
	}
}

func TestGitOwnedInjectorNeverOverlapsWithTheDefaultTag(t *testing.T) {
	w := newWorld(t, meshtest.Cluster(t).Revision(mesh.Default, meshtest.OldVersion).
		Own(meshtest.ArgoCD, snapshot.MutatingWebhooks.Resource, "", "istio-sidecar-injector").
		Namespace("shop", "istio-injection=enabled").Deployment("shop", "web"), mesh.Default)
	p := w.run(w.forward(ForwardOptions{Strategy: StrategyTags}))
	expect(t, writes(p))
	wantProblem(t, p.LeftBehind, "MutatingWebhookConfiguration istio-sidecar-injector", "never-match", "add default to the revisionTags")

	w.sync(p)
	w.Tag(mesh.Default, target)
	expect(t, writes(w.run(w.forward(ForwardOptions{}))), "restart Deployment shop/web", "gate")
	wantProblem(t, w.rollback(RollbackOptions{}).LeftBehind, "MutatingWebhookConfiguration istio-sidecar-injector", "take default out of the revisionTags")
}

func TestWaiverWritesAndARevertIsNoticed(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.ArgoCD, namespaceKind, "", "stock"), old)
	w.writeAnyway = func(object api.Object) bool { return object.Name == "stock" }
	p := w.run(w.forward(ForwardOptions{Strategy: StrategyRelabel}))
	if got := w.revisions()["stock/db"]; got != target || len(p.LeftBehind) > 0 {
		t.Fatalf("stock/db is on %s; left behind: %v", got, p.LeftBehind)
	}
	// Labels that the plan itself borrowed and returned are no reverts.
	edits := step.Actions[step.Edit](p.Stages...)
	if reverted := Reverted(w.Snapshot(), edits); len(reverted) > 0 {
		t.Errorf("nothing was reverted, got %v", reverted)
	}

	w.Namespace("stock", mesh.RevisionLabel+"="+old).Own(meshtest.ArgoCD, namespaceKind, "", "stock")
	wantProblem(t, Reverted(w.Snapshot(), edits), "Namespace stock", `Argo CD application shop put metadata.labels['istio.io/rev'] back to "1-31-0"`, `to "1-32-0"`)
	expect(t, writes(w.forward(ForwardOptions{})), "label Namespace stock")
}

func TestOnlyFluxWorkloadsAreRestartedUnderItsManager(t *testing.T) {
	deployments := snapshot.Deployments.Resource
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.FluxKustomization, deployments, "shop", "web").Own(meshtest.ArgoCD, deployments, "stock", "db"), old)
	var byFlux []string
	for _, move := range step.Actions[step.Move](w.forward(ForwardOptions{}).Stages...) {
		if move.ByFlux {
			byFlux = append(byFlux, move.Name)
		}
	}
	expect(t, byFlux, "web")
}

func TestGitOwnedGatewayReleaseIsRestartedButNotUpgraded(t *testing.T) {
	name := mesh.ReleaseName{Namespace: "shop", Name: "edge"}
	w := newWorld(t, meshtest.Shop(t).InjectedGateway("shop", "edge").Own(func(o metav1.Object) {
		o.SetAnnotations(map[string]string{mesh.ReleaseNameAnnotation: name.Name, mesh.ReleaseNamespaceAnnotation: name.Namespace})
		meshtest.FluxHelmRelease(o)
	}, snapshot.Deployments.Resource, "shop", "edge"), old)
	in := w.input()
	in.Releases = []*settings.Release{{ReleaseName: name, Chart: "gateway"}}
	p, err := Forward(in, ForwardOptions{Shared: w.rendered})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(writes(p), "restart Deployment shop/edge") || len(p.HelmSteps()) > 0 ||
		!slices.Contains(p.Notes, "Flux HelmRelease flux-system/istio owns release edge, so its chart version is for you to commit.") {
		t.Errorf("writes %v, notes %v", writes(p), p.Notes)
	}
}
