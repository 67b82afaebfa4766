package upgrade

import (
	"cmp"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Goal is an intent with every part known.
type Goal struct {
	Intent
	Cell phases.Cell
	// Record and Private are the journal as it is to be saved first. A rollback and finalize only read the latter.
	Record       *record.Record
	Private      *record.Private
	savesPrivate bool
	// Questions must be answered before Decide.
	Questions observe.Questions
	// Notes go before the plan's own.
	Notes []string

	settings settings.Settings
	// whatIf is set while those are not what the new revision runs.
	whatIf bool
	// foresees is set for the dry run of a promote before its canary.
	foresees bool
	// takeOver is the note of a run that adopts a revision.
	takeOver string
	// shared is what istioctl's gateways and node agents are rendered from. With carry, gateways are not.
	shared *overlay.Overlay
	carry  bool
	// hostSettings are those that a remote's primary is to give the new revision.
	place        clusters.Place
	hostSettings settings.Settings
	policy       policy.Policy
}

// Admit looks an intent up in the table, and works out the upgrade from the flags, the journal and the mesh.
func Admit(w observe.World, intent Intent) (Goal, *Verdict) {
	current := w.Current()
	g := Goal{Intent: intent, Cell: phases.RowOf(phases.Of(current)).Cells[intent.Verb], Record: current}
	if verdict := refuseManagedMesh(w.Mesh, current); verdict != nil {
		return g, verdict
	}
	if g.Verb == phases.Canary && g.Repeats(current) {
		g.Cell = phases.Same
	}
	if g.foresees = g.ahead(current); g.foresees {
		g.Cell = phases.Promotes
	}
	if !g.Cell.Runs() {
		return g, refuse(g.Verb, g.Cell, current)
	}
	if w.Record == nil && current != nil {
		current.Helm = g.helmReleases(w.Mesh, current.FromRevision, current.ToRevision)
		g.Notes = append(g.Notes, "The journal is lost, so the way back was read from the objects' own annotations.")
	}
	if g.forward() {
		return g, g.admitMove(w)
	}
	if g.Target = g.Within(current); g.Verb == phases.Finalize {
		g.Questions = observe.Questions{UsersOf: current.FromRevision, Machines: true}
	}
	if w.Unread != nil {
		return g, fail(w.Unread)
	}
	return g, nil
}

func (g *Goal) admitMove(w observe.World) *Verdict {
	fresh := !g.Record.Active()
	if !fresh && !g.Continues(g.Record) {
		return failf("an upgrade from %s to %s (revision %s) is under way; finish it, or run: %s rollback",
			g.Record.From, g.Record.To, g.Record.ToRevision, phases.Plugin)
	}
	if fresh {
		w.Private = record.Private{}
	} else {
		g.Target = g.Within(g.Record)
	}
	var err error
	if g.Target, err = g.Resolve(w.Mesh); err != nil {
		return fail(err)
	}
	if verdict := cmp.Or(g.refuseOthersInstall(w.Mesh), g.awaitPrimary(w.Mesh)); verdict != nil {
		return verdict
	}
	if g.join(w); fresh {
		g.Record = g.newRecord(w)
		g.noteTakeOver(w.Mesh)
	}
	g.Record.Charts = cmp.Or(g.Charts, g.Record.Charts)
	g.putQuestions(w.Mesh)
	private := w.Private
	if err = w.Unread; err == nil {
		err = g.settle(w, &private)
	}
	if err == nil {
		err = g.keepOptions(&private)
	}
	if err != nil {
		return fail(err)
	}
	g.Private, g.savesPrivate = &private, fresh || step.ValueOf(private) != step.ValueOf(w.Private)
	return nil
}

// newRecord begins an upgrade. The history of earlier ones is kept.
func (g *Goal) newRecord(w observe.World) *record.Record {
	m := w.Mesh
	r := &record.Record{Upgrade: g.Sides(), Phase: api.PhaseInstalling, Adopted: m.Revision(g.Revision) != nil}
	if r.Helm = g.helmReleases(m, g.FromRevision, g.Revision); g.Record != nil {
		// A second try is part of the same change.
		if r.History = g.Record.History; g.Record.Upgrade == r.Upgrade {
			r.Waves = g.Record.Waves
		}
	}
	if r.Helm != nil {
		if base := w.Releases.Named(r.Helm.Base); base != nil {
			r.Helm.DefaultRevision = base.Values.Text("defaultRevision")
		}
	}
	return r
}

// helmReleases names the releases of an upgrade, or returns nil unless Helm installed the old revision outside Git.
func (g *Goal) helmReleases(m *mesh.Mesh, from, to string) *record.HelmReleases {
	source := m.Revision(from)
	if source.Tool() != mesh.InstallerHelm || g.gitOwner(source) != "" {
		return nil
	}
	old := mesh.ReleaseOf(source.Deployment)
	releases := &record.HelmReleases{Base: m.BaseRelease(), From: old, To: old}
	releases.To.Name = mesh.Renamed(old.Name, api.Upgrade{FromRevision: from, ToRevision: to})
	if installed := m.Revision(to); installed != nil {
		releases.To = mesh.ReleaseOf(installed.Deployment)
	}
	return releases
}

// putQuestions puts those that the precheck needs answered.
func (g *Goal) putQuestions(m *mesh.Mesh) {
	source := m.Revision(g.FromRevision)
	g.Questions = observe.Questions{
		From: g.From, To: g.To, Helm: source != nil && source.Installer == mesh.InstallerHelm,
		Istioctl: g.forward() || !g.SkipIstioctl, Precheck: !g.SkipIstioctl, Kinds: rules.Needs(g.From, g.To),
		Machines: true, Charts: g.Charts,
	}
	if g.Record != nil {
		g.Questions.Charts = cmp.Or(g.Charts, g.Record.Charts)
	}
}

// waives reports whether the flags or the journal waive a rule for an object.
func (g *Goal) waives(rule string, object api.Object) bool {
	return rules.Waives(g.Waivers, g.Record, rule, object)
}

// input gives the planners what they start from.
func (g *Goal) input(w observe.World) plan.Input {
	in := plan.Input{Mesh: w.Mesh, Record: g.Record, Releases: w.Releases, Joined: w.Place.Joined}
	in.WriteAnyway = func(object api.Object) bool { return g.waives(precheck.GitOpsOwned, object) }
	for _, object := range w.Installed {
		if name := object.GetLabels()[mesh.RevisionLabel]; name == g.FromRevision || name == g.Revision {
			in.Installed = append(in.Installed, object)
		}
	}
	return in
}

// refuse gives the verdict of a cell that does not run.
func refuse(verb phases.Verb, cell phases.Cell, r *record.Record) *Verdict {
	switch phase := phases.Of(r); {
	case cell.Same && phase == api.PhaseFinalized:
		return &Verdict{Outcome: api.OutcomeUnchanged, Summary: "The upgrade to " + r.To + " is finished."}
	case cell.Same:
		return &Verdict{Outcome: api.OutcomeUnchanged, Summary: "The upgrade to " + r.To + " is rolled back."}
	case cell.Blocked:
		summary := fmt.Sprintf("The upgrade is %s, so revision %s stays installed.", phase, r.FromRevision)
		return &Verdict{Outcome: api.OutcomeBlocked, Summary: summary, Next: phases.Next(r)}
	case verb == phases.Rollback && r == nil:
		return failf("there is no upgrade to roll back: Istio's namespace holds no journal; check --context, or see: "+
			"%s status", phases.Plugin)
	case verb == phases.Rollback && (phase == api.PhaseFinalizing || phase == api.PhaseFinalized):
		return failf("finalize has removed revision %s, or begun to, so there is no way back; see: %s status",
			r.FromRevision, phases.Plugin)
	case !r.Active():
		return failf("there is no upgrade to %s; begin one with: %s canary --to VERSION", verb, phases.Plugin)
	default:
		return failf("the upgrade is %s; first finish that with: %s", phase, phases.Next(r))
	}
}
