package app

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// helmReleases names the releases of an upgrade, or returns nil if Helm did not install the old revision.
func helmReleases(m *mesh.Mesh, u upgrade) *plan.HelmReleases {
	if u.source.Installer != mesh.InstallerHelm {
		return nil
	}
	from := mesh.ReleaseOf(u.source.Deployment)
	releases := &plan.HelmReleases{From: from, To: mesh.ReleaseName{
		Namespace: from.Namespace, Name: strings.TrimSuffix(from.Name, "-"+u.FromRevision) + "-" + u.Revision,
	}}
	if installed := m.Revision(u.Revision); installed != nil {
		releases.To = mesh.ReleaseOf(installed.Deployment)
	}
	if validator := snapshot.ValidatingWebhooks.Get(m.Snapshot, "", mesh.DefaultValidator); validator != nil {
		releases.Base = mesh.ReleaseOf(validator)
	}
	if crd := snapshot.CRDs.Get(m.Snapshot, "", snapshot.VirtualServices.String()); crd != nil && mesh.ReleaseOf(crd).Name != "" {
		releases.Base = mesh.ReleaseOf(crd)
	}
	return releases
}

// helmValues returns what the new istiod gets: the old release's values without their version pins, and the overlay on top.
func (s *Session) helmValues(ctx context.Context, u upgrade) (*overlay.Overlay, error) {
	name := mesh.ReleaseOf(u.source.Deployment)
	old, err := installer.ReadRelease(ctx, s.Cluster, name)
	if err != nil || u.Overlay.IsOperator() {
		return u.Overlay, err
	}
	if old == nil || old.Chart != "istiod" {
		return nil, fmt.Errorf("%s is not a release of Istio's istiod chart, or Helm keeps no Secret for it; "+
			"install revision %s the way that one was, then run canary to adopt it", name.Ref(), u.Revision)
	}
	carried := plan.Readdressed(old.Carried(u.To.String()), u.FromRevision, u.Revision).With(u.Revision, "revision")
	files := []overlay.File{{Name: "the values of " + name.Ref().String(), Data: carried.YAML()}}
	if u.Overlay != nil {
		files = append(files, overlay.File{Name: "the overlay", Data: u.Overlay.YAML()})
	}
	return overlay.Parse(files, nil)
}

// readReleases returns those of the control planes, the gateways and the node agents.
func (j *job) readReleases(ctx context.Context) ([]*plan.HelmRelease, error) {
	var names []mesh.ReleaseName
	if helm := j.record().Helm; helm != nil {
		names = append(names, helm.Base, helm.From, helm.To)
	}
	for _, w := range j.mesh.Workloads {
		if w.Object != nil && (w.Role == mesh.RoleInjectedGateway || w.Role == mesh.RoleNodeAgent) && mesh.IstioChart(w.Object) {
			names = append(names, mesh.ReleaseOf(w.Object))
		}
	}
	var releases []*plan.HelmRelease
	for i, name := range names {
		if name.Name == "" || slices.Contains(names[:i], name) {
			continue
		}
		r, err := installer.ReadRelease(ctx, j.Cluster, name)
		if err != nil {
			return nil, err
		}
		if r != nil {
			releases = append(releases, r)
		}
	}
	return releases, nil
}

// withPlannedReleases lets the tags that canary moves right after its install pass to the new release.
func (j *job) withPlannedReleases(ctx context.Context, u upgrade, releases []*plan.HelmRelease) ([]*plan.HelmRelease, error) {
	if j.record().Helm == nil {
		return releases, nil
	}
	planned, err := j.helm.Planned(ctx, j.installRequest(u))
	// The first of a name counts.
	return slices.Concat(planned, releases), err
}

// findHelm returns the job's helm, set to the charts of a version.
func (j *job) findHelm(ctx context.Context, version release.Version) (_ *installer.Helm, err error) {
	if j.helm == nil {
		if j.helm, err = installer.FindHelm(ctx, j.Cluster); err != nil {
			return nil, err
		}
		j.executor.Helm = j.helm.Do
	}
	j.helm.Version, j.helm.Charts = version, j.Charts
	if record := j.record(); record.Active() {
		if j.Charts == "" {
			j.helm.Charts = record.Charts
		}
		if record.Helm != nil {
			j.helm.Releases = *record.Helm
		}
		j.helm.Resuming = j.resuming
	}
	return j.helm, nil
}

// requireHelm makes sure, before the first write, of helm and of every chart that the plan needs.
func (j *job) requireHelm(ctx context.Context, p *plan.Plan) error {
	steps := p.HelmSteps()
	if len(steps) == 0 {
		return nil
	}
	version, err := release.Parse(j.record().To)
	if err != nil {
		return err
	}
	helm, err := j.findHelm(ctx, version)
	if err != nil {
		return err
	}
	return helm.CheckCharts(ctx, steps)
}
