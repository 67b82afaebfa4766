// Package health judges a wave of workloads after it has moved.
package health

import (
	"context"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/cluster"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/progress"
)

// Options say how long and how strictly a wave is judged.
type Options struct {
	// Soak is how long the gates watch. With zero they look once.
	Soak time.Duration
}

// Outcome returns how a check ends the run, or "" if it does not.
func (o Options) Outcome(check api.GateCheck) api.Outcome {
	switch check.Result {
	case api.GateFailed:
		return api.OutcomeGateFailed
	case api.GateUnknown:
		return api.OutcomeNeedsPerson
	}
	return ""
}

// Gates watches waves.
type Gates struct {
	Options
	Cluster  *cluster.Client
	Watcher  *cluster.Watcher
	ReadMesh func(context.Context) (*mesh.Mesh, error)
	Report   progress.Func
}

// Judge watches the members for the soak time, or until one fails.
func (g *Gates) Judge(ctx context.Context, members []plan.Member, revision string) ([]api.GateCheck, error) {
	check, err := g.stayReady(ctx, members, revision)
	return []api.GateCheck{check}, err
}
