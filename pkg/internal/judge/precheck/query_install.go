package precheck

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// HelmOwner is the Helm release that an object belongs to, or the zero value.
type HelmOwner struct{ Namespace, Name string }

func HelmOwnerOf(object metav1.Object) HelmOwner {
	if object == nil {
		return HelmOwner{}
	}
	annotations := object.GetAnnotations()
	return HelmOwner{annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"]}
}

// OverlayValues returns the overlay as Helm values, or after the install those that the new revision was given.
// It is the only place that shows the values of charts other than istiod's.
func (c *Check) OverlayValues() Document {
	switch {
	case c.judgesInstalled():
		return ParseKey(c.Planned().Revision.ValuesConfigMap, "original-values")
	case c.Overlay != nil:
		return c.Planned().FromOverlay()
	}
	return Document{}
}

// OverlaySets reports whether the overlay has a boolean with that value at a dotted path.
func (c *Check) OverlaySets(path string, want bool) bool {
	setting, _ := SettingIn(c.OverlayValues(), path)
	return setting.Is(want)
}

// ChosenValues returns the install values that the user wrote, without the chart's defaults.
func (s Settings) ChosenValues() Document {
	if s.Revision == nil {
		return s.FromOverlay()
	}
	chosen := ParseKey(s.Revision.ValuesConfigMap, "original-values")
	if s.check.Sees(snapshot.ConfigMaps.Resource) && chosen.Root == nil {
		s.lacksValues()
	}
	return chosen
}

// ImageNameAndTag returns the last part of an image's repository, and its tag if that is a version.
func ImageNameAndTag(image string) (string, *version.Version) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	parsed, err := version.ParseGeneric(tag)
	if err != nil {
		return name, nil
	}
	return name, parsed
}

// InstalledByIstioctl reports whether istioctl installs the new revision.
func (c *Check) InstalledByIstioctl() bool {
	if c.Overlay != nil {
		return c.Overlay.IsOperator()
	}
	revision := c.Planned().Revision
	return revision != nil && revision.Installer == mesh.InstallerIstioctl
}
