package record

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// open adds a wave to what awaits a verdict. Waves that were left open stay so.
func (r *Record) open(wave *step.Wave) {
	r.Close(step.Objects(wave.Members))
	if r.Wave == nil {
		r.Wave = &step.Wave{}
	}
	r.Wave.Namespaces = With(r.Wave.Namespaces, wave.Namespaces...)
	r.Wave.Members, r.Wave.SoakEnds = append(r.Wave.Members, wave.Members...), time.Time{}
}

// Close takes workloads off the lists of those that await a verdict.
func (r *Record) Close(workloads []api.Object) {
	closed := sets.New(workloads...)
	isClosed := func(m step.Member) bool { return closed.Has(m.Object) }
	r.Exposed = slices.DeleteFunc(r.Exposed, isClosed)
	if r.Wave == nil {
		return
	}
	r.Wave.Members = slices.DeleteFunc(r.Wave.Members, isClosed)
	r.Wave.Namespaces = slices.DeleteFunc(r.Wave.Namespaces, func(name string) bool {
		return !slices.ContainsFunc(r.Wave.Members, func(m step.Member) bool { return m.Namespace == name })
	})
	if len(r.Wave.Members) == 0 {
		r.Wave = nil
	}
}

// Unjudged returns the workloads that were sent on their way and have not passed.
func (r *Record) Unjudged() []step.Member {
	if r.Wave == nil {
		return r.Exposed
	}
	return slices.Concat(r.Wave.Members, r.Exposed)
}

// Owes returns the entry of a workload that has left the old revision, in whole or part, and has not passed; or nil.
func (r *Record) Owes(w *mesh.Workload) *step.Member {
	if w == nil || w.Runs(r.FromRevision) && !w.Runs(r.ToRevision) {
		return nil
	}
	if r.Wave.Has(w.Ref) {
		// Scaling to zero ends a move, but not a failure that the next pod would meet again.
		member := step.Find(r.Wave.Members, w.Ref)
		if w.Replicas > 0 || member.Failed != "" && w.Injection.Revision == r.ToRevision {
			return member
		}
	}
	if w.Replicas == 0 || !w.Runs(r.ToRevision) {
		return nil
	}
	return step.Find(r.Exposed, w.Ref)
}

// Owed lists, as problems, the workloads that await a verdict.
func (r *Record) Owed(m *mesh.Mesh, fix string) (problems []api.Problem) {
	for _, member := range r.Unjudged() {
		if r.Owes(m.Workload(member.Object)) == nil {
			continue
		}
		reason := "it has begun to move to " + r.ToRevision + ", and has not passed its gates"
		if member.Failed != "" {
			reason = "its wave failed the " + member.Failed + " gate"
		}
		problems = append(problems, api.Problem{Object: member.Object, Reason: reason, Fix: fix})
	}
	return problems
}
