// Package review says what a plan comes to, for whoever approves it. It does no I/O.
package review

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Totals sums up the moves of a plan.
func Totals(m *mesh.Mesh, p *step.Plan, soak time.Duration) (t api.Totals) {
	var least time.Duration
	// A Gateway can restart once to be held, and again to move.
	counted := sets.New[api.Object]()
	for _, stage := range p.Stages {
		apps := false
		for _, move := range step.Actions[step.Move](stage) {
			w := m.Workload(move.Object)
			gateway := w != nil && w.IsGateway()
			if apps = apps || !gateway; counted.Has(move.Object) {
				continue
			}
			counted.Insert(move.Object)
			if t.Pods += move.Replicas; gateway {
				t.Gateways++
			} else {
				t.Workloads++
			}
		}
		if step.Has[step.Gate](stage) {
			if least += soak; apps {
				t.Waves++
			}
		}
	}
	t.LeastSeconds = int(least.Seconds())
	return t
}

// Gates puts the gates into words. The user's own are not quoted, as they can hold credentials.
func Gates(g step.Gates, onFailure string) (lines []string) {
	traffic := fmt.Sprintf("the error rate rises by at most %g points over %d requests or more", g.MaxErrorIncrease,
		g.MinRequests)
	if g.RequireTraffic {
		traffic += ", and fewer fail the wave"
	}
	if g.Prometheus != "" {
		traffic += ", by Prometheus"
	}
	for _, gate := range [][2]string{
		{step.GateReady, "pods are ready, and stay so for " + g.Soak.String()},
		{step.GateConnected, "proxies take their config from the new istiod"},
		{step.GateTraffic, traffic},
		{step.GatePeers, "the mesh's clusters keep each other's endpoints and east-west addresses"},
		{step.GateQuery, "no --prometheus-query returns a series"},
		{step.GateCommand, "--gate-command succeeds"},
	} {
		if g.Runs(gate[0]) {
			lines = append(lines, gate[0]+": "+gate[1])
		} else if slices.Contains(g.Skip, gate[0]) {
			lines = append(lines, gate[0]+": skipped")
		}
	}
	return append(lines, "on failure: "+onFailure)
}
