package plan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

var bothTags = []string{mesh.Default, "stable"}

func helmShop(t *testing.T) *helmWorld {
	b := meshtest.Cluster(t).Revision(old, meshtest.OldVersion).Tag(mesh.Default, old).Tag("stable", old).
		Namespace("shop", "istio.io/rev=stable").Deployment("shop", "web")
	return newHelmWorld(t, b, old, bothTags...)
}

func TestHelmTagsSurviveACrashAtAnyStep(t *testing.T) {
	for cut := range len(writes(helmShop(t).promote())) + 2 {
		w := helmShop(t)
		w.runUpTo(w.promote(), cut)
		w.run(w.promote())
		w.wantTags(t, nil, bothTags)
		expect(t, []string{w.releases["base"].DefaultRevision()}, target)
		expect(t, writes(w.promote()))

		w = helmShop(t)
		before := w.state()
		w.runUpTo(w.promote(), cut)
		w.runUpTo(w.back(), cut)
		w.run(w.back())
		w.wantTags(t, bothTags, nil)
		expect(t, []string{w.releases["base"].DefaultRevision()}, old)
		if diff := cmp.Diff(before, w.state()); diff != "" {
			t.Errorf("cut after %d steps, then rolled back (-before +after):\n%s", cut, diff)
		}
	}
}

func TestHelmLetsGoOfATagThatWasMovedElsewhere(t *testing.T) {
	w := helmShop(t)
	w.Revision("third", meshtest.OldVersion).Tag("stable", "third").Restart("shop", "web")
	w.run(w.promote())
	w.wantTags(t, nil, []string{mesh.Default})
	expect(t, []string{w.Mesh().Tag("stable").Revision}, "third")
}

func TestHelmRollbackDropsATagServiceThatTheOldChartLacks(t *testing.T) {
	w := helmShop(t)
	service := w.Mesh().Tag("stable").Service.DeepCopy()
	w.Remove(snapshot.Services.Resource, service.Namespace, service.Name)
	w.run(w.promote())
	service.Labels[mesh.RevisionLabel] = target
	w.own(snapshot.Services.Resource, service, "newer")
	w.run(w.back())
	if w.Mesh().Tag("stable").Touches(target) {
		t.Error("the tag still has a Service on the new revision")
	}
}

func TestHelmWithoutRevisionParksItsInjectorAgain(t *testing.T) {
	b := meshtest.Cluster(t).Revision(mesh.Default, meshtest.OldVersion).Tag("stable", mesh.Default).
		Namespace("shop", "istio-injection=enabled").Deployment("shop", "web")
	w := newHelmWorld(t, b, mesh.Default, "stable")
	injector := func() string { return string(step.ValueOf(w.Mesh().Revision(mesh.Default).Injector.Webhooks)) }
	before := injector()
	if p := w.run(w.promote()); !strings.Contains(strings.Join(p.Notes, " "), "revive the deactivated injector") {
		t.Errorf("no warning in %q", p.Notes)
	}
	w.wantTags(t, nil, bothTags)
	if !isDeactivated(w.Mesh().Revision(mesh.Default).Injector) {
		t.Error("the old injector is active")
	}
	w.run(w.back())
	w.wantTags(t, []string{"stable"}, nil)
	expect(t, []string{injector()}, before)
}

func TestHelmFinalizeUninstallsTheOldReleaseOnly(t *testing.T) {
	w := helmShop(t)
	w.run(w.promote())
	expect(t, writes(Finalize(w.input())), "uninstall Release istio-system/older")
}

func chartMoves(p *step.Plan) []string {
	var lines []string
	for _, move := range step.Actions[step.Move](p.Stages...) {
		switch h := move.Helm; {
		case h == nil:
		case h.Op == HelmRollback:
			lines = append(lines, fmt.Sprintf("%s back to %d", h.Name, h.Number))
		default:
			lines = append(lines, fmt.Sprintf("%s to chart %q with %s", h.Name, h.Chart, strings.Join(strings.Fields(string(h.Values.YAML())), " ")))
		}
	}
	return lines
}

func TestHelmGatewayMovesLastAndGoesBack(t *testing.T) {
	for name, test := range map[string]struct{ version, label, want string }{
		"by revision":   {meshtest.OldVersion, old, `edge to chart "gateway" with replicaCount: 2 revision: ` + target},
		"by tag":        {meshtest.OldVersion, "stable", `edge to chart "gateway" with replicaCount: 2 revision: stable`},
		"a newer chart": {"1.33.0", old, `edge to chart "" with replicaCount: 2 revision: ` + target},
	} {
		t.Run(name, func(t *testing.T) {
			w := helmShop(t)
			w.InjectedGateway(meshtest.IstioNamespace, "edge", meshtest.PodLabels("istio.io/rev="+test.label))
			w.own(snapshot.Deployments.Resource, snapshot.Deployments.Get(w.Snapshot(), meshtest.IstioNamespace, "edge"), "edge")
			edge := w.Add("edge", "gateway", test.version, "{replicaCount: 2, revision: "+test.label+"}")
			p := w.run(w.promote())
			expect(t, chartMoves(p), test.want)
			expect(t, writes(p)[len(writes(p))-2:], "helm Deployment istio-system/edge", "gate")

			moves := step.Actions[step.Move](p.Stages...)
			if edge.Values = moves[len(moves)-1].Helm.Values; test.version == meshtest.OldVersion {
				edge.Version = w.releases["newer"].Version
			}
			edge.Number++
			expect(t, writes(w.promote()))
			expect(t, chartMoves(w.back()), "edge back to 7")
		})
	}
}

func TestHelmNodeAgentsMoveInOrder(t *testing.T) {
	w := helmShop(t)
	w.NodeAgents(old, meshtest.OldVersion)
	for daemonSet, chart := range map[string]string{"istio-cni-node": "cni", "ztunnel": "ztunnel"} {
		meshtest.Edit(w.Builder, snapshot.DaemonSets, meshtest.IstioNamespace, daemonSet, func(d *appsv1.DaemonSet) {
			d.Annotations = map[string]string{mesh.ReleaseNameAnnotation: chart, mesh.ReleaseNamespaceAnnotation: d.Namespace}
		})
	}
	w.Add("cni", "cni", meshtest.OldVersion, "{profile: ambient, tag: 1.31.0}")
	w.Add("ztunnel", "ztunnel", meshtest.OldVersion, "caAddress: istiod-1-31-0.istio-system.svc")
	expect(t, chartMoves(w.promote()), `cni to chart "cni" with profile: ambient`,
		`ztunnel to chart "ztunnel" with caAddress: istiod-1-32-0.istio-system.svc revision: 1-32-0`)
}
