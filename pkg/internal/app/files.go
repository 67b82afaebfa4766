package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/repository"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// PrecheckFiles judges each variant in the files, and joins the reports. Overlays are the names given to -f.
func PrecheckFiles(
	ctx context.Context, driver *live.Driver, contents *repository.Contents, target targets.Target, overlays []string,
) (_ *api.PrecheckReport, err error) {
	own, istioNamespace := &live.AtHand{}, driver.IstioNamespace
	if target.To.Known() {
		if own, err = driver.FindOffline(ctx, target.To, !target.SkipIstioctl, target.Charts); err != nil {
			return nil, err
		}
	}
	if contents.Files == nil {
		return PrecheckOffline(ctx, contents.Variants[0].Snapshot, istioNamespace, target, own)
	}
	if !target.To.Known() {
		return nil, adviceOn(withVersions(contents.Variants, target))
	}
	waivers, err := rules.ParseWaivers(target.Waivers)
	if err != nil {
		return nil, err
	}
	var reports []*api.PrecheckReport
	var extra []api.Finding
	var refusal error
	for _, v := range withVersions(contents.Variants, target) {
		report, err := PrecheckOffline(ctx, v.Snapshot, cmp.Or(istioNamespace, v.istioNamespace), v.target, own)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case err == nil:
			place(report, v.Variant, overlays)
			reports = append(reports, report)
		case v.arrived:
			extra = append(extra, precheck.AlreadyThere(v.version, v.controlPlane...))
		default:
			extra = append(extra, precheck.NotJudged(err, v.controlPlane...))
		}
		refusal = cmp.Or(refusal, v.explain(err))
	}
	if len(reports) == 0 {
		return nil, refusal
	}
	report := precheck.Join(reports, contents.Files, waivers, extra...)
	if contents.Variants[0].Snapshot.Manifests || precheck.Broken(report) != nil ||
		report.Verdict == api.VerdictBlocked {
		report.Preview = ""
	}
	switch {
	case report.Verdict == api.VerdictBlocked:
		report.Next = "fix the blockers, then run the same command again"
	case precheck.Broken(report) != nil:
		report.Next = "correct the files that cannot be read, then run the same command again"
	case !contents.Variants[0].Snapshot.Manifests:
	case report.Verdict == api.VerdictUnknown:
		report.Next = "give --snapshot the folders of one cluster at a time"
	default:
		report.Next = "on the cluster, run: " + phases.Plugin + " precheck --to " + report.To
	}
	return report, nil
}

// adviceOn says how each version in the files stands, and leads on from the oldest.
func adviceOn(variants []variant) error {
	var running []release.Version
	for _, v := range variants {
		if v.version.Known() && !slices.Contains(running, v.version) {
			running = append(running, v.version)
		}
	}
	return noTargetFor(running, variants[0].Snapshot, variants[0].target)
}

// variant is one with the upgrade that it is judged for.
type variant struct {
	repository.Variant
	target         targets.Target
	istioNamespace string
	// controlPlane is what tells the version. Arrived is set where that is the target or later.
	controlPlane []api.Object
	version      release.Version
	arrived      bool
}

// withVersions puts the oldest first. A variant that tells no version is taken to run the oldest of the others.
func withVersions(given []repository.Variant, target targets.Target) (all []variant) {
	var known []release.Version
	for _, v := range given {
		all = append(all, newVariant(v, target))
		if last := all[len(all)-1]; last.version.Has(release.Upgradable) && last.version.Known() {
			known = append(known, last.version)
		}
	}
	for i, v := range all {
		if !v.version.Known() && len(known) > 0 && v.Snapshot.Manifests {
			all[i].version = slices.MinFunc(known, release.Version.Compare)
			all[i].target.From = all[i].version
		}
		v = all[i]
		all[i].arrived = v.version.Known() && (target.To.Admits(v.version) || target.To.Compare(v.version) < 0)
	}
	slices.SortStableFunc(all, func(a, b variant) int { return a.version.Compare(b.version) })
	return all
}

// newVariant takes the version from --from, else from an istiod Deployment, else from a declaration.
func newVariant(given repository.Variant, target targets.Target) variant {
	v := variant{Variant: given, target: target, version: target.From}
	switch m, err := mesh.Build(v.Snapshot, ""); {
	case err != nil:
	case len(m.Revisions) > 0:
		if source, err := m.Source(target.FromRevision, target.From, target.To.Revision()); err == nil {
			v.version, v.controlPlane = cmp.Or(v.version, source.Version), v.Places[source.Ref()]
		}
	case v.Install != nil:
		v.version, v.controlPlane = cmp.Or(v.version, v.Install.Version), []api.Object{v.Install.Object}
		v.target.From, v.target.Declared, v.target.DeclaredBy = v.version, v.Install.Settings, v.Install.Object
		v.istioNamespace = v.Install.IstioNamespace
	}
	return v
}

// explain says where a version that the user did not give has come from.
func (v variant) explain(err error) error {
	if err == nil || v.Install == nil || !v.Install.Version.Known() || v.Install.Version != v.target.From {
		return err
	}
	return fmt.Errorf("%w; %s declares %s, so if another version runs, give it with --from", err, v.Install.Object,
		v.version.AsGiven())
}

// place gives each object of a finding its file and line.
func place(report *api.PrecheckReport, v repository.Variant, overlays []string) {
	for i, f := range report.Findings {
		placed := []api.Object{}
		for _, object := range f.Objects {
			places := slices.Clone(v.Places[object])
			if object.Kind == precheck.OverlayKind {
				for _, name := range overlays {
					places = append(places, api.Object{Kind: object.Kind, Name: object.Name, File: name, Line: 1})
				}
			}
			if len(places) == 0 {
				places = []api.Object{object}
			}
			placed = append(placed, places...)
		}
		report.Findings[i].Objects = placed
	}
}
