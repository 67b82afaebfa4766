package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func (g *Goal) sources(w observe.World) settings.Sources {
	return settings.Sources{
		Given: g.Given, Mesh: w.Mesh, From: w.Mesh.Revision(g.FromRevision), Releases: w.Releases,
		To: g.To, Revision: g.Revision,
	}
}

// settle works out the settings, and whether they are to be installed.
// What is not installed is never saved as if it were.
func (g *Goal) settle(w observe.World, private *record.Private) (err error) {
	r, installed := g.Record, w.Mesh.Revision(g.Revision)
	in := g.sources(w)
	in.Saved, in.SavedRecovered = private.Overlay, r.Recovered
	in.Adopted = r.Adopted && installed != nil
	if g.settings, err = settings.Resolve(in); err != nil {
		return err
	}
	own := string(g.settings.Own.YAML())
	changed := g.Any() && own != private.Overlay
	install, err := g.needsInstall(w.Mesh, changed)
	switch {
	case err != nil:
		return err
	case install || r.Phase == api.PhaseInstalling:
		private.Overlay, private.Shared, r.Recovered = own, "", g.settings.Recovered != nil
		g.Notes = append(g.Notes, g.settings.Notes...)
	case changed:
		if err := g.onlyForShared(w, private); err != nil {
			return err
		}
	}
	g.shared, g.carry = g.settings.All, r.Recovered || g.settings.Recovered != nil || g.settings.All == nil
	if private.Shared != "" {
		if g.shared, err = settings.Parse(private.Shared); err != nil {
			return err
		}
		g.carry = r.Recovered && g.shared.Equal(g.settings.Own) && g.File == nil
	}
	if g.whatIf = install; install {
		if g.Questions.Install, err = g.install(w); err != nil {
			return err
		}
	}
	if g.movesComponents(w.Mesh) && g.shared.IsOperator() {
		g.Questions.Shared = new(g.request(w.Mesh, g.shared))
	}
	return nil
}

// needsInstall is also true for an install that was cut short, and for one whose overlay has changed.
func (g *Goal) needsInstall(m *mesh.Mesh, changed bool) (bool, error) {
	revision, r := m.Revision(g.Revision), g.Record
	const first = "first run: " + phases.Plugin + " rollback --keep-revision"
	switch {
	case m.Tag(g.Revision) != nil || g.Revision == mesh.Default:
		return false, fmt.Errorf("%q is a tag's name, so it cannot name a revision; choose another with --revision",
			g.Revision)
	case revision != nil && revision.Version.Known() && !g.To.Admits(revision.Version):
		return false, fmt.Errorf("revision %s exists and runs Istio %s, not %s; choose another name with --revision",
			g.Revision, revision.Version, g.To)
	case g.Verb == phases.Promote && !g.foresees,
		revision != nil && (r.Adopted || r.Phase != api.PhaseInstalling && !changed):
		return false, requireNewRevision(m, g.Revision)
	case r.Phase == api.PhaseInstalling || revision == nil:
		return true, nil
	}
	for _, tag := range m.Tags {
		if !tag.Ours() && tag.Touches(g.Revision) {
			return false, fmt.Errorf("the overlay differs from the one installed, and installing again could delete "+
				"tag %s; %s", tag.Name, first)
		}
	}
	if r.Phase != api.PhaseCanary {
		return false, errors.New("the overlay differs from the one installed, and promote has begun; " + first)
	}
	return true, nil
}

func requireNewRevision(m *mesh.Mesh, name string) error {
	if revision := m.Revision(name); revision == nil || revision.Injector == nil {
		return fmt.Errorf("revision %s or its injector is gone; install it again, or run: %s rollback",
			name, phases.Plugin)
	}
	return nil
}

