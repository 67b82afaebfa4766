// Package gate judges a wave of workloads after it has moved.
package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/progress"
)

// The gates.
const (
	GateReady     = "ready"
	GateConnected = "connected"
	GateTraffic   = "traffic"
	GateQuery     = "query"
	GateCommand   = "command"
)

// lookEvery is how often, during a soak, the gates that cost requests are asked.
const lookEvery = 15 * time.Second

// Options say how long and how strictly a wave is judged.
type Options struct {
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
	Queries    []string
	Command    string
}

// Outcome returns how a check ends the run, or "" if it does not.
func (o Options) Outcome(check api.GateCheck) api.Outcome {
	switch {
	case check.Result == api.GateFailed, check.Result == api.GateInconclusive && o.RequireTraffic:
		return api.OutcomeGateFailed
	case check.Result == api.GateUnknown:
		return api.OutcomeNeedsPerson
	}
	return ""
}

// Runs reports whether a gate is not skipped.
func (o Options) Runs(gate string) bool { return !slices.Contains(o.Skip, gate) }

// Gates watches waves.
type Gates struct {
	Options
	Cluster        *kube.Client
	Watcher        *kube.Watcher
	IstioNamespace string
	Timeout        time.Duration
	Report         progress.Func
}

// gate is one way to judge a wave. A new one needs only a line in gatesOf.
type gate struct {
	name string
	// last is set for a gate that is only asked once the soak is over.
	last  bool
	judge func(context.Context, *soak) api.GateCheck
}

func (g *Gates) gatesOf(s *soak) []gate {
	var gates []gate
	if !s.ReadyOnly {
		gates = append(gates, gate{GateConnected, false, g.connected}, gate{GateTraffic, false, g.traffic})
	}
	if len(g.Queries) > 0 {
		gates = append(gates, gate{GateQuery, true, g.query})
	}
	if g.Command != "" {
		gates = append(gates, gate{GateCommand, true, g.command})
	}
	return slices.DeleteFunc(gates, func(each gate) bool { return !g.Runs(each.name) })
}

// soak is one wave being judged.
type soak struct {
	plan.Gate
	members []plan.Member
	began   time.Time
	seen    readiness
}

func (s *soak) namespaces() []string {
	var names []string
	for _, member := range s.members {
		names = append(names, member.Namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Measure notes how a wave's members fare on the revision that they are about to leave.
// What cannot be measured stays unset, which only makes the gates stricter.
func (g *Gates) Measure(ctx context.Context, wave *plan.Wave, revision string) {
	if g.Runs(GateConnected) {
		g.measureRejections(ctx, wave, revision)
	}
	if g.Runs(GateTraffic) {
		g.measureTraffic(ctx, wave, revision)
	}
}

// Judge watches the members for the soak time, or until a gate fails, and returns each gate's last word.
func (g *Gates) Judge(ctx context.Context, members []plan.Member, what plan.Gate) ([]api.GateCheck, error) {
	s := &soak{Gate: what, members: members, began: time.Now(), seen: newReadiness()}
	for {
		left := g.Soak - time.Since(s.began)
		if left > 0 {
			g.Report(progress.Event{Kind: progress.Soaking, Until: s.began.Add(g.Soak), Message: fmt.Sprintf("soaking, %s left", left.Round(time.Second))})
		}
		ready, err := g.stayReady(ctx, s, min(left, lookEvery))
		if err != nil {
			return nil, err
		}
		checks, over := []api.GateCheck{ready}, left <= lookEvery
		for _, each := range g.gatesOf(s) {
			if !slices.ContainsFunc(checks, failed) && (over || !each.last) {
				check := each.judge(ctx, s)
				check.Gate = each.name
				checks = append(checks, check)
			}
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if over || slices.ContainsFunc(checks, failed) {
			return checks, nil
		}
	}
}

func failed(check api.GateCheck) bool { return check.Result == api.GateFailed }

// proxies returns a member's pods that serve on a revision.
func (g *Gates) proxies(member api.Object, revision string) []*corev1.Pod {
	w := g.Watcher.Workload(member)
	if w == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool { return !mesh.Ready(pod) || mesh.RevisionOf(pod) != revision })
}
