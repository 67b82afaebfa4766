package cmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
)

func (a *cli) statusCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show revisions, tags, namespaces and gateways, and the next command",
		Example: `  # Where does the upgrade stand?
  kubectl meshupgrade status

  # Follow a wave from another terminal
  kubectl meshupgrade status --watch

  # A record for the change ticket
  kubectl meshupgrade status -o markdown`,
		Annotations: map[string]string{extraFormats: "markdown"},
		Args:        noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			session, err := a.session()
			if err != nil {
				return err
			}
			if watch {
				return a.watchStatus(cmd.Context(), session)
			}
			status, err := session.Status(cmd.Context())
			if err != nil {
				return err
			}
			return a.printer.Status(status)
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Keep the status current, until Ctrl-C")
	return cmd
}

// watchStatus rests four times as long as a reading took, so that it stays a small load on a large cluster.
func (a *cli) watchStatus(ctx context.Context, session *app.Session) error {
	for first := true; ; first = false {
		began := time.Now()
		status, err := session.Status(ctx)
		switch {
		case err == nil:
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
