package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// previewExtras adds the kinds of workload that the shop lacks.
const previewExtras = `
apiVersion: v1
kind: Pod
metadata: {name: bare, namespace: payments, labels: {app: bare}}
spec:
  containers: [{name: bare, image: "shop.example/bare:1.0"}]
---
apiVersion: v1
kind: Pod
metadata: {name: plain, namespace: default}
spec:
  containers: [{name: plain, image: "shop.example/plain:1.0"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: report, namespace: payments}
spec:
  schedule: "0 0 1 1 *"
  suspend: true
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: "shop.example/report:1.0"}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge, namespace: payments}
spec:
  gatewayClassName: istio
  listeners: [{name: http, port: 80, protocol: HTTP}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}
subjects: [{kind: User, name: reader}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: journal-reader}
rules: [{apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: journal-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: journal-reader}
subjects: [{kind: User, name: reader}]
`

// idleCheckout is scaled to zero, and behind the checkout Service.
const idleCheckout = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %s, namespace: payments}
spec:
  replicas: 0
  selector:
    matchLabels: {app: checkout, version: idle}
  template:
    metadata:
      labels: {app: checkout, version: idle}
    spec:
      containers: [{name: checkout, image: "shop.example/checkout:1.0"}]
`

// oldOnlyPolicy is seen by one revision alone, so the other drops it from the selected pods.
const oldOnlyPolicy = `
apiVersion: security.istio.io/v1
kind: AuthorizationPolicy
metadata: {name: no-admin, namespace: %s, labels: {istio.io/rev: %s}}
spec:
  selector:
    matchLabels: {%s}
  action: DENY
  rules: [{to: [{operation: {ports: ["8080"], paths: [/admin]}}]}]
`

const waypointAndInjectedGateway = `
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: waypoint, namespace: default}
spec:
  gatewayClassName: istio-waypoint
  listeners: [{name: mesh, port: 15008, protocol: HBONE}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: egress, namespace: payments}
spec:
  selector:
    matchLabels: {istio: egress}
  template:
    metadata:
      labels: {istio: egress}
      annotations: {inject.istio.io/templates: gateway}
    spec:
      containers: [{name: istio-proxy, image: auto}]
