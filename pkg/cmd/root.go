// Package cmd is the command line of kubectl meshupgrade: flags and wiring, and no decisions.
package cmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/report"
)

// Run runs the plugin with the arguments that follow its name, and returns the exit code.
func Run(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	a := newCLI(streams)
	root := a.rootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return a.exitCode
	case ctx.Err() != nil:
		return api.ExitInterrupted
	}
	a.printer.Error(err)
	return api.ExitError
}

// cli is what all commands share during one run.
type cli struct {
	genericiooptions.IOStreams
	kube *genericclioptions.ConfigFlags
	// contexts is nil without --contexts.
	contexts       []string
	istioNamespace string
	output, color  string
	config         configFile

	// catalog is only loaded for the commands that take --catalog.
	catalog support.Catalog
	printer *report.Printer
	// exitCode is set by a command that ends with a verdict and not with an error.
	exitCode int
}

func newCLI(streams genericiooptions.IOStreams) *cli {
	return &cli{
		IOStreams: streams, kube: genericclioptions.NewConfigFlags(true),
		printer: report.New(streams.Out, streams.ErrOut, report.Options{}),
	}
}

func (a *cli) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-meshupgrade",
		Short: "Upgrade Istio by canary revision, with a way back",
		Long: `Upgrade Istio by canary revision, with a way back.

New to this? Run: kubectl meshupgrade guide

An upgrade is precheck, canary, promote and finalize. Until finalize, rollback undoes it.
Every command that writes shows its plan first.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl meshupgrade"},
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.config.apply(cmd); err != nil {
				return err
			}
			if err := a.settleContexts(cmd); err != nil {
				return err
			}
			return a.setUpPrinter(cmd)
		},
	}
	root.SetHelpFunc(a.help)
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see: %s --help", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	a.kube.AddFlags(flags)
	flags.StringVar(&a.config.path, "config", "", "YAML file of flags, by their long names; flags given here win")
	flags.StringVar(&a.istioNamespace, "istio-namespace", "", "Namespace of Istio's control plane; found when absent")
	flags.StringVarP(&a.output, "output", "o", "",
		"Output format: table, wide, json or yaml; some commands add markdown, junit, sarif or diff")
	flags.StringVar(&a.color, "color", string(report.ColorAuto), "Colour: auto, always or never")
	root.AddCommand(
		a.guideCommand(), a.statusCommand(), a.precheckCommand(), a.canaryCommand(), a.proxyDiffCommand(),
		a.promoteCommand(),
		a.rollbackCommand(), a.finalizeCommand(), a.snapshotCommand(), a.rulesCommand(), a.versionCommand(),
	)
	for _, cmd := range root.Commands() {
		cmd.SuggestFor = otherNames[cmd.Name()]
	}
	a.bindCatalog(root, "guide", "status", "precheck", "canary", "promote")
	a.bindContexts(root, "guide", "status", "precheck", "proxy-diff", "canary", "promote", "rollback", "finalize")
	a.addCompletion(root)
	return root
}

// otherNames are what people try for a command.
var otherNames = map[string][]string{
	"guide": {"upgrade", "resume"}, "precheck": {"plan", "check"}, "promote": {"plan", "resume"}, "status": {"history"},
	"rollback": {"abort", "undo"}, "proxy-diff": {"diff"},
}

// extraFormats is the annotation that lists, with commas, the -o formats that only this command has.
const extraFormats = "formats"

func extraFormatsOf(cmd *cobra.Command) []string {
	return strings.FieldsFunc(cmd.Annotations[extraFormats], func(r rune) bool { return r == ',' })
}

func (a *cli) setUpPrinter(cmd *cobra.Command) error {
	var extra []report.Format
	for _, name := range extraFormatsOf(cmd) {
		extra = append(extra, report.Format(name))
	}
	format, err := report.ParseFormat(a.output, extra...)
	if err != nil {
		return err
	}
	color, err := report.ParseColor(a.color)
	if err != nil {
		return err
	}
	a.printer = report.New(a.Out, a.ErrOut, report.Options{
		Format: format, Color: color, ClusterFlags: repeated(cmd.Flags(), a.config.given(
			"config", "kubeconfig", "context", "contexts", "cluster", "user", "as", "as-group", "istio-namespace")...),
	})
	return nil
}

func (a *cli) session() (*app.Session, error) {
	client, err := kube.Connect(a.kube, buildVersion())
	if err != nil && strings.Contains(*a.kube.Context, ",") {
		return nil, fmt.Errorf("%w; several clusters go in --contexts", err)
	} else if err != nil {
		return nil, err
	}
	return a.sessionOn(client), nil
}

// sessionOn takes nil for a command that reads files.
func (a *cli) sessionOn(client *kube.Client) *app.Session {
	session := &app.Session{Cluster: client, IstioNamespace: a.istioNamespace, Support: a.catalog}
	session.Report, session.ShowPlan = a.printer.Event, a.printer.Plan
	if isTerminal(a.In) {
		session.AgreeToDownload = a.confirm
	}
	return session
}

// part is the namespace that -n narrows a report to. The kubeconfig's own never does.
func (a *cli) part() string { return *a.kube.Namespace }

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		if _, err := release.Parse(args[0]); err == nil && cmd.Flags().Lookup("to") != nil {
			return fmt.Errorf("%s takes no argument; name the version with --to %s", cmd.Name(), args[0])
		}
		return fmt.Errorf("%s takes no argument, but got %q; see: %s --help", cmd.Name(), args[0], cmd.CommandPath())
	}
	return nil
}
