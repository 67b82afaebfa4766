package cmd

import (
	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
)

func (a *cli) finalizeCommand() *cobra.Command {
	var flags writeFlags
	cmd := &cobra.Command{
		Use:   "finalize",
		Short: "Remove the old revision, once nothing depends on it",
		Long:  "Remove the old revision, once nothing depends on it. This is the only step with no way back.",
		Example: `  # See what would be deleted, or what stands in the way
  kubectl meshupgrade finalize --dry-run

  kubectl meshupgrade finalize`,
		Annotations: map[string]string{extraFormats: "markdown"},
		Args:        noArguments,
		RunE:        a.writing(&flags),
	}
	flags.bind(cmd.Flags(), phases.Finalize)
	flags.waivers.bind(cmd.Flags())
	unlisted(cmd.Flags(), "soak", "evict", "max-concurrent", "istioctl", "istioctl-mirror", "download-istioctl")
	return cmd
}
