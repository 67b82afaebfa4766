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
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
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
	return packed(fmt.Sprintf(`{"version":%d,"chart":{"metadata":{"name":%q,"version":"1.31.0"}},"config":%s}`, number,
		chart, values))
}

func secretOf(name string, number int, status string, record []byte) corev1.Secret {
	return corev1.Secret{Data: map[string][]byte{"release": record}, ObjectMeta: metav1.ObjectMeta{
		Namespace: edge.Namespace, Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", name, number),
		Labels: map[string]string{"owner": "helm", "name": name, "version": strconv.Itoa(number), "status": status},
	}}
}

// holding returns a cluster with these records, which Helm itself would not write.
func holding(t *testing.T, secrets ...corev1.Secret) *kube.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		selector, _ := labels.Parse(r.FormValue("labelSelector"))
		unwanted := func(s corev1.Secret) bool { return !selector.Matches(labels.Set(s.Labels)) }
		answer := &corev1.SecretList{Items: slices.DeleteFunc(slices.Clone(secrets), unwanted)}
		if r.Method != http.MethodGet {
			t.Errorf("unexpected request: %s %s", r.Method, r.URL)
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
		"": 0, "superseded uninstalled": 0, "superseded deployed": 10, "deployed failed pending-upgrade": 9,
		"failed failed": 10,
	} {
		r, err := readRelease(t.Context(), withHistory(t, strings.Fields(statuses)...), edge)
		must(t, err)
		if (r == nil) != (want == 0) || r != nil && (r.Number != want || r.Chart != "gateway" ||
			r.Version.String() != "1.31.0" || r.Values.Text("kind") != "DaemonSet") {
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
		_, err := readRelease(t.Context(), holding(t, secretOf(edge.Name, 1, "deployed", record)), edge)
		if err == nil || !strings.Contains(err.Error(), edge.Name) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v, want one that names the release and no value", name, err)
		}
	}
}

func TestReadReleaseIsNotMisledByDamage(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		record := recordOf(1, "gateway", `{"revision":"prod"}`)
		record[rapid.IntRange(0, len(record)-1).Draw(rt, "place")] = rapid.Byte().Draw(rt, "byte")
		r, err := readRelease(t.Context(), holding(t, secretOf(edge.Name, 1, "deployed", record)), edge)
		if err == nil && (r.Number != 1 || r.Chart != "gateway" || r.Values.Text("revision") != "prod") {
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

func TestPendingRecordTellsWhoseRunItIs(t *testing.T) {
	values, err := overlay.OfRelease([]byte(`{"kind":"DaemonSet"}`))
	must(t, err)
	version := release.Version{Major: 1, Minor: 31}
	upgrade := step.Helm{ReleaseName: edge, Version: version, Values: values}
	rollback := step.Helm{ReleaseName: edge, Op: step.HelmRollback, Number: 1}
	rollingBack := packed(`{"chart":{"metadata":{"name":"gateway"}},"info":{"description":"Rollback to 1"}}`)
	for name, c := range map[string]struct {
		planned step.Helm
		pending []byte
		ours    bool
	}{
		"the same upgrade":  {upgrade, recordOf(2, "gateway", `{"kind":"DaemonSet"}`), true},
		"without values":    {step.Helm{ReleaseName: edge, Version: version}, recordOf(2, "gateway", `{}`), true},
		"other values":      {upgrade, recordOf(2, "gateway", `{"kind":"Deployment"}`), false},
		"the same rollback": {rollback, rollingBack, true},
		"another operation": {upgrade, rollingBack, false},
	} {
		pending := secretOf(edge.Name, 2, "pending-upgrade", c.pending)
		deployed := secretOf(edge.Name, 1, "deployed", recordOf(1, "gateway", "{}"))
		r, err := readRelease(t.Context(), holding(t, deployed, pending), edge)
		must(t, err)
		if r.Pending == nil || r.Pending.Secret.Name != pending.Name || (r.Pending.Run == c.planned.Run()) != c.ours {
			t.Errorf("%s: pending = %+v, want it ours: %t", name, r.Pending, c.ours)
		}
	}
}

func TestHelmLeavesAPendingRecordAlone(t *testing.T) {
	h := &Helm{cluster: withHistory(t, "deployed", "pending-upgrade")}
	wantError(t, h.Do(t.Context(), step.Helm{ReleaseName: edge}), "another Helm run")
}

func TestInstallLeavesOtherReleasesAlone(t *testing.T) {
	h := &Helm{cluster: holding(t, secretOf(edge.Name, 1, "deployed", recordOf(1, "istiod", `{"revision":"other"}`)))}
	_, err := h.Render(t.Context(), step.Install{Revision: "new", Helm: []step.Helm{{ReleaseName: edge}}}, "mesh")
	wantError(t, err, "--revision")
}
