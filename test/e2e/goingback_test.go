package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/terminal"
)

// wantWebsBack fails the test unless the namespaces follow the tag live again, and run the old revision.
func (m scenarioMesh) wantWebsBack(t *testing.T, namespaces ...string) {
	t.Helper()
	labels := m.state(t).Labels
	for _, namespace := range namespaces {
		equal(t, "label of "+namespace, labels[namespace][revisionKey], liveTag)
	}
	m.wantWebsOn(t, oldRevision, namespaces...)
}

// rollbackPastDenial denies updates to the middle one of three namespaces, or to its Deployment, so that work is
// left after it in either order.
func (m scenarioMesh) rollbackPastDenial(group, resource string) func(*testing.T) {
	return func(t *testing.T) {
		first, denied, last := resource+"-a", resource+"-b", resource+"-c"
		m.addWebs(t, liveTag, traits{}, first, denied, last)
		m.move(t, "canary", "--namespaces", strings.Join([]string{first, denied, last}, ",")).succeeds()
		object := api.Object{Kind: "Deployment", Namespace: denied, Name: "web"}
		if resource == "namespaces" {
			object = api.Object{Kind: "Namespace", Name: denied}
		}
		client := m.Dynamic.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: resource})
		rule := admissionRule{"UPDATE", group, resource, "false", []string{denied}}
		lift := m.enforce(t, rule, func() error {
			label := []byte(`{"metadata":{"labels":{"probe":"x"}}}`)
			_, err := client.Namespace(object.Namespace).Patch(t.Context(), object.Name, types.MergePatchType, label,
				metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		})
		defer lift()
		rollBack := func() result {
			return m.write(t, "rollback", "--keep-revision", "--max-concurrent", "1", "--timeout", "8s", "-o", "json")
		}

		stopped := rollBack().shouldExit(api.ExitNeedsPerson)
		m.wantWebsBack(t, first, last)
		m.wantPodsAdmitted(t, denied)
		if m.injector(t, denied) == "" {
			t.Errorf("a new pod in %s would get no sidecar", denied)
		}

		lift()
		rollBack().shouldExit(api.ExitOK)
		m.wantWebsBack(t, first, denied, last)
		stopped.namesProblem(object.String())
	}
}

func (m scenarioMesh) rollbackInFullQuota(surge int) func(*testing.T) {
	return func(t *testing.T) {
		namespace := fmt.Sprint("full-surge-", surge)
		strategy := fmt.Sprintf("{rollingUpdate: {maxSurge: %d, maxUnavailable: %d}}", surge, 1-surge)
		spec := "replicas: 2, strategy: " + strategy
		m.addWebs(t, liveTag, traits{spec: spec, annotations: m.faultOnNew(lab.AnnotationRejectConfig)}, namespace)
		m.move(t, "canary", "--namespaces", namespace, "--on-failure", "halt").exits(api.ExitGateFailed)
		m.wantWebsOn(t, m.newRevision, namespace)
		m.limitPods(t, namespace, 2)

		m.write(t, "rollback", "--keep-revision", "--timeout", "30s").shouldExit(api.ExitOK)

		m.wantWebsBack(t, namespace)
	}
}

func (m scenarioMesh) rollbackWithoutPrometheus(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "unwatched")
	prometheus := m.standInPrometheus(t, map[string]string{"unwatched": "200"})
	// The run is left unfinished, so that its gate flags are kept.
	m.move(t, "canary", "--namespaces", "unwatched", "--prometheus", prometheus.URL, "--on-failure", "halt",
		"--gate-command", m.smokeTestOf("unwatched")).exits(api.ExitGateFailed)
	prometheus.Close()

	m.write(t, "rollback", "--keep-revision").shouldExit(api.ExitOK)

	m.wantWebsBack(t, "unwatched")
}

func (m scenarioMesh) guideRollsBackWithoutPrometheus(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "guided")
	m.move(t, "canary", "--namespaces", "guided").succeeds()
	prometheus := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer prometheus.Close()

	screen := terminal.Start(t, m.Command(t.Context(), plugin, m.moveArgs("guide", "--prometheus", prometheus.URL)...))
	screen.Answer("[r]oll back, [q]uit:", "r")
	if screen.Expect("Roll back on", "Try again on") != "Roll back on" {
		t.Fatal("the guide does not get as far as the rollback's question")
	}
	screen.Answer("[q]uit:", "c")
	screen.Exits(api.ExitOK)

	m.wantWebsBack(t, "guided")
	equal(t, "control planes", m.state(t).Revisions, []string{oldRevision})
}

func (m scenarioMesh) waveGoesBackAlone(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "passed")
	m.addWebs(t, liveTag, traits{annotations: m.faultOnNew(lab.AnnotationRejectConfig)}, "returning")
	m.move(t, "canary", "--namespaces", "passed").succeeds()
	before := m.state(t)

	m.move(t, "promote").shouldExit(api.ExitGateFailed)

	m.wantWebsBack(t, "returning")
	m.wantUntouched(t, before, "passed")
	equal(t, "injector of the earlier wave", m.injector(t, "passed"), m.newRevision)
}

func (m scenarioMesh) gatewayEditSurvives(t *testing.T) {
	const gateway, container = "deployment/istio-ingressgateway", ".spec.template.spec.containers[0]"
	m.move(t, "promote").succeeds()
	wantIn(t, "the promoted gateway's image", m.field(t, gateway, container+".image"), ":"+m.Programs.VersionNew)
	m.Kubectl(t, "set", "resources", gateway, "-n", istioNamespace, "--limits", "memory=3Gi")
	m.Kubectl(t, "rollout", "status", gateway, "-n", istioNamespace, "--timeout", "2m")

	m.write(t, "rollback", "--keep-revision").shouldExit(api.ExitOK)

	equal(t, "the memory limit", m.field(t, gateway, container+".resources.limits.memory"), "3Gi")
	wantIn(t, "the gateway's image", m.field(t, gateway, container+".image"), ":"+m.Programs.VersionOld)
	equal(t, "the gateway's proxies", m.state(t).proxies()[istioNamespace], map[string]int{oldRevision: 1})
}
