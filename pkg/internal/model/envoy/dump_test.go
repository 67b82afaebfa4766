package envoy

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

// envoyDump is what pod web-1 at 10.0.0.1 might serve.
var envoyDump = dumpOf(
	typed("envoy.admin.v3.BootstrapConfigDump", `"bootstrap":{"node":{
		"id":"sidecar~10.0.0.1~web-1.shop~shop.svc.cluster.local",
		"metadata":{"ISTIO_VERSION":"1.31.0","ANNOTATIONS":{"istio.io/rev":"blue"}}}}`),
	typed("envoy.admin.v3.ClustersConfigDump", `"static_clusters":[{"cluster":{"name":"agent"}}],
		"dynamic_active_clusters":[
		{"version_info":"7","cluster":{"name":"db","type":"EDS","alt_stat_name":"10.0.0.12 web-1.web.shop"}},
		{"cluster":{"name":"self","metadata":{"filter_metadata":{
			"x":{"at":"10.0.0.1:80","pod":"web-1.shop","revision":"blue"}}}}}]`),
	typed("envoy.admin.v3.ListenersConfigDump", `"dynamic_listeners":[
		{"name":"bad","error_state":{"details":"no such filter"},"warming_state":{"listener":{"name":"bad"}}},
		{"active_state":{"listener":{"name":"in","default_filter_chain":{"filters":[{"typed_config":`+
		typed("envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
			`"rds":{"route_config_name":"80"},
			"http_filters":[{"name":"wasmplugin/shop.auth","config_discovery":{}}]`)+`}]}}}}]`),
	typed("envoy.admin.v3.EcdsConfigDump",
		`"ecdsFilters":[{"ecdsFilter":`+typed(wasmHTTPType, `"config":{"name":"shop.auth"}`)+`}]`),
	typed("envoy.admin.v3.SecretsConfigDump", `"dynamic_active_secrets":[{"secret":{"name":"default"}}]`),
)

func names(resources []*Resource) (list []string) {
	for _, r := range resources {
		list = append(list, string(r.Type)+" "+r.Name)
	}
	return list
}

func same[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestReadDump(t *testing.T) {
	c := read(t, envoyDump)
	resources := []string{"cluster db", "cluster self", "extension wasmplugin/shop.auth", "listener in"}
	same(t, "resources", resources, names(c.Resources))
	identity := Identity{
		Pod: "web-1", Namespace: "shop", Version: "1.31.0", Revision: "blue", Role: "sidecar",
		IPs: []string{"10.0.0.1"},
	}
	same(t, "identity", identity, c.Identity)
	same(t, "rejected", map[string]string{"bad": "no such filter"}, c.Rejected)
	refers := map[Type][]string{Route: {"80"}, Extension: {"wasmplugin/shop.auth"}}
	same(t, "listener refers", refers, c.Get(Listener, "in").Refers)
	same(t, "cluster refers", map[Type][]string{Endpoints: {"db"}}, c.Get(Cluster, "db").Refers)
	same(t, "Of", []string{"cluster db", "cluster self"}, names(c.Of(Cluster)))
	same(t, "Without", names(c.Resources[2:]), names(c.Without(Cluster).Resources))
	same(t, "Get of what is missing", nil, c.Get(Route, "80"))

	asYAML, err := yaml.JSONToYAML([]byte(envoyDump))
	if err != nil {
		t.Fatal(err)
	}
	same(t, "YAML from Windows", c, read(t, "\uFEFF"+strings.ReplaceAll(string(asYAML), "\n", "\r\n")))
}

func TestAnonymous(t *testing.T) {
	other := strings.NewReplacer(
		"10.0.0.1~", "10.0.0.2~", "10.0.0.1:", "10.0.0.2:", "web-1.shop", "web-2.shop", "blue", "green",
	).Replace(envoyDump)
	a, b := read(t, envoyDump), read(t, other)
	same(t, "two pods", a.Anonymous().Resources, b.Anonymous().Resources)
	same(t, "other hosts", a.Get(Cluster, "db"), a.Anonymous().Get(Cluster, "db"))
	if a.Get(Cluster, "self").Hash == b.Get(Cluster, "self").Hash {
		t.Error("the originals were changed")
	}
}

func TestBadDumps(t *testing.T) {
	aliases := "a: &a [" + strings.Repeat("x,", 200) + "]\nb: [" + strings.Repeat("*a,", 200) + "]"
	for _, c := range []struct{ dump, want string }{
		{" \n", "empty"},
		{envoyDump[:300], "cut off"},
		{"{\n\"a\" 1, \"b\": 2}", "line 2"},
		{"kind: Pod", "not a config dump"},
		{`[{"name":"c"}]`, "not a config dump"},
		{"a: 'b", "not valid YAML"},
		{"# nothing", "only comments"},
		{"---", "not a config dump"},
		{"a: b\nc: d\ne: @", "line 3"},
		{"configs: []\n---\nconfigs: []", "more than one"},
		{dumpOf(), "no listeners"},
		{dumpOf(typed("envoy.config.cluster.v3.Cluster", "")), "no name"},
		{dumpOf(typed("envoy.admin.v3.ClustersConfigDump", `"dynamic_active_clusters":3`)), "not a list"},
		{`{"workloads":{},"services":{}}`, "ztunnel"},
		{dumpOf(typed("istio.workload.Address", "")), "ztunnel"},
		{strings.Repeat("[", maxDepth+1), "200 levels"},
		{"a: " + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), "200 levels"},
		{aliases, "aliases"},
		{strings.Repeat("a", maxYAMLSize+1), "16 MiB"},
		{string(make([]byte, MaxDumpSize+1)), "128 MiB"},
	} {
		_, err := ReadDump("old.json", []byte(c.dump))
		if err == nil || !strings.HasPrefix(err.Error(), "old.json: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want an error that names the file and says %q", c.dump, err, c.want)
		}
	}
}

func FuzzReadDump(f *testing.F) {
	f.Add([]byte(envoyDump))
	typedStruct := extension("udpa.type.v1.TypedStruct", `"type_url":"a","value":{"token":"b"}`)
	f.Add([]byte(dumpOf(wasm(`"code":{}`), typedStruct)))
	f.Add([]byte("configs:\n- &c {'@type': envoy.config.cluster.v3.Cluster, name: c, lbPolicy: 1}\n- *c\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := ReadDump("f", data)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f: ") {
				t.Fatalf("the error names no file: %v", err)
			}
			return
		}
		c = c.Anonymous()
		for _, r := range c.Resources {
			if !json.Valid(r.JSON) || c.Get(r.Type, r.Name) != r {
				t.Fatalf("%s %q is broken or cannot be found: %s", r.Type, r.Name, r.JSON)
			}
		}
	})
}
