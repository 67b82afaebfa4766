package app

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// Status says where the mesh and its upgrade stand. It writes nothing.
func (s *Session) Status(ctx context.Context) (*api.StatusReport, error) {
	m, err := s.readMesh(ctx)
	if err != nil {
		return nil, err
	}
	report := m.Status()
	stored, err := journal.Load(ctx, s.Cluster.Kube, m.IstioNamespace)
	if apierrors.IsForbidden(err) {
		report.Unseen = append(report.Unseen, "the journal, and so the phase: "+err.Error())
		return report, nil
	}
	if err != nil {
		return nil, err
	}
	if record := stored.Record; record != nil {
		report.Phase, report.Upgrade, report.History = record.Phase, record.Upgrade, record.History
		report.Waivers, report.Wave = record.Waivers, waveStatus(m, record)
	}
	report.Next = nextCommand(stored.Record)
	if record := stored.Record; report.Phase == api.PhasePromoted && len(m.Dependents(record.FromRevision, "")) > 0 {
		report.Next = "something still uses " + record.FromRevision + "; to see what, run: " + plugin + " promote --dry-run"
	}
	return report, nil
}

func waveStatus(m *mesh.Mesh, record *plan.Record) *api.WaveStatus {
	if record.Wave == nil {
		return nil
	}
	members := map[api.Object]bool{}
	for _, member := range record.Wave.Members {
		members[member.Object] = true
	}
	wave := &api.WaveStatus{SoakEnds: record.Wave.SoakEnds, Workloads: []api.WaveWorkload{}}
	for _, w := range m.Workloads {
		if members[w.Ref] {
			wave.Workloads = append(wave.Workloads, api.WaveWorkload{Object: w.Ref, Moved: w.Progress(record.ToRevision).Ready, Replicas: w.Replicas})
		}
	}
	return wave
}

func nextCommand(record *plan.Record) string {
	if !record.Active() {
		return plugin + " precheck --to VERSION"
	}
	switch record.Phase {
	case api.PhaseInstalling:
		return plugin + " canary --to " + record.To
	case api.PhaseCanary, api.PhasePromoting:
		return plugin + " promote"
	case api.PhaseRollingBack:
		return plugin + " rollback"
	}
	return plugin + " finalize"
}
