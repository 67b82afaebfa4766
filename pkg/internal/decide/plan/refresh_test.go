package plan_test

import (
	"slices"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
)

// refreshed fits the first stage that has an action of one type to the mesh as it is now.
func refreshed[A step.Action](w *world, p *step.Plan) (fresh plan.Fresh, written []string) {
	i := slices.IndexFunc(p.Stages, func(stage *step.Stage) bool { return step.Has[A](stage) })
	fresh = plan.Refresh(w.input(), p.Stages[i], false)
	return fresh, writes(&step.Plan{Stages: []*step.Stage{fresh.Stage}})
}

// firstWave plans a wave of shop and stock, and runs the stages before it.
func firstWave(w *world) *step.Plan {
	p := w.forward(plan.ForwardOptions{Scope: scope.Scope{Namespaces: []string{"shop", "stock"}}})
	wave := slices.IndexFunc(p.Stages, func(stage *step.Stage) bool { return stage.Wave != nil })
	w.run(&step.Plan{Stages: p.Stages[:wave]})
	return p
}

func TestRefreshSkipsADeletedNamespace(t *testing.T) {
	w := shop(t)
	p := firstWave(w)
	w.Remove(snapshot.Namespaces.Resource, "", "stock")
	fresh, written := refreshed[step.Move](w, p)
	expect(t, written, "label Namespace shop", "restart Deployment shop/web", "gate")
	if len(fresh.Left) > 0 || len(fresh.Wave.Members) != 1 {
		t.Errorf("left %v, members %v", fresh.Left, fresh.Wave.Members)
	}
}

func TestRefreshLeavesAWorkloadThatWasPausedSince(t *testing.T) {
	w := shop(t)
	p := firstWave(w)
	kubesim.Edit(w.Cluster.Cluster, snapshot.Deployments, "stock", "db", pause)
	fresh, written := refreshed[step.Move](w, p)
	expect(t, written, "label Namespace shop", "label Namespace stock", "restart Deployment shop/web", "gate")
	wantProblem(t, fresh.Left, "Deployment stock/db", "it is paused")
	// Its namespace still moves, so its next pod would too.
	db := api.Object{Kind: "Deployment", Namespace: "stock", Name: "db"}
	if fresh.Wave.Has(db) || step.Find(fresh.Exposed, db) == nil {
		t.Errorf("members %v, exposed %v", fresh.Wave.Members, fresh.Exposed)
	}
}

func TestRefreshKeepsATemporaryTagThatCameIntoUse(t *testing.T) {
	w := shop(t)
	p := w.forward(plan.ForwardOptions{Strategy: policy.StrategyRelabel})
	w.run(&step.Plan{Stages: p.Stages[:len(p.Stages)-1]})
	_, written := refreshed[step.Delete](w, p)
	expect(t, written, "delete "+canaryTag)

	w.relabel("stock", "meshupgrade-canary")
	fresh, written := refreshed[step.Delete](w, p)
	expect(t, written)
	wantProblem(t, fresh.Left, "Namespace stock", "it follows the plugin's tag meshupgrade-canary")
}
