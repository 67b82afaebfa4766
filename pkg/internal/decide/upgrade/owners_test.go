package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const oldIstiod = "istiod-" + meshtest.Old

func targetOf(t *testing.T, version string) targets.Target {
	t.Helper()
	to, err := release.Parse(version)
	if err != nil {
		t.Fatal(err)
	}
	return targets.Target{To: to}
}

func canary(t *testing.T, waivers ...string) Intent {
	t.Helper()
	intent := Intent{Verb: phases.Canary, Target: targetOf(t, meshtest.NewVersion)}
	intent.Waivers = waivers
	return intent
}

func refusal(w observe.World, intent Intent) *Verdict {
	_, verdict := Admit(w, intent)
	return verdict
}

// wantStop wants no verdict if the outcome is empty.
func wantStop(t *testing.T, got *Verdict, outcome api.Outcome, text string) {
	t.Helper()
	if (got == nil) != (outcome == "") ||
		got != nil && (got.Outcome != outcome || !strings.Contains(fmt.Sprint(got.Problems, got.Err), text)) {
		t.Errorf("got %+v, want outcome %q and %q", got, outcome, text)
	}
}

func TestVendorsAreReadButNotWritten(t *testing.T) {
	injector := func(revision, client string) string {
		return fmt.Sprintf(`
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
 metadata: {name: injector, labels: {istio.io/rev: %s}},
 webhooks: [{name: rev.namespace.sidecar-injector.istio.io, clientConfig: %s,
  namespaceSelector: {matchLabels: {istio.io/rev: %[1]s}}}]}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio.io/rev: %[1]s}}}
---
{apiVersion: v1, kind: Pod,
 metadata: {name: web, namespace: shop, annotations: {istio.io/rev: %[1]s, sidecar.istio.io/status: "{}"}},
 spec: {containers: [{name: app}, {name: istio-proxy, image: "hub.example/proxyv2:1.31.0", args: [proxy, sidecar]}]},
 status: {phase: Running}}`, revision, client)
	}
	for name, test := range map[string]struct {
		cluster   *meshtest.Builder
		installer mesh.Installer
		step      string
	}{
		"Sail": {meshtest.Shop(t).Own(func(o metav1.Object) { o.GetLabels()["managed-by"] = "sail-operator" },
			snapshot.Deployments.Resource, meshtest.IstioNamespace, oldIstiod), mesh.InstallerSail, "spec.version"},
		"AKS": {meshtest.Cluster(t).YAML(`
{apiVersion: apps/v1, kind: Deployment,
 metadata: {name: istiod-asm-1-31, namespace: aks-istio-system,
  labels: {app: istiod, istio.io/rev: asm-1-31, helm.toolkit.fluxcd.io/name: addon}},
 spec: {template: {spec: {containers: [{name: discovery, image: "hub.example/pilot:1.31.0-distroless"}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: istiod-asm-1-31, namespace: aks-istio-system},
 spec: {selector: {app: istiod}}}
---
{apiVersion: v1, kind: Pod,
 metadata: {name: istiod, namespace: aks-istio-system, labels: {app: istiod, istio.io/rev: asm-1-31}},
 status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}` +
			injector("asm-1-31", "{service: {namespace: aks-istio-system, name: istiod-asm-1-31}}")), mesh.InstallerAKS,
			"az aks mesh upgrade start"},
		"Google": {
			meshtest.Cluster(t).YAML(injector("asm-managed", `{url: "https://mesh.example/inject"}`)),
			mesh.InstallerGoogle, "release channel",
		},
		"external by URL": {
			meshtest.Cluster(t).YAML(injector("far", `{url: "https://mesh.example/inject"}`)), mesh.InstallerExternal,
			"where its istiod runs",
		},
		"external by Service": {meshtest.Cluster(t).YAML(
			"{apiVersion: v1, kind: Service, metadata: {name: istiod-far, namespace: external-istiod}}" +
				injector("far", "{service: {namespace: external-istiod, name: istiod-far}}")), mesh.InstallerExternal,
			"where its istiod runs"},
	} {
		t.Run(name, func(t *testing.T) {
			m, err := mesh.Build(test.cluster.Snapshot(), "")
			if err = cmp.Or(err, m.RequireIstio()); err != nil {
				t.Fatal(err)
			}
			got := m.Status().Revisions
			if len(got) != 1 || got[0].Installer != string(test.installer) || got[0].Version != meshtest.OldVersion ||
				got[0].Proxies == 0 || got[0].GitOwner != "" {
				t.Errorf("status shows %+v", got)
			}
			g, err := Inspect(observe.World{Mesh: m}, targetOf(t, meshtest.NewVersion))
			if err != nil {
				t.Fatal(err)
			}
			g.Questions.Precheck = false
			report, err := g.Precheck(m, observe.Facts{})
			if err != nil {
				t.Fatal(err)
			}
			g.Suggest(m, report)
			next := report.Next
			if report.Verdict == api.VerdictBlocked || report.RulesPassed == 0 || !strings.Contains(next, test.step) {
				t.Errorf("precheck gives %+v, then %q", report, next)
			}
			intent := canary(t, "*")
			for _, intent.Verb = range phases.Verbs {
				wantStop(t, refusal(observe.World{Mesh: m}, intent), api.OutcomeNeedsPerson, test.step)
			}
			wantStop(t, g.refuseOthersInstall(m), api.OutcomeNeedsPerson, test.step)
		})
	}
	wantStop(t, refusal(observe.World{Mesh: meshtest.Shop(t).Mesh()}, canary(t)), "", "")
}

