package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/advice"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

// ExactTarget returns the command's target with the patch that --to left out. It downloads nothing.
func (s *Session) ExactTarget(ctx context.Context, command Command) (targets.Target, error) {
	if command.Support = s.Support; !command.To.AnyPatch {
		return command.Target, nil
	}
	driver := s.driver(command.IO)
	world, err := driver.Observe(ctx, observe.Needs{})
	if err != nil {
		return command.Target, err
	}
	return withPatch(ctx, driver, world, command.Target)
}

func withPatch(
	ctx context.Context, driver *live.Driver, w observe.World, t targets.Target,
) (targets.Target, error) {
	if !t.LacksPatch(w) {
		return t, nil
	}
	facts, err := driver.Fetch(ctx, t.PatchQuestions(w.Mesh))
	return t.WithPatch(w.Mesh, facts), err
}

// NoTarget is the error of a precheck that has no version to judge. It holds the advice on which to choose.
type NoTarget struct{ Report *api.AdviceReport } //nolint:errname // It is also an answer.

func (e *NoTarget) Error() string {
	example := release.Embedded().Newest().String()
	if route := e.Report.Advice.Route; len(route) > 0 {
		example = route[0].To
	}
	return "no upgrade is under way, so name the version to go to, as in --to " + example
}

func noTarget(m *mesh.Mesh, t targets.Target) error {
	running := advice.Running(m.Status().Revisions, t.FromRevision)
	if t.From.Known() || t.FromRevision != "" {
		source, err := m.Source(t.FromRevision, t.From, "")
		switch {
		case err != nil && t.FromRevision != "" && len(m.Revisions) > 0:
			return err
		case err == nil && source.Version.Known() && cmp.Or(t.From, source.Version).Admits(source.Version):
			t.From = source.Version
		}
		running = []release.Version{t.From}
	}
	err := noTargetFor(running, m.Snapshot, t)
	open, advises := errors.AsType[*NoTarget](err)
	if begun := targets.TakeOver(m, t.FromRevision); advises && begun != nil {
		open.Report.Next = "revision " + begun.ToRevision + " is installed already; to go on with it, run: " +
			firstStep(api.Advice{Route: []api.Hop{{To: begun.To}}}, t.FromRevision)
	}
	return err
}

func noTargetFor(running []release.Version, seen *snapshot.Snapshot, t targets.Target) error {
	if len(running) == 0 || !running[0].Known() {
		return errors.New("no istiod image or chart version tells which Istio runs; give it with --from")
	}
	given := advice.Give(t.Support, running, seen.KubeVersion)
	return &NoTarget{&api.AdviceReport{
		TypeMeta: api.Type("AdviceReport"), Cluster: seen.Cluster, Kubernetes: seen.KubeVersion,
		Advice: given, Next: firstStep(given, t.FromRevision),
	}}
}

// firstStep is empty where there is nowhere to go.
func firstStep(given api.Advice, fromRevision string) string {
	if len(given.Route) == 0 {
		return ""
	}
	hop := given.Route[0]
	step := phases.Plugin + " precheck --to " + hop.To
	if fromRevision != "" {
		step += " --from-revision " + fromRevision
	}
	if hop.Kubernetes != "" {
		return fmt.Sprintf("upgrade Kubernetes to %s, then run: %s", hop.Kubernetes, step)
	}
	return step
}

// advise names no target while an upgrade is, or may be, under way.
func advise(report *api.StatusReport, facts support.Catalog, underWay bool) {
	switch running := advice.Running(report.Revisions, report.FromRevision); {
	case len(running) == 0:
	case underWay:
		report.Advice = new(advice.Standing(facts, running))
	default:
		report.Advice = new(advice.Give(facts, advice.Running(report.Revisions, ""), report.Kubernetes))
		if strings.HasSuffix(report.Next, "--to VERSION") {
			report.Next = cmp.Or(firstStep(*report.Advice, ""), report.Next)
		}
	}
}
