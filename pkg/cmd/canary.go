package cmd

import (
	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
)

func (a *cli) canaryCommand() *cobra.Command {
	var flags moveFlags
	cmd := &cobra.Command{
		Use:   "canary --to VERSION",
		Short: "Install the new control plane, and move the namespaces that you name",
		Long: `Precheck, then install the new control plane beside the old one. No gateway, tag or pod moves,
unless --namespaces or --tags names it. Run it again to move more.`,
		Example: `  # Install the control plane only
  kubectl meshupgrade canary --to 1.32.0 -f istio.yaml

  # Then try it on one namespace
  kubectl meshupgrade canary --namespaces staging`,
		Annotations: map[string]string{extraFormats: "markdown"},
		Args:        noArguments,
		RunE:        a.moving(&flags),
	}
	flags.bind(cmd.Flags(), phases.Canary)
	return cmd
}
