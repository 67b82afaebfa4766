package cmd

import (
	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
)

func (a *cli) promoteCommand() *cobra.Command {
	var flags moveFlags
	cmd := &cobra.Command{
		Use:   "promote",
		Short: "Move the rest of the mesh in gated waves",
		Long: `Precheck again, then move the rest of the mesh to the new revision in gated waves, gateways last.
The old revision stays installed, so rollback still works.`,
		Example: `  # See every write first
  kubectl meshupgrade promote --dry-run

  # Before the install, for a change request
  kubectl meshupgrade promote --dry-run --config upgrade.yaml -o markdown

  # In the window
  kubectl meshupgrade promote --config upgrade.yaml --expect-plan DIGEST --stop-after 90m

  # One wave for each run
  kubectl meshupgrade promote --waves 10%,50%,100% --step`,
		Annotations: map[string]string{extraFormats: "markdown"},
		Args:        noArguments,
		RunE:        a.moving(&flags),
	}
	flags.bind(cmd.Flags(), phases.Promote)
	cmd.Flags().BoolVar(&flags.write.Step, "step", false, "Stop after one wave")
	bindNodeAgents(cmd.Flags(), &flags)
	return cmd
}