func TestOthersInstallAndRemoveTheirControlPlane(t *testing.T) {
	unlabel := func(o metav1.Object) { delete(o.GetLabels(), "operator.istio.io/managed") }
	for name, test := range map[string]struct {
		mark   meshtest.Mark
		says   string
		waived api.Outcome
	}{
		"Argo CD":         {meshtest.ArgoCD, "commit", ""},
		"Flux":            {meshtest.FluxHelmRelease, "commit", ""},
		"plain manifests": {unlabel, "with the tool that did", api.OutcomeNeedsPerson},
	} {
		t.Run(name, func(t *testing.T) {
			b := meshtest.Shop(t).Own(test.mark, snapshot.Deployments.Resource, meshtest.IstioNamespace, oldIstiod)
			w := observe.World{Mesh: b.Mesh()}
			wantStop(t, refusal(w, canary(t)), api.OutcomeNeedsPerson, test.says)
			wantStop(t, refusal(w, canary(t, precheck.GitOpsOwned)), test.waived, test.says)

			w.Mesh = b.Revision(meshtest.New, meshtest.NewVersion).Mesh()
			g, verdict := Admit(w, canary(t))
			if verdict != nil || g.Questions.Install != nil || !g.Record.Adopted {
				t.Fatalf("after the sync: install %v, %+v; want the revision adopted", g.Questions.Install, verdict)
			}

			wantStop(t, g.refuseOthersRemoval(w), api.OutcomeNeedsPerson, test.says)
			w.Mesh = b.Remove(snapshot.Deployments.Resource, meshtest.IstioNamespace, oldIstiod).Mesh()
			wantStop(t, g.refuseOthersRemoval(w), "", "")
		})
	}
}

func TestRemoteUseKeepsARevision(t *testing.T) {
	m := meshtest.Shop(t).Revision(meshtest.New, meshtest.NewVersion).Mesh()
	joined, waived := observe.Users{Watched: []string{"west"}}, []string{precheck.RemoteClusters}
	for name, test := range map[string]struct {
		verb    phases.Verb
		users   observe.Users
		waivers []string
		want    api.Outcome
		says    string
	}{
		"none":          {phases.Finalize, observe.Users{}, nil, "", ""},
		"doubt":         {phases.Finalize, joined, nil, api.OutcomeBlocked, "--waive remote-clusters"},
		"doubt, waived": {phases.Finalize, joined, waived, "", ""},
		"a proxy, waived": {
			phases.Finalize, observe.Users{Proxies: []string{"web.far"}}, waived, api.OutcomeBlocked, "web.far",
		},
		"no answer": {
			phases.Finalize, observe.Users{Unread: errors.New("why")}, nil, api.OutcomeNeedsPerson, "why",
		},
		"doubt, on return": {phases.Rollback, joined, nil, api.OutcomeNeedsPerson, "watches cluster west"},
	} {
		t.Run(name, func(t *testing.T) {
			g := Goal{Intent: Intent{Verb: test.verb}, Record: recordIn(api.PhasePromoted)}
			g.Waivers = test.waivers
			verdict := g.inUse(observe.World{Mesh: m}, meshtest.New, observe.Facts{Users: test.users})
			wantStop(t, verdict, test.want, test.says)
		})
	}
}

func TestRoutesKeepARevision(t *testing.T) {
	installed := func() *meshtest.Builder { return meshtest.Shop(t).Revision(meshtest.New, meshtest.NewVersion) }
	exposed := installed().YAML(`{apiVersion: networking.istio.io/v1, kind: VirtualService,
 metadata: {name: expose, namespace: istio-system}, spec: {tls: [{route: [{destination: {host: istiod-1-32-0}}]}]}}`)
	for verb, want := range map[phases.Verb]api.Outcome{
		phases.Finalize: api.OutcomeBlocked, phases.Rollback: api.OutcomeNeedsPerson,
	} {
		g := Goal{Intent: Intent{Verb: verb}, Record: recordIn(api.PhasePromoted)}
		wantStop(t, g.inUse(observe.World{Mesh: exposed.Mesh()}, meshtest.New, observe.Facts{}), want, "expose")
		for _, kind := range []*snapshot.Resource{
			snapshot.VirtualServices.Resource, snapshot.ProxyConfigs.Resource, snapshot.TLSRoutes.Resource,
			snapshot.WorkloadGroups.Resource, snapshot.WorkloadEntries.Resource,
		} {
			wantStop(t, g.inUse(observe.World{Mesh: installed().Unseen(kind).Mesh()}, meshtest.New, observe.Facts{}),
				api.OutcomeNeedsPerson,
				kind.Kind)
		}
	}
}
