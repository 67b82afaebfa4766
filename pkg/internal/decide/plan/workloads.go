package plan

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// heading says where workloads are taken, and by what means.
type heading struct {
	revision string
	// borrow lets a pod template be pointed at the plugin's own tag.
	borrow bool
	evict  bool
	// provisional means that tags have yet to move, so a workload that cannot move now is looked at again.
	provisional bool
}

// concerns reports whether an injected workload has, or would get, a proxy of either revision.
func (p *planner) concerns(w *mesh.Workload) bool {
	return w.Injected() && (p.involves(w.Injection.Revision) || w.Runs(p.from) || w.Runs(p.to))
}

// moveInjected decides the outcome of a workload that takes its proxy from an injector.
func (p *planner) moveInjected(stage *Stage, w *mesh.Workload, h heading) {
	if p.settled[w.Ref] {
		return
	}
	stale := w.Runs(p.other(h.revision))
	method, obstacle := p.method(w, h)
	a, ownLabels := p.templateAnchor(w)
	if ownLabels && evictionIsFutile(w, a, h) {
		method, obstacle = ByItself, w.RestartObstacle()
		obstacle.Reason += ", and a replaced pod would come back with its old revision label"
		obstacle.Fix = "let its controller roll out the current template"
	}
	if stale && obstacle != nil {
		p.leave(w.Ref, obstacle.Reason, obstacle.Fix)
	}
	var edit *Edit
	var relabelled string
	// A template with an obstacle is still steered, so that the pods which a person replaces land right.
	if ownLabels && frozenTemplate(w) == "" && p.pinnedImageObstacle(w, h) == nil {
		edit, relabelled = p.steer(a, h.revision, h.borrow)
	}
	if gets := p.routing.Inject(w.Ref.Namespace, p.template(w)).Revision; gets != h.revision {
		if !h.provisional && (stale || ownLabels && gets == p.other(h.revision)) {
			p.leaveMisrouted(w, gets, h.revision, ownLabels)
		}
		return
	}
	if h.provisional && ownLabels && !stale && edit == nil && !a.now().Equal(p.home(a, h.revision)) {
		return // It gets its own label back once its tag has moved.
	}
	p.settled[w.Ref] = true
	idle := w.Replicas == 0 && !stale
	var chart *Helm
	// While it borrows a tag of the plugin's, a release would put its own label back.
	if w.IsGateway() && (!ownLabels || a.now().Equal(p.home(a, h.revision))) {
		chart = p.chartMove(w, h.revision)
	}
	switch {
	case chart != nil && obstacle == nil:
		move := Move{Revision: h.revision, Method: method, Helm: chart, Edit: edit, Rehearsal: w.Sample(p.template(w))}
		p.move(stage, w, move, chart.describe(p.Record.To))
	case edit != nil && (idle || obstacle != nil && method != ByEviction):
		stage.add("label", w.Ref, "pod template: "+relabelled, *edit)
	case edit != nil:
		if method == ByRestart {
			method = ByItself
		}
		p.move(stage, w, Move{Revision: h.revision, Method: method, Rolls: true, Edit: edit, Rehearsal: w.Sample(p.template(w))}, "pod template: "+relabelled)
	case stale && obstacle == nil:
		p.move(stage, w, Move{Revision: h.revision, Method: method, Rehearsal: w.Sample(p.template(w))}, "to get a proxy of "+h.revision)
	case p.awaitsGate(w, h.revision):
		p.move(stage, w, Move{Revision: h.revision}, "it had begun to move to "+h.revision)
	case idle && w.Injection.Revision != h.revision:
		p.noteIdle(w, h.revision)
	}
}

// method says how a workload's pods can be replaced, or what prevents it.
func (p *planner) method(w *mesh.Workload, h heading) (Method, *mesh.Obstacle) {
	if obstacle := p.pinnedImageObstacle(w, h); obstacle != nil {
		return ByItself, obstacle
	}
	obstacle := w.RestartObstacle()
	switch {
	case obstacle == nil:
		return ByRestart, nil
	case !obstacle.Evictable:
		return ByItself, obstacle
	case h.evict || slices.Contains(p.Record.Evicted, w.Ref):
		return ByEviction, nil
	}
	return ByItself, &mesh.Obstacle{Reason: obstacle.Reason, Fix: obstacle.Fix + "; or pass --evict"}
}

