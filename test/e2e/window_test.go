//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
	"github.com/meshupgrade/kubectl-meshupgrade/test/terminal"
)

const (
	upgradeFile = `to: %s
filename: istio.yaml
istioctl: %s
waves: [warehouse, shop, payments]
soak: 0s
gate-command: ./smoke.sh
waive: {proxy-skew: agreed with the payments team}
`
	// smokeTest takes as long as the file "pause" says. While "broken" is there, it gives pods an Event, and fails.
	smokeTest = `#!/bin/sh
sleep $(cat pause)
echo 0 > pause
test -e broken || exit 0
kubectl get pods -n shop -o go-template='{{range .items}}{"apiVersion": "v1", "kind": "Event", "reason": "Unhealthy",
  "metadata": {"name": "{{.metadata.name}}"}, "message": "password=planted-secret",
  "involvedObject": {"namespace": "shop", "uid": "{{.metadata.uid}}"}}{{end}}' | kubectl create -n shop -f -
exit 1
`
	window = "45"
)

func TestAReviewedPlanRunsInTwoWindows(t *testing.T) {
	c := newShop(t)
	dir := t.TempDir()
	overlay, err := os.ReadFile(shop.Overlay)
	check(t, err)
	for name, content := range map[string]string{
		"istio.yaml": string(overlay), "smoke.sh": smokeTest, "pause": window,
		"upgrade.yaml": fmt.Sprintf(upgradeFile, c.Programs.VersionNew, c.Programs.IstioctlNew),
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o700))
	}
	run := func(t *testing.T, args ...string) result {
		t.Helper()
		return c.run(t, append(args, "--config", filepath.Join(dir, "upgrade.yaml"))...)
	}
	var digest string
	var gates []api.GateCheck
	promote := func(t *testing.T, code int, args ...string) api.RunReport {
		t.Helper()
		report := decode[api.RunReport](
			run(t, append([]string{"promote", "--yes", "--expect-plan", digest, "-o", "json"}, args...)...).exits(code))
		gates = append(gates, report.Gates...)
		return report
	}

	step(t, "the plan is reviewed before the install", func(t *testing.T) {
		c.writesNothing(t, func() {
			report := decode[api.RunReport](run(t, "promote", "--dry-run", "-o", "json").succeeds())
			equal(t, "totals", report.Plan.Totals, api.Totals{Waves: 3, Workloads: 6, Pods: 10, Gateways: 1})
			digest = report.PlanDigest
			run(t, "promote", "--dry-run", "-o", "markdown").succeeds().
				says(digest, "3 waves, 6 workloads, 10 pods, 1 gateway", "--gate-command succeeds", "Wave 3 of 3")
			run(t, "promote", "--dry-run", "--gate-command", "./smok.sh").exits(api.ExitError).says("smok.sh")
			run(t, "promote", "--dry-run", "--exclude-selector", "team=paymnts").exits(api.ExitError).says("matches no")
		})
	})
	step(t, "the first window ends after one wave", func(t *testing.T) {
		run(t, "canary", "--yes").succeeds()
		equal(t, "twin", decode[api.ProxyDiffReport](run(t, "proxy-diff", "-A", "-o", "json").succeeds()).Twin, nil)
		wantIn(t, "next", promote(t, api.ExitOK, "--stop-after", window+"s").Next, "promote --expect-plan "+digest)
		want := shopProxies(oldRevision)
		want[shop.ByRevision] = map[string]int{c.newRevision: 3}
		equal(t, "proxies", c.state(t).proxies(), want)
	})
	step(t, "a new namespace is another plan, and a new pod is not", func(t *testing.T) {
		c.Apply(t, webIn("late", revisionKey+": prod"))
		c.writesNothing(t, func() { promote(t, api.ExitBlocked) })
		c.Kubectl(t, "delete", "deployment", "web", "-n", "late")
		c.Kubectl(t, "delete", "namespace", "late")
		c.Kubectl(t, "delete", "pods", "-n", shop.ByTag, "-l", "app=web")
		c.Kubectl(t, "rollout", "status", "deployment/web", "-n", shop.ByTag)
	})
	step(t, "a failed wave leaves its pod's story, and status its own", func(t *testing.T) {
		broken := filepath.Join(dir, "broken")
		check(t, os.WriteFile(broken, nil, 0o600))
		pod := promote(t, api.ExitGateFailed).FailingPod
		if pod.Namespace != shop.ByTag || len(pod.Log) == 0 || len(pod.Events) != 1 ||
			strings.Contains(pod.Events[0], "planted-secret") {
			t.Errorf("%s has events %q and log %q, less %q", pod, pod.Events, pod.Log, pod.Unseen)
		}
		run(t, "status").succeeds().says("Last failure: Wave 2 of 3", "rolled back", "Gate command")
		check(t, os.Remove(broken))
	})
	step(t, "the second window finishes, and the record has every gate's result", func(t *testing.T) {
		equal(t, "phase", promote(t, api.ExitOK, "--stop-after", "1h").Phase, api.PhasePromoted)
		run(t, "finalize", "--yes").succeeds()
		c.wantShopOn(t, c.newRevision)
		account := run(t, "status", "-o", "markdown").succeeds().
			says("## Never judged", "the traffic gate was inconclusive", "agreed with the payments team")
		equal(t, "gate results of five tries", len(gates), 5*4)
		for _, gate := range gates {
			account.says(fmt.Sprintf("| %s | %s | %s | ", gate.Stage, gate.Gate, gate.Result))
		}
		events := c.Kubectl(t, "get", "events", "-n", istioNamespace, "--field-selector",
			"involvedObject.name=meshupgrade-journal", "-o", "jsonpath={.items[*].reason}")
		for reason, want := range map[string]int{"PhaseChanged": 6, "WaveBegan": 5, "WavePassed": 4, "WaveFailed": 1} {
			equal(t, reason+" Events", strings.Count(events, reason), want)
		}
	})
	t.Run("status shows a broken mesh", func(t *testing.T) {
		equal(t, "findings", decode[api.StatusReport](c.run(t, "status", "-o", "json")).Findings, nil)
		c.Kubectl(t, "label", "namespace", shop.ByRevision, revisionKey+"="+oldRevision, "--overwrite")
		c.Kubectl(t, "delete", "service", "-n", istioNamespace, "-l", "app=istiod")
		c.run(t, "status").succeeds().says("label-names-nothing", "webhook-dead")
	})
}

