package cmd

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const shim = `#!/bin/sh
# kubectl runs this from PATH to complete: kubectl meshupgrade
exec kubectl meshupgrade __complete "$@"
`

// completionPatience keeps a cluster that does not answer from freezing the shell.
const completionPatience = 3 * time.Second

// choices gives the values that could be typed. It never fails: a shell has nowhere to show why.
type choices func(*cobra.Command) []string

func (a *cli) addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // It was just added.
	completion.Short = "Print a script for tab completion"
	completion.Long = `Print a script for tab completion.
The one for kubectl completes "kubectl meshupgrade" in any shell that completes kubectl.
The others complete the program under its own name, kubectl-meshupgrade.`
	completion.Example = `  # Into any folder on PATH
  kubectl meshupgrade completion kubectl > ~/.krew/bin/kubectl_complete-meshupgrade
  chmod +x ~/.krew/bin/kubectl_complete-meshupgrade`
	completion.AddCommand(&cobra.Command{
		Use: "kubectl", Short: "Print the kubectl_complete-meshupgrade script", Example: completion.Example,
		Args: noArguments,
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.Out, shim)
			return err
		},
	})

	namespaces := a.fromCluster((*app.Session).NamespaceNames)
	revisions := a.fromCluster(func(s *app.Session, ctx context.Context) ([]string, error) {
		revisions, _, err := s.RevisionNames(ctx)
		return revisions, err
	})
	tags := a.fromCluster(func(s *app.Session, ctx context.Context) ([]string, error) {
		_, tags, err := s.RevisionNames(ctx)
		return tags, err
	})
	byFlag := map[string]choices{
		"namespace": namespaces, "namespaces": namespaces, "exclude-namespaces": namespaces,
		"istio-namespace": namespaces,
		"revision":        revisions, "from-revision": revisions, "tags": tags, "context": a.knownContexts,
		"contexts": a.knownContexts,
		"to":       istioMinors, "from": istioMinors, "waive": ruleIDs, "output": formats, "fail-on": thresholds,
		"color":      fixed("auto", "always", "never"),
		"strategy":   fixed("auto", "relabel", "tags"),
		"on-failure": fixed("rollback-wave", "rollback-all", "halt"),
		"skip-gates": fixed(health.Skippable()...),
	}
	for _, cmd := range append(root.Commands(), root) {
		register := func(flag *pflag.Flag) {
			if values := byFlag[flag.Name]; values != nil {
				// It fails only for a flag that is absent or done.
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, values.complete)
			}
		}
		cmd.Flags().VisitAll(register)
		cmd.PersistentFlags().VisitAll(register)
		if cmd.ValidArgsFunction == nil && cmd.Name() != "snapshot" && cmd.Name() != "proxy-diff" {
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
}

// complete offers the values that fit what follows the last comma.
func (values choices) complete(
	cmd *cobra.Command, _ []string, typed string,
) (fitting []string, _ cobra.ShellCompDirective) {
	earlier := typed[:strings.LastIndex(typed, ",")+1]
	for _, value := range values(cmd) {
		if strings.HasPrefix(earlier+value, typed) && !strings.ContainsFunc(value, unicode.IsControl) {
			fitting = append(fitting, earlier+value)
		}
	}
	return fitting, cobra.ShellCompDirectiveNoFileComp
}

func fixed(values ...string) choices { return func(*cobra.Command) []string { return values } }

func (a *cli) fromCluster(list func(*app.Session, context.Context) ([]string, error)) choices {
	return func(cmd *cobra.Command) []string {
		session, err := a.session()
		if err != nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		names, _ := list(session, ctx)
		return names
	}
}

func (a *cli) knownContexts(*cobra.Command) []string {
	kubeconfig, _ := a.kube.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(kubeconfig.Contexts))
}

func istioMinors(*cobra.Command) (minors []string) {
	for minor := release.Embedded().Newest().Minor; minor >= release.Embedded().Oldest().Minor; minor-- {
		minors = append(minors, fmt.Sprintf("1.%d", minor))
	}
	return minors
}

func ruleIDs(*cobra.Command) (ids []string) {
	all, _ := rules.Describe("") // Only an id can be unknown.
	for _, rule := range all.Rules {
		ids = append(ids, rule.ID)
	}
	return ids
}

func formats(cmd *cobra.Command) []string {
	return append([]string{"table", "wide", "json", "yaml"}, extraFormatsOf(cmd)...)
}

func thresholds(cmd *cobra.Command) []string {
	if cmd.Name() == "precheck" {
		return []string{"blocker", "warning", "note"}
	}
	return []string{"high", "medium", "low"}
}
