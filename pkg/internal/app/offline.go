package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Snapshot reads every kind, since the upgrade that it will be judged for is not known yet.
func (s *Session) Snapshot(ctx context.Context) (*snapshot.Snapshot, error) {
	seen, err := s.Cluster.Read(ctx, snapshot.Resources())
	if err != nil {
		return nil, err
	}
	for _, r := range snapshot.Resources() {
		if reason := seen.Unseen(r); reason != "" {
			s.info("recorded as unseen: %s", reason)
		}
	}
	return seen, nil
}

// PrecheckOffline is Precheck for objects that were read from files.
func PrecheckOffline(seen *snapshot.Snapshot, istioNamespace string, target Target) (*api.PrecheckReport, error) {
	if !target.To.Known() {
		return nil, fmt.Errorf("name the version to go to, as in --to %s", release.Embedded().Newest())
	}
	m, err := mesh.Build(seen, istioNamespace)
	if err != nil {
		return nil, err
	}
	u, err := target.resolveOffline(m)
	if err != nil {
		return nil, err
	}
	report, err := judge(m, u, nil)
	if err != nil {
		return nil, err
	}
	switch report.Verdict {
	case api.VerdictBlocked:
		report.Next = "fix the blockers, then run the same command on fresh files"
	case api.VerdictUnknown:
		report.Next = "add what was not seen, or save all of it with: " + plugin + " snapshot FILE"
	}
	return report, nil
}

// resolveOffline lets --from stand in for a control plane that the files lack.
func (t Target) resolveOffline(m *mesh.Mesh) (upgrade, error) {
	if len(m.Revisions) > 0 {
		return t.resolve(m)
	}
	if anywhere, err := mesh.Build(m.Snapshot, ""); err != nil || len(anywhere.Revisions) > 0 {
		return upgrade{}, m.RequireIstio()
	}
	switch {
	case !t.From.Known():
		return upgrade{}, errors.New("the files hold no istiod Deployment to tell the running Istio version; give it with --from, or add the Deployment")
	case !t.From.AtLeast(oldestMinor, 0):
		return upgrade{}, fmt.Errorf("--from %s is older than this plugin knows; upgrade to 1.%d by hand first", t.From, oldestMinor)
	case t.To.Compare(t.From) <= 0 && (!t.To.AnyPatch || t.From.AnyPatch || !t.To.Admits(t.From)):
		return upgrade{}, fmt.Errorf("%s to %s is no upgrade; pass a newer version to --to", t.From, t.To)
	}
	if t.Revision == "" {
		t.Revision = t.To.Revision()
	}
	return upgrade{Target: t}, nil
}
