package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// TestUnsteadyCluster changes and breaks things while a command runs.
func TestUnsteadyCluster(t *testing.T) {
	m := newTrialMesh(t, "minimal")
	// A rollback leaves a revision that it did not install, so no removal makes it look at the cluster.
	m.Run(t, m.Programs.IstioctlNew, "install", "-y", "-f", m.overlay, "--revision", m.newRevision)
	m.begin(t)

	m.trial(t, "late workload/canary", m.lateWorkload("canary", "--namespaces", "alpha"))
	m.trial(t, "late workload/rollback", m.lateWorkload("rollback"))
	m.trial(t, "late workload/rollback that keeps the revision", m.lateWorkload("rollback", "--keep-revision"))
	m.trial(t, "late workload/rollback of a namespace", m.lateWorkload("rollback", "--namespaces", "alpha"))
	m.trial(t, "late config/at the prompt", m.configAtPrompt)
	m.trial(t, "late config/in the first wave", m.configInFirstWave)
	m.trial(t, "deleted namespace/promote", m.namespaceDeletedInPromote)
	m.trial(t, "deleted namespace/rollback", m.namespaceDeletedBeforeRollback)
	m.trial(t, "changed workload/paused", m.pausedInFirstWave)
	m.trial(t, "changed workload/a release that is never ready", m.badReleaseInFirstWave)

	m.trial(t, "outage/the new istiod", m.newIstiodDies)
	m.trial(t, "outage/the watches", m.watchesStall)
	m.trial(t, "outage/the API server", m.apiServerGoes)

	m.trial(t, "signal/a hangup stops the run in order", m.hangup)
	m.trial(t, "signal/nohup ignores a hangup", m.hangupUnderNohup)
	m.trial(t, "signal/a closed pipe does not stop the run", m.closedPipe)

	// It may finalize, so it comes last.
	t.Run("a new user of the plugin's tag", m.borrowedTagGainsUser)
}

// lateWorkload makes a workload that the plan, and so the operator's yes, does not cover.
func (m *trialMesh) lateWorkload(command string, flags ...string) func(*testing.T) {
	return func(t *testing.T) {
		from, to := oldRevision, m.newRevision
		if command == "rollback" {
			from, to = to, from
			m.do(t, "canary", "--namespaces", "alpha").succeeds()
		}
		defer m.Kubectl(t, "delete", "deployment", "late", "-n", "alpha", "--ignore-not-found")
		create := func() { m.addDeployment(t, "alpha", "late") }
		m.atPrompt(t, m.args(command, flags...), create, api.ExitNeedsPerson).says("alpha/late")
		m.wantRunning(t, to, "alpha/web")
		m.wantRunning(t, from, "alpha/late")
		generation := m.Kubectl(t, "get", "deployment", "late", "-n", "alpha", "-o", "jsonpath={.metadata.generation}")
		equal(t, "generation of alpha/late", generation, "1")
		if phase := m.status(t).Phase; phase == api.PhaseRolledBack {
			t.Errorf("the phase is %s while alpha/late runs on %s", phase, from)
		}

		m.do(t, command, flags...).succeeds()
		m.wantRunning(t, to, "alpha")
	}
}

// addOldOnlyPolicy gives gamma a policy that only the old revision reads, and waits until its proxy has it.
func (m *trialMesh) addOldOnlyPolicy(t *testing.T) {
	t.Helper()
	m.Apply(t, fmt.Sprintf(oldOnlyPolicy, "gamma", oldRevision, "app: web"))
	lab.Eventually(t, func() error {
		listeners := m.Run(t, m.Programs.IstioctlNew, "proxy-config", "listeners", "deployment/web.gamma", "-o", "json")
		if !strings.Contains(listeners, "no-admin") {
			return errors.New("the proxy of gamma/web lacks the policy")
		}
		return nil
	})
}

func (m *trialMesh) wantGammaUntouched(t *testing.T, before state) {
	t.Helper()
	now := m.state(t)
	equal(t, "labels of gamma", now.Labels["gamma"], before.Labels["gamma"])
	equal(t, "pods of gamma", now.podsIn("gamma/"), before.podsIn("gamma/"))
	equal(t, "injector of gamma", m.injector(t, "gamma"), oldRevision)
}

func (m *trialMesh) configAtPrompt(t *testing.T) {
	defer m.Kubectl(t, "delete", "authorizationpolicies", "--all", "-n", "gamma")
	before := m.state(t)
	m.atPrompt(t, m.args("promote"), func() { m.addOldOnlyPolicy(t) }, api.ExitBlocked)
	m.wantGammaUntouched(t, before)
}

func (m *trialMesh) configInFirstWave(t *testing.T) {
	defer m.Kubectl(t, "delete", "authorizationpolicies", "--all", "-n", "gamma")
	before := m.state(t)
	m.inFirstWave(t, func() { m.addOldOnlyPolicy(t) }).exits(api.ExitBlocked)
	m.wantGammaUntouched(t, before)
}

