package settings

import (
	"errors"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Request says which revision to make of an overlay.
type Request struct {
	Overlay                  *overlay.Overlay
	Revision, IstioNamespace string
	Version                  release.Version
	// CNI is set where the mesh runs Istio's CNI, whether or not the overlay installs it.
	CNI bool
}

// cniProfiles are the built-in profiles that turn the CNI component on.
var cniProfiles = []string{"ambient", "openshift", "openshift-ambient"}

// Whole returns the whole overlay, aimed at the request's revision and namespace.
func (r Request) Whole() (*overlay.Overlay, error) {
	if r.Overlay != nil && !r.Overlay.IsOperator() {
		return nil, errors.New("the overlay holds Helm values, but this mesh is installed by istioctl; " +
			"pass its IstioOperator file with -f")
	}
	o := r.Overlay.With(r.Revision, "spec", "revision").With(r.IstioNamespace, "metadata", "namespace")
	if has(o, "spec", "namespace") {
		o = o.With(r.IstioNamespace, "spec", "namespace")
	}
	o = withValue(o, r.IstioNamespace, "global", "istioNamespace")
	o = withValue(o, r.Revision, "revision")
	o = withValue(o, []any{}, "revisionTags")
	return withValue(o, "", "defaultRevision"), nil
}

// ControlPlane returns the overlay without the parts that all revisions share.
func (r Request) ControlPlane() (*overlay.Overlay, error) {
	o, err := r.Whole()
	if err != nil {
		return nil, err
	}
	// With the component off, the injector would go back to privileged init containers.
	// istioctl overwrites this in values, and leaves only the unvalidated one alone.
	useCNI := []string{"pilot", "cni", "enabled"}
	if r.Version.Has(release.IstioCNIValue) {
		useCNI = []string{"istio_cni", "enabled"}
	}
	if r.CNI || installsCNI(o) && !hasValue(o, useCNI...) {
		o = o.With(true, inSpec("unvalidatedValues", useCNI)...)
	}
	o = o.With(false, "spec", "components", "cni", "enabled")
	if r.Version.Has(release.ZtunnelComponent) {
		o = o.With(false, "spec", "components", "ztunnel", "enabled")
	}
	for component, builtIn := range map[string]string{
		"ingressGateways": "istio-ingressgateway", "egressGateways": "istio-egressgateway",
	} {
		// Older istioctls merge this list with the profile's by name, so an empty one would not do.
		o = o.With([]any{map[string]any{"name": builtIn, "enabled": false}}, "spec", "components", component)
		// This value turns on even the gateways that the list turns off.
		if hasValue(o, "gateways", builtIn, "enabled") {
			o = withValue(o, false, "gateways", builtIn, "enabled")
		}
	}
	return o, nil
}

func installsCNI(o *overlay.Overlay) bool {
	if enabled, stated := o.Get("spec", "components", "cni", "enabled"); stated {
		return enabled == true
	}
	return slices.Contains(cniProfiles, o.Text("spec", "profile"))
}

func has(o *overlay.Overlay, path ...string) bool {
	_, found := o.Get(path...)
	return found
}

func hasValue(o *overlay.Overlay, path ...string) bool {
	return has(o, inSpec("values", path)...) || has(o, inSpec("unvalidatedValues", path)...)
}

// withValue sets a Helm value, and drops the unvalidated one that would win over it.
func withValue(o *overlay.Overlay, value any, path ...string) *overlay.Overlay {
	if rival := inSpec("unvalidatedValues", path); has(o, rival...) {
		o = o.With(nil, rival...)
	}
	return o.With(value, inSpec("values", path)...)
}

func inSpec(section string, path []string) []string {
	return append([]string{"spec", section}, path...)
}
