package kubesim

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Patience is the number of ticks that a wait goes on without progress.
const Patience = 10

func (c *Cluster) move(move step.Move) step.Result {
	if c.Workload(move.Object) == nil {
		return resultOf(errGone)
	}
	if move.DryRun != nil {
		probe := step.Probe{
			Workload: move.Object, Namespace: move.Namespace, Template: move.DryRun, Revision: move.Revision,
		}
		switch refusal := c.dryRun(probe); {
		case refusal == nil:
		case refusal.Cause == step.ByQuota && move.WithoutQuota != nil:
			move.Method = *move.WithoutQuota
		default:
			return step.NotRestarted(*refusal)
		}
	}
	if err := c.begin(&move); err != nil {
		return resultOf(err)
	}
	return c.await(move)
}

// begin makes the writes after which the controller replaces the pods.
func (c *Cluster) begin(move *step.Move) error {
	if move.Helm != nil {
		before := c.rolloutOf(c.Workload(move.Object)).hash
		if err := c.helm(*move.Helm); err != nil {
			return err
		}
		if w := c.Workload(move.Object); w != nil && move.Method == step.ByRestart && c.rolloutOf(w).hash != before {
			move.Method = step.ByItself
		}
	}
	if move.Edit != nil {
		if err := c.edit(*move.Edit); err != nil {
			return err
		}
	}
	c.Tick()
	w := c.Workload(move.Object)
	if w == nil {
		return errGone
	}
	if move.Method == step.ByRestart && !w.RollingTo(move.Revision) && !w.Progress(move.Revision).Moved() {
		restarted := step.Convert(w.Object, snapshot.Lookup(move.Group, move.Kind).New())
		template := mesh.NewWorkload(restarted).Template
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, health.RestartedAt, fmt.Sprint(c.clock))
		move.Generation = w.Object.GetGeneration() + 1
		if err := c.write("patch", move.Ref, restarted); err != nil {
			return err
		}
	}
	return c.deleteAll(move.Unblock...)
}

func (c *Cluster) await(move step.Move) step.Result {
	var last mesh.Progress
	for idle := 0; ; idle++ {
		c.Tick()
		w := c.Workload(move.Object)
		if w == nil {
			return resultOf(errGone)
		}
		if pods := w.Progress(move.Revision); pods != last {
			last, idle = pods, 0
		}
		switch obstacle := health.Blocked(w, move); {
		case health.Arrived(w, move):
			return resultOf(nil)
		case obstacle != nil:
			return step.Ended(step.Left, move.Object, obstacle.Reason, obstacle.Fix)
		case w.GaveUp() != nil && move.Method != step.ByEviction:
			return health.Stalled(w, move, "its controller has given up")
		case idle >= Patience:
			return health.Stalled(w, move, "it makes no progress")
		case move.Method == step.ByEviction:
			if err := c.evictOne(w, move); err != nil {
				return resultOf(err)
			}
		}
	}
}

// evictOne waits until the last pod's successor is ready.
func (c *Cluster) evictOne(w *mesh.Workload, move step.Move) error {
	pods := w.Progress(move.Revision)
	if pods.Ready < move.Baseline.Needs(pods.Started) || pods.Started+pods.Stale < pods.Wanted {
		return nil
	}
	for _, pod := range staying(w.Pods) {
		if mesh.RevisionOf(pod) != move.Revision {
			eviction := Write{Ref: step.RefIn(snapshot.Pods.Resource, pod), Verb: "evict", Before: pod}
			return c.request(eviction, func() { c.endPod(pod) })
		}
	}
	return nil
}
