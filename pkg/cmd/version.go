package cmd

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// version is set by the linker in a release.
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

func (a *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the plugin's version, and the newest Istio that it knows",
		Example: "  kubectl meshupgrade version -o json",
		Args:    noArguments,
		RunE: func(*cobra.Command, []string) error {
			newest := release.Embedded().Newest()
			return a.printer.Version(&api.VersionReport{
				TypeMeta: api.Type("VersionReport"), Version: buildVersion(),
				NewestIstio: fmt.Sprintf("%d.%d", newest.Major, newest.Minor),
			})
		},
	}
}
