package e2e

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

// sampledShare is the chance of each point to be cut and resumed, outside the full sweep.
const sampledShare = 0.04

// TestCrash's subtests each begin and end on the old Istio, but for the last, so -run can pick among them.
func TestCrash(t *testing.T) {
	full := os.Getenv("MESHUPGRADE_SWEEP") == "full"
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("MESHUPGRADE_SWEEP_SEED"), "1"), 10, 64)
	check(t, err)
	random := rand.New(rand.NewPCG(seed, 0))
	chosen := func() bool { return full || random.Float64() < sampledShare }

	m := newCrashMesh(t)
	for _, command := range []string{"canary", "promote"} {
		run := m.start(t, command, disturbance{})
		run.wait(t).succeeds()
		m.awaitValidators(t)
		m.want[command], m.points[command] = m.crashState(t), run.passed()
		t.Logf("%s has %d points: %q", command, len(run.passed()), run.passed())
	}
	old, moved := map[string]int{oldRevision: 1}, map[string]int{m.newRevision: 1}
	equal(t, "proxies after canary", m.want["canary"].Proxies,
		map[string]map[string]int{istioNamespace: old, shop.ByTag: moved, shop.ByRevision: old})
	equal(t, "proxies after promote", m.want["promote"].Proxies,
		map[string]map[string]int{istioNamespace: moved, shop.ByTag: moved, shop.ByRevision: moved})
	m.want["finalize"] = m.want["promote"].finalized(m.newRevision)
	t.Run("once/a damaged or newer journal is refused", m.badJournals)
	t.Run("resume/rollback", func(t *testing.T) { m.cutAndResume(t, "rollback", chosen) })
	m.finish(t, "rollback")

	step(t, "once/a failed installer rolls back", func(t *testing.T) {
		m.failInstaller(t)
		m.finish(t, "rollback")
	})
	step(t, "once/a troubled upgrade", func(t *testing.T) {
		t.Run("a failed installer and Ctrl-C resume", m.interruptedCanary)
		t.Run("a live holder keeps others out, and stops when it loses the lock", m.contestedLock)
		t.Run("a dead holder's lock is taken over, and faults are survived", m.takeoverAmidFaults)
		t.Run("status shows who did what", m.historyInStatus)
		t.Run("others' changes are reported and kept", m.othersChanges)
		m.finish(t, "rollback")
	})

	for _, command := range []string{"canary", "promote"} {
		points := m.points[command]
		if !full {
			points = nil
			if command == "promote" {
				points = []cutPoint{m.points[command][random.IntN(len(m.points[command]))]}
			}
		}
		for _, point := range points {
			step(t, "back/"+command+" "+strings.ReplaceAll(point.String(), "/", " "), func(t *testing.T) {
				m.cutAndRollBack(t, command, point)
			})
		}
	}
	step(t, "resume/forward", func(t *testing.T) {
		for _, command := range []string{"canary", "promote", "finalize"} {
			cuts := m.cutAndResume(t, command, chosen)
			for _, point := range m.points[command] {
				// A resumed run can fold two saves into one, and takes no lock once nothing is left to do.
				if full && !slices.Contains(cuts, point) && !strings.HasPrefix(point.write, "journal") &&
					!strings.Contains(point.write, "/leases/") {
					t.Errorf("%s was never cut %s", command, point)
				}
			}
		}
		equal(t, "injector", m.injector(t, shop.ByTag), m.newRevision)
		m.wantValidation(t)
	})
}

// cutAndResume kills a command at each chosen point that no earlier run has reached,
// and runs it again, until a run gets through. It returns the cuts.
func (m *crashMesh) cutAndResume(t *testing.T, command string, chosen func() bool) (cuts []cutPoint) {
	t.Helper()
	var reached []cutPoint
	for {
		run := m.start(t, command, disturbance{at: func(run *proxiedRun, point cutPoint) {
			// Half an install is the state least like any other, so every sample has it.
			if !slices.Contains(reached, point) && (chosen() || point.when == "during") {
				run.signal(os.Kill)
			}
		}})
		end, passed := run.wait(t), run.passed()
		if !run.dead() {
			end.succeeds()
			break
		}
		reached, cuts = append(reached, passed...), append(cuts, passed[len(passed)-1])
		m.dropLock(t)
	}
	t.Logf("%s resumed from %d cuts", command, len(cuts))
	m.wantAfter(t, command)
	phases := map[string]api.Phase{
		"canary": api.PhaseCanary, "promote": api.PhasePromoted, "rollback": api.PhaseRolledBack,
		"finalize": api.PhaseFinalized,
	}
	equal(t, "phase", decode[api.StatusReport](m.run(t, "status", "-o", "json").succeeds()).Phase, phases[command])
	return cuts
}

func (m *crashMesh) cutAndRollBack(t *testing.T, command string, point cutPoint) {
	if command == "promote" {
		m.finish(t, "canary")
	}
	run := m.start(t, command, disturbance{at: func(run *proxiedRun, reached cutPoint) {
		if reached == point {
			run.signal(os.Kill)
		}
	}})
	if run.wait(t); !run.dead() {
		t.Errorf("the run never came to the point; it passed %q", run.passed())
	}
	m.dropLock(t)
	m.finish(t, "rollback")
}
