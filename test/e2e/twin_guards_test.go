//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

// twinOnShop is proxy-diff on the running overlay, the shop's manifests and some more, with no cluster to be found.
func twinOnShop(t *testing.T, running, more string, args ...string) *exec.Cmd {
	t.Helper()
	p, err := lab.Prepare(t.Context(), os.Stderr)
	check(t, err)
	cmd := exec.CommandContext(t.Context(), plugin, slices.Concat(twinFlags(p), args, []string{
		"--from", p.VersionOld, "--istioctl", p.IstioctlOld, "--kube-version", "1.34", "-o", "json",
		"--snapshot", running, "--snapshot", shop.Manifest, "--snapshot", tempFile(t, "more.yaml", more),
	})...)
	cmd.Env = []string{
		"HOME=" + t.TempDir(),
		"TMPDIR=" + t.TempDir(),
		"KUBECONFIG=" + filepath.Join(t.TempDir(), "none"),
	}
	return cmd
}

func TestATwinIsNotCalmAboutWhatItCannotSee(t *testing.T) {
	t.Parallel()
	keys := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("a twin fetched %s", r.URL)
	}))
	defer keys.Close()
	object := func(kind, spec string) string {
		return loss{name: "shop", kind: kind, spec: spec, unlabelled: true}.object()
	}
	oldOnly := loss{name: "shop", kind: "DestinationRule", spec: "{host: db.bank.svc.cluster.local}"}.object()
	for _, c := range []struct {
		name, manifest string
		code           int
		says           string
	}{
		{
			name: "key sets are not fetched", code: api.ExitOK, says: "inline key set",
			manifest: object("RequestAuthentication",
				fmt.Sprintf("{jwtRules: [{issuer: %q}, {issuer: a, jwksUri: %[1]q}]}", keys.URL)),
		},
		{
			name: "a policy for a workload that the files lack", code: api.ExitNeedsPerson, says: "selects no workload",
			manifest: object("AuthorizationPolicy", "{selector: {matchLabels: {app: elsewhere}}}"),
		},
		{
			name: "an object that both sides refuse", code: api.ExitNeedsPerson, says: "both sides refuse",
			manifest: object("DestinationRule", "{host: not a host}"),
		},
		{
			name: "a pinned filter on a missing port", code: api.ExitNeedsPerson, says: "shows what it does",
			manifest: object("EnvoyFilter",
				strings.Replace(fmt.Sprintf(luaPatch, `^1\.31.*`), "listener: {", "listener: {portNumber: 1, ", 1)),
		},
		{name: "a labelled rule for a missing host", code: api.ExitNeedsPerson, says: "not see it", manifest: oldOnly},
		{
			name: "the same with a copy for the new side", code: api.ExitOK,
			manifest: oldOnly + strings.NewReplacer(oldRevision, "1-32-0", "name: shop", "name: copy").Replace(oldOnly),
		},
		{
			name: "a waypoint without the ambient profile", code: api.ExitNeedsPerson, says: "waypoint",
			manifest: waypoint,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			decode[api.ProxyDiffReport](finish(t, twinOnShop(t, shop.Overlay, c.manifest)).exits(c.code).says(c.says))
		})
	}
}

func TestWhatTheTargetAloneRefusesIsHigh(t *testing.T) {
	t.Parallel()
	running := tempFile(t, "istio.yaml", `{apiVersion: install.istio.io/v1alpha1, kind: IstioOperator,
  spec: {revision: `+oldRevision+`, values: {sidecarInjectorWebhook: {templates: {extra: "spec: {}"}}}}}`)
	web := strings.Replace(webIn("own", revisionKey+": prod"), "metadata: {labels: {app: web}}",
		"metadata: {labels: {app: web}, annotations: {inject.istio.io/templates: 'sidecar,extra'}}", 1)
	finish(t, twinOnShop(t, running, web)).succeeds()
	finish(t, twinOnShop(t, running, web, "-f", shop.Overlay)).exits(api.ExitBlocked).says("is no longer injected")
}

func TestATwinWithoutTheOldIstioctlStillFindsALoss(t *testing.T) {
	t.Parallel()
	cmd := twinOnShop(t, shop.Overlay, kubeGateway("shop", "edge", "", "")+`---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute,
  metadata: {name: web, namespace: shop, labels: {istio.io/rev: `+oldRevision+`}},
  spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: web, port: 80}]}]}}
`+losses[1].workload()+losses[1].object())
	old := slices.Index(cmd.Args, "--from") + 2
	cmd.Args = slices.Delete(cmd.Args, old, old+2)
	report := decode[api.ProxyDiffReport](finish(t, cmd).exits(api.ExitBlocked).says("the target's charts"))
	check(t, losses[1].reportedIn(report))
	wantIn(t, "high risks", fmt.Sprint(highRisks(report)), "cause HTTPRoute shop/web")
}

func TestTwinsEndWithAKilledPlugin(t *testing.T) {
	t.Parallel()
	var many strings.Builder
	for i := range 100 {
		many.WriteString(webIn(fmt.Sprint("team-", i), revisionKey+": prod"))
	}
	cmd := twinOnShop(t, shop.Overlay, many.String())
	scratch := strings.TrimPrefix(cmd.Env[1], "TMPDIR=")
	awaitTwins := func(want int) {
		lab.Eventually(t, func() error {
			lines, _ := filepath.Glob("/proc/*/cmdline")
			if twins := slices.DeleteFunc(lines, func(path string) bool {
				line, _ := os.ReadFile(path)
				return !strings.Contains(string(line), "--kubeconfig="+scratch)
			}); len(twins) != want {
				return fmt.Errorf("want %d twins, found %v", want, twins)
			}
			return nil
		})
	}
	check(t, cmd.Start())
	awaitTwins(2)
	check(t, cmd.Process.Kill())
	if err := cmd.Wait(); cmd.ProcessState.Exited() {
		t.Fatalf("the plugin ended before it was killed: %v", err)
	}
	awaitTwins(0)
}
