package cmd

import "github.com/spf13/cobra"

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show revisions, tags, namespaces and gateways, and the next command",
		Example: `  # Where does the upgrade stand?
  kubectl meshupgrade status

  # For a script
  kubectl meshupgrade status -o json`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			session, err := a.session()
			if err != nil {
				return err
			}
			status, err := session.Status(cmd.Context())
			if err != nil {
				return err
			}
			return a.printer.Status(status)
		},
	}
}
