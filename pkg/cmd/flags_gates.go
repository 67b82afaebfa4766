package cmd

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/pflag"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
)

func bindGates(flags *pflag.FlagSet, o *gate.Options) {
	flags.Float64Var(&o.MaxErrorIncrease, "max-error-increase", 1, "Most percentage points by which the error rate may rise")
	flags.IntVar(&o.MinRequests, "min-requests", 100, "Fewest requests from which the error rate is judged")
	flags.BoolVar(&o.RequireTraffic, "require-traffic", false, "Fail a wave that has too few requests to judge")
	flags.StringVar(&o.Prometheus, "prometheus", "", "Address of a Prometheus to take the error rate from, in place of the proxies' own counters")
	flags.StringArrayVar(&o.Queries, "prometheus-query", nil, "PromQL that fails a wave if it returns a series; may use $namespaces, $workloads and $window; repeatable")
	flags.StringVar(&o.Command, "gate-command", "", "Command line that must succeed after each wave")
	flags.StringSliceVar(&o.Skip, "skip-gates", nil, "Gates not to run: connected, traffic")
}

func checkGates(flags *pflag.FlagSet, o gate.Options) error {
	// An unset variable in a runbook must not turn a gate off.
	for _, name := range []string{"gate-command", "prometheus"} {
		if flag := flags.Lookup(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return fmt.Errorf("--%s is empty; give it a value, or leave the flag out", name)
		}
	}
	for _, name := range o.Skip {
		if name != gate.GateConnected && name != gate.GateTraffic {
			return fmt.Errorf("--skip-gates: %q cannot be skipped; only connected and traffic can", name)
		}
	}
	switch {
	case o.MaxErrorIncrease < 0 || o.MaxErrorIncrease > 100 || math.IsNaN(o.MaxErrorIncrease):
		return errors.New("--max-error-increase is in percentage points, from 0 to 100")
	case o.MinRequests < 1:
		return errors.New("--min-requests must be 1 or more")
	case len(o.Queries) > 0 && o.Prometheus == "":
		return errors.New("--prometheus-query needs --prometheus, with the server's address")
	case o.RequireTraffic && !o.Runs(gate.GateTraffic):
		return errors.New("--require-traffic needs the traffic gate; drop it from --skip-gates")
	}
	return nil
}
