package step

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// StuckPods lists the unready pods of a revision that a StatefulSet would wait for forever.
func StuckPods(w *mesh.Workload, revision string) []Delete {
	if _, ordered := w.Object.(*appsv1.StatefulSet); !ordered {
		return nil
	}
	var stuck []Delete
	for _, pod := range w.Pods {
		if mesh.RevisionOf(pod) == revision && !mesh.Ready(pod) && pod.DeletionTimestamp == nil {
			stuck = append(stuck, Delete{Ref: RefIn(snapshot.Pods.Resource, pod), UID: pod.UID})
		}
	}
	return stuck
}
