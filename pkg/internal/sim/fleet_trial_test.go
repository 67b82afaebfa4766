package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
)

// fleetTrial is a trial for each of the given clusters, and the commands that go through them all.
type fleetTrial struct {
	fleetLayout
	fleetLedger
	t       *testing.T
	given   []*trial
	reached sets.Set[string]
	story   []string
}

func newFleetTrial(t *testing.T, l fleetLayout, reached sets.Set[string]) *fleetTrial {
	f := &fleetTrial{fleetLayout: l, t: t, reached: reached}
	var all []*trial
	for m, members := range l.Meshes {
		var joined []*kubesim.Cluster
		for _, member := range members {
			one := newTrial(t, t, member, reached)
			one.among, one.Root = f, fmt.Sprint("root ", m)
			all, joined = append(all, one), append(joined, one.Cluster.Cluster)
		}
		kubesim.Join(joined...)
	}
	for _, i := range l.Order {
		f.given = append(f.given, all[i])
	}
	return f
}

func (f *fleetTrial) tell(format string, args ...any) {
	f.story = append(f.story, fmt.Sprintf(format, args...))
}

func (f *fleetTrial) require(holds bool, property, format string, args ...any) {
	if holds || cmp.Or(*only, property) != property {
		return
	}
	var layouts []string
	for _, t := range f.given {
		layouts = append(layouts, fmt.Sprintf("%+v", t.layout))
	}
	f.t.Fatalf("%s is broken: %s\n%s", property, fmt.Sprintf(format, args...),
		strings.Join(append(layouts, f.story...), "\n"))
}

// settle lets the primaries come to rest first, as the remotes' pods wait for them.
func (f *fleetTrial) settle() {
	for _, t := range f.given {
		t.Host().Settle()
		t.Settle()
	}
}

// run returns the exit code. What befalls a cluster beforehand does so before any is read.
func (f *fleetTrial) run(c fleetCommand) int {
	intent, err := intentOf(c.Line)
	check(f.t, err)
	versions{}.aim(&intent)
	f.tell("$$ %s, without %v", c.Line, c.Omits)
	f.fleetLedger = newFleetLedger(intent)
	var all []*Cluster
	var faults [][]fault
	for _, t := range f.given {
		early := &attempt{trial: t, faults: slices.Clone(c.Faults[t.Context])}
		early.happen(func(each fault) bool { return each.At == beforehand })
		if t.Omitted = slices.Contains(c.Omits, t.Context); !t.Omitted {
			all, faults, f.named = append(all, t.Cluster), append(faults, early.faults), append(f.named, t)
			f.faulty = f.faulty || len(early.faults) > 0
		}
	}
	f.settle()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	turns := run.Clusters{Given: Survey(intent, all...), Ended: func(*api.RunReport) error { return nil }}
	turns.Command = func(ctx context.Context, turn fleet.Turn) (*api.RunReport, error) {
		if f.crashed {
			return nil, errCrashed
		}
		t, own := f.named[turn.Cluster], &faults[turn.Cluster]
		if turn.Intent.DryRun {
			own, turn.Intent.Command = new([]fault), "check"
		}
		f.settle()
		a := t.attempt(ctx, cancel, turn.Intent, *own)
		*own, f.crashed = a.faults, errors.Is(a.cut, errCrashed)
		f.sawTurn(a)
		return a.report, a.err
	}
	f.report, err = turns.Run(ctx)
	code := api.ExitError
	if err == nil && !f.crashed {
		code = f.report.ExitCode
		f.ended(turns.Given, ctx.Err() != nil)
	}
	f.tell("exit %d %v", code, err)
	for _, t := range f.given {
		t.Unreachable = false
	}
	return code
}

// insist runs a command, and again after Git has synced, which each cluster may wait for in turn.
func (f *fleetTrial) insist(line string) (code int) {
	for tries := 4; tries > 0; tries-- {
		if code = f.run(fleetCommand{Line: line}); code != api.ExitNeedsPerson {
			break
		}
		for _, t := range f.given {
			if len(t.commits) > 0 && len(f.written) > 0 {
				tries++
			}
			t.syncGit()
		}
	}
	return code
}

func (f *fleetTrial) some(holds func(*trial) bool) bool { return slices.ContainsFunc(f.given, holds) }

func (f *fleetTrial) inPhase(phases ...api.Phase) bool {
	return f.some(func(t *trial) bool { return slices.Contains(phases, t.phase()) })
}

func (t *trial) mayRollBack() bool { return phases.RowOf(t.phase()).Cells[phases.Rollback].Runs() }
