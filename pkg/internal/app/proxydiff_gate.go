package app

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// previewLife is how long a preview still counts while the plan waits to be confirmed.
const previewLife = time.Minute

// gateOnPreview runs the plan's preview now, so that a stop writes nothing at all. If the
// revision has yet to be installed, the preview waits for its place in the plan.
func (j *job) gateOnPreview(ctx context.Context, p *plan.Plan, options xds.Options, installed bool) error {
	var passed time.Time
	j.executor.Preview = func(ctx context.Context, workloads []api.Object) error {
		if time.Since(passed) < previewLife {
			return nil
		}
		return j.preview(ctx, workloads, options)
	}
	for _, stage := range p.Stages {
		for i, step := range stage.Steps {
			if preview, is := step.Do.(plan.Preview); is && installed {
				if err := j.preview(ctx, preview.Workloads, options); err != nil {
					return err
				}
				passed, stage.Steps[i].Deferred = time.Now(), false
			}
		}
	}
	return nil
}

func (j *job) preview(ctx context.Context, workloads []api.Object, options xds.Options) error {
	m, err := j.read(ctx, snapshot.Usual())
	if err != nil {
		return err
	}
	record := j.record()
	request := xds.Request{Options: options, Mesh: m, Old: m.Revision(record.FromRevision), New: m.Revision(record.ToRevision), Report: j.Report}
	if request.Old == nil || request.New == nil {
		return fmt.Errorf("revision %s or %s is gone, so nothing can be previewed; see: %s status", record.FromRevision, record.ToRevision, plugin)
	}
	wanted := map[api.Object]bool{}
	for _, ref := range workloads {
		wanted[ref] = true
	}
	for _, w := range m.Workloads {
		if wanted[w.Ref] {
			request.Workloads = append(request.Workloads, w)
		}
	}
	c, err := DiffOptions{Waivers: record.Waivers, FailOn: api.RiskHigh}.compare(m, sideOf(request.Old), sideOf(request.New))
	if err != nil {
		return err
	}
	for _, problem := range m.Unseen() {
		c.Unseen(problem.Object, problem.Reason, problem.Fix)
	}
	if err := xds.Preview(ctx, j.Cluster, request, c.Comparison); errors.Is(err, kube.ErrNoForward) {
		for _, w := range request.Workloads {
			c.Unseen(w.Ref, "no right to port-forward to istiod", "use an identity that may create pods/portforward in namespace "+m.IstioNamespace)
		}
	} else if err != nil {
		return err
	}
	diff := c.judge(j.Cluster.Name)
	j.report.ProxyDiff = diff.Report
	if diff.ExitCode == api.ExitOK {
		return nil
	}
	j.report.Upgrade, j.report.Next, diff.Report.Next = record.Upgrade, diff.Report.Next+", then run the same command again", ""
	if diff.ExitCode == api.ExitBlocked {
		return &execute.Stop{Outcome: api.OutcomeBlocked, Summary: "A high-risk change in the proxies' config stops this " + j.name + ". Nothing was moved."}
	}
	return &execute.Stop{Outcome: api.OutcomeNeedsPerson, Summary: "Not every workload could be previewed, which stops this " + j.name + ". Nothing was moved."}
}
