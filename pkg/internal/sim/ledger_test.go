package sim

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
)

// ledger checks the invariants of docs/architecture.md across commands. It keeps its own books, and believes neither
// the journal nor a report.
type ledger struct {
	// routes says where the next pod of each namespace, workload and Gateway goes.
	routes map[api.Object]string
	// The plugin has led or sent workloads to the new revision. Those that got there owe a verdict.
	sent, owing sets.Set[api.Object]
	// fewestReady is the worst that a look has found a workload in while it was not owing.
	fewestReady map[api.Object]int
	created     sets.Set[step.Ref]
	// waived holds the config and the workloads that a run with a waiver has shown.
	waivedConfig    sets.Set[types.UID]
	waivedWorkloads sets.Set[api.Object]
	everWaived      bool
}

func newLedger() ledger {
	return ledger{
		sent: sets.New[api.Object](), owing: sets.New[api.Object](), fewestReady: map[api.Object]int{},
		created: sets.New[step.Ref](), waivedConfig: sets.New[types.UID](), waivedWorkloads: sets.New[api.Object](),
	}
}

// runLedger is what is known of one command.
type runLedger struct {
	asked, looks, previews int
	plan                   *api.Plan
	shown, tried, written  sets.Set[api.Object]
	// pointed now lead to the new revision, moved were sent there, and passed have been through a gate.
	pointed, moved, passed sets.Set[api.Object]
	refusals               []step.Refusal
	unwaived               []types.UID
	// gate is the one whose verdict is to come, and lastWave the namespaces of the last that moved.
	gate     *watched
	lastWave sets.Set[string]
	// unseen is set if the world has changed since the last look, and disturbed if it has at all.
	unseen, disturbed, goingBack, saved bool
	// lacksTag is set if one could not be created, which labels then cannot name.
	lacksTag bool
}

type watched struct {
	members, worse []api.Object
	blind, cutOff  bool
}

func newRunLedger() runLedger {
	set := func() sets.Set[api.Object] { return sets.New[api.Object]() }
	return runLedger{shown: set(), tried: set(), written: set(), pointed: set(), moved: set(), passed: set()}
}

func (t *trial) route() map[api.Object]string {
	s, routes := t.Snapshot(), map[api.Object]string{}
	for _, r := range snapshot.MeshResources() {
		for _, object := range s.Objects(r) {
			if w := mesh.NewWorkload(object); w != nil {
				routes[w.Ref] = t.Injector(w.Ref.Namespace, w.Template.Labels)
			}
		}
	}
	for _, namespace := range snapshot.Namespaces.In(s) {
		routes[snapshot.Namespaces.Ref(namespace)] = t.Injector(namespace.Name, nil)
	}
	for _, gateway := range snapshot.KubeGateways.In(s) {
		routes[snapshot.KubeGateways.Ref(gateway)] = t.Owner(gateway)
		// Injected pods go where their Gateway does, also once a later istiod has taken them over.
		if t.old().Has(release.GatewayPodsInjected) {
			routes[deploymentOf(gateway)] = t.Owner(gateway)
		}
	}
	return routes
}

func (t *trial) runs(workload api.Object, revision string) bool {
	return slices.ContainsFunc(t.Pods(workload), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && mesh.RevisionOf(pod) == revision
	})
}

// users lists what runs a revision's proxy, or would.
func (t *trial) users(revision string) (users []api.Object) {
	for object, route := range t.routes {
		if route == revision || t.runs(object, revision) {
			users = append(users, object)
		}
	}
	return slices.SortedFunc(slices.Values(users), api.Object.Compare)
}

func (t *trial) sawPod(workload api.Object, revision string) {
	if revision == target && t.sent.Has(workload) && (t.runs(workload, t.From) || t.fewestReady[workload] > 0) {
		t.owing.Insert(workload)
	}
}

