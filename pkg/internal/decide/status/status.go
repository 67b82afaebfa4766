// Package status describes a mesh, and the upgrade that it is in. It does no I/O.
package status

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/sources"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/rules"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// Of describes the mesh, and the upgrade that it is in.
// Unless its releases were read, what the files need is what the last run noted.
func Of(w observe.World, facts observe.Facts, withReleases bool) (*api.StatusReport, sources.Files) {
	m, r, report := w.Mesh, w.Current(), w.Mesh.Status()
	report.Next = phases.Next(r)
	Surroundings(report, w, facts)
	if r != nil {
		report.Phase, report.Upgrade, report.History = r.Phase, r.Upgrade, r.History
		report.Waivers, report.WaiverReasons, report.Wave = r.Waivers, r.Reasons, waveStatus(m, r)
		if report.Waves = r.Waves; r.Active() || len(r.Waves) > 0 {
			report.Unjudged = r.NeverJudged(m)
		}
	}
	if report.Findings = rules.Broken(m); !r.Active() {
		if report.TakeOver = targets.TakeOver(m, ""); report.TakeOver != nil {
			report.Next = phases.Plugin + " canary --to " + report.TakeOver.To
		}
	}
	if withReleases && r.Active() {
		r.Sources = sources.Changes(sources.InputOf(w, r, nil))
	}
	var files sources.Files
	report.Sources, files = sources.FilesOf(w, r, nil)
	switch followers := slices.Concat(m.Followers(mesh.CanaryTag), m.Followers(mesh.HoldTag)); {
	case !r.Active() && len(followers) > 0:
		report.Next = fmt.Sprintf("%s follows a tag of the plugin's, and nothing tells its earlier label; "+
			"give it the %s label that it should keep", followers[0], mesh.RevisionLabel)
	case w.Stranded():
		report.Next = "revision " + r.ToRevision + " has no ready istiod; bring it back, or run: " + phases.Plugin +
			" rollback"
	case report.Phase == api.PhasePromoted && r.Wave == nil && len(r.Owed(m, "")) > 0:
		report.Next = phases.Plugin + " promote"
	case report.Phase == api.PhasePromoted && len(m.Dependents(r.FromRevision, "")) > 0:
		report.Next = "something still uses " + r.FromRevision + "; to see what, run: " + phases.Plugin +
			" promote --dry-run"
	case report.Phase == api.PhasePromoted &&
		slices.ContainsFunc(report.Machines, func(m api.MachineStatus) bool { return m.Fix != "" }):
		report.Next = "move the machines, then run: " + report.Next
	case w.Record == nil && r != nil:
		report.Next = "go back with rollback, or on with: " + report.Next
	}
	if w.Record == nil && r != nil {
		report.Unseen = append(report.Unseen, "the journal, which is lost; the upgrade was read from its objects")
	}
	return report, files
}

// Surroundings adds what stands outside the cluster: the rest of its mesh, and machines.
func Surroundings(report *api.StatusReport, w observe.World, facts observe.Facts) {
	report.Mesh, report.Machines = w.Place.Membership(), clusters.Machines(w.Mesh, facts.Machines)
	if r := w.Current(); r.Active() {
		revision, version, left := r.ToRevision, r.To, r.FromRevision
		if r.Phase == api.PhaseRollingBack {
			revision, version, left = r.FromRevision, r.From, r.ToRevision
		}
		for i, machine := range report.Machines {
			if clusters.Behind(machine, left) != "" && (left == r.FromRevision || len(machine.Revisions) > 0) {
				report.Machines[i].Fix = clusters.HowToMove(revision, version)
			}
		}
	}
	if facts.MachinesUnread != nil {
		report.Unseen = append(report.Unseen, "proxies without a pod: "+facts.MachinesUnread.Error())
	}
	if w.Place.Joined && w.Place.Unseen != "" && !w.Place.Remote {
		report.Unseen = append(report.Unseen, "which clusters istiod watches: "+w.Place.Unseen)
	}
}

func waveStatus(m *mesh.Mesh, r *record.Record) *api.WaveStatus {
	if r.Wave == nil {
		return nil
	}
	wave := &api.WaveStatus{SoakEnds: r.Wave.SoakEnds, Workloads: []api.WaveWorkload{}}
	for _, member := range r.Wave.Members {
		if w := m.Workload(member.Object); w != nil {
			wave.Workloads = append(wave.Workloads, api.WaveWorkload{
				Object: w.Ref, Moved: w.Progress(r.ToRevision).Ready, Replicas: w.Replicas, Failed: member.Failed,
			})
			if member.Failed != "" {
				wave.Failed = record.With(wave.Failed, member.Failed)
			}
		}
	}
	return wave
}
