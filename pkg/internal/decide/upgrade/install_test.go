package upgrade

import (
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func TestWithoutUnfinishedInstall(t *testing.T) {
	const revision = "half"
	for name, test := range map[string]struct {
		phase                   api.Phase
		adopted, tagged, hidden bool
	}{
		"cut short": {phase: api.PhaseInstalling, hidden: true},
		"finished":  {phase: api.PhaseCanary},
		"adopted":   {phase: api.PhaseInstalling, adopted: true},
		"in use":    {phase: api.PhaseInstalling, tagged: true},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := meshtest.Shop(t).Revision(revision, "1.32.0")
			if test.tagged {
				cluster.Tag("next", revision)
			}
			before := cluster.Mesh()
			got, err := withoutUnfinishedInstall(before, &plan.Record{Upgrade: api.Upgrade{ToRevision: revision}, Phase: test.phase, Adopted: test.adopted})
			if err != nil {
				t.Fatal(err)
			}
			if hidden := got.Revision(revision) == nil; hidden != test.hidden {
				t.Errorf("hidden = %t, want %t", hidden, test.hidden)
			}
			if len(got.Revisions) < len(before.Revisions)-1 {
				t.Error("another revision was hidden too")
			}
		})
	}
}
