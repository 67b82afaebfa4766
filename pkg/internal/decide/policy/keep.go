package policy

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Flags is what one run is given. Whole is set unless its scope is narrowed, and Joined where the mesh spans clusters.
type Flags struct {
	Verb              phases.Verb
	Whole, Joined     bool
	Options           record.Options
	Prometheus        record.Prometheus
	Queries           []string
	Script, ScriptDir string
}

// Owner says whose waves are kept: those of a promote of the whole mesh, or those of a move of a part.
func Owner(verb phases.Verb, whole bool) string {
	if verb == phases.Promote && whole {
		return string(phases.Promote)
	}
	return string(phases.Canary)
}

// Keep lays the flags over what an unfinished run has kept, and keeps the result for the next.
func (f Flags) Keep(r *record.Record, private *record.Private) (p Policy, notes []string, err error) {
	owner := Owner(f.Verb, f.Whole)
	kept := ptr.Deref(r.Kept, record.Kept{Command: owner})
	if r.Kept == nil {
		private.Prometheus, private.Queries = record.Prometheus{}, nil
	}
	inherited := kept.Options
	if kept.Command != owner {
		inherited.Waves = nil
	}
	options := f.Options.Over(inherited)
	if p, err = parse(options.Over(Defaults(f.Verb))); err != nil {
		return p, nil, err
	}
	taken := flagsOf(options, f.Options)

	// The user's own gates are dropped once, and not skipped for good: giving them again runs them.
	if options.Skip != nil {
		options.Skip = new(slices.DeleteFunc(slices.Clone(*options.Skip), func(name string) bool {
			return name == step.GateQuery || name == step.GateCommand
		}))
	}
	if len(f.Queries) > 0 || slices.Contains(p.Gates.Skip, step.GateQuery) {
		private.Queries = f.Queries
	} else if len(private.Queries) > 0 {
		taken = append(taken, "--prometheus-query")
	}
	server, flags := f.Prometheus.Over(private.Prometheus)
	private.Prometheus, taken = server, append(taken, flags...)
	p.Gates.Prometheus, p.Gates.Queries, p.Gates.Command = server.Address, private.Queries, f.Script
	p.Gates.CommandDir, p.Gates.Joined = f.ScriptDir, f.Joined
	p.Gates.PrometheusMatcher, p.Gates.PrometheusConfig = server.Matcher, server.Config
	p.Gates.PrometheusConfigGiven = server.Config != "" && f.Prometheus.Config != "" && f.Prometheus.Address != ""
	if server.Address == "" && (p.Gates.Runs(step.GateQuery) || server.Matcher != "") {
		return p, nil,
			errors.New("--prometheus-query and --prometheus-matcher need --prometheus, with the server's address")
	}
	if slices.Contains(p.Gates.Skip, step.GateCommand) {
		kept.Scripted, kept.AwaitScript = false, nil
	} else if kept.Scripted && f.Script == "" {
		notes = append(notes,
			"The unfinished run had a --gate-command, which is left out unless it is given again.")
	}
	if len(taken) > 0 {
		notes = append(notes, "Kept from the unfinished run: "+strings.Join(taken, " ")+".")
	}

	if kept.Command == string(phases.Promote) && owner != kept.Command {
		options.Waves = kept.Waves
	} else {
		kept.Command = owner
	}
	kept.Options, kept.Scripted = options, kept.Scripted || p.Gates.Runs(step.GateCommand)
	r.Kept = &kept
	return p, notes, nil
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
