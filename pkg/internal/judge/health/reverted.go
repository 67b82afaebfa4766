package health

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Reverted lists the objects that hold again what the edits, made in that order, replaced.
func Reverted(s *snapshot.Snapshot, edits []step.Edit) []api.Problem {
	var problems []api.Problem
	seen := map[step.Ref]bool{}
	for _, edit := range slices.Backward(edits) {
		if edit.Derived || seen[edit.Ref] {
			continue
		}
		seen[edit.Ref] = true
		object := s.Find(snapshot.Lookup(edit.Group, edit.Kind), edit.Namespace, edit.Name)
		if object == nil {
			continue
		}
		content := step.ContentOf(object)
		if i := slices.IndexFunc(edit.Fields, func(f step.Field) bool {
			return f.Before != f.After && f.Path.Get(content) == f.Before
		}); i >= 0 {
			problems = append(problems, api.Problem{
				Object: edit.Object,
				Reason: fmt.Sprintf("%s put %s back to %s", cmp.Or(mesh.GitOwner(object), "something"),
					edit.Fields[i].Path, edit.Fields[i].Before.Shown()),
				Fix: "pause what reconciles it, or make the change at its source: " + edit.Changes(),
			})
		}
	}
	slices.Reverse(problems)
	return problems
}
