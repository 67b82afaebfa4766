package upgrade

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/sources"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// gitOwner names the controller that installed a revision from Git, unless that is waived.
func (g *Goal) gitOwner(revision *mesh.Revision) string {
	if g.waives(precheck.GitOpsOwned, revision.Ref()) {
		return ""
	}
	return revision.GitOwner()
}

const afterSync = "commit the changes, and run the same command again once they have synced"

func handOver(summary string, revision *mesh.Revision, reason, fix string) *Verdict {
	return needsPerson(summary, api.Problem{Object: revision.Ref(), Reason: reason, Fix: fix}).
		then("do that, then run the same command again")
}

// refuseManagedMesh stops every writing command where all control planes are a vendor's.
func refuseManagedMesh(m *mesh.Mesh, r *record.Record) *Verdict {
	if r != nil || slices.ContainsFunc(m.Revisions, func(r *mesh.Revision) bool {
		return r.Installer.VendorStep() == ""
	}) {
		return nil
	}
	return refuseManaged(m.Revisions[0])
}

func refuseManaged(revision *mesh.Revision) *Verdict {
	reason := fmt.Sprintf("it is managed (%s), so only status, precheck and snapshot apply", revision.Installer)
	return handOver("This control plane is not the plugin's to change. Nothing was changed.",
		revision, reason, revision.Installer.VendorStep()).
		then("see what the upgrade would break: " + phases.Plugin + " precheck --to VERSION")
}

// refuseOthersInstall stops canary where installing the new revision is someone else's job.
func (g *Goal) refuseOthersInstall(m *mesh.Mesh) *Verdict {
	const summary = "The new control plane is not the plugin's to install. Nothing was changed."
	source := m.Revision(g.FromRevision)
	install := fmt.Sprintf(
		"bring the CRDs (the base chart) to %s, and add a second istiod %[1]s with the same values, "+
			"revision: %q and no revisionTags", g.To, g.Revision)
	switch owner := g.gitOwner(source); {
	case source.Installer.VendorStep() != "":
		return refuseManaged(source)
	case m.Revision(g.Revision) != nil:
	case owner != "":
		verdict := handOver(summary, source, owner+" owns the control plane", "commit this: "+install)
		if verdict.Awaits = sources.Install(m, g.Sides()); g.Any() {
			verdict.Problems[0].Fix += "; what -f and --set give is not applied, so put that into the new release too"
		}
		return verdict.then(afterSync)
	case source.Installer == mesh.InstallerUnknown:
		return handOver(summary, source, "neither istioctl nor Helm installed it, and installers must not be mixed",
			"with the tool that did, "+install)
	}
	return nil
}

// refuseOthersRemoval stops finalize where removing the old revision is someone else's job.
func (g *Goal) refuseOthersRemoval(w observe.World) *Verdict {
	old := w.Mesh.Revision(g.FromRevision)
	if old == nil {
		return nil
	}
	summary := "Nothing depends on revision " + old.Name + " any more, but it is not the plugin's to remove."
	switch owner := g.gitOwner(old); {
	case owner != "":
		verdict := handOver(summary, old, owner+" owns it",
			"commit the removal of this istiod, keeping the base chart and its CRDs")
		verdict.Awaits = append(verdict.Awaits, sources.Removal(old))
		return verdict.then(afterSync)
	case old.Tool() == mesh.InstallerIstioctl:
	case g.Record.Helm == nil:
		return handOver(summary, old, "the plugin has not driven its installer in this upgrade",
			"remove it with the tool that did, keeping the CRDs")
	case !g.input(w).Helm().HoldsOnly(old):
		return handOver(summary, old,
			g.Record.Helm.From.Ref().String()+" holds more than Istio's istiod chart, or Helm keeps no Secret for it",
			"remove this istiod and its webhooks yourself, keeping the CRDs and all else in that release")
	}
	return nil
}

// noteTakeOver is silent where Git installs every revision.
func (g *Goal) noteTakeOver(m *mesh.Mesh) {
	if installed := m.Revision(g.Revision); installed != nil && installed.GitOwner() == "" {
		g.takeOver = "Revision " + g.Revision + " is installed already, and is taken over. " + api.TakeOverCaveat
		g.Notes = append(g.Notes, g.takeOver)
	}
}
