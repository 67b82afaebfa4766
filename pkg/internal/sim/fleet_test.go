package sim

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// fleetCost is how many trials of one cluster one of several stands for.
const fleetCost = 25

var fleetEndings = map[string]func(*fleetTrial){"back": (*fleetTrial).goBack, "on": (*fleetTrial).goOn}

// TestFleets names each trial by its seed, so that -run replays one. They are too slow to shrink.
func TestFleets(t *testing.T) {
	number := func(name string) int {
		n, err := strconv.Atoi(flag.Lookup(name).Value.String())
		check(t, err)
		return n
	}
	trials := number("rapid.checks") / fleetCost
	for n, name := range sorted(fleetEndings) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reached, ran := sets.New[string](), 0
			for i := 0; i < trials && (*only == "" || !t.Failed()); i++ {
				seed := 2*(number("rapid.seed")+i) + n
				t.Run(fmt.Sprint(seed), func(t *testing.T) {
					ran++
					f := newFleetTrial(t, rapid.Custom(drawFleet).Example(seed), reached)
					f.disturb(seed)
					fleetEndings[name](f)
				})
			}
			// A check that blocks every mesh would otherwise leave all properties true.
			missed := sets.New("all went "+name, "east-west moved", "step.CheckPeers", "a remote moved").
				Difference(reached)
			if len(missed) > 0 && ran == trials && !t.Failed() {
				t.Errorf("never reached: %q", sets.List(missed))
			}
		})
	}
}

func (f *fleetTrial) disturb(seed int) {
	for _, t := range f.given {
		t.afflict(t.Cluster)
	}
	lines := []string{"canary", "promote --evict"}
	for _, line := range lines[:[]int{1, 2, 2, 0}[seed/2%4]] {
		// Drawn commands seldom meet an unsynced peer while there is still something to move.
		if first := f.given[0]; line != "canary" && seed%3 != 1 && first.Site.Name != "" {
			f.run(fleetCommand{Line: line, Faults: map[string][]fault{first.Context: {{Kind: "peer unsynced"}}}})
			clear(first.Host().Unsynced)
		}
		f.run(fleetCommand{Line: line})
	}
	for i := range 2 + seed/8%3 {
		hindmost := slices.MinFunc(f.given, func(a, b *trial) int {
			return slices.Index(record.Phases, a.phase()) - slices.Index(record.Phases, b.phase())
		})
		draw := func(t *rapid.T) fleetCommand { return drawFleetCommand(t, f.given, hindmost.phase()) }
		f.run(rapid.Custom(draw).Example(seed*8 + i))
	}
}

func (f *fleetTrial) mend() {
	for _, t := range f.given {
		t.mend()
	}
}

func (f *fleetTrial) repeatsNothing(line string) {
	code := f.run(fleetCommand{Line: line})
	f.require(code == api.ExitOK && len(f.written) == 0, "repeat", "%s, once more, exits %d and writes to %d clusters",
		line, code, len(f.written))
}

func (f *fleetTrial) goBack() {
	if f.mend(); !f.some((*trial).mayRollBack) || f.inPhase(api.PhaseFinalizing, api.PhaseFinalized) {
		return
	}
	for _, t := range f.given {
		t.SetIstiod(target, false)
	}
	code := f.insist("rollback --evict")
	if f.some(func(t *trial) bool { return len(t.relabelled) > 0 }) {
		return
	}
	f.require(code == api.ExitOK, "restores", "rollback exits %d", code)
	f.settle()
	for _, t := range f.given {
		t.isRestored()
	}
	f.repeatsNothing("rollback")
	f.reached.Insert("all went back")
}

// finish returns false if the upgrade cannot be finished.
func (f *fleetTrial) finish() bool {
	const flags = " --evict --skip-gates=command"
	if f.inPhase(api.PhaseRollingBack) {
		f.insist("rollback --evict")
	}
	// Clusters that were finalized on their own do not keep the others from going on.
	if !f.inPhase(api.PhaseFinalizing) && f.some(func(t *trial) bool { return t.phase() != api.PhaseFinalized }) {
		f.insist("canary" + flags)
		held := sets.New[string]()
		for _, t := range f.given {
			if r, _ := t.Record(); r != nil { // Each command checks that it can be read.
				held.Insert(r.Held...)
			}
		}
		if len(held) > 0 {
			f.insist("promote --namespaces=" + strings.Join(sets.List(held), ",") + flags)
		}
		if f.insist("promote"+flags) != api.ExitOK {
			return false
		}
		f.repeatsNothing("promote")
	}
	return f.insist("finalize") == api.ExitOK
}

func (f *fleetTrial) goOn() {
	f.run(fleetCommand{Line: "finalize"})
	f.mend()
	finished := f.finish()
	if finished {
		f.repeatsNothing("finalize")
	} else if f.some(func(t *trial) bool { return len(t.touched) > 0 }) {
		return
	}
	calm := newFleetTrial(f.t, f.fleetLayout, f.reached)
	if !calm.finish() {
		f.t.Logf("not even an undisturbed upgrade ends:\n%s",
			strings.Join(calm.story[max(0, len(calm.story)-12):], "\n"))
		return
	}
	f.require(finished, "resumes", "the upgrade cannot be finished, though an undisturbed one can")
	f.settle()
	for i, t := range f.given {
		t.endsAs(calm.given[i])
	}
	f.reached.Insert("all went on")
}