// owed forgets the workloads that are back or gone, and lists the rest.
func (t *trial) owed() (workloads []api.Object) {
	for workload := range t.owing {
		if t.runs(workload, target) {
			workloads = append(workloads, workload)
		} else if t.routes[workload] != target {
			t.owing.Delete(workload)
		}
	}
	return slices.SortedFunc(slices.Values(workloads), api.Object.Compare)
}

// forgetUnmarked lets the verdicts go with a lost journal if no object carries an undo, as nothing tells of them then.
func (t *trial) forgetUnmarked() {
	s := t.Snapshot()
	for _, r := range snapshot.MeshResources() {
		for _, object := range s.Objects(r) {
			if object.GetAnnotations()[step.UndoAnnotation] != "" {
				return
			}
		}
	}
	clear(t.owing)
}

func (a *attempt) sawLook() {
	a.owed()
	for _, w := range a.Workloads() {
		if fewest, known := a.fewestReady[w.Ref]; !known || !a.owing.Has(w.Ref) && w.ReadyPods() < fewest {
			a.fewestReady[w.Ref] = w.ReadyPods()
		}
	}
	if a.looks++; a.looks == 1 && slices.Contains(a.intent.Waivers, pinnedRule) {
		a.everWaived = true
		for _, config := range a.pinned() {
			a.waivedConfig.Insert(config.GetUID())
		}
	}
	a.unseen = false
}

func (a *attempt) sawPlan(report *api.RunReport) error {
	if a.goingBack = report.Kind == "RollbackReport"; a.plan == nil {
		a.plan = report.Plan
	}
	for _, stage := range report.Plan.Stages {
		for _, each := range stage.Steps {
			if a.shown.Insert(each.Objects...); each.Object != nil {
				a.shown.Insert(*each.Object)
			}
		}
	}
	return nil
}

func (a *attempt) sawLock() {
	for _, config := range a.pinned() {
		if !a.waivedConfig.Has(config.GetUID()) {
			a.unwaived = append(a.unwaived, config.GetUID())
		}
	}
}

func (a *attempt) sawSteps(steps []step.Step) {
	a.gate = nil
	for i, each := range steps {
		move, is := each.Do.(step.Move)
		if !is || move.Revision != target || a.goingBack || a.intent.Verb == phases.Finalize {
			continue
		}
		if i == 0 {
			a.lastWave = sets.New[string]()
		}
		if a.lastWave.Insert(move.Namespace); a.runs(move.Object, a.From) {
			a.sent.Insert(move.Object)
			a.exposes(move.Object)
		}
	}
}

// exposes checks that a workload may be led to the new revision.
func (a *attempt) exposes(workload api.Object) {
	if a.among != nil {
		a.among.exposes(a, workload)
	}
	property := "I7"
	if a.everWaived {
		property = "I10"
	}
	for _, config := range a.pinned() {
		a.require(!slices.Contains(a.unwaived, config.GetUID()), property, "%s moves despite %s", workload,
			config.GetName())
	}
	if trouble := a.Trouble(workload, target); !a.unseen && a.runs(workload, a.From) {
		a.require(!trouble.Risky, "I7", "%s moves despite its preview", workload)
		a.require(!trouble.Unpreviewable || a.waivedWorkloads.Has(workload), "I10", "%s moves without a preview",
			workload)
	}
}

func (a *attempt) sawResult(action step.Action, result step.Result) {
	if result.Status != step.Skipped {
		for _, write := range action.Writes() {
			a.tried.Insert(write.Object)
		}
	}
	switch action := action.(type) {
	case step.Preview:
		if a.previews++; a.previews == 1 && slices.Contains(a.intent.Waivers, proxydiff.UnknownPreviews) {
			a.waivedWorkloads.Insert(action.Workloads...)
		}
	case step.Create:
		a.lacksTag = a.lacksTag || result.Err != nil
	case step.Gate:
		a.gate = a.watch(action)
	case step.Move:
		a.sawMove(action, result)
	}
	if _, before := action.(step.Capture); !before && !a.goingBack {
		a.refusals = append(a.refusals, result.Refusals...)
	}
}

