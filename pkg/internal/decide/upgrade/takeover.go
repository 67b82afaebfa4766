package upgrade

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

// noteTakeOver is silent where Git installs every revision.
func (g *Goal) noteTakeOver(m *mesh.Mesh) {
	if installed := m.Revision(g.Revision); installed != nil && installed.GitOwner() == "" {
		g.takeOver = "Revision " + g.Revision + " is installed already, and is taken over. " +
			api.TakeOverCaveat
		g.Notes = append(g.Notes, g.takeOver)
	}
}
