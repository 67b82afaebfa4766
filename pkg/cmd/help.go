package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
)

// flagGroups are in the order shown. A flag that none names is among the first, the everyday ones.
var flagGroups = []struct{ title, names string }{
	{"Flags", ""},
	{"What moves", "namespaces tags waves step strategy exclude-namespaces exclude-selector evict node-agents " +
		"max-concurrent timeout"},
	{"Gates", "soak on-failure gate-command skip-gates max-error-increase min-requests require-traffic " +
		"prometheus prometheus-config prometheus-matcher prometheus-query use-tokens"},
	{"Versions and programs", "from from-revision revision set catalog charts istioctl istioctl-mirror " +
		"download-istioctl skip-istioctl istiod download-istiod"},
	{"On every command", "config output color istio-namespace"},
}

// unlisted hides flags that do nothing on a command. It takes them so that a runbook can pass one set to all.
func unlisted(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}

func (a *cli) help(cmd *cobra.Command, _ []string) {
	width := a.printer.Width()
	blocks := []string{a.printer.Wrapped(cmp.Or(cmd.Long, cmd.Short)), "Usage:\n  " + cmd.UseLine()}
	if cmd.HasAvailableSubCommands() {
		blocks[1] = "Commands:"
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				blocks[1] += "\n" + a.printer.Hanging(fmt.Sprintf("  %-12s", sub.Name()), sub.Short)
			}
		}
	}
	if cmd.HasExample() {
		blocks = append(blocks, "Examples:\n"+cmd.Example)
	}
	kubectls := pflag.NewFlagSet("", pflag.ContinueOnError)
	genericclioptions.NewConfigFlags(false).AddFlags(kubectls)
	cmd.InheritedFlags() // This merges them into Flags.
	for group, each := range flagGroups {
		listed := pflag.NewFlagSet("", pflag.ContinueOnError)
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if groupOf(flag.Name) == group && flag.Name != "help" && kubectls.Lookup(flag.Name) == nil {
				listed.AddFlag(flag)
			}
		})
		if listed.HasAvailableFlags() {
			blocks = append(blocks, each.title+":\n"+strings.TrimRight(listed.FlagUsagesWrapped(width), "\n"))
		}
	}
	blocks = append(
		blocks,
		a.printer.Wrapped("kubectl's flags work too, such as --context and --as; see: kubectl options"),
	)
	cmd.Print(strings.Join(blocks, "\n\n") + "\n")
}

func groupOf(flag string) int {
	for i, group := range flagGroups {
		if slices.Contains(strings.Fields(group.names), flag) {
			return i
		}
	}
	return 0
}
