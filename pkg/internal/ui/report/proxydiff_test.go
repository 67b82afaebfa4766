package report

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

func cleanProxyDiff(releaseChanges int) *api.ProxyDiffReport {
	r := &api.ProxyDiffReport{
		Cluster: "prod-eu", From: "1-31-0", To: "1-32-0", Compared: 20, Verdict: api.VerdictPass,
		Next: "kubectl meshupgrade promote",
	}
	for i := range releaseChanges {
		r.Changes = append(r.Changes, api.ProxyChange{
			ID: "0c1d2e3" + strconv.Itoa(i), Risk: api.RiskLow, ReleaseWide: true, Count: 1000,
			Summary: "clusters gain setting_" + strconv.Itoa(i), Workloads: deployments(20),
		})
	}
	return r
}

func sampleProxyDiff() *api.ProxyDiffReport {
	filter := api.Object{Kind: "EnvoyFilter", Namespace: "shop", Name: "token-check"}
	r := cleanProxyDiff(1)
	r.Verdict, r.Next = api.VerdictBlocked, "fix the causes, then run: kubectl meshupgrade proxy-diff -A"
	r.Changes = append(r.Changes,
		api.ProxyChange{
			ID: "77aa01bc", Risk: api.RiskHigh, Waived: true, Count: 2,
			Summary: "cluster db no longer uses mTLS", Workloads: deployments(14),
			Cause: &api.Object{Kind: "DestinationRule", Namespace: "shop", Name: "db"}, Unsure: true,
		},
		api.ProxyChange{
			ID: "5f3a9c21", Risk: api.RiskHigh, Count: 1,
			Summary: "inbound :8080 loses HTTP filter shop.token-check", Workloads: deployments(1),
			Cause: &filter, Why: `patch 1 only applies to proxies matching ^1\.31.*`,
			Fields: []api.FieldChange{{
				Resource: "listener virtualInbound", Path: "http_filters[0].name",
				Before: `"shop.token-check"`, After: `"router"`,
			}},
			Diff: "--- old\n+++ new\n@@ -1,2 +1,2 @@\n http_filters:\n-- name: shop.token-check\n+- name: router\n",
		})
	r.Patches = []api.PatchCheck{{
		Filter: filter, Patch: 1, Old: api.AppliesYes, New: api.AppliesNo, Why: "proxyVersion does not match 1.32.0",
	}}
	r.Unknown = []api.Problem{{
		Object: api.Object{Kind: "Deployment", Namespace: "pay", Name: "api"},
		Reason: "istiod closed the stream.", Fix: "run it again.",
	}}
	return r
}

func proxyDiffAs(format Format, r *api.ProxyDiffReport) func(*Printer) error {
	return func(p *Printer) error {
		if format != Table {
			p.format = format
		}
		return p.ProxyDiff(r)
	}
}

func TestProxyDiffTextStaysText(t *testing.T) {
	const hostile = "\x1b[2J\u202e\rx"
	object := api.Object{Kind: hostile, Name: hostile}
	change := api.ProxyChange{
		ID: hostile, Risk: hostile, Summary: hostile, Cause: &object, Why: hostile, Workloads: []api.Object{object},
		Diff:   "-" + hostile,
		Fields: []api.FieldChange{{Resource: hostile, Path: hostile, Before: hostile, After: hostile}},
	}
	r := &api.ProxyDiffReport{
		From: hostile, To: hostile, Cluster: hostile, Next: hostile, Changes: []api.ProxyChange{change},
		Patches: []api.PatchCheck{{Filter: object, Old: hostile, New: hostile, Why: hostile}},
	}
	for _, format := range []Format{Table, Wide, Diff} {
		if out, _ := capture(t, Options{}, proxyDiffAs(format, r)); strings.ContainsAny(out, "\x1b\u202e\r") {
			t.Errorf("-o %s lets controls through: %q", format, out)
		}
	}
}

func TestProxyDiffColorsLines(t *testing.T) {
	out, _ := capture(t, Options{Format: Diff, Color: ColorAlways}, proxyDiffAs(Diff, sampleProxyDiff()))
	for _, want := range []string{"\x1b[31m-- name: shop.token-check", "\x1b[32m+- name: router"} {
		if !strings.Contains(out, want) {
			t.Errorf("no %q in %q", want, out)
		}
	}
}

func TestProxyDiffAsJSON(t *testing.T) {
	out, _ := capture(t, Options{}, proxyDiffAs(JSON, sampleProxyDiff()))
	var got api.ProxyDiffReport
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sampleProxyDiff(), &got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
