package health

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestRevertedSince(t *testing.T) {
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
					d.Spec.Template.Annotations = map[string]string{restartedAt: "now"}
				}
			})
			workloads := b.Mesh().Workloads
			web := workloads[slices.IndexFunc(workloads, func(w *mesh.Workload) bool { return w.Ref.Name == "web" })]
			if got := revertedSince(web, plan.Move{Method: plan.ByRestart, Revision: meshtest.New, Generation: restartGeneration}); got != test.undone {
				t.Errorf("reverted = %t, want %t", got, test.undone)
			}
		})
	}
}
