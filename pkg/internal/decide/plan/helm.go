package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/helm"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// chartMove is nil also where Git owns the workload.
func (p *planner) chartMove(w *mesh.Workload, revision string) *step.Helm {
	if w.Object == nil || p.gitOwner(workloadRef(w)) != "" {
		return nil
	}
	return p.Helm().Move(w, revision)
}

// uninstallRelease is false where Helm does not own the revision.
func (p *planner) uninstallRelease(stage *step.Stage, revision string) bool {
	r := p.Helm().Istiod(revision)
	if r == nil {
		return false
	}
	added := stage.Add("uninstall", r.Ref(), "helm uninstall, which deletes the objects of revision "+revision,
		step.Helm{ReleaseName: r.ReleaseName, Op: step.HelmUninstall})
	for _, object := range r.Objects {
		// Its tags have passed to the other release by then.
		if target := step.RefOf(object); object.GetLabels()[mesh.TagLabel] == "" ||
			!p.passed[object.GetLabels()[mesh.TagLabel]] {
			added.Objects = append(added.Objects, target.Object)
			p.assume(target, nil)
		}
	}
	slices.SortFunc(added.Objects, api.Object.Compare)
	return true
}

// syncDefaultRevision keeps the base release from pointing the validator back at its next upgrade.
func (p *planner) syncDefaultRevision(stage *step.Stage) {
	base, validator := p.Releases.Named(p.Record.Helm.Base), p.current(defaultValidator)
	if base == nil || validator == nil || p.gitOwner(defaultValidator) != "" ||
		mesh.ReleaseOf(validator) != base.ReleaseName {
		return
	}
	if now := revisionOf(validator); p.involves(now) && now != base.DefaultRevision() {
		stage.Add("helm", base.Ref(), "defaultRevision: "+now,
			helm.WithValues(base, base.Values.With(now, "defaultRevision")))
	}
}

func revisionOf(object metav1.Object) string { return object.GetLabels()[mesh.RevisionLabel] }

// disown gives up the fields that a release now holds with the same values, or its next upgrade would conflict.
// What the release does not know of stays claimed, so that such an upgrade fails and does not undo it.
func (p *planner) disown() {
	var claimed []step.Ref
	for _, r := range snapshot.MeshResources() {
		for _, object := range p.Mesh.Snapshot.Objects(r) {
			if slices.ContainsFunc(object.GetManagedFields(), snapshot.WrittenByPlugin) {
				claimed = append(claimed, step.RefIn(r, object))
			}
		}
	}
	for _, write := range step.Writes(p.plan.Stages...) {
		claimed = append(claimed, write.Ref)
	}
	stage, seen := p.stageOf(step.Closing, "Leave Helm's fields to Helm"), map[step.Ref]bool{}
	for _, target := range claimed {
		object := p.current(target)
		if object != nil && !seen[target] && p.Releases.Named(mesh.ReleaseOf(object)) != nil &&
			p.gitOwner(target) == "" && !p.departsFromRelease(target) {
			stage.Add("patch", target.Object, "drop the field manager "+step.FieldManager,
				step.Edit{Ref: target, Derived: true, Disown: true})
		}
		seen[target] = true
	}
}

func (p *planner) departsFromRelease(target step.Ref) bool {
	if w := p.Mesh.Workload(target.Object); w != nil {
		return mesh.IsTempTag(p.template(w).Labels[mesh.RevisionLabel])
	}
	webhook, is := p.current(target).(*injector)
	return is && mesh.IsDeactivated(webhook)
}
