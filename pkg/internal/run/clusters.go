package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
)

// Clusters runs one writing command on several clusters, one after another.
type Clusters struct {
	Given []fleet.Cluster
	// Command runs it on one of them, and Ended shows how that went.
	Command func(ctx context.Context, turn fleet.Turn) (*api.RunReport, error)
	Ended   func(*api.RunReport) error

	report *api.ClustersReport
	plan   fleet.Plan
	intent upgrade.Intent
	began  time.Time
}

const stoppedBefore = "the run stopped before its turn"

// Run checks every cluster, and then gives each its turn. A rollback waits for no check, and goes on past a failure.
func (c *Clusters) Run(ctx context.Context) (_ *api.ClustersReport, err error) {
	c.began, c.intent = time.Now(), c.Given[0].Intent
	if c.plan, err = fleet.Order(c.Given); err != nil {
		return nil, err
	}
	c.report = fleet.NewReport(string(c.intent.Verb), c.Given)
	for i, reason := range c.plan.Unconcerned {
		c.report.Clusters[i].State, c.report.Clusters[i].Reason = api.ClusterNotConcerned, reason
	}
	back := c.intent.Verb == phases.Rollback
	digests := make([]string, len(c.Given))
	if !back || c.intent.DryRun || c.intent.ExpectPlan != "" {
		if goOn, err := c.check(ctx, digests); err != nil || !goOn {
			return c.report, err
		}
	}
	next, err := c.takeTurns(ctx, digests)
	for i, result := range c.report.Clusters {
		if result.State == api.ClusterNotBegun {
			c.report.Clusters[i].Reason = stoppedBefore
		}
	}
	if fleet.Conclude(c.report, next); back && c.report.ExitCode != api.ExitOK {
		var behind []string
		for _, result := range c.report.Clusters {
			if result.ExitCode != api.ExitOK || result.State == api.ClusterNotBegun {
				behind = append(behind, result.Context)
			}
		}
		c.report.Summary = "The rollback has not ended on " + strings.Join(behind, ", ") + "."
	}
	if ctx.Err() != nil && c.report.ExitCode != api.ExitInterrupted {
		c.interrupted()
	}
	return c.report, err
}

// interrupted is for a Ctrl-C that no turn has reported.
func (c *Clusters) interrupted() {
	c.report.ExitCode, c.report.Next = api.ExitInterrupted, "run the same command again"
}

// notBegun takes back the result of a cluster's check.
func (c *Clusters) notBegun(check fleet.Turn, reason string) {
	c.report.Clusters[check.Cluster] = api.ClusterResult{
		Context: c.Given[check.Cluster].Context, State: api.ClusterNotBegun, Reason: reason,
	}
}

// run notes a turn's result, and shows it unless it is a rehearsal that has passed.
func (c *Clusters) run(ctx context.Context, turn fleet.Turn) (*api.ClusterResult, error) {
	result := &c.report.Clusters[turn.Cluster]
	report, err := c.Command(ctx, turn)
	if result.Run = report; err != nil {
		fleet.Fail(result, err)
		return result, nil
	}
	result.State, result.ExitCode, result.Reason = api.ClusterReported, report.Outcome.ExitCode(), ""
	if turn.Intent.Rehearsal && result.ExitCode == api.ExitOK {
		return result, nil
	}
	return result, c.Ended(report)
}

