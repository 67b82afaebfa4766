package step

import (
	"slices"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// Wave is a group of workloads that is judged together. The journal stores it, so rename no JSON key.
type Wave struct {
	Namespaces []string `json:"namespaces,omitempty"`
	Members    []Member `json:"members"`
	// SoakEnds is only for status to show.
	SoakEnds time.Time `json:"soakEnds,omitzero"`
}

// Has reports whether a workload is a member. A nil wave has none.
func (w *Wave) Has(workload api.Object) bool { return w != nil && Find(w.Members, workload) != nil }

// Member is one workload of a wave, with how it fared before the move.
type Member struct {
	api.Object
	Baseline
	// Rejecting is set where its proxies rejected their config before the move too.
	Rejecting bool `json:"rejecting,omitempty"`
	// RejectedClusters is set where their counters showed that they once had.
	RejectedClusters bool `json:"rejectedClusters,omitempty"`
	// Before holds its requests on the old revision, by reporter. It is nil until some have been counted.
	Before map[string]Traffic `json:"before,omitempty"`
	// Reach is nil unless its mesh spans clusters, and its istiod could be asked.
	Reach *Reach `json:"reach,omitempty"`
	// Failed names the gate that last failed its wave.
	Failed string `json:"failed,omitempty"`
}

// Find returns a workload's entry, or nil.
func Find(members []Member, workload api.Object) *Member {
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Object == workload }); i >= 0 {
		return &members[i]
	}
	return nil
}

// Objects names the members.
func Objects(members []Member) []api.Object {
	objects := make([]api.Object, len(members))
	for i, member := range members {
		objects[i] = member.Object
	}
	return objects
}

// Baseline is how ready a workload was before it moved. The zero value means wholly.
type Baseline struct {
	// Unhealthy is set where it lacked ready pods, or its own rollout had none. Ready then counts those that it had.
	Unhealthy bool `json:"unhealthy,omitempty"`
	Ready     int  `json:"ready,omitempty"`
	// Stuck is set where no pod of its latest template was ready, so that a restart may replace none.
	Stuck bool `json:"stuck,omitempty"`
}

// BaselineOf takes the baseline now.
func BaselineOf(w *mesh.Workload) Baseline {
	if stuck := w.Stuck(); stuck || w.ReadyPods() < w.Replicas {
		return Baseline{Unhealthy: true, Ready: w.ReadyPods(), Stuck: stuck}
	}
	return Baseline{}
}

// Needs returns how many of the wanted pods must be ready.
func (b Baseline) Needs(replicas int) int {
	if b.Unhealthy {
		return min(b.Ready, replicas)
	}
	return replicas
}

// Traffic counts requests, and those among them that failed.
type Traffic struct {
	Requests float64 `json:"requests"`
	// Errors are 5xx and failed gRPC calls.
	Errors float64 `json:"errors"`
	// Denied (401, 403), NotFound and Resets (0) are what a changed policy, a lost route and a lost listener look like.
	Denied   float64 `json:"denied,omitempty"`
	NotFound float64 `json:"notFound,omitempty"`
	Resets   float64 `json:"resets,omitempty"`
}

// The gates.
const (
	GateReady     = "ready"
	GateConnected = "connected"
	GatePeers     = "peers"
	GateTraffic   = "traffic"
	GateQuery     = "query"
	GateCommand   = "command"
)

// Gates say how long and how strictly a wave is judged.
type Gates struct {
	// Soak is how long the gates watch. With zero they look once.
	Soak time.Duration
	// Skip names gates that are not run.
	Skip []string
	// MaxErrorIncrease is in percentage points, and only counts over MinRequests or more.
	MaxErrorIncrease float64
	MinRequests      int
	RequireTraffic   bool
	// Prometheus, if set, supplies the traffic and answers the Queries.
	Prometheus string
	// PrometheusConfig is a path. Unless it was given to this run with the address, both come from the journal.
	PrometheusConfig      string
	PrometheusConfigGiven bool
	PrometheusMatcher     string
	Queries               []string
	Command               string
	// CommandDir is where it runs, if not in the working folder.
	CommandDir string
	// Joined is set where the mesh spans clusters.
	Joined bool
}

// Runs reports whether a gate is set up, and not skipped.
func (g Gates) Runs(gate string) bool {
	unset := gate == GateQuery && len(g.Queries) == 0 || gate == GateCommand && g.Command == "" ||
		gate == GatePeers && !g.Joined
	return !unset && !slices.Contains(g.Skip, gate)
}

// Runs is also false for the gates that ask about an Envoy, where there is none.
func (g Gate) Runs(gate string) bool {
	return g.Gates.Runs(gate) && !(g.ReadyOnly && (gate == GateConnected || gate == GatePeers || gate == GateTraffic))
}
