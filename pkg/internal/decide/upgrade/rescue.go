package upgrade

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func down(revision string, faults []api.Problem) *Verdict {
	return needsPerson("Revision "+revision+" does not work as it must.", faults...).
		then("bring that istiod back and run the same command again, or: " + phases.Plugin + " rollback")
}

// begin admits a command. If it would move workloads to an istiod that has died since the last run, it takes the
// labels and tags back instead. A canary without a scope may be the repair.
func (r *Run) begin(intent Intent) {
	current := r.world.Current()
	moves := intent.Verb == phases.Promote || intent.Verb == phases.Canary && !intent.Whole()
	goOn := func() {
		if intent.OnlyRescue {
			r.end(blocked("The new istiod works again. Nothing was changed.").then("run the same command again"))
		} else {
			r.admit(intent)
		}
	}
	if !moves || !r.world.Stranded() || !intent.Continues(current) {
		goOn()
		return
	}
	verify := health.Proof(r.world.Mesh, current.ToRevision)
	r.check(verify, func(result step.Result) {
		r.current = nil
		r.look(observe.Needs{Config: true, Installers: true}, func() {
			if faults, _ := broken(verify, result.Refusals); len(faults) > 0 {
				r.rescues = down(current.ToRevision, faults)
				intent = Intent{
					Verb: phases.Rollback, DryRun: intent.DryRun, Command: intent.Command, recovery: &routesOnly,
				}
			}
			goOn()
		})
	})
}

// routesOnly takes back every label and tag, and leaves pods that run alone.
var routesOnly = plan.RollbackOptions{KeepPods: true, KeepRevision: true}

// rescued gives the verdict of a command that became a rollback, from that rollback's own.
func (r *Run) rescued(back *Verdict) *Verdict {
	v := r.rescues
	if v == nil || back.Err != nil || back.Outcome == api.OutcomeInterrupted {
		return back
	}
	if r.record == nil {
		v.Outcome = api.OutcomeBlocked
	}
	v.Summary, v.Problems = v.Summary+" "+back.Summary, distinct(v.Problems, back.Problems)
	return v
}