// addShortLived makes the namespace brief, with one workload, and returns what removes it for good.
func (m *trialMesh) addShortLived(t *testing.T) (remove func()) {
	t.Helper()
	m.applyAll(t, namespaceWith("brief", revisionKey+": "+oldRevision))
	m.addDeployment(t, "brief", "web")
	return func() {
		// A namespace that still has pods is looked at again only after half of their grace period.
		m.Kubectl(t, "delete", "deployment", "web", "-n", "brief", "--ignore-not-found")
		m.Kubectl(t, "delete", "namespace", "brief", "--ignore-not-found")
	}
}

func (m *trialMesh) namespaceDeletedInPromote(t *testing.T) {
	remove := m.addShortLived(t)
	defer remove()
	m.inFirstWave(t, remove).succeeds()
	m.wantRunning(t, m.newRevision, trialNamespaces...)
	equal(t, "tags", m.state(t).Tags, map[string]string{"default": m.newRevision, "prod": m.newRevision})
}

func (m *trialMesh) namespaceDeletedBeforeRollback(t *testing.T) {
	remove := m.addShortLived(t)
	defer remove()
	m.do(t, "canary", "--namespaces", "alpha,brief").succeeds()
	m.atPrompt(t, m.args("rollback", "--keep-revision"), remove, api.ExitOK)
	m.awaitUnmoved(t)
}

// wantOnlyGammaWebBehind fails the test unless gamma/web failed no gate, and held up no other workload.
func (m *trialMesh) wantOnlyGammaWebBehind(t *testing.T, r result, reason string) {
	t.Helper()
	r.exits(api.ExitNeedsPerson).blames("gamma/web", reason)
	for _, gate := range decode[api.RunReport](r).Gates {
		if gate.Result == api.GateFailed {
			t.Errorf("gate %s failed: %s", gate.Gate, gate.Summary)
		}
	}
	m.wantRunning(t, m.newRevision, "alpha", "beta", "gamma/api", "delta")
	equal(t, "ready proxies of gamma on the old revision", m.state(t).proxies()["gamma"][oldRevision], 1)
}

func (m *trialMesh) pausedInFirstWave(t *testing.T) {
	pause := func(paused bool) {
		m.Kubectl(t, "patch", "deployment", "web", "-n", "gamma", "-p", fmt.Sprintf(`{"spec":{"paused":%t}}`, paused))
	}
	defer pause(false)
	m.wantOnlyGammaWebBehind(t, m.inFirstWave(t, func() { pause(true) }, "--timeout", "20s", "-o", "json"), "paused")
}

func (m *trialMesh) badReleaseInFirstWave(t *testing.T) {
	ship := func(neverReady string) {
		const patch = `{"spec":{"template":{"metadata":{"annotations":{%q:%s}}}}}`
		release := fmt.Sprintf(patch, lab.AnnotationNeverReady, neverReady)
		m.Kubectl(t, "patch", "deployment", "web", "-n", "gamma", "-p", release)
	}
	// The rollback that follows must not meet this rollout midway.
	defer m.Kubectl(t, "rollout", "status", "deployment/web", "-n", "gamma", "--timeout", "2m")
	defer ship("null")
	r := m.inFirstWave(t, func() {
		ship(`"*"`)
		m.Kubectl(t, "wait", "deployment/web", "-n", "gamma", "--for", "jsonpath={.status.replicas}=2")
	}, "--timeout", trialPatience, "-o", "json")
	m.wantOnlyGammaWebBehind(t, r, "")
}

func (m *trialMesh) borrowedTagGainsUser(t *testing.T) {
	promoted := m.inFirstWave(t, func() {
		equal(t, "label of alpha", m.state(t).Labels["alpha"][revisionKey], canaryTag)
		m.applyAll(t, namespaceWith("alpha-copy", revisionKey+": "+canaryTag))
		m.addDeployment(t, "alpha-copy", "web")
	})
	t.Run("promote keeps the tag", func(t *testing.T) {
		promoted.t = t
		equal(t, "target of the tag", m.state(t).Tags[canaryTag], m.newRevision)
		equal(t, "injector", m.injector(t, "alpha-copy"), m.newRevision)
		promoted.exits(api.ExitNeedsPerson).says("alpha-copy")
	})
	t.Run("finalize does not succeed and leave the user", func(t *testing.T) {
		r := m.do(t, "finalize")
		equal(t, "injector", m.injector(t, "alpha-copy"), m.newRevision)
		if m.state(t).Labels["alpha-copy"][revisionKey] != canaryTag {
			return
		}
		if !slices.Contains([]int{api.ExitBlocked, api.ExitNeedsPerson}, r.code) {
			t.Errorf("exit code = %d while alpha-copy uses the tag, want 3 or 5", r.code)
		}
		r.says("alpha-copy")
	})
}
