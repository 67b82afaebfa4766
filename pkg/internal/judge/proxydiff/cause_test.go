package proxydiff

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func insertCheck(match string) string {
	return `{configPatches: [{applyTo: HTTP_FILTER, match: {` + match +
		`}, patch: {operation: INSERT_BEFORE, value: {name: shop.check}}}]}`
}

func TestCauses(t *testing.T) {
	const old, labelled, meshConfig = meshtest.Old, "labelled istio.io/rev=1-31-0", "ConfigMap " +
		"istio-system/istio-1-32-0"
	const pinned = `proxy: {proxyVersion: '^1\.31'}`
	viaService := route("/a")
	viaService["metadata"] = from("virtual-service", "x")
	custom := typed("envoy.filters.http.rbac", "v3.RBAC", node{
		"shadow_rules": node{"policies": node{"istio-ext-authz-ns[shop]-policy[x]-rule[0]": node{}}},
	})
	tests := []struct {
		name, manifest, oldConfig, newConfig string
		before, after                        func(*proxy)
		cause, why                           string
		unsure                               bool
	}{
		{name: "labelled EnvoyFilter", manifest: object("EnvoyFilter", "shop", "x", old, insertCheck("")),
			before: http(lua("shop.check")), cause: "EnvoyFilter shop/x", why: labelled},
		{name: "proxyVersion", manifest: object("EnvoyFilter", "shop", "x", "", insertCheck(pinned)),
			before: http(lua("shop.check")), cause: "EnvoyFilter shop/x", why: "does not match 1.32.0"},
		{name: "merged field",
			manifest: object("EnvoyFilter", "shop", "x", "",
				`{configPatches: [{applyTo: CLUSTER, match: {`+pinned+
					`}, patch: {operation: MERGE, value: {connectTimeout: 1s}}}]}`),
			before: everyCluster(node{"connect_timeout": "1s"}), after: everyCluster(node{"connect_timeout": "10s"}),
			cause: "EnvoyFilter shop/x", why: "proxyVersion"},
		{name: "AuthorizationPolicy", manifest: object("AuthorizationPolicy", "shop", "x", old, "{}"),
			before: http(rbac("DENY", "x")), cause: "AuthorizationPolicy shop/x", why: labelled},
		{name: "mesh-wide PeerAuthentication", manifest: object("PeerAuthentication", "istio-system", "x", old, "{}"),
			before: mode(strict), cause: "PeerAuthentication istio-system/x", why: labelled},
		{name: "two PeerAuthentications",
			manifest: object("PeerAuthentication", "istio-system", "x", old, "{}") + "---\n" +
				object("PeerAuthentication", "shop", "z", old, "{}"),
			before: mode(strict), cause: "PeerAuthentication shop/z", why: labelled, unsure: true},
		{name: "another workload's PeerAuthentication",
			manifest: object("PeerAuthentication", "shop", "x", old, "{selector: {matchLabels: {app: cart}}}"),
			before:   mode(strict), why: "not known"},
		{name: "Sidecar", manifest: object("Sidecar", "shop", "x", old, "{}"),
			after: func(p *proxy) { p.clusters["a"], p.clusters["b"] = node{}, node{} }, cause: "Sidecar shop/x",
			why: labelled},
		{name: "DestinationRule", manifest: object("DestinationRule", "shop", "x", old, "{}"),
			before: func(p *proxy) {
				p.clusters[apiCluster] = node{"metadata": from("destination-rule", "x"), "lb_policy": "RANDOM"}
				p.clusters["outbound|80|v1|api"] = p.clusters[apiCluster]
			}, cause: "DestinationRule shop/x", why: labelled},
		{name: "VirtualService", manifest: object("VirtualService", "shop", "x", old, "{}"),
			before: routes(viaService), after: routes(route("/")), cause: "VirtualService shop/x", why: labelled},
		{name: "outbound policy", oldConfig: "outboundTrafficPolicy: {mode: REGISTRY_ONLY}", newConfig: "{}",
			before: func(p *proxy) { p.fallback = "BlackHoleCluster" }, cause: meshConfig,
			why: "lacks the outboundTrafficPolicy"},
		{name: "discoverySelectors", oldConfig: "{}",
			newConfig: "discoverySelectors: [{matchLabels: {istio.io/rev: stable}}]",
			after:     cluster(apiCluster, nil), cause: meshConfig, why: "leave out namespace payments"},
		{name: "extension provider",
			manifest:  object("AuthorizationPolicy", "shop", "x", "", "{action: CUSTOM, provider: {name: opa}}"),
			oldConfig: "extensionProviders: [{name: opa}]", newConfig: "{}",
			before: http(custom, node{"name": "envoy.filters.http.ext_authz"}),
			after:  http(rbac("DENY", "x]-deny-due-to-bad-CUSTOM-action[")), cause: meshConfig,
			why: "lacks the extension provider opa"},
	}
	ids := map[string]string{}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			report := compare(upgrade(t, tt.manifest, tt.oldConfig, tt.newConfig),
				subject("web", sidecar(tt.before), sidecar(tt.after)))
			if len(report.Changes) != 1 {
				t.Fatalf("want one row, got %q", lines(report))
			}
			c, cause := report.Changes[0], ""
			if c.Cause != nil {
				cause = c.Cause.String()
			}
			if c.Risk != api.RiskHigh || c.ReleaseWide || cause != tt.cause || !strings.Contains(c.Why, tt.why) ||
				c.Unsure != tt.unsure {
				t.Errorf("got %+v with cause %q", c, cause)
			}
			if other, taken := ids[c.ID]; taken {
				t.Errorf("has the id of %q", other)
			}
			ids[c.ID] = tt.name
		})
	}
}

