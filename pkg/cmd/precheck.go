package cmd

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
)

func (a *cli) precheckCommand() *cobra.Command {
	var flags targetFlags
	var offline offlineFlags
	var istioctl live.IstioctlSource
	var failOn string
	cmd := &cobra.Command{
		Use:   "precheck --to VERSION",
		Short: "Say what an upgrade would break in this cluster",
		Long:  "Say what an upgrade would break in this cluster, naming the objects. It changes nothing.",
		Example: `  # Judge the cluster, and the overlay that the new revision would get
  kubectl meshupgrade precheck --to 1.32.0 -f istio.yaml

  # Judge a repository of manifests, without a cluster, for code scanning
  kubectl meshupgrade precheck --from 1.31 --to 1.32 --kube-version 1.34 --snapshot . -o sarif

  # Fail a CI job on warnings too
  kubectl meshupgrade precheck --to 1.32.0 --fail-on warning -o junit

  # For a change ticket
  kubectl meshupgrade precheck --to 1.32.0 -o markdown`,
		Annotations: map[string]string{extraFormats: "markdown,junit,sarif"},
		Args:        noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			threshold := api.Severity(failOn)
			if threshold != api.SeverityBlocker && threshold != api.SeverityWarning && threshold != api.SeverityNote {
				return fmt.Errorf("--fail-on: %q is not one of blocker, warning and note", failOn)
			}
			result, err := a.runPrecheck(cmd, &flags, &offline, istioctl)
			if err != nil {
				return err
			}
			a.exitCode = precheck.ExitCode(result, threshold)
			return cmp.Or(a.printer.Precheck(result, threshold), precheck.Broken(result))
		},
	}
	flags.bind(cmd.Flags())
	offline.bind(cmd.Flags())
	bindIstioctl(cmd.Flags(), &istioctl)
	cmd.Flags().StringVar(&failOn, "fail-on", string(api.SeverityBlocker),
		"Lowest severity that exits 3: blocker, warning or note")
	return cmd
}
