// Package policy says how a move goes: its waves, strategy and gates, and what follows a failure. It does no I/O.
package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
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
func Defaults(verb phases.Verb) record.Options {
	waves := "10%,50%,100%"
	if verb == phases.Canary {
		waves = "100%"
	}
	return record.Options{
		Waves: &waves, Strategy: new(string(StrategyAuto)), OnFailure: new(string(RollbackWave)),
		Soak: &metav1.Duration{Duration: time.Minute}, Skip: &[]string{},
		MaxErrorIncrease: new(1.0), MinRequests: new(100), RequireTraffic: new(false),
	}
}

// Policy is the options of canary and promote, parsed.
type Policy struct {
	Waves     waves.List
	Strategy  Strategy
	OnFailure OnFailure
	Gates     step.Gates
}

// Check finds the slips that need no cluster to see.
func Check(given record.Options) error {
	_, err := parse(given.Over(Defaults(phases.Promote)))
	return err
}

func parse(o record.Options) (p Policy, err error) {
	p.OnFailure = OnFailure(*o.OnFailure)
	p.Gates = step.Gates{
		Soak: o.Soak.Duration, Skip: *o.Skip,
		MaxErrorIncrease: *o.MaxErrorIncrease, MinRequests: *o.MinRequests, RequireTraffic: *o.RequireTraffic,
	}
	if p.Waves, err = waves.Parse(*o.Waves); err != nil {
		return p, fmt.Errorf("--waves: %w", err)
	}
	if p.Strategy, err = parseStrategy(*o.Strategy); err != nil {
		return p, fmt.Errorf("--strategy: %w", err)
	}
	skippable := health.Skippable()
	for _, name := range p.Gates.Skip {
		if !slices.Contains(skippable, name) {
			return p, fmt.Errorf("--skip-gates: %q cannot be skipped; only %s can", name, strings.Join(skippable, ", "))
		}
	}
	switch {
	case !slices.Contains([]OnFailure{RollbackWave, RollbackAll, Halt}, p.OnFailure):
		err = fmt.Errorf("--on-failure: %q is not one of rollback-wave, rollback-all and halt", p.OnFailure)
	case p.Gates.RequireTraffic && !p.Gates.Runs(step.GateTraffic):
		err = errors.New("--require-traffic needs the traffic gate; " +
			"drop that from --skip-gates, or pass --require-traffic=false")
	}
	return p, err
}
