package execute

import (
	"context"
	"slices"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

func (r *run) gates() *gate.Gates {
	return &gate.Gates{Options: r.Health, Cluster: r.Cluster, Watcher: r.watcher, IstioNamespace: r.IstioNamespace, Timeout: r.Timeout, Report: r.Report}
}

// gate judges the workloads of a wave that moved, and closes the wave if they pass.
func (r *run) gate(ctx context.Context, stage *plan.Stage, gate plan.Gate) error {
	members := slices.DeleteFunc(slices.Clone(stage.Wave.Members), func(m plan.Member) bool {
		return m.Unhealthy || slices.ContainsFunc(r.result.Skipped, func(p api.Problem) bool { return p.Object == m.Object })
	})
	if len(members) > 0 {
		if r.Health.Soak > 0 {
			stage.Wave.SoakEnds = time.Now().Add(r.Health.Soak).UTC().Truncate(time.Second)
			if err := Write(ctx, r.Journal.Save); err != nil {
				return err
			}
		}
		checks, err := r.gates().Judge(ctx, members, gate)
		if err != nil {
			return err
		}
		if err := r.judge(stage, checks); err != nil {
			return err
		}
	}
	r.Journal.Record.Wave = nil
	return Write(ctx, r.Journal.Save)
}

// judge records the checks, and returns the Stop that they call for, if any.
func (r *run) judge(stage *plan.Stage, checks []api.GateCheck) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var stop *Stop
	verdict := api.GatePassed
	for _, check := range checks {
		check.Stage = stage.Title
		r.result.Gates = append(r.result.Gates, check)
		event := progress.Event{Kind: progress.Info, Message: "gate " + check.Gate + " " + string(check.Result) + ": " + check.Summary}
		if outcome := r.Health.Outcome(check); outcome != "" {
			event.Kind = progress.Failed
			if stop == nil || outcome == api.OutcomeGateFailed && stop.Outcome != outcome {
				stop = &Stop{outcome, stage.Title + ": " + check.Summary + ".", check.Problems}
			}
		}
		if check.Result == api.GateInconclusive {
			verdict = check.Result
		}
		r.Report(event)
	}
	if stop == nil {
		r.Report(progress.Event{Kind: progress.Judged, Message: string(verdict)})
		return nil
	}
	r.Report(progress.Event{Kind: progress.Judged, Message: string(api.GateFailed)})
	return stop
}

// checkUnused looks at the cluster once more, after pods that were already terminating have ended.
func (r *run) checkUnused(ctx context.Context, revision string) error {
	m, err := r.ReadMesh(ctx)
	if err != nil {
		return err
	}
	deadline, waited := time.Now().Add(r.Timeout), false
	for _, w := range m.Workloads {
		if w.Proxies()[revision] == 0 || w.Runs(revision) {
			continue
		}
		waited = true
		gone := func(w *mesh.Workload) bool { return w.Proxies()[revision] == 0 }
		if _, err := r.until(ctx, time.Until(deadline), plan.Move{Target: plan.Target{Object: w.Ref}}, gone); err != nil {
			return err
		}
	}
	if waited {
		if m, err = r.ReadMesh(ctx); err != nil {
			return err
		}
	}
	if err := RemovalGate(m, revision, r.back, r.Journal.Record.Held); err != nil {
		return err
	}
	return r.CheckRemoteUsers(ctx, m, revision)
}

// RemovalGate returns the Stop that keeps a revision installed, or nil if nothing depends on it.
func RemovalGate(m *mesh.Mesh, revision string, rollingBack bool, held []string) error {
	command, outcome := "promote", api.OutcomeBlocked
	if rollingBack {
		command, outcome = "rollback", api.OutcomeNeedsPerson
	}
	if dependents := m.Dependents(revision, "kubectl meshupgrade "+command, held...); len(dependents) > 0 {
		return &Stop{outcome, "Revision " + revision + " is still in use, so it stays installed.", dependents}
	}
	if unseen := m.Unseen(); len(unseen) > 0 {
		return &Stop{api.OutcomeNeedsPerson, "Revision " + revision + " stays installed, because not all that could depend on it can be seen.", unseen}
	}
	return nil
}
