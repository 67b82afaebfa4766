package cmd

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
)

func (a *cli) statusCommand() *cobra.Command {
	var watch bool
	var folder app.Checkout
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show revisions, tags, namespaces and gateways, and the next command",
		Example: `  # Where does the upgrade stand?
  kubectl meshupgrade status

  # Follow a wave from another terminal
  kubectl meshupgrade status --watch

  # One team's part
  kubectl meshupgrade status -n shop

  # A record for the change ticket
  kubectl meshupgrade status -o markdown`,
		Annotations: map[string]string{extraFormats: "markdown"},
		Args:        noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkCheckout(cmd, folder.Dir); err != nil {
				return err
			} else if folder.DryRun && folder.Dir == "" {
				return errors.New("status writes nothing without --checkout, so leave out --dry-run")
			} else if folder.Dir != "" && a.part() != "" {
				return errors.New("--checkout edits the files of the whole mesh, so leave out -n")
			}
			session, err := a.session()
			if err != nil {
				return err
			}
			if err := session.RequireNamespace(cmd.Context(), a.part()); err != nil {
				return err
			}
			if watch {
				return a.watchStatus(cmd.Context(), session)
			}
			status, err := session.Status(cmd.Context(), folder)
			if err != nil {
				return err
			}
			if status.Checkout != nil && len(status.Checkout.Problems) > 0 {
				a.exitCode = api.ExitNeedsPerson
			}
			app.NarrowStatus(status, a.part())
			return a.printer.Status(status)
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Keep the status current, until Ctrl-C")
	bindCheckout(cmd.Flags(), &folder.Dir)
	cmd.Flags().BoolVar(&folder.DryRun, "dry-run", false, "With --checkout, show the diff and edit nothing")
	cmd.MarkFlagsMutuallyExclusive("watch", "checkout")
	return cmd
}

// watchStatus rests four times as long as a reading took, so that it stays a small load on a large cluster.
func (a *cli) watchStatus(ctx context.Context, session *app.Session) error {
	for first := true; ; first = false {
		began := time.Now()
		status, err := session.Status(ctx, app.Checkout{})
		switch {
		case err == nil:
			app.NarrowStatus(status, a.part())
			err = a.printer.Watched(status)
		case !first && ctx.Err() == nil:
			a.printer.Error(err)
			err = nil
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(time.Second, 4*time.Since(began))):
		}
	}
}
