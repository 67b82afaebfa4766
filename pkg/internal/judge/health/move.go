package health

import (
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// RestartedAt is the annotation with which kubectl rollout restart changes a pod template.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// Observed reports whether the controller has seen the move's write.
func Observed(w *mesh.Workload, move step.Move) bool {
	return w.Object == nil || w.Object.GetGeneration() >= move.Generation && w.Rollout().Observed
}

// Arrived reports whether all of a workload's pods are on the move's revision, with as many ready as its baseline had.
func Arrived(w *mesh.Workload, move step.Move) bool {
	pods := w.Progress(move.Revision)
	return Observed(w, move) && pods.Stale == 0 && pods.Started >= pods.Wanted &&
		pods.Ready >= move.Baseline.Needs(pods.Wanted) && (move.Method == step.ByEviction || !w.Rollout().Replacing)
}

// Blocked says what, having come up since the move began, keeps its pods from being replaced.
// It is nil if nothing does.
func Blocked(w *mesh.Workload, move step.Move) *mesh.Obstacle {
	if move.Method == step.ByEviction || w.Object == nil || w.Progress(move.Revision).Stale == 0 {
		return nil
	}
	rollout := w.Rollout()
	if move.Method == step.ByRestart && w.Object.GetGeneration() > move.Generation &&
		w.Template.Annotations[RestartedAt] == "" && rollout.Observed && !rollout.Replacing {
		return &mesh.Obstacle{
			Reason: "something put its pod template back before its pods were replaced",
			Fix: "have its controller ignore the annotation " + RestartedAt +
				", or restart it through that controller",
		}
	}
	return w.RestartObstacle()
}

// Stalled judges a move that has stopped making progress, for the reason given. That is the workload's own trouble
// only if it was unhealthy before, is no worse now, and says nothing against the new pods.
func Stalled(w *mesh.Workload, move step.Move, why string) step.Result {
	was, pods := move.Baseline, w.Progress(move.Revision)
	if was.Unhealthy && w.ReadyPods() >= was.Needs(pods.Wanted) && (was.Stuck || pods.Ready > 0) {
		reason := fmt.Sprintf("it was unhealthy before the upgrade, and %d of its pods are not on %s yet",
			max(pods.Stale, pods.Wanted-pods.Started), move.Revision)
		return step.Ended(step.Left, move.Object, reason, "repair it; its rollout then finishes by itself")
	}
	return step.Ended(step.Unready, move.Object, why+", and "+unreadiness(w, move.Revision), lookAtPods(move.Object))
}
