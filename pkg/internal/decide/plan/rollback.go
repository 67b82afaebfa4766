package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// RollbackOptions shape the way back. Without namespaces, a wave or tags, everything goes back.
type RollbackOptions struct {
	// Namespaces go back and are held there.
	Namespaces []string
	// Wave goes back without being held, so that the next run tries it again.
	Wave *step.Wave
	// Tags are the parts of tags that go back, with nothing else.
	Tags []step.Ref
	// KeepPods takes back only what decides where a new pod goes.
	KeepPods     bool
	KeepRevision bool
	Evict        bool
	// Saved holds the gateway objects as they were.
	Saved []*unstructured.Unstructured
}

// Whole reports whether all of the mesh goes back.
func (o RollbackOptions) Whole() bool {
	return len(o.Namespaces) == 0 && o.Wave == nil && len(o.Tags) == 0
}

func (o RollbackOptions) covers(workload api.Object) bool {
	return o.Whole() || o.Wave.Has(workload) || slices.Contains(o.Namespaces, workload.Namespace)
}

// Rollback plans the way back to the old revision, which must be in the mesh.
func Rollback(in Input, options RollbackOptions) (*step.Plan, error) {
	p := newPlanner(in)
	if err := p.checkNamespaces(options.Namespaces, true); err != nil {
		return nil, err
	}
	check := p.stage("Check the way back")
	p.back, p.prepare = true, p.stage("Prepare")
	switch {
	case options.Whole():
		p.revertTags(func(step.Ref) bool { return true })
		p.revertNamespaces()
	case len(options.Tags) > 0:
		p.revertTags(func(target step.Ref) bool { return slices.Contains(options.Tags, target) })
	default:
		p.plan.Held = slices.Compact(slices.Sorted(slices.Values(slices.Concat(in.Record.Held, options.Namespaces))))
		p.holdBack(options)
	}
	h := destination{revision: p.from, useTempTag: !options.Whole(), evict: options.Evict, keepPods: options.KeepPods}
	p.returnGateways(options, h)
	for _, w := range slices.Backward(p.nodeAgents()) {
		if options.covers(w.Ref) && len(options.Namespaces) == 0 && !options.KeepPods {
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
	p.dropDefaultGuard(p.dropUnusedTempTags())
	if step.Has[step.Move](p.plan.Stages...) {
		check.Add("check", api.Object{}, "revision "+p.from+" can still inject a pod", health.Proof(p.Mesh, p.from))
	}
	if options.Whole() && !options.KeepPods {
		p.disown()
		if p.plan.Held = nil; len(p.plan.LeftBehind) == 0 {
			p.dropMarks()
		}
		p.removeNewRevision(options.KeepRevision)
	}
	return p.finish(), nil
}

// revertTags comes before the namespaces, so that none passes through the new revision on its way back.
func (p *planner) revertTags(chosen func(step.Ref) bool) {
	stage := p.stage("Put the tags back")
	for _, edited := range slices.Backward(p.Record.Edited) {
		if IsTagPart(edited.Object) && chosen(edited.Ref) {
			p.revert(stage, edited.Ref)
		}
	}
	if created := p.tagRef(mesh.Default); slices.Contains(p.Record.Created, created) && chosen(created) {
		for _, object := range p.tagObjects(mesh.Default) {
			p.delete(stage, object, "the upgrade created this tag")
		}
	}
	p.dropAddedTagServices(stage)
}

func (p *planner) revertNamespaces() {
	stage := p.stage("Put the namespace labels back")
	for _, namespace := range snapshot.Namespaces.In(p.Mesh.Snapshot) {
		a := p.namespaceSite(namespace.Name)
		if edit, description := p.relabel(a, p.original(a)); edit != nil {
			stage.Add("label", a.Object, description, *edit)
		}
	}
}

// revert gives an object's edited fields their original values.
func (p *planner) revert(stage *step.Stage, target step.Ref) {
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
		stage.Add("patch", target.Object, description, *edit)
	}
}

// holdBack leads some namespaces to the old revision, through the hold tag where their own has moved.
func (p *planner) holdBack(options RollbackOptions) {
	namespaces := slices.Clone(options.Namespaces)
	for _, w := range p.Mesh.Workloads {
		if _, ownLabels := p.templateSite(w); options.Wave != nil && options.covers(w.Ref) && w.Injected() &&
			!ownLabels {
			namespaces = append(namespaces, w.Ref.Namespace)
		}
	}
	if options.Wave != nil {
		namespaces = append(namespaces, options.Wave.Namespaces...)
	}
	p.holdGateways()
	p.holds = slices.DeleteFunc(p.holds, func(hold hold) bool { return options.covers(gatewayRef(hold.gateway)) })
	stage := p.stage("Point the namespaces at " + p.from)
	for _, name := range namespaces {
		if !p.Mesh.Terminating(name) {
			p.pointNamespaceAt(stage, name, p.from, true)
		}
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
func (p *planner) returnGateways(options RollbackOptions, h destination) {
	for _, w := range p.Mesh.Workloads {
		switch {
		case !options.covers(w.Ref):
		case w.Role == mesh.RoleComponentGateway && !options.KeepPods:
			p.restoreComponent(p.stage("Put back "+w.Ref.String()), w, options.Saved)
		case w.Role == mesh.RoleInjectedGateway && p.concerns(w):
			p.moveInjected(p.stage("Put back "+w.Ref.String()), w, h)
		}
	}
	for _, g := range p.Mesh.Gateways {
		a := p.gatewaySite(g)
		if options.covers(gatewayRef(g)) && p.involves(cmp.Or(g.Owner, a.resolve(p.original(a)).revision)) {
			if g.Owner == p.to && a.resolve(a.now()).revision == p.from {
				p.note(
					"Gateway API gateways that follow a tag or a namespace roll back together, the moment that does.")
			}
			p.moveKubeGateway(p.stage("Put back "+g.Ref().String()), g, h)
		}
	}
}

func (p *planner) removeNewRevision(keep bool) {
	switch {
	case keep:
	case p.Record.Adopted && p.Mesh.Revision(p.to) != nil && p.Mesh.Revision(p.to).GitOwner() != "":
		p.note("Revision %s came from Git, so its removal is for you to commit once all is back.", p.to)
	case p.Record.Adopted:
		p.note("Revision %s was there before the upgrade began, so it stays installed.", p.to)
	case len(p.plan.LeftBehind) > 0:
		p.note("Revision %s stays installed until nothing is left behind.", p.to)
	default:
		if p.isInstalled(p.to) {
			stage := p.stageOf(step.Removing, "Remove revision "+p.to)
			stage.Steps = append(stage.Steps,
				step.Check("check", "nothing depends on "+p.to+" any more", step.CheckUnused{Revision: p.to}))
			p.uninstall(stage, p.to)
		}
	}
}
