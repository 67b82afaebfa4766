package envoy

import (
	"strconv"
	"strings"
	"testing"
)

const tlsType = "envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext"

func luaCode(code string) string { return extension(luaType, `"inline_code":`+strconv.Quote(code)) }

func pluginConfig(text string) string {
	configuration := typed("google.protobuf.StringValue", `"value":`+strconv.Quote(text))
	return extension(wasmHTTPType, `"config":{"configuration":`+configuration+`}`)
}

func addedHeader(name, value string) string {
	return route(`"request_headers_to_add":[{"header":{"key":"` + name + `","value":"` + value + `"}}]`)
}

func headerMatch(name, value string) string {
	match := `{"headers":[{"name":"` + name + `","string_match":{"exact":"` + value + `"}}]}`
	return route(`"virtual_hosts":[{"routes":[{"match":` + match + `}]}]`)
}

func privateKey(source string) string {
	return extension(tlsType, `"common_tls_context":{"tls_certificates":[{"private_key":`+source+`}]}`)
}

func TestSecretsAreHiddenButTheirChangesShow(t *testing.T) {
	tracer := func(service string) string { return extension("envoy.config.trace.v3.OpenTelemetryConfig", service) }
	const team = `{"key":"x-honeycomb-team","value":"HIDDEN"}`
	for name, resource := range map[string]string{
		"private key":      privateKey(`{"inlineBytes":"HIDDEN"}`),
		"password":         extension("acme.F", `"dbPassword":"HIDDEN"`),
		"wasm env":         wasm(`"environment_variables":{"key_values":{"ANY":"HIDDEN"}}`),
		"authorization":    addedHeader("Authorization", "HIDDEN"),
		"subscription key": addedHeader("Ocp-Apim-Subscription-Key", "HIDDEN"),
		"any added header": addedHeader("x-tenant", "HIDDEN"),
		"Envoy's prefix":   addedHeader("x-forwarded-access-token", "HIDDEN"),
		"with a variable":  addedHeader("x-tenant", "%HOSTNAME% HIDDEN %PROTOCOL%"),
		"tracer over HTTP": tracer(`"http_service":{"request_headers_to_add":[{"header":` + team + `}]}`),
		"tracer over gRPC": tracer(`"grpc_service":{"initial_metadata":[` + team + `]}`),
		"ext_authz header": extension("acme.F", `"check":{"headers_to_add":[`+team+`]}`),
		"header match":     headerMatch("x-api-key", "HIDDEN"),
		"other key match":  headerMatch("x-auth-key", "HIDDEN"),
		"script":           luaCode(`h:add('x-token', 'HIDDEN')`),
		"two words":        luaCode(`local passphrase = "two HIDDEN"`),
		"bearer":           luaCode(`x = 'Bearer HIDDEN'`),
		"JSON secret":      pluginConfig(`{"clientSecret":"HIDDEN"}`),
		"JSON list":        pluginConfig(`{"rules":[{"credentials":["admin:HIDDEN"]}]}`),
		"JSON object":      pluginConfig(` [{"credentials":{"admin":"HIDDEN"}}]`),
		"JSON pass":        pluginConfig(`{"redis":{"pass":"HIDDEN"}}`),
		"JSON keys":        pluginConfig(`{"hmac_key":"HIDDEN","signing_key":"HIDDEN","cookie":"HIDDEN"}`),
		"JSON headers":     pluginConfig(`{"headers":[{"name":"x-team","value":"HIDDEN"}]}`),
		"JSON header map":  pluginConfig(`{"headers":{"x-team":"HIDDEN"}}`),
		"JSON in JSON":     pluginConfig(`{"inner":"{\"credentials\":{\"a\":\"HIDDEN\"}}"}`),
		"JSON web key":     pluginConfig(`{"keys":[{"kty":"oct","k":"HIDDENaaaaaaaaaa"}]}`),
		"JSON, cut off":    pluginConfig(`{"credentials":["a","HIDDEN"],"pass":"HIDDEN`),
		"YAML":             pluginConfig("redis:\n  pass: HIDDEN\n"),
		"PEM":              extension("acme.F", `"x":"-----BEGIN EC PRIVATE KEY-----\nHIDDEN"`),
		"address":          extension("acme.F", `"x":"redis://me:HIDDEN@db/?token=HIDDEN"`),
		"user only":        extension("acme.F", `"x":"https://HIDDEN@example.test"`),
	} {
		a, b := normal(t, resource), normal(t, strings.ReplaceAll(resource, "HIDDEN", "CHANGED"))
		if strings.Contains(a, "HIDDEN") || a == b {
			t.Errorf("%s: read as\n%s\nand, once changed, as\n%s", name, a, b)
		}
		if again := normal(t, resource[:strings.Index(resource, ",")+1]+a[1:]); again != a {
			t.Errorf("%s: a second reading changed\n%s\nto\n%s", name, a, again)
		}
	}
	if got := normal(t, pluginConfig(`{"password":738291}`)); strings.Contains(got, "738291") {
		t.Errorf("a number: read as %s", got)
	}
}

// The id of a change is made from its values, so hiding more than need be would void a waiver.
func TestWhatIsNoSecretKeepsItsSpelling(t *testing.T) {
	const settings = `{ "b": 1.0, "max_tokens": 4096, "token_bucket": {"name": "a"}, "secret_name": "s" }`
	const script = "local token = h:headers():get(\"authorization\")\nif token == nil then token = token:sub(8) end"
	const policy = `"rules":{"policies":{"ns[a]-policy[token]-rule[0]":{"principals":[{"metadata":` +
		`{"value":{"string_match":{"exact":"issuer"}}}}]}}}`
	for want, resource := range map[string]string{
		"/etc/key.pem":                privateKey(`{"filename":"/etc/key.pem"}`),
		"web.shop":                    addedHeader("Host", "web.shop"),
		"%DOWNSTREAM_REMOTE_ADDRESS%": addedHeader("x-real-ip", "%DOWNSTREAM_REMOTE_ADDRESS%"),
		"https":                       addedHeader("x-forwarded-proto", "https"),
		"canary":                      headerMatch("x-version", "canary"),
		"auth-token:8080":             route(`"virtual_hosts":[{"domains":["auth-token:8080"]}]`),
		"/login?next=home":            extension("acme.F", `"path_redirect":"/login?next=home"`),
		"https://idp/authorize":       extension("acme.F", `"authorization_endpoint":"https://idp/authorize"`),
		"io.istio.connect_authority":  extension("acme.F", `"object_key":"io.istio.connect_authority"`),
		"issuer":                      extension("envoy.extensions.filters.http.rbac.v3.RBAC", policy),
		settings:                      pluginConfig(settings),
		script:                        luaCode(script),
	} {
		if got := normal(t, resource); !strings.Contains(got, strconv.Quote(want)) {
			t.Errorf("%s is missing from %s", want, got)
		}
	}
}
