package proxydiff

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestChangesInWords(t *testing.T) {
	tls := func(field string, value any) node {
		return node{"transport_socket": typed("tls", "v3.UpstreamTlsContext", node{field: value})}
	}
	threshold := node{"common_lb_config": node{"healthy_panic_threshold": node{}}}
	tests := []struct {
		name          string
		before, after func(*proxy)
		want          string
	}{
		{"nothing", nil, nil, ""},
		{"HTTP filter lost", http(lua("shop.check")), nil, "high: inbound :8080 loses HTTP filter shop.check"},
		{"network filter lost", func(p *proxy) { p.network = []node{{"name": "acme"}} }, nil,
			"high: inbound :8080 loses network filter acme"},
		{"listener filter lost", func(p *proxy) { p.inspectors = []node{{"name": "acme"}} }, nil,
			"high: inbound loses listener filter acme"},
		{"extension lost", func(p *proxy) { p.http, p.extensions = []node{{"name": "acme"}}, []string{"acme"} }, nil,
			"high: inbound :8080 loses HTTP filter acme"},
		{"filters reordered", http(lua("a"), rbac("DENY", "x")), http(rbac("DENY", "x"), lua("a")),
			"high: inbound :8080 runs HTTP filter RBAC DENY before a, no longer after it"},
		{"unknown type changed", http(typed("a", "Acme", node{"knob": 1})), http(typed("a", "Acme", node{"knob": 2})),
			"high: inbound :8080 changes knob from 1 to 2 in HTTP filter a"},
		{"DENY lost beside ALLOW", http(rbac("DENY", "x"), rbac("ALLOW", "y")), http(rbac("ALLOW", "y")),
			"high: inbound :8080 loses DENY policy shop/x"},
		{"one policy of two lost", http(rbac("DENY", "x", "y")), http(rbac("DENY", "y")),
			"high: inbound :8080 loses DENY policy shop/x"},
		{"policy gained", http(rbac("ALLOW", "x")), http(rbac("ALLOW", "x", "y")),
			"high: inbound :8080 gains ALLOW policy shop/y"},
		{"RBAC without policies lost", http(rbac("ALLOW")), nil,
			"high: inbound :8080 loses HTTP filter envoy.filters.http.rbac"},
		{"STRICT to PERMISSIVE", mode(strict), nil, "high: inbound :8080 goes from STRICT mTLS to PERMISSIVE mTLS"},
		{"STRICT to plaintext", mode(strict), mode(plaintext),
			"high: inbound :8080 goes from STRICT mTLS to plaintext"},
		{"outbound TLS lost", cluster("x", tls("sni", "x")), cluster("x", node{}),
			"high: cluster x goes from TLS to plaintext"},
		{"SNI changed everywhere", everyCluster(tls("sni", "x")), everyCluster(tls("sni", "y")),
			"high: cluster outbound|80||api.payments.svc.cluster.local changes transport_socket.sni"},
		{"ALPN changed everywhere", everyCluster(tls("alpn_protocols", "x")), everyCluster(tls("alpn_protocols", "y")),
			"medium: cluster config changes transport_socket.alpn_protocols (release)"},
		{"cluster lost", nil, cluster(apiCluster, nil), "high: the proxy loses cluster " + apiCluster},
		{"subset lost", cluster("outbound|80|v1|web", node{}), nil, "high: the proxy loses subset v1 of web:80"},
		{"istiod's own cluster", cluster("outbound|15012||istiod-1-31-0.istio-system.svc.cluster.local", node{}), nil,
			""},
		{"route lost", routes(route("/a"), route("/")), routes(route("/")),
			"high: virtual host api.payments.svc.cluster.local:80 loses route /a"},
		{"routes reordered", routes(route("/a"), route("/")), routes(route("/"), route("/a")),
			"high: virtual host api.payments.svc.cluster.local:80 tries route / before /a, no longer after it"},
		{"outbound policy", func(p *proxy) { p.fallback = "BlackHoleCluster" }, nil,
			"high: outbound lets unknown hosts through: the outbound traffic policy becomes ALLOW_ANY"},
		{"release-wide", nil, everyCluster(threshold),
			"low: cluster config sets common_lb_config.healthy_panic_threshold (release)"},
		{"one cluster only", nil, cluster(apiCluster, threshold),
			"medium: cluster " + apiCluster + " sets common_lb_config.healthy_panic_threshold"},
		{"rejected", nil, func(p *proxy) { p.rejected = map[string]string{"80": "bad regex"} },
			"high: the proxy rejects 80: bad regex"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			got := strings.Join(lines(compare(Options{}, subject("web", sidecar(tt.before), sidecar(tt.after)))), "\n")
			if got != tt.want {
				t.Errorf("got\n%s\nwant\n%s", got, tt.want)
			}
		})
	}
}

