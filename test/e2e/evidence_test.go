package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// movePartlyUnready moves three pods, of which one is not ready, and leaves them wherever the gates end.
func (m scenarioMesh) movePartlyUnready(t *testing.T, namespace, annotations string, args ...string) result {
	t.Helper()
	m.addWebs(t, liveTag, traits{spec: "replicas: 3", annotations: annotations}, namespace)
	pod := m.Kubectl(t, "get", "pods", "-n", namespace, "-o", "jsonpath={.items[0].metadata.name}")
	m.Kubectl(t, "annotate", "pod", pod, "-n", namespace, lab.AnnotationNeverReady+"="+lab.AnyVersion)
	m.awaitAvailable(t, namespace, 1)

	r := m.move(t, "canary", append(args, "--namespaces", namespace, "--on-failure", "halt", "-o", "json")...)

	equal(t, "revisions", m.state(t).revisionsOf(namespace+"/"), []string{m.newRevision})
	return r
}

func (m scenarioMesh) partlyUnreadyPasses(t *testing.T) {
	m.movePartlyUnready(t, "limping", "", "--gate-command", "true").shouldExit(api.ExitOK).
		gated("ready", api.GatePassed).gated("connected", api.GatePassed).gated("command", api.GatePassed)
}

func (m scenarioMesh) partlyUnreadyFailsTraffic(t *testing.T) {
	annotations := requestRate(500) + ", " + m.faultOnNew(lab.AnnotationFailRequests)
	m.movePartlyUnready(t, "limping-traffic", annotations, "--soak", "1s").
		shouldExit(api.ExitGateFailed).gated("traffic", api.GateFailed)
}

func (m scenarioMesh) partlyUnreadyFailsCommand(t *testing.T) {
	m.movePartlyUnready(t, "limping-smoke", "", "--gate-command", m.smokeTestOf("limping-smoke")).
		shouldExit(api.ExitGateFailed).gated("command", api.GateFailed)
}

func (m scenarioMesh) unreadableCounters(t *testing.T) {
	failing := requestRate(500) + ", " + m.faultOnNew(lab.AnnotationFailRequests)
	m.addWebs(t, liveTag, traits{annotations: failing}, "shut")
	// Without this rule the upgrader may port-forward only where the reader may: in Istio's namespace.
	m.Kubectl(t, "apply", "-f", "rbac")
	roles := m.Client.RbacV1().ClusterRoles()
	role, err := roles.Get(t.Context(), "meshupgrade-upgrader", metav1.GetOptions{})
	check(t, err)
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "pods/portforward")
	})
	_, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
	check(t, err)

	m.move(t, "canary", with(asUpgrader, "--namespaces", "shut", "-o", "json")...).
		shouldExit(api.ExitNeedsPerson).gated("traffic", api.GateUnknown)
}

func (m scenarioMesh) podsVanishInSoak(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "vanishing")
	removePods := func(*os.Process) {
		m.limitPods(t, "vanishing", 0)
		m.empty(t, "vanishing", corev1.SchemeGroupVersion.WithResource("pods"))
	}

	r := m.moveUntilSoak(t, removePods, "canary",
		"--namespaces", "vanishing", "--soak", "8s", "--on-failure", "halt", "-o", "json")

	equal(t, "pods", len(m.state(t).podsIn("vanishing/")), 0)
	r.shouldExit(api.ExitGateFailed).gated("ready", api.GateFailed)
}

// standInPrometheus answers that each namespace's web got 1000 requests. All ended in 200 until it had a pod on the
// new revision, and from then on in the namespace's code.
func (m scenarioMesh) standInPrometheus(t *testing.T, codes map[string]string) *httptest.Server {
	type sample struct {
		Metric map[string]string `json:"metric"`
		Value  [2]any            `json:"value"`
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		samples, query := []sample{}, r.FormValue("query")
		inbound := strings.Contains(query, "destination_workload")
		for namespace, code := range codes {
			if !inbound {
				break
			}
			pods, err := m.Client.CoreV1().Pods(namespace).List(r.Context(), metav1.ListOptions{})
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			if !slices.ContainsFunc(pods.Items, func(p corev1.Pod) bool { return proxyRevision(p) == m.newRevision }) {
				code = "200"
			}
			samples = append(samples, sample{Value: [2]any{0, "1000"}, Metric: map[string]string{
				"reporter": "destination", "response_code": code,
				"destination_workload": "web", "destination_workload_namespace": namespace,
			}})
		}
		result, _ := json.Marshal(samples) // Strings and numbers always encode.
		_, _ = fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "vector", "result": %s}}`, result)
	}))
	t.Cleanup(server.Close)
	return server
}

func (m scenarioMesh) failuresBelow500(t *testing.T) {
	codes := map[string]string{"unauthorized": "401", "forbidden": "403", "unrouted": "404", "reset": "0"}
	namespaces := slices.Sorted(maps.Keys(codes))
	m.addWebs(t, liveTag, traits{}, namespaces...)

	r := m.move(t, "canary", "--namespaces", strings.Join(namespaces, ","), "--on-failure", "halt", "-o", "json",
		"--prometheus", m.standInPrometheus(t, codes).URL, "--require-traffic", "--soak", "1s")

	r.shouldExit(api.ExitGateFailed).gated("traffic", api.GateFailed)
	for _, namespace := range namespaces {
		r.namesProblem("Deployment " + namespace + "/web")
	}
}

func (m scenarioMesh) gateCommandCluster(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "smoked")
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	dir := t.TempDir()
	shells, given, seen := filepath.Join(dir, "shells"), filepath.Join(dir, "given"), filepath.Join(dir, "seen")
	config, err := clientcmd.LoadFromFile(m.Kubeconfig)
	check(t, err)
	theLab := config.Contexts[config.CurrentContext]
	config.Clusters["other"] = &clientcmdapi.Cluster{Server: other.URL}
	config.Contexts, config.CurrentContext = map[string]*clientcmdapi.Context{"other": {Cluster: "other"}}, "other"
	check(t, clientcmd.WriteToFile(*config, shells))
	config.Contexts["prod-eu"] = theLab
	check(t, clientcmd.WriteToFile(*config, given))

	script := fmt.Sprintf(`{ echo "$MESHUPGRADE_CONTEXT"; kubectl get namespace smoked -o name; } > '%s'`, seen)
	canary := m.Command(t.Context(), plugin, m.moveArgs("canary", "--yes", "--soak", "0s", "--namespaces", "smoked",
		"--kubeconfig", given, "--context", "prod-eu", "--gate-command", script, "--on-failure", "halt")...)
	canary.Env = append(canary.Env, "KUBECONFIG="+shells)
	finish(t, canary).shouldExit(api.ExitOK)

	text, err := os.ReadFile(seen)
	check(t, err)
	equal(t, "what the gate command saw", string(text), "prod-eu\nnamespace/smoked\n")
}
