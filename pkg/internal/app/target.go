package app

import (
	"cmp"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Target is the upgrade that the operator asks for. What is left out comes from the journal or the cluster.
type Target struct {
	From, To               release.Version
	FromRevision, Revision string
	Overlay                *overlay.Overlay
	// Sets are the --set flags, where no file came with them. Overlay then holds only those.
	Sets         []string
	Waivers      []string
	SkipIstioctl bool
}

// upgrade is a target with every part known.
type upgrade struct {
	Target
	// source is nil only where a snapshot holds no control plane.
	source *mesh.Revision
	// settings are all that the new revision is installed with: the overlay, or what it is laid over.
	settings *overlay.Overlay
	// recovered is set where they were worked out from the running revision.
	recovered bool
}

func (u upgrade) sides() api.Upgrade {
	return api.Upgrade{From: u.From.String(), To: u.To.String(), FromRevision: u.FromRevision, ToRevision: u.Revision}
}

// continues reports whether the target names nothing but the upgrade in the record.
func (t Target) continues(record *plan.Record) bool {
	to, _ := release.Parse(record.To) // An unreadable version matches no target.
	return (!t.To.Known() || t.To.Admits(to)) && cmp.Or(t.Revision, record.ToRevision) == record.ToRevision &&
		cmp.Or(t.FromRevision, record.FromRevision) == record.FromRevision
}

// completedBy fills in a target from the upgrade that is under way.
func (t Target) completedBy(record *plan.Record, private *plan.Private) (Target, error) {
	var err error
	if t.To, err = release.Parse(record.To); err != nil {
		return t, fmt.Errorf("the journal's target version: %w", err)
	}
	t.FromRevision, t.Revision = record.FromRevision, record.ToRevision
	t.Waivers = mergeWaivers(record.Waivers, t.Waivers)
	if t.hasFile() || private.Overlay == "" {
		return t, nil
	}
	saved := []overlay.File{{Name: "the journal's overlay", Data: []byte(private.Overlay)}}
	if t.Overlay, err = overlay.Parse(saved, t.Sets); err == nil && record.Recovered {
		t.Overlay, err = installer.WithSets(t.Overlay, t.Sets)
	}
	t.Sets = nil
	return t, err
}

// hasFile reports whether the overlay is a whole one, and not only --set flags.
func (t Target) hasFile() bool { return t.Overlay != nil && len(t.Sets) == 0 }

// resolve finds the revision to upgrade from, and refuses what is no upgrade.
func (t Target) resolve(m *mesh.Mesh) (upgrade, error) {
	if !t.To.Known() {
		return upgrade{}, fmt.Errorf("no upgrade is under way, so name the version to go to, as in --to %s", release.Embedded().Newest())
	}
	named := t.Revision != ""
	t.Revision = cmp.Or(t.Revision, t.To.Revision())
	source, err := m.Source(t.FromRevision, t.From, t.Revision)
	if err != nil {
		return upgrade{}, err
	}
	t.FromRevision = source.Name
	if !t.From.Known() || t.From.Admits(source.Version) {
		t.From = source.Version
	}
	switch {
	case !t.From.Known():
		return upgrade{}, fmt.Errorf("the image of %s does not tell its version; give it with --from", source.Ref())
	case !t.From.AtLeast(oldestMinor, 0):
		return upgrade{}, fmt.Errorf("Istio %s is older than this plugin knows; upgrade to 1.%d by hand first", t.From, oldestMinor)
	case t.To.Compare(t.From) < 0 && !t.To.Admits(t.From):
		return upgrade{}, fmt.Errorf("%s to %s is a downgrade, which Istio does not support; to undo an unfinished upgrade, run: %s rollback", t.From, t.To, plugin)
	case t.To.Admits(t.From) && (!named || t.Revision == source.Name):
		return upgrade{}, fmt.Errorf("revision %s already runs Istio %s; pass a newer version to --to, or another name to --revision", source.Name, t.From)
	}
	return upgrade{Target: t, source: source, settings: t.Overlay}, nil
}

const oldestMinor = 14
