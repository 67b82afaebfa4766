package cmd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

func (f *moveFlags) bindGates(flags *pflag.FlagSet) {
	o := f.write.options
	flags.Float64Var(o.MaxErrorIncrease, "max-error-increase", *o.MaxErrorIncrease,
		"Most percentage points by which the error rate may rise")
	flags.IntVar(o.MinRequests, "min-requests", *o.MinRequests, "Fewest requests from which the error rate is judged")
	flags.BoolVar(o.RequireTraffic, "require-traffic", false, "Fail a wave that has too few requests to judge")
	flags.StringVar(&f.prometheus.Address, "prometheus", "",
		"Address of a Prometheus to take the error rate from, in place of the proxies' own counters; "+
			"none drops a kept one")
	flags.StringVar(&f.prometheus.Config, "prometheus-config", "",
		"File with the token, headers or CA for --prometheus, as for promtool's --http.config.file; "+
			"may use ${VARIABLE}")
	flags.StringVar(&f.prometheus.Matcher, "prometheus-matcher", "",
		`Label matchers that pick this cluster's requests in a shared store, such as cluster="east"`)
	flags.StringArrayVar(&f.write.Queries, "prometheus-query", nil,
		"PromQL that fails a wave if it returns a series; may use $namespaces, $workloads and $window; repeatable")
	flags.StringVar(&f.write.Script, "gate-command", "", "Command line that must succeed after each wave")
	flags.StringSliceVar(o.Skip, "skip-gates", []string{}, "Gates not to run: "+strings.Join(health.Skippable(), ", "))
}

// checkGates leaves to the state machine what depends on the options that an unfinished run has kept.
func (f *moveFlags) checkGates(flags *pflag.FlagSet) error {
	// An unset variable in a runbook must not turn a gate off.
	for _, name := range []string{"gate-command", "prometheus", "prometheus-config", "prometheus-matcher"} {
		if flag := flags.Lookup(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave the flag out", name)
		}
	}
	given := func(value string) bool { return cmp.Or(value, record.None) != record.None }
	switch rise := *f.write.options.MaxErrorIncrease; {
	case rise < 0 || rise > 100 || math.IsNaN(rise):
		return errors.New("--max-error-increase is in percentage points, from 0 to 100")
	case *f.write.options.MinRequests < 1:
		return errors.New("--min-requests must be 1 or more")
	case len(f.write.Queries) > 0 && !given(f.prometheus.Address):
		return errors.New("--prometheus-query needs --prometheus, with the server's address")
	// Credentials never go to an address that only the journal names.
	case given(f.prometheus.Config) && !given(f.prometheus.Address):
		return errors.New("--prometheus-config needs --prometheus, with the server's address")
	}
	return nil
}
