package sim

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/kubesim"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// versions are the two Istios of an upgrade; the zero value gives meshtest's. The revisions keep their names.
type versions struct {
	Old, New release.Version
	// AcceptsOutage waives gateway-empty-config.
	AcceptsOutage bool
}

func (v versions) old() release.Version {
	return cmp.Or(v.Old, release.OfImage(":"+meshtest.OldVersion))
}

// crossings holds, for each boundary of what the simulation models, upgrades that end before it, cross it,
// and begin at it.
var crossings = func() (all []versions) {
	for _, c := range []release.Capability{
		release.PodRevisionAnnotation, release.ZtunnelNamesRevision, release.ValuesConfigMap, release.TagServices,
		release.ZtunnelCallsRevision,
		release.GatewayPodsInjected, release.GatewayControllerVersion, release.GatewayInfrastructure,
		release.GatewayPodsManagedLabel, release.GatewayFollowsTag, release.GatewayConfigOnlyFromOwner,
		release.GatewayOwnedByValidator,
	} {
		for _, first := range slices.Concat(c.From, c.Until) {
			first.AnyPatch = false
			minor := func(offset int) release.Version {
				return release.Version{Major: 1, Minor: first.Minor + offset, Patch: 5}
			}
			before := minor(-1)
			if first.Patch > 0 {
				before, before.Patch = first, first.Patch-1
			}
			for _, pair := range []versions{{Old: minor(-1), New: before}, {Old: before, New: first},
				{Old: first, New: minor(1)}} {
				// Istio 1.16 is the oldest that is supported.
				if pair.Old.Minor >= 16 && pair.Old != pair.New && !slices.Contains(all, pair) {
					all = append(all, pair)
				}
			}
		}
	}
	return all
}()

func drawVersions(t *rapid.T) (v versions) {
	if !oneIn(t, 4, "newest") {
		v = pick(t, "versions", crossings...)
	}
	v.AcceptsOutage = !oneIn(t, 4, "careful")
	return v
}

// aim completes a command. It waives what the precheck says of the revision's name, and of changes not simulated.
func (v versions) aim(intent *upgrade.Intent) {
	if intent.Verb == phases.Canary {
		intent.To, intent.Revision = cmp.Or(v.New, release.OfImage(":"+meshtest.NewVersion)), target
	}
	if intent.Verb != phases.Canary && intent.Verb != phases.Promote || !v.Old.Known() {
		return
	}
	intent.Waivers = append(intent.Waivers, ofOldReleases...)
	if v.AcceptsOutage {
		intent.Waivers = append(intent.Waivers, "gateway-empty-config")
	}
}

var ofOldReleases = []string{"overlay-revision-mismatch", "default-hub-moved", "managed-gateway-renamed"}

func deploymentOf(gateway *gatewayv1.Gateway) api.Object {
	return workloadLayout{Name: gateway.Name, Kind: "gateway"}.ref(gateway.Namespace)
}

// hidden maps each Gateway with a pod that gets no listeners to that pod's revision.
func (t *trial) hidden() map[api.Object]string {
	hidden := map[api.Object]string{}
	for _, gateway := range snapshot.KubeGateways.In(t.Snapshot()) {
		for _, pod := range t.Pods(deploymentOf(gateway)) {
			if revision := mesh.RevisionOf(pod); mesh.Ready(pod) && !t.Reads(revision, gateway) {
				hidden[snapshot.KubeGateways.Ref(gateway)] = revision
			}
		}
	}
	return hidden
}

// hidesNothing is I12. Some istiods drop a Gateway as they lose it, which is allowed on the way back, or by a waiver.
func (a *attempt) hidesNothing(w kubesim.Write, before map[api.Object]string) {
	now := a.hidden()
	for _, gateway := range snapshot.KubeGateways.In(a.Snapshot()) {
		ref, owner := snapshot.KubeGateways.Ref(gateway), a.Owner(gateway)
		if a.hiddenAtStart.Has(ref) || a.touched.Has(ref.Namespace) || a.unseen {
			continue
		}
		// Before 1.18 a namespace outranks the Gateway's own label, which the waiver covers too.
		waived := a.AcceptsOutage && a.old().Has(release.GatewayPodsInjected)
		a.require(owner == "" || a.Reads(owner, gateway) || waived, "I12",
			"writing %s hides %s from its owner %s", w.Object, ref, owner)
		if revision := now[ref]; revision != "" && before[ref] == "" {
			a.require(a.AcceptsOutage || a.goingBack && revision == target, "I12",
				"writing %s hides %s from %s, which serves it", w.Object, ref, revision)
		}
	}
}

// handBackGateways does what a rollback across Istio 1.18 asks of a person.
func (a *attempt) handBackGateways() {
	for _, problem := range a.report.Problems {
		if strings.Contains(problem.Fix, kubesim.ControllerVersion) {
			kubesim.Edit(a.Cluster.Cluster, snapshot.KubeGateways, problem.Object.Namespace, problem.Object.Name,
				func(g *gatewayv1.Gateway) { delete(g.Annotations, kubesim.ControllerVersion) })
		}
	}
}

// TestGatewaysAtEveryBoundary makes sure of what a seed may not draw: each crossing gets to both ends.
func TestGatewaysAtEveryBoundary(t *testing.T) {
	for _, v := range crossings {
		t.Run(v.Old.String()+" to "+v.New.String(), func(t *testing.T) {
			t.Parallel()
			v.AcceptsOutage = v.Old.Has(release.GatewayConfigOnlyFromOwner)
			gateways := []workloadLayout{{Name: "plain", Kind: "gateway"}}
			if !v.Old.Has(release.GatewayPodsInjected) {
				gateways = append(gateways,
					workloadLayout{Name: "named", Kind: "gateway", Labels: "istio.io/rev=" + meshtest.Old})
			}
			tr := newTrial(t, t, layout{
				versions: v, From: meshtest.Old, DefaultTag: true, Tags: []string{"stable"}, Ingress: true,
				NodeAgents: v.Old.Has(release.ZtunnelCallsRevision),
				Namespaces: []namespaceLayout{{Name: "edge", Labels: "istio.io/rev=stable", Workloads: gateways}},
			}, sets.New[string]())
			tr.insist("canary")
			tr.require(tr.run(command{Line: "promote --node-agents"}).code == api.ExitOK, "promotes", "it does not")
			tr.goBack(t)
			tr.Heal()
			tr.require(tr.finish(), "finishes", "it does not")
		})
	}
}
