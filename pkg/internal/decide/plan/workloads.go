package plan

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/helm"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// destination says where workloads are taken, and by what means.
type destination struct {
	revision string
	// useTempTag lets a pod template be pointed at the plugin's own tag.
	useTempTag bool
	evict      bool
	// keepPods leaves running pods alone, unless their own labels must change.
	keepPods bool
	// beforeTagMove means that tags have yet to move, so a workload that cannot move now is looked at again.
	beforeTagMove bool
}

// concerns reports whether an injected workload has, or would get, a proxy of either revision.
func (p *planner) concerns(w *mesh.Workload) bool {
	return w.Injected() && (p.involves(w.Injection.Revision) || w.Runs(p.from) || w.Runs(p.to))
}

// moveInjected decides the outcome of a workload that takes its proxy from an injector.
func (p *planner) moveInjected(stage *step.Stage, w *mesh.Workload, h destination) {
	if p.decided[w.Ref] || p.Mesh.Terminating(w.Ref.Namespace) {
		return
	}
	stale := w.Runs(p.other(h.revision)) && !h.keepPods
	method, obstacle := p.method(w, h)
	a, ownLabels := p.templateSite(w)
	if ownLabels && evictionIsFutile(w, a, h) {
		method, obstacle = step.ByItself, w.RestartObstacle()
		obstacle.Reason += ", and a replaced pod would come back with its old revision label"
		obstacle.Fix = "let its controller roll out the current template"
	}
	if stale && obstacle != nil {
		p.leave(w.Ref, obstacle.Reason, obstacle.Fix)
	}
	var edit *step.Edit
	var relabelled string
	// A template with an obstacle is still relabelled, so that the pods which a person replaces land right.
	if ownLabels && w.FrozenTemplate() == "" && p.pinnedImageObstacle(w, h) == nil {
		edit, relabelled = p.pointAt(a, h.revision, h.useTempTag)
	}
	if gets := p.routing.Inject(w.Ref.Namespace, p.template(w)).Revision; gets != h.revision {
		if !h.beforeTagMove && (stale || ownLabels && gets == p.other(h.revision)) {
			p.leaveMisrouted(w, gets, h.revision, ownLabels)
		}
		return
	}
	if h.beforeTagMove && ownLabels && !stale && edit == nil && !a.now().Equal(p.finalLabels(a, h.revision)) {
		return // It gets its own label back once its tag has moved.
	}
	idle := w.Replicas == 0 && !stale
	if idle && p.awaitsGate(w, h.revision) {
		p.leave(w.Ref, "its wave failed a gate, and it now has no pod to judge",
			"scale it up and run the command again, or take it back with rollback --namespaces "+w.Ref.Namespace)
	}
	p.decided[w.Ref] = true
	var chart *step.Helm
	// While it follows a tag of the plugin's, a release would put its own label back.
	if w.IsGateway() && (!h.keepPods || edit != nil) && (!ownLabels || a.now().Equal(p.finalLabels(a, h.revision))) {
		chart = p.chartMove(w, h.revision)
	}
	switch {
	case chart != nil && obstacle == nil:
		move := step.Move{
			Revision: h.revision, Method: method, Helm: chart, Edit: edit, DryRun: w.Sample(p.template(w)),
		}
		p.move(stage, w, move, helm.Describe(chart, p.Record.To))
	case edit != nil && (idle || obstacle != nil && method != step.ByEviction):
		stage.Add("label", w.Ref, "pod template: "+relabelled, *edit)
	case edit != nil:
		if method == step.ByRestart {
			method = step.ByItself
		}
		p.move(stage, w, step.Move{
			Revision: h.revision, Method: method, Rolls: true, Edit: edit, DryRun: w.Sample(p.template(w)),
		}, "pod template: "+relabelled)
	case stale && obstacle == nil:
		p.move(stage, w, step.Move{Revision: h.revision, Method: method, DryRun: w.Sample(p.template(w))},
			"to get a proxy of "+h.revision)
	case !idle && p.awaitsGate(w, h.revision):
		p.move(stage, w, step.Move{Revision: h.revision}, "it had begun to move to "+h.revision)
	case idle && w.Injection.Revision != h.revision:
		p.noteIdle(w, h.revision)
	}
}

// method says how a workload's pods can be replaced, or what prevents it.
func (p *planner) method(w *mesh.Workload, h destination) (step.Method, *mesh.Obstacle) {
	if obstacle := p.pinnedImageObstacle(w, h); obstacle != nil {
		return step.ByItself, obstacle
	}
	obstacle := p.restartObstacle(w, h.revision)
	switch {
	case obstacle == nil:
		return step.ByRestart, nil
	case !obstacle.Evictable:
		return step.ByItself, obstacle
	case h.evict || slices.Contains(p.Record.Evicted, w.Ref):
		return step.ByEviction, nil
	}
	return step.ByItself, &mesh.Obstacle{Reason: obstacle.Reason, Fix: obstacle.Fix + "; or pass --evict"}
}

// restartObstacle leaves out a StatefulSet's unready pods on the way back, where they are deleted.
func (p *planner) restartObstacle(w *mesh.Workload, revision string) *mesh.Obstacle {
	if obstacle := w.RestartObstacle(); obstacle != nil || revision != p.to {
		return obstacle
	}
	return w.OrderObstacle(p.from)
}

