package upgrade

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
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
	if r.Active() || slices.ContainsFunc(m.Revisions, func(r *mesh.Revision) bool {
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
		then("see what the upgrade would break: " + Plugin + " precheck --to VERSION")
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
		if verdict.Awaits = sources.Install(m, g.sides()); g.Any() {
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
func (g *Goal) refuseOthersRemoval(w World) *Verdict {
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
	case old.Installer == mesh.InstallerIstioctl:
	case g.Record.Helm == nil:
		return handOver(summary, old, "the plugin has not driven its installer in this upgrade",
			"remove it with the tool that did, keeping the CRDs")
	case !plan.HoldsOnly(g.input(w), old):
		return handOver(summary, old,
			g.Record.Helm.From.Ref().String()+" holds more than Istio's istiod chart, or Helm keeps no Secret for it",
			"remove this istiod and its webhooks yourself, keeping the CRDs and all else in that release")
	}
	return nil
}

// inUse keeps a revision that anything uses, or may use unseen. A waiver lifts a doubt, but excuses no user.
func (g *Goal) inUse(m *mesh.Mesh, name string, users Users) *Verdict {
	stop, mover := blocked, Promote
	if g.Verb == Rollback {
		stop, mover = needsPerson, Rollback
	}
	if dependents := m.Dependents(name, Plugin+" "+string(mover), g.Record.Held...); len(dependents) > 0 {
		return stop("Revision "+name+" is still in use, so it stays installed.", dependents...)
	}
	unseen, revision := m.Unseen(mesh.CallerResources()...), m.Revision(name)
	if revision != nil {
		doubt := func(reason string) []api.Problem {
			if g.waives(precheck.RemoteClusters, revision.Ref()) {
				return nil
			}
			return []api.Problem{{Object: revision.Ref(), Reason: reason, Fix: "make sure that no other cluster's " +
				"webhooks, tags or pods name it, and no machine, then pass --waive " + precheck.RemoteClusters}}
		}
		var outside []api.Problem
		for _, proxy := range users.Proxies {
			outside = append(outside, api.Problem{Object: api.Object{Kind: "Proxy", Name: proxy},
				Reason: "it is connected to this revision", Fix: "move it where it runs"})
		}
		const hidden = ", whose webhooks and idle workloads cannot be seen from here"
		switch servesOthers, _ := mesh.Env(revision.Istiod(), "EXTERNAL_ISTIOD"); {
		case servesOthers == "true":
			outside = append(outside, doubt("it is set to serve remote clusters"+hidden)...)
		case users.RemoteSecret != "":
			outside = append(outside, doubt("Secret "+users.RemoteSecret+" joins it to another cluster"+hidden)...)
		case users.Unread != nil:
			unseen = append(unseen, doubt("its connections could not be read: "+users.Unread.Error())...)
		}
		if len(outside) > 0 {
			return stop("Revision "+name+" may serve other clusters or machines, so it stays installed.", outside...)
		}
	}
	if len(unseen) > 0 {
		return needsPerson("Revision "+name+" stays installed, because not all that could depend on it can be seen.",
			unseen...)
	}
	return nil
}
