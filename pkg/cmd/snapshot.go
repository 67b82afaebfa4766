package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

func (a *cli) snapshotCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshot [FILE]",
		Short: "Save what precheck and a twin read, to run them without the cluster",
		Long: `Save what precheck and proxy-diff --to read, to run them without the cluster. It changes nothing.

Secret data, the variables and command lines of applications, and credentials in Istio's config are left out.
Without FILE the snapshot goes to standard output. A name that ends in .gz is compressed.`,
		Example: `  kubectl meshupgrade snapshot prod.json.gz
  kubectl meshupgrade precheck --to 1.32.0 --snapshot prod.json.gz`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if a.output != "" && a.output != "json" {
				return fmt.Errorf("a snapshot is always JSON; leave out -o %s", a.output)
			}
			session, err := a.session()
			if err != nil {
				return err
			}
			if a.part() != "" {
				a.printer.Event(progress.Event{Kind: progress.Info, Message: "-n does not narrow a snapshot"})
			}
			seen, err := session.Snapshot(cmd.Context())
			if err != nil {
				return err
			}
			if len(args) == 0 || args[0] == "-" {
				return files.Write(a.Out, seen)
			}
			if err := files.Save(args[0], seen); err != nil {
				return err
			}
			a.printer.Event(progress.Event{
				Kind: progress.Info, Message: fmt.Sprintf("saved cluster %s to %s", seen.Cluster, args[0]),
			})
			return nil
		},
	}
}