func TestAnUpgradeBegunByHandIsTakenOver(t *testing.T) {
	c := newShop(t)
	const byHand = "canary"
	c.Run(t, c.Programs.IstioctlNew, "install", "-y", "--set", "profile=minimal", "--revision", byHand,
		"--set", "meshConfig.accessLogFile=/dev/stdout")
	c.Run(t, c.Programs.IstioctlNew, "tag", "set", "prod", "--revision", byHand, "--overwrite")
	c.Kubectl(t, "label", "namespace", shop.ByRevision, revisionKey+"="+byHand, "--overwrite")
	c.Apply(t, loss{name: shop.ByTag, kind: "AuthorizationPolicy", unlabelled: true,
		spec: "{action: DENY, rules: [{to: [{operation: {methods: [delete]}}]}]}"}.object())
	c.awaitValidators(t)
	const notUndone, warning = "moved by hand", "authz-method-case"

	c.writesNothing(t, func() {
		c.run(t, "status").succeeds().says("Revision canary", "canary --to "+c.Programs.VersionNew)
		c.run(t, "precheck").succeeds().says("revision canary is installed already")
		c.run(t, "precheck", "--to", c.Programs.VersionNew, "--skip-istioctl").succeeds().says(notUndone)
		plan := decode[api.RunReport](
			c.write(t, "canary", "--to", c.Programs.VersionNew, "--dry-run", "-o", "json").says(notUndone),
		)
		equal(t, "revision", plan.ToRevision, byHand)
	})

	screen := terminal.Start(
		t,
		c.Command(t.Context(), plugin, "guide", "--istioctl", c.Programs.IstioctlNew, "--soak", "0s"),
	)
	choose(screen, "Go on with revision canary", "c")
	warned := func(question string) {
		screen.Expect(question)
		screen.Expect("[q]uit:")
		wantIn(t, "a terminal of 24 lines", screen.Bottom(24), warning)
	}
	warned("Plan the install")
	choose(screen, "Plan the install", "c")
	choose(screen, "Go on to moving workloads", "c")
	warned("Move this wave on")
	choose(screen, "Move this wave", "q")
	screen.Exits(api.ExitOK)

	c.write(t, "promote").succeeds()
	c.write(t, "finalize").succeeds()
	c.wantShopOn(t, byHand)
}
