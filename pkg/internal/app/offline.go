package app

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Snapshot reads every kind, since the upgrade that it will be judged for is not known yet.
func (s *Session) Snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	seen, err := s.Cluster.Read(ctx, snapshot.Resources())
	if err != nil {
		return nil, err
	}
	s.driver(live.Options{}).AddSharedConfig(ctx, seen)
	said := sets.New("")
	for _, r := range snapshot.Resources() {
		if reason := seen.Unseen(r); !said.Has(reason) {
			said.Insert(reason)
			s.info("recorded as unseen: %s", reason)
		}
	}
	return seen, nil
}

// PrecheckOffline is Precheck for objects that were read from files.
func PrecheckOffline(
	ctx context.Context, seen *snapshot.Snapshot, istioNamespace string, target targets.Target, own *live.AtHand,
) (*api.PrecheckReport, error) {
	m, err := mesh.Build(seen, istioNamespace)
	if err != nil {
		return nil, err
	}
	if !target.To.Known() {
		return nil, noTarget(m, target)
	}
	if target.To.AnyPatch {
		target = target.WithPatch(m, observe.Facts{Version: own.Version, VersionOf: own.Name})
	}
	goal, err := upgrade.Inspect(observe.World{Mesh: m}, target)
	if err != nil {
		return nil, err
	}
	goal.Questions.Precheck = false
	var facts observe.Facts
	if own.Version.Compare(goal.To) == 0 {
		facts.Validation = own.Validate(ctx, seen)
	}
	report, err := goal.Precheck(m, facts)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	switch goal.Suggest(m, report); report.Verdict {
	case api.VerdictBlocked:
		report.Next = "fix the blockers, then run the same command on fresh files"
	case api.VerdictUnknown:
		report.Next = "add what was not seen, or save all of it with: " + phases.Plugin + " snapshot FILE"
	}
	return report, nil
}