func (a *attempt) sawMove(move step.Move, result step.Result) {
	w, trouble := a.Workload(move.Object), a.Trouble(move.Object, move.Revision)
	if a.tried.Insert(move.Object); w == nil || a.goingBack || move.Revision != target {
		return
	}
	if result.Status == step.Done && a.owing.Has(w.Ref) {
		a.moved.Insert(w.Ref)
	}
	if trouble.Slow > 0 && a.Up(target) && a.Up(a.From) && !a.disturbed {
		a.require(result.Status != step.Unready, "I11", "%s was failed while it made progress", w.Ref)
	}
	if trouble.Unready == kubesim.All && a.fewestReady[w.Ref] > 0 && a.runs(w.Ref, target) && a.owing.Has(w.Ref) &&
		result.Err == nil && result.Status != step.Skipped && w.RestartObstacle() == nil && w.GaveUp() != nil {
		a.require(result.Status == step.Unready, "I11", "the controller of %s gave up, and its move did not", w.Ref)
	}
}

// watch judges a wave from the truth.
func (a *attempt) watch(gate step.Gate) *watched {
	seen := &watched{members: step.Objects(gate.Members), blind: a.Blind != "" && gate.Runs(a.Blind)}
	for _, member := range seen.members {
		w, was, is := a.Workload(member), a.Trouble(member, a.From), a.Trouble(member, target)
		if w == nil || !a.owing.Has(member) {
			continue
		}
		serves := len(w.Serving(target)) > 0
		seen.cutOff = seen.cutOff || serves && a.cutOff() && !slices.Contains(gate.Gates.Skip, step.GatePeers)
		if w.ReadyPods() < min(a.fewestReady[member], w.Replicas) ||
			serves && is.Failing != was.Failing && gate.Runs(step.GateTraffic) ||
			serves && is.RejectsConfig && !was.RejectsConfig && gate.Runs(step.GateConnected) ||
			serves && is.CrashLoops && a.fewestReady[member] >= w.Replicas {
			seen.worse = append(seen.worse, member)
		}
	}
	return seen
}

// sawSave takes a gate as passed if the run goes straight on from it.
func (a *attempt) sawSave(save upgrade.Save) {
	gate := a.gate
	if a.gate, a.saved = nil, true; gate == nil || save.Last || a.goingBack ||
		slices.ContainsFunc(gate.members, save.Record.Wave.Has) {
		return
	}
	a.require(len(gate.members) > 0 && !gate.blind, "I2", "the gate passed %v without evidence", gate.members)
	a.require(len(gate.worse) == 0, "I3", "the gate passed %v, which fare worse than before", gate.worse)
	a.require(!gate.cutOff, "endpoints", "the gate passed %v, whose istiod lacks a cluster's endpoints", gate.members)
	a.passed.Insert(gate.members...)
	a.owing.Delete(gate.members...)
	a.sent.Delete(gate.members...)
}

func (a *attempt) beforeWrite(w kubesim.Write) {
	a.require(!a.intent.DryRun && a.Holder == "sim", "locked", "%s was written without the lock", w.Object)
	if w.Action == nil {
		return
	}
	shown := a.shown.Has(w.Object)
	if move, is := w.Action.(step.Move); is && w.Verb != "delete" {
		shown = a.shown.Has(move.Object)
	}
	for _, helm := range step.HelmSteps(w.Action) {
		_, install := w.Action.(step.Install)
		shown = shown || w.Verb != "delete" && (install || a.shown.Has(helm.Ref()))
	}
	if a.written.Insert(w.Object); w.Verb == "delete" {
		a.require(shown, "I8", "no plan lists %s, which is deleted", w.Object)
		a.beforeDelete(w)
		return
	}
	a.require(shown, "shown", "no plan lists %s", w.Object)
	if w.Before == nil {
		a.created.Insert(w.Ref)
	} else if w.Kind == snapshot.Namespaces.Kind && a.relabelled.Has(w.Name) {
		a.require(w.After.GetLabels()[mesh.RevisionLabel] == third, "I6", "someone's label on %s is overwritten",
			w.Name)
	}
}

