package sim

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/status"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// The tests of this file are about what happens between two commands, which a drawn fault seldom outlasts.

func (t *trial) lines(lines ...string) (last *attempt) {
	for _, line := range lines {
		last = t.run(command{Line: line})
	}
	return last
}

func (t *trial) wantRoute(namespace, revision string) {
	got := t.Mesh().Routing.NamespaceInjector(namespace).Revision
	t.require(got == revision, "route", "namespace %s leads to %q, and not to %s", namespace, got, revision)
}

func (a *attempt) exits(code int, says string) {
	a.require(a.code == code && strings.Contains(fmt.Sprint(a.report), says), "exit", "want %d and %q", code, says)
}

func (t *trial) next() string {
	world, err := t.Observe(context.Background(), observe.Needs{})
	t.require(err == nil, "status", "%v", err)
	report, _ := status.Of(world, observe.Facts{}, false)
	return report.Next
}

func TestAnIstiodThatDiedBetweenRunsLosesItsLabels(t *testing.T) {
	for _, first := range []string{"promote", "promote --waves=shop,payments --step"} {
		tr := newTrial(t, t, shop, sets.New[string]())
		tr.lines("canary", first)
		tr.SetIstiod(target, false)
		tr.require(strings.Contains(tr.next(), "rollback"), "status", "next is %q", tr.next())
		tr.lines("promote --dry-run").exits(api.ExitBlocked, "does not work")
		tr.wantRoute("shop", target)
		tr.lines("promote").exits(api.ExitNeedsPerson, "rollback")
		tr.wantRoute("shop", meshtest.Old)
		tr.lines("promote").exits(api.ExitBlocked, "rollback")
		tr.goOn(t)
	}
}

func TestALostJournalNeedsNoNewIstiod(t *testing.T) {
	tr := newTrial(t, t, shop, sets.New[string]())
	tr.lines("canary", "promote --waves=shop,payments --step")
	tr.Remove(snapshot.Deployments.Resource, meshtest.IstioNamespace, "istiod-"+target)
	tr.run(command{"rollback", []fault{{Kind: "journal lost", At: beforehand}}}).exits(api.ExitOK, "")
	tr.wantRoute("shop", meshtest.Old)
}

func failedWave(t *testing.T) *trial {
	tr := newTrial(t, t, shop, sets.New[string]())
	tr.lines("canary")
	tr.plant("never-ready-on-new", "warehouse/stock")
	tr.lines("promote --waves=warehouse,100% --on-failure=halt").exits(api.ExitGateFailed, "stock")
	return tr
}

func TestScalingToZeroErasesNoFailure(t *testing.T) {
	tr := failedWave(t)
	scale := func(replicas int32) {
		kubesim.Edit(tr.Cluster.Cluster, snapshot.Deployments, "warehouse", "stock", func(d *appsv1.Deployment) {
			d.Spec.Replicas = &replicas
		})
	}
	scale(0)
	tr.lines("promote").exits(api.ExitNeedsPerson, "no pod to judge")
	tr.lines("finalize").exits(api.ExitBlocked, "stock")
	tr.lines("rollback").exits(api.ExitOK, "")
}

func TestAnOpenWaveIsNeitherHiddenNorCalledHeld(t *testing.T) {
	tr := failedWave(t)
	tr.lines("promote --namespaces=payments").exits(api.ExitOK, "still open")
	tr.lines("promote --exclude-namespaces=warehouse").exits(api.ExitNeedsPerson, "rollback --namespaces warehouse")
}

func TestAnOrderedStatefulSetWaitsForItsUnreadyPod(t *testing.T) {
	tr := newTrial(t, t, layout{From: meshtest.Old, DefaultTag: true, Namespaces: []namespaceLayout{{
		Name: "payments", Labels: "istio-injection=enabled", Workloads: []workloadLayout{
			{Name: "checkout", Kind: "deployment", Replicas: 1},
			{Name: "ledger", Kind: "statefulset", Replicas: 2, Trouble: "always partly"},
		},
	}}}, sets.New[string]())
	tr.afflict(tr.Cluster)
	tr.lines("canary", "promote").exits(api.ExitNeedsPerson, "is not ready, and a StatefulSet")
	checkout := tr.Mesh().Workload(api.Object{Kind: "Deployment", Namespace: "payments", Name: "checkout"})
	tr.require(checkout.Runs(target), "moves", "its neighbour has not moved")
	tr.lines("promote --evict").exits(api.ExitOK, "")
}

func TestALostJournalOverwritesNobodysLabel(t *testing.T) {
	tr := newTrial(t, t, shop, sets.New[string]())
	tr.lines("canary --namespaces=shop")
	tr.label("shop", map[string]string{mesh.RevisionLabel: third})
	tr.run(command{"rollback", []fault{{Kind: "journal lost", At: beforehand}}}).
		exits(api.ExitNeedsPerson, "someone else changed")
}
