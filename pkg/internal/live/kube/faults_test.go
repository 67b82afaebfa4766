package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var quick = backoff{first: time.Millisecond, longest: time.Millisecond, retries: 3}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error = %v, want one with %q", err, text)
	}
}

func flagsFor(t *testing.T, kubeconfig string) *genericclioptions.ConfigFlags {
	t.Helper()
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig = ptr.To(filepath.Join(t.TempDir(), "config"))
	must(t, os.WriteFile(*flags.KubeConfig, []byte(kubeconfig), 0o600))
	return flags
}

func serve(t *testing.T, handler http.HandlerFunc) (*Client, *httptest.Server) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	flags := flagsFor(t, "")
	flags.APIServer = &server.URL
	c, err := connect(flags, "test", quick)
	must(t, err)
	return c, server
}

func answer(w http.ResponseWriter, code int, body string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, body)
}

func fail(w http.ResponseWriter, code int, reason, message string) {
	const status = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":%q}`
	answer(w, code, fmt.Sprintf(status, code, reason, message))
}

func TestConnectNeedsACluster(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for kubeconfig, want := range map[string]string{
		"": "no cluster is configured",
		"clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]": "no cluster is configured",
		"current-context: gone": "gone",
		"{":                     "cannot read the kubeconfig",
	} {
		_, err := Connect(flagsFor(t, kubeconfig), "test")
		wantError(t, err, want)
	}
}

func TestRetries(t *testing.T) {
	const dropped = 0
	for name, tt := range map[string]struct {
		code, failures int
		message        string
		wantRequests   int32
		wantErr        bool
	}{
		"throttled":      {code: 429, failures: 2, wantRequests: 3},
		"unavailable":    {code: 503, failures: 3, wantRequests: 4},
		"dropped":        {code: dropped, failures: 2, wantRequests: 3},
		"never recovers": {code: 503, failures: 99, wantRequests: 4, wantErr: true},
		"dead webhook":   {code: 500, failures: 1, message: "failed calling webhook", wantRequests: 1, wantErr: true},
		"forbidden":      {code: 403, failures: 1, wantRequests: 1, wantErr: true},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if len(body) == 0 || r.UserAgent() != "kubectl-meshupgrade/test" {
					t.Errorf("got %d bytes from %q", len(body), r.UserAgent())
				}
				switch {
				case int(requests.Add(1)) > tt.failures:
					answer(w, 201, `{"apiVersion":"v1","kind":"Pod"}`)
				case tt.code == dropped:
					panic(http.ErrAbortHandler)
				default:
					if tt.message == "" {
						w.Header().Set("Retry-After", "1")
					}
					fail(w, tt.code, "", tt.message)
				}
			})
			_, err := c.DryRunPod(t.Context(), "shop", &corev1.PodTemplateSpec{})
			if (err != nil) != tt.wantErr || requests.Load() != tt.wantRequests {
				t.Errorf("error %v after %d requests, want error %v after %d",
					err, requests.Load(), tt.wantErr, tt.wantRequests)
			}
			if tt.message != "" {
				wantError(t, err, tt.message)
			}
		})
	}
}

func TestConnectionErrorsNameTheFix(t *testing.T) {
	c, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) { fail(w, 401, "Unauthorized", "Unauthorized") })
	_, err := c.Read(t.Context(), snapshot.Resources())
	wantError(t, err, "log in again")

	c, server := serve(t, http.NotFound)
	server.Close()
	_, err = c.Read(t.Context(), snapshot.Resources())
	wantError(t, err, "cannot reach cluster")
	_, err = c.Watch(t.Context())
	wantError(t, err, "cannot reach cluster")
}

