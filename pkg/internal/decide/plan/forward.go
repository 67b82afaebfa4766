package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// ForwardOptions shape a move to the new revision.
type ForwardOptions struct {
	Scope
	Waves    Waves
	Strategy Strategy
	// Step ends the plan after its first wave.
	Step  bool
	Evict bool
	// NodeAgents lets istio-cni and ztunnel be upgraded.
	NodeAgents bool
	// Shared are istioctl's own gateways and node agents, rendered for the new revision.
	Shared []*unstructured.Unstructured
	// Phase is where the upgrade stands once something moves.
	Phase api.Phase
}

// Forward plans the move of a scope to the new revision, which must be in the mesh.
func Forward(in Input, options ForwardOptions) (*Plan, error) {
	whole, err := newMover(in, options)
	if err != nil {
		return nil, err
	}
	whole.run()
	if whole.unpinned {
		whole.note("Nothing moves yet: something that must stay on its revision cannot be held there by the plugin, and would be carried along.")
		whole.plan.Stages = nil
		return whole.finish(), nil
	}
	if !options.Step || whole.waves <= 1 {
		return whole.finish(), nil
	}
	first, err := newMover(in, options)
	if err != nil {
		return nil, err
	}
	first.oneWave, first.plan.Remaining = true, whole.waves-1
	first.run()
	return first.finish(), nil
}

const labelStage = "Label the namespaces"

type mover struct {
	*planner
	options      ForwardOptions
	selection    selection
	tags         []string
	relabelFirst bool
	// waves counts those planned. All gateways together count as one.
	waves   int
	oneWave bool
}

func newMover(in Input, options ForwardOptions) (*mover, error) {
	m := &mover{planner: newPlanner(in), options: options}
	var err error
	if m.selection, err = m.choose(options.Scope, options.Waves); err != nil {
		return nil, err
	}
	m.plan.Held = m.selection.held
	m.tags = slices.DeleteFunc(m.tagsLeft(), func(tag string) bool { return !options.Whole() && !slices.Contains(options.Tags, tag) })
	m.relabelFirst = len(m.tags) > 0 && m.chooseStrategy(options.Strategy) == StrategyRelabel
	return m, nil
}

func (m *mover) run() {
	preview := m.stage("Preview the proxies' new config")
	m.prepare = m.stage("Prepare")
	m.pinHeld()
	m.pinGateways()
	waves := m.splitWaves()
	if m.relabelFirst {
		m.moveWaves(waves, true)
	}
	if !m.stopped() {
		m.moveTags()
		m.moveWaves(waves, false)
	}
	if !m.stopped() {
		m.settleNamespaces()
	}
	// Gateways go last, also after what has yet to come from Git.
	if len(m.plan.Proposed) > 0 {
		m.note("Gateways and node agents go last, so they wait until Git has synced.")
	} else if !m.stopped() {
		m.moveNodeAgents()
		m.moveGateways()
		m.dropUnusedOwnTags(m.stage("Remove the plugin's tags"))
	}
	if workloads := m.exposed(); len(workloads) > 0 {
		preview.check("check", fmt.Sprintf("proxy-diff of %s; a high-risk change stops the run here", count(len(workloads), "workload")), Preview{workloads})
	}
	for _, stage := range m.plan.Stages[1:] {
		stage.Phase = m.options.Phase
	}
}

func (m *mover) stopped() bool { return m.oneWave && m.waves > 0 }

