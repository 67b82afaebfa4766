package plan_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var namespaceKind = snapshot.Namespaces.Resource

// sync commits what a plan proposed.
func (w *world) sync(p *step.Plan) {
	for _, edit := range p.Proposed {
		w.must(edit)
	}
}

// converge runs a command again after each sync, and returns all that it wrote itself and the number of commits.
// It fails if the command writes to what Git owns, or does more when run again before the sync.
func (w *world) converge(command func() *step.Plan) (written []string, commits int) {
	w.t.Helper()
	for ; commits < 4; commits++ {
		p := command()
		edits := step.Actions[step.Edit](p.Stages...)
		for _, move := range step.Actions[step.Move](p.Stages...) {
			if move.Edit != nil {
				edits = append(edits, *move.Edit)
			}
		}
		for _, edit := range edits {
			object := w.Get(edit.Ref)
			if object != nil && edit.Kind != snapshot.KubeGateways.Kind && mesh.GitOwner(object) != "" {
				w.t.Fatalf("the plan writes to %s, which Git owns", edit.Object)
			}
		}
		written = append(written, writes(w.run(p))...)
		if len(p.Proposed) == 0 {
			if len(p.LeftBehind) > 0 {
				w.t.Fatalf("nothing to commit, yet left behind: %v", p.LeftBehind)
			}
			return written, commits
		}
		if again := command(); !again.Empty() || len(again.Proposed) == 0 || !w.record.Knows(again.Proposed...) {
			w.t.Fatalf("before the sync, a second run plans %v and proposes %v", writes(again), again.Proposed)
		}
		w.sync(p)
	}
	w.t.Fatalf("still not done after %d commits", commits)
	return nil, commits
}

