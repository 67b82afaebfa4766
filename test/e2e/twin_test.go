//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
	"github.com/meshupgrade/kubectl-meshupgrade/test/terminal"
)

const twinOverlay = `apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: ambient
  revision: ` + oldRevision + `
  components: {ingressGateways: [{name: istio-ingressgateway, enabled: true}]}
`

// twinGateways are a waypoint, and a Gateway with TLS whose route leans on the CRD's defaults and on a header's value.
var twinGateways = webIn("ambient", "istio.io/dataplane-mode: ambient, istio.io/use-waypoint: waypoint") + waypoint +
	webIn("edge", revisionKey+": prod") + `---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: ambient},
  spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: edge},
  spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: edge, name: edge}
spec:
  gatewayClassName: istio
  listeners:
  - {name: http, port: 80, protocol: HTTP}
  - {name: https, port: 443, protocol: HTTPS, tls: {certificateRefs: [{name: edge}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: edge, name: web}
spec:
  parentRefs: [{name: edge}]
  rules: [{matches: [{headers: [{name: x-key, value: planted-secret}]}], backendRefs: [{name: web, port: 80}]}]
`

const denyOn = `{action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}], targetRefs: [{%s}]}`

// gatewayLosses hit each kind of gateway.
var gatewayLosses = []loss{
	{name: "ambient", kind: "AuthorizationPolicy", spec: fmt.Sprintf(denyOn, `group: "", kind: Service, name: web`)},
	{name: "edge", kind: "AuthorizationPolicy",
		spec: fmt.Sprintf(denyOn, "group: gateway.networking.k8s.io, kind: Gateway, name: edge")},
	{name: istioNamespace, kind: "EnvoyFilter", spec: `{workloadSelector: {labels: {istio: ingressgateway}},
  configPatches: [{applyTo: HTTP_FILTER, match: {context: GATEWAY}, patch: {operation: INSERT_FIRST, value: {
    name: shop.limit, typed_config: {
      "@type": type.googleapis.com/envoy.extensions.filters.http.local_ratelimit.v3.LocalRateLimit,
      stat_prefix: limit, token_bucket: {max_tokens: 10, fill_interval: 1s}}}}}]}`},
}

// highRisks is what a twin must have in common with a live preview.
func highRisks(report api.ProxyDiffReport) (risks []string) {
	for _, c := range report.Changes {
		if c.Risk == api.RiskHigh {
			risks = append(
				risks,
				fmt.Sprintf("%s %s; cause %v: %s; on %v", c.ID, c.Summary, c.Cause, c.Why, c.Workloads),
			)
		}
	}
	slices.Sort(risks)
	return risks
}

func twinFlags(p *lab.Programs) []string {
	return []string{
		"proxy-diff", "-A", "--to", p.VersionNew, "--istioctl", p.IstioctlNew,
		"--istiod", p.VersionOld + "=" + p.IstiodOld, "--istiod", p.VersionNew + "=" + p.IstiodNew,
	}
}