func (m *mover) pinHeld() {
	for _, name := range m.selection.held {
		if a := m.namespaceAnchor(name); a.resolve(a.now()).revision == m.from {
			m.pins = append(m.pins, pin{anchor: a, revision: m.from})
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
	var loads []load
	for _, namespace := range snapshot.Namespaces.In(m.Mesh.Snapshot) {
		name := namespace.Name
		apps := m.apps(name)
		if len(apps) == 0 && !slices.Contains(m.options.Namespaces, name) {
			continue
		}
		resumed := m.Record.Wave != nil && slices.Contains(m.Record.Wave.Namespaces, name)
		if resumed {
			open = append(open, name)
		}
		loads = append(loads, load{name, len(apps), !resumed && slices.ContainsFunc(apps, m.movable)})
	}
	waves := m.options.Waves.split(loads)
	for i := range waves {
		waves[i] = slices.DeleteFunc(waves[i], func(name string) bool { return slices.Contains(open, name) })
	}
	return slices.Insert(waves, 0, open)
}

func (m *mover) movable(w *mesh.Workload) bool {
	_, obstacle := m.method(w, heading{revision: m.to, evict: m.options.Evict})
	return w.Runs(m.from) && obstacle == nil && !m.selection.excludesWorkload(w)
}

// moveWaves plans one stage for each wave. Before the tags have moved, workloads that follow
// a tag by their own labels wait: a borrowed label would restart them a second time when it is returned.
func (m *mover) moveWaves(waves [][]string, beforeTags bool) {
	for _, namespaces := range waves {
		stage := m.stage(labelStage)
		stage.Wave = &Wave{Namespaces: namespaces}
		for _, name := range namespaces {
			if m.coversNamespace(m.selection, name) {
				// A loan that the tags' move ends within this plan is not worth two commits.
				m.steerNamespace(stage, name, m.to, beforeTags && m.gitOwner(namespaceTarget(name)) == "" || m.named(name))
			}
		}
		for _, name := range namespaces {
			for _, w := range m.apps(name) {
				if !m.skipExcluded(m.selection, w) {
					m.moveInjected(stage, w, m.heading(name, beforeTags))
				}
			}
		}
		if m.gate(stage) {
			m.waves++
			stage.Title = fmt.Sprintf("Wave %d: %s", m.waves, stage.Wave.size())
		}
		if m.stopped() {
			return
		}
	}
}

func (m *mover) named(namespace string) bool { return slices.Contains(m.options.Namespaces, namespace) }

func (m *mover) heading(namespace string, provisional bool) heading {
	return heading{revision: m.to, borrow: m.named(namespace) && !provisional, evict: m.options.Evict, provisional: provisional}
}

// gate ends a stage with a gate, if anything in it moves.
func (m *mover) gate(stage *Stage) bool {
	if len(stage.Wave.Members) == 0 {
		stage.Wave = nil
		return false
	}
	stage.check("gate", "the workloads stay healthy on "+m.to, Gate{Revision: m.to})
	return true
}

func (m *mover) moveTags() {
	stage := m.stage("Move the tags")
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
		case !m.options.Whole() || !m.agentTrails(w) && m.openMember(w) == nil:
		case !m.options.NodeAgents:
			m.leave(w.Ref, "a node agent has no canary, so it is only upgraded when you ask", "run: kubectl meshupgrade promote --node-agents")
		case cniStays && w.IsZtunnel():
			m.leave(w.Ref, "it must not be upgraded before istio-cni", "see to istio-cni, then run: kubectl meshupgrade promote --node-agents")
		default:
			stage := m.stage("Upgrade " + w.Ref.String())
			stage.Wave = &Wave{}
			if m.upgradeNodeAgent(stage, w, m.options.Shared); len(stage.Wave.Members) == 0 {
				stage.Wave, cniStays = nil, cniStays || w.IsCNI() && m.settled[w.Ref]
				continue
			}
			stage.check("gate", "its pods stay ready", Gate{Revision: proxyRevision(w, m.to), ReadyOnly: true})
		}
	}
}

// moveGateways gives each gateway a stage and a gate of its own.
func (m *mover) moveGateways() {
	gated := false
	each := func(ref api.Object, plan func(*Stage)) {
		stage := m.stage("Move " + ref.String())
		stage.Wave = &Wave{}
		plan(stage)
		gated = m.gate(stage) || gated
	}
	for _, g := range m.Mesh.Gateways {
		if m.involves(g.Owner) && m.coversGateway(m.selection, g) && (g.Workload == nil || !m.skipExcluded(m.selection, g.Workload)) {
			each(g.Ref(), func(stage *Stage) { m.moveKubeGateway(stage, g, heading{revision: m.to, borrow: true}) })
		}
	}
	for _, w := range m.Mesh.Workloads {
		namespace := w.Ref.Namespace
		switch {
		case w.Role == mesh.RoleInjectedGateway && m.concerns(w) && m.coversWorkload(m.selection, w) && !m.skipExcluded(m.selection, w):
			each(w.Ref, func(stage *Stage) { m.moveInjected(stage, w, m.heading(namespace, false)) })
		case w.Role == mesh.RoleComponentGateway && m.involves(w.Object.GetLabels()[mesh.RevisionLabel]) &&
			m.selection.covers(namespace, "") && !m.skipExcluded(m.selection, w):
			each(w.Ref, func(stage *Stage) { m.upgradeComponent(stage, w, m.options.Shared) })
		}
	}
	if gated {
		m.waves++
	}
}

// settleNamespaces returns borrowed labels, replaces the literal ones that no wave had reason to, and lists what is held.
func (m *mover) settleNamespaces() {
	stage := m.stage(labelStage)
	for _, namespace := range snapshot.Namespaces.In(m.Mesh.Snapshot) {
		name := namespace.Name
		if !m.coversNamespace(m.selection, name) {
			if m.options.Whole() && m.meshed(name) {
				m.leave(namespaceTarget(name).Object, "it is held on "+m.from, "name it: kubectl meshupgrade promote --namespaces "+name)
			}
			continue
		}
		m.steerNamespace(stage, name, m.to, false)
		// Beside istio-injection, the revision label chooses nothing for pods, but must not outlive its revision.
		if a := m.namespaceAnchor(name); a.now().Name() == m.from && a.now().Injection != nil {
			if edit, description := m.relabel(a, m.home(a, m.to)); edit != nil {
				stage.add("label", a.Object, description, *edit)
				m.keepPins(name)
			}
		}
	}
}

// exposed lists the workloads whose next pod would get the new revision because of this plan, or that it moves.
func (m *mover) exposed() []api.Object {
	moved := map[api.Object]bool{}
	for _, move := range Actions[Move](m.plan.Stages...) {
		moved[move.Object] = moved[move.Object] || move.Revision == m.to
	}
	var exposed []api.Object
	for _, w := range m.Mesh.Workloads {
		if m.reroutes(w) || m.exposedByGit[w.Ref] || moved[w.Ref] && w.HasProxy() && w.Runs(m.from) {
			exposed = append(exposed, w.Ref)
		}
	}
	return exposed
}

func (w *Wave) size() string {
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
