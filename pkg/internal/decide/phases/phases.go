// Package phases is the table of what each command does in each phase of an upgrade.
package phases

import (
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
)

// Verb is a command that writes.
type Verb string

// The verbs.
const (
	Canary   Verb = "canary"
	Promote  Verb = "promote"
	Rollback Verb = "rollback"
	Finalize Verb = "finalize"
)

// Verbs lists them in the table's order.
var Verbs = []Verb{Canary, Promote, Rollback, Finalize}

// Cell says what a verb does in a phase. The zero value refuses.
type Cell struct {
	// During is saved before the first write, and After once the verb has done all that it could be asked.
	During, After api.Phase
	// Same is set where there is nothing left to do.
	Same bool
	// Blocked is set where a refusal is a matter of time, and no slip.
	Blocked bool
}

// Runs reports whether the verb goes ahead.
func (c Cell) Runs() bool { return c.After != "" }

// Row is one phase.
type Row struct {
	Phase api.Phase
	// Next is the verb that takes an upgrade on from here.
	Next  Verb
	Cells map[Verb]Cell
}

// The cells that a command can be given whatever its phase.
var (
	Promotes = Cell{During: api.PhasePromoting, After: api.PhasePromoted}
	Same     = Cell{Same: true}
)

var (
	installs  = Cell{During: api.PhaseCanary, After: api.PhaseCanary}
	rollsBack = Cell{During: api.PhaseRollingBack, After: api.PhaseRolledBack}
	finalizes = Cell{During: api.PhaseFinalizing, After: api.PhaseFinalized}
	tooEarly  = Cell{Blocked: true}
)

func inMotion(phase api.Phase, next Verb) Row {
	stays := Cell{During: phase, After: phase}
	return Row{phase, next, map[Verb]Cell{Canary: stays, Promote: Promotes, Rollback: rollsBack, Finalize: finalizes}}
}

// Table is the state machine. Whatever it does not list is refused.
var Table = []Row{
	{api.PhaseNone, "", map[Verb]Cell{Canary: installs}},
	{api.PhaseInstalling, Canary, map[Verb]Cell{Canary: installs, Rollback: rollsBack, Finalize: tooEarly}},
	inMotion(api.PhaseCanary, Promote),
	inMotion(api.PhasePromoting, Promote),
	inMotion(api.PhasePromoted, Finalize),
	{api.PhaseRollingBack, Rollback, map[Verb]Cell{Rollback: rollsBack, Finalize: tooEarly}},
	{api.PhaseFinalizing, Finalize, map[Verb]Cell{Finalize: finalizes}},
	{api.PhaseRolledBack, "", map[Verb]Cell{Canary: installs, Rollback: Same}},
	{api.PhaseFinalized, "", map[Verb]Cell{Canary: installs, Promote: Same, Finalize: Same}},
}

// RowOf returns a phase's row, which is empty for an unknown one.
func RowOf(phase api.Phase) Row {
	if i := slices.IndexFunc(Table, func(row Row) bool { return row.Phase == phase }); i >= 0 {
		return Table[i]
	}
	return Row{Phase: phase}
}

// Of returns the phase of a record, which may be nil.
func Of(r *record.Record) api.Phase {
	if r == nil {
		return api.PhaseNone
	}
	return r.Phase
}

// Plugin begins every command line that is suggested.
const Plugin = "kubectl meshupgrade"

// Next returns the command that takes an upgrade on.
func Next(r *record.Record) string {
	switch verb := RowOf(Of(r)).Next; {
	case verb == "":
		return Plugin + " precheck --to VERSION"
	case verb == Canary:
		return Plugin + " canary --to " + r.To
	case verb != Rollback && r.Kept != nil && len(r.Kept.AwaitScript) > 0:
		return Plugin + " promote --gate-command COMMAND"
	case r.Phase == api.PhasePromoted && r.Wave != nil:
		return Plugin + " promote"
	default:
		return Plugin + " " + string(verb)
	}
}
