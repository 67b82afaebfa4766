package cmd

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// moveFlags are those of canary and promote.
type moveFlags struct {
	write           writeFlags
	target          targetFlags
	prometheus      record.Prometheus
	excludeSelector string
}

func (f *moveFlags) bind(flags *pflag.FlagSet, verb phases.Verb) {
	f.write.bind(flags, verb)
	f.target.bind(flags)
	f.bindGates(flags)
	bindUseTokens(flags, &f.write.IO.Preview)
	o, scope := f.write.options, &f.write.Scope
	flags.StringSliceVar(&scope.Namespaces, "namespaces", nil, "Move only these namespaces")
	flags.StringSliceVar(&scope.Tags, "tags", nil, "Move only these tags, and what follows them")
	flags.StringSliceVar(&scope.Exclude, "exclude-namespaces", nil,
		"Hold these namespaces on the old revision until they are named")
	flags.StringVar(&f.excludeSelector, "exclude-selector", "",
		"Hold the namespaces, and skip the workloads, whose labels match")
	flags.StringVar(o.Waves, "waves", *o.Waves,
		"Waves as running shares of the workloads or as namespaces, such as staging,shop+cart,50%,100%")
	flags.DurationVar(&f.write.StopAfter, "stop-after", 0, "Begin no wave once this long has passed, and exit 0")
	flags.StringVar(o.Strategy, "strategy", *o.Strategy, "What moves first: relabel (namespaces), tags, or auto")
	flags.StringVar(o.OnFailure, "on-failure", *o.OnFailure, "After a failed gate: rollback-wave, rollback-all or halt")
}

func (f *moveFlags) command(cmd *cobra.Command, a *cli) (command app.Command, err error) {
	if command, err = f.write.command(cmd); err != nil {
		return command, err
	}
	if err := f.checkGates(cmd.Flags()); err != nil {
		return command, err
	}
	command.Options = givenOptions(cmd.Flags(), f.write.options)
	if err := policy.Check(command.Options); err != nil {
		return command, err
	}
	if command.Prometheus = f.prometheus; cmp.Or(f.prometheus.Config, record.None) != record.None {
		// The next run may start in another folder.
		if command.Prometheus.Config, err = filepath.Abs(f.prometheus.Config); err != nil {
			return command, err
		}
	}
	if command.Resume = a.resume(cmd); a.config.took.Has("gate-command") {
		command.ScriptDir = filepath.Dir(a.config.path)
	}
	if err = f.target.into(a, &command); err != nil || f.excludeSelector == "" {
		return command, err
	}
	if command.ExcludeLabels, err = labels.Parse(f.excludeSelector); err != nil {
		return command, fmt.Errorf("--exclude-selector: %w; write it as for kubectl -l, such as tier=database", err)
	}
	return command, nil
}

// givenOptions leaves out the defaults, which must not win over what an unfinished run has kept.
func givenOptions(flags *pflag.FlagSet, o record.Options) record.Options {
	return record.Options{
		Waves:            ifGiven(flags, "waves", o.Waves),
		Strategy:         ifGiven(flags, "strategy", o.Strategy),
		OnFailure:        ifGiven(flags, "on-failure", o.OnFailure),
		Soak:             ifGiven(flags, "soak", o.Soak),
		Skip:             ifGiven(flags, "skip-gates", o.Skip),
		MaxErrorIncrease: ifGiven(flags, "max-error-increase", o.MaxErrorIncrease),
		MinRequests:      ifGiven(flags, "min-requests", o.MinRequests),
		RequireTraffic:   ifGiven(flags, "require-traffic", o.RequireTraffic),
	}
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value *T) *T {
	if !flags.Changed(name) {
		return nil
	}
	return value
}

// moving runs canary or promote.
func (a *cli) moving(f *moveFlags) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		command, err := f.command(cmd, a)
		if err != nil {
			return err
		}
		return a.runWrite(cmd, &f.write, command)
	}
}

// resume is the command that goes on after --stop-after. The journal keeps the waves and gates, but no gate command.
func (a *cli) resume(cmd *cobra.Command) string {
	line := phases.Plugin + " " + cmd.Name() + repeated(cmd.Flags(), a.config.given(
		"namespaces", "tags", "exclude-selector", "evict", "node-agents", "expect-plan", "stop-after",
		"istioctl", "checkout", "use-tokens")...)
	if cmd.Flags().Changed("gate-command") && !a.config.took.Has("gate-command") {
		line += " --gate-command COMMAND"
	}
	return line
}

func bindNodeAgents(flags *pflag.FlagSet, f *moveFlags) {
	flags.BoolVar(&f.write.NodeAgents, "node-agents", false,
		"Also upgrade istio-cni and ztunnel; upgrading ztunnel resets open connections")
}
