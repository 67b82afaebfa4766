package cmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/report"
)

// flagGroups are in the order shown. A flag that none names is among the first, the everyday ones.
var flagGroups = []struct{ title, names string }{
	{"Flags", ""},
	{"What moves", "namespaces tags waves step strategy exclude-namespaces exclude-selector evict node-agents " +
		"max-concurrent timeout"},
	{"Gates", "soak on-failure gate-command skip-gates max-error-increase min-requests require-traffic " +
		"prometheus prometheus-config prometheus-matcher prometheus-query"},
	{"Previews", "use-tokens endpoints exhaustive"},
	{"Versions and programs", "from from-revision revision set catalog charts istioctl istioctl-mirror " +
		"download-istioctl skip-istioctl istiod download-istiod"},
	{"Common flags", "config output color istio-namespace"},
}

// unlisted hides flags that do nothing on a command. It takes them so that a runbook can pass one set to all.
func unlisted(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Hidden = true
	}
}

// idleFlags are the root's flags that do nothing on a command. All commands share them, so unlisted cannot hide them.
var idleFlags = map[string][]string{
	"rules":      {"istio-namespace"},
	"version":    {"istio-namespace", "color"},
	"snapshot":   {"istio-namespace", "color", "output"},
	"completion": {"istio-namespace", "color", "output", "config"},
}

// namespaceUsage is for the commands on which kubectl's -n means something.
var namespaceUsage = map[string]string{
	"status":     "Show only this namespace",
	"precheck":   "Show only this namespace's findings",
	"proxy-diff": "Namespace of the workloads",
}

// clusterless are the commands on which kubectl's flags do nothing.
var clusterless = []string{"rules", "version", "completion"}

func (a *cli) help(cmd *cobra.Command, _ []string) { cmd.Print(helpText(cmd, a.printer.Width())) }

func helpText(cmd *cobra.Command, width int) string {
	blocks := []string{
		report.Wrapped(width, cmp.Or(cmd.Long, cmd.Short)), "Usage:\n" + report.Hanging(width, "  ", cmd.UseLine()),
	}
	if cmd.HasAvailableSubCommands() {
		blocks[1] = "Commands:"
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				blocks[1] += "\n" + report.Hanging(width, fmt.Sprintf("  %-12s", sub.Name()), sub.Short)
			}
		}
	}
	if cmd.HasExample() {
		blocks = append(blocks, "Examples:\n"+report.Example(width, cmd.Example))
	}
	flags := listedFlags(cmd)
	for group, each := range flagGroups {
		listed := pflag.NewFlagSet("", pflag.ContinueOnError)
		for _, flag := range flags {
			if groupOf(cmd, flag.Name) == group {
				listed.AddFlag(flag)
			}
		}
		if listed.HasFlags() {
			blocks = append(blocks, each.title+":\n"+strings.TrimRight(listed.FlagUsagesWrapped(width), "\n"))
		}
	}
	if !slices.Contains(clusterless, topName(cmd)) {
		blocks = append(blocks,
			report.Wrapped(width, "kubectl's flags work too, such as --context and --as; see: kubectl options"))
	}
	return strings.Join(blocks, "\n\n") + "\n"
}

// listedFlags returns the plugin's own flags that do something on a command.
func listedFlags(cmd *cobra.Command) (flags []*pflag.Flag) {
	kubectls := pflag.NewFlagSet("", pflag.ContinueOnError)
	genericclioptions.NewConfigFlags(false).AddFlags(kubectls)
	cmd.InheritedFlags() // This merges them into Flags.
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		switch {
		case flag.Name == "namespace" && namespaceUsage[cmd.Name()] != "":
			own := *flag
			own.Usage = namespaceUsage[cmd.Name()]
			flags = append(flags, &own)
		case flag.Hidden, flag.Name == "help", kubectls.Lookup(flag.Name) != nil:
		case slices.Contains(idleFlags[topName(cmd)], flag.Name):
		case flag.Name == "output" && cmd.HasParent():
			own := *flag
			own.Usage = "Output format: " + strings.Join(formatsOf(cmd), ", ")
			flags = append(flags, &own)
		default:
			flags = append(flags, flag)
		}
	})
	return flags
}

// formatsOf returns the values of -o that a command takes.
func formatsOf(cmd *cobra.Command) []string {
	if cmd.Name() == "guide" {
		return []string{"table", "wide"}
	}
	return append([]string{"table", "wide", "json", "yaml"}, extraFormatsOf(cmd)...)
}

// topName is that of the command right below the root, which a subcommand shares.
func topName(cmd *cobra.Command) string {
	for cmd.HasParent() && cmd.Parent().HasParent() {
		cmd = cmd.Parent()
	}
	return cmd.Name()
}

func groupOf(cmd *cobra.Command, flag string) int {
	if cmd.Name() == "proxy-diff" && flag == "max-concurrent" {
		flag = "exhaustive" // It counts previews there, and nothing moves.
	}
	for i, group := range flagGroups {
		if slices.Contains(strings.Fields(group.names), flag) {
			return i
		}
	}
	return 0
}
