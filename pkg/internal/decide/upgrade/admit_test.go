package upgrade

import (
	"cmp"
	"reflect"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// recordIn returns the journal of an upgrade from the shop's revision, or nil for no phase.
func recordIn(phase api.Phase) *record.Record {
	if phase == api.PhaseNone {
		return nil
	}
	return &record.Record{Phase: phase, Adopted: true, Upgrade: api.Upgrade{
		From: meshtest.OldVersion, To: meshtest.NewVersion, FromRevision: meshtest.Old, ToRevision: meshtest.New,
	}}
}

func worldIn(t *testing.T, phase api.Phase) observe.World {
	m := meshtest.Shop(t).Revision(meshtest.New, meshtest.NewVersion).Mesh()
	return observe.World{Mesh: m, Record: recordIn(phase)}
}

// cellOf gives the phase after success, "same", or the exit code of a refusal.
func cellOf(w observe.World, intent Intent) string {
	g, verdict := Admit(w, intent)
	if verdict == nil {
		return string(g.Cell.After)
	}
	names := map[api.Outcome]string{api.OutcomeUnchanged: "same", api.OutcomeFailed: "1", api.OutcomeBlocked: "3"}
	return cmp.Or(names[verdict.Outcome], string(verdict.Outcome))
}

func TestEveryCellOfTheStateTable(t *testing.T) {
	w := worldIn(t, api.PhaseNone)
	for phase, cells := range map[api.Phase]string{
		//              canary     promote   rollback     finalize
		"none":         "canary     1         1            1",
		"installing":   "canary     1         rolled-back  3",
		"canary":       "canary     promoted  rolled-back  finalized",
		"promoting":    "promoting  promoted  rolled-back  finalized",
		"promoted":     "promoted   promoted  rolled-back  finalized",
		"rolling-back": "1          1         rolled-back  3",
		"finalizing":   "1          1         1            finalized",
		"rolled-back":  "canary     1         same         1",
		"finalized":    "same       same      1            same",
		"Promoted":     "1          1         1            1",
	} {
		w.Record = recordIn(phase)
		for i, want := range strings.Fields(cells) {
			intent := canary(t)
			if intent.Verb = phases.Verbs[i]; cellOf(w, intent) != want {
				t.Errorf("%s in phase %s: got %s, want %s", intent.Verb, phase, cellOf(w, intent), want)
			}
		}
		if !reflect.DeepEqual(w.Record, recordIn(phase)) {
			t.Errorf("Admit changed the stored record to %+v", w.Record)
		}
	}
}

func TestFinalizeIsBlockedWhileTheOldRevisionIsInUse(t *testing.T) {
	for _, phase := range []api.Phase{api.PhaseCanary, api.PhasePromoting, api.PhasePromoted} {
		w := worldIn(t, phase)
		g, verdict := Admit(w, Intent{Verb: phases.Finalize})
		wantStop(t, verdict, "", "")
		_, verdict = Decide(w, &g, observe.Facts{})
		wantStop(t, verdict, api.OutcomeBlocked, "shop/web")
	}
}

func TestCanaryBeginsAnewOnlyAfterAnEnd(t *testing.T) {
	for _, c := range []struct {
		phase api.Phase
		to    string
		anew  bool
	}{
		{api.PhaseRolledBack, meshtest.NewVersion, true},
		{api.PhaseFinalized, "1.32.1", true},
		{api.PhaseCanary, "1.32.1", false},
	} {
		w, intent := worldIn(t, c.phase), Intent{Verb: phases.Canary, Target: targetOf(t, c.to)}
		intent.FromRevision, w.Record.Held, w.Record.History = meshtest.Old, []string{"shop"}, []api.HistoryEntry{{}}
		g, verdict := Admit(w, intent)
		if r := g.Record; !c.anew {
			wantStop(t, verdict, api.OutcomeFailed, "is under way")
		} else if verdict != nil || r.Phase != api.PhaseInstalling || r.To != c.to || r.Held != nil ||
			r.History == nil {
			t.Errorf("%s: got %+v and %+v, want a new record with only the history kept", c.phase, verdict, r)
		}
	}
}
