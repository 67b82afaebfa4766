package rules

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var (
	lowerCaseMethod = shopAuthz("{rules: [{to: [{operation: {methods: [post]}}]}]}")
	accountPattern  = callerRule("{from: [{source: {serviceAccounts: ['shop/web[12]']}}]}")
	namespaceChoice = callerRule("{from: [{source: {namespaces: ['(a|b)']}}]}")
	linkLocalKeys   = shopJWT("jwksUri: 'http://169.254.7.7/keys'")
	budgetAndSubset = istio(snapshot.DestinationRules.Resource, "shop/web",
		"{trafficPolicy: {retryBudget: {percent: 5}}, subsets: [{name: a, trafficPolicy: {}}]}")
)

var _ = cases("authz-method-case",
	fires("by a patch", warning, theShopAuthz, lowerCaseMethod).across("1.31.1", "1.31.2"),
	misses("already there", lowerCaseMethod).across("1.31.2", "1.32.0"),
	misses("on both branches", lowerCaseMethod).across("1.30.6", "1.31.2"),
	fires("given up", warning, theShopAuthz, lowerCaseMethod).across("1.30.6", "1.31.1").saying("1.31.2 or later"),
	misses("given up, and unused").across("1.30.6", "1.31.1"),
)

var _ = cases("authz-regex-escaped",
	fires("accounts came first", warning, "AuthorizationPolicy shop/callers", accountPattern).
		across("1.28.5", "1.28.6"),
	misses("accounts were done", accountPattern).across("1.28.6", "1.28.7"),
	misses("namespaces came later", namespaceChoice).across("1.28.5", "1.28.6"),
	fires("namespaces", warning, "AuthorizationPolicy shop/callers", namespaceChoice).across("1.28.6", "1.28.7"),
)

var _ = cases("link-local-fetch-blocked",
	fires("keys by a patch", blocker, "RequestAuthentication shop/jwt", linkLocalKeys).across("1.31.0", "1.31.1"),
	misses("keys were done", linkLocalKeys).across("1.31.1", "1.32.0"),
	misses("modules came later", wasmFrom("http://169.254.7.7/w.wasm")).across("1.31.0", "1.31.1"),
	fires("modules", blocker, "WasmPlugin shop/w", wasmFrom("http://169.254.7.7/w.wasm")).across("1.31.1", "1.32.0"),
	fires("giving it up blocks nothing", warning, "RequestAuthentication shop/jwt", linkLocalKeys).
		across("1.29.7", "1.31.0"),
)

var _ = cases("retry-budget-percent",
	misses("subsets never reached 1.28", budgetAndSubset).across("1.28.5", "1.28.6"),
	fires("subsets", warning, "DestinationRule shop/web", budgetAndSubset).across("1.28.6", "1.29.2"),
)

var _ = cases("empty-workload-selector",
	fires("by a patch", blocker, "ServiceEntry shop/vms", entrySelecting("{}")).across("1.30.3", "1.31.4"),
	misses("already there", entrySelecting("{}")).across("1.31.4", "1.32.0"),
)

var _ = cases("app-label-regression",
	misses("past it by a patch", twoAppNames).across("1.29.0", "1.30.8"),
	fires("back into it", warning, "Deployment shop/web", twoAppNames).across("1.30.8", "1.31.3"),
)

// The patches are those whose announcements on istio.io list the change, or whose tags have it.
func TestFirstPatchesAreThoseAnnounced(t *testing.T) {
	for patches, ids := range map[string]string{
		"1.30.5 1.31.1": "empty-workload-selector",
		"1.29.9 1.30.6 1.31.2": "authz-method-case wasm-no-plaintext-fallback kube-client-timeouts ra-cert-ttl-cap " +
			"istioctl-verifies-xds debug-proxyid-exact",
		"1.14.5 1.15.2":        "gwapi-v1beta1",
		"1.31.3":               "unhealthy-entry-endpoints",
		"1.30.8 1.31.4":        "authz-host-header-case app-label-restored",
		"1.29.7 1.30.4 1.31.1": "backendtlspolicy-fails-closed",
		"1.29.7 1.30.4":        "xds-api-generator-auth nftables-unpinned wds-reconnect-size",
		"":                     "strict-gateway-merging untaint-waits-for-ztunnel no-pod-lookup-by-ip",
	} {
		for id := range strings.FieldsSeq(ids) {
			if report, _ := Describe(id); strings.Join(report.Rules[0].Backports, " ") != patches {
				t.Errorf("%s: got %v, want %s", id, report.Rules[0].Backports, patches)
			}
		}
	}
}

