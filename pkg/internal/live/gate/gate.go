// Package gate gathers the evidence on which a wave is judged.
package gate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	// lookEvery is how often, during a soak, the gates that cost requests are asked.
	lookEvery = 15 * time.Second
	// reconnectGrace covers a proxy that is between two istiod replicas, or has yet to answer a push.
	reconnectGrace = 15 * time.Second
	// baselineWindow is how far before the move Prometheus is asked.
	baselineWindow = 10 * time.Minute
)

// Gates watches waves.
type Gates struct {
	// Host, if set, runs the istiods of Cluster.
	Cluster, Host *kube.Client
	// Span is nil for a mesh in one cluster.
	Span    *Span
	Watcher *kube.Watcher
	// Mesh is the cluster as it was before the wave.
	Mesh    *mesh.Mesh
	Timeout time.Duration
	Report  progress.Func
}

// Measure notes how members fare on the revision that they are about to leave.
// What cannot be measured stays unset, which only makes the gates stricter.
func (g *Gates) Measure(ctx context.Context, capture step.Capture) []step.Member {
	members, serving := slices.Clone(capture.Members), map[api.Object][]*corev1.Pod{}
	var unmeasured []step.Member
	for _, member := range members {
		if pods := g.Mesh.Workload(member.Object).Serving(capture.Revision); len(pods) > 0 {
			if serving[member.Object] = pods; member.Before == nil {
				unmeasured = append(unmeasured, member)
			}
		}
	}
	var connections map[string]step.Connection
	var before step.Counts
	if len(serving) > 0 && capture.Gates.Runs(step.GateConnected) {
		look := func() map[string]step.Connection {
			found, _ := g.connections(ctx, capture.Revision)
			return found
		}
		connections = lasting(ctx, look(), look)
		g.countRejections(ctx, serving, connections)
	}
	if len(unmeasured) > 0 && capture.Gates.Runs(step.GateTraffic) {
		before, _ = g.count(ctx, capture.Gates, unmeasured, serving, baselineWindow)
	}
	var views step.Views
	if len(serving) > 0 && g.Span != nil && capture.Gates.Runs(step.GatePeers) {
		views, _ = g.Span.views(ctx)
	}
	for i, member := range members {
		if member.Reach == nil && serving[member.Object] != nil {
			members[i].Reach = health.ReachOf(views, capture.Revision, serving[member.Object])
		}
		for _, pod := range serving[member.Object] {
			connection := connections[proxyID(pod)]
			members[i].Rejecting = members[i].Rejecting || connection.Trouble != ""
			members[i].RejectedClusters = members[i].RejectedClusters || connection.RejectedClusters
		}
		if member.Before == nil {
			members[i].Before = before[member.Object]
		}
	}
	return members
}

// soak is one wave being watched.
type soak struct {
	*Gates
	gate      step.Gate
	began     time.Time
	seen      health.Watch
	incidents map[api.Object]string
}

// Watch follows the members for the soak time, or until something fails for good. It ends on a fresh read.
func (g *Gates) Watch(ctx context.Context, gate step.Gate) (step.Evidence, error) {
	s := &soak{Gates: g, gate: gate, began: time.Now(), seen: health.Watch{}, incidents: map[api.Object]string{}}
	ends := s.began.Add(gate.Gates.Soak)
	for left := time.Until(ends); left > 0; left = time.Until(ends) {
		message := fmt.Sprintf("soaking, %s left", left.Round(time.Second))
		g.Report(progress.Event{Kind: progress.Soaking, Until: ends, Message: message})
		watch, cancel := context.WithTimeout(ctx, min(left, lookEvery))
		// A watch that breaks is made up for by the read at the end.
		if g.Watcher.Until(watch, func() (bool, error) { s.note(g.Watcher); return len(s.incidents) > 0, nil }) != nil {
			<-watch.Done()
		}
		if cancel(); ctx.Err() != nil || len(s.incidents) > 0 || left <= lookEvery {
			break
		}
		if evidence := s.gather(ctx, s.note(g.Watcher)); s.patience(evidence) == 0 {
			return evidence, ctx.Err()
		}
	}
	evidence := s.lastLook(ctx)
	if _, outcome := s.verdict(evidence); outcome != api.OutcomeGateFailed && gate.Runs(step.GateQuery) {
		s.query(ctx, &evidence)
	}
	if _, outcome := s.verdict(evidence); outcome != api.OutcomeGateFailed && gate.Runs(step.GateCommand) {
		s.command(ctx, &evidence)
	}
	return evidence, ctx.Err()
}

