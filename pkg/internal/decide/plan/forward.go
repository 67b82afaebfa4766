package plan

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// ForwardOptions shape a move to the new revision.
type ForwardOptions struct {
	scope.Scope
	Waves    waves.List
	Strategy policy.Strategy
	// Step ends the plan after its first wave.
	Step  bool
	Evict bool
	// NodeAgents lets istio-cni and ztunnel be upgraded.
	NodeAgents bool
	// KeepEastWest leaves the east-west gateways until the mesh's other clusters have moved.
	KeepEastWest bool
	// Shared are istioctl's own gateways and node agents, rendered for the new revision.
	Shared []*unstructured.Unstructured
}

// Forward plans the move of a scope to the new revision, which must be in the mesh.
func Forward(in Input, options ForwardOptions) (*step.Plan, error) {
	whole, err := newMover(in, options)
	if err != nil {
		return nil, err
	}
	whole.run()
	if whole.cannotHold {
		whole.note("Nothing moves yet: something that must stay on its revision cannot be held there by the plugin, " +
			"and would be carried along.")
		whole.plan.Stages = nil
		return whole.finish(), nil
	}
	if !options.Step || whole.waves <= 1 {
		return whole.withChecks(whole.appWaves), nil
	}
	first, err := newMover(in, options)
	if err != nil {
		return nil, err
	}
	first.oneWave, first.plan.Remaining = true, whole.waves-1
	first.run()
	return first.withChecks(whole.appWaves), nil
}

const labelStage = "Label the namespaces"

type mover struct {
	*planner
	options      ForwardOptions
	selection    scope.Selection
	tags         []string
	relabelFirst bool
	// waves counts those planned. All gateways together count as one.
	waves int
	// appWaves are those that hold no gateway.
	appWaves              []*step.Stage
	oneWave, gatewayGated bool
}

func newMover(in Input, options ForwardOptions) (*mover, error) {
	m := &mover{planner: newPlanner(in), options: options}
	var err error
	if m.selection, err = m.choose(options.Scope, options.Waves); err != nil {
		return nil, err
	}
	m.plan.Held = m.selection.Held
	m.tags = slices.DeleteFunc(m.tagsLeft(), func(tag string) bool {
		return !options.Whole() && !slices.Contains(options.Tags, tag)
	})
	if len(m.tags) > 0 {
		chosen, note := policy.Choose(options.Strategy, m.Mesh, m.Record)
		if m.relabelFirst = chosen == policy.StrategyRelabel; note != "" {
			m.note("%s", note)
		}
	}
	return m, nil
}

func (m *mover) run() {
	preview := m.stage("Preview the proxies' new config")
	m.prepare = m.stage("Prepare")
	m.holdNamespaces()
	m.holdGateways()
	waves := m.splitWaves()
	if m.relabelFirst {
		m.moveWaves(waves, true)
	}
	if !m.stopped() {
		m.moveTags()
		m.moveWaves(waves, false)
	}
	if !m.stopped() {
		m.finishLabels()
	}
	// Gateways go last, also after what has yet to come from Git.
	if len(m.plan.Proposed) > 0 {
		m.note("Gateways and node agents go last, so they wait until Git has synced.")
	} else if !m.stopped() {
		m.moveNodeAgents()
		m.moveGateways()
		m.dropUnusedTempTags()
		m.disown()
	}
	if workloads := m.exposed(); len(workloads) > 0 {
		preview.Steps = append(preview.Steps,
			step.Check("check", fmt.Sprintf("proxy-diff of %s; a high-risk change stops the run here",
				count(len(workloads), "workload")), step.Preview{Workloads: workloads}))
	}
}

