package upgrade

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// stageRun is the stage under way.
type stageRun struct {
	*pass
	plan.Fresh
	index int
	// todo holds the steps that have not run, and begun is set once the undo is saved.
	todo  []step.Step
	begun bool
	// faulty is set once one of its steps has gone wrong.
	faulty bool
	// judges lists the members that have moved far enough for the gates.
	judges []api.Object
}

// stage looks again, and fits the stage that was shown to what it sees.
func (p *pass) stage(index int) {
	if p.cutShort(index); index == len(p.plan.Stages) {
		p.close()
		return
	}
	shown := p.plan.Stages[index]
	if shown.Kind >= step.Removing && len(p.left) > 0 {
		p.stage(index + 1)
		return
	}
	p.tell(progress.Event{Kind: progress.Stage, Message: shown.Title, Done: index, Total: len(p.plan.Stages)})
	s := &stageRun{pass: p, index: index, Fresh: plan.Fresh{Stage: shown}, todo: shown.Steps}
	config := shown.Exposes() || step.Has[step.Preview](shown)
	if !config && shown.Kind != step.DroppingTags && !step.Has[step.Move](shown) &&
		!step.Has[step.VerifyRevision](shown) {
		s.next()
		return
	}
	p.look(observe.Needs{Config: config}, func() {
		s.Fresh = plan.Refresh(p.input(p.world), shown, p.goesBack())
		s.todo = s.Steps
		s.leave(s.Left...)
		s.next()
	})
}

func (p *pass) leave(problems ...api.Problem) {
	for _, problem := range problems {
		p.tell(progress.Event{Kind: progress.Failed, Object: problem.Object, Message: problem.Reason})
	}
	p.left = append(p.left, problems...)
}

// next takes the next step, or the next moves together.
func (s *stageRun) next() {
	if len(s.todo) == 0 {
		s.stage(s.index + 1)
		return
	}
	each := s.todo[0]
	done := func() {
		s.tell(event(progress.Finished, each))
		s.next()
	}
	check := func(run func(then func())) {
		s.todo = s.todo[1:]
		s.tell(event(progress.Started, each))
		run(done)
	}
	switch action := each.Do.(type) {
	case step.Preview:
		check(func(then func()) { s.precheck(func() { s.preview(action.Workloads, then) }) })
	case step.VerifyRevision:
		check(func(then func()) { s.verify(action, then) })
	case step.CheckPeers:
		check(func(then func()) { s.checkPeers(action, then) })
	case step.CheckUnused:
		check(func(then func()) { s.checkUnused(action.Revision, then) })
	default:
		if !s.begun {
			s.begin()
			return
		}
		switch action := action.(type) {
		case step.DryRunPods:
			check(func(then func()) { s.dryRun(action, then) })
		case step.Gate:
			s.todo = s.todo[1:]
			s.gate(action)
		case step.Move:
			s.move()
		default:
			s.todo = s.todo[1:]
			s.write(each, done)
		}
	}
}

// event leaves out a tag's webhook, whose name says less than the description does.
func event(kind progress.Kind, each step.Step) progress.Event {
	object := ptr.Deref(each.Object, api.Object{})
	if plan.IsTagPart(object) && strings.HasPrefix(each.Description, "tag ") {
		return progress.Event{Kind: kind, Message: each.Action + " " + each.Description}
	}
	return progress.Event{Kind: kind, Object: object, Message: each.Action + ": " + each.Description}
}

// begin judges what the stage exposes, takes the baseline, and saves the undo, all before its first write.
func (s *stageRun) begin() {
	s.begun = true
	if len(s.Carried) > 0 {
		s.stop(needsPerson("The mesh has changed since the plan was shown.", s.Carried...), nil)
		return
	}
	capture := step.Capture{Revision: s.FromRevision, Gates: s.policy.Gates}
	if capture.Probes = s.Before; s.Wave != nil {
		capture.Members = s.Wave.Members
	}
	for _, action := range step.Actions[step.Action](s.Stage) {
		capture.Objects = append(capture.Objects, action.Undo().Replaced...)
	}
	take := func() {
		if len(capture.Probes)+len(capture.Members)+len(capture.Objects) == 0 {
			s.saveUndo(step.Result{})
		} else {
			s.check(capture, s.saveUndo)
		}
	}
	if !s.Exposes() {
		take()
		return
	}
	s.precheck(func() { s.preview(step.Objects(s.Exposed), take) })
}

func (s *stageRun) saveUndo(seen step.Result) {
	r := s.Record
	switch {
	case s.Verb == phases.Promote, s.Verb == phases.Finalize && s.Kind >= step.DroppingTags, s.goesBack() && s.whole():
		r.Phase = s.Cell.During
	}
	for _, probe := range s.Before {
		r.Unstartable = slices.DeleteFunc(r.Unstartable, func(f step.Refusal) bool {
			return f.Object == probe.Workload
		})
	}
	for _, refusal := range seen.Refusals {
		if refusal.Cause != step.ByIstio {
			r.Unstartable = append(r.Unstartable, refusal)
		}
	}
	for _, member := range s.Exposed {
		w := s.world.Mesh.Workload(member.Object)
		arrived := w.Runs(r.ToRevision) && !w.Runs(r.FromRevision)
		if w.Replicas > 0 && w.Judgeable() && !arrived && step.Find(r.Unjudged(), w.Ref) == nil {
			r.Exposed = append(r.Exposed, member)
		}
	}
	if s.Wave != nil {
		if s.Wave.Members = seen.Members; s.policy.Gates.Runs(step.GateCommand) {
			r.Kept.AwaitScript = record.With(r.Kept.AwaitScript, step.Objects(seen.Members)...)
		}
	}
	if r.Begin(s.Stage); s.Wave != nil && s.forward() {
		r.BeginWave(s.Stage, s.policy.Gates, s.now)
	}
	s.wrote = true
	s.save(s.withReplaced(seen.Objects), s.next)
}