func TestTwin(t *testing.T) {
	c := newCluster(t)
	repository, saved := t.TempDir(), filepath.Join(t.TempDir(), "prod.json.gz")
	commit := func(t *testing.T, name, content string) string {
		t.Helper()
		check(t, os.WriteFile(filepath.Join(repository, name), []byte(content), 0o600))
		return filepath.Join(repository, name)
	}
	theShop, err := os.ReadFile(shop.Manifest)
	check(t, err)
	workloads, planted := string(theShop)+twinGateways, ""
	for _, l := range losses {
		workloads += l.workload()
	}
	for _, l := range slices.Concat(losses, gatewayLosses) {
		planted += l.object()
	}
	overlay := commit(t, "istio.yaml", twinOverlay)
	c.Kubectl(t, "apply", "--server-side", "-f", c.Programs.GatewayAPICRDs)
	c.Run(t, c.Programs.IstioctlOld, "install", "-y", "-f", overlay)
	c.Run(t, c.Programs.IstioctlOld, "tag", "set", "prod", "--revision", oldRevision)
	c.Kubectl(t, "apply", "-f", commit(t, "workloads.yaml", workloads))
	certificate, key, err := certutil.GenerateSelfSignedCertKey("edge.example", nil, nil)
	check(t, err)
	c.Kubectl(t, "create", "secret", "tls", "edge", "-n", "edge",
		"--cert", tempFile(t, "cert", string(certificate)), "--key", tempFile(t, "key", string(key)))
	c.awaitDeployments(t, "ambient", "web", "waypoint")
	c.awaitDeployments(t, "edge", "web", "edge-istio")
	for _, l := range losses {
		c.awaitDeployments(t, l.name, "app")
	}
	c.Kubectl(t, "wait", kubeGateways+"/waypoint", "-n", "ambient", "--for", "condition=Programmed", "--timeout", "2m")
	c.awaitValidators(t)

	twin := func(t *testing.T, args ...string) result {
		t.Helper()
		return c.run(t, slices.Concat(twinFlags(c.Programs), args)...)
	}
	fromFiles := []string{
		"--from", c.Programs.VersionOld, "--istioctl", c.Programs.IstioctlOld, "--kube-version", "1.34",
		"--snapshot", repository,
	}
	allInputs := func(t *testing.T, code int) map[string]api.ProxyDiffReport {
		t.Helper()
		reports := map[string]api.ProxyDiffReport{}
		c.writesNothing(t, func() {
			c.run(t, "snapshot", saved).succeeds()
			for input, args := range map[string][]string{
				"cluster": {"-f", overlay}, "snapshot": {"--snapshot", saved}, "manifests": fromFiles,
			} {
				run := twin(t, append(args, "-o", "json")...).exits(code)
				reports[input] = decode[api.ProxyDiffReport](run)
				equal(t, "unknown in the "+input, reports[input].Unknown, nil)
				equal(t, "a credential is shown", strings.Contains(run.stdout+run.stderr, "planted-secret"), false)
			}
		})
		return reports
	}

	step(t, "without losses, no input shows a high risk", func(t *testing.T) {
		for input, report := range allInputs(t, api.ExitOK) {
			equal(t, "high risks in the "+input, highRisks(report), nil)
			wantIn(t, "stand-ins for the "+input, strings.Join(report.Twin.StandIns, "\n"), "Secret edge/edge")
		}
	})

	var twins map[string]api.ProxyDiffReport
	step(t, "every input shows the losses before anything is installed", func(t *testing.T) {
		c.Kubectl(t, "apply", "-f", commit(t, "losses.yaml", planted))
		twins = allInputs(t, api.ExitBlocked)
		equal(t, "control planes", c.state(t).Revisions, []string{oldRevision})
		twin(t, "--snapshot", saved, "-o", "markdown").exits(api.ExitBlocked).
			says("**high**", "shop.token-check", "## Stand-ins")
	})

	t.Run("a reader's rights are enough", func(t *testing.T) {
		c.Kubectl(t, "apply", "-f", "rbac/reader.yaml")
		report := decode[api.ProxyDiffReport](
			twin(t, "-f", overlay, "--as", "reader", "--as-group", "meshupgrade-readers", "-o", "json"))
		equal(t, "high risks", highRisks(report), highRisks(twins["cluster"]))
		equal(t, "unknown", report.Unknown, nil)
	})

	t.Run("the guide offers them before the install", func(t *testing.T) {
		flags := slices.Concat([]string{"guide", "-f", overlay, "--waive", "*"}, twinFlags(c.Programs)[2:])
		c.writesNothing(t, func() {
			screen := terminal.Start(t, c.Command(t.Context(), plugin, flags...))
			choose(screen, "Plan the install", "p")
			screen.Expect("shop.token-check")
			choose(screen, "Plan the install", "q")
			screen.Exits(api.ExitOK)
		})
	})

	step(t, "they are those of live proxy-diff", func(t *testing.T) {
		c.write(t, "canary", "--to", c.Programs.VersionNew, "-f", overlay, "--waive", "*").succeeds()
		var live api.ProxyDiffReport
		lab.Eventually(t, func() error {
			live = decode[api.ProxyDiffReport](c.run(t, "proxy-diff", "-A", "-o", "json"))
			for _, l := range slices.Concat(losses, gatewayLosses) {
				if !slices.ContainsFunc(highIn(live, l.name), func(change api.ProxyChange) bool {
					return change.Cause != nil &&
						*change.Cause == api.Object{Kind: l.kind, Namespace: l.name, Name: l.name}
				}) {
					return fmt.Errorf("live proxy-diff does not show the loss in %s", l.name)
				}
			}
			return nil
		})
		for input, report := range twins {
			equal(t, "high risks in the "+input, highRisks(report), highRisks(live))
			equal(t, "patches in the "+input, report.Patches, live.Patches)
			equal(t, "workloads in the "+input, report.Compared, live.Compared)
		}
	})
}
