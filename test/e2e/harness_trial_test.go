package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/terminal"
)

// trialMesh is a small mesh that many trials share. Each begins with both revisions installed and nothing moved.
// Its namespaces choose their revision in four ways: alpha by the tag prod, beta by istio-injection, gamma by name,
// and delta in a pod template. Each has the Deployment web, and gamma also has api.
type trialMesh struct {
	*cluster
	overlay string
	unmoved state
}

// trialPatience is the --timeout of a run that has to wait it out, and in which sound pods must still get ready.
const trialPatience = "10s"

var trialNamespaces = []string{"alpha", "beta", "gamma", "delta"}

// newTrialMesh installs the old Istio from an istioctl profile. Call begin before the first trial.
func newTrialMesh(t *testing.T, profile string) *trialMesh {
	t.Helper()
	const overlay = "{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator, spec: {profile: %s, revision: %s}}"
	m := &trialMesh{cluster: newCluster(t)}
	m.overlay = tempFile(t, "istio.yaml", fmt.Sprintf(overlay, profile, oldRevision))
	m.Run(t, m.Programs.IstioctlOld, "install", "-y", "-f", m.overlay)
	m.Run(t, m.Programs.IstioctlOld, "tag", "set", "prod", "--revision", oldRevision)
	const byName = revisionKey + ": " + oldRevision
	m.applyAll(t,
		namespaceWith("alpha", revisionKey+": prod"), app{"Deployment", "alpha", "web"}.with(traits{}),
		namespaceWith("beta", "istio-injection: enabled"), app{"Deployment", "beta", "web"}.with(traits{}),
		namespaceWith("gamma", byName), app{"Deployment", "gamma", "web"}.with(traits{}),
		app{"Deployment", "gamma", "api"}.with(traits{}),
		namespaceWith("delta", ""), app{"Deployment", "delta", "web"}.with(traits{labels: byName}),
	)
	for _, namespace := range trialNamespaces {
		m.Kubectl(t, "rollout", "status", "deployment", "-n", namespace, "--timeout", "2m")
	}
	return m
}

func (m *trialMesh) begin(t *testing.T) {
	t.Helper()
	m.do(t, "canary").succeeds()
	m.awaitValidators(t)
	m.unmoved = m.state(t)
}

// trial runs a subtest, which undoes its own fault, and then takes the mesh back to where it began.
func (m *trialMesh) trial(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	ran := false
	t.Run(name, func(t *testing.T) { ran = true; test(t) })
	if !ran {
		return
	}
	m.dropLock(t)
	if decode[api.RunReport](m.do(t, "rollback", "--keep-revision", "-o", "json").succeeds()).Phase != api.PhaseCanary {
		m.do(t, "canary").succeeds()
	}
	m.awaitUnmoved(t)
}

// awaitUnmoved ends the test unless the mesh settles exactly as it began.
func (m *trialMesh) awaitUnmoved(t *testing.T) {
	t.Helper()
	lab.Eventually(t, func() error {
		now := m.state(t)
		if diff := cmp.Diff(m.unmoved.setup, now.setup) + cmp.Diff(m.unmoved.proxies(), now.proxies()); diff != "" {
			return fmt.Errorf("the mesh is not as it began (-want +got):\n%s", diff)
		}
		return nil
	})
	equal(t, "objects with "+undoNoteKey, m.undoNoted(t), nil)
}

// args completes the command line of a writing command, but for --yes. Flags in more win.
func (m *trialMesh) args(command string, more ...string) []string {
	args := []string{command, "--istioctl", m.Programs.IstioctlNew, "--soak", "0s", "--timeout", "1m"}
	switch command {
	case "canary":
		args = append(args, "--skip-istioctl", "--to", m.Programs.VersionNew, "-f", m.overlay)
	case "promote":
		args = append(args, "--skip-istioctl", "--waves", "100%")
	}
	return append(args, more...)
}

func (m *trialMesh) do(t *testing.T, command string, more ...string) result {
	t.Helper()
	return m.run(t, append(m.args(command, more...), "--yes")...)
}

func (m *trialMesh) status(t *testing.T) api.StatusReport {
	t.Helper()
	return decode[api.StatusReport](m.run(t, "status", "-o", "json").succeeds())
}

