package files

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// planted has LEAK wherever a credential can be, and KEEP in what rules need.
const planted = `
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {token: KEEP1}
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: LEAK1
    ad.datadoghq.com/checks: LEAK2
    sidecar.istio.io/proxyImage: KEEP2
    proxy.istio.io/config: "proxyMetadata: {API_TOKEN: LEAK3, SECRET_TTL: 72h, A: KEEP3}"
    proxy.istio.io/overrides: '{"containers":[{"name":"istio-proxy","env":[{"name":"DB_PASSWORD","value":"LEAK4"}]}]}'
spec:
  initContainers: [{name: discovery, args: [LEAK5], env: [{name: A, value: LEAK6}]}]
  containers:
    - name: web
      command: [sh, -c, "LEAK7; curl localhost:15020/quitquitquit"]
      env: [{name: KEEP4, value: LEAK8}]
      livenessProbe: {exec: {command: [LEAK9]}}
      readinessProbe: {httpGet: {port: 80, path: "/ready?k=LEAK10", httpHeaders: [{name: x, value: LEAK11}]}}
      lifecycle: {preStop: {exec: {command: [LEAK12]}}}
    - name: istio-proxy
      args: [KEEP5, --token=LEAK13, --password, LEAK14]
      env:
        - {name: MODE, value: KEEP6}
        - {name: DD_API_KEY, value: LEAK15}
        - {name: HTTPS_PROXY, value: "http://me:LEAK16@KEEP7"}
        - {name: ISTIO_KUBE_APP_PROBERS, value: '{"/a":{"httpGet":{"httpHeaders":[{"name":"x","value":"LEAK17"}]}}}'}
status: {containerStatuses: [{name: web, state: {terminated: {message: LEAK18}}}]}
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: argo}
spec:
  template:
    metadata: {annotations: {ad.datadoghq.com/checks: LEAK101, sidecar.istio.io/proxyImage: KEEP101}}
    spec: {containers: [{name: web, args: [LEAK102], env: [{name: KEEP102, value: LEAK103}]}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: istio, labels: {istio.io/rev: default}}
data:
  broken: "a: [\naccessToken: LEAK19"
  values: >-
    {"pilot":{"env":{"X_SECRET":"LEAK20"}},"global":{"imagePullSecrets":["KEEP8"]},
    "podAnnotations":{"a":"LEAK21"}}
  mesh: |
    # password: LEAK22
    defaultConfig: {tracing: {lightstep: {access_token: LEAK23}}}
    extensionProviders:
      - {name: KEEP9, envoyExtAuthzHttp: {includeAdditionalHeadersInCheck: {x: LEAK24}}}
      - name: otel
        opentelemetry:
          http: {headers: [{name: x, value: LEAK25}]}
          grpc: {initialMetadata: [{name: x, value: LEAK26}]}
---
apiVersion: extensions.istio.io/v1alpha1
kind: WasmPlugin
metadata: {name: w}
spec:
  url: "https://me:LEAK27@KEEP10/a?sig=LEAK28"
  pluginConfig: {a: [LEAK29]}
  vmConfig: {env: [{name: A, value: LEAK30}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: v}
spec:
  http:
    - match: [{headers: {x: {exact: LEAK31}}, queryParams: {k: {exact: LEAK32}}}]
      headers: {request: {set: {x: LEAK33, host: KEEP11}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: h}
spec:
  rules:
    - matches: [{path: {value: /KEEP201}, headers: [{name: KEEP202, value: LEAK201}],
        queryParams: [{name: k, value: LEAK202}]}]
      filters: [{requestHeaderModifier: {set: [{name: KEEP203, value: LEAK203}], add: [{name: x, value: LEAK204}]}}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: i, annotations: {nginx.ingress.kubernetes.io/auth-snippet: LEAK205}}
spec: {rules: [{host: KEEP204}]}
---
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: p}
spec:
  rules:
    - when: [{key: "request.headers[x]", values: [LEAK34]}, {key: "request.headers[host]", values: [KEEP12]}]
---
apiVersion: security.istio.io/v1
kind: RequestAuthentication
metadata: {name: r}
spec: {jwtRules: [{issuer: KEEP13, jwks: '{"keys":[{"kty":"oct","k":"LEAK35aaaaaaaaaa"}]}'}]}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: f}
spec:
  configPatches:
    - patch:
        value:
          name: KEEP14
          request_headers_to_add: [{header: {key: x, value: LEAK36}}]
          private_key: {inline_string: LEAK37}
          inline_code: 'h:add("authorization", "LEAK38") -- KEEP15'
          configuration: {value: '{"password":"LEAK39"}'}
          source_code: {inline_string: 'local password = "two LEAK40" -- KEEP16'}
`

