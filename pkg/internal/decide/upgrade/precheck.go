package upgrade

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Inspect is Admit for the precheck command, which writes nothing, and so does without what it cannot read.
func Inspect(w observe.World, target targets.Target) (g Goal, err error) {
	g.Target = target
	var in settings.Sources
	if current := w.Current(); current.Active() && g.Continues(current) {
		g.Record, g.Target = current, g.Within(current)
	} else if g.To.AnyPatch {
		g.Target = g.WithPatch(w.Mesh, observe.Facts{})
	}
	if g.Target, err = g.Resolve(w.Mesh); err != nil {
		return g, err
	}
	g.join(w)
	g.putQuestions(w.Mesh)
	g.Questions.ByCharts = g.Charts != ""
	if g.Record == nil {
		g.noteTakeOver(w.Mesh)
	}
	if in = g.sources(w); g.Record != nil {
		in.Saved, in.SavedRecovered = w.Private.Overlay, g.Record.Recovered
		if w.Unread != nil && in.Saved == "" {
			g.Notes = append(g.Notes, "judging without the overlay given to canary: "+w.Unread.Error())
		}
	}
	if !in.Any() && in.Saved == "" {
		return g, nil
	}
	if g.settings, err = settings.Resolve(in); err != nil && g.settings.All != nil {
		g.Notes = append(g.Notes,
			"judging the overlay without the old revision's settings: "+cmp.Or(w.Unread, err).Error())
		err = nil
	}
	// Only settings that differ from those installed ask what another canary would do.
	if installed := g.Record != nil && g.Record.Phase != api.PhaseInstalling; !installed ||
		g.Any() && string(g.settings.Own.YAML()) != in.Saved {
		g.whatIf = true
	}
	return g, err
}

// Precheck applies the rules. Once the new revision is installed, they judge what it runs.
func (g *Goal) Precheck(m *mesh.Mesh, facts observe.Facts, extra ...api.Finding) (*api.PrecheckReport, error) {
	waivers, err := rules.ParseWaivers(g.Waivers)
	if err == nil && g.Record != nil {
		var stored precheck.Waivers
		stored, err = rules.ParseWaivers(g.Record.Waivers)
		waivers = waivers.With(stored, g.Record.Covered)
	}
	if err != nil {
		return nil, err
	}
	if facts.Kinds != nil {
		m.Snapshot.Take(facts.Kinds, g.Questions.Kinds)
	}
	switch check := facts.Istioctl; {
	case !g.Questions.Precheck:
	case check == nil:
		extra = append(extra, precheck.IstioctlSkipped(g.To))
	default:
		messages := slices.Clone(check.Messages)
		// Either the install is behind us, or whoever only looks has been told. Each plan checks its own rights.
		if m.Revision(g.Revision) != nil || slices.ContainsFunc(extra, precheck.IsPermissionsMissing) {
			messages = slices.DeleteFunc(messages, precheck.IstioctlMessage.LacksInstallRight)
		}
		if extra = append(extra, precheck.IstioctlFindings(messages)...); check.Err != nil {
			extra = append(extra, precheck.IstioctlFailed(check.Err))
		}
	}
	in := precheck.Input{
		Mesh: m, FromVersion: g.From, To: g.To, ToRevision: g.Revision,
		Overlay: g.settings.All, Recovered: g.settings.Recovered, Installed: !g.whatIf, Extra: extra, Waivers: waivers,
		Declared: g.Declared, DeclaredBy: g.DeclaredBy, Support: g.Support, Validation: facts.Validation,
		Place: g.place, Proxies: facts.Machines,
	}
	if m.Primary != nil {
		if g.whatIf {
			in.RemoteOverlay = in.Overlay
		}
		in.Mesh, in.Installed = m.AsServed(), true
		in.Overlay, in.Recovered = g.hostSettings.All, g.hostSettings.Recovered
	}
	in.From = in.Mesh.Revision(g.FromRevision)
	report := rules.Run(in)
	report.Resolved = g.Resolved
	return report, nil
}

