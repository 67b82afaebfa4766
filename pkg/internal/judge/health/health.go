// Package health judges a wave from the evidence of its soak, and a move from its pods.
package health

import (
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// wave is what the gates have to go on.
type wave struct {
	step.Gate
	step.Evidence
	// present are the members that exist and want pods.
	present []step.Member
}

func newWave(gate step.Gate, evidence step.Evidence) wave {
	w := wave{Gate: gate, Evidence: evidence}
	for _, member := range gate.Members {
		if workload := evidence.Workloads[member.Object]; workload != nil && workload.Replicas > 0 {
			w.present = append(w.present, member)
		}
	}
	return w
}

// gates run in this order. A new one needs a line here, and its evidence from live/gate.
var gates = []struct {
	name  string
	judge func(wave) api.GateCheck
}{
	{step.GateReady, wave.ready},
	{step.GateConnected, wave.connected},
	{step.GateTraffic, wave.traffic},
	{step.GatePeers, wave.peers},
	{step.GateQuery, alarm(step.GateQuery, "a Prometheus query fired", "no Prometheus query fired")},
	{step.GateCommand, alarm(step.GateCommand, "the gate command failed", "the gate command succeeded")},
}

// Skippable lists the gates that can be dropped by name: all but ready.
func Skippable() (names []string) {
	for _, each := range gates {
		if each.name != step.GateReady {
			names = append(names, each.name)
		}
	}
	return names
}

// Judge gives each gate's verdict, up to the first that fails.
func Judge(gate step.Gate, evidence step.Evidence) (checks []api.GateCheck) {
	w := newWave(gate, evidence)
	for _, each := range gates {
		if !gate.Runs(each.name) {
			continue
		}
		check := each.judge(w)
		// What was seen to fail has failed, whatever else could not be seen.
		if unseen, blind := evidence.Unseen[each.name]; blind && check.Result != api.GateFailed {
			check = api.GateCheck{Result: api.GateUnknown, Problems: []api.Problem{unseen}}
			check.Summary = "the " + each.name + " gate could not look"
		}
		check.Gate = each.name
		if checks = append(checks, check); check.Result == api.GateFailed {
			break
		}
	}
	return checks
}

// Stops returns the check that ends the run, and how. The outcome is empty if the wave may close.
func Stops(checks []api.GateCheck, requireTraffic bool) (worst api.GateCheck, outcome api.Outcome) {
	for _, check := range checks {
		tooQuiet := check.Result == api.GateInconclusive && check.Gate == step.GateTraffic && requireTraffic
		switch {
		case check.Result == api.GateFailed, tooQuiet && outcome == "":
			worst, outcome = check, api.OutcomeGateFailed
		case check.Result == api.GateUnknown && outcome == "":
			worst, outcome = check, api.OutcomeNeedsPerson
		}
	}
	return worst, outcome
}

// ShowsInPods reports whether the fix for a member that failed a gate is to look at its pods or their logs.
func ShowsInPods(gate string, fault Fault) bool {
	return gate == step.GateReady || gate == step.GateTraffic || gate == step.GateConnected && fault == Disconnected
}

func verdict(problems []api.Problem, failed, passed string) api.GateCheck {
	if len(problems) > 0 {
		return api.GateCheck{Result: api.GateFailed, Summary: failed, Problems: problems}
	}
	return api.GateCheck{Result: api.GatePassed, Summary: passed}
}

func inconclusive(summary string) api.GateCheck {
	return api.GateCheck{Result: api.GateInconclusive, Summary: summary}
}

func alarm(gate, failed, passed string) func(wave) api.GateCheck {
	return func(w wave) api.GateCheck {
		problems, asked := w.Alarms[gate]
		if !asked {
			return api.GateCheck{Result: api.GateUnknown, Summary: "the " + gate + " gate was not asked"}
		}
		return verdict(problems, failed, passed)
	}
}
