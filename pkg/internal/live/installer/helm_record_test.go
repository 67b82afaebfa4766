package installer

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

var edge = mesh.ReleaseName{Namespace: "mesh", Name: "edge"}

func packed(text string) []byte {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes())
}

func recordOf(number int, chart, values string) []byte {
	return packed(fmt.Sprintf(`{"version":%d,"chart":{"metadata":{"name":%q,"version":"1.31.0"}},"config":%s}`, number, chart, values))
}

func secretOf(name string, number int, status string, record []byte) corev1.Secret {
	return corev1.Secret{Data: map[string][]byte{"release": record}, ObjectMeta: metav1.ObjectMeta{
		Namespace: edge.Namespace, Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, number),
		Labels: map[string]string{"owner": "helm", "name": name, "version": strconv.Itoa(number), "status": status},
	}}
}

// holding returns a cluster with these records, which Helm itself would not write, and a default validator on revision live.
func holding(t *testing.T, secrets ...corev1.Secret) *kube.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer runtime.Object = &metav1.Status{Status: metav1.StatusSuccess}
		switch name := path.Base(r.URL.Path); name {
		case "secrets":
			selector, _ := labels.Parse(r.FormValue("labelSelector"))
			answer = &corev1.SecretList{Items: slices.DeleteFunc(slices.Clone(secrets), func(s corev1.Secret) bool { return !selector.Matches(labels.Set(s.Labels)) })}
		case mesh.DefaultValidator:
			answer = &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{mesh.RevisionLabel: "live"}}}
		default:
			secrets = slices.DeleteFunc(secrets, func(s corev1.Secret) bool { return r.Method == http.MethodDelete && s.Name == name })
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	return &kube.Client{Kube: kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL})}
}

// withHistory numbers the records from 9, so that their order as text is wrong.
func withHistory(t *testing.T, statuses ...string) *kube.Client {
	var secrets []corev1.Secret
	for i, status := range statuses {
		secrets = append(secrets, secretOf(edge.Name, 9+i, status, recordOf(9+i, "gateway", `{"kind":"DaemonSet"}`)))
	}
	return holding(t, secrets...)
}

func TestReadReleaseTakesTheDeployedRecord(t *testing.T) {
	for statuses, want := range map[string]int{
		"": 0, "superseded uninstalled": 0, "superseded deployed": 10, "deployed failed pending-upgrade": 9, "failed failed": 10,
	} {
		r, err := ReadRelease(t.Context(), withHistory(t, strings.Fields(statuses)...), edge)
		must(t, err)
		if (r == nil) != (want == 0) || r != nil && (r.Number != want || r.Chart != "gateway" || r.Version.String() != "1.31.0" || r.Text("kind") != "DaemonSet") {
			t.Errorf("history %q: got %+v, want number %d", statuses, r, want)
		}
	}
}

func TestReadReleaseRefusesABadRecord(t *testing.T) {
	whole := recordOf(1, "gateway", `{"password":"hunter2"}`)
	for name, record := range map[string][]byte{
		"empty":            nil,
		"not base64":       []byte("hunter2!"),
		"cut off":          whole[:len(whole)/2],
		"not JSON":         packed("hunter2"),
		"no chart":         packed(`{"version":1}`),
		"a nameless chart": recordOf(1, "", "{}"),
		"values in a list": recordOf(1, "gateway", `["hunter2"]`),
	} {
		_, err := ReadRelease(t.Context(), holding(t, secretOf(edge.Name, 1, "deployed", record)), edge)
		if err == nil || !strings.Contains(err.Error(), edge.Name) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v, want one that names the release and no value", name, err)
		}
	}
}

func TestReadReleaseIsNotMisledByDamage(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		record := recordOf(1, "gateway", `{"revision":"prod"}`)
		record[rapid.IntRange(0, len(record)-1).Draw(rt, "place")] = rapid.Byte().Draw(rt, "byte")
		r, err := ReadRelease(t.Context(), holding(t, secretOf(edge.Name, 1, "deployed", record)), edge)
		if err == nil && (r.Number != 1 || r.Chart != "gateway" || r.Text("revision") != "prod") {
			rt.Fatalf("read as %+v with %s", r, r.Values.YAML())
		}
	})
}

func TestRecordedChartStaysInItsFolder(t *testing.T) {
	dir := t.TempDir()
	var record helmRecord
	record.Chart.Files = []chartFile{{Name: "../outside"}}
	if err := record.writeChart(filepath.Join(dir, "chart")); err == nil {
		t.Error("want an error")
	}
	if written, _ := os.ReadDir(dir); len(written) > 0 {
		t.Errorf("wrote %v", written)
	}
}

func TestPendingRecordIsClearedOnlyOnResume(t *testing.T) {
	for resuming, want := range map[bool]int{false: 2, true: 1} {
		h := &Helm{Resuming: resuming, cluster: withHistory(t, "deployed", "pending-upgrade")}
		refusal := h.clearPending(t.Context(), edge)
		left, err := history(t.Context(), h.cluster, edge)
		must(t, err)
		if (refusal == nil) != resuming || len(left) != want {
			t.Errorf("resuming %t: error %v, and %d records left", resuming, refusal, len(left))
		}
	}
}

func TestInstallLeavesTheValidatorAndOtherReleasesAlone(t *testing.T) {
	h := &Helm{Version: release.Version{Major: 1, Minor: 32}, Releases: step.HelmReleases{Base: mesh.ReleaseName{Namespace: "mesh", Name: "base"}, To: edge}}
	h.cluster = holding(t, secretOf("base", 1, "deployed", recordOf(1, "base", `{"defaultRevision":"gone"}`)))
	planned, err := h.Planned(t.Context(), Request{Revision: "new"})
	must(t, err)
	if len(planned) != 2 || planned[0].DefaultRevision() != "live" || planned[1].Text("revision") != "new" {
		t.Errorf("planned %+v", planned)
	}
	h.cluster = holding(t, secretOf(edge.Name, 1, "deployed", recordOf(1, "istiod", `{"revision":"other"}`)))
	if _, err := h.Planned(t.Context(), Request{Revision: "new"}); err == nil || !strings.Contains(err.Error(), "--revision") {
		t.Errorf("error = %v, want a refusal to overwrite the release", err)
	}
}
