package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// MoveOptions are those of canary and promote.
type MoveOptions struct {
	WriteOptions
	Target
	plan.Scope
	Waves      plan.Waves
	Strategy   plan.Strategy
	Step       bool
	NodeAgents bool
	OnFailure  OnFailure
	Preview    xds.Options
}

func (o MoveOptions) forward(phase api.Phase) plan.ForwardOptions {
	return plan.ForwardOptions{Scope: o.Scope, Waves: o.Waves, Strategy: o.Strategy, Step: o.Step, NodeAgents: o.NodeAgents, Evict: o.Evict, Phase: phase}
}

// prepareMove works out the upgrade from the flags and the journal. The istioctl is nil if none is at hand.
func (j *job) prepareMove(ctx context.Context, target Target) (upgrade, *installer.Istioctl, error) {
	if j.record().Active() {
		var err error
		if target, err = j.resume(ctx, target); err != nil {
			return upgrade{}, nil, err
		}
	}
	u, err := target.resolve(j.mesh)
	if err != nil {
		return u, nil, err
	}
	if err := j.refuseOthersInstall(u); err != nil {
		return u, nil, err
	}
	istioctl, err := j.optionalIstioctl(ctx, j.Istioctl, target.To)
	if err != nil {
		return u, nil, err
	}
	if target.To.AnyPatch {
		if target.To, err = j.exactVersion(ctx, u, istioctl); err != nil {
			return u, nil, err
		}
		if u, err = target.resolve(j.mesh); err != nil {
			return u, nil, err
		}
	}
	if adopted := j.mesh.Revision(u.Revision) != nil && (!j.record().Active() || j.record().Adopted); !adopted {
		j.notes, err = j.withSettings(ctx, j.mesh, &u)
	}
	u.recovered = u.recovered || j.record().Active() && j.record().Recovered
	return u, istioctl, err
}

// exactVersion takes the patch that was left out of --to from the installer.
func (j *job) exactVersion(ctx context.Context, u upgrade, istioctl *installer.Istioctl) (release.Version, error) {
	if u.source.Installer == mesh.InstallerHelm {
		helm, err := j.findHelm(ctx, u.To)
		if err != nil {
			return u.To, err
		}
		return helm.ExactVersion(ctx)
	}
	if istioctl != nil {
		return istioctl.Version, nil
	}
	return u.To, nil
}

// resume completes the target from the journal, and takes over the waivers and the overlay given now.
func (j *job) resume(ctx context.Context, target Target) (Target, error) {
	record := j.record()
	switch {
	case !target.continues(record):
		return target, fmt.Errorf("an upgrade from %s to %s (revision %s) is under way; finish it, or run: %s rollback",
			record.From, record.To, record.ToRevision, plugin)
	case record.Phase == api.PhaseRollingBack || record.Phase == api.PhaseFinalizing:
		return target, fmt.Errorf("the upgrade is %s; first finish that with: %s", record.Phase, nextCommand(record))
	}
	private, err := j.journal.Private(ctx)
	if err != nil {
		return target, err
	}
	record.Recovered = record.Recovered && !target.hasFile()
	target, err = target.completedBy(record, private)
	if now := string(target.Overlay.YAML()); target.Overlay != nil && now != private.Overlay {
		private.Overlay, j.private = now, private
	}
	record.Waivers, record.Charts = target.Waivers, cmp.Or(j.Charts, record.Charts)
	return target, err
}

func (j *job) requireNewRevision() error {
	name := j.record().ToRevision
	if revision := j.mesh.Revision(name); revision == nil || revision.Injector == nil {
		return fmt.Errorf("revision %s or its injector is gone; install it again, or run: %s rollback", name, plugin)
	}
	return nil
}

// planForward gathers the planner's input, and renders istioctl's own gateways and node agents if any of them is to move.
func (j *job) planForward(ctx context.Context, u upgrade, istioctl *installer.Istioctl, options *plan.ForwardOptions) (plan.Input, error) {
	toRender := slices.ContainsFunc(j.mesh.Workloads, func(w *mesh.Workload) bool {
		inScope := options.Whole() && j.name == "promote" || slices.Contains(options.Namespaces, w.Ref.Namespace)
		agent := options.NodeAgents && w.Role == mesh.RoleNodeAgent && w.Object != nil && w.Object.GetLabels()[mesh.OwnerNamespaceLabel] != ""
		return inScope && (agent || w.Role == mesh.RoleComponentGateway) && w.Object.GetLabels()[mesh.RevisionLabel] == u.FromRevision
	})
	if toRender && u.settings.IsOperator() {
		istioctl, err := j.istioctlFor(ctx, istioctl, u)
		if err != nil {
			return plan.Input{}, err
		}
		if options.Shared, err = istioctl.RenderShared(ctx, j.installRequest(u)); err != nil {
			return plan.Input{}, err
		}
	}
	in, err := j.planInput(ctx)
	if toRender && (u.recovered || u.settings == nil) {
		options.Shared = slices.DeleteFunc(options.Shared, func(o *unstructured.Unstructured) bool {
			return strings.HasSuffix(o.GetLabels()[mesh.ComponentLabel], "Gateways")
		})
		if carried := plan.CarriedGateways(in); len(carried) > 0 {
			options.Shared = append(options.Shared, carried...)
			j.notes = append(j.notes, "Without an overlay, istioctl's gateways keep their manifests, and only their image and revision change. To get the new chart's, pass -f.")
		}
	}
	return in, err
}

// nothingToDo reports whether neither the cluster nor the journal would change.
func (j *job) nothingToDo(p *plan.Plan, phase api.Phase) bool {
	record := j.record()
	return p.Empty() && record.Phase == phase && slices.Equal(p.Held, record.Held) && len(p.Forget) == 0 && record.Knows(p.Proposed) && j.private == nil
}

// runForward returns what stayed behind. If a gate fails, it does what onFailure asks.
func (j *job) runForward(ctx context.Context, p *plan.Plan, onFailure OnFailure) ([]api.Problem, error) {
	result, err := j.executor.Run(ctx, p)
	j.report.Gates = result.Gates
	var stop *execute.Stop
	if errors.As(err, &stop) {
		j.report.Problems = result.Skipped
		if j.report.Next == "" {
			j.report.Next = "see to those, then run the same command again, or: " + plugin + " rollback"
		}
		if stop.Outcome == api.OutcomeGateFailed {
			err = j.recover(ctx, stop, onFailure)
		}
	}
	return slices.Concat(p.LeftBehind, result.Skipped), err
}
