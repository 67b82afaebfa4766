package app

import (
	"context"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Finalize removes the old revision, once nothing depends on it.
func (s *Session) Finalize(ctx context.Context, options WriteOptions) (*api.RunReport, error) {
	return s.write(ctx, "finalize", options, snapshot.MeshResources(), func(ctx context.Context, j *job) error {
		record := j.record()
		switch {
		case record != nil && record.Phase == api.PhaseFinalized:
			j.end(api.OutcomeUnchanged, "The upgrade to "+record.To+" is finished.", "")
			return nil
		case !record.Active():
			return fmt.Errorf("there is no upgrade to finalize; begin one with: %s canary --to VERSION", plugin)
		}
		if err := execute.RemovalGate(j.mesh, record.FromRevision, false, record.Held); err != nil {
			j.report.Next = "see to those, then run: " + plugin + " finalize"
			return err
		}
		if err := j.requireNewRevision(); err != nil {
			return err
		}
		j.report.Next = "see to those, then run: " + plugin + " finalize"
		if err := j.checkRemoteUsers(ctx, j.mesh, record.FromRevision); err != nil {
			return err
		}
		if err := j.refuseOthersRemoval(); err != nil {
			return err
		}
		in, err := j.planInput(ctx)
		if err != nil {
			return err
		}
		p := plan.Finalize(in)
		return j.carryOut(ctx, p, func(ctx context.Context) error {
			if _, err := j.executor.Run(ctx, p); err != nil {
				return err
			}
			record.Phase = api.PhaseFinalized
			record.ClearUndo()
			j.end(api.OutcomeDone, fmt.Sprintf("The upgrade to Istio %s is finished, and revision %s is removed.", record.To, record.FromRevision), "")
			return nil
		})
	})
}
