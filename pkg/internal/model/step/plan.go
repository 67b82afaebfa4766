// Package step is the vocabulary of plans: what is to be done, and what became of it.
package step

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Plan is what is shown, and then run.
type Plan struct {
	Notes      []string
	Stages     []*Stage
	LeftBehind []api.Problem
	// Held replaces the record's list of held namespaces.
	Held []string
	// Proposed edits are for a person to commit to Git. Their undo is saved like any other.
	Proposed []Edit
	// Exposed workloads are led to the new revision by those edits, and owe a verdict once they get there.
	Exposed []Member
	// Forget lists objects that someone else has changed. Once that is reported, their change counts as the original.
	Forget []Ref
	// Remaining counts the waves that were left for a later run.
	Remaining int
	// KeptEastWest is set where east-west gateways were left for a later turn.
	KeptEastWest bool
}

// Kind marks the stages that a run treats apart.
type Kind int

// The kinds of stage.
const (
	Plain Kind = iota
	// Exposing leads workloads to the new revision, and MovingTags does so by the user's tags.
	Exposing
	MovingTags
	// DroppingTags deletes the plugin's own.
	DroppingTags
	// Removing removes a revision, and Closing the last traces of an upgrade.
	// Both need all before them to have gone well.
	Removing
	Closing
)

// Stage is a group of steps whose undo is saved together, before the first of them runs.
type Stage struct {
	Title string
	Kind  Kind
	// Steps run in order, except that neighbouring moves run side by side.
	Steps []Step
	// Wave is set where the stage ends with a gate.
	Wave *Wave
}

// Step is an action and its description.
type Step struct {
	api.Step
	Do Action
}

// Add appends a step. A zero object is left out.
func (s *Stage) Add(verb string, object api.Object, description string, action Action) *Step {
	step := Step{Step: api.Step{Action: verb, Description: description}, Do: action}
	if object != (api.Object{}) {
		step.Object = &object
	}
	s.Steps = append(s.Steps, step)
	return &s.Steps[len(s.Steps)-1]
}

// Check returns a step that writes nothing, and can only be made once the steps before it have run.
func Check(verb, description string, action Action) Step {
	return Step{api.Step{Action: verb, Description: description, Deferred: true}, action}
}

// Exposes reports whether the stage leads workloads to the new revision.
func (s *Stage) Exposes() bool { return s.Kind == Exposing || s.Kind == MovingTags }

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

// Has reports whether the stages hold an action of one type.
func Has[A Action](stages ...*Stage) bool { return len(Actions[A](stages...)) > 0 }

// Writes returns the requests of the stages.
func Writes(stages ...*Stage) (writes []Write) {
	for _, action := range Actions[Action](stages...) {
		writes = append(writes, action.Writes()...)
	}
	return writes
}

// HelmSteps returns the changes to Helm releases that an action makes.
func HelmSteps(action Action) []Helm {
	switch a := action.(type) {
	case Helm:
		return []Helm{a}
	case Install:
		return a.Helm
	case Move:
		if a.Helm != nil {
			return []Helm{*a.Helm}
		}
	}
	return nil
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
