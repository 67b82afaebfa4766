package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/execute"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/journal"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const oldIstiod = "istiod-" + meshtest.Old

func jobOn(m *mesh.Mesh, waivers ...string) *job {
	return &job{WriteOptions: WriteOptions{Waive: waivers}, mesh: m, journal: &journal.Journal{}, report: &api.RunReport{}}
}

func targetOf(t *testing.T, version string) Target {
	t.Helper()
	to, err := release.Parse(version)
	if err != nil {
		t.Fatal(err)
	}
	return Target{To: to}
}

func upgradeOn(t *testing.T, m *mesh.Mesh) upgrade {
	t.Helper()
	u, err := targetOf(t, meshtest.NewVersion).resolve(m)
	if err != nil {
		t.Fatal(err)
	}
	return u
}

// wantStop wants no error if the outcome is empty.
func wantStop(t *testing.T, err error, outcome api.Outcome, text string) {
	t.Helper()
	var stop *execute.Stop
	switch {
	case outcome == "" && err == nil:
	case !errors.As(err, &stop):
		t.Errorf("got %v, want outcome %q", err, outcome)
	case stop.Outcome != outcome || !strings.Contains(fmt.Sprint(stop.Problems), text):
		t.Errorf("got %+v, want outcome %q and %q", *stop, outcome, text)
	}
}

