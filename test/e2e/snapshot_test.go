package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// hazards has "planted-secret" wherever a credential could be. Its workloads have no pods, so that nothing
// changes between reads.
const hazards = `
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: lost, labels: {istio.io/rev: gone}}}
- {apiVersion: v1, kind: Namespace, metadata: {name: both, labels: {istio.io/rev: prod, istio-injection: enabled}}}
- {apiVersion: v1, kind: Secret, metadata: {name: db, namespace: shop}, stringData: {password: planted-secret}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: odd, namespace: shop}
  spec:
    replicas: 0
    paused: true
    selector: {matchLabels: {app: odd}}
    template:
      metadata:
        labels: {app: odd, app.kubernetes.io/name: other, istio.io/rev: 1-31-0}
        annotations:
          sidecar.istio.io/proxyImage: docker.io/istio/proxyv2:1.31.0
          traffic.sidecar.istio.io/includeOutboundPorts: "80,http"
          proxy.istio.io/config: "{zipkinAddress: 'zipkin:9411', proxyMetadata: {API_TOKEN: planted-secret}}"
      spec:
        containers:
        - {name: odd, image: odd, args: [planted-secret], env: [{name: DB, value: planted-secret}],
          livenessProbe: {exec: {command: [planted-secret]}}}
- apiVersion: networking.istio.io/v1
  kind: VirtualService
  metadata: {name: pinned, namespace: shop, labels: {istio.io/rev: 1-31-0}}
  spec: {hosts: [web], http: [{route: [{destination: {host: web}}],
    headers: {request: {set: {x-key: planted-secret}}}}]}
- apiVersion: networking.istio.io/v1alpha3
  kind: EnvoyFilter
  metadata: {name: rbac, namespace: istio-system}
  spec:
    configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener: {filterChain: {filter: {name: envoy.filters.network.http_connection_manager,
          subFilter: {name: envoy.filters.http.rbac}}}}
      patch: {operation: REMOVE}
    - {applyTo: CLUSTER, match: {proxy: {proxyVersion: '^1\.31.*'}},
      patch: {operation: MERGE, value: {connect_timeout: 1s}}}
- apiVersion: security.istio.io/v1
  kind: AuthorizationPolicy
  metadata: {name: case, namespace: shop}
  spec:
    action: DENY
    rules:
    - to: [{operation: {methods: [delete]}}]
      when: [{key: "request.headers[host]", values: [Shop.example]},
        {key: "request.headers[x-key]", values: [planted-secret]}]
- apiVersion: extensions.istio.io/v1alpha1
  kind: WasmPlugin
  metadata: {name: auth, namespace: shop}
  spec: {selector: {matchLabels: {app: odd}}, url: "oci://localhost:5000/auth:1",
    vmConfig: {env: [{name: KEY, value: planted-secret}]}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: MutatingWebhookConfiguration
  metadata: {name: istio-sidecar-injector-dead, labels: {istio.io/rev: dead}}
  webhooks:
  - name: rev.namespace.sidecar-injector.istio.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: istiod-dead, namespace: istio-system}}
    namespaceSelector: {matchLabels: {istio.io/rev: dead}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
`

func TestOfflinePrecheckAgreesWithLive(t *testing.T) {
	c := newShop(t)
	precheck := func(t *testing.T, args ...string) result {
		return c.run(t,
			append([]string{"precheck", "--to", c.Programs.VersionNew, "--skip-istioctl", "-o", "json"}, args...)...)
	}
	// Only a cluster can be asked about permissions.
	findings := func(r result, without ...string) []api.Finding {
		return slices.DeleteFunc(decode[api.PrecheckReport](r).Findings, func(f api.Finding) bool {
			return strings.Contains(f.Rule, "permission") || slices.Contains(without, f.Rule)
		})
	}
	saved := filepath.Join(t.TempDir(), "lab.json")
	var header struct{ Seen []string }
	stdout, err := c.Command(t.Context(), plugin, "snapshot").Output()
	check(t, err)
	check(t, json.Unmarshal(stdout, &header))
	var resources []string
	for _, kind := range header.Seen {
		resource, _, _ := strings.Cut(kind, "/")
		resources = append(resources, resource)
	}

	t.Run("a default install is clean", func(t *testing.T) {
		c.run(t, "snapshot", saved+".gz").succeeds()
		live := findings(precheck(t).succeeds())
		equal(t, "saved findings", findings(precheck(t, "--snapshot", saved+".gz").succeeds()), live)
		for _, f := range live {
			if f.Severity != api.SeverityNote {
				t.Errorf("false alarm: %+v", f)
			}
		}
	})

	t.Run("an identity that may not list a kind", func(t *testing.T) {
		var readable []string
		for _, resource := range resources {
			if plural, _, _ := strings.Cut(resource, "."); plural != "envoyfilters" {
				readable = append(readable, plural)
			}
		}
		c.Apply(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, `+
			`rules: [{apiGroups: ["*"], verbs: [list], resources: [`+strings.Join(readable, ", ")+`]}]}`)
		c.Kubectl(t, "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--user=reader")
		c.run(t, "snapshot", saved, "--as", "reader").succeeds().says("envoyfilters")
		offline := findings(precheck(t, "--snapshot", saved).exits(5).
			says("envoyfilters.networking.istio.io (you may not list them"))
		equal(t, "worst severity", offline[0].Severity, api.SeverityUnknown)
		equal(t, "saved findings", offline, findings(precheck(t, "--as", "reader").exits(5)))
	})

	c.Apply(t, hazards)
	live := findings(precheck(t).exits(3))
	for _, rule := range []string{
		"label-names-nothing", "injection-label-wins", "pinned-to-old-revision", "proxy-image-pinned",
		"mesh-field-dead", "config-pinned-to-revision", "envoyfilter-version-pinned", "webhook-dead",
		"gateway-rbac-filter-renamed", "authz-method-case",
		"authz-host-header-case", "app-label-restored", "include-outbound-ports-validated",
	} {
		if !slices.ContainsFunc(live, func(f api.Finding) bool { return f.Rule == rule }) {
			t.Errorf("the planted %s was not found", rule)
		}
	}

	t.Run("a snapshot", func(t *testing.T) {
		c.run(t, "snapshot", saved).succeeds()
		text, err := os.ReadFile(saved)
		check(t, err)
		for line := range strings.Lines(string(text)) {
			if strings.Contains(line, "planted-secret") || strings.Contains(line, "cGxhbnRlZC1zZWNyZXQ") {
				t.Errorf("a secret was saved: %s", line)
			}
		}
		equal(t, "findings", findings(precheck(t, "--snapshot", saved).exits(3)), live)
	})

	t.Run("the output of kubectl get", func(t *testing.T) {
		served := strings.Fields(c.Kubectl(t, "api-resources", "-o", "name"))
		kinds := slices.DeleteFunc(served, func(resource string) bool { return !slices.Contains(resources, resource) })
		dump, err := c.Command(t.Context(), c.Programs.Kubectl, "get", strings.Join(kinds, ","), "-A",
			"-o", "yaml").Output()
		check(t, err)
		version, err := c.Client.Discovery().ServerVersion()
		check(t, err)
		// A dump cannot show that a kind has no objects.
		equal(t, "findings", findings(precheck(t, "--snapshot", tempFile(t, "all.yaml", string(dump)),
			"--kube-version", version.GitVersion).exits(3), "not-seen"), live)
	})
}
