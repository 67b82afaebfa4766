package sim

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/status"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// operate runs a command line of the simulation's, with a last change to what it asks.
func operate(t *testing.T, c *Cluster, line string, changes ...func(*upgrade.Intent)) *api.RunReport {
	t.Helper()
	intent, err := intentOf(line)
	check(t, err)
	intent.To = release.OfImage(":" + meshtest.NewVersion)
	for _, change := range changes {
		change(&intent)
	}
	c.Settle()
	report, err := run.Command(t.Context(), c, run.Operator{
		Report: func(progress.Event) {}, ShowPlan: func(*api.RunReport) error { return nil },
		Confirm: func(context.Context, string) (bool, error) { return true, nil },
	}, intent)
	check(t, err)
	return report
}

func TestADigestOutlastsTheInstallAndTheRun(t *testing.T) {
	for _, flags := range []string{"", "--strategy=tags", "--waves=stock,shop", "--exclude-namespaces=payments"} {
		c := New(t, meshtest.Shop(t))
		reviewed := operate(t, c, "promote --dry-run "+flags)
		if reviewed.Outcome != api.OutcomePlanned || reviewed.Plan.Totals.Waves == 0 || c.Journal != nil {
			t.Fatalf("%s: got %+v", flags, reviewed)
		}
		operate(t, c, "canary")
		if got := operate(t, c, "promote --dry-run "+flags).Plan.Totals; got != reviewed.Plan.Totals {
			t.Errorf("%s: the totals were %+v before the install, and are %+v", flags, reviewed.Plan.Totals, got)
		}
		operate(t, c, "canary --namespaces=shop")
		for range reviewed.Plan.Totals.Waves + 2 {
			if got := operate(t, c, "promote --step "+flags); got.PlanDigest != reviewed.PlanDigest {
				t.Fatalf("%s: got %+v, want digest %s", flags, got, reviewed.PlanDigest)
			}
		}
	}
}

func TestADigestTellsPlansApart(t *testing.T) {
	seen := map[string]string{}
	add := func(name, flags string, b *meshtest.Builder) string {
		digest := operate(t, New(t, b), "promote --dry-run "+flags).PlanDigest
		if seen[digest] != "" {
			t.Errorf("%s has the digest of %s", name, seen[digest])
		}
		seen[digest] = name
		return digest
	}
	plain := add("the plain plan", "", meshtest.Shop(t))
	for _, flag := range []string{
		"--waves=100%", "--waves=shop,stock", "--waves=stock,shop", "--strategy=tags", "--soak", "--evict",
		"--skip-gates=traffic", "--skip-gates=connected", "--gate-command=a", "--gate-command=b", "--on-failure=halt",
		"--exclude-namespaces=shop", "--namespaces=shop",
	} {
		add(flag, flag, meshtest.Shop(t))
	}
	add("a namespace", "", meshtest.Shop(t).Namespace("new", "istio-injection=enabled"))
	add("a workload", "", meshtest.Shop(t).Deployment("shop", "new"))
	for name, b := range map[string]*meshtest.Builder{
		"a bare pod and a Job":     meshtest.Shop(t).Pod("shop", "debug").Job("shop", "once"),
		"what is outside the mesh": meshtest.Shop(t).Namespace("other").Deployment("other", "web"),
		"more replicas":            meshtest.Shop(t).Deployment("shop", "web", meshtest.Replicas(7)),
	} {
		if got := operate(t, New(t, b), "promote --dry-run").PlanDigest; got != plain {
			t.Errorf("%s changed the digest", name)
		}
	}
}

func TestNothingMovesOutsideTheReviewOrTheWindow(t *testing.T) {
	c := New(t, meshtest.Shop(t))
	operate(t, c, "canary")
	journal := string(c.Journal)
	refused := operate(t, c, "promote", func(i *upgrade.Intent) { i.ExpectPlan = "0123" })
	if refused.Outcome != api.OutcomeBlocked || string(c.Journal) != journal {
		t.Errorf("another plan: got %+v", refused)
	}
	for _, strategy := range []string{"tags", "relabel"} {
		late := operate(
			t,
			c,
			"promote --strategy="+strategy,
			func(i *upgrade.Intent) { i.StopAfter, i.Resume = 1, "again" },
		)
		r, err := c.Record()
		if check(t, err); late.Outcome != api.OutcomeDone || late.Next != "again" || r.Phase != api.PhaseCanary {
			t.Errorf("%s, after the window: got %+v and %+v", strategy, late, r)
		}
	}
	whole := operate(t,
		c,
		"promote --strategy=auto",
		func(i *upgrade.Intent) { i.StopAfter, i.ExpectPlan = time.Hour, refused.PlanDigest },
	)
	if whole.Phase != api.PhasePromoted {
		t.Errorf("within the window: got %+v", whole)
	}
}

func TestTheAccountSaysWhatWasNeverJudged(t *testing.T) {
	c := New(t, meshtest.Shop(t).Deployment("shop", "idle", meshtest.Replicas(0)))
	operate(t, c, "canary")
	gates := operate(t, c, "promote --skip-gates=connected").Gates
	operate(t, c, "finalize")
	world, err := c.Observe(t.Context(), observe.Needs{})
	check(t, err)
	status, _ := status.Of(world, observe.Facts{}, false)
	var kept []api.GateCheck
	for _, wave := range status.Waves {
		kept = append(kept, wave.Gates...)
	}
	if len(gates) == 0 || !reflect.DeepEqual(kept, gates) {
		t.Errorf("the run had %+v, and the account has %+v", gates, kept)
	}
	for _, want := range []string{"shop/idle it has no pod", "shop/web the connected gate was skipped"} {
		if !strings.Contains(fmt.Sprint(status.Unjudged), want) {
			t.Errorf("%q is not among %v", want, status.Unjudged)
		}
	}
}

func TestAJobChangesNoWave(t *testing.T) {
	members := func(b *meshtest.Builder) (all []api.Object) {
		for _, stage := range operate(t, New(t, b), "promote --dry-run").Plan.Stages {
			for _, each := range stage.Steps {
				if each.Action == "restart" {
					all = append(all, *each.Object)
				}
			}
		}
		return all
	}
	want := members(meshtest.Shop(t))
	if got := members(meshtest.Shop(t).Job(want[0].Namespace, "once")); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestASecondTryKeepsTheAccountAndCountsAnew(t *testing.T) {
	c := New(t, meshtest.Shop(t))
	for _, line := range []string{"canary", "promote --step", "rollback", "canary", "promote --step"} {
		operate(t, c, line)
	}
	r, err := c.Record()
	if check(t, err); len(r.Waves) != 2 || !r.Waves[0].RolledBack || r.Waves[1].RolledBack ||
		r.Waves[0].Title != r.Waves[1].Title {
		t.Errorf("got %+v", r.Waves)
	}
}
