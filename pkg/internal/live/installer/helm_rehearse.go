package installer

import (
	"cmp"
	"context"
	"fmt"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Rehearse renders each upgrade among the steps, writes nothing, and fails where Helm would refuse one.
// With onCluster, Helm also holds each new chart against the cluster: its APIs, and who owns the objects.
func (h *Helm) Rehearse(ctx context.Context, steps []step.Helm, onCluster bool) error {
	// A step that keeps its release's chart gets the one that an earlier step will have brought.
	brought := map[mesh.ReleaseName]string{}
	for _, change := range steps {
		if change.Op != step.HelmUpgrade {
			continue
		}
		// The other steps pass tags between releases, whose objects get their new owner only on the way.
		newChart := change.Chart != ""
		change.Chart = cmp.Or(change.Chart, brought[change.ReleaseName])
		brought[change.ReleaseName] = change.Chart
		if err := h.rehearse(ctx, change, onCluster && newChart); err != nil {
			return fmt.Errorf("%s could not be upgraded, so nothing was changed: %w", change.Ref(), err)
		}
	}
	return nil
}

func (h *Helm) rehearse(ctx context.Context, change step.Helm, onCluster bool) error {
	record, pending, err := records(ctx, h.cluster, change.ReleaseName)
	switch {
	case err != nil:
		return err
	// Helm refuses even a dry run until the plan has cleared a pending record.
	case !onCluster || pending != nil:
		_, err := h.runOnChart(ctx, "template", change, record)
		return err
	case h.version.Has(release.HelmDryRunModes):
		return h.upgrade(ctx, change, record, "--dry-run=server")
	}
	return h.upgrade(ctx, change, record, "--dry-run")
}
