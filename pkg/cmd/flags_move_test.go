package cmd

import (
	"reflect"
	"testing"

	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestEachOptionIsPassedOnOnlyIfGiven(t *testing.T) {
	for name := range *step.Convert(upgrade.Defaults(upgrade.Promote), &map[string]step.Value{}) {
		var f moveFlags
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		f.bind(flags, upgrade.Promote)
		flags.Lookup(name).Changed = true
		all := *step.Convert(f.write.options, &map[string]step.Value{})
		got := *step.Convert(givenOptions(flags, f.write.options), &map[string]step.Value{})
		if !reflect.DeepEqual(got, map[string]step.Value{name: all[name]}) {
			t.Errorf("--%s alone gives %v", name, got)
		}
	}
}