func (a *attempt) beforeDelete(w kubesim.Write) {
	if w.Before == nil {
		record := w.Action.(step.Delete)
		a.require(!a.foreignRecords.Has(record.UID), "I8", "someone else's %s is deleted", w.Object)
		return
	}
	labels := w.Before.GetLabels()
	revision := labels[mesh.RevisionLabel]
	if w.Kind == snapshot.VirtualServices.Kind && w.Name == mesh.Suffixed("istiod-vs", a.From) {
		revision = a.From
	}
	removed := a.intent.Verb == phases.Finalize && revision == a.From && labels[mesh.TagLabel] == ""
	a.require(a.created.Has(w.Ref) || removed || w.Kind == snapshot.Pods.Kind, "I8", "%s is not the upgrade's",
		w.Object)
	if labels[mesh.ComponentLabel] != "Pilot" || a.unseen {
		return
	}
	a.require(len(a.users(revision)) == 0, "I9", "%s is deleted while %v use it", w.Object, a.users(revision))
	if w.Kind == snapshot.Deployments.Kind && a.Up(revision) {
		a.require(a.Machines[revision] == nil, "I9", "%s is deleted while a machine is connected", w.Object)
	}
	if revision == a.From {
		a.require(len(a.owed()) == 0, "I4", "the way back is removed while %v owe a verdict", a.owed())
	}
}

// handsOver reports whether a write gives a Gateway its first label back, in a namespace that someone else has
// relabelled. Where it goes then is their doing.
func (a *attempt) handsOver(w kubesim.Write) bool {
	if w.Kind != snapshot.KubeGateways.Kind || w.After == nil || !a.relabelled.Has(w.Namespace) {
		return false
	}
	first := snapshot.KubeGateways.Get(a.start, w.Namespace, w.Name)
	return first != nil && first.Labels[mesh.RevisionLabel] == w.After.GetLabels()[mesh.RevisionLabel]
}

func (a *attempt) afterWrite(w kubesim.Write) {
	if w.Before == nil && w.After == nil {
		return
	}
	before, forward := a.routes, false
	a.routes = a.route()
	side := strings.NewReplacer(target, "either", a.From, "either").Replace
	for object, is := range a.routes {
		was, existed := before[object]
		if !existed || was == is {
			continue
		}
		a.require(side(was) == side(is) || a.unseen || a.handsOver(w), "injected", "writing %s takes %s from %q to %q",
			w.Object, object, was, is)
		if is != target {
			continue
		}
		if forward = true; object.Kind == snapshot.KubeGateways.Kind {
			own := w.Object == object || a.unseen || a.goingBack || a.old().Has(release.GatewayPodsInjected)
			a.require(own, "gateways", "writing %s moves %s along", w.Object, object)
		}
		if a.pointed.Insert(object); a.runs(object, a.From) && !a.goingBack {
			a.sent.Insert(object)
			a.exposes(object)
		}
	}
	if _, replaces := w.Action.(step.Replace); replaces ||
		forward && !a.goingBack && len(step.HelmSteps(w.Action)) == 0 {
		a.require(a.undoSaved(w.Ref), "undo", "the journal has no way back for %s", w.Object)
	}
}

func (a *attempt) undoSaved(ref step.Ref) bool {
	r, _ := a.Record() // Each command checks that it can be read.
	var private record.Private
	if r == nil || a.Private != nil && json.Unmarshal(a.Private, &private) != nil {
		return false
	}
	return slices.Contains(r.Created, ref) ||
		slices.ContainsFunc(r.Edited, func(e record.Edited) bool { return e.Ref == ref }) ||
		slices.ContainsFunc(private.Replaced, func(o *unstructured.Unstructured) bool { return step.RefOf(o) == ref })
}

