package patch

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func sidecar(t *testing.T) Proxy {
	t.Helper()
	resource := func(kind envoy.Type, name, content string) *envoy.Resource {
		encoded, err := yaml.YAMLToJSON([]byte(content))
		if err != nil {
			t.Fatal(err)
		}
		return &envoy.Resource{Type: kind, Name: name, JSON: encoded}
	}
	return Proxy{
		Namespace: "shop", RootNamespace: "istio-system", Revision: "new", Role: "sidecar",
		Labels: map[string]string{"app": "web"}, Metadata: map[string]string{"ISTIO_VERSION": "1.32.0"},
		Config: envoy.NewConfig([]*envoy.Resource{
			resource(envoy.Listener, "virtualInbound", `
address: {socket_address: {port_value: 15006}}
listener_filters: [{name: tls_inspector}]
filter_chains:
- filter_chain_match: {destination_port: 8080, transport_protocol: tls}
  filters:
  - name: envoy.filters.network.http_connection_manager
    typed_config:
      http_filters: [{name: shop.check}, {name: router}]
      route_config: {name: "inbound|8080||", virtual_hosts: [{name: in, routes: [{name: default}]}]}`),
			resource(envoy.Route, "80",
				`{name: "80", virtual_hosts: [{name: "api:80", domains: [api], routes: [{name: extra}, `+
					`{name: default}]}]}`),
			resource(envoy.Cluster, "outbound|80||api.shop.svc.cluster.local", `{}`),
			resource(envoy.Extension, "shop.wasm", `{}`),
		}),
	}
}

func filter(t *testing.T, text string) *snapshot.EnvoyFilter {
	t.Helper()
	f := &snapshot.EnvoyFilter{}
	if err := yaml.Unmarshal([]byte(text), f); err != nil {
		t.Fatal(err)
	}
	return f
}

func TestCheck(t *testing.T) {
	const yes, no, open = api.AppliesYes, api.AppliesNo, api.AppliesUndetermined
	before := func(anchor string) string {
		return "listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager, " +
			"subFilter: {name: " + anchor + "}}}}"
	}
	for _, c := range []struct {
		applyTo, operation, value, match string
		want                             api.Applies
		why                              string
	}{
		{"HTTP_FILTER", "INSERT_BEFORE", "shop.check", before("router"), yes, ""},
		{"HTTP_FILTER", "INSERT_BEFORE", "shop.other", before("envoy.filters.http.rbac"), no,
			"its anchor, the HTTP filter envoy.filters.http.rbac"},
		{"HTTP_FILTER", "INSERT_BEFORE", "shop.check", before("gone"), open, "may come from elsewhere"},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", before("gone"), yes, ""},
		{"HTTP_FILTER", "INSERT_BEFORE", "shop.other", before("router"), no, "dropped the value"},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", `proxy: {proxyVersion: '^1\.31.*'}`, no, "does not match 1.32.0"},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", `proxy: {proxyVersion: '1\.3'}`, yes, ""},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", `proxy: {proxyVersion: '('}`, yes, ""},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", `proxy: {metadata: {K: v}}`, no, "metadata K"},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", "context: GATEWAY", no, "context GATEWAY"},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", "context: SIDECAR_OUTBOUND", no, "no HTTP filter chain"},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", "listener: {portNumber: 8080}", yes, ""},
		{"HTTP_FILTER", "INSERT_FIRST", "shop.check", "listener: {portNumber: 9090}", no, "no HTTP filter chain"},
		{"HTTP_FILTER", "REMOVE", "", before("cors"), open, "removal"},
		{"HTTP_FILTER", "REMOVE", "", before("router"), no, "still there"},
		{"HTTP_FILTER", "REPLACE", "shop.check", "", no, "names no HTTP filter"},
		{"HTTP_FILTER", "REPLACE", "shop.check", before("cors"), yes, ""},
		{"NETWORK_FILTER", "MERGE", "",
			"listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager}}}", yes, ""},
		{"NETWORK_FILTER", "MERGE", "", "listener: {filterChain: {filter: {name: envoy.http_connection_manager}}}", no,
			"its anchor"},
		{"FILTER_CHAIN", "MERGE", "", "listener: {filterChain: {transportProtocol: raw_buffer}}", no,
			"no filter chain"},
		{"LISTENER", "MERGE", "", "listener: {portNumber: 8080}", no, "no listener"},
		{"LISTENER_FILTER", "MERGE", "", "listener: {listenerFilter: tls_inspector}", yes, ""},
		{"CLUSTER", "MERGE", "", "cluster: {service: api.shop.svc.cluster.local, portNumber: 80}", yes, ""},
		{"CLUSTER", "MERGE", "", "cluster: {subset: v2}", no, "no cluster"},
		{"HTTP_ROUTE", "INSERT_BEFORE", "extra",
			"routeConfiguration: {portNumber: 80, vhost: {domainName: api, route: {name: default}}}", yes, ""},
		{"VIRTUAL_HOST", "MERGE", "", "context: SIDECAR_INBOUND, routeConfiguration: {portNumber: 8080}", yes, ""},
		{"ROUTE_CONFIGURATION", "MERGE", "", "context: SIDECAR_OUTBOUND, routeConfiguration: {portNumber: 8080}", no,
			"no route configuration"},
		{"EXTENSION_CONFIG", "ADD", "shop.wasm", "", yes, ""},
		{"EXTENSION_CONFIG", "ADD", "shop.unused", "", no, "nothing asks for it"},
		{"BOOTSTRAP", "MERGE", "", "", open, "bootstrap"},
	} {
		text := "spec: {configPatches: [{applyTo: " + c.applyTo + ", match: {" + c.match + "}, patch: {operation: " +
			c.operation + ", value: {name: '" + c.value + "'}}}]}"
		if got := Check(filter(t, text), sidecar(t))[0]; got.Applies != c.want || !strings.Contains(got.Why, c.why) {
			t.Errorf("%s\ngives %+v, want %s with %q", text, got, c.want, c.why)
		}
	}
}

func TestAnotherRevisionsFilterIsNotRead(t *testing.T) {
	f := filter(t,
		"{metadata: {labels: {istio.io/rev: old}}, spec: {configPatches: [{applyTo: CLUSTER, "+
			"patch: {operation: MERGE}}]}}")
	if got := Check(f, sidecar(t))[0]; got.Applies != api.AppliesNo || !strings.Contains(got.Why, "istio.io/rev=old") {
		t.Errorf("got %+v", got)
	}
}

func TestConcerns(t *testing.T) {
	for text, want := range map[string]bool{
		"{metadata: {namespace: shop}}":  true,
		"{metadata: {namespace: stock}}": false,
		"{metadata: {namespace: istio-system}, spec: {workloadSelector: {labels: {app: web}}}}": true,
		"{metadata: {namespace: shop}, spec: {workloadSelector: {labels: {app: api}}}}":         false,
		"{metadata: {namespace: shop}, spec: {targetRefs: [{kind: Gateway, name: edge}]}}":      false,
	} {
		if got := Concerns(filter(t, text), sidecar(t)); got != want {
			t.Errorf("%s: got %t", text, got)
		}
	}
}
