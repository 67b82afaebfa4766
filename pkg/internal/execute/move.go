package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	restartedAt = "kubectl.kubernetes.io/restartedAt"
	// unhealthyGrace is how long a workload that was already unhealthy gets, as it may never be ready.
	unhealthyGrace = 30 * time.Second
	// rollGrace is how long istiod gets to begin rolling a gateway that stays on its revision.
	rollGrace = 10 * time.Second
)

// shortfall is the error of a workload that did not reach its revision.
type shortfall struct {
	reason, fix string
	// unready is set where its pods were replaced but did not become ready, which fails the wave.
	unready bool
	// of names the unready workload, as its error also ends the moves beside it.
	of api.Object
}

func (s *shortfall) Error() string { return s.reason }

// moveAll moves workloads side by side. After a failure it starts no more of them.
func (r *run) moveAll(ctx context.Context, stage *plan.Stage, steps []plan.Step) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(r.MaxConcurrent)
	var done atomic.Int64
	// unready holds, for each step, why its workload was not ready when it gave up or was stopped.
	unready := make([]*api.Problem, len(steps))
	for i, step := range steps {
		group.Go(func() error {
			if groupCtx.Err() != nil {
				return context.Cause(groupCtx)
			}
			move, _ := step.Do.(plan.Move)
			r.Report(progress.Event{Kind: progress.Started, Object: move.Object, Message: step.Action + ": " + step.Description,
				Total: move.Replicas, Until: time.Now().Add(r.Timeout)})
			if err := r.settle(move, r.move(groupCtx, move)); err != nil {
				unready[i] = r.evidence(move, err)
				return err
			}
			if len(steps) > 1 {
				r.Report(progress.Event{Kind: progress.Count, Message: "workloads", Done: int(done.Add(1)), Total: len(steps)})
			}
			return nil
		})
	}
	err := group.Wait()
	if short := (*shortfall)(nil); !errors.As(err, &short) {
		return err
	}
	var problems []api.Problem
	for _, problem := range unready {
		if problem != nil {
			problems = append(problems, *problem)
		}
	}
	if stage.Wave == nil {
		return &Stop{api.OutcomeNeedsPerson, "A gateway did not become ready again on its own revision.", problems}
	}
	return r.judge(stage, []api.GateCheck{{Gate: gate.GateReady, Result: api.GateFailed, Summary: "pods did not become ready in time", Problems: problems}})
}

// evidence describes a move that ran out of time, or that was still waiting when another did. It is nil for any other.
func (r *run) evidence(move plan.Move, err error) *api.Problem {
	problem := &api.Problem{Object: move.Object, Fix: lookAtPods(move)}
	var short *shortfall
	switch w := r.watcher.Workload(move.Object); {
	case errors.As(err, &short) && short.of == move.Object:
		problem.Reason = short.reason
	case w == nil || move.Unhealthy || w.Progress(move.Revision).Moved():
		return nil
	default:
		problem.Reason = "when the wave was stopped, " + gate.Unreadiness(w, move.Revision)
	}
	return problem
}

func lookAtPods(move plan.Move) string {
	return "look at its pods: kubectl describe pods -n " + move.Namespace
}

// settle turns the end of one move into progress, a skipped workload or the end of the run.
func (r *run) settle(move plan.Move, err error) error {
	var short *shortfall
	var drift *plan.DriftError
	switch {
	case err == nil:
		place := cmp.Or(move.Revision, "every node")
		event := progress.Event{Kind: progress.Finished, Object: move.Object, Message: "ready on " + place, Unjudged: move.Unhealthy}
		if move.Unhealthy {
			event.Message = "started on " + place + "; it was unhealthy before, so no gate judges it"
		}
		r.Report(event)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.moved = append(r.moved, move)
		return nil
	case errors.As(err, &short) && short.unready && short.of != move.Object:
		return err // Another workload's failure has stopped this one.
	case errors.As(err, &drift):
		short = &shortfall{reason: drift.Error(), fix: "decide which is right, then run the command again"}
	case !errors.As(err, &short):
		return fmt.Errorf("moving %s: %w", move.Object, err)
	}
	if !short.unready || r.back || move.Unhealthy {
		r.skip(api.Problem{Object: move.Object, Reason: short.reason, Fix: short.fix})
		return nil
	}
	return short
}

func (r *run) move(ctx context.Context, move plan.Move) error {
	if move.Rehearsal != nil {
		if err := r.rehearse(ctx, move); err != nil {
			return err
		}
	}
	if move.Helm != nil {
		if err := r.moveByHelm(ctx, &move); err != nil {
			return err
		}
	}
	if move.Edit != nil {
		if err := r.edit(ctx, *move.Edit); err != nil {
			return err
		}
	}
	var err error
	switch move.Method {
	case plan.ByRestart:
		move.Generation, err = r.restart(ctx, move)
	case plan.ByEviction:
		err = r.evictAll(ctx, move)
	case plan.ByItself:
		move.Generation, err = r.awaitRollStart(ctx, move)
	}
	if err != nil {
		return err
	}
	if err := r.unblock(ctx, move); err != nil {
		return err
	}
	return r.awaitMoved(ctx, move)
}

// moveByHelm leaves the move with a restart to make only if the chart did not change the pods itself.
func (r *run) moveByHelm(ctx context.Context, move *plan.Move) error {
	before, err := r.Cluster.Get(ctx, move.Target)
	if err != nil {
		return err
	}
	if err := r.Helm(ctx, *move.Helm); err != nil {
		return err
	}
	after, err := r.Cluster.Get(ctx, move.Target)
	if err != nil {
		return err
	}
	template := func(o *unstructured.Unstructured) plan.Value {
		content, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template")
		return plan.ValueOf(content)
	}
	if move.Generation = after.GetGeneration(); move.Method == plan.ByRestart && template(before) != template(after) {
		move.Method = plan.ByItself
	}
	return nil
}