`

func TestPreview(t *testing.T) {
	c := newCluster(t)
	c.Kubectl(t, "apply", "--server-side", "-f", c.Programs.GatewayAPICRDs)
	c.installShop(t)
	c.Apply(t, previewExtras)
	c.Apply(t, fmt.Sprintf(idleCheckout, "idle-a")+"---"+fmt.Sprintf(idleCheckout, "idle-b"))
	diff := func(t *testing.T, args ...string) result {
		t.Helper()
		return c.run(t, append([]string{"proxy-diff"}, args...)...)
	}
	report := func(t *testing.T, code int, args ...string) api.ProxyDiffReport {
		t.Helper()
		return decode[api.ProxyDiffReport](diff(t, append(args, "-o", "json")...).exits(code))
	}
	stockPod := func(t *testing.T) string {
		t.Helper()
		return strings.TrimSpace(c.Kubectl(t, "get", "pods", "-n", "warehouse", "-l", "app=stock", "-o", "name"))
	}

	step(t, "one revision is not enough", func(t *testing.T) {
		diff(t, "-A").exits(api.ExitError).says("no second revision")
		c.canary(t).succeeds()
		c.awaitValidators(t)
	})
	t.Run("bad input", func(t *testing.T) {
		diff(t, "plain").exits(api.ExitError).says("default/plain has no proxy")
		diff(t, "plain", "ledger-0.payments").exits(api.ExitError).says("default/plain has no proxy")
		diff(t, "deploy/none", "-n", "shop").exits(api.ExitError).says("no workload deploy/none")
		diff(t).exits(api.ExitError).says("no workload in namespace default")
		diff(t, "-A", "--revision", "none").exits(api.ExitError).says("revision none is not installed")
	})
	t.Run("no right to port-forward", func(t *testing.T) {
		diff(t, "-A", "--as", "reader").exits(api.ExitError).says("no right to port-forward", "pods/portforward")
		canary := []string{"--namespaces", "warehouse", "--dry-run", "--skip-istioctl", "--as", "reader"}
		c.canary(t, canary...).exits(api.ExitNeedsPerson).says("no right to port-forward")
		c.canary(t, append(canary, "--waive", "proxy-diff:unknown")...).succeeds()
	})
	t.Run("every kind of workload is previewed, and nothing is written", func(t *testing.T) {
		c.writesNothing(t, func() {
			// By its last push, the old istiod may miss the Service of the idle workloads.
			all := report(t, api.ExitOK, "-A", "--waive", "proxy-diff:unknown")
			equal(t, "compared", all.Compared, 12)
			equal(t, "unknown", slices.ContainsFunc(all.Unknown, func(p api.Problem) bool {
				return !strings.HasPrefix(p.Object.Name, "idle-")
			}), false)
			for _, name := range []string{"bare", "ledger-0", "cj/report", "statefulsets.apps/ledger", "gtw/edge"} {
				equal(t, name, report(t, api.ExitOK, name, "-n", "payments", "--endpoints").Compared, 1)
			}
		})
	})
	t.Run("workloads without pods show their loss, shared or not", func(t *testing.T) {
		c.Apply(t, fmt.Sprintf(oldOnlyPolicy, "payments", oldRevision, "version: idle"))
		lab.Eventually(t, func() error { return blocked(diff(t, "deploy/idle-a.payments")) })
		shared := report(t, api.ExitBlocked, "-n", "payments")
		equal(t, "exhaustive", report(t, api.ExitBlocked, "-n", "payments", "--exhaustive"), shared)
		for _, change := range shared.Changes {
			if change.Risk == api.RiskHigh {
				equal(t, change.Summary, change.Workloads, []api.Object{
					{Kind: "Deployment", Namespace: "payments", Name: "idle-a"},
					{Kind: "Deployment", Namespace: "payments", Name: "idle-b"},
				})
			}
		}
	})
	t.Run("two live pods of one workload are the same", func(t *testing.T) {
		pods := strings.Fields(c.Kubectl(t, "get", "pods", "-n", "shop", "-l", "app=web", "-o", "name"))
		equal(t, "changes", len(report(t, api.ExitOK, pods[0], pods[1], "-n", "shop", "--fail-on", "low").Changes), 0)
	})
	t.Run("the preview is what the moved proxy receives", func(t *testing.T) {
		dump := func() string {
			return tempFile(t, "dump.json", c.Run(t, c.Programs.IstioctlNew, "proxy-config", "all",
				strings.TrimPrefix(stockPod(t), "pod/")+".warehouse", "-o", "json"))
		}
		c.Apply(t, fmt.Sprintf(oldOnlyPolicy, "warehouse", oldRevision, "app: stock"))
		lab.Eventually(t, func() error { return blocked(diff(t, "deploy/stock.warehouse")) })
		preview := report(t, api.ExitBlocked, "deploy/stock.warehouse")
		c.writesNothing(t, func() {
			c.canary(t, "--namespaces", "warehouse", "--waive", "*").exits(api.ExitBlocked).says("high-risk change")
		})
		before := dump()

		move := []string{"--namespaces", "warehouse", "--waive", "*"}
		for _, change := range preview.Changes {
			move = append(move, "--waive", "proxy-diff:"+change.ID)
		}
		c.canary(t, move...).succeeds()
		equal(t, "changed fields", envoyFields(report(t, api.ExitBlocked, "--files", before, dump())),
			envoyFields(preview))
		diff(t, "deploy/stock.warehouse").succeeds().says("already on revision " + c.newRevision)
	})
	t.Run("a waypoint and an injected gateway", func(t *testing.T) {
		for _, revision := range []string{oldRevision, c.newRevision} {
			c.Kubectl(t, "set", "env", "deployment/istiod-"+revision, "-n", istioNamespace, "PILOT_ENABLE_AMBIENT=true")
			c.Kubectl(t, "rollout", "status", "deployment/istiod-"+revision, "-n", istioNamespace)
		}
		c.Apply(t, waypointAndInjectedGateway)
		c.Kubectl(t, "wait", "--for=create", "deployment/waypoint", "--timeout=1m")
		for _, name := range []string{"gateway/waypoint", "deploy/egress.payments"} {
			equal(t, name, report(t, api.ExitOK, name).Compared, 1)
		}
	})
	t.Run("without plaintext, tokens are used only if allowed", func(t *testing.T) {
		plaintext := report(t, api.ExitOK, "-n", "shop")
		istiod := "deployment/istiod-" + c.newRevision
		c.Kubectl(t, "patch", istiod, "-n", istioNamespace, "--type", "json",
			"-p", `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--grpcAddr="}]`)
		c.Kubectl(t, "rollout", "status", istiod, "-n", istioNamespace)
		diff(t, "-n", "shop").exits(api.ExitNeedsPerson).says("--use-tokens")
		equal(t, "report", report(t, api.ExitOK, "-n", "shop", "--use-tokens"), plaintext)
	})
}

func blocked(r result) error {
	if r.code != api.ExitBlocked {
		return fmt.Errorf("exit code %d: istiod does not have the policy yet", r.code)
	}
	return nil
}

// envoyFields lists the changed values of a report, without those of the pod, which a dump does not hold.
func envoyFields(report api.ProxyDiffReport) []string {
	var fields []string
	for _, change := range report.Changes {
		for _, field := range change.Fields {
			if change.Area != "pod" {
				fields = append(fields, fmt.Sprintf("%d x %+v", change.Count, field))
			}
		}
	}
	slices.Sort(fields)
	return fields
}
