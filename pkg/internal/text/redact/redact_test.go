package redact

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestName(t *testing.T) {
	credentials := `password DB_PASSWORD_PROD clientSecret passphrase pass redis_pass hmac_key hmacKey signing_key
		cookie
		Ocp-Apim-Subscription-Key x-auth-key x-api-key DD_API_KEY SENTRY_DSN credentials Authorization --token auth
		private_key local_jwks session_ticket_keys json_key`
	others := `key name topologyKey bypass compass author :authority credentialName secretRef token_path SECRET_TTL
		imagePullSecrets jwtPolicy token_bucket max_tokens authorization_endpoint descriptor_key object_key runtime_key
		tls_certificate_sds_secret_configs from_cookies`
	for want, names := range map[bool]string{true: credentials, false: others} {
		for name := range strings.FieldsSeq(names) {
			if Name(name) != want {
				t.Errorf("Name(%q) = %t", name, !want)
			}
		}
	}
}

// marked has each credential between « and ».
var marked = []string{
	`local password = "«two words»" -- a comment`,
	`local password = '«it\'s "one"»'`,
	`local password = [[«two words»]]`,
	`t["api_key"] = "«abc»"`,
	`h:add("x-auth-key", "«abc def»")`,
	`passphrase=«abc» next`,
	`hmac_key = «abc»`,
	`a = "password=«abc»"`,
	`--set values.pilot.env.API_TOKEN=«a,b;c» --wait`,
	`run --password «abc» --token --verbose`,
	"redis:\n  pass: «two words»\n  host: db",
	`{password: «abc», user: me}`,
	`login with password:«abc»`,
	`{"pass":"«abc»","credentials":["«a:b»", "«c»"],"hosts":["d"],"token":null}`,
	`got "{\"password\":\"«a b»\"}"`,
	`{"password":"«abc»`,
	"- name: DB_PASSWORD\n  value: «two words»\n- name: MODE\n  value: fast",
	`{"name":"DB_PASSWORD","value":"«abc»"}`,
	`Authorization: Bearer «abcdefgh»`,
	`Authorization: Token «abc»`,
	`sent «eyJhbGciOiJub25lIn0.e30.»`,
	`https://«abc»@example.test and redis://«me:p@ss»@db`,
	`https://example.test/a?v=1&sig=«abc»&access_token=«def»&page=2`,
	`{"kty":"oct","k":"«aaaaaaaaaaaaaaaa»"}`,
	"«-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY-----»\nnext",

	`local token = h:headers():get("authorization")`,
	`if token == nil then token = token:sub(8) end`,
	`auth-token:8080 token.shop.svc:80 oci://registry.test/basic-auth:v1`,
	`failed to get token: connection refused`,
	`cannot read secret: secrets "ca" is forbidden`,
	`SECRET_TTL=72h USE_TOKEN=true token_path=/a password: /etc/secrets/db`,
	`password: "{{ .Values.password }}"`,
}

func TestText(t *testing.T) {
	for _, example := range marked {
		var want strings.Builder
		for i, part := range strings.Split(strings.ReplaceAll(example, "»", "«"), "«") {
			if i%2 == 1 {
				part = "redacted"
			}
			want.WriteString(part)
		}
		text := strings.NewReplacer("«", "", "»", "").Replace(example)
		if got := Text(text); got != want.String() {
			t.Errorf("got  %s\nwant %s", got, &want)
		}
		if again := Text(want.String()); again != want.String() {
			t.Errorf("a second pass changed %s to %s", &want, again)
		}
	}
}

func FuzzReplaceTouchesOnlyWhatItMasks(f *testing.F) {
	for _, example := range marked {
		f.Add(example)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := Replace(text, func(credential string) string { return credential }); got != text {
			t.Errorf("got %q", got)
		}
	})
}

func TestTheQuickTestSparesNoTextThatHoldsACredential(t *testing.T) {
	pieces := []string{
		"api", "Key", "auth", "ority", "pass", "word", "dsn", "pwd", "name", "value", "x", "s3cr3t", "é",
		"-", "--", "_", ".", ":", ": ", "=", " ", `"`, ",", "\n", "{", "]",
	}
	random, spared := rand.New(rand.NewPCG(1, 2)), 0
	for range 20_000 {
		var built strings.Builder
		for range 2 + random.IntN(8) {
			built.WriteString(pieces[random.IntN(len(pieces))])
		}
		if text := built.String(); !mayHoldName(text) {
			spared++
			for _, s := range syntaxes {
				if len(s.credentials(text)) > 0 {
					t.Fatalf("%q is spared", text)
				}
			}
		}
	}
	if spared == 0 || mayHoldName("%REQ(:AUTHORITY)%") {
		t.Error("the quick test spares too little")
	}
}