// withChecks ends the plan. Each stage that leads to the new revision first proves it, and then,
// between its labels and its first restart, has the pods admitted as a dry run.
func (m *mover) withChecks(all []*step.Stage) *step.Plan {
	passed := m.Record.WavesPassed()
	for i, stage := range m.appWaves {
		stage.Title = fmt.Sprintf("%s%d of %d: %s", record.WaveTitle, passed+i+1, passed+len(all), size(stage.Wave))
	}
	plan := m.finish()
	for _, stage := range plan.Stages {
		if !stage.Exposes() {
			continue
		}
		var pods step.DryRunPods
		for _, move := range step.Actions[step.Move](stage) {
			if move.DryRun != nil {
				pods.Probes = append(pods.Probes, step.Probe{Namespace: move.Namespace})
			}
		}
		routed := slices.IndexFunc(stage.Steps, func(s step.Step) bool { return !reroutes(s.Do) })
		if routed < 0 {
			routed = len(stage.Steps)
		}
		if routed > 0 || len(pods.Probes) > 0 {
			stage.Steps = slices.Insert(stage.Steps, routed, step.Check("check", "new pods are admitted", pods))
		}
		if m.Joined {
			stage.Steps = slices.Insert(stage.Steps, 0, step.Check("check",
				"revision "+m.to+" has synced the clusters that "+m.from+" has",
				step.CheckPeers{From: m.from, To: m.to}))
		}
		verify := step.Check("check", "revision "+m.to+" works", step.VerifyRevision{Revision: m.to})
		stage.Steps = slices.Insert(stage.Steps, 0, verify)
	}
	return plan
}

// reroutes reports whether an action changes a namespace's labels or a tag.
func reroutes(action step.Action) bool {
	switch a := action.(type) {
	case step.Edit:
		return a.Kind == snapshot.Namespaces.Kind || IsTagPart(a.Object)
	case step.Create:
		return a.Object.GetKind() == snapshot.MutatingWebhooks.Kind
	}
	return false
}

// IsTagPart reports whether an object is of a kind that tags are made of.
func IsTagPart(object api.Object) bool {
	return strings.HasSuffix(object.Kind, "WebhookConfiguration") ||
		object.Kind == snapshot.Services.Kind && strings.HasPrefix(object.Name, tagServicePrefix)
}

func (m *mover) stopped() bool { return m.oneWave && m.waves > 0 }

func (m *mover) holdNamespaces() {
	for _, name := range m.selection.Held {
		if a := m.namespaceSite(name); a.resolve(a.now()).revision == m.from {
			m.holds = append(m.holds, hold{labelSite: a, revision: m.from})
		}
	}
}

func (m *mover) apps(namespace string) []*mesh.Workload {
	return slices.DeleteFunc(slices.Clone(m.byNamespace[namespace]), func(w *mesh.Workload) bool {
		return w.IsGateway() || !m.concerns(w) || !m.coversWorkload(m.selection, w)
	})
}

// splitWaves puts a wave that was cut short before the others.
func (m *mover) splitWaves() [][]string {
	var open []string
	var loads []waves.Load
	for _, namespace := range snapshot.Namespaces.In(m.Mesh.Snapshot) {
		name := namespace.Name
		apps := m.apps(name)
		if namespace.DeletionTimestamp != nil || len(apps) == 0 && !slices.Contains(m.options.Namespaces, name) {
			continue
		}
		resumed := slices.ContainsFunc(apps, func(w *mesh.Workload) bool { return m.Record.Wave.Has(w.Ref) })
		if resumed {
			open = append(open, name)
		}
		pending := !resumed && slices.ContainsFunc(apps, m.movable)
		// Jobs and bare pods must not change the order of a plan that was reviewed.
		apps = slices.DeleteFunc(apps, func(w *mesh.Workload) bool { return !w.Lasting() })
		loads = append(loads, waves.Load{Namespace: name, Workloads: len(apps), Pending: pending})
	}
	waves := m.options.Waves.Split(loads)
	for i := range waves {
		waves[i] = slices.DeleteFunc(waves[i], func(name string) bool { return slices.Contains(open, name) })
	}
	return slices.Insert(waves, 0, open)
}

func (m *mover) movable(w *mesh.Workload) bool {
	_, obstacle := m.method(w, destination{revision: m.to, evict: m.options.Evict})
	return (w.Runs(m.from) && obstacle == nil || m.awaitsGate(w, m.to)) && !m.selection.ExcludesWorkload(w)
}

