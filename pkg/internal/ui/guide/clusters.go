package guide

import (
	"context"
	"errors"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/report"
)

// Each step gives the same to the guide, whether it ran on one cluster or on several.

// result is what a step has found.
type result struct {
	exitCode int
	// show prints it without the next command, which the guide gives itself.
	show func(*report.Printer) error
}

func (g *Guide) several() bool { return len(g.Clusters) > 1 }

func ofSeveral(r *api.ClustersReport, err error) (result, error) {
	if err != nil {
		return result{}, err
	}
	return ofClusters(r), nil
}

func ofClusters(r *api.ClustersReport) result {
	r.Next = ""
	return result{r.ExitCode, func(p *report.Printer) error { return p.Clusters(r, api.SeverityBlocker) }}
}

// readStatus takes, of several clusters, that of the one furthest back: the next step is the one that it needs.
func (g *Guide) readStatus(ctx context.Context) (err error) {
	if !g.several() {
		g.status, err = g.Clusters[0].Status(ctx, app.Checkout{})
		g.showStatus = func(p *report.Printer) error { return p.Status(withoutNext(g.status)) }
		return err
	}
	all, err := g.Clusters.Status(ctx, app.Checkout{}, "")
	if err != nil {
		return err
	}
	var statuses []*api.StatusReport
	var names []string
	for _, c := range all.Clusters {
		if c.Status == nil {
			return errors.New(c.Reason +
				"\nThe guide needs every cluster; rollback --contexts goes back on the others.")
		}
		statuses, names = append(statuses, c.Status), append(names, c.Context)
	}
	g.status = new(*fleet.Hindmost(statuses))
	g.status.Cluster = strings.Join(names, ", ")
	g.showStatus = ofClusters(all).show
	return nil
}

// precheck also returns the report of the worst cluster, which is nil if that has none.
func (g *Guide) precheck(ctx context.Context) (result, *api.PrecheckReport, error) {
	if g.several() {
		all, err := g.Clusters.Precheck(ctx, g.Command, app.PrecheckOptions{FailOn: api.SeverityBlocker})
		if err != nil {
			return result{}, nil, err
		}
		return ofClusters(all), fleet.Worst(all.Clusters).Precheck, nil
	}
	findings, err := g.Clusters[0].Precheck(ctx, g.Command.Target, g.Command.IO)
	if err != nil {
		return result{}, nil, err
	}
	findings.Next, findings.Preview = "", ""
	return result{precheck.ExitCode(findings, api.SeverityBlocker), func(p *report.Printer) error {
		return p.Precheck(findings, api.SeverityBlocker)
	}}, findings, nil
}

func ofDiff(diff app.Diff, err error) (result, error) {
	if err != nil {
		return result{}, err
	}
	diff.Report.Next = ""
	return result{diff.ExitCode, func(p *report.Printer) error { return p.ProxyDiff(diff.Report) }}, nil
}

func (g *Guide) proxyDiff(ctx context.Context) (result, error) {
	if g.several() {
		return ofSeveral(g.Clusters.ProxyDiff(ctx, wholeMesh, g.diffOptions()))
	}
	return ofDiff(g.Clusters[0].ProxyDiff(ctx, wholeMesh, g.diffOptions()))
}

func (g *Guide) twin(ctx context.Context, request app.TwinRequest) (result, error) {
	if g.several() {
		return ofSeveral(g.Clusters.Twin(ctx, g.Command, request, g.diffOptions()))
	}
	return ofDiff(g.Clusters[0].Twin(ctx, request, g.diffOptions()))
}

// runWrite gives each cluster's report to ended. A cluster's error is the whole step's.
func (g *Guide) runWrite(ctx context.Context, command app.Command, ended func(*api.RunReport)) (result, error) {
	if g.several() {
		all, causes, err := g.Clusters.Write(ctx, command, func(r *api.RunReport) error {
			ended(r)
			return g.Printer.Turn(r)
		})
		return ofSeveral(all, errors.Join(causes, err))
	}
	r, err := g.Clusters[0].Write(ctx, command)
	if err != nil {
		return result{}, err
	}
	if ended(r); r.Outcome.ExitCode() == api.ExitOK {
		r.Next = ""
	}
	return result{r.Outcome.ExitCode(), func(p *report.Printer) error { return p.Result(r) }}, nil
}
