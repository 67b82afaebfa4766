package app

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// waives reports whether the flags or the journal waive a rule for an object.
func (j *job) waives(rule string, object api.Object) bool {
	texts := j.Waive
	if j.record().Active() {
		texts = mergeWaivers(j.record().Waivers, texts)
	}
	waivers, err := rules.ParseWaivers(texts)
	return err == nil && waivers.Waives(rule, object)
}

// gitOwner names the controller that installed a revision from Git, unless that is waived.
func (j *job) gitOwner(revision *mesh.Revision) string {
	if j.waives(precheck.GitOpsOwned, revision.Ref()) {
		return ""
	}
	return revision.GitOwner()
}

func (j *job) handOff(summary string, revision *mesh.Revision, reason, fix string) error {
	j.report.Next = "do that, then run the same command again"
	return &execute.Stop{Outcome: api.OutcomeNeedsPerson, Summary: summary, Problems: []api.Problem{{Object: revision.Ref(), Reason: reason, Fix: fix}}}
}

// awaitsCommit ends the command if its plan left changes to Git, and reports whether it did.
func (j *job) awaitsCommit(p *plan.Plan, left []api.Problem) bool {
	if len(p.Proposed) > 0 {
		j.report.Problems = left
		j.end(api.OutcomeNeedsPerson, "The "+j.name+" is not finished: it waits for changes that must go through Git.",
			"commit them, and run the same command again once they have synced")
	}
	return len(p.Proposed) > 0
}

// refuseManagedMesh stops every writing command where all control planes are a vendor's.
func (j *job) refuseManagedMesh() error {
	if j.record().Active() || slices.ContainsFunc(j.mesh.Revisions, func(r *mesh.Revision) bool { return r.Installer.VendorStep() == "" }) {
		return nil
	}
	return j.refuseManaged(j.mesh.Revisions[0])
}

func (j *job) refuseManaged(revision *mesh.Revision) error {
	err := j.handOff("This control plane is not the plugin's to change. Nothing was changed.", revision,
		fmt.Sprintf("it is managed (%s), so only status, precheck and snapshot apply", revision.Installer), revision.Installer.VendorStep())
	j.report.Next = "see what the upgrade would break: " + plugin + " precheck --to VERSION"
	return err
}

// refuseOthersInstall stops canary where installing the new revision is someone else's job.
func (j *job) refuseOthersInstall(u upgrade) error {
	const summary = "The new control plane is not the plugin's to install. Nothing was changed."
	if u.source.Installer.VendorStep() != "" {
		return j.refuseManaged(u.source)
	}
	install := fmt.Sprintf("bring the CRDs (the base chart) to %s, and add a second istiod %[1]s with the same values, revision: %q and no revisionTags",
		u.To, u.Revision)
	switch owner := j.gitOwner(u.source); {
	case j.mesh.Revision(u.Revision) != nil:
	case owner != "":
		return j.handOff(summary, u.source, owner+" owns the control plane", "commit this: "+install)
	case u.source.Installer == mesh.InstallerUnknown:
		return j.handOff(summary, u.source, "neither istioctl nor Helm installed it, and installers must not be mixed", "with the tool that did, "+install)
	}
	return nil
}

// refuseOthersRemoval stops finalize where removing the old revision is someone else's job.
func (j *job) refuseOthersRemoval() error {
	old := j.mesh.Revision(j.record().FromRevision)
	if old == nil {
		return nil
	}
	summary := "Nothing depends on revision " + old.Name + " any more, but it is not the plugin's to remove."
	if owner := j.gitOwner(old); owner != "" {
		return j.handOff(summary, old, owner+" owns it", "commit the removal of this istiod, keeping the base chart and its CRDs")
	}
	if old.Installer != mesh.InstallerIstioctl && j.record().Helm == nil {
		return j.handOff(summary, old, "the plugin has not driven its installer in this upgrade", "remove it with the tool that did, keeping the CRDs")
	}
	return nil
}
