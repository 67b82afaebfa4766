package upgrade

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// broken splits a revision's refusals into those that are Istio's, and those that only leave it unproven.
func broken(verify step.VerifyRevision, refusals []step.Refusal) (faults, doubts []api.Problem) {
	for _, refusal := range refusals {
		problem := api.Problem{Object: refusal.Object, Reason: refusal.Reason}
		if refusal.Cause == step.ByIstio {
			problem.Fix = "check " + mesh.Suffixed("istiod", verify.Revision) + " and its webhooks"
			faults = append(faults, problem)
		} else {
			problem.Fix = "let this dry run through, then run the command again"
			doubts = append(doubts, problem)
		}
	}
	// One admitted pod is proof enough, but no pod proves the validator.
	validator := slices.ContainsFunc(doubts, func(p api.Problem) bool { return p.Object.Name == mesh.DefaultValidator })
	if len(doubts) < len(verify.Probes) && !validator {
		doubts = nil
	}
	return faults, doubts
}

// verify stops where a revision does not work. Doubt stops only finalize: a wave has its own dry run to come.
func (s *stageRun) verify(action step.VerifyRevision, then func()) {
	s.check(action, func(result step.Result) {
		faults, doubts := broken(action, result.Refusals)
		summary := "Revision " + action.Revision + " does not work as it must."
		switch {
		case len(faults) > 0 && s.forward():
			s.retreat(down(action.Revision, faults))
		case len(faults) > 0 && s.Record.Phase != api.PhaseFinalizing:
			s.finish(blocked(summary, faults...).then("bring that istiod back, then run the same command again"))
		case len(faults) > 0 || len(doubts) > 0 && s.Verb == phases.Finalize:
			s.finish(needsPerson("Revision "+action.Revision+" could not be shown to work.",
				append(faults, doubts...)...))
		default:
			then()
		}
	})
}

// dryRun takes the stage's labels back if they keep a pod from being created that could be before.
func (s *stageRun) dryRun(action step.DryRunPods, then func()) {
	s.check(action, func(result step.Result) {
		var refused []step.Refusal
		for _, refusal := range result.Refusals {
			i := slices.IndexFunc(s.todo, func(each step.Step) bool {
				move, is := each.Do.(step.Move)
				return is && move.Object == refusal.Object
			})
			// A dry run is one pod more than the workload needs.
			if refusal.Cause == step.ByQuota && (i < 0 || s.todo[i].Do.(step.Move).WithoutQuota != nil) {
				continue
			}
			if !s.ownTrouble(refusal) {
				refused = append(refused, refusal)
			} else if i >= 0 {
				s.todo = slices.Delete(slices.Clone(s.todo), i, i+1)
				s.leave(step.NotRestarted(refusal).Problems...)
			}
		}
		if len(refused) > 0 {
			s.takeBack(refused)
		} else {
			then()
		}
	})
}

// ownTrouble reports whether a workload's pods were refused in the same way on the old revision.
func (p *pass) ownTrouble(refusal step.Refusal) bool {
	return slices.ContainsFunc(p.Record.Unstartable, func(before step.Refusal) bool {
		return before.Object == refusal.Object && before.Cause == refusal.Cause
	})
}

// takeBack undoes the stage in which pods were refused.
func (s *stageRun) takeBack(refused []step.Refusal) {
	stop := needsPerson(s.Title + ": pods could not be created on " + s.Revision + ".")
	back := plan.RollbackOptions{Wave: &step.Wave{}, KeepPods: s.policy.OnFailure == policy.Halt}
	if s.Wave != nil {
		back.Wave = &step.Wave{Namespaces: s.Wave.Namespaces, Members: slices.Clone(s.Wave.Members)}
	}
	for _, refusal := range refused {
		back.Wave.Members = append(back.Wave.Members, step.Member{Object: refusal.Object})
		stop.Problems = append(stop.Problems, api.Problem{
			Object: refusal.Object, Reason: refusal.Reason,
			Fix: "fix that, or hold it on " + s.FromRevision + " with --exclude-namespaces " + refusal.Namespace,
		})
	}
	if s.Kind == step.MovingTags {
		back = plan.RollbackOptions{}
		for _, write := range step.Writes(s.Stage) {
			back.Tags = append(back.Tags, write.Ref)
		}
	}
	s.stop(stop, &back)
}

// move runs neighbouring moves side by side.
func (s *stageRun) move() {
	var batch []step.Step
	for len(s.todo) > 0 {
		move, is := s.todo[0].Do.(step.Move)
		if !is {
			break
		}
		if !s.unsafe(move) {
			batch = append(batch, s.todo[0])
		}
		s.todo = s.todo[1:]
	}
	s.current = nil
	s.ask(Ready{Steps: batch, GoOn: s.goesBack()}, func(a Answer) { s.afterMoves(batch, a.Results) })
}

