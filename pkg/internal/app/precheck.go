package app

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
)

// Precheck says what an upgrade would break. It writes nothing. Without an upgrade to judge, it returns a NoTarget.
func (s *Session) Precheck(
	ctx context.Context, target targets.Target, programs live.Options,
) (*api.PrecheckReport, error) {
	driver := s.driver(programs)
	defer driver.CheckEarly(ctx, target)()
	// A read-only identity may not see the journal or its Secret; the flags then stand alone.
	world, err := s.observe(ctx, driver, observe.Needs{Config: true})
	if err != nil && (world.Mesh == nil ||
		!target.To.Known() && (!apierrors.IsForbidden(err) || len(world.Mesh.Revisions) != 1)) {
		return nil, err
	}
	if target.Support = s.Support; !target.To.Known() && !world.Current().Active() {
		return nil, noTarget(world.Mesh, target)
	}
	if target, err = withPatch(ctx, driver, world, target); err != nil {
		return nil, err
	}
	if target.Any() || world.Current().Active() {
		world.Unread = driver.ReadSettings(ctx, &world)
	}
	goal, err := upgrade.Inspect(world, target)
	if err != nil {
		return nil, err
	}
	for _, note := range goal.Notes {
		s.info("%s", note)
	}
	facts, err := driver.Fetch(ctx, goal.Questions)
	if err != nil {
		return nil, err
	}
	var extra []api.Finding
	if lacking := driver.UsualRightsMissing(ctx); len(lacking) > 0 {
		extra = append(extra, precheck.PermissionsMissing(lacking))
	}
	report, err := goal.Precheck(world.Mesh, facts, extra...)
	if err == nil {
		goal.Suggest(world.Mesh, report)
	}
	return report, err
}
