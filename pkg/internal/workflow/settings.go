package workflow

import (
	"context"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/overlay"
)

// withSettings works out all that the new revision is installed with. Helm's values are always carried over;
// istioctl's are recovered where no file was given. It returns what the operator should know about that.
func (s *Session) withSettings(ctx context.Context, m *mesh.Mesh, u *upgrade) (notes []string, err error) {
	switch {
	case u.source.Installer == mesh.InstallerHelm:
		u.settings, err = s.helmValues(ctx, *u)
		return nil, err
	case u.source.Installer != mesh.InstallerIstioctl || u.Overlay != nil && len(u.Sets) == 0:
		return nil, nil
	}
	recovered, gaps, err := installer.Recover(m, u.source, u.To.String())
	if err != nil {
		return nil, err
	}
	u.recovered = true
	if u.settings, err = overlay.Parse([]overlay.File{{Name: "the recovered settings", Data: recovered.YAML()}}, u.Sets); err != nil {
		return nil, err
	}
	return []string{
		"Without -f, these settings were recovered from revision " + u.FromRevision + ": " + strings.Join(installer.Settings(recovered), ", ") + ".",
		"Not recovered: " + strings.Join(gaps, "; ") + ". If you set any of those, pass your overlay with -f.",
	}, nil
}
