package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/fleet"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// given reads contexts, each with an optional :PHASE. P serves the remotes r and s, A and B are primaries of one
// mesh, and the others stand alone. Only x has the namespace extra, and n runs the new Istio.
func given(t *testing.T, intent upgrade.Intent, contexts string) []fleet.Cluster {
	remote := func(name string) meshtest.Site {
		return meshtest.Site{Name: name, PrimaryAddress: meshtest.AddressOf("P")}
	}
	all := map[string]*sim.Cluster{}
	for _, sites := range [][]meshtest.Site{
		{{Name: "P", ServesRemotes: true}, remote("r"), remote("s")}, {{Name: "A"}, {Name: "B"}}, {{Name: "y"}},
	} {
		var members []*kubesim.Cluster
		for _, site := range sites {
			all[site.Name] = sim.New(t, meshtest.Member(t, site))
			members = append(members, all[site.Name].Cluster)
		}
		kubesim.Join(members...)
	}
	all["x"] = sim.New(t, meshtest.Shop(t).Named("x").Namespace("extra", "istio-injection=enabled"))
	all["n"] = sim.New(t, meshtest.Cluster(t).Named("n").Revision(meshtest.New, meshtest.NewVersion))
	var chosen []*sim.Cluster
	var phases []api.Phase
	for word := range strings.FieldsSeq(contexts) {
		name, phase, _ := strings.Cut(word, ":")
		all[name].Unreachable = phase == "unreachable"
		chosen, phases = append(chosen, all[name]), append(phases, api.Phase(phase))
	}
	clusters := sim.Survey(intent, chosen...)
	for i, phase := range phases {
		if phase != "" {
			clusters[i].World.Record = &record.Record{Phase: phase, Upgrade: underWay}
		}
	}
	return clusters
}

var underWay = api.Upgrade{
	From: meshtest.OldVersion, To: meshtest.NewVersion, FromRevision: meshtest.Old, ToRevision: meshtest.New,
}

// intentOf reads a verb, and then: to, or one of ns=, exclude=, tag= and waves= with a value.
func intentOf(line string) (intent upgrade.Intent) {
	words := strings.Fields(line)
	intent.Verb = phases.Verb(words[0])
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "to":
			intent.To = release.OfImage(":" + meshtest.NewVersion)
		case "ns":
			intent.Namespaces = []string{value}
		case "exclude":
			intent.Exclude = []string{value}
		case "tag":
			intent.Tags = []string{value}
		case "waves":
			intent.Options.Waves = &value
		}
	}
	return intent
}

func TestOrder(t *testing.T) {
	// A turn in brackets is the first of a cluster's two.
	for _, c := range []struct{ line, contexts, want string }{
		{"canary to", "y x", "y x"},
		{"promote", "y:canary x:canary", "y x"},
		{"rollback", "y:canary x:canary", "x y"},
		{"finalize", "y:promoted x:promoted", "y x"},

		{"canary to", "r x P s", "P r x s"},
		{"canary to ns=shop", "r P x", "(P) (r) P r x"},
		{"promote", "P:canary x:canary r:canary", "(P) x r P"},
		{"promote", "P:canary r:canary s:canary", "(P) (r) s r P"},
		{"promote", "A:canary P:canary B:canary r:canary", "(A) (P) B A r P"},
		{"promote ns=shop", "A:canary B:canary", "A B"},
		{"rollback", "r:canary P:canary s:canary", "s r P"},
		{"finalize", "P:promoted x:promoted r:promoted s:promoted", "r s P x"},
		{"finalize", "A:promoted B:promoted", "A B"},

		{"rollback", "x:canary y", "x"},
		{"rollback", "x:rolled-back y", "x"},
		{"rollback", "x:canary y:unreachable", "x"},
		{"promote", "x:canary y", "has not begun on cluster y"},
		{"finalize", "x:promoted y", "has not begun on cluster y"},
		{"promote", "x:canary y:rolled-back", "has not begun on cluster y"},
		{"finalize", "x:promoted y:rolled-back", "has not begun on cluster y"},
		{"rollback", "x:canary y:rolled-back", "y x"},
		{"finalize", "x:finalized y:promoted", "x y"},
		{"canary to", "n x", "x"},
		{"promote", "n x:canary", "x"},

		{"promote ns=extra", "y:canary x:canary", "x"},
		{"rollback ns=extra", "y:canary x:canary", "x"},
		{"canary to ns=extra", "y x", "y x"},
		{"promote tag=stable", "y:canary x:canary", "x"},
		{"promote waves=extra,100% exclude=extra", "y:canary x:canary", "y x"},
		{"promote ns=typo", "y:canary x:canary", `meshed namespace "typo"`},
		{"promote ns=kube-system", "y:canary x:canary", `meshed namespace "kube-system"`},
		{"promote waves=typo,100%", "y:canary x:canary", `meshed namespace "typo"`},
		{"promote exclude=typo", "y:canary x:canary", `namespace "typo"`},
		{"promote tag=typo", "y:canary x:canary", `tag "typo"`},
		{"rollback ns=extra", "y:canary x:unreachable", ""},
	} {
		t.Run(c.line+" on "+c.contexts, func(t *testing.T) {
			clusters := given(t, intentOf(c.line), c.contexts)
			plan, err := fleet.Order(clusters)
			if err != nil {
				if len(c.want) < len("tag \"typo\"") || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
				return
			}
			var turns []string
			for _, turn := range plan.Turns {
				name := clusters[turn.Cluster].Context
				if turn.Part {
					name = fmt.Sprintf("(%s)", name)
				}
				turns = append(turns, name)
			}
			if got := strings.Join(turns, " "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			for _, check := range plan.Checks {
				if !check.Intent.DryRun {
					t.Errorf("the check of %s would write", clusters[check.Cluster].Context)
				}
			}
		})
	}
}

func TestAResumedCanaryTakesItsVersionToTheRest(t *testing.T) {
	plan, err := fleet.Order(given(t, intentOf("canary"), "x:canary y"))
	if err != nil || len(plan.Turns) != 2 || plan.Turns[1].Intent.To.String() != meshtest.NewVersion {
		t.Errorf("got %+v, %v", plan.Turns, err)
	}
}
