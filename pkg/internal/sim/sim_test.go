package sim

import (
	"context"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestShopUpgrades(t *testing.T) {
	c := New(t, meshtest.Shop(t))
	to, _ := release.Parse(meshtest.NewVersion)
	operator := run.Operator{
		Report: func(progress.Event) {}, ShowPlan: func(*api.RunReport) error { return nil },
		Confirm: func(context.Context, string) (bool, error) { return true, nil },
	}
	for _, verb := range []upgrade.Verb{"canary", "promote", "rollback", "canary", "promote", "finalize"} {
		report, err := run.Command(t.Context(), c, operator, upgrade.Intent{Verb: verb, Target: upgrade.Target{To: to}})
		if err != nil || report.Outcome != api.OutcomeDone {
			t.Fatalf("%s: %v %+v", verb, err, report)
		}
	}
}
