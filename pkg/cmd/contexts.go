package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
)

// maxContexts bounds the clusters that are held in memory at once.
const maxContexts = 100

func (a *cli) bindContexts(root *cobra.Command, commands ...string) {
	for _, cmd := range root.Commands() {
		if slices.Contains(commands, cmd.Name()) {
			cmd.Flags().StringSliceVar(&a.contexts, "contexts", nil,
				"Clusters to act on, in this order; "+app.ContextWord+" stands for each in paths and addresses")
		}
	}
}

// settleContexts lets the command line's choice of clusters, or of files in their place, win over the config file's.
func (a *cli) settleContexts(cmd *cobra.Command) error {
	flags := cmd.Flags()
	if !flags.Changed("contexts") {
		return nil
	}
	for _, name := range []string{"context", "cluster", "server", "snapshot", "files"} {
		switch fromFile := a.config.took.Has("contexts"); {
		case !flags.Changed(name):
		case fromFile && !a.config.took.Has(name):
			a.contexts = nil
			return nil
		case name == "context" && !fromFile && a.config.took.Has(name):
		default:
			return fmt.Errorf("--contexts and --%s both say what to act on; leave out one of the two", name)
		}
	}
	checkout := flags.Lookup("checkout")
	switch sorted := slices.Sorted(slices.Values(a.contexts)); {
	case len(sorted) > maxContexts:
		return fmt.Errorf("--contexts takes %d at most; split the run, keeping each mesh together", maxContexts)
	case len(slices.Compact(sorted)) < len(a.contexts):
		return errors.New("--contexts names a context twice; name each once")
	case len(a.contexts) > 1 && checkout != nil && checkout.Changed &&
		!strings.Contains(checkout.Value.String(), app.ContextWord):
		return errors.New("with several contexts, --checkout needs a folder for each, as in --checkout clusters/" +
			app.ContextWord)
	}
	return rejectEmptyLists(flags, "contexts")
}

// contextNames are those that the command acts on.
func (a *cli) contextNames() []string {
	if a.contexts != nil {
		return a.contexts
	}
	kubeconfig, _ := a.kube.ToRawKubeConfigLoader().RawConfig() // Connecting says what is wrong with it.
	return []string{cmp.Or(*a.kube.Context, kubeconfig.CurrentContext)}
}

// fleet connects to each of --contexts, with kubectl's other flags as they were given. Without it, there is one.
func (a *cli) fleet() (fleet app.Fleet, err error) {
	if a.contexts == nil {
		session, err := a.session()
		return app.Fleet{session}, err
	}
	source := "--contexts"
	if a.config.took.Has("contexts") {
		source = "contexts in " + a.config.path
	}
	for _, name := range a.contexts {
		flags := genericclioptions.NewConfigFlags(true)
		k := a.kube
		flags.Context, flags.KubeConfig, flags.CacheDir, flags.Namespace = &name, k.KubeConfig, k.CacheDir, k.Namespace
		flags.AuthInfoName, flags.BearerToken = k.AuthInfoName, k.BearerToken
		flags.CertFile, flags.KeyFile = k.CertFile, k.KeyFile
		flags.Impersonate, flags.ImpersonateUID = k.Impersonate, k.ImpersonateUID
		flags.ImpersonateGroup, flags.ImpersonateUserExtra = k.ImpersonateGroup, k.ImpersonateUserExtra
		flags.Insecure, flags.CAFile, flags.TLSServerName = k.Insecure, k.CAFile, k.TLSServerName
		flags.Timeout, flags.DisableCompression = k.Timeout, k.DisableCompression
		client, err := kube.Connect(flags, buildVersion())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		fleet = append(fleet, a.sessionOn(client))
	}
	return fleet, nil
}

// onFleet runs a command on the clusters of --contexts, and prints its report.
func (a *cli) onFleet(failOn api.Severity, run func(app.Fleet) (*api.ClustersReport, error)) error {
	fleet, err := a.fleet()
	if err != nil {
		return err
	}
	report, err := run(fleet)
	if err != nil {
		return err
	}
	a.exitCode = report.ExitCode
	return a.printer.Clusters(report, failOn)
}
