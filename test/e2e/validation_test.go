package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// unvalidated has objects that Istio's validator refuses, one that only its CRDs refuse, and harmless ones. Some of
// those would not parse with "redacted" in the place of their credentials.
const unvalidated = `
apiVersion: v1
kind: List
items:
- {apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: bad-host, namespace: shop},
  spec: {hosts: ["a..b"], http: [{route: [{destination: {host: web}}],
    headers: {request: {set: {x-key: planted-secret}}}}]}}
- {apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: bad-secret, namespace: shop},
  spec: {hosts: [web], http: [{route: [{destination: {host: web}}],
    match: [{headers: {x-key: {regex: "planted-secret("}}}]}]}}
- {apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: fine, namespace: shop},
  spec: {selector: {a: b}, servers: [{hosts: [a.test], bind: "unix:///a", port: {number: 0, name: a, protocol: HTTP}}]}}
- {apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: fine, namespace: shop},
  spec: {host: web, trafficPolicy: {loadBalancer: {consistentHash: {useSourceIp: true, maglev: {tableSize: 65537}}}}}}
- {apiVersion: security.istio.io/v1, kind: RequestAuthentication, metadata: {name: fine, namespace: shop},
  spec: {targetRefs: [{group: "", kind: Service, name: web}],
    jwtRules: [{issuer: a, jwks: '{"keys":[{"kty":"oct","k":"planted-secret-0"}]}'}]}}
- {apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: fine, namespace: shop},
  spec: {configPatches: [{applyTo: HTTP_ROUTE, patch: {operation: MERGE, value: {match: {headers: [
    {name: x-key, string_match: {safe_regex: {regex: planted-secret, google_re2: {max_program_size: 9}}}}]}}}}]}}
`

const twoKeySets = `
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: two-key-sets, namespace: shop}
spec:
  jwtRules: [{issuer: a, jwksUri: "https://a.test", jwks: '{"keys":[{"kty":"oct","k":"planted-secret-0"}]}'}]
`

func TestTheTargetValidatesStoredObjects(t *testing.T) {
	c := newShop(t)
	// Without the webhook, the cluster stores what an older Istio might have let in.
	c.Kubectl(t, "delete", "validatingwebhookconfigurations", "--all")
	c.Apply(t, unvalidated)
	saved, manifests := filepath.Join(t.TempDir(), "lab.json"), filepath.Join(t.TempDir(), "mesh.yaml")
	c.run(t, "snapshot", saved).succeeds()
	check(t, os.WriteFile(manifests, []byte(unvalidated+"---"+twoKeySets), 0o600))

	istioctl, charts := "--istioctl="+c.Programs.IstioctlNew, "--charts="+c.Programs.ChartsNew
	fromFiles := []string{"--snapshot", manifests, "--from", c.Programs.VersionOld}
	for _, test := range []struct {
		name string
		args []string
		// want has a part of the reason for each refused object.
		want map[string]string
	}{
		{"live", []string{istioctl, charts}, map[string]string{"bad-host": "domain name", "bad-secret": "withheld"}},
		{"saved", []string{istioctl, "--snapshot", saved}, map[string]string{"bad-host": "domain name"}},
		{"manifests", append(fromFiles, istioctl),
			map[string]string{"bad-host": "domain name", "bad-secret": "withheld", "two-key-sets": "jwks or jwksUri"}},
		{"charts alone", append(fromFiles, charts, "--skip-istioctl"),
			map[string]string{"two-key-sets": "jwks or jwksUri"}},
		{"neither", append(fromFiles, "--skip-istioctl"), nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := c.run(t,
				slices.Concat([]string{"precheck", "--to", c.Programs.VersionNew, "-o", "json"}, test.args)...)
			got := map[string]string{}
			for _, f := range decode[api.PrecheckReport](r).Findings {
				if strings.Contains(f.Summary+f.Fix, "planted-secret") || f.Severity == api.SeverityUnknown {
					t.Errorf("%+v", f)
				}
				for _, object := range f.Objects {
					if f.Rule == "target-refuses" {
						got[object.Name] = f.Summary
					}
				}
			}
			for name, reason := range test.want {
				if !strings.Contains(got[name], reason) {
					t.Errorf("%s: got %q, want %q", name, got[name], reason)
				}
			}
			if len(got) != len(test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
