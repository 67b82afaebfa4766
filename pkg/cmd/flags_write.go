package cmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// writeFlags are on every command that writes, so that a runbook can pass one set to all.
type writeFlags struct {
	app.Command
	// options holds the value of each flag that an unfinished run keeps, given or not.
	options record.Options
	yes     bool
	waivers waiverFlags
}

func (f *writeFlags) bind(flags *pflag.FlagSet, verb phases.Verb) {
	f.options = policy.Defaults(verb)
	flags.BoolVar(&f.DryRun, "dry-run", false, "Show the plan, and write nothing")
	flags.BoolVarP(&f.yes, "yes", "y", false, "Do not ask before writing; this waives nothing")
	flags.DurationVar(&f.IO.Timeout, "timeout", 10*time.Minute, "Longest time that a wait may go without progress")
	flags.DurationVar(&f.options.Soak.Duration, "soak", f.options.Soak.Duration,
		"How long the gates watch each wave; 0s checks once")
	flags.IntVar(&f.IO.MaxConcurrent, "max-concurrent", 5, "Most workloads that move at once")
	flags.BoolVar(&f.Evict, "evict", false, "Move by eviction what a restart cannot move, honouring disruption budgets")
	flags.StringVar(&f.ExpectPlan, "expect-plan", "", "Run only the plan with this digest, as a dry run printed it")
	bindIstioctl(flags, &f.IO.Istioctl)
	bindCheckout(flags, &f.Checkout)
	flags.StringVar(&f.Charts, "charts", "",
		"Helm charts: a repository, an oci:// prefix, a folder or an unpacked Istio release; defaults to Istio's own")
}

func bindCheckout(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "checkout", "",
		"Folder of your manifests and values, to edit as the upgrade needs; never commits")
}

// checkCheckout keeps --checkout "$UNSET" from passing for no flag.
func checkCheckout(cmd *cobra.Command, dir string) error {
	if cmd.Flags().Changed("checkout") && dir == "" {
		return errors.New("--checkout is empty; name a folder, or leave the flag out")
	}
	return nil
}

func bindIstioctl(flags *pflag.FlagSet, source *live.IstioctlSource) {
	flags.StringVar(&source.Path, "istioctl", "", "Path of the target version's istioctl; found when absent")
	bindIstioctlDownload(flags, source)
}

func bindIstioctlDownload(flags *pflag.FlagSet, source *live.IstioctlSource) {
	flags.BoolVar(&source.Download, "download-istioctl", false, "Download istioctl without asking, if it is not found")
	flags.StringVar(&source.Mirror, "istioctl-mirror", "",
		"Address to download istioctl from, in place of Istio's releases")
}

// command checks the flags that need no cluster.
func (f *writeFlags) command(cmd *cobra.Command) (app.Command, error) {
	switch flags := cmd.Flags(); {
	case flags.Changed("namespace"):
		hint := "it always acts on the whole mesh"
		if flags.Lookup("namespaces") != nil {
			hint = "to act on some namespaces only, use --namespaces"
		}
		return f.Command, fmt.Errorf("%s does not take -n: %s; for Istio's own namespace, use --istio-namespace",
			cmd.Name(), hint)
	case flags.Changed("expect-plan") && f.ExpectPlan == "":
		return f.Command, errors.New(
			"--expect-plan is empty; give the digest that --dry-run printed, or leave the flag out",
		)
	case flags.Changed("stop-after") && f.StopAfter <= 0:
		return f.Command, errors.New("--stop-after must be above zero, as in --stop-after 90m")
	case f.IO.Timeout <= 0:
		return f.Command, errors.New("--timeout must be above zero, as in --timeout 10m")
	case f.options.Soak.Duration < 0:
		return f.Command, errors.New("--soak cannot be negative; use 0s to check once")
	case f.IO.MaxConcurrent < 1:
		return f.Command, errors.New("--max-concurrent must be 1 or more")
	}
	if path := f.IO.Istioctl.Path; path != "" {
		if _, err := exec.LookPath(path); err != nil && !errors.Is(err, exec.ErrDot) {
			return f.Command, fmt.Errorf(
				"--istioctl %s is not a program that can be run; give the path of the target version's istioctl", path)
		}
	}
	if err := cmp.Or(rejectEmptyLists(cmd.Flags(), "namespaces", "tags"), checkCheckout(cmd, f.Checkout)); err != nil {
		return f.Command, err
	}
	f.Verb, f.Intent.Command = phases.Verb(cmd.Name()), commandForHistory(cmd)
	var err error
	if f.Charts, err = installer.ChartSource(f.Charts); err != nil {
		return f.Command, err
	}
	f.Waivers, err = f.waivers.waivers(cmd.InOrStdin())
	return f.Command, err
}

// rejectEmptyLists keeps --namespaces "$UNSET" from widening a command to the whole mesh.
func rejectEmptyLists(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if items, err := flags.GetStringSlice(name); err == nil && flags.Changed(name) &&
			(len(items) == 0 || slices.Contains(items, "")) {
			return fmt.Errorf("--%s holds an empty name; name at least one, or leave the flag out", name)
		}
	}
	return nil
}

// historyFlags say what was moved and how, and can hold no credential.
var historyFlags = []string{
	"to", "revision", "namespaces", "tags", "waves", "step", "strategy", "exclude-namespaces", "exclude-selector",
	"evict", "node-agents", "keep-revision", "waive", "skip-gates", "expect-plan", "stop-after",
}

func commandForHistory(cmd *cobra.Command) string {
	words := []string{cmd.Name()}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		switch list, isList := flag.Value.(pflag.SliceValue); {
		case !slices.Contains(historyFlags, flag.Name):
		case isList:
			words = append(words, "--"+flag.Name, strings.Join(list.GetSlice(), ","))
		case flag.Value.Type() != "bool":
			words = append(words, "--"+flag.Name, flag.Value.String())
		case flag.Value.String() == "true":
			words = append(words, "--"+flag.Name)
		}
	})
	return strings.Join(words, " ")
}

// writing runs rollback or finalize.
func (a *cli) writing(f *writeFlags) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		command, err := f.command(cmd)
		if err != nil {
			return err
		}
		return a.runWrite(cmd, f, command)
	}
}

// runWrite connects, runs a writing command and prints how it ended.
func (a *cli) runWrite(cmd *cobra.Command, f *writeFlags, command app.Command) error {
	if !f.yes && !f.DryRun && !isTerminal(a.In) {
		return fmt.Errorf("%s writes to the cluster, and there is no terminal to ask at; pass --yes, "+
			"or --dry-run to see the plan", cmd.Name())
	}
	prepare := func(session *app.Session) {
		if session.Confirm = a.confirm; f.yes {
			session.Confirm = func(context.Context, string) (bool, error) { return true, nil }
			session.AgreeToDownload = nil
		}
	}
	if a.contexts != nil {
		return a.onFleet("", func(fleet app.Fleet) (*api.ClustersReport, error) {
			for _, session := range fleet {
				prepare(session)
			}
			report, _, err := fleet.Write(cmd.Context(), command, a.printer.Turn)
			return report, err
		})
	}
	session, err := a.session()
	if err != nil {
		return err
	}
	prepare(session)
	result, err := session.Write(cmd.Context(), command)
	if err != nil {
		return err
	}
	a.exitCode = result.Outcome.ExitCode()
	return a.printer.Result(result)
}
