package plan

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// chartMove returns the change that takes the release of a gateway or a node agent to a revision's version, or nil.
func (p *planner) chartMove(w *mesh.Workload, revision string) *step.Helm {
	if w.Object == nil {
		return nil
	}
	r := p.Releases.Named(mesh.ReleaseOf(w.Object))
	if r == nil || !slices.Contains([]string{"gateway", "cni", "ztunnel"}, r.Chart) ||
		p.gitOwner(workloadRef(w)) != "" {
		return nil
	}
	if revision == p.from {
		number := p.Record.UpgradedFrom(r.ReleaseName)
		if number == 0 || !p.differsFromUndo(r, w) {
			return nil
		}
		return &step.Helm{ReleaseName: r.ReleaseName, Op: step.HelmRollback, Number: number}
	}
	move := new(withValues(r, r.Values))
	version, _ := release.Parse(p.Record.To) // It was checked when the journal was read.
	if move.Number = r.Number; r.Version.Compare(version) <= 0 {
		move.Chart, move.Version, move.Values = r.Chart, version, r.Carried(p.Record.To)
	}
	move.Values = settings.Readdressed(move.Values, p.from, p.to)
	// ztunnel finds istiod by the revision's own name, so it follows no tag.
	renamed := r.Values.Text("revision") != p.to &&
		(r.Chart == "ztunnel" || r.Values.Text("revision") == p.from && p.from != mesh.Default)
	if renamed {
		move.Values = move.Values.With(p.to, "revision")
	}
	current := r.Version.String() == p.Record.To || move.Chart == ""
	if current && !renamed && !p.unfinished(r, w) {
		return nil
	}
	move.Changes = settings.Diff(r, &settings.Release{
		ReleaseName: r.ReleaseName, Version: move.Version, Values: move.Values,
	})
	return move
}

// unfinished reports whether the workload is of another chart than its release, as after a Helm run that was cut short.
func (p *planner) unfinished(r *settings.Release, w *mesh.Workload) bool {
	chart := w.Object.GetLabels()["helm.sh/chart"]
	return chart != "" && !strings.HasSuffix(chart, "-"+r.Version.String())
}

func (p *planner) differsFromUndo(r *settings.Release, w *mesh.Workload) bool {
	return r.Version.String() == p.Record.To && p.Record.To != p.Record.From || r.Values.Text("revision") == p.to ||
		p.unfinished(r, w)
}

func describeHelm(h *step.Helm, version string) string {
	switch {
	case h.Op == step.HelmRollback:
		return fmt.Sprintf("helm rollback %s %d", h.Name, h.Number)
	case h.Chart == "":
		return fmt.Sprintf("helm upgrade %s to the new revision, keeping its newer chart", h.Name)
	}
	return fmt.Sprintf("helm upgrade %s to chart %s %s, with its values", h.Name, h.Chart, version)
}

// uninstallRelease is false where Helm does not own the revision.
func (p *planner) uninstallRelease(stage *step.Stage, revision string) bool {
	r := p.revisionRelease(revision)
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

func (p *planner) revisionRelease(revision string) *settings.Release {
	var name mesh.ReleaseName
	switch {
	case p.Record.Helm == nil:
		return nil
	case revision == p.from:
		name = p.Record.Helm.From
	default:
		name = p.Record.Helm.To
	}
	// Another chart, such as one that wraps Istio's, may hold more than the revision, and has other values.
	if r := p.Releases.Named(name); r != nil && r.Chart == "istiod" {
		return r
	}
	return nil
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
			withValues(base, base.Values.With(now, "defaultRevision")))
	}
}

func revisionOf(object metav1.Object) string { return object.GetLabels()[mesh.RevisionLabel] }

// withValues changes a release's values, and keeps its chart.
func withValues(r *settings.Release, values *overlay.Overlay) step.Helm {
	return step.Helm{ReleaseName: r.ReleaseName, Op: step.HelmUpgrade, Version: r.Version, Values: values}
}

// HelmInstall returns the upgrades that install the new revision: the base chart for its CRDs, unless that is as new
// already, and istiod.
func HelmInstall(in Input, version release.Version, values *overlay.Overlay) []step.Helm {
	names := in.Record.Helm
	values = values.With(in.Record.ToRevision, "revision").With([]string{}, "revisionTags")
	istiod := step.Helm{ReleaseName: names.To, Chart: "istiod", Version: version, Values: values}
	base := in.Releases.Named(names.Base)
	if base == nil || base.Chart != "base" || base.Version.Compare(version) >= 0 {
		return []step.Helm{istiod}
	}
	values = base.Carried(version.String())
	// The default validator stays where it is, also if it was moved behind Helm's back.
	if tag := in.Mesh.Tag(mesh.Default); tag != nil && tag.Validator != nil && base.DefaultRevision() != "" {
		if now := mesh.ValidatorRevision(tag.Validator); now != "" && now != base.DefaultRevision() {
			values = values.With(now, "defaultRevision")
		}
	}
	return []step.Helm{{ReleaseName: base.ReleaseName, Chart: "base", Version: version, Values: values}, istiod}
}

// ClearPending has a plan first delete the records of Helm runs that died with the plugin, as Helm would refuse to go
// on. It returns the releases of the plan that a run of someone else's is changing.
func ClearPending(in Input, plan *step.Plan) (others []api.Problem) {
	ops := map[mesh.ReleaseName]step.HelmOp{}
	for _, action := range step.Actions[step.Action](plan.Stages...) {
		for _, helm := range step.HelmSteps(action) {
			ops[helm.ReleaseName] = helm.Op
		}
	}
	stage := &step.Stage{Title: "Clear what an interrupted Helm run left"}
	for _, r := range in.Releases {
		switch op, planned := ops[r.ReleaseName]; {
		case r.Pending == nil:
		case slices.Contains(in.Record.HelmRuns, r.Pending.Run):
			if op != step.HelmUninstall {
				stage.Add("delete", r.Pending.Secret.Object, "this upgrade's Helm run made it, and never ended",
					r.Pending.Secret)
			}
		case planned:
			others = append(others, api.Problem{
				Object: r.Ref(), Reason: "another Helm run is changing it, or died doing so",
				Fix: fmt.Sprintf("wait for it; if it is dead, run: kubectl delete secret %s -n %s",
					r.Pending.Secret.Name, r.Namespace),
			})
		}
	}
	if len(stage.Steps) > 0 {
		plan.Stages = slices.Insert(plan.Stages, 0, stage)
	}
	return others
}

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
