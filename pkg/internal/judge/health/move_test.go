package health

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestARevertedRestartBlocksTheMove(t *testing.T) {
	const restartGeneration = 2
	for name, test := range map[string]struct {
		generation, observed        int64
		annotated, replaced, undone bool
	}{
		"the watch lags":                     {generation: 1, observed: 1},
		"scaled since":                       {generation: 3, observed: 3, annotated: true},
		"taken out, not yet seen":            {generation: 3, observed: 2},
		"taken out with the old pods there":  {generation: 3, observed: 3, undone: true},
		"taken out with new pods on the way": {generation: 3, observed: 3, replaced: true},
	} {
		t.Run(name, func(t *testing.T) {
			b := meshtest.Shop(t).Revision(meshtest.New, meshtest.NewVersion).Tag("stable", meshtest.New)
			if test.replaced {
				b.Deployment("shop", "web", meshtest.NotReady())
			}
			meshtest.Edit(b, snapshot.Deployments, "shop", "web", func(d *appsv1.Deployment) {
				d.Generation, d.Status.ObservedGeneration = test.generation, test.observed
				if test.annotated {
					d.Spec.Template.Annotations = map[string]string{RestartedAt: "now"}
				}
			})
			web := b.Mesh().Workload(api.Object{Kind: "Deployment", Namespace: "shop", Name: "web"})
			move := step.Move{Method: step.ByRestart, Revision: meshtest.New, Generation: restartGeneration}
			if got := Blocked(web, move) != nil; got != test.undone {
				t.Errorf("reverted = %t, want %t", got, test.undone)
			}
		})
	}
}

func TestAMoveIsHeldToItsBaseline(t *testing.T) {
	partly, stuck := step.Baseline{Unhealthy: true, Ready: 2}, step.Baseline{Unhealthy: true, Ready: 2, Stuck: true}
	for _, c := range []struct {
		name, pods string
		was        step.Baseline
		// want is Done for a move that has arrived, and else what becomes of it if it gets no further.
		want step.Status
	}{
		{"all ready", "NNN", step.Baseline{}, step.Done},
		{"one short", "NNn", step.Baseline{}, step.Unready},
		{"an old pod stays", "NNNO", step.Baseline{}, step.Unready},
		{"as ready as before", "NNn", partly, step.Done},
		{"less ready than before", "Nnn", partly, step.Unready},
		{"its own bad pod holds the rollout up", "NOo", partly, step.Left},
		{"no new pod is ready", "nOO", partly, step.Unready},
		{"no new pod was ready before either", "nOO", stuck, step.Left},
		{"stuck, and now worse", "nnO", stuck, step.Unready},
	} {
		w, move := workloadOf(c.pods), step.Move{Revision: "new", Baseline: c.was}
		got := step.Done
		if !Arrived(w, move) {
			got = Stalled(w, move, "nothing has changed").Status
		}
		if got != c.want {
			t.Errorf("%s: status %d, want %d", c.name, got, c.want)
		}
	}
}
