package sim

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
)

func TestEveryCellOfTheTable(t *testing.T) {
	// What canary, promote, rollback and finalize come to: a phase, or the exit code of a refusal.
	want := map[api.Phase]string{
		api.PhaseNone:        "canary     1         1            1",
		api.PhaseInstalling:  "canary     1         rolled-back  3",
		api.PhaseCanary:      "canary     promoted  rolled-back  3",
		api.PhasePromoting:   "promoting  promoted  rolled-back  3",
		api.PhasePromoted:    "promoted   promoted  rolled-back  finalized",
		api.PhaseRollingBack: "1          1         rolled-back  3",
		api.PhaseFinalizing:  "1          1         1            finalized",
		api.PhaseRolledBack:  "canary     1         rolled-back  1",
		api.PhaseFinalized:   "finalized  finalized 1            finalized",
	}
	for _, row := range phases.Table {
		for i, verb := range phases.Verbs {
			t.Run(fmt.Sprint(verb, " in ", row.Phase), func(t *testing.T) {
				t.Parallel()
				tr := newTrial(t, t, shop, sets.New[string]())
				for _, c := range prelude(row.Phase) {
					tr.run(c)
				}
				tr.require(tr.phase() == row.Phase, "table", "the phase before is %s", tr.phase())
				a := tr.run(command{Line: string(verb)})
				got := string(tr.phase())
				if a.code != api.ExitOK {
					got = fmt.Sprint(a.code)
					tr.require(!a.saved && len(a.written) == 0, "table", "a refusal writes")
				}
				cell := strings.Fields(want[row.Phase])[i]
				tr.require(got == cell, "table", "got %s, want %s", got, cell)
			})
		}
	}
}