// onlyForShared takes new settings for istioctl's gateways and node agents, and refuses any for the installed istiod.
func (g *Goal) onlyForShared(w observe.World, private *record.Private) error {
	installed, _ := settings.Parse(private.Overlay) // Without one, nothing is known to be installed.
	if r := w.Releases.Named(mesh.ReleaseOf(w.Mesh.Revision(g.Revision).Deployment)); r != nil {
		installed = cmp.Or(r.Values, overlay.Empty(false))
	}
	// A whole overlay cannot be compared with settings that were recovered, or that someone else installed.
	comparable := g.File == nil || installed != nil && (!installed.IsOperator() || !g.Record.Recovered)
	if comparable && settings.ChangesIstiod(cmp.Or(installed, overlay.Empty(g.settings.Own.IsOperator())),
		g.settings.Own) {
		how := "run canary with them, which installs them"
		if g.Record.Adopted {
			how = "change them with the tool that installed it"
		}
		return fmt.Errorf("-f or --set would change the settings of revision %s, which %s does not install; "+
			"leave them out, or %s", g.Revision, g.Verb, how)
	}
	if g.settings.Own.IsOperator() {
		private.Shared = string(g.settings.Own.YAML())
		g.Notes = append(g.Notes, "The overlay given now is only for gateways and node agents. "+
			"istiod keeps the settings that it was installed with.")
	}
	return nil
}

func (g *Goal) request(m *mesh.Mesh, o *overlay.Overlay) settings.Request {
	cni := slices.ContainsFunc(m.Workloads, (*mesh.Workload).IsCNI)
	return settings.Request{Overlay: o, Revision: g.Revision, IstioNamespace: m.IstioNamespace, Version: g.To, CNI: cni}
}

// install uses the tool that installed the old revision, as installers must not be mixed.
func (g *Goal) install(w observe.World) (install *step.Install, err error) {
	install = &step.Install{Revision: g.Revision, Version: g.To, Remote: w.Mesh.Primary != nil}
	switch {
	case !g.Questions.Helm:
		install.Overlay, err = g.request(w.Mesh, g.settings.All).ControlPlane()
	case g.settings.All.IsOperator():
		err = errors.New("the overlay is an IstioOperator, but Helm installed this mesh; " +
			"pass Helm values with -f, or none to carry the old ones over")
	case g.Record.Helm == nil:
		err = requireNewRevision(w.Mesh, g.Revision)
	default:
		install.Helm = g.input(w).Helm().Install(g.To, g.settings.All)
	}
	return install, err
}

// movesComponents reports whether one of istioctl's own gateways or node agents is to move.
func (g *Goal) movesComponents(m *mesh.Mesh) bool {
	return slices.ContainsFunc(m.Workloads, func(w *mesh.Workload) bool {
		if w.Object == nil || w.Object.GetLabels()[mesh.OwnerNamespaceLabel] == "" {
			return false
		}
		inScope := g.Whole() && g.Verb == phases.Promote || slices.Contains(g.Namespaces, w.Ref.Namespace)
		moves := w.Role == mesh.RoleComponentGateway || g.NodeAgents && w.Role == mesh.RoleNodeAgent
		return inScope && moves && w.Object.GetLabels()[mesh.RevisionLabel] == g.FromRevision
	})
}

// withoutUnfinishedInstall hides what an install that was cut short has left, unless something uses it.
// The precheck then judges the overlay again, and does not stop the run that would complete the install.
func withoutUnfinishedInstall(m *mesh.Mesh, r *record.Record) *mesh.Mesh {
	if r.Phase != api.PhaseInstalling || r.Adopted || len(m.Residents(r.ToRevision, "")) > 0 {
		return m
	}
	s := m.Snapshot.Clone()
	for _, kind := range snapshot.Resources() {
		s.Set(kind, slices.DeleteFunc(slices.Clone(s.Objects(kind)), func(o metav1.Object) bool {
			return o.GetLabels()[mesh.RevisionLabel] == r.ToRevision && o.GetLabels()[mesh.ComponentLabel] == "Pilot"
		}))
	}
	return m.With(s)
}