// ended checks a run that lived to give a report.
func (a *attempt) ended() {
	if a.interrupted || a.intent.DryRun {
		return
	}
	if a.intent.Verb == phases.Rollback {
		a.triedEverything()
	}
	if !a.hindered && a.Up(a.From) {
		a.tookRefusedBack()
	}
	if a.code == api.ExitGateFailed && a.report.Phase != api.PhaseRolledBack && !a.disturbed {
		for workload := range a.passed {
			stays := a.lastWave.Has(workload.Namespace) || a.routes[workload] != a.From
			a.require(stays, "I6", "%s had passed, and went back with a later wave", workload)
		}
	}
	if a.code == api.ExitOK && !a.unseen {
		a.claimsHold()
	}
}

func (a *attempt) tookRefusedBack() {
	for _, refusal := range a.refusals {
		switch {
		case refusal.Cause == step.ByIstio && !a.Up(target):
			for object := range a.pointed {
				a.require(a.routes[object] != target, "I1", "%s still leads to an istiod that is down", object)
			}
		case refusal.Cause == step.ByPolicy && a.Trouble(refusal.Object, a.From).Refused == "":
			still := a.Trouble(refusal.Object, target).Refused != "" && a.routes[refusal.Object] == target
			a.require(!still || !a.pointed.Has(refusal.Object), "I1", "%s can get no pod", refusal.Object)
		}
	}
}

func (a *attempt) triedEverything() {
	if a.plan == nil || !a.saved || a.disturbed || a.lacksTag || a.code == api.ExitBlocked {
		return
	}
	for _, stage := range a.plan.Stages {
		for _, each := range stage.Steps {
			// A workload behind a label that stays would come back as it is.
			due := each.Action == "label" || each.Action == "restore" || strings.HasPrefix(each.Description, "tag ") &&
				each.Action == "patch" || each.Action == "restart" && a.routes[*each.Object] == a.From
			a.require(!due || a.tried.Has(*each.Object), "I5", "%s %v was never tried", each.Action, each.Object)
		}
	}
}

func (a *attempt) claimsHold() {
	unjudged := a.moved.Difference(a.passed)
	a.require(len(unjudged) == 0, "I4", "exit 0, though %v moved and did not pass", unjudged.UnsortedList())
	if a.report.Outcome != api.OutcomeDone && !a.phaseIsOpen() {
		return
	}
	switch phase := a.report.Phase; {
	case a.intent.Verb == phases.Promote && phase == api.PhasePromoted && a.intent.Whole() && !a.intent.Step:
		a.require(len(a.owed()) == 0, "I4", "promote is done while %v owe a verdict", a.owed())
		a.require(len(a.users(a.From)) == 0, "I9", "promote is done while %v use the old revision", a.users(a.From))
	case a.intent.Verb == phases.Rollback && a.intent.Whole() && !a.journalLost:
		a.require(len(a.users(target)) == 0, "I9", "rollback is done while %v use the new revision", a.users(target))
	case a.intent.Verb == phases.Finalize:
		a.require(!a.Up(a.From), "I9", "finalize is done while the old istiod runs")
	}
	if len(a.intent.Sets) > 0 && a.phaseIsOpen() && !a.journalLost {
		config := snapshot.ConfigMaps.Get(a.Snapshot(), releaseOf("").Namespace, "istio-"+target)
		a.require(strings.Contains(config.Data["mesh"], "accessLogFile"), "I7",
			"--set was accepted, and is not installed")
	}
}

func (a *attempt) phaseIsOpen() bool {
	return a.report.Phase != api.PhaseFinalized && a.report.Phase != api.PhaseRolledBack
}
