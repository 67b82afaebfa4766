package settings

import (
	"cmp"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

// Retargeted returns an IstioOperator or Helm values without what ties them to version from.
func Retargeted(o *overlay.Overlay, from, to string) *overlay.Overlay {
	if !o.IsOperator() {
		return Unpinned(o, from, to)
	}
	for _, under := range []string{"spec", "spec.components.pilot", "spec.values", "spec.unvalidatedValues"} {
		o = Unpinned(o, from, to, strings.Split(under, ".")...)
	}
	return o
}

// Foresee is Resolve for a revision that is only tried out, and so can do without Helm's record and with any installer.
// Declared is what files say the old revision has, if anything. Tool is the one that the user has named, if any.
func Foresee(in Sources, declared *overlay.Overlay, tool mesh.Installer) (s Settings, err error) {
	values := func(old *overlay.Overlay) (*overlay.Overlay, error) {
		own, err := cmp.Or(in.File, overlay.Empty(false)).Set(in.Sets)
		return Readdressed(old, in.From.Name, in.Revision).Under(own), err
	}
	if declared != nil {
		declared = Retargeted(declared, in.From.Version.String(), in.To.String())
	}
	switch {
	case in.File.IsOperator():
		s.All = in.File
	case declared.IsOperator() && in.File == nil:
		s.All, err = declared.Set(in.Sets)
	case declared != nil:
		s.All, err = values(declared.Values())
	case in.Releases.Named(mesh.ReleaseOf(in.From.Deployment)) != nil && tool != mesh.InstallerIstioctl:
		return Resolve(in)
	case in.File == nil && cmp.Or(tool, in.From.Installer) != mesh.InstallerHelm:
		return in.recover(s)
	default:
		if s.Recovered, _, err = recoverFrom(in.Mesh, in.From, in.To.String()); err == nil {
			s.All, err = values(s.Recovered.Values())
		}
	}
	return s, err
}