// moveWaves plans one stage for each wave. Before the tags have moved, workloads that follow
// a tag by their own labels wait: a temporary label would restart them a second time when it is returned.
func (m *mover) moveWaves(waves [][]string, beforeTags bool) {
	for _, namespaces := range waves {
		stage := m.stageOf(step.Exposing, labelStage)
		stage.Wave = &step.Wave{}
		for _, name := range namespaces {
			if m.coversNamespace(m.selection, name) {
				// A temporary label that the tags' move ends within this plan is not worth two commits.
				m.pointNamespaceAt(stage, name, m.to,
					beforeTags && m.gitOwner(namespaceRef(name)) == "" || m.named(name))
			}
		}
		for _, name := range namespaces {
			for _, w := range m.apps(name) {
				if !m.skipExcluded(m.selection, w) {
					m.moveInjected(stage, w, m.destination(name, beforeTags))
				}
			}
		}
		if m.gate(stage) {
			m.waves++
			stage.Wave.Namespaces = touched(stage)
			m.appWaves = append(m.appWaves, stage)
		}
		if m.stopped() {
			return
		}
	}
}

func (m *mover) named(namespace string) bool { return slices.Contains(m.options.Namespaces, namespace) }

func (m *mover) destination(namespace string, beforeTagMove bool) destination {
	return destination{
		revision: m.to, useTempTag: m.named(namespace) && !beforeTagMove, evict: m.options.Evict,
		beforeTagMove: beforeTagMove,
	}
}

// gate ends a stage with a gate, if anything in it moves.
func (m *mover) gate(stage *step.Stage) bool {
	if len(stage.Wave.Members) == 0 {
		stage.Wave = nil
		return false
	}
	stage.Steps = append(stage.Steps,
		step.Check("gate", "the workloads stay healthy on "+m.to, step.Gate{Revision: m.to}))
	return true
}

func (m *mover) moveTags() {
	stage := m.stageOf(step.MovingTags, "Move the tags")
	for _, tag := range m.tags {
		m.moveTag(stage, tag)
	}
	m.syncHelm()
}

// moveNodeAgents comes before the gateways, as waypoints must not lead ztunnel.
func (m *mover) moveNodeAgents() {
	cniStays := false
	for _, w := range m.nodeAgents() {
		switch {
		case !m.options.Whole() || !m.agentTrails(w) && !m.Record.Wave.Has(w.Ref):
		case !m.options.NodeAgents:
			m.leave(w.Ref, "a node agent has no canary, so it is only upgraded when you ask",
				"run: kubectl meshupgrade promote --node-agents")
		case cniStays && w.IsZtunnel():
			m.leave(w.Ref, "it must not be upgraded before istio-cni",
				"see to istio-cni, then run: kubectl meshupgrade promote --node-agents")
		default:
			stage := m.stageOf(step.Exposing, "Upgrade "+w.Ref.String())
			stage.Wave = &step.Wave{}
			if m.upgradeNodeAgent(stage, w, m.options.Shared); len(stage.Wave.Members) == 0 {
				stage.Wave, cniStays = nil, cniStays || w.IsCNI() && m.decided[w.Ref]
				continue
			}
			stage.Steps = append(stage.Steps,
				step.Check("gate", "its pods stay ready", step.Gate{Revision: proxyRevision(w, m.to), ReadyOnly: true}))
		}
	}
}

// moveGateways gives each gateway a stage and a gate of its own.
func (m *mover) moveGateways() {
	var others, eastWest []gatewayMove
	each := func(ref api.Object, w *mesh.Workload, plan func(*step.Stage)) {
		if w != nil && m.Mesh.IsEastWest(w) {
			eastWest = append(eastWest, gatewayMove{ref, w, plan})
		} else {
			others = append(others, gatewayMove{ref, w, plan})
		}
	}
	for _, g := range m.Mesh.Gateways {
		if m.involves(g.Owner) && m.coversGateway(m.selection, g) &&
			(g.Workload == nil || !m.skipExcluded(m.selection, g.Workload)) {
			each(g.Ref(), g.Workload, func(stage *step.Stage) {
				m.moveKubeGateway(stage, g, destination{revision: m.to, useTempTag: true})
			})
		}
	}
	for _, w := range m.Mesh.Workloads {
		namespace := w.Ref.Namespace
		switch {
		case w.Role == mesh.RoleInjectedGateway && m.concerns(w) && m.coversWorkload(m.selection, w) &&
			!m.skipExcluded(m.selection, w):
			each(w.Ref, w, func(stage *step.Stage) { m.moveInjected(stage, w, m.destination(namespace, false)) })
		case w.Role == mesh.RoleComponentGateway && m.involves(w.Object.GetLabels()[mesh.RevisionLabel]) &&
			m.selection.Covers(namespace, "") && !m.skipExcluded(m.selection, w):
			each(w.Ref, w, func(stage *step.Stage) { m.upgradeComponent(stage, w, m.options.Shared) })
		}
	}
	m.moveEach(others)
	if m.moveEastWest(eastWest); m.gatewayGated {
		m.waves++
	}
}

