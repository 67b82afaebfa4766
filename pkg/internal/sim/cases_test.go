package sim

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// TestRareCases runs on the shop what a seed seldom draws.
func TestRareCases(t *testing.T) {
	first := func(kind, namespace string) []fault { return []fault{{kind, atItsStep, namespace}} }
	for name, commands := range map[string][]command{
		"the hold tag cannot be created": {
			{Line: "canary"}, {Line: "promote"}, {"rollback --namespaces=shop", first("denied", "")},
		},
		"a half-removed revision is kept": {
			{Line: "canary"}, {"rollback", first("crash after", "")}, {Line: "rollback --keep-revision"},
		},
	} {
		for ending, end := range endings {
			t.Run(name+", and "+ending, func(t *testing.T) {
				t.Parallel()
				tr := newTrial(t, t, shop, sets.New[string]())
				for _, c := range commands {
					tr.run(c)
				}
				end(tr, t)
			})
		}
	}
}

// The ledger fails a write that takes the Gateway from the third revision once the plugin has looked again.
func TestAGatewayThatGoesToAThirdRevisionStaysThere(t *testing.T) {
	namespaces := []namespaceLayout{
		{Name: "edge", Labels: "istio.io/rev=stable", Workloads: []workloadLayout{
			{Name: "gate", Kind: "gateway", Replicas: 1},
		}},
		// Without this one, the third revision is not installed.
		{Name: "apart", Labels: "istio.io/rev=" + third},
	}
	for _, some := range [][]namespaceLayout{namespaces, namespaces[:1]} {
		edge := layout{From: meshtest.Old, DefaultTag: true, Tags: []string{"stable"}, Namespaces: some}
		for _, earlier := range [][]fault{nil, {{"crash after", atItsStep, ""}}} {
			for moment := 1; moment <= 12; moment++ {
				tr := newTrial(t, t, edge, sets.New[string]())
				if tr.lines("canary"); earlier != nil {
					tr.run(command{"promote", earlier})
				}
				tr.run(command{"promote", []fault{{"relabelled", moment, "edge"}}})
			}
		}
	}
}

func TestAKeptRevisionThatHelmHalfInstalledCanGoEitherWay(t *testing.T) {
	helm := layout{From: meshtest.Old, Helm: true, DefaultTag: true, Namespaces: shop.Namespaces[1:2]}
	for ending, end := range endings {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			cut := 0
			for moment := 1; moment <= 24; moment++ {
				tr := newTrial(t, t, helm, sets.New[string]())
				tr.run(command{"canary", []fault{{"crash before", moment, ""}}})
				if tr.phase() == api.PhaseInstalling && tr.Mesh().Revision(target) != nil {
					cut++
					tr.lines("rollback --keep-revision").exits(api.ExitOK, "stays installed")
					end(tr, t)
				}
			}
			if cut == 0 {
				t.Error("no crash came halfway through the install")
			}
		})
	}
}

func TestFinalizeListsTheValuesThatACutPromoteLeftToIt(t *testing.T) {
	tagsOnly := layout{From: meshtest.Old, Helm: true, DefaultTag: true}
	finalized := 0
	for moment := 1; moment <= 24; moment++ {
		tr := newTrial(t, t, tagsOnly, sets.New[string]())
		tr.lines("canary")
		cut := tr.run(command{"promote", []fault{{"crash before", moment, ""}}}).cut != nil
		if cut && tr.lines("finalize").code == api.ExitOK {
			finalized++
			tr.filesDescribeTheMesh()
		}
	}
	if finalized == 0 {
		t.Error("no finalize took over from a promote")
	}
}

func TestAWaiverCoversNothingThatComesDuringTheInstall(t *testing.T) {
	small := layout{From: meshtest.Old, DefaultTag: true, Namespaces: shop.Namespaces[1:2]}
	for _, line := range []string{"canary", "canary --namespaces=payments"} {
		for moment := 2; moment <= 10; moment++ {
			t.Run(fmt.Sprint(line, " at ", moment), func(t *testing.T) {
				tr := newTrial(t, t, small, sets.New[string]())
				tr.run(command{line + " --waive=" + pinnedRule, []fault{{"pinned config comes", moment, "payments"}}})
				checkout := api.Object{Kind: "Deployment", Namespace: "payments", Name: "checkout"}
				tr.require(!tr.runs(checkout, target), "I10", "%s has moved", checkout)
				tr.lines("promote").exits(api.ExitBlocked, "precheck")
			})
		}
	}
}

func TestATagsServiceGoesBackAfterAPartialRollbackHandedItOver(t *testing.T) {
	// Charts before 1.28 give a tag no Service.
	l := layout{From: meshtest.Old, Helm: true, DefaultTag: true, Tags: shop.Tags, Namespaces: shop.Namespaces[:2]}
	l.Old, l.New = release.OfImage(":1.27.1"), release.OfImage(":1.28.5")
	tr := newTrial(t, t, l, sets.New[string]())
	tr.lines("canary", "promote").exits(api.ExitOK, "")
	tr.run(command{"rollback", []fault{{"crash after", atItsStep, ""}}})
	tr.lines("rollback --namespaces=shop")
	tr.goBack(t)
}

func TestAGatewayThatRollsAfterItsWaveFailedIsStillJudged(t *testing.T) {
	tr := newTrial(t, t, layout{From: meshtest.Old, DefaultTag: true, Namespaces: []namespaceLayout{{
		Name: "edge", Labels: "istio.io/rev=" + meshtest.Old, Workloads: []workloadLayout{
			{Name: "gate", Kind: "gateway", Labels: "istio.io/rev=" + meshtest.Old, Replicas: 1},
		},
	}}}, sets.New[string]())
	tr.lines("canary")
	gateway := api.Object{Kind: "Deployment", Namespace: "edge", Name: "gate-istio"}
	tr.SetTrouble(gateway, target, kubesim.Trouble{Refused: step.ByPolicy})
	tr.lines("promote --on-failure=halt").exits(api.ExitGateFailed, "gate-istio")
	tr.mend()
	tr.lines("finalize").exits(api.ExitBlocked, "gate-istio")
	tr.goOn(t)
}
