// Command demo upgrades the example shop on a lab of its own, with the plugin that its argument names.
// It runs in the root of the repository; make demo starts it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: demo PLUGIN")
	}
	plugin, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	fmt.Println("# Starting a lab: a real Kubernetes control plane with simulated nodes")
	cluster, err := lab.Start(ctx, lab.Options{Progress: os.Stderr})
	if err != nil {
		return err
	}
	defer cluster.Stop()

	// Commands are shown as one would type them after sourcing .lab/env.
	typed := strings.NewReplacer(
		plugin, "kubectl meshupgrade",
		cluster.Programs.Kubectl, "kubectl",
		cluster.Programs.IstioctlOld, "$ISTIOCTL_OLD",
		cluster.Programs.IstioctlNew, "$ISTIOCTL_NEW",
		cluster.Programs.IstiodOld, "$ISTIOD_OLD",
		cluster.Programs.IstiodNew, "$ISTIOD_NEW",
	)
	for _, act := range script(plugin, cluster.Programs) {
		fmt.Printf("\n# %s", act.title)
		for _, command := range act.commands {
			line := typed.Replace(strings.Join(command, " "))
			fmt.Printf("\n$ %s\n", line) // istioctl install does not end its last line.
			cmd := cluster.Command(ctx, command[0], command[1:]...)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			if err := cmd.Run(); err != nil {
				return fmt.Errorf("%s: %w", line, err)
			}
		}
	}
	fmt.Printf("\n# The shop runs on Istio %s. Stopping the lab\n", cluster.Programs.VersionNew)
	return nil
}

type act struct {
	title    string
	commands [][]string
}

func script(plugin string, p *lab.Programs) []act {
	status := []string{plugin, "status"}
	write := func(args ...string) []string {
		return append(append([]string{plugin}, args...), "--istioctl", p.IstioctlNew, "--soak", "2s", "--yes")
	}
	return []act{
		{"Install Istio " + p.VersionOld + " and the shop", shop.Install(p)},
		{"See where the mesh stands", [][]string{status}},
		{"Ask what the upgrade would break", [][]string{
			{plugin, "precheck", "--to", p.VersionNew, "-f", shop.Overlay, "--istioctl", p.IstioctlNew},
		}},
		{"See what it would send to each proxy, with nothing installed yet", [][]string{{
			plugin, "proxy-diff", "-A", "--to", p.VersionNew, "-f", shop.Overlay, "--istioctl", p.IstioctlNew,
			"--istiod", p.VersionOld + "=" + p.IstiodOld, "--istiod", p.VersionNew + "=" + p.IstiodNew,
		}}},
		{"Install the new control plane and move one namespace to it", [][]string{
			write("canary", "--to", p.VersionNew, "-f", shop.Overlay, "--namespaces", shop.ByTag),
		}},
		{"Move everything else", [][]string{write("promote")}},
		{"Remove the old control plane", [][]string{write("finalize")}},
		{"See the result", [][]string{status}},
	}
}
