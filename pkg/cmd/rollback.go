package cmd

import (
	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
)

func (a *cli) rollbackCommand() *cobra.Command {
	var flags writeFlags
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Put tags, labels, gateways and workloads back, and remove the new revision",
		Long: `Put tags, labels, webhooks, gateways and workloads back, then remove the new revision.
It works from any machine, also after a crash, until finalize has run.`,
		Example: `  # Undo the whole upgrade
  kubectl meshupgrade rollback

  # Take one namespace back, and hold it there
  kubectl meshupgrade rollback --namespaces shop`,
		Annotations: map[string]string{extraFormats: "markdown"},
		Args:        noArguments,
		RunE:        a.writing(&flags),
	}
	flags.bind(cmd.Flags(), phases.Rollback)
	flags.waivers.bind(cmd.Flags())
	cmd.Flags().StringSliceVar(&flags.Namespaces, "namespaces", nil,
		"Take back only these namespaces, and hold them on the old revision")
	cmd.Flags().BoolVar(&flags.KeepRevision, "keep-revision", false, "Leave the new control plane installed")
	unlisted(cmd.Flags(), "soak", "istioctl", "istioctl-mirror", "download-istioctl")
	return cmd
}
