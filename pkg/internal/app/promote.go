package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Promote moves the rest of the mesh to the new revision. The old one stays installed.
func (s *Session) Promote(ctx context.Context, options MoveOptions) (*api.RunReport, error) {
	return s.write(ctx, "promote", options.WriteOptions, snapshot.Usual(), func(ctx context.Context, j *job) error {
		switch record := j.record(); {
		case record != nil && record.Phase == api.PhaseFinalized:
			j.end(api.OutcomeUnchanged, "The upgrade to "+record.To+" is finished.", "")
			return nil
		case !record.Active():
			return fmt.Errorf("there is no upgrade to promote; begin one with: %s canary --to VERSION", plugin)
		case record.Phase == api.PhaseInstalling:
			return fmt.Errorf("the install of revision %s has not finished; resume it with: %s", record.ToRevision, nextCommand(record))
		}
		return j.promote(ctx, options)
	})
}

func (j *job) promote(ctx context.Context, options MoveOptions) error {
	u, istioctl, err := j.prepareMove(ctx, options.Target)
	if err != nil {
		return err
	}
	if err := j.requireNewRevision(); err != nil {
		return err
	}
	forward := options.forward(api.PhasePromoting)
	in, err := j.planForward(ctx, u, istioctl, &forward)
	if err != nil {
		return err
	}
	p, err := plan.Forward(in, forward)
	if err != nil {
		return err
	}
	if j.nothingToDo(p, j.record().Phase) && j.awaitsCommit(p, p.LeftBehind) {
		return nil
	}
	if j.nothingToDo(p, api.PhasePromoted) || !options.Whole() && j.nothingToDo(p, api.PhasePromoting) {
		j.endPromote(api.OutcomeUnchanged, j.mesh, options.Scope, p.LeftBehind)
		return nil
	}
	if err := j.gateOnPrecheck(ctx, u, istioctl, api.BlocksMove); err != nil {
		return err
	}
	if err := j.gateOnPreview(ctx, p, options.Preview, true); err != nil {
		return err
	}
	return j.carryOut(ctx, p, func(ctx context.Context) error {
		left, err := j.runForward(ctx, p, options.OnFailure)
		if err != nil {
			return err
		}
		if j.awaitsCommit(p, left) {
			j.record().Phase = api.PhasePromoting
			return nil
		}
		if p.Remaining > 0 {
			j.end(api.OutcomeDone, fmt.Sprintf("One wave has moved; waves left: %d.", p.Remaining), "run the same command for the next wave")
			j.leftBehind(left, "Not all of this wave has moved.")
			return nil
		}
		after, err := j.readMesh(ctx)
		if err != nil {
			return err
		}
		j.endPromote(api.OutcomeDone, after, options.Scope, left)
		return nil
	})
}

// endPromote asks the cluster, not the plan, whether everything has moved.
func (j *job) endPromote(outcome api.Outcome, m *mesh.Mesh, scope plan.Scope, left []api.Problem) {
	record := j.record()
	dependents := slices.Concat(m.Dependents(record.FromRevision, plugin+" promote", record.Held...), m.Unseen())
	if !scope.Whole() && len(dependents) > 0 {
		record.Phase = api.PhasePromoting
		j.end(outcome, fmt.Sprintf("Revision %s serves %s.", record.ToRevision, describe(scope)), plugin+" promote")
		j.leftBehind(left, "Not everything has moved.")
		return
	}
	record.Phase = api.PhasePromoted
	j.end(outcome, fmt.Sprintf("The mesh runs Istio %s. Revision %s stays installed as the way back.", record.To, record.FromRevision), plugin+" finalize")
	if len(left) == 0 {
		left = dependents
	}
	j.leftBehind(left, fmt.Sprintf("The rest of the mesh runs Istio %s, but finalize will refuse while these stay behind.", record.To))
}
