package gate

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericclioptions"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func property(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, holds)
}

func TestConnectionTrouble(t *testing.T) {
	rejection := func(text string) string {
		return `{"resources": {"type.googleapis.com/envoy.config.listener.v3.Listener": {"lastError": "` + text + `"}}}`
	}
	for _, c := range []struct {
		entry, want string
		final       bool
	}{
		{rejection(""), "", false},
		{rejection("no such filter"), "rejected its Listener config: no such filter", true},
		{
			rejection(strings.Repeat("é", 999)), "rejected its Listener config: " + strings.Repeat("é", maxRejection),
			true,
		},
		{`{"cluster_sent": "1", "cluster_acked": "1"}`, "", false},
		{`{"cluster_sent": "2", "cluster_acked": "1"}`, "has not accepted its latest config", false},
		{`{"route_sent": "2", "route_acked": "1"}`, "has not accepted its latest config", false},
		{`{"endpoint_sent": "2", "endpoint_acked": "1"}`, "has not accepted its latest config", false},
		{`{"extensionconfig_sent": "1"}`, "has not accepted its latest config", false},
		{`{"listener_sent": "1"}`, "has not accepted its latest config", false},
	} {
		var entry connection
		if err := json.Unmarshal([]byte(c.entry), &entry); err != nil {
			t.Fatal(err)
		}
		if got := entry.state(); got != (step.Connection{Trouble: c.want, Rejected: c.final}) {
			t.Errorf("%s: got %+v; want %q, %t", c.entry, got, c.want, c.final)
		}
	}
}

func TestOnlyALastingTroubleIsABaseline(t *testing.T) {
	unanswered := step.Connection{Trouble: "has not accepted its latest config"}
	got := lasting(t.Context(), map[string]step.Connection{"slow": unanswered, "stuck": unanswered, "later": {}},
		func() map[string]step.Connection {
			return map[string]step.Connection{"slow": {}, "stuck": unanswered, "later": unanswered}
		})
	if got["slow"].Trouble != "" || got["stuck"] != unanswered || got["later"].Trouble != "" {
		t.Errorf("got %+v", got)
	}
}

func member(namespace, name string) step.Member {
	return step.Member{Object: api.Object{Kind: "Deployment", Namespace: namespace, Name: name}}
}

func TestExpand(t *testing.T) {
	members := []step.Member{member("shop", "web.v2"), member("cart", "db"), member("shop", "db")}
	for window, want := range map[time.Duration]string{0: "1s", 90500 * time.Millisecond: "90s"} {
		want = `up{n=~"cart|shop", w=~"db|web\\.v2"}[` + want + `] $1`
		if got := expand(`up{n=~"$namespaces", w=~"$workloads"}[$window] $1`, members, window); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	someName := rapid.StringMatching(`[ab][ab.-]{0,2}`)
	property(t, func(t *rapid.T) {
		names, other := rapid.SliceOfN(someName, 1, 4).Draw(t, "names"), someName.Draw(t, "other")
		var members []step.Member
		for _, name := range names {
			members = append(members, member("shop", name))
		}
		// PromQL quotes as Go does, and anchors its patterns.
		pattern, err := strconv.Unquote(expand(`"$workloads"`, members, 0))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range append([]string{other}, names...) {
			if matched := regexp.MustCompile("^(?:" + pattern + ")$").MatchString(name); matched != slices.Contains(
				names, name) {
				t.Fatalf("%s matches %s: %t", pattern, name, matched)
			}
		}
	})
}

func TestRequestSeries(t *testing.T) {
	const wanted = `istio_requests_total{reporter="source",response_code="503"} 7` + "\n"
	for stats, want := range map[string]int{
		"": 0,
		"# TYPE istio_requests_total counter\n" + wanted:                        1,
		"envoy_odd{{{ 1\n" + wanted + "istio_requests_total_bytes{a=\"b\"} 9\n": 1,
	} {
		if series, err := seriesOf([]byte(stats), requestsMetric); err != nil || len(series) != want ||
			want > 0 && series[0].GetUntyped().GetValue() != 7 {
			t.Errorf("%q: got %v, %v", stats, series, err)
		}
	}
	if series, err := seriesOf([]byte(wanted[:30]), requestsMetric); err == nil {
		t.Errorf("half a line gave %v, want an error", series)
	}
	property(t, func(t *rapid.T) {
		noise := func() string { return string(rapid.SliceOf(rapid.Byte()).Draw(t, "noise")) }
		stats := []byte(noise() + "\n" + wanted + noise())
		if series, err := seriesOf(stats, requestsMetric); err != nil || len(series) != 1 {
			t.Fatalf("among other lines: got %v, %v", series, err)
		}
	})
}

// soakOn watches shop/web in the context chosen, whose server refuses everything. Another context is the current one.
func soakOn(t *testing.T, gates step.Gates, timeout time.Duration) *soak {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "forbidden", http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	flags := genericclioptions.NewConfigFlags(false)
	flags.KubeConfig, flags.Context = new(filepath.Join(t.TempDir(), "config")), new("chosen")
	kubeconfig := fmt.Appendf(nil, `{current-context: other, clusters: [{name: c, cluster: {server: %q}}],
  contexts: [{name: other, context: {cluster: c}}, {name: chosen, context: {cluster: c}}]}`, server.URL)
	if err := os.WriteFile(*flags.KubeConfig, kubeconfig, 0o600); err != nil {
		t.Fatal(err)
	}
	cluster, err := kube.Connect(flags, "test")
	if err != nil {
		t.Fatal(err)
	}
	return &soak{
		Gates: &Gates{Cluster: cluster, Mesh: meshtest.Shop(t).Mesh(), Timeout: timeout},
		gate:  step.Gate{Revision: meshtest.Old, Members: []step.Member{member("shop", "web")}, Gates: gates},
	}
}

// commandFails returns the reason, or "".
func commandFails(t *testing.T, line string, timeout time.Duration) string {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("the commands are written for sh")
	}
	evidence := step.Evidence{Alarms: map[string][]api.Problem{}, Unseen: map[string]api.Problem{}}
	soakOn(t, step.Gates{Command: line}, timeout).command(t.Context(), &evidence)
	problems, ran := evidence.Alarms[step.GateCommand]
	if !ran {
		t.Fatalf("%s was not run: %v", line, evidence.Unseen)
	} else if len(problems) == 0 {
		return ""
	}
	return problems[0].Reason
}

