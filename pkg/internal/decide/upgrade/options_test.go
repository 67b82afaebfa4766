package upgrade

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/policy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// after admits the intents in turn, as runs that each stop unfinished, and returns the last one's goal.
func after(t *testing.T, w *observe.World, intents ...Intent) (g Goal) {
	t.Helper()
	for _, intent := range intents {
		var verdict *Verdict
		if g, verdict = Admit(*w, intent); verdict != nil {
			t.Fatalf("%+v", verdict)
		}
		w.Record, w.Private = g.Record.Clone(), *g.Private
	}
	return g
}

func promote(options record.Options) Intent { return Intent{Verb: phases.Promote, Options: options} }

func skipping(gates ...string) Intent {
	return promote(record.Options{Skip: new(append([]string{}, gates...))})
}

func TestAnUnfinishedRunKeepsItsOptions(t *testing.T) {
	const address = "http://me:hunter2@prometheus.test"
	first := promote(record.Options{
		Waves: new("shop,100%"), Strategy: new("tags"), OnFailure: new("halt"),
		Soak: &metav1.Duration{Duration: time.Hour},
		Skip: &[]string{step.GateConnected}, MaxErrorIncrease: new(5.0), MinRequests: new(7), RequireTraffic: new(true),
	})
	first.Prometheus = record.Prometheus{Address: address, Config: "/http.yml", Matcher: `tenant="hunter2"`}
	first.Queries = []string{`up{token="hunter2"} == 0`}
	wavesOf := func(text string) waves.List {
		parsed, err := waves.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	again := promote(record.Options{})
	part := Intent{Verb: phases.Canary, Scope: scope.Scope{Namespaces: []string{"shop"}}}
	withoutPrometheus := skipping(step.GateConnected, step.GateQuery)
	withoutPrometheus.Prometheus.Address = record.None
	for name, c := range map[string]struct {
		then   []Intent
		change func(*policy.Policy)
	}{
		"no flag": {[]Intent{again, again}, func(*policy.Policy) {}},
		"other waves": {[]Intent{promote(record.Options{Waves: new("50%,100%")}), again}, func(m *policy.Policy) {
			m.Waves = wavesOf("50%,100%")
		}},
		"zero overrides too": {[]Intent{promote(record.Options{
			Soak: &metav1.Duration{}, MaxErrorIncrease: new(0.0), RequireTraffic: new(false),
		}), again}, func(m *policy.Policy) {
			m.Gates.Soak, m.Gates.MaxErrorIncrease, m.Gates.RequireTraffic = 0, 0, false
		}},
		"no gate is skipped any more": {[]Intent{skipping(), again}, func(m *policy.Policy) {
			m.Gates.Skip = []string{}
		}},
		"Prometheus is dropped": {[]Intent{withoutPrometheus, again}, func(m *policy.Policy) {
			m.Gates.Prometheus, m.Gates.PrometheusConfig, m.Gates.PrometheusMatcher, m.Gates.Queries = "", "", "", nil
		}},
		"a canary takes only the gates": {[]Intent{part}, func(m *policy.Policy) { m.Waves = wavesOf("100%") }},
		"and leaves the waves":          {[]Intent{part, again}, func(*policy.Policy) {}},
	} {
		want := policy.Policy{Waves: wavesOf("shop,100%"), Strategy: policy.StrategyTags, OnFailure: policy.Halt}
		want.Gates = step.Gates{
			Soak: time.Hour, Skip: []string{step.GateConnected}, MaxErrorIncrease: 5, MinRequests: 7,
			RequireTraffic: true, Prometheus: address, Queries: first.Queries,
			PrometheusConfig: "/http.yml", PrometheusMatcher: first.Prometheus.Matcher,
		}
		c.change(&want)
		w := worldIn(t, api.PhaseCanary)
		g := after(t, &w, append([]Intent{first}, c.then...)...)
		if !reflect.DeepEqual(g.policy, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", name, g.policy, want)
		}
		if shown := fmt.Sprint(g.Notes, step.ValueOf(g.Record)); strings.Contains(shown, "hunter2") ||
			!strings.Contains(shown, "--on-failure=halt") {
			t.Errorf("%s: want what was kept named, and no credential, in %s", name, shown)
		}
	}
}

func TestAFinishedRunKeepsNothing(t *testing.T) {
	w := worldIn(t, api.PhaseCanary)
	w.Private.Address, w.Private.Queries = "http://prometheus.test", []string{"up == 0"}
	if g := after(t, &w, promote(record.Options{})); g.policy.Gates.Prometheus != "" || g.policy.Gates.Queries != nil {
		t.Errorf("gates: %+v", g.policy.Gates)
	}
}

func TestAGateCommandIsNeverRunUnasked(t *testing.T) {
	web := api.Object{Kind: "Deployment", Namespace: "shop", Name: "web"}
	waveOf := func(member api.Object) *step.Plan {
		return &step.Plan{Stages: []*step.Stage{{}, {Wave: &step.Wave{Members: []step.Member{{Object: member}}}}}}
	}
	scripted, plain := Intent{Verb: phases.Promote, Script: "./smoke hunter2"}, Intent{Verb: phases.Promote}
	for name, c := range map[string]struct {
		then    []Intent
		member  api.Object
		command string
		want    api.Outcome
	}{
		"the wave that it failed waits": {[]Intent{plain, plain}, web, "", api.OutcomeBlocked},
		"another wave does not":         {[]Intent{plain}, api.Object{Name: "other"}, "", ""},
		"given again":                   {[]Intent{scripted}, web, scripted.Script, ""},
		"dropped by name":               {[]Intent{skipping(step.GateCommand), plain}, web, "", ""},
		"dropped, then given again":     {[]Intent{skipping(step.GateCommand), scripted}, web, scripted.Script, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := worldIn(t, api.PhaseCanary)
			after(t, &w, scripted)
			if stored := fmt.Sprint(step.ValueOf(w.Record), w.Private); strings.Contains(stored, "hunter2") {
				t.Errorf("the command is stored: %s", stored)
			}
			// Whoever can write the journal can put anything in this field.
			w.Record.Kept.Command, w.Record.Kept.AwaitScript = "./planted", []api.Object{web}
			g := after(t, &w, c.then...)
			if g.policy.Gates.Command != c.command || g.policy.Gates.Runs(step.GateCommand) != (c.command != "") {
				t.Errorf("gates = %+v, want the command %q", g.policy.Gates, c.command)
			}
			wantStop(t, g.awaitScript(waveOf(c.member)), c.want, "shop/web")
		})
	}
}
