package sources

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
)

// Report says the changes as -o json does, with the pause and the step that they mean.
func Report(m *mesh.Mesh, r *record.Record, changes []source.Change) api.Sources {
	report := api.Sources{PausePipelines: pause(m, r, changes), GitStep: gitStep(m, r, changes)}
	for _, change := range changes {
		said := api.SourceChange{
			Action: change.Action, Object: change.Object, Chart: change.Chart, Awaited: change.Awaited,
		}
		for _, field := range change.Fields {
			said.Fields = append(said.Fields, api.SourceField{
				Key: field.Path.String(), Old: []byte(field.Before), New: []byte(field.After), Hidden: field.Hidden,
			})
		}
		report.SourceChanges = append(report.SourceChanges, said)
	}
	return report
}

func pause(m *mesh.Mesh, r *record.Record, changes []source.Change) string {
	const pause = "Pause whatever deploys Istio, its gateways or its labels from your files, until "
	behind := slices.ContainsFunc(changes, func(change source.Change) bool { return !change.Awaited })
	borrowed := len(m.Followers(mesh.CanaryTag))+len(m.Followers(mesh.HoldTag)) > 0
	halfway := r.Phase == api.PhasePromoting || r.Phase == api.PhaseRollingBack
	switch {
	case r.Active() && (borrowed || halfway && !inGit(m, r)):
		return pause + "promote or rollback has finished: a deploy would move back what has moved."
	case behind && !inGit(m, r):
		return pause + "they hold these changes: a deploy would undo them, or name a revision that is gone."
	}
	return ""
}

func inGit(m *mesh.Mesh, r *record.Record) bool {
	return slices.ContainsFunc(m.Revisions, func(revision *mesh.Revision) bool {
		return (revision.Name == r.FromRevision || revision.Name == r.ToRevision) && revision.GitOwner() != ""
	})
}

// The commits of an upgrade, in order. A new istiod must be ready before a tag leads to it, and gateways go last.
const (
	installing  = "install the new istiod"
	routing     = "lead tags and labels to the new revision"
	movingEdge  = "move the gateways"
	removingOld = "remove the old istiod"
	returning   = "lead tags, labels and gateways back"
	removingNew = "remove the new istiod"
)

func gitStep(m *mesh.Mesh, r *record.Record, changes []source.Change) *api.GitStep {
	changes = slices.DeleteFunc(slices.Clone(changes), func(change source.Change) bool { return !change.Awaited })
	if len(changes) == 0 {
		return nil
	}
	does := func(action api.SourceAction) bool {
		return slices.ContainsFunc(changes, func(change source.Change) bool { return change.Action == action })
	}
	now, steps := routing, []string{installing, routing, movingEdge, removingOld}
	back := r.Phase == api.PhaseRollingBack || r.Phase == api.PhaseRolledBack
	undoes := func(change source.Change) bool { return change.Awaited && change.Fields[0].Back }
	switch {
	case back:
		now, steps = returning, []string{returning, removingNew}
	case slices.ContainsFunc(Unsynced(m, r.Sources), undoes):
		return &api.GitStep{Number: 1, Of: 1, Title: "take a part of the mesh back"}
	case r.Phase == api.PhaseCanary && !does(api.SourceAdd) && !does(api.SourceRemove):
		return &api.GitStep{Number: 1, Of: 1, Title: "try the new revision on a part of the mesh"}
	}
	switch {
	case does(api.SourceAdd):
		now = installing
	case does(api.SourceRemove):
		now = steps[len(steps)-1]
	case !back && !slices.ContainsFunc(changes, func(change source.Change) bool { return !isGateway(m, change) }):
		now = movingEdge
	}
	needed := neededSteps(m, r)
	steps = slices.DeleteFunc(steps, func(title string) bool { return title != now && !needed[title] })
	return &api.GitStep{Number: slices.Index(steps, now) + 1, Of: len(steps), Title: now}
}

func isGateway(m *mesh.Mesh, change source.Change) bool {
	w := m.Workload(change.Object)
	return change.Chart == "gateway" || change.Kind == snapshot.KubeGateways.Kind || w != nil && w.IsGateway()
}

// neededSteps goes by what Git owns on either revision, so that the count is the same before a commit and after it.
func neededSteps(m *mesh.Mesh, r *record.Record) map[string]bool {
	planes := inGit(m, r)
	needed := map[string]bool{installing: planes, removingOld: planes, removingNew: planes}
	names := func(object metav1.Object, labels map[string]string) bool {
		name := labels[mesh.RevisionLabel]
		return (name == r.FromRevision || name == r.ToRevision) && mesh.GitOwner(object) != ""
	}
	needed[routing] = len(tagsOn(m, r.FromRevision))+len(tagsOn(m, r.ToRevision)) > 0
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		needed[routing] = needed[routing] || names(namespace, namespace.Labels)
	}
	for _, g := range m.Gateways {
		needed[movingEdge] = needed[movingEdge] || names(g, g.Labels)
	}
	for _, w := range m.Workloads {
		switch {
		case w.Object == nil || !w.Injected():
		case w.IsGateway():
			needed[movingEdge] = needed[movingEdge] || names(w.Object, w.Template.Labels) ||
				mesh.IstioChart(w.Object) && mesh.GitOwner(w.Object) != ""
		default:
			needed[routing] = needed[routing] || names(w.Object, w.Template.Labels)
		}
	}
	needed[returning] = needed[routing] || needed[movingEdge]
	return needed
}
