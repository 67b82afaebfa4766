package health

import (
	"errors"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Installed reads back what the installer did, because it can exit 0 having done too little or too much.
func Installed(before, after *mesh.Mesh, name string, to release.Version) error {
	for _, tag := range after.Tags {
		if earlier := before.Tag(tag.Name); tag.Touches(name) && (earlier == nil || !earlier.Touches(name)) {
			return fmt.Errorf("the installer pointed tag %s at the new revision, which it was not asked to", tag.Name)
		}
	}
	for _, tag := range before.Tags {
		if after.Tag(tag.Name) == nil {
			return fmt.Errorf("the installer deleted tag %s; put it back with: istioctl tag set %[1]s --revision %s",
				tag.Name, tag.Revision)
		}
	}
	switch revision := after.Revision(name); {
	case revision == nil || revision.Injector == nil:
		return fmt.Errorf("the installer reported success, but revision %s or its injector is not in the cluster", name)
	case revision.Version.Known() && !to.Admits(revision.Version):
		return fmt.Errorf("the installer left revision %s running Istio %s, not %s", name, revision.Version, to)
	case revision.Starting() != "":
		return errors.New("the wait for the new revision ended, but " + revision.Starting())
	}
	return nil
}
