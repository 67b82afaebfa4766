package cmd

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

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
			fleet, err := a.fleet()
			if err == nil && a.contexts == nil {
				err = fleet[0].RequireNamespace(cmd.Context(), a.part())
			}
			if err != nil {
				return err
			}
			read := func() (func() error, error) { return a.readStatus(cmd.Context(), fleet, folder, watch) }
			if watch {
				return a.watchStatus(cmd.Context(), read)
			}
			show, err := read()
			if err != nil {
				return err
			}
			return show()
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "Keep the status current, until Ctrl-C")
	bindCheckout(cmd.Flags(), &folder.Dir)
	cmd.Flags().BoolVar(&folder.DryRun, "dry-run", false, "With --checkout, show the diff and edit nothing")
	cmd.MarkFlagsMutuallyExclusive("watch", "checkout")
	return cmd
}

// readStatus reads the cluster, or those of --contexts, and returns the way to print that.
func (a *cli) readStatus(
	ctx context.Context, fleet app.Fleet, folder app.Checkout, watch bool,
) (show func() error, err error) {
	if a.contexts != nil {
		all, err := fleet.Status(ctx, folder, a.part())
		if err != nil {
			return nil, err
		}
		if a.exitCode = all.ExitCode; watch {
			return func() error { return a.printer.WatchedClusters(all) }, nil
		}
		return func() error { return a.printer.Clusters(all, "") }, nil
	}
	status, err := fleet[0].Status(ctx, folder)
	if err != nil {
		return nil, err
	}
	a.exitCode = app.StatusExitCode(status)
	if app.NarrowStatus(status, a.part()); watch {
		return func() error { return a.printer.Watched(status) }, nil
	}
	return func() error { return a.printer.Status(status) }, nil
}

// watchStatus rests four times as long as a reading took, so that it stays a small load on a large cluster.
func (a *cli) watchStatus(ctx context.Context, read func() (show func() error, err error)) error {
	for first := true; ; first = false {
		began := time.Now()
		show, err := read()
		switch {
		case err == nil:
			err = show()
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
