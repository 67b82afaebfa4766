package plan

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// HelmRelease is a release as it was last deployed.
type HelmRelease struct {
	mesh.ReleaseName
	// Chart is the chart's published name, such as istiod.
	Chart   string
	Version release.Version
	// Number is what Helm calls the revision.
	Number int
	// Values are those that the user supplied.
	Values  *overlay.Overlay
	Objects []*unstructured.Unstructured
}

// HelmReleases names the releases of an upgrade. Base is zero where no release owns the CRDs.
type HelmReleases struct {
	Base mesh.ReleaseName `json:"base,omitzero"`
	From mesh.ReleaseName `json:"from"`
	To   mesh.ReleaseName `json:"to"`
}

// HelmUndo is the number that a gateway's or node agent's release had before it was upgraded.
type HelmUndo struct {
	mesh.ReleaseName
	Number int `json:"number"`
}

func (p *planner) release(name mesh.ReleaseName) *HelmRelease {
	if i := slices.IndexFunc(p.Releases, func(r *HelmRelease) bool { return r.ReleaseName == name }); i >= 0 {
		return p.Releases[i]
	}
	return nil
}

// Text returns the value at a path, or "" if it is no string.
func (r *HelmRelease) Text(path ...string) string { return textAt(r.Values, path...) }

// DefaultRevision returns where a base release points the default validator, or "" if it renders none.
func (r *HelmRelease) DefaultRevision() string {
	if _, set := r.Values.Get("defaultRevision"); !set {
		return mesh.Default
	}
	return r.Text("defaultRevision")
}

// chartMove returns the change that takes the release of a gateway or a node agent to a revision's version, or nil.
func (p *planner) chartMove(w *mesh.Workload, revision string) *Helm {
	if w.Object == nil {
		return nil
	}
	r := p.release(mesh.ReleaseOf(w.Object))
	if r == nil || !slices.Contains([]string{"gateway", "cni", "ztunnel"}, r.Chart) {
		return nil
	}
	if owner := p.gitOwner(workloadTarget(w)); owner != "" {
		p.note("%s owns release %s, so its chart version is for you to commit.", owner, r.Name)
		return nil
	}
	if revision == p.from {
		i := slices.IndexFunc(p.Record.Upgraded, func(undo HelmUndo) bool { return undo.ReleaseName == r.ReleaseName })
		if i < 0 || !p.differsFromUndo(r, w) {
			return nil
		}
		return &Helm{ReleaseName: r.ReleaseName, Op: HelmRollback, Number: p.Record.Upgraded[i].Number}
	}
	move := &Helm{ReleaseName: r.ReleaseName, Op: HelmUpgrade, Chart: r.Chart, Values: r.Carried(p.Record.To), Number: r.Number}
	version, _ := release.Parse(p.Record.To) // It was checked when the upgrade began.
	if r.Version.Compare(version) > 0 {
		move.Chart, move.Values = "", r.Values
	}
	move.Values = Readdressed(move.Values, p.from, p.to)
	// ztunnel finds istiod by the revision's own name, so it follows no tag.
	renamed := r.Text("revision") != p.to && (r.Chart == "ztunnel" || r.Text("revision") == p.from && p.from != mesh.Default)
	if renamed {
		move.Values = move.Values.With(p.to, "revision")
	}
	current := r.Version.String() == p.Record.To || move.Chart == ""
	if current && !renamed && !p.unfinished(r, w) {
		return nil
	}
	return move
}

// unfinished reports whether the workload is of another chart than its release, as after a Helm run that was cut short.
func (p *planner) unfinished(r *HelmRelease, w *mesh.Workload) bool {
	chart := w.Object.GetLabels()["helm.sh/chart"]
	return chart != "" && !strings.HasSuffix(chart, "-"+r.Version.String())
}

func (p *planner) differsFromUndo(r *HelmRelease, w *mesh.Workload) bool {
	return r.Version.String() == p.Record.To && p.Record.To != p.Record.From || r.Text("revision") == p.to || p.unfinished(r, w)
}

func (h *Helm) describe(version string) string {
	switch {
	case h.Op == HelmRollback:
		return fmt.Sprintf("helm rollback %s %d", h.Name, h.Number)
	case h.Chart == "":
		return fmt.Sprintf("helm upgrade %s to the new revision, keeping its newer chart", h.Name)
	}
	return fmt.Sprintf("helm upgrade %s to chart %s %s, with its values", h.Name, h.Chart, version)
}

// uninstallRelease is false where Helm does not own the revision.
func (p *planner) uninstallRelease(stage *Stage, revision string) bool {
	r := p.revisionRelease(revision)
	if r == nil {
		return false
	}
	step := stage.add("uninstall", r.Ref(), "helm uninstall, which deletes the objects of revision "+revision, Helm{ReleaseName: r.ReleaseName, Op: HelmUninstall})
	for _, object := range r.Objects {
		// Its tags have passed to the other release by then.
		if target := TargetOf(object); object.GetLabels()[mesh.TagLabel] == "" || !p.passed[object.GetLabels()[mesh.TagLabel]] {
			step.Objects = append(step.Objects, target.Object)
			p.assume(target, nil)
		}
	}
	slices.SortFunc(step.Objects, api.Object.Compare)
	return true
}

func (p *planner) revisionRelease(revision string) *HelmRelease {
	switch {
	case p.Record.Helm == nil:
		return nil
	case revision == p.from:
		return p.release(p.Record.Helm.From)
	}
	return p.release(p.Record.Helm.To)
}

// syncDefaultRevision keeps the base release from pointing the validator back at its next upgrade.
func (p *planner) syncDefaultRevision(stage *Stage) {
	base, validator := p.release(p.Record.Helm.Base), p.current(defaultValidator)
	if base == nil || validator == nil || p.gitOwner(defaultValidator) != "" || mesh.ReleaseOf(validator) != base.ReleaseName {
		return
	}
	if now := revisionOf(validator); p.involves(now) && now != base.DefaultRevision() {
		stage.add("helm", base.Ref(), "defaultRevision: "+now, Helm{ReleaseName: base.ReleaseName, Op: HelmUpgrade, Values: base.Values.With(now, "defaultRevision")})
	}
}

func revisionOf(object metav1.Object) string { return object.GetLabels()[mesh.RevisionLabel] }
