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
	"regexp"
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
		fmt.Printf("\n# %s\n", act.title)
		for _, command := range act.commands {
			line := typed.Replace(strings.Join(command, " "))
			fmt.Printf("$ %s\n", line)
			var stdout, stderr strings.Builder
			cmd := cluster.Command(ctx, command[0], command[1:]...)
			cmd.Stdout, cmd.Stderr = &stdout, &stderr
			if err := cmd.Run(); err != nil {
				fmt.Fprintln(os.Stderr, stderr.String()+stdout.String())
				return fmt.Errorf("%s: %w", line, err)
			}
			fmt.Print(act.shown(stdout.String()))
		}
	}
	fmt.Printf("\n# The shop runs on Istio %s. Stopping the lab\n", cluster.Programs.VersionNew)
	return nil
}

type act struct {
	title string
	// shown picks from the standard output of a command that succeeds. One that fails shows all, and its progress.
	shown    func(string) string
	commands [][]string
}

func nothing(string) string { return "" }

func whole(output string) string { return output }

var stageTitle = regexp.MustCompile(`^\d+\. `)

// outline keeps a run's first paragraph, the titles of its stages and how it ended, and says how much it left out.
func outline(output string) string {
	paragraphs := strings.Split(strings.TrimSpace(output), "\n\n")
	last := len(paragraphs) - 1
	if last < 2 {
		return output
	}
	kept, leftOut := []string{paragraphs[0]}, 0
	for line := range strings.SplitSeq(strings.Join(paragraphs[1:last], "\n"), "\n") {
		if stageTitle.MatchString(line) {
			kept = append(kept, line)
		} else if line != "" {
			leftOut++
		}
	}
	return fmt.Sprintf("%s\n[the demo leaves out %d lines of steps and notes]\n%s\n",
		strings.Join(kept, "\n"), leftOut, strings.TrimSpace(paragraphs[last]))
}

func script(plugin string, p *lab.Programs) []act {
	write := func(args ...string) []string {
		return append(append([]string{plugin}, args...), "--istioctl", p.IstioctlNew, "--soak", "2s", "--yes")
	}
	return []act{
		{"Install Istio " + p.VersionOld + " and the shop", nothing, shop.Install(p)},
		{"Ask what the upgrade would break", whole, [][]string{
			{plugin, "precheck", "--to", p.VersionNew, "-f", shop.Overlay, "--istioctl", p.IstioctlNew},
		}},
		{"See what it would send to each proxy, with nothing installed yet", whole, [][]string{{
			plugin, "proxy-diff", "-A", "--to", p.VersionNew, "-f", shop.Overlay, "--istioctl", p.IstioctlNew,
			"--istiod", p.VersionOld + "=" + p.IstiodOld, "--istiod", p.VersionNew + "=" + p.IstiodNew,
		}}},
		{"Install the new control plane and move one namespace to it", outline, [][]string{
			write("canary", "--to", p.VersionNew, "-f", shop.Overlay, "--namespaces", shop.ByTag),
		}},
		{"Move everything else", outline, [][]string{write("promote")}},
		{"Remove the old control plane", outline, [][]string{write("finalize")}},
		{"See the result", whole, [][]string{{plugin, "status"}}},
	}
}
