package targets

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// TakeOver returns the upgrade that someone has begun by hand, or nil.
func TakeOver(m *mesh.Mesh, from string) *api.Upgrade {
	next := m.Successor(from)
	if next == nil {
		return nil
	}
	source, err := m.Source(from, release.Version{}, next.Name)
	if err != nil {
		return nil
	}
	return &api.Upgrade{
		From: source.Version.String(), To: next.Version.String(), FromRevision: source.Name, ToRevision: next.Name,
	}
}
