package guide

import (
	"context"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
)

var wholeMesh = app.PreviewTarget{AllNamespaces: true}

func (g *Guide) diffOptions() app.DiffOptions {
	return app.DiffOptions{Options: g.Command.IO.Preview, Waivers: g.Command.Waivers, FailOn: api.RiskHigh}
}

func (g *Guide) preview(ctx context.Context) error {
	g.announce("Step 3 of 6: preview", "This asks both control planes what they would send to each proxy, "+
		"and compares. It changes nothing.", "proxy-diff -A")
	diff, err := g.proxyDiff(ctx)
	details, err := g.showDiff(ctx, diff, err)
	if err != nil {
		return err
	}
	g.previewed = true
	return g.offer(ctx, "Go on to moving workloads", details)
}

func (g *Guide) previewOnTwins(ctx context.Context) (details func() error, err error) {
	g.announce("Preview", "This runs both versions of istiod on this machine, and compares what they would send.",
		"proxy-diff -A"+g.targetFlags())
	tools := g.Twin
	if g.goal != nil {
		tools = live.TwinTools{DownloadIstiod: tools.DownloadIstiod}
	}
	diff, err := g.twin(ctx, app.TwinRequest{
		Workloads: wholeMesh, Target: g.Command.Target, Tools: tools, Istioctl: g.Command.IO.Istioctl,
	})
	return g.showDiff(ctx, diff, err)
}

// showDiff shows a failure too, and goes on: each move has a preview of its own as a gate.
func (g *Guide) showDiff(ctx context.Context, diff result, failure error) (details func() error, err error) {
	if failure != nil {
		if ctx.Err() == nil {
			g.Printer.Error(failure)
		}
		return func() error { return nil }, nil
	}
	if err = diff.show(g.Printer); diff.exitCode != api.ExitOK {
		g.Printer.Explain("", "The workloads named above will not be moved until that is fixed, "+
			"or accepted with --waive proxy-diff:ID.", "")
	}
	return func() error { return diff.show(g.Printer.Wide()) }, err
}