func TestCommand(t *testing.T) {
	for _, c := range []struct {
		command string
		timeout time.Duration
		reason  string
	}{
		{"true", time.Minute, ""},
		{"sleep 2 &", time.Minute, ""},
		{`echo "$MESHUPGRADE_WORKLOADS"; echo no >&2; exit 3`, time.Minute, "exit status 3: Deployment/shop/web no"},
		{`echo "$MESHUPGRADE_CONTEXT $MESHUPGRADE_REVISION $MESHUPGRADE_NAMESPACES"; false`, time.Minute,
			"exit status 1: chosen 1-31-0 shop"},
		{"echo password=hunter2; false", time.Minute, "exit status 1: password=redacted"},
		{"printf %02000d 7; false", time.Minute, "exit status 1: " + strings.Repeat("0", outputKept-1) + "7"},
		{"exec sleep 60", 10 * time.Millisecond, "it did not end within 10ms"},
	} {
		if got := commandFails(t, c.command, c.timeout); got != c.reason {
			t.Errorf("%s: got %q, want %q", c.command, got, c.reason)
		}
	}
}

func TestCommandActsOnTheChosenCluster(t *testing.T) {
	const line = `IFS=:; for file in $KUBECONFIG; do grep -o 'current-context: [a-z]*' "$file"; done; false`
	// The first file that names a current context decides.
	const want = "exit status 1: current-context: chosen current-context: other"
	if got := commandFails(t, line, time.Minute); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	kubeconfigs := strings.TrimPrefix(commandFails(t, `echo "$KUBECONFIG"; false`, time.Minute), "exit status 1: ")
	if _, err := os.Stat(filepath.SplitList(kubeconfigs)[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the temporary kubeconfig is left: %v", err)
	}
}

func TestAFailedLookIsNoPass(t *testing.T) {
	onlyReady := step.Gates{Skip: []string{step.GateConnected, step.GateTraffic}}
	onlyTraffic := step.Gates{Skip: []string{step.GateConnected}, MinRequests: 100}
	onlyConnected := step.Gates{Skip: []string{step.GateTraffic}}
	gather := func(s *soak) step.Evidence {
		web := s.gate.Members[0].Object
		return s.gather(t.Context(), map[api.Object]*mesh.Workload{web: s.Mesh.Workload(web)})
	}
	for name, c := range map[string]struct {
		gates step.Gates
		look  func(*soak) step.Evidence
		want  string
	}{
		"the last read": {onlyReady, func(s *soak) step.Evidence { return s.lastLook(t.Context()) }, step.GateReady},
		"istiod":        {onlyConnected, gather, step.GateConnected},
		"a scrape":      {onlyTraffic, gather, step.GateTraffic},
		"Prometheus": {onlyTraffic, func(s *soak) step.Evidence {
			s.gate.Gates.Prometheus = s.Cluster.Config.Host
			return gather(s)
		}, step.GateTraffic},
	} {
		s := soakOn(t, c.gates, 0)
		worst, outcome := health.Stops(health.Judge(s.gate, c.look(s)), false)
		if outcome != api.OutcomeNeedsPerson || worst.Gate != c.want || len(worst.Problems) == 0 {
			t.Errorf("%s: got %q from %+v, want gate %s unknown, with the cause", name, outcome, worst, c.want)
		}
	}
}