func written(t interface{ Fatal(...any) }, s *snapshot.Snapshot) string {
	var out strings.Builder
	must(t, Write(&out, s))
	return out.String()
}

func TestCredentialsGoAndEvidenceStays(t *testing.T) {
	s, err := read(planted)
	must(t, err)
	saved := written(t, s)
	if leaks := regexp.MustCompile(`LEAK\d+`).FindAllString(saved, -1); leaks != nil {
		t.Errorf("the snapshot holds %v", leaks)
	}
	for _, kept := range append(regexp.MustCompile(`KEEP\d+`).FindAllString(planted, -1), "quitquitquit", "72h") {
		if !regexp.MustCompile(kept + `\b`).MatchString(saved) {
			t.Errorf("the snapshot lacks %s", kept)
		}
	}
	if snapshot.Pods.In(s)[0].Spec.Containers[0].Env[0].Value != "LEAK8" {
		t.Error("Write changed its input")
	}
}

func TestStandInsKeepTypesAndDifferences(t *testing.T) {
	s, err := read(`
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: v}
spec: {http: [{match: [{headers: {x: {exact: red}}}, {headers: {x: {exact: blue}}}, {headers: {x: {exact: red}}}]}]}
---
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {name: f}
spec: {configPatches: [{patch: {value: {password: 4711}}}]}
`)
	must(t, err)
	s, err = read(written(t, s))
	must(t, err)
	var got []string
	for _, match := range snapshot.VirtualServices.In(s)[0].Spec.GetHttp()[0].GetMatch() {
		got = append(got, match.GetHeaders()["x"].GetExact())
	}
	if got[0] == "red" || got[0] == got[1] || got[0] != got[2] {
		t.Errorf("red, blue and red became %q", got)
	}
	patch := snapshot.EnvoyFilters.In(s)[0].Spec.GetConfigPatches()[0].GetPatch().GetValue().AsMap()
	if number, is := patch["password"].(float64); !is || number == 4711 {
		t.Errorf("the number became %#v", patch["password"])
	}
}

func TestACutAnywhereIsDetected(t *testing.T) {
	s, err := read(yamlA + yamlB)
	must(t, err)
	saved := strings.TrimSpace(written(t, s))
	for length := range len(saved) {
		if _, err := read(saved[:length]); err == nil {
			t.Fatalf("the first %d of %d bytes were accepted", length, len(saved))
		}
	}
}

func TestSaveKeepsWhatWasSeen(t *testing.T) {
	s := snapshot.New()
	s.Cluster, s.KubeVersion = "prod", "v1.34.1"
	s.MarkUnseen(snapshot.Pods.Resource, "forbidden")
	name := filepath.Join(t.TempDir(), "s.json.gz")
	must(t, os.WriteFile(name, nil, 0o644))
	must(t, Save(name, s))
	data, err := os.ReadFile(name)
	must(t, err)
	info, err := os.Stat(name)
	must(t, err)
	if data[0] != 0x1f || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("want gzip with mode 0600, got %q with %v", data[:2], info.Mode())
	}
	got, err := Read([]string{name}, nil)
	must(t, err)
	if got.Cluster != "prod" || got.KubeVersion != "v1.34.1" ||
		got.Unseen(snapshot.Pods.Resource) != "forbidden" || got.Unseen(snapshot.Services.Resource) != "" {
		t.Errorf("got %+v", got)
	}
	older, err := read(strings.Replace(written(t, s), `"services",`, "", 1))
	must(t, err)
	if older.Unseen(snapshot.Services.Resource) == "" {
		t.Error("a kind that the snapshot's writer did not know counts as seen")
	}
}
