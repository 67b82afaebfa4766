package cmd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/report"
)

type proxyDiffFlags struct {
	target    targetFlags
	twin      twinFlags
	workloads app.PreviewTarget
	preview   xds.Options
	files     bool
	failOn    string
}

func (a *cli) proxyDiffCommand() *cobra.Command {
	var f proxyDiffFlags
	cmd := &cobra.Command{
		Use:   "proxy-diff [POD | TYPE/NAME | POD POD | --files A B]",
		Short: "Show what each proxy would lose on the new revision, before any pod moves",
		Long: `Ask the old and the new control plane what they would send to each workload, and compare.
It changes nothing. Without a name it previews the whole namespace. With two pods or two files it compares
their config dumps. -o wide adds field paths, -o diff a unified diff, and -o markdown suits a pull request.

With --to nothing need be installed: both versions of istiod run on this machine, as twins (Linux only).`,
		Example: `  # Before any install: from the cluster, from a snapshot, or from manifests
  kubectl meshupgrade proxy-diff -A --to 1.32.0 -f istio.yaml
  kubectl meshupgrade proxy-diff -A --to 1.32.0 --snapshot prod.json.gz
  kubectl meshupgrade proxy-diff -A --from 1.31.4 --to 1.32.0 --snapshot manifests/

  # After canary: every workload of the mesh
  kubectl meshupgrade proxy-diff -A

  # One workload, line by line
  kubectl meshupgrade proxy-diff deploy/web -n shop -o diff

  # Two live proxies, or two saved dumps
  kubectl meshupgrade proxy-diff ledger-0.payments ledger-1.payments
  kubectl meshupgrade proxy-diff --files before.json after.json`,
		Annotations: map[string]string{extraFormats: "diff,markdown"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd.Flags(), args, a.config.took); err != nil {
				return err
			}
			var command app.Command
			if err := f.target.into(a, &command); err != nil {
				return err
			}
			if len(args) == 1 {
				f.workloads.Name = args[0]
			}
			f.workloads.Revision, f.workloads.FromRevision = command.Revision, command.FromRevision
			options := app.DiffOptions{
				Options: f.preview, Waivers: command.Waivers, FailOn: api.Risk(f.failOn),
				Diffs: a.output == string(report.Diff),
			}
			if a.contexts != nil {
				return a.onFleet("", func(fleet app.Fleet) (*api.ClustersReport, error) {
					return a.proxyDiffOfSeveral(cmd.Context(), fleet, &f, args, command, options)
				})
			}
			diff, err := a.proxyDiff(cmd, &f, args, command.Target, options)
			if err != nil {
				return err
			}
			a.exitCode = diff.ExitCode
			return a.printer.ProxyDiff(diff.Report)
		},
	}
	flags := cmd.Flags()
	f.target.waiverFlags.bind(flags)
	f.twin.bind(flags, &f.target)
	bindUseTokens(flags, &f.preview)
	flags.BoolVarP(&f.workloads.AllNamespaces, "all-namespaces", "A", false, "Preview the workloads of every namespace")
	flags.StringVar(&f.target.revision, "revision", "",
		"The new side; defaults to the upgrade under way, or else the only other revision")
	flags.StringVar(&f.target.fromRevision, "from-revision", "",
		"The old side; defaults to the revision that the workloads use")
	flags.BoolVar(&f.files, "files", false, "Compare two saved config dumps, JSON or YAML; - is standard input")
	flags.BoolVar(&f.preview.Endpoints, "endpoints", false, "Compare endpoints too")
	flags.BoolVar(&f.preview.Exhaustive, "exhaustive", false,
		"Let no workloads share a preview, however alike they are")
	flags.IntVar(&f.preview.Concurrency, "max-concurrent", xds.DefaultConcurrency,
		"Most previews that each istiod works on at once")
	flags.StringVar(&f.failOn, "fail-on", string(api.RiskHigh), "Lowest risk that exits 3: high, medium or low")
	return cmd
}

func bindUseTokens(flags *pflag.FlagSet, options *xds.Options) {
	flags.BoolVar(&options.UseTokens, "use-tokens", false,
		"Where plaintext xDS is off, preview with 10-minute tokens of the workloads' service accounts")
}

func (f *proxyDiffFlags) check(flags *pflag.FlagSet, args []string, fromFile sets.Set[string]) error {
	switch {
	case !slices.Contains([]api.Risk{api.RiskHigh, api.RiskMedium, api.RiskLow}, api.Risk(f.failOn)):
		return fmt.Errorf("--fail-on: %q is not one of high, medium and low", f.failOn)
	case f.preview.Concurrency < 1:
		return errors.New("--max-concurrent must be 1 or more")
	case f.files && len(args) != 2:
		return errors.New("--files needs two dumps, as in --files before.json after.json")
	case f.files && args[0] == "-" && args[1] == "-":
		return errors.New("only one dump can come from standard input; name a file for the other")
	case len(args) > 2:
		return fmt.Errorf("proxy-diff takes one workload or two pods, but got %d names; for a whole namespace, "+
			"use -n alone", len(args))
	case slices.Contains(args, ""):
		return errors.New("a name is empty; name a pod or a workload, or leave it out")
	case len(args) > 0 && f.workloads.AllNamespaces:
		return errors.New("-A previews every workload, so it takes no name; leave out one of the two")
	}
	for _, name := range []string{"revision", "from-revision", "use-tokens", "exhaustive", "max-concurrent"} {
		if len(args) == 2 && flags.Changed(name) && !fromFile.Has(name) {
			return fmt.Errorf("--%s is for previews, not for two pods or files; leave it out", name)
		}
	}
	return f.twin.check(flags, &f.target, len(args) == 2, fromFile)
}

func (a *cli) proxyDiffOfSeveral(
	ctx context.Context, fleet app.Fleet, f *proxyDiffFlags, args []string, command app.Command,
	options app.DiffOptions,
) (*api.ClustersReport, error) {
	switch {
	case len(args) == 2:
		return nil, errors.New("two pods are compared within one cluster; name it with --context")
	case !command.To.Known() || a.config.took.Has("to") && fleet.UnderWay(ctx):
		return fleet.ProxyDiff(ctx, f.workloads, options)
	}
	tools, err := f.twin.programs()
	if err != nil {
		return nil, err
	}
	request := app.TwinRequest{Workloads: f.workloads, Tools: tools, Istioctl: f.twin.istioctl}
	return fleet.Twin(ctx, command, request, options)
}

func (a *cli) proxyDiff(
	cmd *cobra.Command, f *proxyDiffFlags, args []string, target targets.Target, options app.DiffOptions,
) (_ app.Diff, err error) {
	if f.files {
		var dumps [2]app.Dump
		for i, name := range args {
			dumps[i].Name = name
			if dumps[i].Data, err = readFileWithin("--files", name, a.In, app.MaxDump); err != nil {
				return app.Diff{}, err
			}
		}
		return app.DiffFiles(dumps, options)
	}
	if target.To.Known() {
		return a.runTwin(cmd.Context(), f, target, options)
	}
	session, err := a.session()
	if err != nil {
		return app.Diff{}, err
	}
	if len(args) == 2 {
		return session.DiffPods(cmd.Context(), [2]string(args), options)
	}
	return session.ProxyDiff(cmd.Context(), f.workloads, options)
}
