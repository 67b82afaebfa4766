package gate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
)

// baselineWindow is how far before the move Prometheus is asked.
const baselineWindow = 10 * time.Minute

// rounding keeps a rise of exactly the limit from exceeding it in floating point.
const rounding = 1e-9

// counts holds each workload's requests by reporter. A request is seen at both its ends, so reporters are never summed.
type counts map[api.Object]map[string]plan.Traffic

func (c counts) add(workload api.Object, reporter, code, grpcStatus string, requests float64) {
	if c[workload] == nil {
		c[workload] = map[string]plan.Traffic{}
	}
	traffic := c[workload][reporter]
	traffic.Requests += requests
	// A failed gRPC call has HTTP status 200.
	if strings.HasPrefix(code, "5") || grpcStatus != "" && grpcStatus != "0" {
		traffic.Errors += requests
	}
	c[workload][reporter] = traffic
}

// count may return some counts together with an error. Only Prometheus needs the window: a pod's counters begin with the pod.
func (g *Gates) count(ctx context.Context, members []plan.Member, revision string, window time.Duration) (counts, error) {
	if g.Prometheus != "" {
		return g.countInPrometheus(ctx, members, window)
	}
	return g.countAtProxies(ctx, members, revision)
}

func (g *Gates) measureTraffic(ctx context.Context, wave *plan.Wave, revision string) {
	unmeasured := slices.DeleteFunc(slices.Clone(wave.Members), func(m plan.Member) bool { return m.Before != nil || len(g.proxies(m.Object, revision)) == 0 })
	before, _ := g.count(ctx, unmeasured, revision, baselineWindow) // A missing baseline counts as one without errors.
	for i, member := range wave.Members {
		if member.Before == nil {
			wave.Members[i].Before = before[member.Object]
		}
	}
}

func (g *Gates) traffic(ctx context.Context, s *soak) api.GateCheck {
	after, err := g.count(ctx, s.members, s.Revision, time.Since(s.began))
	if err != nil && g.Prometheus != "" {
		return prometheusUnknown(err)
	}
	check := g.compare(s.members, after)
	if err != nil && !failed(check) {
		check.Result, check.Summary = api.GateInconclusive, "not all proxies' counters could be read: "+err.Error()
	}
	return check
}

// compare judges each busy workload by itself, so that its neighbours cannot hide it, and the quiet ones together.
func (o Options) compare(members []plan.Member, after counts) api.GateCheck {
	type pool struct {
		before, after plan.Traffic
		failing       []api.Object
	}
	var problems []api.Problem
	var judged, total float64
	judge := func(reporter string, p pool) {
		if p.after.Requests < float64(o.MinRequests) {
			return
		}
		judged += p.after.Requests
		if percent(p.after)-percent(p.before) <= o.MaxErrorIncrease+rounding {
			return
		}
		for _, workload := range p.failing {
			problems = append(problems, api.Problem{Object: workload, Fix: "look at its proxy's log, and at: kubectl meshupgrade proxy-diff -n " + workload.Namespace,
				Reason: fmt.Sprintf("%.1f%% of %.0f %s requests failed, against %.1f%% of %.0f before the move",
					percent(p.after), p.after.Requests, direction(reporter), percent(p.before), p.before.Requests)})
		}
	}
	quiet := map[string]pool{}
	for _, member := range members {
		for _, reporter := range slices.Sorted(maps.Keys(after[member.Object])) {
			now, then := after[member.Object][reporter], member.Before[reporter]
			total += now.Requests
			if now.Requests >= float64(o.MinRequests) {
				judge(reporter, pool{then, now, []api.Object{member.Object}})
				continue
			}
			p := quiet[reporter]
			// Each baseline weighs as much as its workload does now, however long its old pods had run.
			p.before.Requests, p.before.Errors = p.before.Requests+now.Requests, p.before.Errors+now.Requests*percent(then)/100
			p.after.Requests, p.after.Errors = p.after.Requests+now.Requests, p.after.Errors+now.Errors
			if percent(now) > percent(then) {
				p.failing = append(p.failing, member.Object)
			}
			quiet[reporter] = p
		}
	}
	for _, reporter := range slices.Sorted(maps.Keys(quiet)) {
		judge(reporter, quiet[reporter])
	}
	switch {
	case len(problems) > 0:
		return api.GateCheck{Result: api.GateFailed, Summary: "more requests fail than before the move", Problems: problems}
	case judged == 0:
		return api.GateCheck{Result: api.GateInconclusive, Summary: fmt.Sprintf("%.0f requests are too few to judge; it takes %d", total, o.MinRequests)}
	}
	return api.GateCheck{Result: api.GatePassed, Summary: fmt.Sprintf("the error rate held over %.0f requests", judged)}
}

func percent(t plan.Traffic) float64 {
	if t.Requests == 0 {
		return 0
	}
	return 100 * t.Errors / t.Requests
}

func direction(reporter string) string {
	if reporter == "source" {
		return "outbound"
	}
	return "inbound"
}
