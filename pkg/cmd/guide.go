package cmd

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/guide"
)

func (a *cli) guideCommand() *cobra.Command {
	var flags moveFlags
	var istiods istiodFlags
	cmd := &cobra.Command{
		Use:   "guide",
		Short: "Walk through an upgrade step by step, at a terminal",
		Long: `Walk through an upgrade step by step. Each step says what will happen and which single command
does the same, and waits for you. It picks up wherever the upgrade stands, whoever began it.`,
		Example: `  kubectl meshupgrade guide

  # With the version and the install overlay
  kubectl meshupgrade guide --to 1.32.0 -f istio.yaml`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := flags.command(cmd, a)
			switch {
			case err != nil:
				return err
			case !isTerminal(a.In) || flags.write.yes || a.output == "json" || a.output == "yaml":
				return errors.New(
					"guide asks questions at a terminal; in a script, use precheck, canary, promote and finalize")
			case options.ExpectPlan != "" || options.StopAfter > 0:
				return errors.New("guide asks before each wave; to run a reviewed plan or keep a window, use promote")
			case !options.Whole():
				return errors.New("guide asks which namespace to try; to move only some namespaces or tags, use canary")
			}
			tools, err := istiods.into(live.TwinTools{
				Istioctls: listOf(options.IO.Istioctl.Path), Charts: listOf(options.Charts),
			})
			if err != nil {
				return err
			}
			fleet, err := a.fleet()
			if err != nil {
				return err
			}
			g := &guide.Guide{
				Clusters: fleet, Command: options, Printer: a.printer, Ask: a.ask, FlagsFor: a.sharedFlags(cmd),
				Twin: tools,
				ReadOverlay: func(path string, into *app.Command) error {
					return (&targetFlags{files: []string{path}}).overlaysInto(a, into)
				},
			}
			a.exitCode, err = g.Run(cmd.Context())
			return err
		},
	}
	flags.bind(cmd.Flags(), phases.Promote)
	istiods.bind(cmd.Flags())
	bindNodeAgents(cmd.Flags(), &flags)
	unlisted(cmd.Flags(), "namespaces", "tags", "yes", "expect-plan", "stop-after")
	return cmd
}

func listOf(given string) []string {
	if given == "" {
		return nil
	}
	return []string{given}
}
