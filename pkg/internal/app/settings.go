package app

import (
	"context"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

// withSettings works out all that the new revision is installed with. Helm's values are always carried over;
// istioctl's are recovered where no file was given. It returns what the operator should know about that.
func (s *Session) withSettings(ctx context.Context, m *mesh.Mesh, u *upgrade) (notes []string, err error) {
	switch {
	case u.source.Installer == mesh.InstallerHelm:
		u.settings, err = s.helmValues(ctx, *u)
		return nil, err
	case u.source.Installer != mesh.InstallerIstioctl || u.hasFile():
		return nil, nil
	}
	recovered, gaps, err := installer.Recover(m, u.source, u.To.String())
	if err != nil {
		return nil, err
	}
	u.recovered = true
	if u.settings, err = installer.WithSets(recovered, u.Sets); err != nil {
		return nil, err
	}
	return []string{
		"Without -f, these settings were recovered from revision " + u.FromRevision + ": " + strings.Join(installer.Settings(recovered), ", ") + ".",
		"Not recovered: " + strings.Join(gaps, "; ") + ". If you set any of those, pass your overlay with -f.",
	}, nil
}

// asRecovered returns recovered settings without the --set flags, and nil for any others.
func (u upgrade) asRecovered(m *mesh.Mesh) *overlay.Overlay {
	if !u.recovered || u.source == nil {
		return nil
	}
	recovered, _, err := installer.Recover(m, u.source, u.To.String())
	if err != nil {
		return u.settings // Every difference then counts as a loss.
	}
	return recovered
}
