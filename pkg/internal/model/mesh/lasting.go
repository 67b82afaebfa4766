package mesh

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

// Lasting reports whether a workload is there whatever its pods do. Jobs and bare pods come and go.
func (w *Workload) Lasting() bool {
	return w.Object != nil && w.Ref.Kind != snapshot.Pods.Kind && w.Ref.Kind != snapshot.Jobs.Kind
}
