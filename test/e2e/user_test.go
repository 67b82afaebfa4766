package e2e

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
	"github.com/meshupgrade/kubectl-meshupgrade/test/terminal"
)

const labName = "meshupgrade-lab"

var record = flag.Bool("record", false, "rewrite the README's picture of the guide")

var (
	asReader   = []string{"--as", "reader", "--as-group", "meshupgrade-readers"}
	asUpgrader = []string{"--as", "upgrader", "--as-group", "meshupgrade-upgraders"}
)

func with(identity []string, args ...string) []string { return slices.Concat(args, identity) }

// TestNewUser installs the plugin with krew, and then uses it only through kubectl, as the docs describe.
func TestNewUser(t *testing.T) {
	tools := lab.ReleasePrograms(t)
	m := newMachine(t, tools, newShop(t))
	m.Kubectl(t, "apply", "-f", "rbac")
	before, version := m.state(t), m.Programs.VersionNew

	step(t, "krew installs the release archive", m.installWithKrew)
	t.Run("kubectl completes names from the cluster", m.completesThroughKubectl)

	t.Run("the reader passes precheck with istioctl's pass", func(t *testing.T) {
		finish(t, m.kubectl(t, with(asReader, "precheck", "--to", version, "--istioctl", m.Programs.IstioctlNew)...)).
			succeeds().says("permissions-missing")
	})
	step(t, "the guide downloads istioctl, moves a namespace and rolls back", func(t *testing.T) {
		finish(t, m.kubectl(t, "guide")).exits(api.ExitError).says("at a terminal")
		guide := m.kubectl(t, "guide", "--soak", "2s")
		guide.Env = append(guide.Env, "MESHUPGRADE_ISTIOCTL_MIRROR="+m.istioctlMirror(t))
		screen := terminal.Start(t, guide)
		screen.Answer("Istio version to install on "+labName, version)
		screen.Answer("Overlay file to install on "+labName, "")
		choose(screen, "Plan the install", "c")
		screen.Answer("to upgrade "+labName+"? [y/N]", "y")
		choose(screen, "Install it", "d")
		equal(t, "the mesh before the operator agrees", m.state(t).setup, before.setup)
		choose(screen, "Install it", "c")
		choose(screen, "Go on to moving workloads", "c")
		screen.Answer("Namespace to move first on "+labName, shop.ByTag)
		choose(screen, "Move "+shop.ByTag, "c")
		screen.Expect("PODS MOVED")
		choose(screen, "Move this wave", "r")
		equal(t, "proxies of the canary", m.state(t).proxies()[shop.ByTag], map[string]int{m.newRevision: 3})
		choose(screen, "Roll back", "c")
		screen.Exits(api.ExitOK)

		equal(t, "coloured", screen.Colored(), true)
		screen.WantWordsWhole()
		equal(t, "setup", m.state(t).setup, before.setup)
		m.wantShopOn(t, oldRevision)
		if *record {
			check(t, os.WriteFile("docs/guide.svg", screen.Picture("Step 4 of", "Step 5 of"), 0o644))
		}
	})

	step(t, "the reader sees everything, and can change nothing", func(t *testing.T) {
		finish(t, m.kubectl(t, "canary", "--to", version, "-f", shop.Overlay, "--yes")).succeeds()
		seen := finish(t, m.kubectl(t, with(asReader, "status", "-o", "json")...)).succeeds()
		equal(t, "unseen", decode[api.StatusReport](seen).Unseen, nil)
		finish(t, m.kubectl(t, with(asReader, "precheck")...)).succeeds().says("permissions-missing")
		compared := finish(t, m.kubectl(t, with(asReader, "proxy-diff", "-A", "-o", "json")...)).succeeds()
		diff := decode[api.ProxyDiffReport](compared)
		equal(t, "workloads compared", diff.Compared, 7)
		m.writesNothing(t, func() {
			if r := finish(t, m.kubectl(t, with(asReader, "promote", "--yes")...)); r.code == api.ExitOK {
				t.Error("the reader promoted")
			}
		})
	})
	t.Run("k9s's shortcuts", m.runsK9sShortcuts)

	step(t, "the upgrader runs the runbook, and rolls back", func(t *testing.T) {
		reports := t.TempDir()
		script := m.command(t, "examples/runbook/upgrade.sh",
			with(asUpgrader, version, shop.Overlay, shop.ByTag, "--soak", "0s", "--waves", "100%")...)
		script.Env = append(script.Env, "REPORTS="+reports)
		finish(t, script).succeeds()
		equal(t, "proxies", m.state(t).proxies(), shopProxies(m.newRevision))
		equal(t, "phase",
			decode[api.RunReport](finish(t, m.command(t, "cat", filepath.Join(reports, "promote.json")))).Phase,
			api.PhasePromoted)
		finish(t, m.command(t, "cat", filepath.Join(reports, "record.md"))).says("| upgrader |", "promote")

		finish(t, m.kubectl(t, with(asUpgrader, "rollback", "--keep-revision", "--yes", "--soak", "0s")...)).succeeds()
		equal(t, "proxies", m.state(t).proxies(), shopProxies(oldRevision))
	})

	step(t, "the guide picks up the upgrade, and finalizes it", func(t *testing.T) {
		watch := m.kubectl(t, "status", "--watch")
		watch.Env = append(watch.Env, "NO_COLOR=1")
		watcher := terminal.Start(t, watch)
		screen := terminal.Start(t, m.kubectl(t, with(asUpgrader, "guide", "--soak", "0s", "--waves", "100%")...))
		screen.Expect("upgrader last ran")
		choose(screen, "Go on to moving workloads", "c")
		screen.Answer("Namespace to move first on "+labName, shop.ByInjection)
		choose(screen, "Move ", "c")
		for screen.Expect("Move this wave on", "Remove "+oldRevision+" on", "Try again on") == "Move this wave on" {
			choose(screen, "Move this wave", "c")
		}
		choose(screen, "Remove "+oldRevision, "c")
		screen.Answer("or q to quit:", "yes")
		screen.Expect("or q to quit:")
		equal(t, "control planes before the name is typed", m.state(t).Revisions, []string{oldRevision, m.newRevision})
		screen.Answer("or q to quit:", oldRevision)
		screen.Exits(api.ExitOK)
		screen.WantWordsWhole()
		m.wantShopOn(t, m.newRevision)

		watcher.Expect("finalized")
		watcher.Type("\x03")
		watcher.Exits(api.ExitInterrupted)
		equal(t, "coloured under NO_COLOR", watcher.Colored(), false)
		equal(t, "readings on the screen", strings.Count(watcher.Screen(), "Ctrl-C ends"), 1)
	})
}

