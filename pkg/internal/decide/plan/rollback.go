package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// RollbackOptions shape the way back. Without namespaces or a wave, everything goes back.
type RollbackOptions struct {
	// Namespaces go back and are held there.
	Namespaces []string
	// Wave goes back without being held, so that the next run tries it again.
	Wave         *Wave
	KeepRevision bool
	Evict        bool
	// Saved holds the gateway objects as they were.
	Saved []*unstructured.Unstructured
}

// Whole reports whether all of the mesh goes back.
func (o RollbackOptions) Whole() bool { return len(o.Namespaces) == 0 && o.Wave == nil }

func (o RollbackOptions) covers(workload api.Object) bool {
	if o.Wave != nil {
		return slices.ContainsFunc(o.Wave.Members, func(m Member) bool { return m.Object == workload })
	}
	return o.Whole() || slices.Contains(o.Namespaces, workload.Namespace)
}

// Rollback plans the way back to the old revision, which must be in the mesh.
func Rollback(in Input, options RollbackOptions) (*Plan, error) {
	p := newPlanner(in)
	if err := p.checkNamespaces(options.Namespaces, true); err != nil {
		return nil, err
	}
	check := p.stage("Check the way back")
	p.prepare = p.stage("Prepare")
	if options.Whole() {
		p.plan.Held = nil
		p.revertRouting()
	} else {
		p.plan.Held = slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.Record.Held, options.Namespaces))))
		p.holdBack(options)
	}
	h := heading{revision: p.from, borrow: !options.Whole(), evict: options.Evict}
	p.returnGateways(options, h)
	for _, w := range slices.Backward(p.nodeAgents()) {
		if options.covers(w.Ref) && len(options.Namespaces) == 0 {
			p.returnNodeAgent(p.stage("Put back "+w.Ref.String()), w, options.Saved)
		}
	}
	apps := p.stage("Restart what moved")
	for _, w := range p.Mesh.Workloads {
		if !w.IsGateway() && p.concerns(w) && options.covers(w.Ref) {
			p.moveInjected(apps, w, h)
		}
	}
	p.syncHelm()
	tidy := p.stage("Remove the plugin's tags")
	p.dropUnusedOwnTags(tidy)
	p.dropDefaultGuard(tidy)
	if len(Actions[Move](p.plan.Stages...)) > 0 {
		check.add("check", api.Object{}, "revision "+p.from+" can still inject a pod", Prove{Revision: p.from, Probes: p.probes(p.Mesh.Routing, p.from)})
	}
	if options.Whole() {
		p.removeNewRevision(options.KeepRevision)
		for _, stage := range p.plan.Stages[1:] {
			stage.Phase = api.PhaseRollingBack
		}
	}
	return p.finish(), nil
}

// revertRouting undoes the edits to tags and namespaces. Tags come first, so that a namespace
// never passes through the new revision on its way back.
func (p *planner) revertRouting() {
	tags := p.stage("Put the tags back")
	for _, edited := range slices.Backward(p.Record.Edited) {
		if object := p.current(edited.Target); edited.Group == snapshot.MutatingWebhooks.Group || object != nil && object.GetLabels()[mesh.TagLabel] != "" {
			p.revert(tags, edited.Target)
		}
	}
	for _, target := range p.Record.Created {
		if target == p.tagTarget(mesh.Default) {
			for _, object := range p.tagObjects(mesh.Default) {
				p.delete(tags, object, "the upgrade created this tag")
			}
		}
	}
	p.dropAddedTagServices(tags)
	namespaces := p.stage("Put the namespace labels back")
	for _, namespace := range snapshot.Namespaces.In(p.Mesh.Snapshot) {
		a := p.namespaceAnchor(namespace.Name)
		if edit, description := p.relabel(a, p.original(a)); edit != nil {
			namespaces.add("label", a.Object, description, *edit)
		}
	}
}

// revert gives an object's edited fields their original values.
func (p *planner) revert(stage *Stage, target Target) {
	if p.current(target) == nil || p.drifted(target) {
		return
	}
	var wants []want
	for _, field := range p.edited[target].Fields {
		wants = append(wants, want{field.Path, field.Original})
	}
	description := "as it was before the upgrade"
	if tag := p.current(target).GetLabels()[mesh.TagLabel]; tag != "" {
		description = "tag " + tag + ": " + p.to + " -> " + p.from
	}
	if edit := p.change(target, wants...); edit != nil {
		stage.add("patch", target.Object, description, *edit)
	}
}

// holdBack leads some namespaces to the old revision, through the hold tag where their own has moved.
func (p *planner) holdBack(options RollbackOptions) {
	namespaces := options.Namespaces
	for _, w := range p.Mesh.Workloads {
		if _, ownLabels := p.templateAnchor(w); options.Wave != nil && options.covers(w.Ref) && w.Injected() && !ownLabels {
			namespaces = append(namespaces, w.Ref.Namespace)
		}
	}
	if options.Wave != nil {
		namespaces = append(namespaces, options.Wave.Namespaces...)
	}
	p.pinGateways()
	p.pins = slices.DeleteFunc(p.pins, func(pin pin) bool { return options.covers(gatewayRef(pin.gateway)) })
	stage := p.stage("Point the namespaces at " + p.from)
	for _, name := range namespaces {
		p.steerNamespace(stage, name, p.from, true)
	}
}

// gatewayRef names a Gateway as waves do, by its workload if it has one.
func gatewayRef(g *mesh.KubeGateway) api.Object {
	if g.Workload != nil {
		return g.Workload.Ref
	}
	return g.Ref()
}

// returnGateways comes before the other workloads, because a broken gateway is the wider outage.
func (p *planner) returnGateways(options RollbackOptions, h heading) {
	for _, w := range p.Mesh.Workloads {
		switch {
		case !options.covers(w.Ref):
		case w.Role == mesh.RoleComponentGateway:
			p.restoreComponent(p.stage("Put back "+w.Ref.String()), w, options.Saved)
		case w.Role == mesh.RoleInjectedGateway && p.concerns(w):
			p.moveInjected(p.stage("Put back "+w.Ref.String()), w, h)
		}
	}
	for _, g := range p.Mesh.Gateways {
		a := p.gatewayAnchor(g)
		if options.covers(gatewayRef(g)) && p.involves(cmp.Or(g.Owner, a.resolve(p.original(a)).revision)) {
			if g.Owner == p.to && a.resolve(a.now()).revision == p.from {
				p.note("Gateway API gateways that follow a tag or a namespace roll back together, the moment that does.")
			}
			p.moveKubeGateway(p.stage("Put back "+g.Ref().String()), g, h)
		}
	}
}

func (p *planner) removeNewRevision(keep bool) {
	switch {
	case keep:
	case p.Record.Adopted:
		p.note("Revision %s was there before the upgrade began, so it stays installed.", p.to)
	case len(p.plan.LeftBehind) > 0:
		p.note("Revision %s stays installed until nothing is left behind.", p.to)
	default:
		if p.isInstalled(p.to) {
			stage := p.stage("Remove revision " + p.to)
			stage.check("check", "nothing depends on "+p.to+" any more", CheckUnused{p.to})
			p.uninstall(stage, p.to)
		}
	}
}
