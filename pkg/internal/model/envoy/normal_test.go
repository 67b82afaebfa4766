package envoy

import (
	"strings"
	"testing"
)

func dumpOf(parts ...string) string { return `{"configs":[` + strings.Join(parts, ",") + `]}` }

func typed(name, fields string) string {
	return `{"@type":"` + typePrefix + name + `"` + strings.TrimSuffix(","+fields, ",") + `}`
}

func cluster(fields string) string {
	return typed("envoy.config.cluster.v3.Cluster", `"name":"c",`+fields)
}

func route(fields string) string {
	return typed("envoy.config.route.v3.RouteConfiguration", `"name":"80",`+fields)
}

func listener(fields string) string {
	return typed("envoy.config.listener.v3.Listener", `"name":"l",`+fields)
}

func extension(name, fields string) string {
	return typed("envoy.config.core.v3.TypedExtensionConfig", `"name":"e","typed_config":`+typed(name, fields))
}

func wasm(vm string) string { return extension(wasmHTTPType, `"config":{"vm_config":{`+vm+`}}`) }

const luaType = "envoy.extensions.filters.http.lua.v3.Lua"

func read(t *testing.T, dump string) *Config {
	t.Helper()
	c, err := ReadDump("dump.json", []byte(dump))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func normal(t *testing.T, resource string) string {
	t.Helper()
	return string(read(t, dumpOf(resource)).Resources[0].JSON)
}

func TestNoiseIsDropped(t *testing.T) {
	sum := strings.Repeat("ab", 32)
	source := func(version string) string {
		path := "/apis/networking.istio.io/" + version + "/namespaces/a/destination-rule/b"
		return cluster(`"metadata":{"filter_metadata":{"istio":{"config":"` + path + `"}}}`)
	}
	lua := `"type_url":"` + typePrefix + luaType + `","value":{"inlineCode":"x"}`
	for name, pair := range map[string][2]string{
		"spelling": {
			cluster(`"connectTimeout":"1.500s","lbPolicy":1`),
			cluster(`"connect_timeout":"1.5s","lb_policy":"LEAST_REQUEST"`),
		},
		"explicit defaults": {
			cluster(`"lb_policy":"ROUND_ROBIN","alt_stat_name":"","filters":[],"respect_dns_ttl":false`),
			cluster(`"metadata":null`),
		},
		"quoted number": {
			cluster(`"per_connection_buffer_limit_bytes":"7"`),
			cluster(`"per_connection_buffer_limit_bytes":7`),
		},
		"metadata path":    {source("v1alpha3"), source("v1")},
		"udpa TypedStruct": {extension("udpa.type.v1.TypedStruct", lua), extension(luaType, `"inline_code":"x"`)},
		"xds TypedStruct":  {extension("xds.type.v3.TypedStruct", lua), extension(luaType, `"inline_code":"x"`)},
		"unlinked type": {
			extension("acme.F", `"maxSize":{"inBytes":1}`), extension("acme.F", `"max_size":{"in_bytes":1}`),
		},
		"chains": {
			listener(`"filter_chains":[{"name":"a"},{"name":"b"}]`),
			listener(`"filter_chains":[{"name":"b"},{"name":"a"}]`),
		},
		"wasm source": {
			wasm(`"code":{"remote":{"http_uri":{"uri":"oci://r/m"},"sha256":"` + sum + `"}},` +
				`"environment_variables":{"key_values":{"ISTIO_META_WASM_PLUGIN_RESOURCE_VERSION":"9"}}`),
			wasm(`"code":{"local":{"filename":"/var/lib/istio/data/0f/` + sum + `.wasm"}}`),
		},
	} {
		if a, b := normal(t, pair[0]), normal(t, pair[1]); a != b {
			t.Errorf("%s: differ:\n%s\n%s", name, a, b)
		}
	}
}

func TestMeaningIsKept(t *testing.T) {
	const ab, ba = `[{"name":"a"},{"name":"b"}]`, `[{"name":"b"},{"name":"a"}]`
	for name, pair := range map[string][2]string{
		"filter order": {
			listener(`"filter_chains":[{"filters":` + ab + `}]`),
			listener(`"filter_chains":[{"filters":` + ba + `}]`),
		},
		"route order": {
			route(`"virtual_hosts":[{"routes":` + ab + `}]`),
			route(`"virtual_hosts":[{"routes":` + ba + `}]`),
		},
		"wrapped zero":  {cluster(`"per_connection_buffer_limit_bytes":0`), cluster(`"metadata":null`)},
		"empty message": {cluster(`"outlier_detection":{}`), cluster(`"metadata":null`)},
		"unknown field": {cluster(`"from_the_future":1`), cluster(`"from_the_future":2`)},
		"struct keys": {
			cluster(`"metadata":{"filter_metadata":{"x":{"aB":1}}}`),
			cluster(`"metadata":{"filter_metadata":{"x":{"a_b":1}}}`),
		},
		"unpinned wasm": {
			wasm(`"code":{"remote":{"http_uri":{"uri":"oci://r/a"}}}`),
			wasm(`"code":{"remote":{"http_uri":{"uri":"oci://r/b"}}}`),
		},
	} {
		if a := normal(t, pair[0]); a == normal(t, pair[1]) {
			t.Errorf("%s: both read as %s", name, a)
		}
	}
}