// whole reports whether a rollback takes the upgrade itself back, and not only a part or its labels.
func (p *pass) whole() bool {
	options := p.back(p.world)
	return options.Whole() && !options.KeepPods
}

// withReplaced returns the private part with the objects that are still the old revision's, or nil if there are none.
func (p *pass) withReplaced(objects []*unstructured.Unstructured) *record.Private {
	if len(objects) == 0 {
		return nil
	}
	for _, object := range objects {
		if object.GetLabels()[mesh.RevisionLabel] == p.FromRevision {
			p.Private.Replaced = append(slices.DeleteFunc(slices.Clone(p.Private.Replaced),
				func(o *unstructured.Unstructured) bool { return step.RefOf(o) == step.RefOf(object) }), object)
		}
	}
	return p.Private
}

// write makes one write. A rollback goes on past one that fails; anything else rests on it.
func (s *stageRun) write(each step.Step, done func()) {
	if s.unsafe(each.Do) {
		s.next()
		return
	}
	if each.Object == nil {
		s.tell(event(progress.Started, each))
	}
	s.current = nil
	s.ask(Ready{Steps: []step.Step{each}}, func(a Answer) {
		result, object := a.Results[0], ptr.Deref(each.Object, api.Object{Kind: "Revision", Name: s.Revision})
		switch {
		case result.Status == step.Skipped:
			s.tell(progress.Event{Kind: progress.Info, Object: object, Message: "skipped, as it is gone"})
			s.next()
		case result.Status == step.Done:
			if s.made(each.Do); step.Has[step.Install](&step.Stage{Steps: []step.Step{each}}) {
				s.installed(done)
			} else {
				done()
			}
		case s.goesBack():
			s.faulty, s.failed = true, append(s.failed, object)
			if create, is := each.Do.(step.Create); is && mesh.IsTempTag(create.Object.GetLabels()[mesh.TagLabel]) {
				s.missingTags = append(s.missingTags, step.ValueOf(create.Object.GetLabels()[mesh.TagLabel]))
			}
			s.leave(problemOf(object, result))
			s.next()
		case result.Status == step.Drifted:
			s.stop(needsPerson("Something changed after the plan was made.", problemOf(object, result)), nil)
		case each.Object == nil:
			s.finish(fail(result.Err))
		default:
			s.finish(failf("%s %s: %w", each.Action, object, result.Err))
		}
	})
}

// unsafe reports whether an action takes away something that a failed step was to replace, or names a tag that one
// was to create.
func (s *stageRun) unsafe(action step.Action) bool {
	switch action := action.(type) {
	case step.Edit:
		return slices.ContainsFunc(action.Fields, func(f step.Field) bool {
			return slices.Contains(s.missingTags, f.After)
		})
	case step.Move:
		return slices.Contains(s.failed, action.Object) || action.Edit != nil && s.unsafe(*action.Edit)
	case step.Delete:
		return s.faulty && s.Kind != step.DroppingTags
	case step.Helm:
		return s.faulty || slices.ContainsFunc(s.failed, plan.IsTagPart)
	}
	return false
}

func problemOf(object api.Object, result step.Result) api.Problem {
	fix := "fix that, then run the command again"
	if result.Status == step.Drifted {
		fix = "decide which is right, then run the command again"
	}
	return api.Problem{Object: object, Reason: result.Err.Error(), Fix: fix}
}

// made notes what an action that went through has written.
func (p *pass) made(action step.Action) {
	if _, install := action.(step.Install); !install {
		p.edits = append(p.edits, action.Undo().Edits...)
	}
	for _, helm := range step.HelmSteps(action) {
		p.Record.HelmRuns = slices.DeleteFunc(p.Record.HelmRuns, func(run step.HelmRun) bool {
			return run.ReleaseName == helm.ReleaseName
		})
	}
}

// checkUnused looks once more, after pods that were already terminating have ended, and asks istiod.
func (s *stageRun) checkUnused(revision string, then func()) {
	judge := func() {
		s.fetch(observe.Questions{UsersOf: revision, Machines: true}, func(facts observe.Facts) {
			if verdict := s.inUse(s.world, revision, facts); verdict != nil {
				s.finish(verdict)
			} else {
				then()
			}
		})
	}
	s.look(observe.Needs{}, func() {
		var leaving []api.Object
		for _, w := range s.world.Mesh.Workloads {
			if w.Proxies()[revision] > 0 && !w.Runs(revision) {
				leaving = append(leaving, w.Ref)
			}
		}
		s.awaitDepartures(leaving, func() { s.look(observe.Needs{Callers: true, Peers: true}, judge) })
	})
}

func (p *pass) awaitDepartures(workloads []api.Object, then func()) {
	if len(workloads) == 0 {
		then()
		return
	}
	p.current = nil
	p.check(step.AwaitDepartures{Workloads: workloads}, func(step.Result) { then() })
}