// evictionIsFutile reports whether a pod's successor would be made from labels that do not lead to the revision.
func evictionIsFutile(w *mesh.Workload, a anchor, h heading) bool {
	return w.HoldsTemplate() && slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		route := a.resolve(revisionLabelOf(pod.Labels))
		tagWillMove := h.provisional && route.tag != ""
		return mesh.RevisionOf(pod) != h.revision && route.revision != h.revision && !tagWillMove
	})
}

func (p *planner) pinnedImageObstacle(w *mesh.Workload, h heading) *mesh.Obstacle {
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
	switch frozen := frozenTemplate(w); {
	case gets == "":
		p.leave(w.Ref, "it has a proxy, but nothing would inject its new pods",
			"label its namespace or pod template for injection, or inject it again by hand")
	case ownLabels && frozen != "":
		p.leave(w.Ref, fmt.Sprintf("its pod labels choose %s, and %s", gets, frozen), fmt.Sprintf("recreate it with %s=%s", mesh.RevisionLabel, wanted))
	default:
		p.leave(w.Ref, "its new pods would get a proxy of "+gets, "point its namespace, its tag or its pod template at "+wanted)
	}
}

func (p *planner) noteIdle(w *mesh.Workload, revision string) {
	if _, cron := w.Object.(*batchv1.CronJob); cron {
		p.note("%s gets %s at its next run.", w.Ref, revision)
	} else {
		p.note("%s has no pods, and gets %s when it is scaled up.", w.Ref, revision)
	}
}

// openMember returns the workload's entry in a wave that was cut short, or nil.
func (p *planner) openMember(w *mesh.Workload) *Member {
	if p.Record.Wave != nil {
		if i := slices.IndexFunc(p.Record.Wave.Members, func(m Member) bool { return m.Object == w.Ref }); i >= 0 {
			return &p.Record.Wave.Members[i]
		}
	}
	return nil
}

// awaitsGate reports whether a workload reached the new revision in a wave that was never judged.
func (p *planner) awaitsGate(w *mesh.Workload, revision string) bool {
	return revision == p.to && w.Replicas > 0 && p.openMember(w) != nil && !w.Runs(p.from)
}

// move adds a step that ends with the workload on a revision, and makes it a member of the stage's wave.
func (p *planner) move(stage *Stage, w *mesh.Workload, move Move, description string) *Step {
	member := Member{Object: w.Ref, Unhealthy: w.ReadyPods() < w.Replicas}
	if move.Revision == p.from && stage != p.prepare {
		// On the way back, being unready may be the upgrade's doing.
		member.Unhealthy = slices.Contains(p.Record.Unhealthy, w.Ref)
		move.Unblock = stuckPods(w, p.to)
	} else if open := p.openMember(w); open != nil {
		member = *open
	}
	move.Target, move.Replicas, move.Unhealthy = workloadTarget(w), w.Replicas, member.Unhealthy
	if w.Object != nil {
		move.Generation, move.ByFlux = w.Object.GetGeneration(), mesh.AppliedByFlux(w.Object)
	}
	if stage.Wave != nil {
		stage.Wave.Members = append(stage.Wave.Members, member)
	}
	verb := "restart"
	switch {
	case move.Helm != nil:
		verb = "helm"
	case move.Method == ByEviction:
		verb = "evict"
	case move.Method == ByItself && move.Edit == nil:
		verb = "wait"
	}
	step := stage.add(verb, w.Ref, description, move)
	switch downtime := w.Downtime(move.Method == ByEviction); {
	case len(move.Unblock) > 0:
		step.Warning = "its unready pods are deleted, or the StatefulSet would wait for them forever"
		for _, pod := range move.Unblock {
			step.Objects = append(step.Objects, pod.Object)
		}
	case member.Unhealthy:
		step.Warning = "already unhealthy, which will not count against the upgrade"
	case downtime != "" && verb != "wait":
		step.Warning = "downtime: " + downtime
	}
	return step
}

func stuckPods(w *mesh.Workload, revision string) []Delete {
	if _, ordered := w.Object.(*appsv1.StatefulSet); !ordered {
		return nil
	}
	var stuck []Delete
	for _, pod := range w.Pods {
		if mesh.RevisionOf(pod) == revision && !mesh.Ready(pod) && pod.DeletionTimestamp == nil {
			stuck = append(stuck, Delete{Target: targetIn(snapshot.Pods.Resource, pod), UID: pod.UID})
		}
	}
	return stuck
}
