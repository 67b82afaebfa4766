package precheck

import (
	"regexp"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Patch is one patch of an EnvoyFilter.
type Patch = networking.EnvoyFilter_EnvoyConfigObjectPatch

// Up to 1.20 each revision installed its own telemetry as EnvoyFilters.
var telemetryFilterName = regexp.MustCompile(`^(tcp-)?(stats-filter|metadata-exchange|stackdriver-filter|` +
	`stackdriver-sampling-accesslog-filter)-1\.\d+(-|$)`)

// ShippedWithIstio reports whether an object is an EnvoyFilter that Istio's own installer made.
func ShippedWithIstio(config metav1.Object) bool {
	_, isFilter := config.(*snapshot.EnvoyFilter)
	return isFilter && config.GetLabels()[mesh.RevisionLabel] != "" && telemetryFilterName.MatchString(config.GetName())
}

// UserFilters leaves out the EnvoyFilters that Istio's own installer made, which each revision brings anew.
func (c *Check) UserFilters() []*snapshot.EnvoyFilter {
	return slices.DeleteFunc(snapshot.EnvoyFilters.In(c.Snapshot), func(f *snapshot.EnvoyFilter) bool {
		return ShippedWithIstio(f)
	})
}

// EachPatch reports the user's EnvoyFilters that have a patch which passes a test.
func EachPatch(test func(*Patch) bool) func(*Check) {
	return func(c *Check) {
		for _, filter := range c.UserFilters() {
			if slices.ContainsFunc(filter.Spec.GetConfigPatches(), test) {
				c.Found(snapshot.EnvoyFilters.Ref(filter))
			}
		}
	}
}
