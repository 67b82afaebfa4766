package app

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Canary installs the new control plane, and moves the namespaces and tags that are named.
func (s *Session) Canary(ctx context.Context, options MoveOptions) (*api.RunReport, error) {
	return s.write(ctx, "canary", options.WriteOptions, snapshot.Usual(), func(ctx context.Context, j *job) error {
		if record := j.record(); record != nil && record.Phase == api.PhaseFinalized && options.continues(record) {
			j.end(api.OutcomeUnchanged, "The upgrade to "+record.To+" is finished.", "")
			return nil
		}
		return j.canary(ctx, options)
	})
}

func (j *job) canary(ctx context.Context, options MoveOptions) error {
	fresh := !j.record().Active()
	u, istioctl, err := j.prepareMove(ctx, options.Target)
	if err != nil {
		return err
	}
	if fresh {
		j.startRecord(u)
	}
	install, err := j.needsInstall(u, fresh)
	if err != nil {
		return err
	}
	stage := api.BlocksMove
	if options.Whole() {
		stage = api.BlocksInstall
	}
	var rendered []*unstructured.Unstructured
	if install {
		// Installers must not be mixed, so this is the one that installed the old revision.
		var tool installer.Installer
		if u.source.Installer == mesh.InstallerHelm {
			tool, err = j.findHelm(ctx, u.To)
		} else {
			istioctl, err = j.istioctlFor(ctx, istioctl, u)
			tool = istioctl
		}
		if err != nil {
			return err
		}
		if err := j.gateOnPrecheck(ctx, u, istioctl, stage); err != nil {
			return err
		}
		if rendered, err = tool.Render(ctx, j.installRequest(u)); err != nil {
			return err
		}
		j.executor.Install = func(ctx context.Context) error {
			if err := j.install(ctx, tool, u); err != nil {
				return err
			}
			return j.gateOnLosses(ctx, u)
		}
	}
	forward := options.forward(api.PhaseCanary)
	if phase := j.record().Phase; phase == api.PhasePromoting || phase == api.PhasePromoted {
		forward.Phase = phase
	}
	in, err := j.planForward(ctx, u, istioctl, &forward)
	if err == nil && install {
		in.Releases, err = j.withPlannedReleases(ctx, u, in.Releases)
	}
	if err != nil {
		return err
	}
	p, err := plan.Canary(in, rendered, forward)
	if err != nil {
		return err
	}
	done := fmt.Sprintf("Revision %s is installed, and no pod was moved.", u.Revision)
	next := plugin + " canary --namespaces NAMESPACE"
	if !options.Whole() {
		done, next = fmt.Sprintf("Revision %s serves %s.", u.Revision, describe(options.Scope)), plugin+" promote"
	}
	if j.nothingToDo(p, forward.Phase) {
		j.end(api.OutcomeUnchanged, fmt.Sprintf("Revision %s is installed, and nothing more had to move.", u.Revision), nextCommand(j.record()))
		j.leftBehind(p.LeftBehind, "Not everything can move.")
		j.awaitsCommit(p, p.LeftBehind)
		return nil
	}
	if !install {
		if err := j.gateOnPrecheck(ctx, u, istioctl, stage); err != nil {
			return err
		}
	}
	if err := j.gateOnPreview(ctx, p, options.Preview, !install); err != nil {
		return err
	}
	return j.carryOut(ctx, p, func(ctx context.Context) error {
		skipped, err := j.runForward(ctx, p, options.OnFailure)
		if err != nil {
			return err
		}
		j.record().Phase = forward.Phase
		j.end(api.OutcomeDone, done, next)
		j.leftBehind(skipped, "Not everything has moved.")
		j.awaitsCommit(p, skipped)
		return nil
	})
}

// startRecord begins a new upgrade in memory. The history of earlier ones is kept.
func (j *job) startRecord(u upgrade) {
	record := &plan.Record{
		Upgrade: u.sides(), Phase: api.PhaseInstalling, Adopted: j.mesh.Revision(u.Revision) != nil, Recovered: u.recovered, Charts: j.Charts, Waivers: u.Waivers,
	}
	if j.gitOwner(u.source) == "" {
		record.Helm = helmReleases(j.mesh, u)
	}
	if earlier := j.record(); earlier != nil {
		record.History = earlier.History
	}
	j.journal.Record = record
	j.private = &plan.Private{Overlay: string(u.Overlay.YAML())}
	if u.recovered {
		j.private.Overlay = string(u.settings.YAML())
	}
}

// needsInstall is also true for an install that was cut short, and for one whose overlay has changed.
func (j *job) needsInstall(u upgrade, fresh bool) (bool, error) {
	revision, record := j.mesh.Revision(u.Revision), j.record()
	if tag := j.mesh.Tag(u.Revision); tag != nil || u.Revision == mesh.Default {
		return false, fmt.Errorf("%q is a tag's name, so it cannot name a revision; choose another with --revision", u.Revision)
	}
	if revision != nil && revision.Version.Known() && !u.To.Admits(revision.Version) {
		return false, fmt.Errorf("revision %s exists and runs Istio %s, not %s; choose another name with --revision", u.Revision, revision.Version, u.To)
	}
	if revision != nil && record.Adopted {
		return false, j.requireNewRevision()
	}
	overlayChanged := !fresh && j.private != nil
	if revision != nil && record.Phase != api.PhaseInstalling && !overlayChanged {
		return false, j.requireNewRevision()
	}
	if record.Phase == api.PhaseInstalling || revision == nil {
		return true, nil
	}
	for _, tag := range j.mesh.Tags {
		if !tag.Ours() && tag.Touches(u.Revision) {
			return false, fmt.Errorf("the overlay differs from the one installed, and installing again could delete tag %s; first run: %s rollback --keep-revision", tag.Name, plugin)
		}
	}
	if record.Phase != api.PhaseCanary {
		return false, fmt.Errorf("the overlay differs from the one installed, and promote has begun; first run: %s rollback --keep-revision", plugin)
	}
	return true, nil
}

func describe(scope plan.Scope) string {
	var parts []string
	if len(scope.Namespaces) > 0 {
		parts = append(parts, "namespace "+strings.Join(scope.Namespaces, ", "))
	}
	if len(scope.Tags) > 0 {
		parts = append(parts, "tag "+strings.Join(scope.Tags, ", "))
	}
	return strings.Join(parts, " and ")
}
