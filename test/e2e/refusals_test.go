package e2e

import (
	"fmt"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// refuseNewProxy has the namespaces reject every pod with an image of the new version.
func (m scenarioMesh) refuseNewProxy(t *testing.T, namespaces ...string) (lift func()) {
	t.Helper()
	const containers = "(object.spec.containers + object.spec.?initContainers.orValue([]))"
	unless := fmt.Sprintf("!%s.exists(c, c.image.contains(':%s'))", containers, m.Programs.VersionNew)
	rule := admissionRule{operation: "CREATE", resource: "pods", unless: unless, namespaces: namespaces}
	return m.enforce(t, rule, func() error { return m.tryPod(t, namespaces[0], "probe:"+m.Programs.VersionNew) })
}

func (m scenarioMesh) wantPodsAdmitted(t *testing.T, namespaces ...string) {
	t.Helper()
	for _, namespace := range namespaces {
		if err := m.tryPod(t, namespace, "probe"); err != nil {
			t.Errorf("no pod can start in %s: %v", namespace, err)
		}
	}
}

func (m scenarioMesh) refusedEverywhere(strategy string) func(*testing.T) {
	return func(t *testing.T) {
		byTag, byName := strategy+"-by-tag", strategy+"-by-name"
		m.addWebs(t, liveTag, traits{}, byTag)
		m.addWebs(t, oldRevision, traits{}, byName)
		defer m.refuseNewProxy(t, byTag, byName)()
		before := m.state(t)

		m.move(t, "promote", "--strategy", strategy, "--timeout", "5s").
			shouldExit(api.ExitNeedsPerson).says("house rule")

		m.wantUserTagsOn(t, oldRevision)
		m.wantUntouched(t, before, byTag, byName)
		m.wantPodsAdmitted(t, byTag, byName)
		if phase := decode[api.StatusReport](m.run(t, "status", "-o", "json")).Phase; phase == api.PhasePromoted {
			t.Errorf("the phase is %s, with no pod on the new revision", phase)
		}
	}
}

func (m scenarioMesh) refusedAmongGood(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "sooner", "refusing", "beside", "later")
	defer m.refuseNewProxy(t, "refusing")()
	before := m.state(t)

	m.move(t, "promote", "--waves", "sooner,refusing+beside,later", "--timeout", "8s").
		shouldExit(api.ExitNeedsPerson).says("house rule")

	m.wantUserTagsOn(t, oldRevision)
	m.wantUntouched(t, before, "refusing", "later")
	m.wantPodsAdmitted(t, "sooner", "refusing", "beside", "later")
	m.wantWebsOn(t, m.newRevision, "sooner")
	equal(t, "injector of the earlier wave", m.injector(t, "sooner"), m.newRevision)
}
