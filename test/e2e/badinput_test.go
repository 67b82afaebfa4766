package e2e

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

func TestBadInput(t *testing.T) {
	c := newCluster(t)
	version := c.Programs.VersionNew
	canary := func(args ...string) []string {
		return slices.Concat([]string{"canary", "--to", version, "-f", shop.Overlay,
			"--istioctl", c.Programs.IstioctlNew, "--yes"}, args)
	}
	bare := func(command string, args ...string) []string {
		return slices.Concat([]string{command, "--istioctl", c.Programs.IstioctlNew, "--yes"}, args)
	}
	// refuses wants an error that has each of the texts, which name the cause and the fix.
	refuses := func(name string, args []string, texts ...string) {
		t.Run(name, func(t *testing.T) {
			c.writesNothing(t, func() {
				r := c.run(t, args...).exits(api.ExitError).says(texts...)
				equal(t, "stdout", r.stdout, "")
			})
		})
	}

	refuses("status without Istio", []string{"status"}, "Istio", "--context")
	refuses("canary without Istio", canary(), "Istio", "--context")

	c.installShop(t)
	missing := filepath.Join(t.TempDir(), "missing")
	refuses("malformed version", canary("--to", "one.32"), "one.32", "1.32.0")
	refuses("downgrade", canary("--to", "1.30.0"), "1.30.0", c.Programs.VersionOld)
	refuses("missing overlay", canary("-f", missing), missing)
	refuses("overlay that is not YAML", canary("-f", tempFile(t, "broken.yaml", "spec: [")), "broken.yaml")
	refuses("overlay of another kind", canary("-f", tempFile(t, "pod.yaml", "apiVersion: v1\nkind: Pod\n")), "pod.yaml",
		"IstioOperator")
	refuses("overlay with an unknown field", canary("-f", tempFile(t, "typo.yaml",
		"apiVersion: install.istio.io/v1alpha1\nkind: IstioOperator\nspec:\n  meshConfg: {}\n")), "meshConfg")
	refuses("missing istioctl", canary("--istioctl", missing), missing, "--istioctl")
	refuses("istioctl of the old version", canary("--istioctl", c.Programs.IstioctlOld), c.Programs.VersionOld,
		version, "--istioctl")
	refuses("another program as istioctl", canary("--istioctl", c.Programs.Helm), "--istioctl")
	refuses("unknown namespace", canary("--namespaces", "shop,shopp"), "shopp")
	refuses("no terminal and no --yes", canary("--yes=false"), "--yes")
	refuses("canary with -n", canary("-n", shop.ByTag), "--namespaces")
	for _, command := range []string{"promote", "rollback", "finalize"} {
		refuses(command+" with -n", bare(command, "-n", shop.ByTag), "not take -n", "--istio-namespace")
	}
	refuses("promote before canary", bare("promote"), "no upgrade", "canary")
	refuses("finalize before canary", bare("finalize"), "no upgrade", "canary")
	refuses("rollback before canary", bare("rollback"), "no upgrade", "--context")

	c.Kubectl(t, "patch", "configmap", "istio-"+oldRevision, "-n", istioNamespace, "--type", "json",
		"-p", `[{"op": "remove", "path": "/data/mesh"}]`)
	refuses("no overlay, and settings that cannot be recovered", bare("canary", "--to", version), "overlay", "-f FILE")

	t.Run("no cluster", func(t *testing.T) {
		kubeconfig := tempFile(t, "kubeconfig", c.Kubectl(t, "config", "view", "--raw"))
		c.Stop()
		c.run(t, "status", "--kubeconfig", kubeconfig).exits(api.ExitError).says("cannot reach", "--context")
		c.run(t, canary("--kubeconfig", kubeconfig)...).exits(api.ExitError).says("cannot reach", "--context")
	})
}