// restart returns the generation that holds the restart.
func (r *run) restart(ctx context.Context, move plan.Move) (generation int64, err error) {
	w := r.watcher.Workload(move.Object)
	if w == nil || w.RollingTo(move.Revision) || w.Object != nil && w.Progress(move.Revision).Moved() {
		return move.Generation, nil
	}
	now := time.Now().UTC().Format(time.RFC3339Nano)
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, restartedAt, now)
	if move.Kind == snapshot.Rollouts.Kind {
		// A change to a Rollout's template would start a release of the application.
		// Argo replaces the pods made before restartAt, which has whole seconds, so it is rounded up.
		patch = fmt.Appendf(nil, `{"spec":{"restartAt":%q}}`, time.Now().UTC().Add(time.Second).Format(time.RFC3339))
	}
	manager := kube.FieldManager
	if move.ByFlux {
		manager = kube.FluxFieldManager
	}
	err = Write(ctx, func(ctx context.Context) error {
		patched, err := r.Cluster.Patch(ctx, move.Target, patch, manager)
		if err == nil {
			generation = patched.GetGeneration()
		}
		return err
	})
	return generation, err
}

// awaitRollStart keeps a workload that rolls within one revision from passing as moved before it has begun.
func (r *run) awaitRollStart(ctx context.Context, move plan.Move) (generation int64, err error) {
	if !move.Rolls {
		return move.Generation, nil
	}
	_, err = r.until(ctx, rollGrace, move, func(w *mesh.Workload) bool {
		if w.Object != nil {
			generation = w.Object.GetGeneration()
		}
		return generation > move.Generation
	})
	return generation, err
}

// unblock waits for the controller to see the new template, so that it replaces the pods from that.
func (r *run) unblock(ctx context.Context, move plan.Move) error {
	if len(move.Unblock) == 0 {
		return nil
	}
	if _, err := r.until(ctx, r.Timeout, move, func(w *mesh.Workload) bool { return current(w, move) }); err != nil {
		return err
	}
	for _, pod := range move.Unblock {
		if err := r.delete(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

func current(w *mesh.Workload, move plan.Move) bool {
	return w.Object == nil || w.Object.GetGeneration() >= move.Generation && w.Rollout().Observed
}

// revertedSince reports whether a later write has taken the restart out of the template, and the rollout has come to rest with old pods.
func revertedSince(w *mesh.Workload, move plan.Move) bool {
	rollout := w.Rollout()
	return move.Method == plan.ByRestart && w.Object != nil && w.Object.GetGeneration() > move.Generation &&
		w.Template.Annotations[restartedAt] == "" && rollout.Observed && !rollout.Replacing && w.Progress(move.Revision).Stale > 0
}

func (r *run) awaitMoved(ctx context.Context, move plan.Move) error {
	timeout := r.Timeout
	if move.Unhealthy {
		timeout = min(timeout, unhealthyGrace)
	}
	var last *mesh.Workload
	var shown mesh.Progress
	var undone bool
	moved, err := r.until(ctx, timeout, move, func(w *mesh.Workload) bool {
		last = w
		pods := w.Progress(move.Revision)
		if pods.Ready != shown.Ready && !pods.Moved() {
			r.Report(progress.Event{Kind: progress.Count, Object: move.Object, Message: "pods ready on " + move.Revision, Done: pods.Ready, Total: pods.Wanted})
		}
		shown = pods
		if undone = revertedSince(w, move); undone {
			return true
		}
		if move.Unhealthy {
			return pods.Stale == 0 && pods.Started >= pods.Wanted
		}
		return current(w, move) && pods.Moved() && (move.Method == plan.ByEviction || !w.Rollout().Replacing)
	})
	switch {
	case undone:
		return &shortfall{reason: "something put its pod template back before its pods were replaced",
			fix: "have its controller ignore the annotation " + restartedAt + ", or restart it through that controller"}
	case err != nil || moved:
		return err
	case move.Unhealthy:
		return &shortfall{reason: fmt.Sprintf("it was unhealthy before the upgrade, and %d of its pods are not on %s yet", shown.Stale, move.Revision),
			fix: "repair it; its rollout then finishes by itself"}
	}
	return &shortfall{
		reason:  fmt.Sprintf("after %s, %s", timeout, gate.Unreadiness(last, move.Revision)),
		fix:     lookAtPods(move),
		unready: true, of: move.Object,
	}
}

// until waits for a workload to meet a condition, and returns false if the time runs out.
// One that has been deleted meets every condition.
func (r *run) until(ctx context.Context, timeout time.Duration, move plan.Move, met func(*mesh.Workload) bool) (bool, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := r.watcher.Until(limited, func() (bool, error) {
		w := r.watcher.Workload(move.Object)
		if w != nil && w.Object == nil {
			w.Replicas = move.Replicas
		}
		return w == nil || met(w), nil
	})
	switch {
	case ctx.Err() != nil:
		return false, context.Cause(ctx)
	case err != nil && limited.Err() != nil:
		return false, nil
	}
	return err == nil, err
}

// awaitDepartures lets the replaced pods end, so that the next command does not find them in its way.
func (r *run) awaitDepartures(ctx context.Context) error {
	deadline := time.Now().Add(r.Timeout)
	for _, move := range slices.Backward(r.moved) {
		if _, err := r.until(ctx, time.Until(deadline), move, func(w *mesh.Workload) bool { return w.Progress(move.Revision).Leaving == 0 }); err != nil {
			return err
		}
	}
	return nil
}
