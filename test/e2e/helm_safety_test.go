package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

func TestSafeguardsWithHelm(t *testing.T) {
	m := helmMesh{newCluster(t), istioNamespace}
	m.install(t, "istio-base", "base", "--set", "defaultRevision=")

	m.onPlainReleases(t, "--set gives Helm values", m.setGivesValues)
	m.onPlainReleases(t, "--set is split at commas", m.setIsSplit)
	m.onPlainReleases(t, "another's pending record stops every promote", m.othersPendingRecord)
	m.onPlainReleases(t, "finalize hands over a release without its Secret", m.finalizeWithoutSecret)
	t.Run("finalize hands over a wrapper chart", m.finalizeWrapperChart)
}

// onPlainReleases runs a subtest on releases of istiod and a gateway, with no upgrade under way.
func (m helmMesh) onPlainReleases(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		if m.charts(t)["ingress"] == "" {
			m.install(t, "istiod-"+oldRevision, "istiod", "--set", "revision="+oldRevision)
			m.awaitValidators(t)
			m.install(t, "ingress", "gateway", "--set", "service.type=ClusterIP,revision="+oldRevision)
			m.awaitProxies(t, oldRevision, m.namespace)
		}
		defer m.write(t, "rollback")
		test(t)
	})
}

func (m helmMesh) setGivesValues(t *testing.T) {
	m.meshupgrade(t, "canary", "--set", "meshConfig.accessLogFile=/dev/stdout")

	equal(t, "the release's value", m.values(t, "istiod-"+m.newRevision).MeshConfig.AccessLogFile, "/dev/stdout")
	meshConfig := m.field(t, "configmap/istio-"+m.newRevision, ".data.mesh")
	wantIn(t, "the mesh config", meshConfig, "accessLogFile: /dev/stdout")
}

func (m helmMesh) setIsSplit(t *testing.T) {
	m.meshupgrade(t, "canary", "--set", "pilot.env.A=1,pilot.env.B=2")

	for name, want := range map[string]string{"A": "1", "B": "2"} {
		path := fmt.Sprintf(".spec.template.spec.containers[0].env[?(@.name==%q)].value", name)
		equal(t, "istiod's variable "+name, m.field(t, "deployment/istiod-"+m.newRevision, path), want)
	}
}

func (m helmMesh) helmRecords(t *testing.T, selector string) []corev1.Secret {
	t.Helper()
	options := metav1.ListOptions{LabelSelector: "owner=helm," + selector}
	records, err := m.Client.CoreV1().Secrets(m.namespace).List(t.Context(), options)
	check(t, err)
	return records.Items
}

func (m helmMesh) othersPendingRecord(t *testing.T) {
	m.meshupgrade(t, "canary")
	// This upgrade waits for a pod that never gets ready.
	neverReady := fmt.Sprintf("podAnnotations: {%s: %q}", lab.AnnotationNeverReady, lab.AnyVersion)
	chart, values := filepath.Join(m.Programs.ChartsOld, "gateway"), tempFile(t, "values.yaml", neverReady)
	other := m.Command(t.Context(), m.Programs.Helm, "upgrade", "ingress", chart, "-n", m.namespace,
		"--reuse-values", "-f", values, "--wait", "--timeout", "10m")
	check(t, other.Start())
	defer func() {
		check(t, other.Process.Kill())
		_ = other.Wait() // It reports the kill.
		m.helm(t, "rollback", "ingress", "1")
		m.awaitProxies(t, oldRevision, m.namespace)
	}()
	lab.Eventually(t, func() error {
		if proxies := m.state(t).proxies()[m.namespace]; proxies[oldRevision+", not ready"] == 0 {
			return fmt.Errorf("helm has not begun: the proxies are %v", proxies)
		}
		return nil
	})
	pending := func() (uids []types.UID) {
		for _, record := range m.helmRecords(t, "name=ingress,status=pending-upgrade") {
			uids = append(uids, record.UID)
		}
		return uids
	}
	before := pending()
	equal(t, "pending records", len(before), 1)

	for range 2 {
		m.writesNothing(t, func() {
			m.write(t, "promote", "--skip-istioctl", "--timeout", "20s").shouldExit(api.ExitBlocked).says("ingress")
		})
		equal(t, "pending records", pending(), before)
	}
}

// wantFinalizeHandedOver fails the test unless finalize exits 5, names the release and removes nothing.
func (m helmMesh) wantFinalizeHandedOver(t *testing.T, release string) {
	t.Helper()
	installed := func() []string {
		const kinds = "deployments,services,serviceaccounts,mutatingwebhookconfigurations,clusterroles"
		names := m.Kubectl(t, "get", kinds, "-n", m.namespace, "-l", "app.kubernetes.io/managed-by=Helm", "-o", "name")
		return strings.Fields(names)
	}
	objects, charts := installed(), m.charts(t)

	m.write(t, "finalize").shouldExit(api.ExitNeedsPerson).says(release)

	equal(t, "Helm's objects", installed(), objects)
	equal(t, "releases", m.charts(t), charts)
	if phase := decode[api.StatusReport](m.run(t, "status", "-o", "json")).Phase; phase == api.PhaseFinalized {
		t.Errorf("the phase is %s", phase)
	}
}

func (m helmMesh) finalizeWithoutSecret(t *testing.T) {
	m.meshupgrade(t, "canary")
	m.meshupgrade(t, "promote")
	release, secrets := "istiod-"+oldRevision, m.Client.CoreV1().Secrets(m.namespace)
	for _, record := range m.helmRecords(t, "name="+release) {
		check(t, secrets.Delete(t.Context(), record.Name, metav1.DeleteOptions{}))
		defer func() {
			record.ResourceVersion = ""
			_, err := secrets.Create(t.Context(), &record, metav1.CreateOptions{})
			check(t, err)
		}()
	}

	m.wantFinalizeHandedOver(t, release)
}

// finalizeWrapperChart replaces the mesh with one release that holds both istiod and a gateway.
func (m helmMesh) finalizeWrapperChart(t *testing.T) {
	newIstiod := "istiod-" + m.newRevision
	m.helm(t, "uninstall", "ingress", "istiod-"+oldRevision, newIstiod, "--ignore-not-found")
	chart := filepath.Dir(tempFile(t, "Chart.yaml", "{apiVersion: v2, name: platform, version: 1.0.0}"))
	for _, name := range []string{"istiod", "gateway"} {
		check(t, os.CopyFS(filepath.Join(chart, "charts", name), os.DirFS(filepath.Join(m.Programs.ChartsOld, name))))
	}
	m.helm(t, "install", "platform", chart, "--set", "istiod.revision="+oldRevision,
		"--set", "gateway.service.type=ClusterIP,gateway.revision="+oldRevision)
	m.awaitValidators(t)
	// The gateway's first pod can be older than the injector.
	m.Kubectl(t, "rollout", "restart", "deployment/platform", "-n", m.namespace)
	m.Kubectl(t, "rollout", "status", "deployment/platform", "-n", m.namespace, "--timeout", "2m")
	m.helm(t, "install", newIstiod, filepath.Join(m.Programs.ChartsNew, "istiod"), "--set", "revision="+m.newRevision)
	m.awaitValidators(t)
	m.meshupgrade(t, "canary")
	m.meshupgrade(t, "promote")
	m.awaitProxies(t, m.newRevision, m.namespace)

	m.wantFinalizeHandedOver(t, "platform")

	equal(t, "the gateway's proxies", m.state(t).proxies()[m.namespace], map[string]int{m.newRevision: 1})
}