// note takes in the members as a watcher has them.
func (s *soak) note(watcher *kube.Watcher) map[api.Object]*mesh.Workload {
	workloads := map[api.Object]*mesh.Workload{}
	for _, member := range s.gate.Members {
		w := watcher.Workload(member.Object)
		if w == nil {
			continue
		}
		if before := s.Mesh.Workload(member.Object); !watcher.Follows(member.Object) && before != nil {
			w.Replicas = before.Replicas
		}
		if incident := s.seen.Incident(member, w, s.gate.Revision); incident != "" {
			s.incidents[member.Object] = cmp.Or(s.incidents[member.Object], incident)
		}
		workloads[member.Object] = w
	}
	return workloads
}

// lastLook reads the members anew, until they pass or what ails them has had its time.
func (s *soak) lastLook(ctx context.Context) (evidence step.Evidence) {
	began := time.Now()
	// The last evidence says how it ended.
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) {
		if fresh, err := s.Cluster.ReadWorkloads(ctx, step.Objects(s.gate.Members)); err == nil {
			evidence = s.gather(ctx, s.note(fresh))
			s.askPeers(ctx, &evidence)
		} else {
			evidence = s.gather(ctx, nil)
			evidence.Unseen[step.GateReady] = api.Problem{Reason: "the pods could not be read: " + err.Error()}
		}
		patience := s.patience(evidence)
		return patience < 0 || time.Since(began) >= patience, nil
	})
	return evidence
}

func (s *soak) verdict(evidence step.Evidence) (api.GateCheck, api.Outcome) {
	checks := health.Judge(s.gate, evidence)
	return health.Stops(slices.DeleteFunc(checks, func(c api.GateCheck) bool {
		_, asked := evidence.Alarms[c.Gate]
		_, blind := evidence.Unseen[c.Gate]
		return !asked && (c.Gate == step.GateQuery || c.Gate == step.GateCommand) ||
			c.Gate == step.GatePeers && evidence.Views.All == nil && !blind
	}), false)
}

// askPeers waits for the end of the soak, as each answer holds every endpoint of the mesh.
func (s *soak) askPeers(ctx context.Context, evidence *step.Evidence) {
	if _, outcome := s.verdict(*evidence); outcome == api.OutcomeGateFailed || s.Span == nil ||
		!s.gate.Runs(step.GatePeers) {
		return
	}
	var err error
	if evidence.Views, err = s.Span.views(ctx); err != nil {
		evidence.Unseen[step.GatePeers] = api.Problem{
			Object: clusters.Ref(s.Span.Own), Reason: "the mesh's endpoints could not be read: " + err.Error(),
			Fix: "let each istiod's port 15014 be reached by port-forward, or pass --skip-gates peers",
		}
	}
}

// patience says how long the evidence may take to mend: 0 if it cannot, and less if nothing is wrong.
func (s *soak) patience(evidence step.Evidence) time.Duration {
	switch worst, outcome := s.verdict(evidence); {
	case outcome == "":
		return -1
	case len(s.incidents) > 0, worst.Gate == step.GateTraffic && worst.Result == api.GateFailed,
		worst.Gate == step.GateConnected && worst.Result == api.GateFailed &&
			slices.Contains(slices.Collect(maps.Values(health.Faults(s.gate, evidence))), health.Rejected):
		return 0
	case worst.Gate == step.GateReady:
		// A pod that has just been added or evicted needs time to start.
		return s.Timeout
	}
	return min(reconnectGrace, s.Timeout)
}

func (s *soak) gather(ctx context.Context, workloads map[api.Object]*mesh.Workload) step.Evidence {
	evidence := step.Evidence{
		Workloads: workloads, Incidents: s.incidents, Alarms: map[string][]api.Problem{},
		Unseen: map[string]api.Problem{},
	}
	serving := map[api.Object][]*corev1.Pod{}
	for ref, w := range workloads {
		serving[ref] = w.Serving(s.gate.Revision)
	}
	var err error
	if s.gate.Runs(step.GateConnected) {
		namespace, revision := s.Mesh.IstioNamespace, s.gate.Revision
		if evidence.Connections, err = s.connections(ctx, revision); err != nil {
			evidence.Unseen[step.GateConnected] = api.Problem{
				Object: api.Object{Kind: "Deployment", Namespace: namespace, Name: mesh.Suffixed("istiod", revision)},
				Reason: err.Error(),
				Fix:    "let its port 15014 be reached by port-forward, or pass --skip-gates connected",
			}
		} else {
			s.countRejections(ctx, serving, evidence.Connections)
		}
	}
	if _, outcome := s.verdict(evidence); outcome == api.OutcomeGateFailed || !s.gate.Runs(step.GateTraffic) {
		return evidence
	}
	if evidence.Traffic, err = s.count(ctx, s.gate.Gates, s.gate.Members, serving, time.Since(s.began)); err != nil {
		evidence.Unseen[step.GateTraffic] = api.Problem{
			Object: api.Object{Kind: "Metric", Name: requestsMetric}, Reason: "it could not be read: " + err.Error(),
			Fix: "let it be read, from the proxies or with --prometheus, or pass --skip-gates traffic",
		}
	}
	return evidence
}
