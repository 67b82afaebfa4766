package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const liveTag = "live"

// scenarioMesh is a lab that independent scenarios take turns on. Each begins with the new revision installed,
// the tags default and live on the old one, and no namespace in the mesh.
type scenarioMesh struct {
	*cluster
	overlay     string
	installArgs []string
}

// scenarioResources are the kinds that scenarios put into their namespaces, owners first.
var scenarioResources = []schema.GroupVersionResource{
	deployments,
	{Group: "apps", Version: "v1", Resource: "replicasets"},
	{Version: "v1", Resource: "pods"},
	{Version: "v1", Resource: "resourcequotas"},
	{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"},
	{Group: "networking.istio.io", Version: "v1", Resource: "serviceentries"},
	{Group: "networking.istio.io", Version: "v1", Resource: "workloadentries"},
	{Group: "security.istio.io", Version: "v1", Resource: "peerauthentications"},
}

func scenarioOverlay(t *testing.T, spec string) string {
	t.Helper()
	const overlay = "{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator, spec: {revision: %s, %s}}"
	return tempFile(t, "istio.yaml", fmt.Sprintf(overlay, oldRevision, spec))
}

// newScenarioMesh installs a profile of the old Istio. Only the new revision gets installArgs.
func newScenarioMesh(t *testing.T, profile string, installArgs ...string) scenarioMesh {
	t.Helper()
	m := scenarioMesh{newCluster(t), scenarioOverlay(t, "profile: "+profile), installArgs}
	m.Run(t, m.Programs.IstioctlOld, "install", "-y", "-f", m.overlay)
	m.Run(t, m.Programs.IstioctlOld, "tag", "set", liveTag, "--revision", oldRevision)
	m.awaitValidators(t)
	return m
}

func (m scenarioMesh) scenario(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if !slices.Contains(m.state(t).Revisions, m.newRevision) {
			install := []string{"--to", m.Programs.VersionNew, "-f", m.overlay, "--timeout", "2m"}
			m.move(t, "canary", append(install, m.installArgs...)...).succeeds()
			m.awaitValidators(t)
		}
		defer m.reset(t) // The test's context has ended by the time that a t.Cleanup runs.
		test(t)
	})
}

