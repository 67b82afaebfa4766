package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

func (m scenarioMesh) wantFailedInStatus(t *testing.T, gate string) {
	t.Helper()
	equal(t, "the wave's failed gates", m.openWave(t).Failed, []string{gate})
	// The history has the word too, in the run's outcome.
	table := strings.ReplaceAll(m.run(t, "status").stdout, string(api.OutcomeGateFailed), "")
	if !strings.Contains(table, "failed") {
		t.Error("status does not show the wave as failed")
	}
}

func (m scenarioMesh) wantFinalizeBlocked(t *testing.T) (r result) {
	t.Helper()
	m.writesNothing(t, func() { r = m.write(t, "finalize").shouldExit(api.ExitBlocked) })
	equal(t, "control planes", m.state(t).Revisions, []string{oldRevision, m.newRevision})
	return r
}

// cutPromote presses Ctrl-C during the first soak.
func (m scenarioMesh) cutPromote(t *testing.T, args ...string) {
	t.Helper()
	interrupt := func(p *os.Process) { check(t, p.Signal(os.Interrupt)) }
	m.moveUntilSoak(t, interrupt, "promote", append(args, "--soak", "2m")...).exits(api.ExitInterrupted)
}

func (m scenarioMesh) failedWaveOutlastsNext(t *testing.T) {
	m.addWebs(t, liveTag, traits{annotations: m.faultOnNew(lab.AnnotationRejectConfig)}, "halted")
	m.addWebs(t, liveTag, traits{}, "next")
	m.move(t, "canary", "--namespaces", "halted", "--on-failure", "halt").exits(api.ExitGateFailed)
	m.wantFailedInStatus(t, "connected")
	m.move(t, "canary", "--namespaces", "next", "--on-failure", "halt")
	m.wantWebsOn(t, m.newRevision, "halted", "next")

	m.move(t, "promote", "--on-failure", "halt", "-o", "json").
		shouldExit(api.ExitGateFailed).blames("halted/web", "rejected")

	m.wantUserTagsOn(t, oldRevision)
}

func (m scenarioMesh) failedWaveBlocksFinalize(t *testing.T) {
	m.addWebs(t, liveTag, traits{annotations: m.faultOnNew(lab.AnnotationRejectConfig)}, "rejecting")
	m.move(t, "promote", "--strategy", "tags", "--on-failure", "halt").exits(api.ExitGateFailed)
	m.wantWebsOn(t, m.newRevision, "rejecting")
	m.wantUserTagsOn(t, m.newRevision)

	m.wantFinalizeBlocked(t)
}

func (m scenarioMesh) cutWaveBlocksFinalize(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "cut")
	m.cutPromote(t, "--strategy", "tags")
	m.wantWebsOn(t, m.newRevision, "cut")
	m.wantUserTagsOn(t, m.newRevision)

	m.wantFinalizeBlocked(t)

	m.move(t, "promote", "-o", "json").succeeds().gated("ready", api.GatePassed)
	m.write(t, "finalize", "--dry-run", "-o", "json").plans()
}

// policyOnLiveTag makes the strategy auto choose tags.
const policyOnLiveTag = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: from-live, namespace: kept-a}
spec: {podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {istio.io/rev: live}}}]}]}`

func (m scenarioMesh) keptOptions(t *testing.T) {
	m.addWebs(t, liveTag, traits{annotations: requestRate(100000)}, "kept-a", "kept-c")
	// That is enough traffic for the default soak, and too little for none.
	m.addWebs(t, liveTag, traits{annotations: requestRate(2)}, "kept-b")
	m.Apply(t, policyOnLiveTag)
	before := m.state(t)
	m.move(t, "promote", "--step", "--waves", "kept-c,kept-b,kept-a", "--strategy", "relabel",
		"--soak", "0s", "--require-traffic", "--on-failure", "halt").succeeds()
	m.wantWebsOn(t, m.newRevision, "kept-c")

	m.run(t, m.moveArgs("promote", "--yes", "--step", "-o", "json")...).
		shouldExit(api.ExitGateFailed).gated("traffic", api.GateInconclusive)
	m.wantWebsOn(t, m.newRevision, "kept-b")
	m.wantUntouched(t, before, "kept-a")
	m.wantUserTagsOn(t, oldRevision)

	m.run(t, m.moveArgs("promote", "--yes", "--require-traffic=false")...).succeeds()
	m.wantWebsOn(t, m.newRevision, "kept-a", "kept-b", "kept-c")
	m.wantUserTagsOn(t, m.newRevision)
}

// tracedCommand returns a gate command that ends like command, and a function that tells whether it has run since
// that was last called.
func tracedCommand(t *testing.T, command string) (traced string, ran func() bool) {
	trace := filepath.Join(t.TempDir(), "gate-command-trace")
	return fmt.Sprintf("touch '%s'; %s", trace, command), func() bool { return os.Remove(trace) == nil }
}

// wantWaitForCommand fails the test unless nothing goes on without the traced gate command, and the journal lacks it.
func (m scenarioMesh) wantWaitForCommand(t *testing.T, ran func() bool, unmoved string) {
	t.Helper()
	ran()
	m.writesNothing(t, func() {
		m.move(t, "canary", "--namespaces", unmoved).shouldExit(api.ExitBlocked).says("--gate-command")
		m.move(t, "promote").shouldExit(api.ExitBlocked).says("--gate-command")
	})
	equal(t, "the command ran unasked", ran(), false)

	const journal = "meshupgrade-journal"
	record, err := m.Client.CoreV1().ConfigMaps(istioNamespace).Get(t.Context(), journal, metav1.GetOptions{})
	check(t, err)
	private, err := m.Client.CoreV1().Secrets(istioNamespace).Get(t.Context(), journal, metav1.GetOptions{})
	check(t, err)
	if stored := fmt.Sprintf("%s %s", record.Data, private.Data); strings.Contains(stored, "gate-command-trace") {
		t.Errorf("the journal holds the gate command: %s", stored)
	}
}

func (m scenarioMesh) failedUnderCommand(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "smoky", "waiting")
	command, ran := tracedCommand(t, m.smokeTestOf("smoky"))
	m.move(t, "promote", "--waves", "smoky,waiting", "--gate-command", command, "--on-failure", "halt").
		exits(api.ExitGateFailed)
	m.wantFailedInStatus(t, "command")

	m.wantWaitForCommand(t, ran, "waiting")

	m.move(t, "promote", "--gate-command", command).shouldExit(api.ExitGateFailed)
	equal(t, "the command ran when given", ran(), true)
	m.wantWebsOn(t, oldRevision, "waiting")

	m.move(t, "promote", "--skip-gates", "command").succeeds()
	equal(t, "the command ran when skipped", ran(), false)
	m.wantWebsOn(t, m.newRevision, "smoky", "waiting")
}

func (m scenarioMesh) cutUnderCommand(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "unsmoked", "queued")
	command, ran := tracedCommand(t, "true")
	m.cutPromote(t, "--waves", "unsmoked,queued", "--gate-command", command)

	m.wantWaitForCommand(t, ran, "queued")

	m.move(t, "promote", "--gate-command", command).succeeds()
	equal(t, "the command ran when given", ran(), true)
	m.wantWebsOn(t, m.newRevision, "unsmoked", "queued")
}
