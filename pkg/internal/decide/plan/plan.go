// Package plan decides every write of canary, promote, rollback and finalize. It does no I/O.
//
// Each planner compares the mesh with where it should be, so planning again after a crash gives
// exactly the work that is left.
package plan

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/api"

// Plan is what is shown, and then run.
type Plan struct {
	Notes      []string
	Stages     []*Stage
	LeftBehind []api.Problem
	// Held replaces the record's list of held namespaces.
	Held []string
	// Proposed edits are for a person to commit to Git. Their undo is saved like any other.
	Proposed []Edit
	// Forget lists objects that someone else has changed. Once that is reported, their change counts as the original.
	Forget []Target
	// Remaining counts the waves that were left for a later run.
	Remaining int
}

// Stage is a group of steps whose undo is saved together, before the first of them runs.
type Stage struct {
	Title string
	// Phase, if set, is where the upgrade stands from this stage on.
	Phase api.Phase
	// Steps run in order, except that neighbouring moves run side by side.
	Steps []Step
	// Wave is set where the stage ends with a gate.
	Wave *Wave

	// tidies is set where the stage deletes what earlier stages have made unused.
	tidies bool
}

// Step is an action and its description.
type Step struct {
	api.Step
	Do Action
}

func (s *Stage) add(verb string, object api.Object, description string, action Action) *Step {
	step := Step{Step: api.Step{Action: verb, Description: description}, Do: action}
	if object != (api.Object{}) {
		step.Object = &object
	}
	s.Steps = append(s.Steps, step)
	return &s.Steps[len(s.Steps)-1]
}

// check adds a step that writes nothing, and can only be made once the steps before it have run.
func (s *Stage) check(verb, description string, action Action) {
	s.add(verb, api.Object{}, description, action).Deferred = true
}

// Empty reports whether there is nothing to do.
func (p *Plan) Empty() bool { return len(p.Stages) == 0 }

// Actions returns the actions of one type in the stages, in order.
func Actions[A Action](stages ...*Stage) []A {
	var actions []A
	for _, stage := range stages {
		for _, step := range stage.Steps {
			if action, ok := step.Do.(A); ok {
				actions = append(actions, action)
			}
		}
	}
	return actions
}

// HelmSteps returns every change to a Helm release.
func (p *Plan) HelmSteps() []Helm {
	steps := Actions[Helm](p.Stages...)
	for _, move := range Actions[Move](p.Stages...) {
		if move.Helm != nil {
			steps = append(steps, *move.Helm)
		}
	}
	return steps
}

// Edits returns every edit that the stage makes, or could cause.
func (s *Stage) Edits() []Edit {
	var edits []Edit
	for _, step := range s.Steps {
		switch action := step.Do.(type) {
		case Edit:
			if !action.Derived {
				edits = append(edits, action)
			}
		case Move:
			if action.Edit != nil {
				edits = append(edits, *action.Edit)
			}
		case Install:
			edits = append(edits, action.Risks...)
		}
	}
	return edits
}

// Shown returns the plan as it is printed.
func (p *Plan) Shown() *api.Plan {
	shown := &api.Plan{Notes: p.Notes, Stages: []api.Stage{}, LeftBehind: p.LeftBehind}
	for _, stage := range p.Stages {
		steps := make([]api.Step, len(stage.Steps))
		for i, step := range stage.Steps {
			steps[i] = step.Step
		}
		shown.Stages = append(shown.Stages, api.Stage{Title: stage.Title, Steps: steps})
	}
	return shown
}

// compact drops empty stages, and joins neighbours that have the same title and no gate.
func (p *Plan) compact() {
	var stages []*Stage
	for _, stage := range p.Stages {
		switch last := len(stages) - 1; {
		case len(stage.Steps) == 0:
		case last >= 0 && stages[last].Title == stage.Title && stage.Wave == nil:
			stages[last].Steps = append(stages[last].Steps, stage.Steps...)
		default:
			stages = append(stages, stage)
		}
	}
	p.Stages = stages
}