// reset empties the namespaces and takes them out of the mesh, which is much faster than deleting them.
func (m scenarioMesh) reset(t *testing.T) {
	namespaces := m.Client.CoreV1().Namespaces()
	used, err := namespaces.List(t.Context(), metav1.ListOptions{LabelSelector: revisionKey})
	check(t, err)
	for _, namespace := range used.Items {
		m.empty(t, namespace.Name, scenarioResources...)
	}
	rollback := m.write(t, "rollback", "--keep-revision")
	for _, namespace := range used.Items {
		unlabel := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null}}}`, revisionKey)
		_, err := namespaces.Patch(t.Context(), namespace.Name, types.MergePatchType, unlabel, metav1.PatchOptions{})
		check(t, err)
	}
	rollback.succeeds()
}

// empty deletes a namespace's objects of some kinds, until it has no pod.
func (m scenarioMesh) empty(t *testing.T, namespace string, resources ...schema.GroupVersionResource) {
	t.Helper()
	atOnce := metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)}
	lab.Eventually(t, func() error {
		for _, resource := range resources {
			objects := m.Dynamic.Resource(resource).Namespace(namespace)
			check(t, objects.DeleteCollection(t.Context(), atOnce, metav1.ListOptions{}))
		}
		if pods := m.state(t).podsIn(namespace + "/"); len(pods) > 0 {
			return fmt.Errorf("pods are left: %v", pods)
		}
		return nil
	})
}

// addWebs creates namespaces that follow a tag or revision, each with the Deployment web, and waits for its pods.
func (m scenarioMesh) addWebs(t *testing.T, follows string, web traits, namespaces ...string) {
	t.Helper()
	var manifests []manifest
	for _, namespace := range namespaces {
		manifests = append(manifests, namespaceWith(namespace, revisionKey+": "+follows))
		// A pod that is refused for want of its service account is only tried again after a pause.
		account := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: " + namespace + "}}"
		manifests = append(manifests, account, app{"Deployment", namespace, "web"}.with(web))
	}
	apply := m.Command(t.Context(), m.Programs.Kubectl, "apply", "--server-side", "-f", "-")
	apply.Stdin = strings.NewReader("---\n" + strings.Join(manifests, "\n---\n"))
	finish(t, apply).succeeds()
	for _, namespace := range namespaces {
		m.awaitAvailable(t, namespace, 0)
	}
	m.wantWebsOn(t, oldRevision, namespaces...)
}

// awaitAvailable waits until the Deployment web has all of its pods available, but for some.
func (m scenarioMesh) awaitAvailable(t *testing.T, namespace string, lacking int32) {
	t.Helper()
	lab.Eventually(t, func() error {
		web, err := m.Client.AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})
		if err == nil && web.Status.AvailableReplicas != *web.Spec.Replicas-lacking {
			err = fmt.Errorf("%s/web has the status %+v", namespace, web.Status)
		}
		return err
	})
}

// faultOnNew is the annotation that gives only the new proxy a fault.
func (m scenarioMesh) faultOnNew(fault string) string {
	return fmt.Sprintf("%s: %q", fault, m.Programs.VersionNew)
}

func requestRate(perSecond int) string {
	return fmt.Sprintf(`%s: "%d"`, lab.AnnotationRequestsPerSecond, perSecond)
}

// smokeTestOf is a gate command that fails once a pod of the namespace has the new proxy.
func (m scenarioMesh) smokeTestOf(namespace string) string {
	return fmt.Sprintf("! kubectl get pods -n %s -o yaml | grep -q proxyv2:%s", namespace, m.Programs.VersionNew)
}

// moveArgs has none of the flags that an unfinished run keeps.
func (m scenarioMesh) moveArgs(command string, args ...string) []string {
	defaults := []string{command, "--istioctl", m.Programs.IstioctlNew, "--skip-istioctl", "--timeout", "30s"}
	return append(defaults, args...)
}

// move runs canary or promote unattended, with no soak unless args has one.
func (m scenarioMesh) move(t *testing.T, command string, args ...string) result {
	t.Helper()
	return m.run(t, append(m.moveArgs(command, "--yes", "--soak", "0s"), args...)...)
}

// moveUntilSoak runs canary or promote, calls during once the gates watch a wave, and waits for the end.
func (m scenarioMesh) moveUntilSoak(t *testing.T, during func(*os.Process), command string, args ...string) result {
	t.Helper()
	cmd := m.Command(t.Context(), plugin, append(m.moveArgs(command, "--yes"), args...)...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	check(t, cmd.Start())
	func() {
		defer func() {
			if t.Failed() {
				_ = cmd.Process.Signal(os.Interrupt) // It may have ended.
			}
			_ = cmd.Wait() // The caller judges the exit code.
			t.Logf("$ %s\n%s%s[%s]", strings.Join(cmd.Args[1:], " "), &stderr, &stdout, cmd.ProcessState)
		}()
		lab.Eventually(t, func() error {
			if m.openWave(t).SoakEnds.IsZero() {
				return errors.New("no soak has begun")
			}
			return nil
		})
		during(cmd.Process)
	}()
	return result{t: t, code: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

// waveInStatus is a part of the wave in status -o json.
type waveInStatus struct {
	Failed   []string
	SoakEnds time.Time
}

func (m scenarioMesh) openWave(t *testing.T) waveInStatus {
	t.Helper()
	var status struct{ Wave waveInStatus }
	check(t, json.Unmarshal([]byte(m.Run(t, plugin, "status", "-o", "json")), &status))
	return status.Wave
}

// wantWebsOn fails the test unless all pods of the namespaces are ready on revision, and as many as web wants.
func (m scenarioMesh) wantWebsOn(t *testing.T, revision string, namespaces ...string) {
	t.Helper()
	proxies := m.state(t).proxies()
	for _, namespace := range namespaces {
		web, err := m.Client.AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})
		check(t, err)
		equal(t, "proxies in "+namespace, proxies[namespace], map[string]int{revision: int(*web.Spec.Replicas)})
	}
}

func (m scenarioMesh) wantUserTagsOn(t *testing.T, revision string) {
	t.Helper()
	tags := m.state(t).Tags
	equal(t, "the tags default and live", []string{tags["default"], tags[liveTag]}, []string{revision, revision})
}

// wantUntouched fails the test unless the namespaces have the labels and the very pods that they had.
func (m scenarioMesh) wantUntouched(t *testing.T, before state, namespaces ...string) {
	t.Helper()
	now := m.state(t)
	for _, namespace := range namespaces {
		equal(t, "labels of "+namespace, now.Labels[namespace], before.Labels[namespace])
		equal(t, "pods of "+namespace, now.podsIn(namespace+"/"), before.podsIn(namespace+"/"))
	}
}

// tryPod creates a pod as a dry run.
func (m scenarioMesh) tryPod(t *testing.T, namespace, image string) error {
	_, err := m.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: image}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func awaitRefusal(t *testing.T, text string, try func() error) {
	t.Helper()
	lab.Eventually(t, func() error {
		if err := try(); err == nil || !strings.Contains(err.Error(), text) {
			return fmt.Errorf("got the error %w, want %q", err, text)
		}
		return nil
	})
}

// limitPods gives a namespace a quota that it has no room in.
func (m scenarioMesh) limitPods(t *testing.T, namespace string, pods int) {
	t.Helper()
	m.Kubectl(t, "create", "quota", "pods", "-n", namespace, "--hard", fmt.Sprint("pods=", pods))
	awaitRefusal(t, "exceeded quota", func() error { return m.tryPod(t, namespace, "probe") })
}

// admissionRule denies an operation on a resource in some namespaces, or on those namespaces, unless a CEL
// expression allows it.
type admissionRule struct {
	operation, group, resource, unless string
	namespaces                         []string
}

// enforce returns once the rule denies try. lift returns once it no longer does, and may be called twice.
func (m scenarioMesh) enforce(t *testing.T, rule admissionRule, try func() error) (lift func()) {
	t.Helper()
	const policy = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: house-rule}
spec:
  matchConstraints:
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [%s]}]}
    resourceRules: [{operations: [%s], apiGroups: [%q], apiVersions: [v1], resources: [%s]}]
  validations: [{expression: %q, message: against the house rule}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: house-rule}
spec: {policyName: house-rule, validationActions: [Deny]}`
	namespaces := strings.Join(rule.namespaces, ", ")
	m.Apply(t, fmt.Sprintf(policy, namespaces, rule.operation, rule.group, rule.resource, rule.unless))
	awaitRefusal(t, "against the house rule", try)
	return func() {
		const kinds = "validatingadmissionpolicybinding,validatingadmissionpolicy"
		m.Kubectl(t, "delete", kinds, "house-rule", "--ignore-not-found")
		lab.Eventually(t, try)
	}
}

// shouldExit is exits for a test that goes on to show what became of the cluster.
func (r result) shouldExit(code int) result {
	r.t.Helper()
	equal(r.t, "exit code", r.code, code)
	return r
}

// namesProblem fails the test unless the object, given as "Kind namespace/name", is among the report's problems.
func (r result) namesProblem(object string) result {
	r.t.Helper()
	problems := decode[api.RunReport](r).Problems
	if !slices.ContainsFunc(problems, func(p api.Problem) bool { return p.Object.String() == object }) {
		r.t.Errorf("the problems lack %s: %+v", object, problems)
	}
	return r
}
