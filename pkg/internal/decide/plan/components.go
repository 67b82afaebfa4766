package plan

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/component"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// installedWith returns the revision whose uninstall would delete an object, or "".
func (p *planner) installedWith(target step.Ref) string {
	for _, object := range p.Installed {
		if step.RefOf(object) == target {
			return object.GetLabels()[mesh.RevisionLabel]
		}
	}
	return ""
}

// upgradeComponent renders one of istioctl's own gateways or node agents again. A Service is only relabelled,
// so that it keeps its ports and its load balancer.
func (p *planner) upgradeComponent(stage *step.Stage, w *mesh.Workload, rendered []*unstructured.Unstructured) {
	if w.Object.GetLabels()[mesh.RevisionLabel] == p.to {
		if w.Runs(p.from) || p.awaitsGate(w, p.to) {
			p.move(stage, w, step.Move{Revision: proxyRevision(w, p.to)}, "it had begun to move to "+p.to)
		}
		return
	}
	if owner := p.gitOwner(workloadRef(w)); owner != "" {
		p.leave(w.Ref, owner+" owns it, and would undo a direct write",
			"commit its manifest as istioctl "+p.Record.To+" renders it with --revision "+p.to)
		return
	}
	parts := component.PartsOf(w, rendered)
	main := slices.IndexFunc(parts, func(o *unstructured.Unstructured) bool { return step.RefOf(o) == workloadRef(w) })
	if main < 0 {
		p.leave(w.Ref, "istioctl installed it, but the overlay does not describe it",
			"run promote again with -f and an overlay that does, or upgrade it with its own file and --revision "+p.to)
		return
	}
	// The workload goes last, so that its label tells a later run whether all parts are done.
	workload := parts[main]
	for _, part := range append(slices.Delete(parts, main, main+1), workload) {
		target := step.RefOf(part)
		switch owner := p.installedWith(target); {
		case target.Kind == snapshot.Services.Kind:
			p.relabelService(stage, part)
		case owner == "":
			stage.Add("create", target.Object, "new in "+p.Record.To, step.Create{Object: part, Lasting: true})
		case owner == p.from:
			stage.Add("apply", target.Object, "for Istio "+p.Record.To, step.Replace{Object: part})
		}
	}
	p.move(stage, w, step.Move{Revision: proxyRevision(w, p.to), Rolls: true}, "until its pods are ready on "+p.to)
}

func (p *planner) relabelService(stage *step.Stage, rendered *unstructured.Unstructured) {
	target := step.RefOf(rendered)
	if p.current(target) == nil || p.drifted(target) {
		return
	}
	wants := []want{{revisionLabelPath, step.ValueOf(p.to)}}
	for _, key := range []string{"operator.istio.io/version", "app.kubernetes.io/version"} {
		if value, set := rendered.GetLabels()[key]; set {
			wants = append(wants, want{step.Path{"metadata", "labels", key}, step.ValueOf(value)})
		}
	}
	if edit := p.change(target, wants...); edit != nil {
		stage.Add("label", target.Object, "only its labels change, so it keeps its address", *edit)
	}
}

// halfRestored reports whether a restore was cut short before it handed the fields back to their managers.
func (p *planner) halfRestored(saved *unstructured.Unstructured) bool {
	ours := func(o *unstructured.Unstructured) bool {
		return slices.ContainsFunc(o.GetManagedFields(), snapshot.WrittenByPlugin)
	}
	return len(saved.GetManagedFields()) > 0 && !ours(saved) &&
		slices.ContainsFunc(p.Installed, func(live *unstructured.Unstructured) bool {
			return step.RefOf(live) == step.RefOf(saved) && ours(live)
		})
}

// replaced reports whether the plugin moved a component, which it does not do without relabelling its Service.
func (p *planner) replaced(w *mesh.Workload) bool {
	_, edited := p.edited[step.RefIn(snapshot.Services.Resource, w.Object)]
	return edited
}

// restore keeps what others have changed since the object was saved.
func (p *planner) restore(stage *step.Stage, saved *unstructured.Unstructured) {
	target, description := step.RefOf(saved), "as it was before the upgrade"
	for _, live := range p.Installed {
		if step.RefOf(live) != target {
			continue
		}
		var kept, lost []string
		if saved, kept, lost = component.WithOthersChanges(saved, live); len(kept) > 0 {
			description += ", keeping what " + strings.Join(kept, " and ") + " set"
		}
		if len(lost) > 0 {
			p.leave(target.Object, "going back undoes a later change to "+strings.Join(lost, " and "),
				"make that change again if it is still wanted")
		}
	}
	stage.Add("restore", target.Object, description, step.Restore{Object: saved})
}

// restoreComponent undoes upgradeComponent from the saved objects.
func (p *planner) restoreComponent(stage *step.Stage, w *mesh.Workload, saved []*unstructured.Unstructured) {
	injector := p.injectorOnceRestored(w, saved)
	if injector == p.to && w.Runs(p.to) {
		p.leave(w.Ref, "as it was before, it follows a tag that has moved, so its pods would stay on "+p.to,
			"take the tag back too, with a rollback of the whole cluster")
		return
	}
	for _, part := range component.PartsOf(w, saved) {
		if target := step.RefOf(part); p.installedWith(target) != p.from || p.halfRestored(part) {
			p.restore(stage, part)
		}
	}
	p.revert(stage, step.RefIn(snapshot.Services.Resource, w.Object))
	for _, part := range component.PartsOf(w, p.Installed) {
		if target := step.RefOf(part); slices.Contains(p.Record.Created, target) {
			stage.Add("delete", target.Object, "the upgrade created it", step.Delete{Ref: target, UID: part.GetUID()})
		}
	}
	restored := slices.ContainsFunc(saved, func(o *unstructured.Unstructured) bool {
		return step.RefOf(o) == workloadRef(w)
	})
	switch onNew := w.Object.GetLabels()[mesh.RevisionLabel] == p.to; {
	case onNew && !restored && p.replaced(w):
		p.leave(w.Ref, "its saved copy is missing, as Secret meshupgrade-journal was deleted",
			"install it again with the old istioctl and --revision "+p.from)
	case onNew && !restored:
		p.leave(w.Ref, "something other than this plugin moved it to "+p.to+", so there is no saved copy",
			"install it again with the old istioctl and --revision "+p.from)
	case onNew || w.Runs(p.to):
		move := step.Move{Revision: proxyRevision(w, p.from), Rolls: onNew}
		// A template that is back already rolls nothing, though its pods were injected by way of a tag.
		if !onNew && injector != "" {
			move.Method = step.ByRestart
		}
		p.move(stage, w, move, "until its pods are ready on "+p.from)
	}
}

// injectorOnceRestored returns the revision that would inject a gateway's saved template, or "".
func (p *planner) injectorOnceRestored(w *mesh.Workload, saved []*unstructured.Unstructured) string {
	for _, object := range saved {
		if step.RefOf(object) == workloadRef(w) && w.Role == mesh.RoleComponentGateway &&
			w.Ref.Kind == snapshot.Deployments.Kind {
			template := &step.Convert(object, &appsv1.Deployment{}).Spec.Template
			return p.routing.Inject(w.Ref.Namespace, template).Revision
		}
	}
	return ""
}
