package live

import (
	"context"
	"errors"
	"os/exec"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/validate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// AtHand is what there is of the target to validate objects with. The zero value has nothing.
type AtHand struct {
	// Version is that of the charts or the istioctl that Name names.
	Version release.Version
	Name    string

	target validate.Target
}

// Validate returns nil where nothing is at hand.
func (a *AtHand) Validate(ctx context.Context, s *snapshot.Snapshot) *precheck.Validation {
	if a.target.Manifest == nil {
		return nil
	}
	refusals, err := a.target.Refusals(ctx, s)
	return &precheck.Validation{Refusals: refusals, Err: err}
}

// FindOffline looks for the target's istioctl and charts, and needs no cluster.
func (d *Driver) FindOffline(ctx context.Context, to release.Version, useIstioctl bool, charts string) (*AtHand,
	error) {
	if useIstioctl {
		// Files are judged for any version, so an istioctl that only the environment names need not fit.
		if err := d.findIstioctl(ctx, to, false); err != nil && (d.Istioctl.Path != "" || d.Istioctl.Download) {
			return nil, err
		}
	}
	return d.atHand(ctx, to, useIstioctl, charts)
}

// atHand takes the CRDs from the charts if any were named, and else from istioctl.
func (d *Driver) atHand(ctx context.Context, to release.Version, useIstioctl bool, charts string) (*AtHand, error) {
	found := &AtHand{}
	if useIstioctl && d.istioctl != nil {
		found.target.Manifest, found.target.Validator = d.istioctl.Base, d.istioctl.Validate
		found.Version, found.Name, to = d.istioctl.Version, "the istioctl at hand", d.istioctl.Version
	}
	if charts == "" {
		return found, nil
	}
	if _, err := exec.LookPath("helm"); err != nil {
		return nil, errors.New("--charts needs helm on PATH; install Helm 3 or 4, or pass --istioctl instead")
	}
	helm, err := installer.FindHelm(ctx, d.Cluster, charts)
	if err != nil {
		return nil, err
	}
	found.Name = "the charts"
	found.Version, err = helm.ExactVersion(ctx, to)
	found.target.Manifest = func(ctx context.Context) ([]*unstructured.Unstructured, error) {
		return helm.Base(ctx, found.Version)
	}
	return found, err
}

// validateMesh prefers the CRDs that an install is about to apply.
func (d *Driver) validateMesh(
	ctx context.Context, q observe.Questions, rendered []*unstructured.Unstructured,
) (*precheck.Validation, error) {
	charts := ""
	if q.ByCharts {
		charts = q.Charts
	}
	found, err := d.atHand(ctx, q.To, q.Precheck, charts)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rendered, validate.IsCRD) {
		found.target.Manifest = func(context.Context) ([]*unstructured.Unstructured, error) { return rendered, nil }
	}
	return found.Validate(ctx, d.mesh.Snapshot), nil
}
