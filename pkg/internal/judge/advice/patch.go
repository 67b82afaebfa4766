package advice

import (
	"cmp"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/support"
)

// Patch says which patch a bare minor means where no istioctl or chart tells, and why.
// Source is the revision to leave, if that is known, and name the one that was given for the new revision, if any.
func Patch(
	facts support.Catalog, minor release.Version, installed []*mesh.Revision, source *mesh.Revision, name string,
) (release.Version, string) {
	meant, why := facts.Latest(minor), fmt.Sprintf("the newest patch known on %s", facts.Date)
	if meant.Suffix = minor.Suffix; meant.AnyPatch {
		meant.AnyPatch, why = false, "as no patch of it is known"
	}
	var newest *mesh.Revision
	for _, r := range installed {
		// Beside the source, a revision of this minor is the target that someone has installed already.
		isTarget := r != source && cmp.Or(name, r.Name) == r.Name
		if minor.Admits(r.Version) && (isTarget || r.Version.Compare(meant) > 0) &&
			(newest == nil || r.Version.Compare(newest.Version) > 0) {
			newest = r
		}
	}
	if newest != nil {
		return newest.Version, "which revision " + newest.Name + " runs"
	}
	return meant, why
}