func TestVendorsAreReadButNotWritten(t *testing.T) {
	injector := func(revision, client string) string {
		return fmt.Sprintf(`
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: injector, labels: {istio.io/rev: %s}},
 webhooks: [{name: rev.namespace.sidecar-injector.istio.io, clientConfig: %s, namespaceSelector: {matchLabels: {istio.io/rev: %[1]s}}}]}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {istio.io/rev: %[1]s}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, annotations: {istio.io/rev: %[1]s, sidecar.istio.io/status: "{}"}},
 spec: {containers: [{name: app}, {name: istio-proxy, image: "hub.example/proxyv2:1.31.0", args: [proxy, sidecar]}]}, status: {phase: Running}}`, revision, client)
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
 metadata: {name: istiod-asm-1-31, namespace: aks-istio-system, labels: {app: istiod, istio.io/rev: asm-1-31, helm.toolkit.fluxcd.io/name: addon}},
 spec: {template: {spec: {containers: [{name: discovery, image: "hub.example/pilot:1.31.0-distroless"}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: istiod-asm-1-31, namespace: aks-istio-system}, spec: {selector: {app: istiod}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: istiod, namespace: aks-istio-system, labels: {app: istiod, istio.io/rev: asm-1-31}},
 status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}` +
			injector("asm-1-31", "{service: {namespace: aks-istio-system, name: istiod-asm-1-31}}")), mesh.InstallerAKS, "az aks mesh upgrade start"},
		"Google":          {meshtest.Cluster(t).YAML(injector("asm-managed", `{url: "https://mesh.example/inject"}`)), mesh.InstallerGoogle, "release channel"},
		"external by URL": {meshtest.Cluster(t).YAML(injector("far", `{url: "https://mesh.example/inject"}`)), mesh.InstallerExternal, "where its istiod runs"},
		"external by Service": {meshtest.Cluster(t).YAML("{apiVersion: v1, kind: Service, metadata: {name: istiod-far, namespace: external-istiod}}" +
			injector("far", "{service: {namespace: external-istiod, name: istiod-far}}")), mesh.InstallerExternal, "where its istiod runs"},
	} {
		t.Run(name, func(t *testing.T) {
			m, err := mesh.Build(test.cluster.Snapshot(), "")
			if err = cmp.Or(err, m.RequireIstio()); err != nil {
				t.Fatal(err)
			}
			got := m.Status().Revisions
			if len(got) != 1 || got[0].Installer != string(test.installer) || got[0].Version != meshtest.OldVersion || got[0].Proxies == 0 || got[0].GitOwner != "" {
				t.Errorf("status shows %+v", got)
			}
			report, err := judge(m, upgradeOn(t, m), nil)
			if err != nil {
				t.Fatal(err)
			}
			if report.Verdict == api.VerdictBlocked || report.RulesPassed == 0 || !strings.Contains(report.Next, test.step) {
				t.Errorf("precheck gives %+v", report)
			}
			wantStop(t, jobOn(m, "*").refuseManagedMesh(), api.OutcomeNeedsPerson, test.step)
			wantStop(t, jobOn(m, "*").refuseOthersInstall(upgradeOn(t, m)), api.OutcomeNeedsPerson, test.step)
		})
	}
	wantStop(t, jobOn(meshtest.Shop(t).Mesh()).refuseManagedMesh(), "", "")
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
			m := b.Mesh()
			wantStop(t, jobOn(m).refuseOthersInstall(upgradeOn(t, m)), api.OutcomeNeedsPerson, test.says)
			wantStop(t, jobOn(m, precheck.GitOpsOwned).refuseOthersInstall(upgradeOn(t, m)), test.waived, test.says)

			j := jobOn(b.Revision(meshtest.New, meshtest.NewVersion).Mesh())
			u := upgradeOn(t, j.mesh)
			wantStop(t, j.refuseOthersInstall(u), "", "")
			j.startRecord(u)
			if install, err := j.needsInstall(u, true); install || err != nil || !j.record().Adopted {
				t.Errorf("after the sync: install %t, %v; want the revision adopted", install, err)
			}

			wantStop(t, j.refuseOthersRemoval(), api.OutcomeNeedsPerson, test.says)
			j.mesh = b.Remove(snapshot.Deployments.Resource, meshtest.IstioNamespace, oldIstiod).Mesh()
			wantStop(t, j.refuseOthersRemoval(), "", "")
		})
	}
}

func TestRemoteUseKeepsARevision(t *testing.T) {
	m := meshtest.Shop(t).Revision(meshtest.New, meshtest.NewVersion).Mesh()
	for name, test := range map[string]struct {
		revision string
		use      remoteUse
		waivers  []string
		want     api.Outcome
		says     string
	}{
		"none":             {meshtest.Old, remoteUse{}, nil, "", ""},
		"doubt":            {meshtest.Old, remoteUse{doubt: "why"}, nil, api.OutcomeBlocked, "--waive remote-clusters"},
		"doubt, waived":    {meshtest.Old, remoteUse{doubt: "why"}, []string{precheck.RemoteClusters}, "", ""},
		"a proxy, waived":  {meshtest.Old, remoteUse{"why", []string{"web.far"}}, []string{precheck.RemoteClusters}, api.OutcomeBlocked, "web.far"},
		"doubt, on return": {meshtest.New, remoteUse{doubt: "why"}, nil, api.OutcomeNeedsPerson, "why"},
	} {
		t.Run(name, func(t *testing.T) {
			j := jobOn(m, test.waivers...)
			j.journal.Record = &plan.Record{Upgrade: upgradeOn(t, m).sides(), Phase: api.PhasePromoted}
			wantStop(t, j.judgeRemoteUse(m.Revision(test.revision), test.use), test.want, test.says)
		})
	}
}

func TestTargetOnOtherLayouts(t *testing.T) {
	running := func(image string) *meshtest.Builder {
		b := meshtest.Shop(t)
		meshtest.Edit(b, snapshot.Deployments, meshtest.IstioNamespace, oldIstiod, func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = image })
		return b
	}
	three := meshtest.Shop(t).Revision("1-30-0", "1.30.0").Revision(meshtest.New, meshtest.NewVersion)
	for name, test := range map[string]struct {
		cluster                *meshtest.Builder
		to, fromRevision, want string
	}{
		"three revisions":         {three, "1.32.0", "", "--from-revision"},
		"three, one named":        {three, "1.32.0", "1-30-0", "{1.30.0 1.32.0 1-30-0 1-32-0}"},
		"a patch":                 {meshtest.Shop(t), "1.31.4", "", "{1.31.0 1.31.4 1-31-0 1-31-4}"},
		"in place":                {meshtest.Shop(t), "1.31.0", "", "already runs"},
		"a downgrade":             {meshtest.Shop(t), "1.30.0", "", "is a downgrade"},
		"private hub, distroless": {running("hub.example:5000/istio/pilot:1.31.2-distroless"), "1.32.0", "", "{1.31.2 1.32.0"},
		"a digest":                {running("hub.example:5000/istio/pilot@sha256:01"), "1.32.0", "", "{1.31.0 1.32.0"},
	} {
		t.Run(name, func(t *testing.T) {
			target := targetOf(t, test.to)
			target.FromRevision = test.fromRevision
			u, err := target.resolve(test.cluster.Mesh())
			if got := fmt.Sprint(u.sides(), err); !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestRecoveredSettingsKeepReplicasAndImages(t *testing.T) {
	b := meshtest.Shop(t).YAML(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: istio-system, name: values-1-31-0}, data: {original-values:
  '{"global": {"hub": "hub.example/istio", "tag": "1.31.0", "variant": "distroless"}, "sidecarInjectorWebhook": {"enableNamespacesByDefault": true}}'}}`)
	meshtest.Edit(b, snapshot.Deployments, meshtest.IstioNamespace, oldIstiod, func(d *appsv1.Deployment) { *d.Spec.Replicas = 3 })
	m := b.Mesh()
	settings, _, err := installer.Recover(m, m.Revision(meshtest.Old), meshtest.NewVersion)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"hub": "hub.example/istio", "tag": "<nil>", "unvalidatedValues.global.variant": "distroless",
		"unvalidatedValues.sidecarInjectorWebhook.enableNamespacesByDefault": "true",
	} {
		if got, _ := settings.Get(strings.Split("spec."+path, ".")...); fmt.Sprint(got) != want {
			t.Errorf("%s = %v, want %s", path, got, want)
		}
	}
	if text := string(settings.YAML()); !strings.Contains(text, "minReplicas: 3") {
		t.Errorf("the replicas are lost:\n%s", text)
	}
}
