package upgrade

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// OnFailure says what follows a failed health gate.
type OnFailure string

// The answers to a failed gate.
const (
	RollbackWave OnFailure = "rollback-wave"
	RollbackAll  OnFailure = "rollback-all"
	Halt         OnFailure = "halt"
)

// Defaults returns the options that hold where no flag and no unfinished run says otherwise.
func Defaults(verb Verb) record.Options {
	waves := "10%,50%,100%"
	if verb == Canary {
		waves = "100%"
	}
	return record.Options{
		Waves: &waves, Strategy: new(string(plan.StrategyAuto)), OnFailure: new(string(RollbackWave)),
		Soak: &metav1.Duration{Duration: time.Minute}, Skip: &[]string{},
		MaxErrorIncrease: new(1.0), MinRequests: new(100), RequireTraffic: new(false),
	}
}

// moving is the options of canary and promote, parsed.
type moving struct {
	waves     waves.List
	strategy  plan.Strategy
	onFailure OnFailure
	gates     step.Gates
}

// CheckOptions finds the slips that need no cluster to see.
func CheckOptions(given record.Options) error {
	_, err := parse(given.Over(Defaults(Promote)))
	return err
}

func parse(o record.Options) (m moving, err error) {
	m.onFailure = OnFailure(*o.OnFailure)
	m.gates = step.Gates{
		Soak: o.Soak.Duration, Skip: *o.Skip,
		MaxErrorIncrease: *o.MaxErrorIncrease, MinRequests: *o.MinRequests, RequireTraffic: *o.RequireTraffic,
	}
	if m.waves, err = waves.Parse(*o.Waves); err != nil {
		return m, fmt.Errorf("--waves: %w", err)
	}
	if m.strategy, err = plan.ParseStrategy(*o.Strategy); err != nil {
		return m, fmt.Errorf("--strategy: %w", err)
	}
	for _, name := range m.gates.Skip {
		if !slices.Contains(Skippable, name) {
			return m, fmt.Errorf("--skip-gates: %q cannot be skipped; only %s can", name, strings.Join(Skippable, ", "))
		}
	}
	switch {
	case !slices.Contains([]OnFailure{RollbackWave, RollbackAll, Halt}, m.onFailure):
		err = fmt.Errorf("--on-failure: %q is not one of rollback-wave, rollback-all and halt", m.onFailure)
	case m.gates.RequireTraffic && !m.gates.Runs(step.GateTraffic):
		err = errors.New("--require-traffic needs the traffic gate; " +
			"drop that from --skip-gates, or pass --require-traffic=false")
	}
	return m, err
}

// Skippable lists the gates that can be dropped by name.
var Skippable = []string{step.GateConnected, step.GateTraffic, step.GatePeers, step.GateQuery, step.GateCommand}

// owner says whose waves are kept: those of a promote of the whole mesh, or those of a move of a part.
func (g *Goal) owner() string {
	if g.Verb == Promote && g.Whole() {
		return string(Promote)
	}
	return string(Canary)
}

// keepOptions lays the flags over what an unfinished run has kept, and keeps the result for the next.
func (g *Goal) keepOptions(private *record.Private) (err error) {
	kept := ptr.Deref(g.Record.Kept, record.Kept{Command: g.owner()})
	if g.Record.Kept == nil {
		private.Prometheus, private.Queries = record.Prometheus{}, nil
	}
	inherited := kept.Options
	if kept.Command != g.owner() {
		inherited.Waves = nil
	}
	options := g.Options.Over(inherited)
	if g.moving, err = parse(options.Over(Defaults(g.Verb))); err != nil {
		return err
	}
	g.KeptWaves = g.Options.Waves == nil
	taken := flagsOf(options, g.Options)

	// The user's own gates are dropped once, and not skipped for good: giving them again runs them.
	if options.Skip != nil {
		options.Skip = new(slices.DeleteFunc(slices.Clone(*options.Skip), func(name string) bool {
			return name == step.GateQuery || name == step.GateCommand
		}))
	}
	if len(g.Queries) > 0 || slices.Contains(g.gates.Skip, step.GateQuery) {
		private.Queries = g.Queries
	} else if len(private.Queries) > 0 {
		taken = append(taken, "--prometheus-query")
	}
	server, flags := g.Prometheus.Over(private.Prometheus)
	private.Prometheus, taken = server, append(taken, flags...)
	g.gates.Prometheus, g.gates.Queries, g.gates.Command = server.Address, private.Queries, g.Script
	g.gates.CommandDir, g.gates.Joined = g.ScriptDir, g.place.Joined
	g.gates.PrometheusMatcher, g.gates.PrometheusConfig = server.Matcher, server.Config
	g.gates.PrometheusConfigGiven = server.Config != "" && g.Prometheus.Config != "" && g.Prometheus.Address != ""
	if server.Address == "" && (g.gates.Runs(step.GateQuery) || server.Matcher != "") {
		return errors.New("--prometheus-query and --prometheus-matcher need --prometheus, with the server's address")
	}
	if slices.Contains(g.gates.Skip, step.GateCommand) {
		kept.Scripted, kept.AwaitScript = false, nil
	} else if kept.Scripted && g.Script == "" {
		g.Notes = append(g.Notes,
			"The unfinished run had a --gate-command, which is left out unless it is given again.")
	}
	if len(taken) > 0 {
		g.Notes = append(g.Notes, "Kept from the unfinished run: "+strings.Join(taken, " ")+".")
	}

	if kept.Command == string(Promote) && g.owner() != kept.Command {
		options.Waves = kept.Waves
	} else {
		kept.Command = g.owner()
	}
	kept.Options, kept.Scripted = options, kept.Scripted || g.gates.Runs(step.GateCommand)
	g.Record.Kept = &kept
	return nil
}

// flagsOf writes out the options that were not given.
func flagsOf(options, given record.Options) (flags []string) {
	byName := func(o record.Options) map[string]step.Value { return *step.Convert(o, &map[string]step.Value{}) }
	all, skipped := byName(options), byName(given)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if skipped[name] == "" {
			flags = append(flags,
				"--"+name+"="+strings.NewReplacer(`"`, "", "[", "", "]", "").Replace(string(all[name])))
		}
	}
	return flags
}

// awaitScript stops a plan that would judge, without the gate command, a workload that owes it a verdict,
// or that would move more while that workload's wave is open.
func (g *Goal) awaitScript(p *step.Plan) *Verdict {
	var waiting []api.Problem
	for _, workload := range g.Record.Kept.AwaitScript {
		open := g.Record.Wave.Has(workload)
		if g.Script == "" &&
			slices.ContainsFunc(p.Stages, func(s *step.Stage) bool {
				return s.Wave.Has(workload) || open && s.Exposes()
			}) {
			waiting = append(waiting, api.Problem{Object: workload, Reason: "its wave has not passed the gate command"})
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	return blocked("A wave waits for its --gate-command, which is never run unasked. Nothing was changed.", waiting...).
		then("give --gate-command again, or drop it with --skip-gates command")
}
