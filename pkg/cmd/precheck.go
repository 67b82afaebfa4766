package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func (a *cli) precheckCommand() *cobra.Command {
	var flags targetFlags
	var offline offlineFlags
	var command app.Command
	var failOn string
	cmd := &cobra.Command{
		Use:   "precheck [--to VERSION]",
		Short: "Say what an upgrade would break in this cluster",
		Long: `Say what an upgrade would break in this cluster, naming the objects. It changes nothing.
Without --to, and with no upgrade under way, say how the running version stands and which to go to.`,
		Example: `  # Is this version still supported, and which is next?
  kubectl meshupgrade precheck

  # Judge the cluster, and the overlay that the new revision would get
  kubectl meshupgrade precheck --to 1.32.0 -f istio.yaml

  # Judge a repository of manifests, without a cluster, for code scanning
  kubectl meshupgrade precheck --from 1.31 --to 1.32 --kube-version 1.34 --snapshot . -o sarif

  # Fail a CI job on warnings too
  kubectl meshupgrade precheck --to 1.32.0 --fail-on warning -o junit

  # What one team must fix
  kubectl meshupgrade precheck --to 1.32.0 -n shop

  # For a change ticket
  kubectl meshupgrade precheck --to 1.32.0 -o markdown`,
		Annotations: map[string]string{extraFormats: "markdown,junit,sarif"},
		Args:        noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			threshold := api.Severity(failOn)
			if threshold != api.SeverityBlocker && threshold != api.SeverityWarning && threshold != api.SeverityNote {
				return fmt.Errorf("--fail-on: %q is not one of blocker, warning and note", failOn)
			}
			if err := a.completePrecheck(&command, &flags, &offline); err != nil {
				return err
			} else if a.contexts != nil {
				return a.onFleet(threshold, func(fleet app.Fleet) (*api.ClustersReport, error) {
					return fleet.Precheck(cmd.Context(), command,
						app.PrecheckOptions{FailOn: threshold, Namespace: a.part(), Advises: a.asksOnlyForAdvice(cmd)})
				})
			}
			result, err := a.runPrecheck(cmd, command, flags.files, &offline)
			if open, is := errors.AsType[*app.NoTarget](err); is && a.asksOnlyForAdvice(cmd) {
				return a.printer.Advice(open.Report)
			} else if err != nil {
				return err
			}
			if result.Preview != "" {
				result.Preview += a.sharedFlags(cmd)(strings.TrimPrefix(result.Preview, phases.Plugin+" "))
			}
			a.exitCode = precheck.ExitCode(result, threshold)
			app.NarrowPrecheck(result, a.part())
			return cmp.Or(a.printer.Precheck(result, threshold), precheck.Broken(result))
		},
	}
	flags.bind(cmd.Flags())
	offline.bind(cmd.Flags())
	bindIstioctl(cmd.Flags(), &command.IO.Istioctl)
	cmd.Flags().StringVar(&command.Charts, "charts", "",
		"The target's Helm charts, to validate by their CRDs: a repository, an oci:// prefix, a folder or a release")
	cmd.Flags().StringVar(&failOn, "fail-on", string(api.SeverityBlocker),
		"Lowest severity that exits 3: blocker, warning or note")
	return cmd
}

// asksOnlyForAdvice keeps a job that is meant as a check, such as one with --to "$UNSET", from passing on advice.
func (a *cli) asksOnlyForAdvice(cmd *cobra.Command) bool {
	judging := []string{"to", "revision", "filename", "set", "waive", "waive-file", "fail-on"}
	return !slices.ContainsFunc(judging, cmd.Flags().Changed) && a.output != "junit" && a.output != "sarif"
}

func (a *cli) completePrecheck(c *app.Command, flags *targetFlags, offline *offlineFlags) (err error) {
	if err := offline.check(flags.files, flags.waiveFiles); err != nil {
		return err
	}
	if err := flags.into(a, c); err != nil {
		return err
	}
	c.Support = a.catalog
	c.Charts, err = installer.ChartSource(c.Charts)
	return err
}

// runPrecheck judges one cluster, or the files of --snapshot.
func (a *cli) runPrecheck(
	cmd *cobra.Command, c app.Command, overlays []string, offline *offlineFlags,
) (*api.PrecheckReport, error) {
	if len(offline.paths) == 0 {
		session, err := a.session()
		if err != nil {
			return nil, err
		}
		if err := session.RequireNamespace(cmd.Context(), a.part()); err != nil {
			return nil, err
		}
		return session.Precheck(cmd.Context(), c.Target, c.IO)
	}
	contents, err := offline.read(a.In)
	if err != nil {
		return nil, err
	}
	var seen []*snapshot.Snapshot
	for _, v := range contents.Variants {
		seen = append(seen, v.Snapshot)
	}
	if err := app.RequireNamespaceIn(a.part(), seen...); err != nil {
		return nil, err
	}
	c.IO.IstioNamespace = a.istioNamespace
	driver := &live.Driver{Options: c.IO, Report: a.printer.Event}
	return app.PrecheckFiles(cmd.Context(), driver, contents, c.Target, overlays)
}
