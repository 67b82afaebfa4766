// Package run is the one loop that carries out what the state machine asks for, on a cluster or on a simulation.
package run

import (
	"context"
	"errors"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/sources"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Driver does the I/O. It reports what happened, and decides nothing.
type Driver interface {
	// Observe reads the cluster. The journal is read once, and is then what Save last wrote.
	Observe(context.Context, observe.Needs) (observe.World, error)
	Fetch(context.Context, observe.Questions) (observe.Facts, error)
	// Lock returns record.ErrLocked if another run has it. The held context ends with record.ErrLockLost as its cause.
	Lock(context.Context) (held context.Context, user string, release func(), err error)
	Save(context.Context, upgrade.Save) error
	// Do runs steps side by side, and returns a result for each.
	// Unless goOn is set, it begins none after one that halts.
	Do(ctx context.Context, steps []step.Step, goOn bool) []step.Result
}

// Operator is whoever watches the command.
type Operator struct {
	Report progress.Func
	// ShowPlan is called before the first write of every plan.
	ShowPlan func(*api.RunReport) error
	// Confirm asks whether to go ahead with the plan that was just shown.
	Confirm func(ctx context.Context, question string) (bool, error)
	// EditFiles, unless nil, is given the report and what the team's files need, once the cluster is left alone.
	EditFiles func(*api.RunReport, sources.Files) error
}

var errDeclined = errors.New("not confirmed, so nothing was changed")

// lastSave is how long the journal gets to take a run's outcome, which is also saved after Ctrl-C.
const lastSave = 10 * time.Second

// Command runs one writing command to its end.
func Command(ctx context.Context, driver Driver, operator Operator, intent upgrade.Intent) (*api.RunReport, error) {
	for machine := upgrade.Start(intent, time.Now()); ; {
		ready := machine.Next()
		for _, event := range ready.Events {
			operator.Report(event)
		}
		var answer upgrade.Answer
		switch {
		case ready.End != nil && operator.EditFiles != nil:
			return ready.End, operator.EditFiles(ready.End, ready.Files)
		case ready.End != nil || ready.Err != nil:
			return ready.End, ready.Err
		case ready.Look != nil:
			answer.World, answer.Err = driver.Observe(ctx, *ready.Look)
		case ready.Fetch != nil:
			answer.Facts, answer.Err = driver.Fetch(ctx, *ready.Fetch)
		case ready.Save != nil && ready.Save.Last:
			machine.Done(upgrade.Answer{Err: saveLast(ctx, driver, *ready.Save)})
			continue
		case ready.Save != nil:
			answer.Err = driver.Save(ctx, *ready.Save)
		case ready.Show != nil || ready.Lock:
			if answer.Err = operator.agrees(ctx, ready); answer.Err == nil && ready.Lock {
				held, user, release, err := driver.Lock(ctx)
				if answer.User, answer.Err = user, err; err == nil {
					defer release()
					ctx = held
				}
			}
		default:
			answer.Results = driver.Do(ctx, ready.Steps, ready.GoOn)
		}
		if cause := context.Cause(ctx); errors.Is(cause, record.ErrLockLost) {
			answer.Err = cause
		} else if cause != nil {
			answer.Err = upgrade.ErrInterrupted
		}
		answer.Now = time.Now()
		machine.Done(answer)
	}
}

func (o Operator) agrees(ctx context.Context, ready upgrade.Ready) error {
	if ready.Show == nil {
		return nil
	}
	if err := o.ShowPlan(ready.Show); err != nil || ready.Question == "" {
		return err
	}
	confirmed, err := o.Confirm(ctx, ready.Question)
	if err == nil && !confirmed {
		return errDeclined
	}
	return err
}

func saveLast(held context.Context, driver Driver, save upgrade.Save) error {
	if cause := context.Cause(held); errors.Is(cause, record.ErrLockLost) {
		return cause
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(held), lastSave)
	defer cancel()
	return driver.Save(ctx, save)
}
