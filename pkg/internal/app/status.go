package app

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/status"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
)

// Status says where the mesh and its upgrade stand. It writes nothing to the cluster.
func (s *Session) Status(ctx context.Context, folder Checkout) (*api.StatusReport, error) {
	folder.Dir = ForContext(folder.Dir, s.Cluster.Name)
	driver := s.driver(live.Options{})
	world, err := s.observe(ctx, driver, observe.Needs{Callers: true})
	if world.Mesh == nil {
		return nil, err
	}
	facts := driver.Machines(ctx)
	if apierrors.IsForbidden(err) && folder.Dir == "" {
		report := world.Mesh.Status()
		status.Surroundings(report, world, facts)
		report.Unseen = append(report.Unseen, "the journal, and so the phase: "+err.Error())
		report.Findings = rules.Broken(world.Mesh)
		advise(report, s.Support, len(world.Mesh.Revisions) > 1)
		return report, nil
	} else if err != nil {
		return nil, err
	}
	// Helm's releases are Secrets, which a reader may not see, so they are only read where the journal will not do.
	current := world.Current()
	withReleases := folder.Dir != "" || current.Active() && current.Sources == nil
	if withReleases {
		if err := driver.ReadSettings(ctx, &world); err != nil && folder.Dir != "" {
			return nil, err
		} else if err != nil {
			withReleases = false
		}
	}
	report, need := status.Of(world, facts, withReleases)
	advise(report, s.Support, current.Active() || report.TakeOver != nil)
	if folder.Dir != "" {
		err = folder.edit(&report.Sources, need)
	}
	return report, err
}

// StatusExitCode is 5 where --checkout has left a change to a person.
func StatusExitCode(r *api.StatusReport) int {
	if r.Checkout != nil && len(r.Checkout.Problems) > 0 {
		return api.ExitNeedsPerson
	}
	return api.ExitOK
}
