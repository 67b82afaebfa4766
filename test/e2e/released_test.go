package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

const releasedCommit = "65649f547204b2657d26796f30616352b7707a6a"

// releasedJournal is how the released plugin comes to leave a journal in some phase.
type releasedJournal struct {
	phase api.Phase
	// commands are run by the released plugin. The last is killed at the first point that cut accepts, if it is set.
	commands []string
	cut      func(cutPoint) bool
	// onward takes the mesh from there to promoted.
	onward []string
	// sampled is the way that is tried outside the full sweep, if any.
	sampled string
}

func afterWrite(prefix string) func(cutPoint) bool {
	return func(point cutPoint) bool { return point.when == "after" && strings.HasPrefix(point.write, prefix) }
}

var releasedJournals = []releasedJournal{
	{
		phase: api.PhaseInstalling, commands: []string{"canary"}, onward: []string{"canary", "promote"},
		cut: func(point cutPoint) bool { return point.when == "during" }, sampled: "back",
	},
	{phase: api.PhaseCanary, commands: []string{"canary"}, onward: []string{"promote"}},
	{
		phase: api.PhasePromoting, commands: []string{"canary", "promote"}, onward: []string{"promote"},
		cut: afterWrite("PATCH namespaces/" + shop.ByRevision + "/deployments/"), sampled: "onward",
	},
	{phase: api.PhasePromoted, commands: []string{"canary", "promote"}, onward: []string{"promote"}},
	{
		phase: api.PhaseRollingBack, commands: []string{"canary", "promote", "rollback"},
		cut: afterWrite("PATCH namespaces/"), onward: []string{"rollback", "canary", "promote"}, sampled: "back",
	},
	{phase: api.PhaseRolledBack, commands: []string{"canary", "rollback"}, onward: []string{"canary", "promote"}},
}

// TestReleasedJournals hands upgrades that the released plugin began to the plugin under test.
func TestReleasedJournals(t *testing.T) {
	released := buildReleasedPlugin(t)
	m := newCrashMesh(t)
	for _, journal := range releasedJournals {
		for _, way := range []string{"onward", "back"} {
			if way != journal.sampled && os.Getenv("MESHUPGRADE_SWEEP") != "full" {
				continue
			}
			step(t, string(journal.phase)+"/"+way, func(t *testing.T) {
				m.leaveJournal(t, released, journal)
				if way == "onward" {
					for _, command := range journal.onward {
						m.start(t, command, disturbance{}).wait(t).succeeds()
					}
					m.wantReadyToFinalize(t)
				}
				m.finish(t, "rollback")
				equal(t, "phase", m.reportedPhase(t), api.PhaseRolledBack)
			})
		}
	}

	// A mesh can be finalized only once.
	step(t, "finalizing and finalized", func(t *testing.T) {
		m.leaveJournal(t, released, releasedJournal{phase: api.PhasePromoted, commands: []string{"canary", "promote"}})
		m.wantReadyToFinalize(t)
		m.want["finalize"] = m.crashState(t).finalized(m.newRevision)
		finalize := []string{"finalize"}
		cut := afterWrite("DELETE ")
		m.leaveJournal(t, released, releasedJournal{phase: api.PhaseFinalizing, commands: finalize, cut: cut})
		unfinished := m.storedRecord(t)
		m.wantFinalizeOnly(t)

		// Given its own record again, the released plugin finds nothing left to remove, and writes the last phase.
		m.storeRecord(t, unfinished)
		m.leaveJournal(t, released, releasedJournal{phase: api.PhaseFinalized, commands: finalize})
		m.writesNothing(t, func() { m.wantFinalizeOnly(t) })
	})
}

func buildReleasedPlugin(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "kubectl-meshupgrade")
	if output, err := exec.Command("git", "archive", "-o", archive, releasedCommit).CombinedOutput(); err != nil {
		t.Skipf("this clone lacks the released commit; run git fetch --unshallow: %v\n%s", err, output)
	}
	finish(t, exec.Command("tar", "-xf", archive, "-C", dir)).succeeds()
	finish(t, exec.Command("go", "build", "-C", dir, "-o", program, "./cmd/kubectl-meshupgrade")).succeeds()
	return program
}

func (m *crashMesh) reportedPhase(t *testing.T) api.Phase {
	t.Helper()
	return decode[api.StatusReport](m.run(t, "status", "-o", "json").succeeds()).Phase
}

func (m *crashMesh) leaveJournal(t *testing.T, released string, journal releasedJournal) {
	t.Helper()
	for i, command := range journal.commands {
		cut := journal.cut != nil && i == len(journal.commands)-1
		run := m.start(t, command, disturbance{program: released, at: func(run *proxiedRun, point cutPoint) {
			if cut && journal.cut(point) {
				run.signal(os.Kill)
			}
		}})
		if end := run.wait(t); !cut {
			end.succeeds()
		} else if !run.dead() {
			t.Fatalf("%s never came to the cut; it passed %q", command, run.passed())
		}
	}
	m.dropLock(t)
	record := m.storedRecord(t)
	equal(t, "stored phase", string(record["phase"]), `"`+string(journal.phase)+`"`)
	if journal.phase == api.PhasePromoting && record["wave"] == nil {
		t.Error("the journal has no open wave")
	}
	equal(t, "reported phase", m.reportedPhase(t), journal.phase)
}

// wantReadyToFinalize fails the test unless all has moved, borrowed labels are returned, and the way back is kept.
func (m *crashMesh) wantReadyToFinalize(t *testing.T) {
	t.Helper()
	now, before, moved := m.state(t), m.want["rollback"].Setup, map[string]int{m.newRevision: 1}
	proxies := map[string]map[string]int{istioNamespace: moved, shop.ByTag: moved, shop.ByRevision: moved}
	equal(t, "proxies", now.proxies(), proxies)
	equal(t, "control planes", now.Revisions, []string{oldRevision, m.newRevision})
	equal(t, "tags", now.Tags, map[string]string{"default": m.newRevision, "prod": m.newRevision})
	equal(t, "labels of "+shop.ByTag, now.Labels[shop.ByTag], before.Labels[shop.ByTag])
	equal(t, "label of "+shop.ByRevision, now.Labels[shop.ByRevision][revisionKey], m.newRevision)
	equal(t, "the gateway's Service", now.Gateways.uid(gatewayService), before.Gateways.uid(gatewayService))
	m.awaitValidators(t)
	m.wantValidation(t)
	equal(t, "phase", m.reportedPhase(t), api.PhasePromoted)
	m.write(t, "finalize", "--dry-run").succeeds()
}

// wantFinalizeOnly fails the test unless there is no way back, and finalize ends the upgrade.
func (m *crashMesh) wantFinalizeOnly(t *testing.T) {
	t.Helper()
	m.writesNothing(t, func() {
		if code := m.write(t, "rollback").code; !slices.Contains([]int{api.ExitError, api.ExitBlocked}, code) {
			t.Errorf("rollback's exit code = %d, want a refusal", code)
		}
	})
	m.finish(t, "finalize")
	equal(t, "phase", m.reportedPhase(t), api.PhaseFinalized)
}
