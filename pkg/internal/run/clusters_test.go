package run_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/run"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// pair is a primary and its remote, each with two waves and an east-west gateway.
type pair struct {
	t   *testing.T
	all []*sim.Cluster
	// moved lists what the last command moved, in order.
	moved []string
	// before, unless nil, is called ahead of each turn, and may fail it or press Ctrl-C.
	before func(turn fleet.Turn, interrupt func()) error
}

func newPair(t *testing.T, inRemote ...string) *pair {
	p := &pair{t: t}
	for _, site := range []meshtest.Site{
		{Name: "east", ServesRemotes: true}, {Name: "west", PrimaryAddress: meshtest.AddressOf("east")},
	} {
		objects := meshtest.Member(t, site).Namespace("stock", "istio-injection=enabled").Deployment("stock", "db")
		if !site.ServesRemotes {
			objects.YAML(strings.Join(inRemote, "\n---\n"))
		}
		c := sim.New(t, objects)
		c.OnPod = func(workload api.Object, revision string) {
			if revision == meshtest.New {
				p.moved = append(p.moved, site.Name+"/"+strings.TrimPrefix(workload.Name, "istio-"))
				time.Sleep(time.Minute)
			}
		}
		p.all = append(p.all, c)
	}
	kubesim.Join(p.all[0].Cluster, p.all[1].Cluster)
	return p
}

func (p *pair) run(intent upgrade.Intent, code int, moved string) *api.ClustersReport {
	p.t.Helper()
	p.moved = nil
	turns := run.Clusters{Given: sim.Survey(intent, p.all...), Ended: func(*api.RunReport) error { return nil }}
	ctx, interrupt := context.WithCancel(p.t.Context())
	defer interrupt()
	turns.Command = func(ctx context.Context, turn fleet.Turn) (*api.RunReport, error) {
		if p.before != nil {
			if err := p.before(turn, interrupt); err != nil {
				return nil, err
			}
		}
		return run.Command(ctx, p.all[turn.Cluster], run.Operator{
			Report: func(progress.Event) {}, ShowPlan: func(*api.RunReport) error { return nil },
			Confirm: func(context.Context, string) (bool, error) { return true, nil },
		}, turn.Intent)
	}
	report, err := turns.Run(ctx)
	if err != nil {
		p.t.Fatal(err)
	}
	if got := strings.Join(p.moved, " "); report.ExitCode != code || got != moved {
		worst := fleet.Worst(report.Clusters)
		p.t.Fatalf("%s exits %d and moves %q, want %d and %q: %s %s %+v", intent.Verb, report.ExitCode, got, code,
			moved, report.Summary, worst.Reason, worst.Run)
	}
	return report
}

func intents() (canary, promote upgrade.Intent) {
	canary.Verb, canary.To = phases.Canary, release.OfImage(":"+meshtest.NewVersion)
	promote.Verb, promote.Options.Waves = phases.Promote, new("shop,100%")
	return canary, promote
}

const everything = "east/web east/db west/web west/db west/eastwestgateway east/eastwestgateway"

func TestStepMovesOneWaveOfOneCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		canary, promote := intents()
		p.run(canary, api.ExitOK, "")
		promote.Step = true
		for wave := range strings.FieldsSeq(everything) {
			next := p.run(promote, api.ExitOK, wave).Next
			if last := strings.HasSuffix(everything, wave); strings.Contains(next, "finalize") != last {
				t.Errorf("after %s comes: %s", wave, next)
			}
		}
	})
}

func TestStopAfterCountsFromTheFirstCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		canary, promote := intents()
		p.run(canary, api.ExitOK, "")
		promote.StopAfter, promote.Resume = 150*time.Second, "go on"
		if next := p.run(promote, api.ExitOK, "east/web east/db west/web").Next; next != promote.Resume {
			t.Errorf("next is %q", next)
		}
		p.run(promote, api.ExitOK, "west/db west/eastwestgateway east/eastwestgateway")
	})
}

func TestExpectPlanCoversEveryCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		canary, promote := intents()
		review := promote
		review.DryRun, review.To = true, canary.To
		promote.ExpectPlan = p.run(review, api.ExitOK, "").PlanDigest
		p.run(canary, api.ExitOK, "")

		other := promote
		other.Exclude = []string{"stock"}
		p.run(other, api.ExitBlocked, "")
		p.all[0], p.all[1] = p.all[1], p.all[0]
		p.run(promote, api.ExitBlocked, "")
		p.all[0], p.all[1] = p.all[1], p.all[0]
		p.run(promote, api.ExitOK, everything)
	})
}

func TestExpectPlanOfACanaryThatMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		canary, _ := intents()
		canary.Namespaces, canary.DryRun = []string{"shop"}, true
		canary.ExpectPlan, canary.DryRun = p.run(canary, api.ExitOK, "").PlanDigest, false
		p.run(canary, api.ExitOK, "east/web west/web")
	})
}

func TestAPlanReviewedBeforeTheInstallHoldsWithTheRemoteFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		p.all[0].Remove(snapshot.Namespaces.Resource, "", "stock")
		p.all[0], p.all[1] = p.all[1], p.all[0]
		canary, promote := intents()
		review := promote
		review.DryRun, review.To = true, canary.To
		promote.ExpectPlan = p.run(review, api.ExitOK, "").PlanDigest
		p.run(canary, api.ExitOK, "")
		p.run(promote, api.ExitOK, "west/web west/db east/web east/eastwestgateway west/eastwestgateway")
	})
}

func TestCtrlCDuringTheChecksStillGivesAReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		canary, _ := intents()
		p.before = func(turn fleet.Turn, interrupt func()) error {
			if turn.Cluster == 0 {
				return nil
			}
			interrupt()
			return context.Canceled
		}
		report := p.run(canary, api.ExitInterrupted, "")
		if !strings.Contains(report.Summary, "Nothing was changed") {
			t.Errorf("the summary is %q", report.Summary)
		}
		for _, c := range report.Clusters {
			if c.State != api.ClusterNotBegun || c.Run != nil {
				t.Errorf("%s is %+v", c.Context, c)
			}
		}
	})
}

func TestARollbackNamesTheClustersThatDidNotGoBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		canary, _ := intents()
		p.run(canary, api.ExitOK, "")
		p.before = func(turn fleet.Turn, _ func()) error {
			return map[int]error{0: errors.New("another run holds the lock")}[turn.Cluster]
		}
		report := p.run(upgrade.Intent{Verb: phases.Rollback}, api.ExitError, "")
		if !strings.Contains(report.Summary, "east") || strings.Contains(report.Summary, "west") ||
			!strings.HasSuffix(report.Next, phases.Plugin+" status") {
			t.Errorf("the summary is %q, and next is %q", report.Summary, report.Next)
		}
	})
}

func TestAMachineOfTheRemoteHoldsUpFinalize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, "+
			"metadata: {namespace: shop, name: vm}, spec: {address: 192.0.2.1, serviceAccount: legacy}}")
		canary, promote := intents()
		p.run(canary, api.ExitOK, "")
		p.run(promote, api.ExitOK, everything)
		problems := p.run(upgrade.Intent{Verb: phases.Finalize}, api.ExitBlocked, "").Clusters[1].Run.Problems
		if len(problems) != 1 || problems[0].Object.Name != "vm" {
			t.Errorf("got %+v", problems)
		}
	})
}

// The restart of an east-west gateway, which is promote's last act, cuts the machines that come in by it.
func TestPromoteNamesAMachineThatHasJustLostItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t, "{apiVersion: networking.istio.io/v1, kind: WorkloadEntry, spec: {address: 192.0.2.1}, "+
			"metadata: {namespace: shop, name: vm, annotations: {istio.io/disconnectedAt: now, "+
			"istio.io/workloadController: istiod-"+meshtest.Old+"-5d9c7b8f6d-x2x7k}}}")
		canary, promote := intents()
		p.run(canary, api.ExitOK, "")
		moved := strings.TrimSuffix(everything, " east/eastwestgateway")
		problems := p.run(promote, api.ExitNeedsPerson, moved).Clusters[1].Run.Problems
		if len(problems) != 1 || !strings.Contains(problems[0].Fix, "configure --revision "+meshtest.New) {
			t.Errorf("got %+v", problems)
		}
	})
}
