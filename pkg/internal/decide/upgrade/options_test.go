package upgrade

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// after admits the intents in turn, as runs that each stop unfinished, and returns the last one's goal.
func after(t *testing.T, w *World, intents ...Intent) (g Goal) {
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

func promote(options record.Options) Intent { return Intent{Verb: Promote, Options: options} }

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
	again, part := promote(record.Options{}), Intent{Verb: Canary, Scope: scope.Scope{Namespaces: []string{"shop"}}}
	withoutPrometheus := skipping(step.GateConnected, step.GateQuery)
	withoutPrometheus.Prometheus.Address = record.None
	for name, c := range map[string]struct {
		then   []Intent
		change func(*moving)
	}{
		"no flag": {[]Intent{again, again}, func(*moving) {}},
		"other waves": {[]Intent{promote(record.Options{Waves: new("50%,100%")}), again}, func(m *moving) {
			m.waves = wavesOf("50%,100%")
		}},
		"zero overrides too": {[]Intent{promote(record.Options{
			Soak: &metav1.Duration{}, MaxErrorIncrease: new(0.0), RequireTraffic: new(false),
		}), again}, func(m *moving) { m.gates.Soak, m.gates.MaxErrorIncrease, m.gates.RequireTraffic = 0, 0, false }},
		"no gate is skipped any more": {[]Intent{skipping(), again}, func(m *moving) { m.gates.Skip = []string{} }},
		"Prometheus is dropped": {[]Intent{withoutPrometheus, again}, func(m *moving) {
			m.gates.Prometheus, m.gates.PrometheusConfig, m.gates.PrometheusMatcher, m.gates.Queries = "", "", "", nil
		}},
		"a canary takes only the gates": {[]Intent{part}, func(m *moving) { m.waves = wavesOf("100%") }},
		"and leaves the waves":          {[]Intent{part, again}, func(*moving) {}},
	} {
		want := moving{wavesOf("shop,100%"), plan.StrategyTags, Halt, step.Gates{
			Soak: time.Hour, Skip: []string{step.GateConnected}, MaxErrorIncrease: 5, MinRequests: 7,
			RequireTraffic: true, Prometheus: address, Queries: first.Queries,
			PrometheusConfig: "/http.yml", PrometheusMatcher: first.Prometheus.Matcher,
		}}
		c.change(&want)
		w := worldIn(t, api.PhaseCanary)
		g := after(t, &w, append([]Intent{first}, c.then...)...)
		if !reflect.DeepEqual(g.moving, want) {
			t.Errorf("%s:\ngot  %+v\nwant %+v", name, g.moving, want)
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
	if g := after(t, &w, promote(record.Options{})); g.gates.Prometheus != "" || g.gates.Queries != nil {
		t.Errorf("gates: %+v", g.gates)
	}
}

func TestAGateCommandIsNeverRunUnasked(t *testing.T) {
	web := api.Object{Kind: "Deployment", Namespace: "shop", Name: "web"}
	waveOf := func(member api.Object) *step.Plan {
		return &step.Plan{Stages: []*step.Stage{{}, {Wave: &step.Wave{Members: []step.Member{{Object: member}}}}}}
	}
	scripted, plain := Intent{Verb: Promote, Script: "./smoke hunter2"}, Intent{Verb: Promote}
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
			if g.gates.Command != c.command || g.gates.Runs(step.GateCommand) != (c.command != "") {
				t.Errorf("gates = %+v, want the command %q", g.gates, c.command)
			}
			wantStop(t, g.awaitScript(waveOf(c.member)), c.want, "shop/web")
		})
	}
}

func TestBadOptionsNameTheirFlag(t *testing.T) {
	for flag, options := range map[string]record.Options{
		"--waves":           {Waves: new("150%")},
		"--strategy":        {Strategy: new("fast")},
		"--on-failure":      {OnFailure: new("ignore")},
		"--skip-gates":      {Skip: &[]string{step.GateReady}},
		"--require-traffic": {Skip: &[]string{step.GateTraffic}, RequireTraffic: new(true)},
	} {
		if err := CheckOptions(options); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("error = %v, want one about %s", err, flag)
		}
	}
}
