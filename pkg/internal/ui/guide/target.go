package guide

import (
	"context"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/app"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/advice"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// chooseTarget asks for what the flags leave open.
func (g *Guide) chooseTarget(ctx context.Context) (err error) {
	begun := g.status.TakeOver
	switch {
	case g.Command.To.Known():
	case begun != nil:
		if err = g.offer(ctx, "Go on with revision "+begun.ToRevision, func() error {
			return g.showStatus(g.Printer.Wide())
		}); err == nil {
			g.Command.To, err = release.Parse(begun.To)
		}
	default:
		err = g.chooseVersion(ctx)
	}
	if err != nil {
		return err
	}
	g.firstHop()
	return g.chooseOverlay(ctx)
}

// chooseOverlay asks where istioctl installed the mesh. Helm keeps its own values.
func (g *Guide) chooseOverlay(ctx context.Context) error {
	byIstioctl := func(r api.RevisionStatus) bool { return r.Installer == string(mesh.InstallerIstioctl) }
	if g.askedForOverlay || g.Command.Any() || g.status.TakeOver != nil ||
		!slices.ContainsFunc(g.status.Revisions, byIstioctl) {
		return nil
	}
	g.askedForOverlay = true
	g.Printer.Explain("", "The new control plane should get the overlay that Istio was installed from. "+
		"Without one, most of its settings are recovered from the cluster.", "")
	if g.several() {
		g.Printer.Explain("", "In its path, "+app.ContextWord+" stands for each cluster's context.", "")
	}
	for {
		path, err := g.askFor(ctx, "Overlay file to install", none)
		if err != nil || path == none || path == "-" {
			return err
		}
		if err = g.ReadOverlay(path, &g.Command); err == nil {
			g.answered = " -f " + path
			return nil
		}
		g.Printer.Error(err)
	}
}

const none = "none"

// chooseIstioctl follows a download that was declined.
func (g *Guide) chooseIstioctl(ctx context.Context) error {
	path, err := g.askFor(ctx, "Path of the istioctl to use", none)
	if path != none {
		g.Command.IO.Istioctl.Path = path
	}
	return err
}

func (g *Guide) chooseVersion(ctx context.Context) error {
	running := advice.Running(g.status.Revisions, g.Command.FromRevision)
	if g.Command.From.Known() {
		running = []release.Version{g.Command.From}
	} else if len(running) == 0 {
		g.Printer.Explain("", "No istiod image tells the running version, so name both.",
			"guide --from VERSION --to VERSION")
		return errQuit
	}
	given := advice.Give(g.Clusters[0].Support, running, g.status.Kubernetes)
	standing := append([]string{"Istio " + given.Running[0].Summary}, given.Notes...)
	g.Printer.Explain("Where to", strings.Join(standing, " "), "")
	if len(given.Reachable) == 0 {
		g.Printer.Explain("", "The plugin knows no newer release. If there is one, name it.", "guide --to VERSION")
		return errQuit
	}
	g.Printer.Explain("", "One upgrade can reach:", "")
	for _, choice := range given.Reachable {
		g.Printer.Item(choice.Version, strings.TrimPrefix(choice.Summary, choice.Version+" "))
	}
	suggestion := suggestedMinor(given)
	for {
		answer, err := g.askFor(ctx, "Istio version to install", suggestion)
		if err != nil {
			return err
		}
		if g.Command.To, err = release.Parse(answer); err == nil {
			return nil
		}
		g.Printer.Error(err)
	}
}
