package cmd

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
)

func (a *cli) rollbackCommand() *cobra.Command {
	var flags writeFlags
	var options app.RollbackOptions
	cmd := &cobra.Command{
		Use:   "rollback",
		Short: "Put tags, labels, gateways and workloads back, and remove the new revision",
		Long: `Put tags, labels, webhooks, gateways and workloads back, then remove the new revision.
It works from any machine, also after a crash, until finalize has run.`,
		Example: `  # Undo the whole upgrade
  kubectl meshupgrade rollback

  # Take one namespace back, and hold it there
  kubectl meshupgrade rollback --namespaces shop`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.WriteOptions, err = flags.options(cmd); err != nil {
				return err
			}
			return a.runWrite(cmd, &flags, func(ctx context.Context, s *app.Session) (*api.RunReport, error) {
				return s.Rollback(ctx, options)
			})
		},
	}
	flags.bind(cmd.Flags())
	flags.waivers.bind(cmd.Flags())
	cmd.Flags().StringSliceVar(&options.Namespaces, "namespaces", nil, "Take back only these namespaces, and hold them on the old revision")
	cmd.Flags().BoolVar(&options.KeepRevision, "keep-revision", false, "Leave the new control plane installed")
	return cmd
}
