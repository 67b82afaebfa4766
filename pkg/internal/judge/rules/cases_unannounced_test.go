package rules

import (
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// madeIn adds an object, named as namespace/name, with a year of creation and labels.
func madeIn(year int, r *snapshot.Resource, name, labels, spec string) func(builder) {
	namespace, name, _ := strings.Cut(name, "/")
	return manifests(fmt.Sprintf("{apiVersion: %s/v1, kind: %s, spec: %s, metadata: {namespace: %s, name: %s, "+
		"labels: {%s}, creationTimestamp: '%d-01-01T00:00:00Z'}}", r.Group, r.Kind, spec, namespace, name, labels,
		year))
}

const shopPolicy, shopRoutes = "AuthorizationPolicy shop/p", "VirtualService shop/v"

func authorizing(spec string) func(builder) {
	return istio(snapshot.AuthorizationPolicies.Resource, "shop/p", spec)
}

func routingBy(http string) func(builder) {
	return istio(snapshot.VirtualServices.Resource, "shop/v", "{hosts: [web], http: ["+http+"]}")
}

// principalCase goes to 1.21.6 with a policy on one request principal, and a JWT rule for each issuer.
func principalCase(c ruleCase, principal string, issuers ...string) ruleCase {
	c.given = func(b builder) {
		authorizing("{rules: [{from: [{source: {requestPrincipals: ['" + principal + "']}}]}]}")(b)
		for i, issuer := range issuers {
			issuing(fmt.Sprint("shop/jwt", i), issuer)(b)
		}
	}
	return c.across("1.20.8", "1.21.6")
}

func issuing(name, issuer string) func(builder) {
	return istio(snapshot.RequestAuthentications.Resource, name, "{jwtRules: [{issuer: '"+issuer+"'}]}")
}

var _ = cases("request-principal-split",
	principalCase(fires("slash in the subject", blocker, shopPolicy), "https://id.test/repo:a/b", "https://id.test").
		saying(`issuer "https://id.test/repo:a" and subject "b"`),
	principalCase(misses("plain subject"), "https://id.test/builder", "https://id.test"),
	principalCase(fires("first slash", blocker, shopPolicy), "https://id.test/builder", "https://id.test").
		across("1.20.8", "1.21.0").saying(`issuer "https:"`),
	principalCase(misses("path in the issuer"), "https://id.test/realms/a/b", "https://id.test/realms/a"),
	principalCase(misses("the longer of two issuers"), "https://id.test/a/b", "https://id.test", "https://id.test/a"),
	principalCase(fires("issuer ends in a slash", blocker, shopPolicy), "https://id.test/*", "https://id.test/"),
	principalCase(misses("both slashes"), "https://id.test//*", "https://id.test/"),
	principalCase(fires("start of an issuer", blocker, shopPolicy), "https://id.test/t/*", "https://id.test/t/v2.0"),
	principalCase(fires("start of a host", blocker, shopPolicy), "https://id*", "https://id.test"),
	principalCase(fires("start of a subject", blocker, shopPolicy), "id.test/org/*", "id.test"),
	principalCase(fires("one of two issuers", warning, shopPolicy), "id.test/*", "id.test", "id.test/a"),
	principalCase(misses("any subject"), "https://id.test/*", "https://id.test"),
	principalCase(fires("end of a subject", warning, shopPolicy), "*/sa/web", "https://id.test"),
	principalCase(misses("end of an issuer"), "*.test/web", "https://id.test"),
	principalCase(misses("any issuer"), "*/web", "https://id.test"),
	principalCase(misses("anyone"), "*", "https://id.test"),
	principalCase(fires("issuer not in sight", warning, shopPolicy), "https://id.test/repo:a/b"),
	principalCase(misses("issuer not in sight, and likely"), "https://id.test:8443/realms/a/b"),
	fires("negated, with a mesh-wide issuer", blocker, shopPolicy, issuing(system+"/jwt", "id"),
		authorizing("{action: DENY, rules: [{from: [{source: {notRequestPrincipals: [id/a/b]}}]}]}")).
		across("1.20.8", "1.21.6"),
	fires("audited condition", warning, shopPolicy, issuing("shop/jwt", "id"),
		authorizing("{action: AUDIT, rules: [{when: [{key: request.auth.principal, notValues: [id/a/b]}]}]}")).
		across("1.20.8", "1.21.6"),
)

func onClaim(claim, value string) func(builder) {
	return authorizing("{rules: [{when: [{key: 'request.auth.claims[" + claim + "]', values: ['" + value + "']}]}]}")
}

var _ = cases("claim-not-split",
	fires("scp", warning, shopPolicy, onClaim("scp", "read")),
	fires("a claim that is often a list", note, shopPolicy, onClaim("groups", "admin")),
	misses("scope", onClaim("scope", "read")),
	misses("presence", onClaim("scp", "*")),
)

var _ = cases("ext-authz-authority",
	fires("gRPC", note, oldMesh, meshConfig("extensionProviders: [{name: a, envoyExtAuthzGrpc: {port: 1}}]")),
	misses("HTTP", meshConfig("extensionProviders: [{name: a, envoyExtAuthzHttp: {port: 1}}]")),
)

var _ = cases("authz-path-template",
	fires("template", warning, shopPolicy, authorizing("{rules: [{to: [{operation: {notPaths: ['/a/{**}']}}]}]}")),
	misses("prefix", authorizing("{rules: [{to: [{operation: {notPaths: ['/a/*']}}]}]}")),
)

func edgeOfClass(class string) func(builder) {
	return istio(snapshot.KubeGateways.Resource, "shop/edge", "{gatewayClassName: "+class+"}")
}

func targetingEdge(name string) func(builder) {
	return istio(snapshot.AuthorizationPolicies.Resource, name,
		"{targetRefs: [{group: gateway.networking.k8s.io, kind: Gateway, name: edge}]}")
}

var _ = cases("broad-policy-skips-gateway",
	fires("waypoint", blocker, shopPolicy, edgeOfClass("istio-waypoint"), authorizing("{}")),
	fires("flag", blocker, shopPolicy, edgeOfClass("istio"), authorizing("{}"),
		istiodEnv("ENABLE_SELECTOR_BASED_K8S_GATEWAY_POLICY", "false")),
	fires("perhaps copied", warning, shopPolicy, edgeOfClass("istio-waypoint"), authorizing("{}"),
		targetingEdge("shop/copy")),
	misses("gateway", edgeOfClass("istio"), authorizing("{}")),
	misses("selector", edgeOfClass("istio-waypoint"), authorizing("{selector: {matchLabels: {app: web}}}")),
)

var _ = cases("targetref-own-namespace",
	fires("root", blocker, "AuthorizationPolicy "+system+"/p", edgeOfClass("istio"), targetingEdge(system+"/p")),
	misses("beside it", edgeOfClass("istio"), targetingEdge("shop/p")),
	misses("never reached it", edgeOfClass("istio"), targetingEdge("stock/p")),
)

var _ = cases("empty-selector-picks-nothing",
	fires("empty", warning, "ServiceEntry shop/e", entryWith("{workloadSelector: {}}")),
	misses("labels", entryWith("{workloadSelector: {labels: {app: web}}}")),
)

func dbDefined(year int, name, labels string, port int, more string) func(builder) {
	return madeIn(year, snapshot.ServiceEntries.Resource, name, labels,
		fmt.Sprintf("{hosts: [db.test], ports: [{name: p%d, number: %[1]d}], %s}", port, more))
}

const newerEntry = "ServiceEntry shop/b"

var (
	olderDB      = dbDefined(2020, "shop/a", "", 443, "")
	labelledDB   = dbDefined(2021, "shop/b", "team: b", 8443, "")
	registryOnly = meshConfig("outboundTrafficPolicy: {mode: REGISTRY_ONLY}")
)

var _ = cases("serviceentry-not-merged",
	fires("labels", warning, newerEntry, olderDB, labelledDB).saying("lose port 8443 of db.test"),
	misses("alike", olderDB, dbDefined(2021, "shop/b", "", 8443, "")),
	misses("same port", olderDB, dbDefined(2021, "shop/b", "team: b", 443, "")),
	misses("a third has the port", olderDB, labelledDB, dbDefined(2022, "shop/c", "", 8443, "")),
	fires("no passthrough", blocker, newerEntry, olderDB, labelledDB, registryOnly),
	fires("routed", blocker, newerEntry, olderDB, labelledDB,
		routingBy("{route: [{destination: {host: db.test, port: {number: 8443}}}]}")),
	fires("equally old", warning, "ServiceEntry shop/a, "+newerEntry, olderDB, registryOnly,
		dbDefined(2020, "shop/b", "team: b", 8443, "")),
	fires("resolution", warning, newerEntry, olderDB, dbDefined(2021, "shop/b", "", 8443, "resolution: DNS")).
		saying("in resolution"),
	fires("selector", warning, newerEntry, olderDB,
		dbDefined(2021, "shop/b", "", 8443, "workloadSelector: {labels: {a: b}}")).saying("in workloadSelector"),
	fires("the default written out", warning, newerEntry, olderDB,
		dbDefined(2021, "shop/b", "", 8443, "exportTo: ['*']")).saying("in exportTo"),
	fires("private beats older", warning, "ServiceEntry shop/a", olderDB,
		dbDefined(2021, "shop/b", "", 8443, "exportTo: ['.']")),
	fires("namespaces", warning, "ServiceEntry stock/b", olderDB, dbDefined(2021, "stock/b", "", 8443, "")),
	misses("namespaces that are private by default", olderDB, dbDefined(2021, "stock/b", "", 8443, ""),
		meshConfig("defaultServiceExportTo: ['.']")),
	fires("labelled by istiod", warning, newerEntry, olderDB, dbDefined(2021, "shop/b", "", 8443, ""),
		istiodEnv("LABEL_CANONICAL_SERVICES_FOR_MESH_EXTERNAL_SERVICE_ENTRIES", "true")),
	fires("address", warning, newerEntry, olderDB, dbDefined(2021, "shop/b", "", 443, "addresses: [10.0.0.1]")).
		saying("10.0.0.1"),
	fires("a Service", warning, "ServiceEntry shop/e",
		manifests("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: db}, spec: {ports: [{port: 1}]}}"),
		entryWith("{hosts: [db.shop.svc.cluster.local], ports: [{name: a, number: 1}, {name: b, number: 2}]}")).
		saying("lose port 2 of"),
)

func routesMadeIn(year int, name, route string) func(builder) {
	return madeIn(year, snapshot.VirtualServices.Resource, name, "",
		"{hosts: [a.test], gateways: [g], http: ["+route+"]}")
}

var _ = cases("delegating-route-order",
	fires("older root", warning, shopRoutes, routesMadeIn(2020, "shop/v", "{delegate: {name: d}}"),
		routesMadeIn(2021, "shop/plain", "{name: a}")),
	misses("newer root", routesMadeIn(2022, "shop/v", "{delegate: {name: d}}"),
		routesMadeIn(2021, "shop/plain", "{name: a}")),
)

var _ = cases("without-headers-absent",
	fires("value", warning, shopRoutes, routingBy("{match: [{withoutHeaders: {a: {exact: b}}}]}")),
	misses("presence", routingBy("{match: [{withoutHeaders: {a: {}}}]}")),
	misses("required", routingBy("{match: [{withoutHeaders: {a: {exact: b}}, headers: {a: {}}}]}")),
)

func webRuleMadeIn(year int, name, more string) func(builder) {
	return madeIn(year, snapshot.DestinationRules.Resource, name, "", "{host: web, "+more+"}")
}

const forOneClient = "workloadSelector: {matchLabels: {app: a}}, trafficPolicy: {tls: {mode: SIMPLE}}"

var _ = cases("destinationrule-selector-first",
	fires("newer", warning, "DestinationRule shop/all, DestinationRule shop/one",
		webRuleMadeIn(2020, "shop/all", ""), webRuleMadeIn(2021, "shop/one", forOneClient)),
	misses("older", webRuleMadeIn(2022, "shop/all", ""), webRuleMadeIn(2021, "shop/one", forOneClient)),
	misses("both complete", webRuleMadeIn(2020, "shop/all", "trafficPolicy: {}"),
		webRuleMadeIn(2021, "shop/one", forOneClient)),
)

var _ = cases("proxy-protocol-plaintext",
	fires("disabled", warning, "DestinationRule shop/d",
		webRuleMadeIn(2020, "shop/d", "trafficPolicy: {proxyProtocol: {}, tls: {mode: DISABLE}}")),
	misses("automatic mutual TLS", webRuleMadeIn(2020, "shop/d", "trafficPolicy: {proxyProtocol: {}}")),
)

var _ = cases("upstream-cluster-semicolon",
	fires("format", warning, oldMesh, meshConfig("accessLogFormat: '%UPSTREAM_CLUSTER%'")),
	fires("provider", warning, oldMesh,
		meshConfig(
			"extensionProviders: [{name: a, envoyOtelAls: {logFormat: {labels: {c: '%UPSTREAM_CLUSTER:64%'}}}}]")),
	fires("filter", warning, "EnvoyFilter shop/f", istio(snapshot.EnvoyFilters.Resource, "shop/f",
		"{configPatches: [{patch: {value: {access_log: [{json_format: {c: '%UPSTREAM_CLUSTER%'}}]}}}]}")),
	misses("raw in the overlay", meshConfig("accessLogFormat: '%UPSTREAM_CLUSTER%'")).
		overlaid("meshConfig: {accessLogFormat: '%UPSTREAM_CLUSTER_RAW%'}"),
)

var ownNamespaceOnly = istio(snapshot.Sidecars.Resource, "stock/s", "{egress: [{hosts: ['./*']}]}")

var _ = cases("source-namespace-hides-destination",
	fires("mixed", warning, shopRoutes, ownNamespaceOnly,
		routingBy("{match: [{sourceNamespace: a}, {port: 80}], route: [{destination: {host: b}}]}")),
	misses("all imported", istio(snapshot.Sidecars.Resource, "stock/s", "{egress: [{hosts: ['*/*']}]}"),
		routingBy("{match: [{sourceNamespace: a}, {port: 80}], route: [{destination: {host: b}}]}")),
	misses("all scoped", ownNamespaceOnly,
		routingBy("{match: [{sourceNamespace: a}, {sourceNamespace: b}], route: [{destination: {host: b}}]}")),
)

var _ = cases("same-age-order",
	fires("routes", warning, "VirtualService shop/v, VirtualService shop/v-2",
		routesMadeIn(2020, "shop/v", "{name: a}"), routesMadeIn(2020, "shop/v-2", "{name: b}")),
	misses("other ages", routesMadeIn(2020, "shop/v", "{name: a}"), routesMadeIn(2021, "shop/v-2", "{name: b}")),
	misses("other names", routesMadeIn(2020, "shop/v", "{name: a}"), routesMadeIn(2020, "shop/v2", "{name: b}")),
	fires("policies", warning, "DestinationRule shop/d, DestinationRule shop/d-tls",
		webRuleMadeIn(2020, "shop/d", "trafficPolicy: {}"),
		webRuleMadeIn(2020, "shop/d-tls", "trafficPolicy: {tls: {mode: SIMPLE}}")),
	misses("one policy", webRuleMadeIn(2020, "shop/d", ""),
		webRuleMadeIn(2020, "shop/d-tls", "trafficPolicy: {tls: {mode: SIMPLE}}")),
)

func askingProvider(name, annotations string) func(builder) {
	return manifests("{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, " +
		"metadata: {namespace: shop, name: p, annotations: {" + annotations + "}}, " +
		"spec: {action: CUSTOM, provider: {name: " + name + "}, rules: [{}]}}")
}

var _ = cases("ext-authz-provider-name",
	fires("dot", blocker, shopPolicy, askingProvider("opa.local", "")),
	fires("capital", blocker, shopPolicy, askingProvider("oauth2Proxy", "")),
	misses("label", askingProvider("oauth2-proxy", "")),
)

var _ = cases("custom-dry-run-denies",
	fires("dry run", blocker, shopPolicy, askingProvider("opa", "istio.io/dry-run: 'true'")),
	misses("enforced", askingProvider("opa", "istio.io/dry-run: 'false'")),
)

var fromTrustDomain = authorizing("{rules: [{from: [{source: {trustDomains: [a.test]}}]}]}")

var _ = cases("authz-trust-domain-enforced",
	fires("source", warning, shopPolicy, fromTrustDomain).across("1.30.1", "1.30.2"),
	fires("condition", warning, shopPolicy, authorizing("{rules: [{when: [{key: source.trustDomain, values: [a]}]}]}")),
	misses("enforced already", fromTrustDomain).across("1.30.2", "1.31.0"),
	misses("namespaces", authorizing("{rules: [{from: [{source: {namespaces: [a]}}]}]}")),
)