func TestGitOwnedMeshGoesForwardAndBack(t *testing.T) {
	ownNamespaces := func(b *meshtest.Builder, mark meshtest.Mark) {
		for _, name := range []string{"shop", "payments", "stock"} {
			b.Own(mark, namespaceKind, "", name)
		}
	}
	ownTags := func(b *meshtest.Builder, mark meshtest.Mark) {
		b.OwnTag(mark, "stable").OwnTag(mark, mesh.Default).
			Own(mark, snapshot.ValidatingWebhooks.Resource, "", mesh.DefaultValidator)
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
		for _, strategy := range []policy.Strategy{policy.StrategyAuto, policy.StrategyRelabel, policy.StrategyTags} {
			t.Run(name+"/"+string(strategy), func(t *testing.T) {
				b := meshtest.Shop(t).KubeGateway("shop", "edge")
				own(b)
				w := newWorld(t, b, old)
				before := w.state()

				options := plan.ForwardOptions{Strategy: strategy}
				written, commits := w.converge(func() *step.Plan { return w.forward(options) })
				if dependents := w.Mesh().Dependents(old, ""); commits != 1 || len(dependents) > 0 {
					t.Fatalf("after %d commits, still on the old revision: %v", commits, dependents)
				}
				restarted := slices.DeleteFunc(written, func(line string) bool {
					return !strings.HasPrefix(line, "restart ")
				})
				if len(restarted) < 3 || sets.New(restarted...).Len() != len(restarted) {
					t.Errorf("want each workload restarted once, got %v", restarted)
				}

				w.converge(w.back)
				if diff := cmp.Diff(before, w.state()); diff != "" {
					t.Errorf("after the rollback (-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestProposalNamesTheExactChange(t *testing.T) {
	b := meshtest.Shop(t).Own(meshtest.ArgoCD, namespaceKind, "", "stock").OwnTag(meshtest.FluxHelmRelease, "stable")
	p := newWorld(t, b, old).forward(plan.ForwardOptions{})
	wantProblem(t, p.LeftBehind, "Namespace stock", "Argo CD application shop owns it",
		`commit this: set metadata.labels['istio.io/rev'] to "1-32-0"`)
	wantProblem(t, p.LeftBehind, "MutatingWebhookConfiguration istio-revision-tag-stable",
		"Flux HelmRelease flux-system/istio", "revisionTags",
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
	early := plan.ForwardOptions{Scope: scope.Scope{Namespaces: []string{"payments"}}}
	canary := func() *step.Plan { return w.forward(early) }
	wantProblem(t, canary().LeftBehind, "Namespace payments",
		`set metadata.labels['istio.io/rev'] to "1-32-0"; remove metadata.labels.istio-injection`)
	written, _ := w.converge(canary)
	expect(t, written, "restart Deployment payments/api", "gate")

	w.converge(func() *step.Plan { return w.forward(plan.ForwardOptions{}) })
	expect(t, w.Mesh().Routing.NamespaceLabels("payments").Pairs(), "istio-injection=enabled")
}

func TestNothingMovesUntilGitHoldsWhatMustStay(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.ArgoCD, namespaceKind, "", "shop"), old)
	exclude := plan.ForwardOptions{Scope: scope.Scope{Exclude: []string{"shop"}}}
	p := w.run(w.forward(exclude))
	expect(t, writes(p))
	wantProblem(t, p.LeftBehind, "Namespace shop", `to "1-31-0"`)

	w.sync(p)
	w.run(w.forward(exclude))
	if m := w.Mesh(); m.Tag("stable").Revision != target || m.Routing.NamespaceInjector("shop").Revision != old {
		t.Errorf("the tag is on %s, and shop on %s",
			m.Tag("stable").Revision, m.Routing.NamespaceInjector("shop").Revision)
	}
}

func TestGitOwnedInjectorNeverOverlapsWithTheDefaultTag(t *testing.T) {
	w := newWorld(t, meshtest.Cluster(t).Revision(mesh.Default, meshtest.OldVersion).
		Own(meshtest.ArgoCD, snapshot.MutatingWebhooks.Resource, "", "istio-sidecar-injector").
		Namespace("shop", "istio-injection=enabled").Deployment("shop", "web"), mesh.Default)
	p := w.run(w.forward(plan.ForwardOptions{Strategy: policy.StrategyTags}))
	expect(t, writes(p))
	wantProblem(t, p.LeftBehind, "MutatingWebhookConfiguration istio-sidecar-injector",
		"never-match", "add default to the revisionTags")

	w.sync(p)
	w.add(meshtest.Cluster(t).Tag(mesh.Default, target), "default")
	expect(t, writes(w.run(w.forward(plan.ForwardOptions{}))), "restart Deployment shop/web", "gate")
	wantProblem(t, w.rollback(plan.RollbackOptions{}).LeftBehind, "MutatingWebhookConfiguration istio-sidecar-injector",
		"take default out of the revisionTags")
}

func TestWaiverWritesAndARevertIsNoticed(t *testing.T) {
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.ArgoCD, namespaceKind, "", "stock"), old)
	w.writeAnyway = func(object api.Object) bool { return object.Name == "stock" }
	p := w.run(w.forward(plan.ForwardOptions{Strategy: policy.StrategyRelabel}))
	if got := w.revisions()["stock/db"]; got != target || len(p.LeftBehind) > 0 {
		t.Fatalf("stock/db is on %s; left behind: %v", got, p.LeftBehind)
	}
	// Labels that the plan itself borrowed and returned are no reverts.
	edits := step.Actions[step.Edit](p.Stages...)
	if reverted := health.Reverted(w.Snapshot(), edits); len(reverted) > 0 {
		t.Errorf("nothing was reverted, got %v", reverted)
	}

	w.relabel("stock", old)
	wantProblem(t, health.Reverted(w.Snapshot(), edits), "Namespace stock",
		`Argo CD application shop put metadata.labels['istio.io/rev'] back to "1-31-0"`, `to "1-32-0"`)
	expect(t, writes(w.forward(plan.ForwardOptions{})), "label Namespace stock")
}

func TestOnlyFluxWorkloadsAreRestartedUnderItsManager(t *testing.T) {
	deployments := snapshot.Deployments.Resource
	w := newWorld(t, meshtest.Shop(t).Own(meshtest.FluxKustomization, deployments, "shop", "web").
		Own(meshtest.ArgoCD, deployments, "stock", "db"), old)
	var byFlux []string
	for _, move := range step.Actions[step.Move](w.forward(plan.ForwardOptions{}).Stages...) {
		if move.ByFlux {
			byFlux = append(byFlux, move.Name)
		}
	}
	expect(t, byFlux, "web")
}

func TestGitOwnedGatewayReleaseIsRestartedButNotUpgraded(t *testing.T) {
	name := mesh.ReleaseName{Namespace: "shop", Name: "edge"}
	w := newWorld(t, meshtest.Shop(t).InjectedGateway("shop", "edge").Own(func(o metav1.Object) {
		o.SetAnnotations(map[string]string{
			mesh.ReleaseNameAnnotation: name.Name, mesh.ReleaseNamespaceAnnotation: name.Namespace,
		})
		meshtest.FluxHelmRelease(o)
	}, snapshot.Deployments.Resource, "shop", "edge"), old)
	in := w.input()
	in.Releases = []*settings.Release{{ReleaseName: name, Chart: "gateway"}}
	p, err := plan.Forward(in, plan.ForwardOptions{Shared: w.rendered})
	if err != nil {
		t.Fatal(err)
	}
	upgrades := len(chartMoves(p)) > 0 || step.Has[step.Helm](p.Stages...)
	if !slices.Contains(writes(p), "restart Deployment shop/edge") || upgrades {
		t.Errorf("writes %v", writes(p))
	}
}
