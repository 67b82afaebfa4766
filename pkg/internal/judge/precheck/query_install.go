package precheck

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// helmOwner is the Helm release that an object belongs to, or the zero value.
type helmOwner struct{ namespace, name string }

func helmOwnerOf(object metav1.Object) helmOwner {
	if object == nil {
		return helmOwner{}
	}
	annotations := object.GetAnnotations()
	return helmOwner{annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"]}
}

// overlayValues returns the overlay as Helm values, and nothing without one. It is the only place
// that shows the values of charts other than istiod's.
func (c *Check) overlayValues() Document {
	if c.in.Overlay == nil {
		return Document{}
	}
	return c.Planned().fromOverlay()
}

// overlaySets reports whether the overlay has a boolean with that value at a dotted path.
func (c *Check) overlaySets(path string, want bool) bool {
	setting, _ := settingIn(c.overlayValues(), path)
	return setting.is(want)
}

// chosenValues returns the install values that the user wrote, without the chart's defaults.
func (s Settings) chosenValues() Document {
	if s.revision == nil {
		return s.fromOverlay()
	}
	chosen := parseKey(s.revision.ValuesConfigMap, "original-values")
	if s.check.Sees(snapshot.ConfigMaps.Resource) && chosen.root == nil {
		s.check.CannotSee("the install values of revision "+s.revision.Name, "Pass the install overlay with -f.")
	}
	return chosen
}

// imageNameAndTag returns the last part of an image's repository, and its tag if that is a version.
func imageNameAndTag(image string) (string, *version.Version) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ := strings.Cut(image[strings.LastIndex(image, "/")+1:], ":")
	parsed, err := version.ParseGeneric(tag)
	if err != nil {
		return name, nil
	}
	return name, parsed
}