// evictionIsFutile reports whether a pod's successor would be made from labels that do not lead to the revision.
func evictionIsFutile(w *mesh.Workload, a labelSite, h destination) bool {
	return w.HoldsTemplate() && slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		route := a.resolve(revisionLabelOf(pod.Labels))
		tagWillMove := h.beforeTagMove && route.tag != ""
		return mesh.RevisionOf(pod) != h.revision && route.revision != h.revision && !tagWillMove
	})
}

func (p *planner) pinnedImageObstacle(w *mesh.Workload, h destination) *mesh.Obstacle {
	image := w.PinnedImage()
	if image == "" || h.revision != p.to || release.OfImage(image).Compare(p.Mesh.Revision(p.to).Version) == 0 {
		return nil
	}
	return &mesh.Obstacle{
		Reason: "its template pins the proxy image " + image + ", so a restart would keep that proxy",
		Fix:    "remove the pin, or change it to the new version",
	}
}

func (p *planner) leaveMisrouted(w *mesh.Workload, gets, wanted string, ownLabels bool) {
	switch frozen := w.FrozenTemplate(); {
	case gets == "":
		p.leave(w.Ref, "it has a proxy, but nothing would inject its new pods",
			"label its namespace or pod template for injection, or inject it again by hand")
	case len(p.plan.Proposed) > 0 && (!ownLabels || frozen == ""):
		// It may only be waiting for Git, which the next run will tell.
	case ownLabels && frozen != "":
		p.leave(w.Ref, fmt.Sprintf("its pod labels choose %s, and %s", gets, frozen),
			fmt.Sprintf("recreate it with %s=%s", mesh.RevisionLabel, wanted))
	default:
		p.leave(w.Ref, "its new pods would get a proxy of "+gets,
			"point its namespace, its tag or its pod template at "+wanted)
	}
}

func (p *planner) noteIdle(w *mesh.Workload, revision string) {
	if _, cron := w.Object.(*batchv1.CronJob); cron {
		p.note("%s gets %s at its next run.", w.Ref, revision)
	} else {
		p.note("%s has no pods, and gets %s when it is scaled up.", w.Ref, revision)
	}
}

// awaitsGate reports whether a workload has reached the new revision without being judged.
func (p *planner) awaitsGate(w *mesh.Workload, revision string) bool {
	return revision == p.to && !w.Runs(p.from) && p.Record.Owes(w) != nil
}

// member returns a workload with its baseline, which is taken now unless it has begun to move.
func (p *planner) member(w *mesh.Workload) step.Member {
	if earlier := p.Record.Owes(w); earlier != nil {
		return *earlier
	}
	return step.Member{Object: w.Ref, Baseline: step.BaselineOf(w)}
}

// aim completes a move from how its workload is now.
func (p *planner) aim(move *step.Move, w *mesh.Workload, back bool) {
	move.Ref, move.Replicas, move.Baseline = workloadRef(w), w.Replicas, p.member(w).Baseline
	if w.Object != nil {
		move.Generation, move.ByFlux = w.Object.GetGeneration(), mesh.AppliedByFlux(w.Object)
	}
	if back {
		// On the way back, being unready may be the upgrade's doing.
		unhealthy := slices.Contains(p.Record.Unhealthy, w.Ref)
		move.Baseline = step.Baseline{Unhealthy: unhealthy, Stuck: unhealthy}
	}
	switch {
	case move.DryRun == nil:
	case w.FreesPlace(), move.Method == step.ByEviction, back && (move.Edit != nil || move.Helm != nil):
		move.WithoutQuota = new(move.Method)
	case back:
		move.WithoutQuota = new(step.ByEviction)
	}
}

// move adds a step that ends with the workload on a revision, and makes it a member of the stage's wave.
func (p *planner) move(stage *step.Stage, w *mesh.Workload, move step.Move, description string) *step.Step {
	back := move.Revision != p.to && p.back && stage != p.prepare
	if p.aim(&move, w, back); back {
		move.Unblock = step.StuckPods(w, p.to)
	}
	if move.WithoutQuota != nil && *move.WithoutQuota != move.Method {
		p.note("Where a quota leaves no room for one more pod, a workload's pods are evicted one at a time instead, " +
			"within their disruption budget.")
	}
	if stage.Wave != nil {
		stage.Wave.Members = append(stage.Wave.Members, p.member(w))
	}
	verb := "restart"
	switch {
	case move.Helm != nil:
		verb = "helm"
	case move.Method == step.ByEviction:
		verb = "evict"
	case move.Method == step.ByItself && move.Edit == nil:
		verb = "wait"
	}
	added := stage.Add(verb, w.Ref, description, move)
	switch downtime := w.Downtime(move.Method == step.ByEviction); {
	case len(move.Unblock) > 0:
		added.Warning = "its unready pods are deleted, or the StatefulSet would wait for them forever"
		for _, pod := range move.Unblock {
			added.Objects = append(added.Objects, pod.Object)
		}
	case move.Baseline.Unhealthy:
		added.Warning = "already unhealthy, so it is held to the ready pods that it had"
	case downtime != "" && verb != "wait":
		added.Warning = "downtime: " + downtime
	}
	return added
}
