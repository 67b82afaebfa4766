package app

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
)

// Status says where the mesh and its upgrade stand. It writes nothing.
func (s *Session) Status(ctx context.Context) (*api.StatusReport, error) {
	world, err := s.driver(live.Options{}).Observe(ctx, upgrade.Needs{})
	if world.Mesh != nil && apierrors.IsForbidden(err) {
		report := world.Mesh.Status()
		report.Unseen = append(report.Unseen, "the journal, and so the phase: "+err.Error())
		return report, nil
	} else if err != nil {
		return nil, err
	}
	return upgrade.Status(world), nil
}
