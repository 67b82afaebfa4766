package health

import (
	"slices"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

var web = api.Object{Kind: "Deployment", Namespace: "shop", Name: "web"}

// healthyWave has one member, and evidence on which it passes every gate.
func healthyWave() (step.Gate, step.Evidence) {
	gate := step.Gate{Revision: "new", Members: []step.Member{{Object: web}}, Gates: usual}
	gate.Gates.Queries, gate.Gates.Command = []string{"up == 0"}, "true"
	return gate, step.Evidence{
		Workloads:   map[api.Object]*mesh.Workload{web: workloadOf("NNN")},
		Connections: map[string]step.Connection{"web-0.shop": {}, "web-1.shop": {}, "web-2.shop": {}},
		Traffic:     step.Counts{web: {"destination": {Requests: 1000}}},
		Alarms:      map[string][]api.Problem{step.GateQuery: nil, step.GateCommand: nil},
		Unseen:      map[string]api.Problem{},
	}
}

func TestAWavePassesOnlyOnEvidence(t *testing.T) {
	const unknown, failed = api.OutcomeNeedsPerson, api.OutcomeGateFailed
	var gate step.Gate
	var e step.Evidence
	blind := func(name string) func() { return func() { e.Unseen[name] = api.Problem{Reason: "forbidden"} } }
	failRequests := func() { e.Traffic.Add(web, "destination", "503", "", 500) }
	reject := func() { e.Connections["web-1.shop"] = step.Connection{Trouble: "rejected it", Rejected: true} }
	count := func() { e.Connections["web-1.shop"] = step.Connection{RejectedClusters: true} }
	unhealthy := func() {
		gate.Members[0].Baseline, e.Workloads[web] = step.Baseline{Unhealthy: true, Ready: 2}, workloadOf("NNn")
	}
	for _, c := range []struct {
		name   string
		change func()
		want   api.Outcome
		by     string
	}{
		{"all is well", func() {}, "", ""},
		{"the pods could not be read", blind(step.GateReady), unknown, step.GateReady},
		{"istiod could not be read", blind(step.GateConnected), unknown, step.GateConnected},
		{"one scrape of several failed", blind(step.GateTraffic), unknown, step.GateTraffic},
		{"Prometheus did not answer", blind(step.GateQuery), unknown, step.GateQuery},
		{"the command could not start", blind(step.GateCommand), unknown, step.GateCommand},
		{"istiod was not asked", func() { e.Connections = nil }, unknown, step.GateConnected},
		{"no query was asked", func() { delete(e.Alarms, step.GateQuery) }, unknown, step.GateQuery},
		{"the command was not run", func() { delete(e.Alarms, step.GateCommand) }, unknown, step.GateCommand},
		{"one proxy is not connected", func() { delete(e.Connections, "web-2.shop") }, failed, step.GateConnected},
		{"one proxy rejects its config", reject, failed, step.GateConnected},
		{"it did so before too", func() { reject(); gate.Members[0].Rejecting = true }, "", ""},
		{"as an istiod before 1.23 shows it", func() {
			e.Connections["web-1.shop"], gate.Members[0].Rejecting = step.Connection{Trouble: "has not accepted"}, true
		}, "", ""},
		{"only its counter shows a rejection", count, failed, step.GateConnected},
		{"as did the old pod's", func() { count(); gate.Members[0].RejectedClusters = true }, "", ""},
		{"which excuses no other", func() { reject(); gate.Members[0].RejectedClusters = true },
			failed, step.GateConnected},
		{"a failure outweighs a doubt", func() { blind(step.GateReady)(); failRequests() }, failed, step.GateTraffic},
		{"also in one gate", func() { blind(step.GateTraffic)(); failRequests() }, failed, step.GateTraffic},
		{"a skipped gate", func() { failRequests(); gate.Gates.Skip = []string{step.GateTraffic} }, "", ""},
		{"a node agent has no proxy to ask", func() { gate.ReadyOnly, e.Connections = true, nil }, "", ""},
		{"partly unhealthy", unhealthy, "", ""},
		{"and failing requests", func() { unhealthy(); failRequests() }, failed, step.GateTraffic},
		{"and rejecting its config", func() { unhealthy(); reject() }, failed, step.GateConnected},
		{"and failing the command", func() { unhealthy(); e.Alarms[step.GateCommand] = []api.Problem{{}} },
			failed, step.GateCommand},
	} {
		gate, e = healthyWave()
		c.change()
		if worst, outcome := Stops(Judge(gate, e), false); outcome != c.want || worst.Gate != c.by {
			t.Errorf("%s: got %q from %+v, want %q from gate %q", c.name, outcome, worst, c.want, c.by)
		}
	}
}

func TestNoGatePassesOnNothing(t *testing.T) {
	gate, _ := healthyWave()
	for _, members := range [][]step.Member{nil, gate.Members} {
		gate.Members, gate.Gates.Joined = members, true
		checks := Judge(gate, step.Evidence{})
		passed := func(check api.GateCheck) bool { return check.Result == api.GatePassed }
		if len(checks) != len(gates) || slices.ContainsFunc(checks, passed) {
			t.Errorf("%d members: got %+v", len(members), checks)
		}
	}
}

func TestOutcome(t *testing.T) {
	for result, want := range map[api.GateResult][2]api.Outcome{
		api.GatePassed:       {"", ""},
		api.GateInconclusive: {"", api.OutcomeGateFailed},
		api.GateFailed:       {api.OutcomeGateFailed, api.OutcomeGateFailed},
		api.GateUnknown:      {api.OutcomeNeedsPerson, api.OutcomeNeedsPerson},
	} {
		for i, required := range []bool{false, true} {
			if _, got := Stops([]api.GateCheck{{Gate: step.GateTraffic, Result: result}}, required); got != want[i] {
				t.Errorf("%s, with traffic required %t: got %q, want %q", result, required, got, want[i])
			}
		}
	}
}
