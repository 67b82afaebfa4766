package guide

import (
	"io"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/ui/report"
)

func TestAFarVersionIsReachedHopByHop(t *testing.T) {
	var screen strings.Builder
	g := &Guide{Printer: report.New(io.Discard, &screen, report.Options{})}
	g.Command.To, g.Command.IO.Istioctl.Path = release.OfImage(":1.32.0"), "istioctl-1.32"
	var hops []string
	for running, more := "1.27.9", true; more; more = g.nextHop() {
		g.status = &api.StatusReport{
			Kubernetes: "v1.31.0", Revisions: []api.RevisionStatus{{Name: "a", Installed: true, Version: running}},
		}
		g.firstHop()
		hops = append(hops, strings.TrimSpace(g.Command.To.AsGiven()+" "+g.Command.IO.Istioctl.Path))
		running, g.status.Phase = g.Command.To.String(), api.PhaseFinalized
	}
	// Istio 1.31 needs Kubernetes 1.32.
	if got := strings.Join(hops, ", "); got != "1.29, 1.31, 1.32.0 istioctl-1.32" ||
		!strings.Contains(screen.String(), "from 1.29, once you have upgraded Kubernetes to 1.32") {
		t.Errorf("got %s after:\n%s", got, &screen)
	}
}

func TestAHopUnderWayIsJoinedAndARollbackEndsTheWalk(t *testing.T) {
	g := &Guide{status: &api.StatusReport{Phase: api.PhaseRolledBack, Upgrade: api.Upgrade{To: "1.29.10"}}}
	g.Command.To = release.OfImage(":1.32.0")
	if g.joinHop(); g.Command.To.String() != "1.29.10" || g.nextHop() {
		t.Errorf("got %+v", g.Command)
	}
}
