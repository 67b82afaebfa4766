// Package targets works out which upgrade is meant, from the flags, the journal and the mesh. It does no I/O.
package targets

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

var oldest = release.Upgradable.From[0].AsGiven()

// Target is the upgrade that the operator asks for. What is left out comes from the journal or the cluster.
type Target struct {
	From, To               release.Version
	FromRevision, Revision string
	settings.Given
	// HostGiven is what the flags say for a remote's primary.
	HostGiven settings.Given
	Waivers   []string
	// Reasons holds those of some waivers.
	Reasons      map[string]string
	SkipIstioctl bool
	// Charts is --charts, in the form that the journal keeps.
	Charts string
	// Support is what is known of patches and support, and on which day that is judged.
	Support support.Catalog

	// Resolved says what a --to without a patch was taken for.
	Resolved string
}

// Sides names the versions and the revisions.
func (t Target) Sides() api.Upgrade {
	return api.Upgrade{From: t.From.String(), To: t.To.String(), FromRevision: t.FromRevision, ToRevision: t.Revision}
}

// Continues reports whether the target names nothing but the upgrade in the record.
func (t Target) Continues(r *record.Record) bool {
	return (!t.To.Known() || t.To.Admits(t.Within(r).To)) && cmp.Or(t.Revision, r.ToRevision) == r.ToRevision &&
		cmp.Or(t.FromRevision, r.FromRevision) == r.FromRevision
}

// Repeats reports whether the target is that of an upgrade which is finished.
func (t Target) Repeats(r *record.Record) bool {
	return phases.Of(r) == api.PhaseFinalized && t.Continues(r)
}

// Within fills in a target from the upgrade that is under way.
func (t Target) Within(r *record.Record) Target {
	t.To, _ = release.Parse(r.To) // It was checked when the journal was read.
	t.FromRevision, t.Revision = r.FromRevision, r.ToRevision
	return t
}

// Resolve finds the revision to upgrade from, and refuses what is no upgrade.
func (t Target) Resolve(m *mesh.Mesh) (Target, error) {
	if !t.To.Known() {
		return t, fmt.Errorf("no upgrade is under way, so name the version to go to, as in --to %s",
			release.Embedded().Newest())
	}
	named := t.Revision != ""
	if byHand := m.Successor(t.FromRevision); !named && byHand != nil && t.To.Admits(byHand.Version) {
		t.Revision = byHand.Name
	}
	t.Revision = cmp.Or(t.Revision, t.To.Revision())
	if len(m.Revisions) == 0 {
		return t, t.checkWithoutIstiod(m)
	}
	source, err := m.Source(t.FromRevision, t.From, t.Revision)
	if err != nil {
		return t, err
	}
	t.FromRevision = source.Name
	if !t.From.Known() || t.From.Admits(source.Version) {
		t.From = source.Version
	}
	switch {
	case !t.From.Known():
		err = fmt.Errorf("the image of %s does not tell its version; give it with --from", source.Ref())
	case !t.From.Has(release.Upgradable):
		err = fmt.Errorf("Istio %s is older than this plugin knows; upgrade to %s by hand first", t.From, oldest)
	case t.To.Compare(t.From) < 0:
		err = fmt.Errorf("%s to %s is a downgrade, which Istio does not support; to undo an unfinished upgrade, run: "+
			"%s rollback", t.From, t.To, phases.Plugin)
	case t.To.Admits(t.From) && (!named || t.Revision == source.Name):
		err = fmt.Errorf(
			"revision %s already runs Istio %s; pass a newer version to --to, or another name to --revision",
			source.Name, t.From)
	}
	return t, err
}

// checkWithoutIstiod lets --from stand in for a control plane that files lack.
func (t Target) checkWithoutIstiod(m *mesh.Mesh) error {
	switch anywhere, err := mesh.Build(m.Snapshot, ""); {
	case err != nil || len(anywhere.Revisions) > 0:
		return m.RequireIstio()
	case !t.From.Known():
		return errors.New("the files hold no istiod Deployment to tell the running Istio version; " +
			"give it with --from, or add the Deployment")
	case !t.From.Has(release.Upgradable):
		return fmt.Errorf("--from %s is older than this plugin knows; upgrade to %s by hand first", t.From, oldest)
	case t.To.Compare(t.From) <= 0:
		return fmt.Errorf("%s to %s is no upgrade; pass a newer version to --to", t.From, t.To)
	}
	return nil
}
