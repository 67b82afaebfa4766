package e2e

import (
	"os"
	"os/signal"
	"syscall"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func (m *trialMesh) wantNoLease(t *testing.T) {
	t.Helper()
	lease := m.Kubectl(t, "get", "lease", crashJournal, "-n", istioNamespace, "--ignore-not-found", "-o", "name")
	equal(t, "the lock", lease, "")
}

func (m *trialMesh) hangup(t *testing.T) {
	// Were these tests run under nohup, the plugin would inherit the ignored signal. A handled one is not inherited.
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, syscall.SIGHUP)
	defer signal.Stop(handled)

	wave, cmd := newHeldWave(t), m.Command(t.Context(), plugin, m.args("promote", "--namespaces", "alpha")...)
	wave.start(t, cmd)
	check(t, cmd.Process.Signal(syscall.SIGHUP))
	r := wave.end()
	m.wantNoLease(t)
	if wave.gate.Signal(syscall.Signal(0)) == nil {
		t.Error("the gate command still runs")
	}
	r.exits(api.ExitInterrupted)
}

// twoWaves has a wave left to do after the first.
func (m *trialMesh) twoWaves() []string {
	return m.args("promote", "--namespaces", "alpha,beta", "--waves", "alpha,beta")
}

func (m *trialMesh) hangupUnderNohup(t *testing.T) {
	wave, cmd := newHeldWave(t), m.Command(t.Context(), "nohup", append([]string{plugin}, m.twoWaves()...)...)
	wave.start(t, cmd)
	check(t, cmd.Process.Signal(syscall.SIGHUP))
	wave.release(t).succeeds()
	m.wantRunning(t, m.newRevision, "alpha", "beta")
}

func (m *trialMesh) closedPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	check(t, err)
	defer writer.Close()
	wave, cmd := newHeldWave(t), m.Command(t.Context(), plugin, m.twoWaves()...)
	cmd.Stdout, cmd.Stderr = writer, writer
	wave.start(t, cmd)
	check(t, reader.Close())
	// The report cannot be printed, so any exit code will do, but not death by a signal.
	if wave.release(t); !cmd.ProcessState.Exited() {
		t.Errorf("the run ended by %s", cmd.ProcessState)
	}
	m.wantRunning(t, m.newRevision, "alpha", "beta")
	m.wantNoLease(t)
	history := m.status(t).History
	equal(t, "outcome in the history", history[len(history)-1].Outcome, api.OutcomeDone)
}