// Suggest adds the step that a precheck's verdict calls for, and before an install, the preview on a twin.
func (g *Goal) Suggest(m *mesh.Mesh, report *api.PrecheckReport) {
	install := phases.Plugin + " canary --to " + g.To.String()
	switch report.Next = g.nextAfter(m, report.Verdict); {
	case report.Next == "" && g.Any():
		report.Next = "with the same overlay, run: " + install
	case report.Next == "":
		report.Next = install
	case g.Record == nil || g.Record.Phase != api.PhaseInstalling || report.Verdict == api.VerdictBlocked:
		return
	}
	report.Preview = phases.Plugin + " proxy-diff -A --to " + g.To.String()
}

// nextAfter is empty where nothing stands before the install.
func (g *Goal) nextAfter(m *mesh.Mesh, verdict api.Verdict) string {
	again, vendor := phases.Plugin+" precheck --to "+g.To.String(), ""
	if source := m.Revision(g.FromRevision); source != nil {
		vendor = source.Installer.VendorStep()
	}
	switch {
	case verdict == api.VerdictBlocked:
		return "fix the blockers, then run: " + again
	case g.Record != nil:
		return phases.Next(g.Record)
	case verdict == api.VerdictUnknown && vendor != "":
		return "settle what could not be seen with whoever runs the control plane; then " + vendor
	case vendor != "":
		return vendor
	case verdict == api.VerdictUnknown:
		return "make the unseen objects readable, then run: " + again
	}
	return ""
}

// gateOnPrecheck returns a verdict if a finding blocks what the command is about to do.
func (g *Goal) gateOnPrecheck(m *mesh.Mesh, facts observe.Facts) (*api.PrecheckReport, *Verdict) {
	report, err := g.Precheck(withoutUnfinishedInstall(m, g.Record), facts)
	if err != nil {
		return nil, fail(err)
	}
	stage := api.BlocksMove
	if g.Verb == phases.Canary && g.Whole() {
		stage = api.BlocksInstall
	}
	outcome := precheck.Gate(report, stage)
	if outcome == "" {
		return report, nil
	}
	summary := "The precheck stops this " + string(g.Verb) + "."
	if m.Revision(g.Revision) == nil && precheck.Gate(report, api.BlocksInstall) == "" {
		summary += " Only the move is stopped: canary without --namespaces and --tags can install the control plane."
	}
	return report, &Verdict{
		Outcome: outcome, Summary: summary, Next: "fix or --waive the findings, then run the same command again",
	}
}

// cover stores this run's waivers, for the objects that it has shown them to waive and no others.
func (g *Goal) cover(report *api.PrecheckReport) {
	r := g.Record
	r.Waivers = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Waivers, g.Waivers))))
	if len(g.Reasons) > 0 {
		r.Reasons = labels.Merge(r.Reasons, g.Reasons)
	}
	if report == nil || len(r.Waivers) == 0 {
		return
	}
	if r.Covered == nil {
		r.Covered = map[string][]api.Object{}
	}
	for _, finding := range report.Findings {
		if finding.Waived && len(finding.Objects) > 0 {
			r.Covered[finding.Rule] = record.With(r.Covered[finding.Rule], finding.Objects...)
		}
	}
}

// coverInstalled lets the waivers cover what only the install could bring to light, but nothing that someone else
// has added since the plan was shown. From then on, only the first preview is still to be seen.
func (p *pass) coverInstalled(report *api.PrecheckReport) {
	late := map[api.Object]bool{}
	for _, r := range snapshot.Resources() {
		for _, object := range p.world.Mesh.Snapshot.Objects(r) {
			if p.asShown != nil && p.asShown.Find(r, object.GetNamespace(), object.GetName()) == nil &&
				object.GetLabels()[mesh.RevisionLabel] != p.Revision {
				late[r.Ref(object)] = true
			}
		}
	}
	isLate := func(o api.Object) bool { return late[o] }
	for i, finding := range report.Findings {
		if finding.Waived && slices.ContainsFunc(finding.Objects, isLate) {
			// The rules run again before the first move.
			report.Findings[i].Objects, p.judged = slices.DeleteFunc(finding.Objects, isLate), ""
		}
	}
	p.cover(report)
	p.Waivers = slices.DeleteFunc(slices.Clone(p.Waivers), func(w string) bool {
		return w != proxydiff.UnknownPreviews
	})
}
