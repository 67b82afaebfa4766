package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
)

func (a *cli) rulesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rules [ID]",
		Short: "List precheck's rules, or explain one",
		Example: `  # Every rule, with its summary
  kubectl meshupgrade rules -o wide

  kubectl meshupgrade rules envoyfilter-version-pinned`,
		Annotations:       map[string]string{extraFormats: "markdown"},
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: choices(ruleIDs).complete,
		RunE: func(_ *cobra.Command, args []string) error {
			described, err := rules.Describe(strings.Join(args, ""))
			if err != nil {
				return err
			}
			return a.printer.Rules(described)
		},
	}
}
