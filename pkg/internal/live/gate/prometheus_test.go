package gate

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func answerWith(w http.ResponseWriter, samples string) {
	_, _ = fmt.Fprintf(w, `{"status": "success", "data": {"resultType": "vector", "result": [%s]}}`, samples)
}

// configIn writes files to a new folder, which is also the user's cache, and returns the path of http.yml.
func configIn(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, dir)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "http.yml")
}

func TestCredentialsGoOnlyWhereTheUserSentThem(t *testing.T) {
	const tenant = `a "b": c`
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2" || r.Header.Get("X-Scope-OrgID") != tenant {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		answerWith(w, "")
	}))
	defer server.Close()
	var strays atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer other.Close()
	t.Setenv("TENANT", tenant)
	path := configIn(t, map[string]string{
		"token":  "hunter2\n",
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		"http.yml": "authorization: {credentials_file: token}\ntls_config: {ca_file: ca.pem}\n" +
			"http_headers: {X-Scope-OrgID: {secrets: ['${TENANT}']}}\n",
	})
	for _, c := range []struct {
		name, address string
		given, works  bool
	}{
		{"kept from another machine", server.URL, false, false},
		{"given", server.URL, true, true},
		{"kept from this one", server.URL, false, true},
		{"the journal names another address", other.URL, false, false},
	} {
		err := CheckPrometheus(t.Context(),
			step.Gates{Prometheus: c.address, PrometheusConfig: path, PrometheusConfigGiven: c.given})
		if (err == nil) != c.works || err != nil && !strings.Contains(err.Error(), "--prometheus-config again") {
			t.Errorf("%s: %v", c.name, err)
		}
	}
	if strays.Load() > 0 {
		t.Error("the other address was called")
	}
}

func TestABadConfigIsExplainedWithoutItsValues(t *testing.T) {
	for content, want := range map[string]string{
		"authorization: hunter2":                       "promtool",
		"authorization: {credentials:hunter2}":         "promtool",
		"proxy_url: 'http://u:hunter2%zz@127.0.0.1:1'": "promtool",
		"http_headers: {X-Org: {values: [000123]}}":    "quote",
		"token: hunter2":                               "field token not found",
		"bearer_token: [hunter2":                       "not valid YAML",
		"bearer_token: ${MESHUPGRADE_UNSET}":           "MESHUPGRADE_UNSET is empty",
		"tls_config: {ca_file: lost.pem}":              "lost.pem",
	} {
		path := configIn(t, map[string]string{"http.yml": content})
		_, err := transportTo(step.Gates{PrometheusConfig: path, PrometheusConfigGiven: true})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestAWaypointIsCountedByItsPodsInThisCluster(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const sample = `{"metric": {"namespace": "shop", "pod": %q, "response_code": "503"}, "value": [0, "7"]}`
		switch query := r.FormValue("query"); {
		case !strings.Contains(query, `, cluster="east"}`):
			t.Errorf("no matcher in %s", query)
		case strings.Contains(query, `reporter="waypoint"`):
			answerWith(w, fmt.Sprintf(sample+","+sample, "waypoint-new", "waypoint-old"))
		default:
			answerWith(w, "")
		}
	}))
	defer server.Close()
	waypoint, pod := member("shop", "waypoint"), &corev1.Pod{}
	pod.Namespace, pod.Name = "shop", "waypoint-new"
	pod.Spec.Containers = []corev1.Container{{Name: "istio-proxy", Args: []string{"proxy", "waypoint"}}}
	gates := step.Gates{Prometheus: server.URL, PrometheusMatcher: `{cluster="east"}`}
	counts, err := countInPrometheus(t.Context(), gates, []step.Member{waypoint},
		map[api.Object][]*corev1.Pod{waypoint.Object: {pod}}, time.Minute)
	if got := counts[waypoint.Object]["waypoint"]; err != nil || got != (step.Traffic{Requests: 7, Errors: 7}) {
		t.Errorf("got %+v, %v", counts, err)
	}
}
