package health

import (
	"fmt"
	"maps"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// rounding keeps a rise of exactly the limit from exceeding it in floating point.
const rounding = 1e-9

// failures are judged each by itself, so that a fall in one cannot hide a rise in another, and then together.
var failures = []struct {
	what  string
	count func(step.Traffic) float64
}{
	{"failed", func(t step.Traffic) float64 { return t.Errors }},
	{"got 401 or 403", func(t step.Traffic) float64 { return t.Denied }},
	{"got 404", func(t step.Traffic) float64 { return t.NotFound }},
	{"were reset", func(t step.Traffic) float64 { return t.Resets }},
	{"failed in some way", func(t step.Traffic) float64 { return t.Errors + t.Denied + t.NotFound + t.Resets }},
}

// sample is one workload's requests as one reporter saw them.
type sample struct {
	workload      api.Object
	before, after step.Traffic
}

// traffic judges each busy workload by itself, so that its neighbours cannot hide it, and the quiet ones together.
func (w wave) traffic() api.GateCheck {
	var problems []api.Problem
	var judged, total float64
	judge := func(reporter string, samples ...sample) {
		var requests float64
		for _, s := range samples {
			requests += s.after.Requests
		}
		if total += requests; requests >= float64(w.Gates.MinRequests) {
			judged += requests
			problems = append(problems, rise(reporter, samples, requests, w.Gates.MaxErrorIncrease)...)
		}
	}
	quiet, silent := map[string][]sample{}, 0
	for _, member := range w.present {
		if len(w.Traffic[member.Object]) == 0 {
			silent++
		}
		for _, reporter := range slices.Sorted(maps.Keys(w.Traffic[member.Object])) {
			s := sample{member.Object, member.Before[reporter], w.Traffic[member.Object][reporter]}
			if s.after.Requests >= float64(w.Gates.MinRequests) {
				judge(reporter, s)
			} else {
				quiet[reporter] = append(quiet[reporter], s)
			}
		}
	}
	for _, reporter := range slices.Sorted(maps.Keys(quiet)) {
		judge(reporter, quiet[reporter]...)
	}
	if judged == 0 {
		return inconclusive(fmt.Sprintf("%.0f requests are too few to judge; it takes %d", total, w.Gates.MinRequests))
	}
	held := fmt.Sprintf("the error rate held over %.0f requests", judged)
	if silent > 0 {
		held += fmt.Sprintf("; %d of the %d workloads had none", silent, len(w.present))
	}
	return verdict(problems, "more requests fail than before the move", held)
}

// rise blames the workloads behind the first kind of failure that rose by more than the limit.
func rise(reporter string, samples []sample, requests, limit float64) (problems []api.Problem) {
	direction := "inbound"
	if reporter == "source" {
		direction = "outbound"
	}
	for _, failure := range failures {
		percent := func(t step.Traffic) float64 { return 100 * failure.count(t) / max(t.Requests, rounding) }
		var rose float64
		for _, s := range samples {
			// Each baseline weighs as much as its workload does now, however long its old pods had run.
			rose += (percent(s.after) - percent(s.before)) * s.after.Requests / requests
		}
		if rose <= limit+rounding {
			continue
		}
		for _, s := range samples {
			if percent(s.after) > percent(s.before) {
				before := fmt.Sprintf("against %.1f%% of %.0f before the move", percent(s.before), s.before.Requests)
				if s.before.Requests == 0 {
					before = "and there is no baseline to excuse that"
				}
				problems = append(problems, api.Problem{
					Object: s.workload,
					Reason: fmt.Sprintf("%.1f%% of %.0f %s requests %s, %s",
						percent(s.after), s.after.Requests, direction, failure.what, before),
					Fix: "look at its proxy's log, and at: kubectl meshupgrade proxy-diff -n " + s.workload.Namespace,
				})
			}
		}
		break
	}
	return problems
}
