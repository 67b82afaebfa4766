package cmd

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
)

// moveFlags are those of canary and promote.
type moveFlags struct {
	write                                       writeFlags
	target                                      targetFlags
	scope                                       plan.Scope
	waves, strategy, onFailure, excludeSelector string
	preview                                     xds.Options
	step, nodeAgents                            bool
}

func (f *moveFlags) bind(flags *pflag.FlagSet, waves string) {
	f.write.bind(flags)
	f.target.bind(flags)
	bindGates(flags, &f.write.Health)
	bindUseTokens(flags, &f.preview)
	flags.StringSliceVar(&f.scope.Namespaces, "namespaces", nil, "Move only these namespaces")
	flags.StringSliceVar(&f.scope.Tags, "tags", nil, "Move only these tags, and what follows them")
	flags.StringSliceVar(&f.scope.Exclude, "exclude-namespaces", nil, "Hold these namespaces on the old revision until they are named")
	flags.StringVar(&f.excludeSelector, "exclude-selector", "", "Hold the namespaces, and skip the workloads, whose labels match")
	flags.StringVar(&f.waves, "waves", waves, "Waves as running shares of the workloads or as namespaces, such as staging,shop+cart,50%,100%")
	flags.StringVar(&f.strategy, "strategy", string(plan.StrategyAuto), "What moves first: relabel (namespaces), tags, or auto")
	flags.StringVar(&f.onFailure, "on-failure", string(app.RollbackWave), "After a failed gate: rollback-wave, rollback-all or halt")
}

func (f *moveFlags) options(cmd *cobra.Command, stdin io.Reader) (options app.MoveOptions, err error) {
	options = app.MoveOptions{Scope: f.scope, Step: f.step, NodeAgents: f.nodeAgents, Preview: f.preview}
	if options.WriteOptions, err = f.write.options(cmd); err != nil {
		return options, err
	}
	if err := checkGates(cmd.Flags(), options.Health); err != nil {
		return options, err
	}
	if options.Target, err = f.target.target(stdin); err != nil {
		return options, err
	}
	options.Waive = options.Waivers
	if options.Waves, err = plan.ParseWaves(f.waves); err != nil {
		return options, fmt.Errorf("--waves: %w", err)
	}
	if options.Strategy, err = plan.ParseStrategy(f.strategy); err != nil {
		return options, fmt.Errorf("--strategy: %w", err)
	}
	if options.OnFailure, err = app.ParseOnFailure(f.onFailure); err != nil {
		return options, fmt.Errorf("--on-failure: %w", err)
	}
	if f.excludeSelector != "" {
		if options.ExcludeLabels, err = labels.Parse(f.excludeSelector); err != nil {
			return options, fmt.Errorf("--exclude-selector: %w; write it as for kubectl -l, such as tier=database", err)
		}
	}
	return options, nil
}

const defaultWaves = "10%,50%,100%"

func bindNodeAgents(flags *pflag.FlagSet, f *moveFlags) {
	flags.BoolVar(&f.nodeAgents, "node-agents", false, "Also upgrade istio-cni and ztunnel; upgrading ztunnel resets open connections")
}
