package guide

import (
	"cmp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/advice"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// firstHop narrows a version that one upgrade cannot reach to the first hop on the way.
func (g *Guide) firstHop() {
	running := advice.Running(g.status.Revisions, g.Command.FromRevision)
	if g.goal != nil || len(running) == 0 {
		return
	}
	from := cmp.Or(g.Command.From, running[0])
	if !from.Known() || g.Command.To.Minor-from.Minor <= precheck.MaxHop {
		return
	}
	hops := precheck.Hops(release.Embedded(), from, g.Command.To, g.status.Kubernetes)
	g.Printer.Explain("Several upgrades", "One upgrade can cross two minors. Each of these is a whole upgrade, "+
		"with its own check and its own finalize:", "")
	for _, hop := range hops {
		remark := "from " + hop.From
		if hop.Kubernetes != "" {
			remark += ", once you have upgraded Kubernetes to " + hop.Kubernetes
		}
		g.Printer.Item(hop.To, remark)
	}
	to, _ := release.Parse(hops[0].To) // It is our own spelling.
	g.narrowTo(to)
}

// joinHop takes an upgrade under way for a hop, if the version that was asked for lies beyond it.
func (g *Guide) joinHop() {
	if to, err := release.Parse(g.status.To); err == nil && g.Command.To.Minor > to.Minor {
		g.narrowTo(to)
	}
}

// narrowTo sets aside what names the last hop's revision or programs.
func (g *Guide) narrowTo(to release.Version) {
	g.goal = new(g.Command)
	g.Command.To, g.Command.Revision, g.Command.IO.Istioctl.Path = to, "", ""
	if !strings.Contains(g.Command.Charts, "://") {
		g.Command.Charts = ""
	}
}

// nextHop reports whether a finalized upgrade was only a hop, and turns to the rest.
func (g *Guide) nextHop() bool {
	if g.goal == nil || g.status.Phase != api.PhaseFinalized {
		return false
	}
	g.goal.Given, g.goal.Overlays = g.Command.Given, g.Command.Overlays
	g.Command, g.goal, g.previewed = *g.goal, nil, false
	g.Command.From, g.Command.FromRevision = release.Version{}, ""
	return true
}
