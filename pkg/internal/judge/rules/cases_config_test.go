package rules

import "fmt"

func config(apiVersion, kind, name, revision, spec string) string {
	labels := ""
	if revision != "" {
		labels = "istio.io/rev: " + revision
	}
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: shop, name: %s, labels: {%s}}, spec: %s}",
		apiVersion, kind, name, labels, spec)
}

func policy(name, revision, action string) string {
	return config("security.istio.io/v1", "AuthorizationPolicy", name, revision, "{action: "+action+", rules: [{}]}")
}

func filter(name, revision, proxyVersion, inserts string) string {
	return config("networking.istio.io/v1alpha3", "EnvoyFilter", name, revision, fmt.Sprintf(
		"{configPatches: [{applyTo: HTTP_FILTER, match: {context: SIDECAR_INBOUND, proxy: {proxyVersion: '%s'}}, "+
			"patch: {operation: INSERT_FIRST, value: {name: %s}}}]}",
		proxyVersion, inserts))
}

var _ = cases("config-pinned-to-revision",
	ruleCase{name: "old revision", want: blocker, objects: "AuthorizationPolicy shop/deny, Telemetry shop/t",
		scenario: given(manifests(policy("deny", oldRev, "DENY"),
			config("telemetry.istio.io/v1", "Telemetry", "t", oldRev, "{}")))},
	ruleCase{
		name:     "the copy differs",
		scenario: given(manifests(policy("deny", oldRev, "DENY"), policy("copy", newRev, "ALLOW"))), want: blocker,
		objects: "AuthorizationPolicy shop/deny",
	},
	ruleCase{
		name: "a tag", scenario: given(manifests(policy("deny", "stable", "DENY"))), want: note,
		objects: "AuthorizationPolicy shop/deny",
	},
	ruleCase{
		name: "copied", scenario: given(manifests(policy("deny", oldRev, "DENY"), policy("copy", newRev, "DENY"))),
	},
	ruleCase{name: "unlabelled", scenario: given(manifests(policy("deny", "", "DENY")))},
	ruleCase{
		name:     "Istio's own filter",
		scenario: given(manifests(filter("stats-filter-1.17-"+oldRev, oldRev, `^1\.31.*`, "istio.stats"))),
	},
)

var pinnedFilter = filter("check", "", `^1\.31.*`, "token")

var _ = cases("envoyfilter-version-pinned",
	ruleCase{
		name: "today only", scenario: given(manifests(pinnedFilter)), want: blocker, objects: "EnvoyFilter shop/check",
		says: `Patch 1 applies to proxies matching ^1\.31.*`,
	},
	ruleCase{
		name:     "successor adds another filter",
		scenario: given(manifests(pinnedFilter, filter("next", "", `^1\.32.*`, "other"))), want: blocker,
		objects: "EnvoyFilter shop/check",
	},
	ruleCase{
		name:     "successor is not read",
		scenario: given(manifests(pinnedFilter, filter("next", oldRev, `^1\.32.*`, "token"))), want: blocker,
		objects: "EnvoyFilter shop/check",
	},
	ruleCase{name: "a stale proxy's version", want: blocker, objects: "EnvoyFilter shop/check",
		scenario: given(func(b builder) {
			proxyImage("hub/proxyv2:1.30.1")(b.YAML(filter("check", "", `^1\.30`, "token")))
		})},
	ruleCase{name: "successor", scenario: given(manifests(pinnedFilter, filter("next", newRev, `^1\.32.*`, "token")))},
	ruleCase{name: "both versions", scenario: given(manifests(filter("check", "", `^1\.3[12]`, "token")))},
	ruleCase{name: "long dead", scenario: given(manifests(filter("check", "", `^1\.20.*`, "token")))},
	ruleCase{name: "broken pattern", scenario: given(manifests(filter("check", "", `^1\.31(`, "token")))},
)