func TestWaiversAndExitCodes(t *testing.T) {
	both := subject("web", sidecar(http(lua("a"), lua("b"))), sidecar())
	first := compare(Options{}, subject("cart", sidecar(http(lua("a"))), sidecar())).Changes[0].ID
	report := compare(Options{Diffs: true, Waived: func(id string) bool { return id == first }}, both)
	if c := report.Changes; len(c) != 2 || !c[0].Waived || c[1].Waived ||
		ExitCode(report, api.RiskHigh) != api.ExitBlocked {
		t.Errorf("waiving filter a must leave filter b open: %+v", c)
	}
	if diff := report.Changes[0].Diff; !strings.Contains(diff, "\n-") || !strings.Contains(diff, `"-- a"`) {
		t.Errorf("the diff lacks the filter:\n%s", diff)
	}

	lost := func(name string) string {
		return compare(Options{}, subject("web", sidecar(cluster(name, node{})), sidecar())).Changes[0].ID
	}
	if lost("x") == lost("y") {
		t.Error("two lost clusters share an id")
	}

	c := New(Options{Waived: func(string) bool { return true }})
	c.Add(both)
	if code := ExitCode(c.Report(), api.RiskLow); code != api.ExitOK {
		t.Errorf("all waived: exit %d", code)
	}
	c.Unseen(api.Object{Kind: "Pod", Name: "x"}, "no answer", "")
	if r := c.Report(); ExitCode(r, api.RiskHigh) != api.ExitNeedsPerson || r.Verdict != api.VerdictUnknown {
		t.Errorf("an unseen workload gave verdict %s", r.Verdict)
	}
}

func TestPodChanges(t *testing.T) {
	container := func(revision, version, token string) corev1.Container {
		return corev1.Container{Name: "istio-proxy", Image: "proxyv2:" + version, Env: []corev1.EnvVar{
			{Name: "CA_ADDR", Value: "istiod-" + revision + ".istio-system.svc:15012"},
			{Name: "PROXY_CONFIG",
				Value: `{"discoveryAddress":"istiod-` + revision + `.istio-system.svc:15012",` +
					`"proxyMetadata":{"UPSTREAM":"` + token + `"}}`},
			{Name: "API_TOKEN", Value: token},
		}}
	}
	after := container("1-32-0", "1.32.0", "hunter3")
	after.Resources.Limits = corev1.ResourceList{"cpu": quantity.MustParse("2")}
	after.StartupProbe = &corev1.Probe{FailureThreshold: 600}
	s := subject("web", sidecar(), sidecar())
	s.OldPod = &corev1.Pod{
		Spec: corev1.PodSpec{Containers: []corev1.Container{container("1-31-0", "1.31.0", "hunter2")}},
	}
	s.NewPod = &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{after}}}
	report := compare(upgrade(t, "", "", ""), s)
	want := []string{
		"medium: the pod changes the resources of istio-proxy: sets limits.cpu to 2 (release)",
		"medium: the pod runs its proxy as a native sidecar (release)",
		"low: the pod changes the env of istio-proxy: changes API_TOKEN, " +
			"changes PROXY_CONFIG.proxyMetadata.UPSTREAM (release)",
		"low: the pod changes the probes of istio-proxy: sets startupProbe.failureThreshold to 600 (release)",
		"low: the pod runs image proxyv2:1.32.0 in place of proxyv2:1.31.0 (release)",
	}
	if diff := cmp.Diff(want, lines(report)); diff != "" {
		t.Error(diff)
	}
	if all := string(encode(report)); strings.Contains(all, "hunter") {
		t.Errorf("a credential is printed: %s", all)
	}
}

func anyFilters(t *rapid.T) []node {
	pool := []node{
		lua("a"), lua("b"), rbac("DENY", "x"), rbac("ALLOW", "y"), {"name": "istio.stats"},
		typed("acme", "Unknown", node{}),
	}
	return rapid.Permutation(pool).Draw(t, "filters")[:rapid.IntRange(1, len(pool)).Draw(t, "length")]
}

func anyProxy(t *rapid.T) []func(*proxy) {
	return []func(*proxy){
		http(anyFilters(t)...), mode(rapid.SampledFrom([]string{strict, permissive, plaintext}).Draw(t, "mode")),
		cluster(rapid.SampledFrom([]string{"x", "y", apiCluster}).Draw(t, "cluster"), node{
			"weight": rapid.IntRange(1, 3).Draw(t, "weight"),
		}),
	}
}

func TestOrderWithoutMeaningIsNoChange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		changes := anyProxy(t)
		shuffled := sidecar(changes...)
		for i, r := range shuffled.Resources {
			body := r.Content()
			if chains := nodes(body["filter_chains"]); chains != nil {
				body["filter_chains"] = rapid.Permutation(chains).Draw(t, "chains")
			}
			shuffled.Resources[i] = resource(r.Type, r.Name, body)
		}
		if got := lines(compare(Options{}, subject("web", sidecar(changes...), shuffled))); got != nil {
			t.Fatal(got)
		}
	})
}

func TestReportAndIDsDoNotDependOnOtherSubjects(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var subjects []Subject
		for i := range 3 {
			subjects = append(subjects, subject(fmt.Sprint("w", i), sidecar(anyProxy(t)...), sidecar(anyProxy(t)...)))
		}
		all := compare(Options{}, subjects...)
		if diff := cmp.Diff(all, compare(Options{}, rapid.Permutation(subjects).Draw(t, "order")...)); diff != "" {
			t.Fatal(diff)
		}
		for _, alone := range compare(Options{}, subjects[0]).Changes {
			if !slices.ContainsFunc(all.Changes, func(c api.ProxyChange) bool { return c.ID == alone.ID }) {
				t.Fatalf("%q has another id among other workloads", alone.Summary)
			}
		}
	})
}

func TestAnyRemovedFilterIsReported(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		filters := anyFilters(t)
		i := rapid.IntRange(0, len(filters)-1).Draw(t, "removed")
		got := lines(compare(Options{},
			subject("web", sidecar(http(filters...)), sidecar(http(slices.Delete(slices.Clone(filters), i, i+1)...)))))
		if len(got) != 1 || !strings.HasPrefix(got[0], "high: inbound :8080 loses ") {
			t.Fatalf("removing %v gave %q", filters[i], got)
		}
	})
}