func (m *mover) moveEach(gateways []gatewayMove) {
	for _, g := range gateways {
		stage := m.stageOf(step.Exposing, "Move "+g.ref.String())
		stage.Wave = &step.Wave{}
		g.plan(stage)
		m.gatewayGated = m.gate(stage) || m.gatewayGated
	}
}

// finishLabels returns temporary labels, replaces the literal ones that no wave had reason to, and lists what is held.
func (m *mover) finishLabels() {
	stage := m.stageOf(step.Exposing, labelStage)
	for _, namespace := range snapshot.Namespaces.In(m.Mesh.Snapshot) {
		name := namespace.Name
		if namespace.DeletionTimestamp != nil {
			continue
		}
		if !m.coversNamespace(m.selection, name) {
			if m.options.Whole() && m.Mesh.Routing.NamespaceInjector(name).Revision == m.to {
				m.leave(namespaceRef(name).Object, "it is excluded, but had moved to "+m.to+" before",
					"to hold it on "+m.from+", run: kubectl meshupgrade rollback --namespaces "+name)
			} else if m.options.Whole() && m.meshed(name) {
				m.leave(namespaceRef(name).Object, "it is held on "+m.from,
					"name it: kubectl meshupgrade promote --namespaces "+name)
			}
			continue
		}
		m.pointNamespaceAt(stage, name, m.to, false)
		// Beside istio-injection, the revision label chooses nothing for pods, but must not outlive its revision.
		if a := m.namespaceSite(name); a.now().Name() == m.from && a.now().Injection != nil {
			if edit, description := m.relabel(a, m.finalLabels(a, m.to)); edit != nil {
				stage.Add("label", a.Object, description, *edit)
				m.keepHolds(name)
			}
		}
	}
}

// exposed lists the workloads whose next pod would get the new revision because of this plan, or that it moves.
func (m *mover) exposed() []api.Object {
	moved := map[api.Object]bool{}
	for _, move := range step.Actions[step.Move](m.plan.Stages...) {
		moved[move.Object] = moved[move.Object] || move.Revision == m.to
	}
	for _, g := range m.Mesh.Gateways {
		if a := m.gatewaySite(g); g.PodsInjected() && a.resolve(a.now()).revision == m.to {
			moved[g.Workload.Ref] = true
		}
	}
	var exposed []api.Object
	for _, w := range m.Mesh.Workloads {
		if m.reroutes(w) || m.exposedByGit[w.Ref] || moved[w.Ref] && w.HasProxy() && w.Runs(m.from) {
			exposed = append(exposed, w.Ref)
		}
	}
	return exposed
}

// touched lists the namespaces that a wave relabels or restarts something in.
// Those that moved earlier are not among them.
func touched(stage *step.Stage) (names []string) {
	for _, edit := range step.Actions[step.Edit](stage) {
		if edit.Kind == snapshot.Namespaces.Kind {
			names = append(names, edit.Name)
		}
	}
	for _, member := range stage.Wave.Members {
		names = record.With(names, member.Namespace)
	}
	return names
}

func size(w *step.Wave) string {
	namespaces := map[string]bool{}
	for _, member := range w.Members {
		namespaces[member.Namespace] = true
	}
	return count(len(w.Members), "workload") + " in " + count(len(namespaces), "namespace")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