func (s *stageRun) afterMoves(batch []step.Step, results []step.Result) {
	var unready []api.Problem
	var refused []step.Refusal
	var failure error
	for i, result := range results {
		move := batch[i].Do.(step.Move)
		if result.Err != nil {
			result.Problems = []api.Problem{problemOf(move.Object, result)}
		}
		switch {
		case result.Status == step.Skipped:
		case result.Status == step.Done:
			s.made(move)
			s.moved, s.judges = append(s.moved, move.Object), append(s.judges, move.Object)
		case s.goesBack(), result.Status == step.Drifted, result.Status == step.Left:
			s.leave(result.Problems...)
			if result.Status == step.Left && move.Baseline.Unhealthy {
				s.judges = append(s.judges, move.Object)
			}
		case result.Status == step.Refused:
			refused = append(refused, result.Refusals...)
		case result.Status == step.Unready:
			unready = append(unready, result.Problems...)
		default:
			failure = cmp.Or(failure, fmt.Errorf("moving %s: %w", move.Object, result.Err))
		}
	}
	switch {
	case failure != nil:
		s.finish(fail(failure))
	case len(refused) > 0:
		s.takeBack(refused)
	case len(unready) > 0 && s.Wave == nil:
		s.stop(needsPerson("A gateway did not become ready again on its own revision.", unready...), nil)
	case len(unready) > 0:
		s.judge(s.Wave.Members, nil, nil, []api.GateCheck{{
			Gate: step.GateReady, Result: api.GateFailed, Summary: "pods did not become ready", Problems: unready,
		}})
	default:
		s.next()
	}
}

// gate has the members that moved watched. Where none did, there is nothing to pass.
func (s *stageRun) gate(action step.Gate) {
	action.From, action.Gates = s.FromRevision, s.policy.Gates
	for _, member := range s.Wave.Members {
		if slices.Contains(s.judges, member.Object) {
			action.Members = append(action.Members, member)
		}
	}
	if len(action.Members) == 0 {
		s.tell(progress.Event{Kind: progress.Info, Message: "nothing of this wave has moved, so nothing was judged"})
		s.next()
		return
	}
	watch := func() {
		s.current = nil
		s.check(action, func(result step.Result) {
			seen := result.Evidence
			s.judge(action.Members, seen.Traffic, health.Faults(action, seen), health.Judge(action, seen))
		})
	}
	if s.policy.Gates.Soak == 0 {
		watch()
		return
	}
	s.Record.Wave.SoakEnds = s.now.Add(s.policy.Gates.Soak).UTC().Truncate(time.Second)
	s.save(nil, watch)
}

// judge closes the wave, or leaves it open and does what --on-failure asks.
func (s *stageRun) judge(
	judged []step.Member, traffic step.Counts, faults map[api.Object]health.Fault, checks []api.GateCheck,
) {
	members := step.Objects(judged)
	worst, outcome := health.Stops(checks, s.policy.Gates.RequireTraffic)
	word := api.GatePassed
	for _, check := range checks {
		check.Stage = s.Title
		s.report.Gates = append(s.report.Gates, check)
		told := progress.Event{Message: fmt.Sprintf("gate %s %s: %s", check.Gate, check.Result, check.Summary)}
		if check.Gate == worst.Gate {
			told = progress.Event{Kind: progress.Failed, Message: "gate " + check.Gate + ": " + check.Summary}
		}
		if s.tell(told); check.Result != api.GatePassed && (word == api.GatePassed || check.Gate == worst.Gate) {
			word = check.Result
		}
	}
	s.tell(progress.Event{Kind: progress.Judged, Message: string(word)})
	r := s.Record
	result := api.GateUnknown
	switch outcome {
	case "":
		result = api.GatePassed
	case api.OutcomeGateFailed:
		result = api.GateFailed
	default:
	}
	if r.EndWave(result, judged, checks, traffic, s.now); outcome == "" {
		r.Close(members)
		r.Kept.AwaitScript = without(r.Kept.AwaitScript, members)
		s.save(nil, s.next)
		return
	}
	stop := &Verdict{Outcome: outcome, Summary: s.Title + ": " + worst.Summary + ".", Problems: worst.Problems,
		Next: runAgain + ", or: " + phases.Plugin + " rollback"}
	if outcome != api.OutcomeGateFailed {
		s.stop(stop, nil)
		return
	}
	r.Wave.SoakEnds = time.Time{}
	for _, member := range members {
		step.Find(r.Wave.Members, member).Failed = worst.Gate
	}
	var blamed []api.Object
	for _, problem := range worst.Problems {
		if slices.Contains(members, problem.Object) {
			blamed = append(blamed, problem.Object)
		}
	}
	inspect := step.Inspect{Workloads: record.With(blamed, members...), Revision: s.Revision}
	s.ask(Ready{Steps: []step.Step{{Do: inspect}}}, func(a Answer) {
		s.report.FailingPod = a.Results[0].Pod
		s.answerFailure(stop, worst.Gate, faults)
	})
}

// answerFailure does what --on-failure asks.
func (s *stageRun) answerFailure(stop *Verdict, gate string, faults map[api.Object]health.Fault) {
	r := s.Record
	if s.policy.OnFailure != policy.Halt {
		stop.Problems = slices.Clone(stop.Problems)
		for i, problem := range stop.Problems {
			if health.ShowsInPods(gate, faults[problem.Object]) {
				stop.Problems[i].Fix += "; with --on-failure halt, the failing pods stay for that"
			}
		}
	}
	switch s.policy.OnFailure {
	case policy.Halt:
		stop.Summary += " It was left as it is."
		s.stop(stop, nil)
	case policy.RollbackAll:
		stop.Next = "find the cause, then begin again with: " + phases.Plugin + " canary --to " + r.To
		s.stop(stop, &plan.RollbackOptions{})
	default:
		s.stop(stop, &plan.RollbackOptions{Wave: s.Wave})
	}
}

func without(all, dropped []api.Object) []api.Object {
	return slices.DeleteFunc(all, sets.New(dropped...).Has)
}