func gatewayDump(t *testing.T, filters ...node) *envoy.Config {
	t.Helper()
	const prefix = "type.googleapis.com/envoy."
	config, err := envoy.ReadDump("gateway.json", fmt.Appendf(nil, `{"configs": [
	{"@type": "%[1]sadmin.v3.ClustersConfigDump"},
	{"@type": "%[1]sadmin.v3.ListenersConfigDump", "dynamic_listeners": [{"name": "0.0.0.0_8080",
  "active_state": {"listener": {
	  "@type": "%[1]sconfig.listener.v3.Listener", "name": "0.0.0.0_8080", "filter_chains": [{"filters": [{
	    "name": "envoy.filters.network.http_connection_manager",
	    "typed_config": {"@type": "%[1]sextensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
  "http_filters": %[2]s}}]}]}}}]}]}`,
		prefix, encode(filters)))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestGatewayAllowFilterRename(t *testing.T) {
	allow := func(name string) node {
		return typed(name, "extensions.filters.http.rbac.v3.RBAC", node{
			"rules": node{"policies": node{"ns[shop]-policy[x]-rule[0]": node{}}},
		})
	}
	before, after := allow("envoy.filters.http.rbac"), allow("istio.authorization.allow")
	const renamed = "low: listener 0.0.0.0_8080 renames HTTP filter envoy.filters.http.rbac to " +
		"istio.authorization.allow"
	if diff := cmp.Diff([]string{renamed},
		lines(compare(Options{}, subject("gw", gatewayDump(t, before), gatewayDump(t, after))))); diff != "" {
		t.Error(diff)
	}

	s := subject("gw", gatewayDump(t, node{"name": "shop.check"}, before), gatewayDump(t, after))
	s.Role = "router"
	anchored := object("EnvoyFilter", "shop", "x", "", insertCheck(`context: GATEWAY, listener: {filterChain: {filter: {
    name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.rbac}}}}`))
	report := compare(upgrade(t, anchored, "", ""), s)
	if diff := cmp.Diff([]string{"high: listener 0.0.0.0_8080 loses HTTP filter shop.check", renamed},
		lines(report)); diff != "" {
		t.Fatal(diff)
	}
	if c := report.Changes[0]; c.Cause == nil || c.Cause.Name != "x" || !strings.Contains(c.Why, "anchor") {
		t.Errorf("got %+v", c)
	}
	if p := report.Patches; len(p) != 1 || p[0].Old != api.AppliesYes || p[0].New != api.AppliesNo {
		t.Errorf("got patches %+v", p)
	}
}

// istiod takes a cluster's identities from its endpoints, and remembers them until it restarts.
func TestAServiceWithoutPodsLosesNoIdentity(t *testing.T) {
	const service = "{apiVersion: v1, kind: Service, metadata: {namespace: payments, name: api}, " +
		"spec: {selector: {app: parked}}}\n"
	const pod = "---\n{apiVersion: v1, kind: Pod, metadata: {namespace: payments, name: p, labels: {app: parked}}}"
	verifying := func(names ...node) func(*proxy) {
		return func(p *proxy) {
			p.clusters[apiCluster] = node{"transport_socket": node{"name": "tls", "match_subject_alt_names": names}}
		}
	}
	before, after := sidecar(verifying(node{"exact": "spiffe://cluster.local/ns/payments/sa/api"})),
		sidecar(verifying())
	for manifest, want := range map[string]api.Risk{service: api.RiskLow, service + pod: api.RiskHigh} {
		report := compare(upgrade(t, manifest, "", ""), subject("web", before, after))
		if len(report.Changes) != 1 || report.Changes[0].Risk != want {
			t.Errorf("want %s, got %q", want, lines(report))
		}
	}
}
