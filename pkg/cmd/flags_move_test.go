package cmd

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestEachOptionIsPassedOnOnlyIfGiven(t *testing.T) {
	for name := range *step.Convert(policy.Defaults(phases.Promote), &map[string]step.Value{}) {
		var f moveFlags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.bind(flags, phases.Promote)
		flags.Lookup(name).Changed = true
		all := *step.Convert(f.write.options, &map[string]step.Value{})
		got := *step.Convert(givenOptions(flags, f.write.options), &map[string]step.Value{})
		if !reflect.DeepEqual(got, map[string]step.Value{name: all[name]}) {
			t.Errorf("--%s alone gives %v", name, got)
		}
	}
}

func TestBadChartsAreRefusedWithoutACluster(t *testing.T) {
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for _, command := range []string{
		"precheck --to 1.32.0", "proxy-diff --to 1.32.0", "guide", "canary -y", "promote -y", "rollback -y",
		"finalize -y",
	} {
		code, _, said := runPlugin(t, append(strings.Fields(command), "--charts", "oci://me:hunter2@charts.invalid")...)
		if code != 1 || !strings.Contains(said, "--charts would put a credential") ||
			strings.Contains(said, "hunter2") {
			t.Errorf("%s: exit %d: %s", command, code, said)
		}
	}
}