// check makes the dry runs, and says whether the turns may begin.
func (c *Clusters) check(ctx context.Context, digests []string) (goOn bool, err error) {
	for _, check := range c.plan.Checks {
		if _, err := c.run(ctx, check); err != nil {
			return false, err
		} else if ctx.Err() != nil {
			for _, each := range c.plan.Checks {
				c.notBegun(each, stoppedBefore)
			}
			c.interrupted()
			c.report.Summary = "Interrupted during the checks. Nothing was changed."
			return false, nil
		}
	}
	next := "run the same command without --dry-run"
	passed := fleet.Worst(c.report.Clusters).ExitCode == api.ExitOK
	if passed {
		c.report.PlanDigest = fleet.Digest(c.plan.Checks, c.report.Clusters)
	}
	for _, check := range c.plan.Checks {
		result := &c.report.Clusters[check.Cluster]
		if result.ExitCode != api.ExitOK {
			continue
		}
		if digests[check.Cluster] = result.Run.PlanDigest; !c.intent.DryRun {
			c.notBegun(check, "it passed its check")
		} else if result.Run.Phase != api.PhaseFinalized && c.intent.Verb == phases.Promote &&
			!c.Given[check.Cluster].World.Current().Active() {
			next = "begin with canary --to " + result.Run.To + "; then give this promote --expect-plan " +
				c.report.PlanDigest
		}
	}
	fleet.Conclude(c.report, next)
	expected := cmp.Or(c.intent.ExpectPlan, c.report.PlanDigest)
	switch {
	case !passed && c.intent.DryRun:
	case !passed:
		c.report.Summary = "Every cluster is checked before the first write, and not all passed. Nothing was changed."
		return false, c.rescue(ctx)
	case expected != c.report.PlanDigest:
		c.report.ExitCode, c.report.Next = api.ExitBlocked, "review it anew with --dry-run and without --expect-plan"
		c.report.Summary = fmt.Sprintf(
			"The plan of these clusters is %s, and not the expected %s. Nothing was changed.",
			c.report.PlanDigest, expected)
	default:
		return !c.intent.DryRun, nil
	}
	return false, nil
}

// rescue lets a cluster whose new istiod has died take its labels and tags back, as it would alone.
func (c *Clusters) rescue(ctx context.Context) error {
	if c.intent.Verb != phases.Promote && (c.intent.Verb != phases.Canary || c.intent.Whole()) {
		return nil
	}
	for _, turn := range c.plan.Checks {
		if !c.Given[turn.Cluster].World.Stranded() || c.report.Clusters[turn.Cluster].ExitCode == api.ExitOK {
			continue
		}
		turn.Intent.DryRun, turn.Intent.Turn = false, upgrade.Turn{OnlyRescue: true}
		if _, err := c.run(ctx, turn); err != nil {
			return err
		}
		c.report.Summary = "The new istiod of " + c.Given[turn.Cluster].Context +
			" is down, so no workload was moved. The other clusters were left as they are."
	}
	fleet.Conclude(c.report, "")
	return nil
}

// takeTurns returns the next command, should all go well.
func (c *Clusters) takeTurns(ctx context.Context, digests []string) (next string, err error) {
	finished := make([]bool, len(c.Given))
	for n, turn := range c.plan.Turns {
		if finished[turn.Cluster] {
			continue
		}
		if c.intent.StopAfter > 0 && (c.intent.Verb != phases.Canary || !turn.Intent.Whole()) {
			if turn.Intent.StopAfter -= time.Since(c.began).Truncate(time.Second); turn.Intent.StopAfter <= 0 {
				c.report.Summary = fmt.Sprintf("The %s of --stop-after are over.", c.intent.StopAfter)
				return c.intent.Resume, nil
			}
		}
		// An install that goes ahead of its move is not the plan that was reviewed, but a part of it.
		if turn.Intent.ExpectPlan = ""; c.intent.ExpectPlan != "" && (!turn.Part || turn.Intent.KeepEastWest) {
			turn.Intent.ExpectPlan = digests[turn.Cluster]
		}
		earlier := c.report.Clusters[turn.Cluster].Run
		result, err := c.run(ctx, turn)
		if result.EarlierRun = earlier; err != nil || ctx.Err() != nil {
			return "", err
		}
		if result.ExitCode != api.ExitOK && c.intent.Verb != phases.Rollback {
			return "", nil
		} else if result.ExitCode != api.ExitOK {
			continue
		}
		next = cmp.Or(result.Run.Next, next)
		finished[turn.Cluster] = turn.Intent.KeepEastWest && result.Run.Phase != api.PhasePromoting &&
			result.Run.Phase != api.PhaseCanary
		more := slices.ContainsFunc(c.plan.Turns[n+1:], func(later fleet.Turn) bool { return !finished[later.Cluster] })
		if c.intent.Step && more && len(result.Run.Gates) > 0 {
			return "run the same command for the next wave", nil
		}
	}
	return next, nil
}
