package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// partsOf picks the objects of one of istioctl's components. A gateway's are told by the names that its chart gives them.
func partsOf(w *mesh.Workload, objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	names := []string{w.Ref.Name, w.Ref.Name + "-service-account", w.Ref.Name + "-sds"}
	return slices.DeleteFunc(slices.Clone(objects), func(o *unstructured.Unstructured) bool {
		if w.Role == mesh.RoleNodeAgent {
			return w.Object == nil || o.GetLabels()[mesh.ComponentLabel] != w.Object.GetLabels()[mesh.ComponentLabel]
		}
		return o.GetNamespace() != w.Ref.Namespace || !slices.Contains(names, o.GetName())
	})
}

// installedWith returns the revision whose uninstall would delete an object, or "".
func (p *planner) installedWith(target Target) string {
	for _, object := range p.Installed {
		if TargetOf(object) == target {
			return object.GetLabels()[mesh.RevisionLabel]
		}
	}
	return ""
}

// upgradeComponent renders one of istioctl's own gateways or node agents again. A Service is only relabelled,
// so that it keeps its ports and its load balancer.
func (p *planner) upgradeComponent(stage *Stage, w *mesh.Workload, rendered []*unstructured.Unstructured) {
	if w.Object.GetLabels()[mesh.RevisionLabel] == p.to {
		if w.Runs(p.from) || p.awaitsGate(w, p.to) {
			p.move(stage, w, Move{Revision: proxyRevision(w, p.to)}, "it had begun to move to "+p.to)
		}
		return
	}
	if owner := p.gitOwner(workloadTarget(w)); owner != "" {
		p.leave(w.Ref, owner+" owns it, and would undo a direct write", "commit its manifest as istioctl "+p.Record.To+" renders it with --revision "+p.to)
		return
	}
	parts := partsOf(w, rendered)
	main := slices.IndexFunc(parts, func(o *unstructured.Unstructured) bool { return TargetOf(o) == workloadTarget(w) })
	if main < 0 {
		p.leave(w.Ref, "istioctl installed it, but the overlay does not describe it",
			"run promote again with -f and an overlay that does, or upgrade it with its own file and --revision "+p.to)
		return
	}
	// The workload goes last, so that its label tells a later run whether all parts are done.
	workload := parts[main]
	for _, part := range append(slices.Delete(parts, main, main+1), workload) {
		target := TargetOf(part)
		switch owner := p.installedWith(target); {
		case target.Kind == snapshot.Services.Kind:
			p.relabelService(stage, part)
		case owner == "":
			stage.add("create", target.Object, "new in "+p.Record.To, Create{part, true})
		case owner == p.from:
			stage.add("apply", target.Object, "for Istio "+p.Record.To, Replace{part})
		}
	}
	p.move(stage, w, Move{Revision: proxyRevision(w, p.to), Rolls: true}, "until its pods are ready on "+p.to)
}

func (p *planner) relabelService(stage *Stage, rendered *unstructured.Unstructured) {
	target := TargetOf(rendered)
	if p.current(target) == nil || p.drifted(target) {
		return
	}
	wants := []want{{revisionLabelPath, ValueOf(p.to)}}
	for _, key := range []string{"operator.istio.io/version", "app.kubernetes.io/version"} {
		if value, set := rendered.GetLabels()[key]; set {
			wants = append(wants, want{Path{"metadata", "labels", key}, ValueOf(value)})
		}
	}
	if edit := p.change(target, wants...); edit != nil {
		stage.add("label", target.Object, "only its labels change, so it keeps its address", *edit)
	}
}

// halfRestored reports whether a restore was cut short before it handed the fields back to their managers.
func (p *planner) halfRestored(saved *unstructured.Unstructured) bool {
	ours := func(o *unstructured.Unstructured) bool {
		return slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager })
	}
	return len(saved.GetManagedFields()) > 0 && !ours(saved) &&
		slices.ContainsFunc(p.Installed, func(live *unstructured.Unstructured) bool { return TargetOf(live) == TargetOf(saved) && ours(live) })
}

// restoreComponent undoes upgradeComponent from the saved objects.
func (p *planner) restoreComponent(stage *Stage, w *mesh.Workload, saved []*unstructured.Unstructured) {
	for _, part := range partsOf(w, saved) {
		if target := TargetOf(part); p.installedWith(target) != p.from || p.halfRestored(part) {
			stage.add("restore", target.Object, "as it was before the upgrade", Restore{part})
		}
	}
	p.revert(stage, targetIn(snapshot.Services.Resource, w.Object))
	for _, part := range partsOf(w, p.Installed) {
		if target := TargetOf(part); slices.Contains(p.Record.Created, target) {
			stage.add("delete", target.Object, "the upgrade created it", Delete{Target: target, UID: part.GetUID()})
		}
	}
	restored := slices.ContainsFunc(saved, func(o *unstructured.Unstructured) bool { return TargetOf(o) == workloadTarget(w) })
	switch onNew := w.Object.GetLabels()[mesh.RevisionLabel] == p.to; {
	case onNew && !restored:
		p.leave(w.Ref, "something other than this plugin moved it to "+p.to+", so there is no saved copy",
			"install it again with the old istioctl and --revision "+p.from)
	case onNew || w.Runs(p.to):
		p.move(stage, w, Move{Revision: proxyRevision(w, p.from), Rolls: onNew}, "until its pods are ready on "+p.from)
	}
}
