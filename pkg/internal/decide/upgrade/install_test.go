package upgrade

import (
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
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
			r := &record.Record{Upgrade: api.Upgrade{ToRevision: revision}, Phase: test.phase, Adopted: test.adopted}
			got := withoutUnfinishedInstall(before, r)
			if hidden := got.Revision(revision) == nil; hidden != test.hidden {
				t.Errorf("hidden = %t, want %t", hidden, test.hidden)
			}
			if len(got.Revisions) < len(before.Revisions)-1 {
				t.Error("another revision was hidden too")
			}
		})
	}
}

func TestHelmInstallLeavesTheValidatorAlone(t *testing.T) {
	base := mesh.ReleaseName{Namespace: meshtest.IstioNamespace, Name: "base"}
	values, err := settings.Parse("defaultRevision: gone")
	if err != nil {
		t.Fatal(err)
	}
	w := observe.World{
		Mesh: meshtest.Shop(t).Mesh(), Releases: settings.Releases{{ReleaseName: base, Chart: "base", Values: values}},
	}
	g := Goal{Record: recordIn(api.PhaseInstalling), Questions: observe.Questions{Helm: true}}
	g.Target, g.Record.Helm = g.Within(g.Record), &record.HelmReleases{Base: base}
	g.settings.All = overlay.Empty(false)
	install, err := g.install(w)
	if err != nil {
		t.Fatal(err)
	}
	if steps := install.Helm; len(steps) != 2 || steps[0].Values.Text("defaultRevision") != meshtest.Old ||
		steps[1].Values.Text("revision") != meshtest.New {
		t.Errorf("planned %+v", steps)
	}
}