func TestReadSurvivesWhatItCan(t *testing.T) {
	var expired atomic.Bool
	c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path + "#" + r.URL.Query().Get("continue") {
		case "/version#":
			answer(w, 200, `{"gitVersion":"v1.35.1"}`)
		case "/apis#":
			answer(w, 200, `{"groups":[{"name":"networking.istio.io",
				"versions":[{"version":"v1"},{"version":"v1alpha3"}]}]}`)
		case "/api/v1/pods#":
			answer(w, 200, `{"apiVersion":"v1","kind":"PodList","metadata":{"continue":"2"},
				"items":[{"metadata":{"name":"a","managedFields":[{}]}}]}`)
		case "/api/v1/pods#2":
			if !expired.Swap(true) {
				fail(w, 410, "Expired", "")
				return
			}
			answer(w, 200, `{"apiVersion":"v1","kind":"PodList","items":[{"metadata":{"name":"b"}}]}`)
		case "/api/v1/services#":
			fail(w, 403, "Forbidden", "")
		case "/apis/networking.istio.io/v1alpha3/envoyfilters#":
			answer(w, 200, `{"items":[{"metadata":{"name":"bad"},"spec":{"priority":[]}},
				{"metadata":{"name":"good"},"spec":{"priority":3}}]}`)
		default:
			http.NotFound(w, r)
		}
	})
	s, err := c.Read(t.Context(), []*snapshot.Resource{
		snapshot.Pods.Resource, snapshot.Services.Resource,
		snapshot.EnvoyFilters.Resource, snapshot.KubeGateways.Resource,
	})
	must(t, err)
	if pods := snapshot.Pods.In(s); len(pods) != 2 || pods[0].ManagedFields != nil || s.KubeVersion != "v1.35.1" {
		t.Errorf("pods = %v on %s", pods, s.KubeVersion)
	}
	if filters := snapshot.EnvoyFilters.In(s); len(filters) != 1 || filters[0].Spec.Priority != 3 {
		t.Errorf("filters = %v", filters)
	}
	for r, want := range map[*snapshot.Resource]string{
		snapshot.Pods.Resource: "", snapshot.KubeGateways.Resource: "",
		snapshot.Services.Resource: "may not list", snapshot.EnvoyFilters.Resource: "EnvoyFilter bad",
	} {
		if got := s.Unseen(r); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s unseen = %q, want %q", r, got, want)
		}
	}
}

func TestWriteKubeconfigKeepsClusterAndIdentity(t *testing.T) {
	flags := flagsFor(t, `
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters:
- {name: a, cluster: {server: "https://127.0.0.1:1"}}
- {name: b, cluster: {server: "https://127.0.0.1:2", proxy-url: "http://127.0.0.1:3", tls-server-name: api}}
users:
- {name: a, user: {token: first}}
- name: b
  user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: login, args: [prod], interactiveMode: Never}}
`)
	flags.ClusterName, flags.AuthInfoName = ptr.To("b"), ptr.To("b")
	flags.Impersonate, flags.ImpersonateGroup = ptr.To("operator"), &[]string{"mesh"}
	c, err := Connect(flags, "test")
	must(t, err)
	path, err := c.WriteKubeconfig(t.TempDir())
	must(t, err)
	child, err := clientcmd.BuildConfigFromFlags("", path)
	must(t, err)

	type view struct {
		Host, ServerName, Proxy, Token string
		Exec                           *clientcmdapi.ExecConfig
		As                             string
		Groups                         []string
	}
	viewOf := func(config *rest.Config) view {
		proxy, err := proxyOf(config)
		must(t, err)
		as := config.Impersonate
		return view{
			config.Host, config.ServerName, proxy, config.BearerToken, config.ExecProvider, as.UserName, as.Groups,
		}
	}
	want := view{
		"https://127.0.0.1:2", "api", "http://127.0.0.1:3", "", c.Config.ExecProvider, "operator", []string{"mesh"},
	}
	if diff := cmp.Diff(want, viewOf(child)); diff != "" || want.Exec == nil {
		t.Errorf("exec %v (-want +got):\n%s", want.Exec, diff)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("stat = %v, %v", info, err)
	}
}
