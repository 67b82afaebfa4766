package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// slowRollout replaces a pod about every two seconds, so only the whole rollout outlasts the timeout.
func (m scenarioMesh) slowRollout(t *testing.T) {
	const oneByOne = "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}"
	m.addWebs(t, liveTag, traits{spec: "replicas: 5, minReadySeconds: 2, " + oneByOne}, "slow")

	m.move(t, "canary", "--namespaces", "slow", "--timeout", "6s", "--on-failure", "halt").shouldExit(api.ExitOK)
	m.wantWebsOn(t, m.newRevision, "slow")

	m.Kubectl(t, "rollout", "status", "deployment/web", "-n", "slow", "--timeout", "2m")
	m.write(t, "rollback", "--keep-revision", "--timeout", "6s").shouldExit(api.ExitOK)
	m.wantWebsOn(t, oldRevision, "slow")
}

func (m scenarioMesh) missedProgressDeadline(t *testing.T) {
	web := traits{spec: "progressDeadlineSeconds: 2", annotations: m.faultOnNew(lab.AnnotationNeverReady)}
	m.addWebs(t, liveTag, web, "given-up")

	r := m.move(t, "canary", "--namespaces", "given-up", "--timeout", "1m", "--on-failure", "halt", "-o", "json")

	r.shouldExit(api.ExitGateFailed).gated("ready", api.GateFailed).namesProblem("Deployment given-up/web")
	problems := fmt.Sprint(decode[api.RunReport](r).Problems)
	if !regexp.MustCompile(`(?i)progress ?deadline`).MatchString(problems) {
		t.Errorf("the reason is not the progress deadline: %s", problems)
	}
}