func TestBackportsAreOnePatchOfEachOlderMinor(t *testing.T) {
	for _, rule := range all() {
		for _, part := range append([]precheck.Part{{Backports: rule.Backports}}, rule.Parts...) {
			previous := 0
			for _, text := range part.Backports {
				v, err := release.Parse(text)
				if err != nil || v.Patch == 0 || v.Minor <= previous || v.Minor >= rule.Minor {
					t.Errorf("%s: %s is out of place in %v", rule.ID, text, part.Backports)
				}
				previous = v.Minor
			}
		}
	}
}

// Each backported rule's own cases run on random upgrades. Which versions have the change is worked out here.
func TestAChangeIsReportedExactlyWhereItArrivesOrLeaves(t *testing.T) {
	random := rand.New(rand.NewPCG(14, 2))
	for _, rule := range all() {
		i := slices.IndexFunc(ruleCases[rule.ID], func(c ruleCase) bool { return c.want != "" && c.from == "" })
		// These two also ask whether the running version has the fault that they end.
		endsAFault := rule.ID == "empty-workload-selector" || rule.ID == "app-label-restored"
		if len(rule.Backports) == 0 || len(rule.Parts) > 0 || i < 0 {
			continue
		}
		has := func(v release.Version) bool {
			for patch := range v.Patch + 1 {
				if slices.Contains(rule.Backports, fmt.Sprintf("1.%d.%d", v.Minor, patch)) {
					return true
				}
			}
			return v.Minor >= rule.Minor
		}
		in := ruleCases[rule.ID][i].crossing(rule).input(t)
		for range 200 {
			from := release.Version{Major: 1, Minor: rule.Minor - 1 - random.IntN(2), Patch: random.IntN(11)}
			to := release.Version{Major: 1, Minor: min(from.Minor+random.IntN(3), rule.Minor), Patch: random.IntN(11)}
			if to.Compare(from) <= 0 || endsAFault && has(from) && !has(to) {
				continue
			}
			in.FromVersion, in.To = from, to
			found := findingsOf(precheck.Set{rule}.Run(in), rule.ID)
			if (len(found) > 0) != (has(from) != has(to)) {
				t.Fatalf("%s from %s to %s: %+v", rule.ID, from, to, found)
			}
			for _, f := range found {
				namesALaterMinor := has(to) && to.Minor < rule.Minor &&
					strings.Contains(f.Summary+f.Fix, fmt.Sprintf("1.%d", rule.Minor))
				if f.Minor != fmt.Sprintf("1.%d", to.Minor) || namesALaterMinor || !has(to) && f.Severity == blocker {
					t.Fatalf("%s from %s to %s: %+v", rule.ID, from, to, f)
				}
			}
		}
	}
}

func TestARouteMeetsABackportInTheFirstHopThatHasIt(t *testing.T) {
	report := Run(scenario{from: "1.28.0", given: func(b builder) {
		lowerCaseMethod(b)
		shopJWT("presence: REQUIRED")(b)
	}}.input(t))
	hopOf := func(rule string) string {
		var hops []string
		for _, hop := range report.Route {
			if slices.Contains(hop.Rules, rule) {
				hops = append(hops, hop.To)
			}
		}
		return strings.Join(hops, " ")
	}
	if hopOf("authz-method-case") != "1.30" || hopOf("jwt-presence-required") != "1.32" {
		t.Errorf("got %+v", report.Route)
	}
}

func TestAnAdvisoryFollowsItsBackport(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{"1.31.1", "1.31.2", "1.31"}, {"1.31.1", "1.32.0", "1.32"}, {"1.31.2", "1.32.0", ""}, {"1.30.6", "1.31.1", ""},
	} {
		advisories := Run(scenario{from: c.from, to: c.to}.input(t)).Advisories
		for _, id := range []string{"debug-proxyid-exact", "kube-client-timeouts"} {
			got := ""
			if i := slices.IndexFunc(advisories, func(a api.Advisory) bool { return a.Rule == id }); i >= 0 {
				got = advisories[i].Minor
			}
			if got != c.want {
				t.Errorf("%s from %s to %s: got %q, want %q", id, c.from, c.to, got, c.want)
			}
		}
	}
}
