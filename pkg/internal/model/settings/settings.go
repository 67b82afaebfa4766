// Package settings works out what the new revision is installed with: the old one's settings, the user's files and
// their --set flags, as one value.
package settings

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Given is what the flags of one run say.
type Given struct {
	// File is the -f files with the --set flags on top. Without a file it is nil, and Sets holds those flags:
	// only the mesh's installer can tell what they mean.
	File *overlay.Overlay
	Sets []string
	// Declared is what the files of --snapshot install today's control plane with.
	Declared   *overlay.Overlay
	DeclaredBy api.Object
}

// Any reports whether there was a flag.
func (g Given) Any() bool { return g.File != nil || len(g.Sets) > 0 }

// Sources are all that settings come from.
type Sources struct {
	Given
	// Saved is the journal's overlay. SavedRecovered is set where that was worked out from the old revision.
	Saved          string
	SavedRecovered bool

	Mesh *mesh.Mesh
	// From is nil where files hold no control plane.
	From     *mesh.Revision
	Releases Releases
	To       release.Version
	Revision string
	// Adopted is set where someone else installs the new revision, so that nothing is taken from the old one.
	Adopted bool
}

// Settings are those of the new revision. The zero value has none.
type Settings struct {
	// Own is the part that the journal keeps, and All the whole: on Helm, Own over the old release's values.
	Own, All *overlay.Overlay
	// Recovered is set where they were worked out from the running revision. It holds that result, without any --set.
	Recovered *overlay.Overlay
	// Notes are what the operator should know about that.
	Notes []string
}

// gatewayKeys tell a gateway's values file that was taken for istiod's.
var gatewayKeys = []string{"autoscaling", "labels", "name", "networkGateway", "podDisruptionBudget", "service"}

// Resolve merges the sources. With an error about the old revision, it still returns what the user gave.
func Resolve(in Sources) (s Settings, err error) {
	installer := mesh.InstallerUnknown
	if in.From != nil {
		installer = in.From.Installer
	}
	recovered := in.File == nil && in.SavedRecovered
	if s.Own, err = in.own(installer); err != nil {
		return Settings{}, err
	}
	s.All = s.Own
	switch {
	case in.Adopted:
	case in.Declared != nil && in.Declared.IsOperator() == s.Own.IsOperator() &&
		(in.File == nil || !in.File.IsOperator()):
		s.All = unversioned(in.Declared).Under(s.Own)
	case installer == mesh.InstallerHelm && !s.Own.IsOperator():
		old := in.Releases.Named(mesh.ReleaseOf(in.From.Deployment))
		if old == nil || old.Chart != "istiod" {
			return s, fmt.Errorf("%s is not a release of Istio's istiod chart, or Helm keeps no Secret for it; "+
				"install revision %s the way that one was, then run canary to adopt it",
				mesh.ReleaseOf(in.From.Deployment).Ref(), in.Revision)
		}
		carried := Readdressed(old.Carried(in.To.String()), in.From.Name, in.Revision)
		s.All = carried.With(in.Revision, "revision").Under(s.Own)
		for _, key := range gatewayKeys {
			if _, set := s.Own.Get(key); set {
				s.Notes = append(s.Notes, "The istiod chart ignores "+key+", which is a value of the gateway chart. "+
					"-f and --set go to istiod alone; gateways keep their own values.")
			}
		}
	case installer == mesh.InstallerIstioctl && in.File == nil && in.Saved == "":
		return in.recover(s)
	case recovered && in.From != nil:
		// If that fails now, every difference counts as a loss.
		again, _, _ := recoverFrom(in.Mesh, in.From, in.To.String())
		s.Recovered = cmp.Or(again, s.All)
	}
	return s, nil
}

// unversioned leaves out what only says which revision a declaration installs.
func unversioned(o *overlay.Overlay) *overlay.Overlay {
	for _, path := range []string{"tag", "revision", "global.tag", "pilot.tag", "components.pilot.tag"} {
		for _, prefix := range []string{"", "spec.", "spec.values."} {
			o = o.With(nil, strings.Split(prefix+path, ".")...)
		}
	}
	return o
}

// own lays the flags over the journal's overlay. A file replaces that.
func (in Sources) own(installer mesh.Installer) (saved *overlay.Overlay, err error) {
	switch {
	case in.File != nil:
		return in.File, nil
	case in.Saved != "":
		if saved, err = Parse(in.Saved); err != nil {
			return nil, err
		}
	case in.Declared != nil:
		saved = overlay.Empty(in.Declared.IsOperator())
	case len(in.Sets) > 0 && (installer == mesh.InstallerHelm || installer == mesh.InstallerIstioctl):
		saved = overlay.Empty(installer == mesh.InstallerIstioctl)
	}
	if in.SavedRecovered && saved.IsOperator() {
		return withSets(saved, in.Sets)
	}
	return saved.Set(in.Sets)
}

// Parse reads an overlay that the journal keeps.
func Parse(saved string) (*overlay.Overlay, error) {
	return overlay.Parse([]overlay.File{{Name: "the journal's overlay", Data: []byte(saved)}}, nil)
}

func (in Sources) recover(given Settings) (Settings, error) {
	recovered, gaps, err := recoverFrom(in.Mesh, in.From, in.To.String())
	if err != nil {
		return given, err
	}
	all, err := withSets(recovered, in.Sets)
	return Settings{Own: all, All: all, Recovered: recovered, Notes: []string{
		fmt.Sprintf("Without -f, these settings were recovered from revision %s: %s.",
			in.From.Name, summary(recovered)),
		"Not recovered: " + strings.Join(gaps, "; ") + ". If you set any of those, pass your overlay with -f.",
	}}, err
}

// ChangesIstiod reports whether laying wanted over the installed settings would change the control plane.
// What is only about gateways and node agents does not.
func ChangesIstiod(installed, wanted *overlay.Overlay) bool {
	istiod := func(o *overlay.Overlay) *overlay.Overlay {
		if !o.IsOperator() {
			return o.With("", "revision").With("", "revisionTags")
		}
		spec, _ := o.Get("spec")
		o = overlay.Empty(true).With(spec, "spec").With("", "spec", "profile").With("", "spec", "revision")
		for _, part := range []string{"ingressGateways", "egressGateways", "gateways", "cni", "ztunnel"} {
			for _, section := range []string{"components", "values", "unvalidatedValues"} {
				o = o.With("", "spec", section, part)
			}
		}
		return o
	}
	return !istiod(installed.Under(wanted)).Equal(istiod(installed))
}
