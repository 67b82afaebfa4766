// Package helm works out what Helm is to do with the releases of an upgrade. It does no I/O.
package helm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// State is the upgrade, and Helm's releases as they stand.
type State struct {
	Mesh     *mesh.Mesh
	Record   *record.Record
	Releases settings.Releases
}

// Move returns the change that takes the release of a gateway or a node agent to a revision's version, or nil.
func (s State) Move(w *mesh.Workload, revision string) *step.Helm {
	if w.Object == nil {
		return nil
	}
	r, from, to := s.Releases.Named(mesh.ReleaseOf(w.Object)), s.Record.FromRevision, s.Record.ToRevision
	if r == nil || !slices.Contains([]string{"gateway", "cni", "ztunnel"}, r.Chart) {
		return nil
	}
	if revision == from {
		number := s.Record.UpgradedFrom(r.ReleaseName)
		if number == 0 || !s.differsFromUndo(r, w) {
			return nil
		}
		return &step.Helm{ReleaseName: r.ReleaseName, Op: step.HelmRollback, Number: number}
	}
	move := new(WithValues(r, r.Values))
	version, _ := release.Parse(s.Record.To) // It was checked when the journal was read.
	if move.Number = r.Number; r.Version.Compare(version) <= 0 {
		move.Chart, move.Version, move.Values = r.Chart, version, r.Carried(s.Record.To)
	}
	move.Values = settings.Readdressed(move.Values, from, to)
	// ztunnel finds istiod by the revision's own name, so it follows no tag.
	renamed := r.Values.Text("revision") != to &&
		(r.Chart == "ztunnel" || r.Values.Text("revision") == from && from != mesh.Default)
	if renamed {
		move.Values = move.Values.With(to, "revision")
	}
	current := r.Version.String() == s.Record.To || move.Chart == ""
	if current && !renamed && !unfinished(r, w) {
		return nil
	}
	move.Changes = settings.Diff(r, &settings.Release{
		ReleaseName: r.ReleaseName, Version: move.Version, Values: move.Values,
	})
	return move
}

// unfinished reports whether the workload is of another chart than its release, as after a Helm run that was cut short.
func unfinished(r *settings.Release, w *mesh.Workload) bool {
	chart := w.Object.GetLabels()["helm.sh/chart"]
	return chart != "" && !strings.HasSuffix(chart, "-"+r.Version.String())
}

func (s State) differsFromUndo(r *settings.Release, w *mesh.Workload) bool {
	return r.Version.String() == s.Record.To && s.Record.To != s.Record.From ||
		r.Values.Text("revision") == s.Record.ToRevision || unfinished(r, w)
}

// Describe puts what Move returned into words.
func Describe(h *step.Helm, version string) string {
	switch {
	case h.Op == step.HelmRollback:
		return fmt.Sprintf("helm rollback %s %d", h.Name, h.Number)
	case h.Chart == "":
		return fmt.Sprintf("helm upgrade %s to the new revision, keeping its newer chart", h.Name)
	}
	return fmt.Sprintf("helm upgrade %s to chart %s %s, with its values", h.Name, h.Chart, version)
}

// Istiod returns the release of a revision, or nil.
func (s State) Istiod(revision string) *settings.Release {
	var name mesh.ReleaseName
	switch {
	case s.Record.Helm == nil:
		return nil
	case revision == s.Record.FromRevision:
		name = s.Record.Helm.From
	default:
		name = s.Record.Helm.To
	}
	// Another chart, such as one that wraps Istio's, may hold more than the revision, and has other values.
	if r := s.Releases.Named(name); r != nil && r.Chart == "istiod" {
		return r
	}
	return nil
}

// WithValues changes a release's values, and keeps its chart.
func WithValues(r *settings.Release, values *overlay.Overlay) step.Helm {
	return step.Helm{ReleaseName: r.ReleaseName, Op: step.HelmUpgrade, Version: r.Version, Values: values}
}

// Install returns the upgrades that install the new revision: the base chart for its CRDs, unless that is as new
// already, and istiod.
func (s State) Install(version release.Version, values *overlay.Overlay) []step.Helm {
	names := s.Record.Helm
	values = values.With(s.Record.ToRevision, "revision").With([]string{}, "revisionTags")
	istiod := step.Helm{ReleaseName: names.To, Chart: "istiod", Version: version, Values: values}
	base := s.Releases.Named(names.Base)
	if base == nil || base.Chart != "base" || base.Version.Compare(version) >= 0 {
		return []step.Helm{istiod}
	}
	values = base.Carried(version.String())
	// The default validator stays where it is, also if it was moved behind Helm's back.
	if tag := s.Mesh.Tag(mesh.Default); tag != nil && tag.Validator != nil && base.DefaultRevision() != "" {
		if now := mesh.ValidatorRevision(tag.Validator); now != "" && now != base.DefaultRevision() {
			values = values.With(now, "defaultRevision")
		}
	}
	return []step.Helm{{ReleaseName: base.ReleaseName, Chart: "base", Version: version, Values: values}, istiod}
}

// ClearPending has a plan first delete the records of Helm runs that died with the plugin, as Helm would refuse to go
// on. It returns the releases of the plan that a run of someone else's is changing.
func (s State) ClearPending(plan *step.Plan) (others []api.Problem) {
	// Only an uninstall goes past such a record, so what counts is the first that is done to a release.
	first := map[mesh.ReleaseName]step.HelmOp{}
	for _, action := range step.Actions[step.Action](plan.Stages...) {
		for _, helm := range step.HelmSteps(action) {
			if _, known := first[helm.ReleaseName]; !known {
				first[helm.ReleaseName] = helm.Op
			}
		}
	}
	stage := &step.Stage{Title: "Clear what an interrupted Helm run left"}
	for _, r := range s.Releases {
		switch op, planned := first[r.ReleaseName]; {
		case r.Pending == nil:
		case slices.Contains(s.Record.HelmRuns, r.Pending.Run):
			// An install's record stays until its release is next changed, or nothing could uninstall it.
			if planned && op != step.HelmUninstall || !planned && !r.Pending.First() {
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

// HoldsOnly reports whether Helm has a release for the revision, with no workload in it but its istiod.
func (s State) HoldsOnly(revision *mesh.Revision) bool {
	r := s.Istiod(revision.Name)
	return r != nil && !slices.ContainsFunc(s.Mesh.Workloads, func(w *mesh.Workload) bool {
		return w.Object != nil && w.Ref != revision.Ref() && mesh.ReleaseOf(w.Object) == r.ReleaseName
	})
}