// wantRunning fails the test unless each "namespace" or "namespace/workload" has pods, all ready on revision.
func (m *trialMesh) wantRunning(t *testing.T, revision string, places ...string) {
	t.Helper()
	now := m.state(t)
	for _, place := range places {
		pods := now.podsIn(place+"/", place+"-")
		if len(pods) == 0 {
			t.Errorf("%s has no pod", place)
		}
		for name, p := range pods {
			if p.Revision != revision || !p.Ready {
				t.Errorf("pod %s is %+v, want it ready on %s", name, p, revision)
			}
		}
	}
}

// addDeployment returns once the new Deployment is ready.
func (m *trialMesh) addDeployment(t *testing.T, namespace, name string) {
	t.Helper()
	m.applyAll(t, app{"Deployment", namespace, name}.with(traits{}))
	m.Kubectl(t, "rollout", "status", "deployment", name, "-n", namespace, "--timeout", "2m")
}

// atPrompt runs the plugin at a terminal, calls meanwhile while it asks, agrees, and wants it to exit with code.
// It returns what was shown after the question.
func (m *trialMesh) atPrompt(t *testing.T, args []string, meanwhile func(), code int) result {
	t.Helper()
	const question = "[y/N]"
	screen := terminal.Start(t, m.Command(t.Context(), plugin, args...))
	screen.Expect(question)
	meanwhile()
	screen.Answer(question, "y")
	screen.Exits(code)
	_, shown, _ := strings.Cut(screen.Screen(), question)
	return result{t: t, code: code, stdout: shown}
}

// heldWave stops a run in the gates of its first wave, by a gate command that waits for a file to go.
type heldWave struct {
	// flag has the run wait. gate is the process of the gate command, once it does.
	flag string
	gate *os.Process

	hold, pidFile string
	ended         chan struct{}
	result        result
}

func newHeldWave(t *testing.T) *heldWave {
	t.Helper()
	w := &heldWave{hold: tempFile(t, "hold", ""), pidFile: tempFile(t, "pid", ""), ended: make(chan struct{})}
	w.flag = fmt.Sprintf(`--gate-command=echo $$ > '%s'; while [ -e '%s' ]; do sleep 0.1; done`, w.pidFile, w.hold)
	return w
}

// await returns once the run is held. It calls wait, which must wait for the run's end, in the background.
func (w *heldWave) await(t *testing.T, wait func(*testing.T) result) {
	t.Helper()
	go func() {
		defer close(w.ended)
		w.result = wait(t)
	}()
	t.Cleanup(func() { <-w.ended })
	for {
		select {
		case <-w.ended:
			t.Fatal("the run ended before its first gate command")
		case <-time.After(50 * time.Millisecond):
		}
		text, err := os.ReadFile(w.pidFile)
		check(t, err)
		if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			w.gate, err = os.FindProcess(pid)
			check(t, err)
			return
		}
	}
}

// start runs cmd, a writing command, unattended until it is held. It keeps an output that cmd already has.
func (w *heldWave) start(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout, cmd.Stderr = &stdout, &stderr
	}
	line := strings.Join(slices.Concat([]string{filepath.Base(cmd.Path)}, cmd.Args[1:]), " ")
	cmd.Args = append(cmd.Args, "--yes", w.flag)
	check(t, cmd.Start())
	w.await(t, func(t *testing.T) result {
		_ = cmd.Wait() // The exit code says how it went.
		t.Logf("$ %s\n%s%s[%s]", line, &stderr, &stdout, cmd.ProcessState)
		return result{t: t, code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
	})
}

// end waits for the run to end while it is still held.
func (w *heldWave) end() result {
	<-w.ended
	return w.result
}

// release lets this gate command and all later ones pass, and waits for the run to end.
func (w *heldWave) release(t *testing.T) result {
	t.Helper()
	check(t, os.Remove(w.hold))
	return w.end()
}

// inFirstWave promotes alpha and then the rest, and calls meanwhile once alpha has moved.
func (m *trialMesh) inFirstWave(t *testing.T, meanwhile func(), more ...string) result {
	t.Helper()
	wave := newHeldWave(t)
	args := append(m.args("promote", "--waves", "alpha,100%"), more...)
	wave.start(t, m.Command(t.Context(), plugin, args...))
	meanwhile()
	return wave.release(t)
}