// TestGoInstall builds the last commit from a clone, which is gone when the plugin runs.
func TestGoInstall(t *testing.T) {
	c, clone, bin := newShop(t), t.TempDir(), t.TempDir()
	c.Run(t, "git", "clone", "--quiet", ".", clone)
	install := exec.CommandContext(t.Context(), "go", "install", "./cmd/kubectl-meshupgrade")
	install.Dir, install.Env = clone, append(os.Environ(), "GOBIN="+bin)
	finish(t, install).succeeds()
	check(t, os.RemoveAll(clone))

	to, now := []string{"--to", c.Programs.VersionNew}, []string{"--yes", "--soak", "0s"}
	for _, args := range [][]string{
		slices.Concat([]string{"precheck"}, to), slices.Concat([]string{"canary"}, to, now), {"proxy-diff", "-A"},
		slices.Concat([]string{"promote", "--waves", "100%"}, now), {"finalize", "--yes"},
	} {
		cmd := c.Command(t.Context(), c.Programs.Kubectl, append([]string{"meshupgrade"}, args...)...)
		cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, "PATH="+bin, "MESHUPGRADE_ISTIOCTL="+c.Programs.IstioctlNew)
		finish(t, cmd).succeeds()
	}
	c.wantShopOn(t, c.newRevision)
	c.wantGone(t, oldRevision)
}

// choose answers the guide's menu, whose question must name the cluster.
func choose(screen *terminal.Session, action, key string) {
	screen.Expect(action, "Try again on")
	screen.Expect(" on " + labName + "?")
	screen.Answer("[q]uit:", key)
}
