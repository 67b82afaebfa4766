package e2e

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

func TestHelmWithRevision(t *testing.T) { upgradeHelmRevision(t, newCluster(t)) }

func TestHelm3WithRevision(t *testing.T) {
	upgradeHelmRevision(t, newClusterWith(t, lab.Options{Helm3: true}))
}

func upgradeHelmRevision(t *testing.T, c *cluster) {
	m := helmMesh{c, "mesh"}
	versionOld, versionNew := m.Programs.VersionOld, m.Programs.VersionNew
	oldIstiod, newIstiod := "istiod-"+oldRevision, "istiod-"+m.newRevision
	// Two of the releases are applied on the client's side, as Helm 3 always does.
	clientSide := "--server-side=false"
	if strings.HasPrefix(m.helm(t, "version", "--short"), "v3.") {
		clientSide = "--wait=false"
	}
	m.install(t, "istio-base", "base", clientSide, "--set", "global.istioNamespace=mesh,defaultRevision="+oldRevision)
	m.install(t, oldIstiod, "istiod",
		"--set", "global.istioNamespace=mesh,revisionTags={default,prod},meshConfig.accessLogFile=/dev/stdout",
		"--set", "revision="+oldRevision+",global.tag="+versionOld)
	m.awaitValidators(t)
	m.install(t, "ingress", "gateway", clientSide,
		"--set", "kind=Deployment,service.type=ClusterIP,revision="+oldRevision)
	m.Apply(t, webIn("shop", revisionKey+": prod"))
	m.awaitProxies(t, oldRevision, "mesh", "shop")
	before, oldValues := m.state(t), m.values(t, oldIstiod)
	onNew := map[string]string{"default": m.newRevision, "prod": m.newRevision}

	step(t, "canary carries the values over, less the pin and the tags", func(t *testing.T) {
		m.keepsTags(t, func() { m.meshupgrade(t, "canary") })
		equal(t, "values", m.values(t, newIstiod),
			helmValues{Revision: m.newRevision, MeshConfig: oldValues.MeshConfig})
		equal(t, "charts", m.charts(t), map[string]string{
			"istio-base": "base-" + versionNew, oldIstiod: "istiod-" + versionOld, newIstiod: "istiod-" + versionNew,
			"ingress": "gateway-" + versionOld,
		})
		equal(t, "tags", m.state(t).Tags, before.Tags)
		equal(t, "pods", m.state(t).podsIn("shop/", "mesh/ingress"), before.podsIn("shop/", "mesh/ingress"))
	})

	step(t, "promote hands the tags over and upgrades the gateway", func(t *testing.T) {
		m.keepsTags(t, func() { m.meshupgrade(t, "promote") })
		m.awaitProxies(t, m.newRevision, "mesh", "shop")
		equal(t, "tags", m.state(t).Tags, onNew)
		equal(t, "the old release's tags", m.values(t, oldIstiod).RevisionTags, nil)
		equal(t, "the new release's tags", m.values(t, newIstiod).RevisionTags, oldValues.RevisionTags)
		equal(t, "defaultRevision", m.values(t, "istio-base").DefaultRevision, m.newRevision)
		equal(t, "the gateway's revision", m.values(t, "ingress").Revision, m.newRevision)
		equal(t, "the gateway's chart", m.charts(t)["ingress"], "gateway-"+versionNew)
		now := m.state(t)
		now.dropUndoNotes()
		now.wantNoTrace(t)
	})

	step(t, "the next helm upgrade moves no tag back", func(t *testing.T) {
		promoted := m.state(t)
		m.keepsTags(t, func() {
			m.upgradeInPlace(t, newIstiod, m.Programs.ChartsNew, "istiod")
			m.upgradeInPlace(t, oldIstiod, m.Programs.ChartsOld, "istiod")
			m.upgradeInPlace(t, "istio-base", m.Programs.ChartsNew, "base")
			m.upgradeInPlace(t, "ingress", m.Programs.ChartsNew, "gateway")
		})
		equal(t, "setup", m.state(t).setup, promoted.setup)
		m.awaitProxies(t, m.newRevision, "mesh", "shop")
	})

	step(t, "rollback restores all but the CRDs", func(t *testing.T) {
		crds := func() string {
			return m.Kubectl(t, "get", "crds", "-o", "custom-columns=UID:.metadata.uid,GENERATION:.metadata.generation")
		}
		upgraded := crds()
		m.keepsTags(t, func() { m.meshupgrade(t, "rollback").says("CRDs") })
		m.wantRestored(t, before)
		equal(t, "CRDs", crds(), upgraded)
		equal(t, "charts", m.charts(t), map[string]string{
			"istio-base": "base-" + versionNew, oldIstiod: "istiod-" + versionOld, "ingress": "gateway-" + versionOld,
		})
		equal(t, "values", m.values(t, oldIstiod), oldValues)
		equal(t, "defaultRevision", m.values(t, "istio-base").DefaultRevision, oldRevision)
		equal(t, "the gateway's revision", m.values(t, "ingress").Revision, oldRevision)
	})

	step(t, "a second try runs through finalize", func(t *testing.T) {
		m.keepsTags(t, func() {
			m.meshupgrade(t, "canary", "--tags", "prod")
			equal(t, "the old release's tags", m.values(t, oldIstiod).RevisionTags, []string{"default"})
			equal(t, "the new release's tags", m.values(t, newIstiod).RevisionTags, []string{"prod"})
			m.meshupgrade(t, "promote")
			m.meshupgrade(t, "finalize")
		})
		m.awaitProxies(t, m.newRevision, "mesh", "shop")
		equal(t, "charts", m.charts(t), map[string]string{
			"istio-base": "base-" + versionNew, newIstiod: "istiod-" + versionNew, "ingress": "gateway-" + versionNew,
		})
		equal(t, "control planes", m.state(t).Revisions, []string{m.newRevision})
		equal(t, "tags", m.state(t).Tags, onNew)
		equal(t, "injector", m.injector(t, "shop"), m.newRevision)
		m.wantValidation(t)
		m.state(t).wantNoTrace(t)
	})
}

func TestHelmWithoutRevision(t *testing.T) {
	m := helmMesh{newCluster(t), istioNamespace}
	const oldInjector = "MutatingWebhookConfiguration /istio-sidecar-injector"
	versionOld, versionNew := m.Programs.VersionOld, m.Programs.VersionNew
	newIstiod := "istiod-" + m.newRevision
	m.Kubectl(t, "apply", "--server-side", "-f", m.Programs.GatewayAPICRDs)
	m.install(t, "istio-base", "base")
	m.install(t, "istiod", "istiod", "--set", "profile=ambient")
	m.install(t, "istio-cni", "cni", "--set", "profile=ambient")
	m.install(t, "ztunnel", "ztunnel", "--set", "tag="+versionOld)
	m.awaitValidators(t)
	m.Apply(t, webIn("shop", "istio-injection: enabled"))
	m.Kubectl(t, "create", "namespace", "edge")
	m.Apply(t, kubeGateway("edge", "public", "", ""))
	m.awaitProxies(t, "default", "edge", "shop")
	m.awaitNodeAgents(t, versionOld, "istiod")
	before := m.state(t)

	gatewayLabels := func(t *testing.T) string {
		return strings.Trim(m.Kubectl(t, "get", "gateways.gateway.networking.k8s.io", "public", "-n", "edge",
			"-o", "jsonpath={.metadata.labels}"), "{}")
	}
	generation := func(t *testing.T) int64 {
		deployment, err := m.Client.AppsV1().Deployments("edge").Get(t.Context(), "public-istio", metav1.GetOptions{})
		check(t, err)
		return deployment.Generation
	}
	// Two istiods that both claim a Gateway rewrite its Deployment several times a second.
	rewrites := func(t *testing.T, most int64, command string, args ...string) result {
		start := generation(t)
		r := m.meshupgrade(t, command, args...)
		if n := generation(t) - start; n > most {
			t.Errorf("%s had the gateway's Deployment rewritten %d times, want at most %d", command, n, most)
		}
		return r
	}

	step(t, "canary takes over neither injection nor the gateway", func(t *testing.T) {
		rewrites(t, 0, "canary")
		now := m.state(t)
		equal(t, "injector", m.injector(t, "shop"), "default")
		equal(t, "tags", now.Tags, before.Tags)
		equal(t, "the old injector", now.Webhooks[oldInjector], before.Webhooks[oldInjector])
		equal(t, "pods", now.podsIn("edge/", "shop/"), before.podsIn("edge/", "shop/"))
	})

	step(t, "promote deactivates the old injector, and one istiod owns the gateway", func(t *testing.T) {
		rewrites(t, 3, "promote", "--node-agents").says("revive the deactivated injector", "cuts connections")
		m.awaitNodeAgents(t, versionNew, newIstiod)
		settled := generation(t)
		m.awaitProxies(t, m.newRevision, "edge", "shop")
		m.upgradeInPlace(t, newIstiod, m.Programs.ChartsNew, "istiod")
		equal(t, "injector", m.injector(t, "shop"), m.newRevision)
		equal(t, "the new release's tags", m.values(t, newIstiod).RevisionTags, []string{"default"})
		equal(t, "defaultRevision", m.values(t, "istio-base").DefaultRevision, m.newRevision)
		equal(t, "the old injector's namespace selectors",
			m.Kubectl(t, "get", "mutatingwebhookconfiguration", "istio-sidecar-injector",
				"-o", `jsonpath={.webhooks[*].namespaceSelector.matchLabels.istio\.io/deactivated}`),
			"never-match never-match never-match never-match")
		equal(t, "the gateway's generation", generation(t), settled)
	})

	step(t, "rollback restores the deactivated injector exactly", func(t *testing.T) {
		rewrites(t, 3, "rollback")
		m.wantRestored(t, before)
		equal(t, "injector", m.injector(t, "shop"), "default")
		equal(t, "the Gateway's labels", gatewayLabels(t), "")
		equal(t, "charts", m.charts(t), map[string]string{
			"istio-base": "base-" + versionNew, "istiod": "istiod-" + versionOld, "istio-cni": "cni-" + versionOld,
			"ztunnel": "ztunnel-" + versionOld,
		})
		m.awaitNodeAgents(t, versionOld, "istiod")
	})

	step(t, "a second try runs through finalize, and leaves no label", func(t *testing.T) {
		rewrites(t, 0, "canary")
		rewrites(t, 3, "promote", "--node-agents")
		rewrites(t, 2, "finalize")
		m.awaitProxies(t, m.newRevision, "edge", "shop")
		now := m.state(t)
		equal(t, "charts", m.charts(t), map[string]string{
			"istio-base": "base-" + versionNew, newIstiod: "istiod-" + versionNew, "istio-cni": "cni-" + versionNew,
			"ztunnel": "ztunnel-" + versionNew,
		})
		m.awaitNodeAgents(t, versionNew, newIstiod)
		equal(t, "tags", now.Tags, map[string]string{"default": m.newRevision})
		equal(t, "labels", now.Labels, before.Labels)
		equal(t, "the Gateway's labels", gatewayLabels(t), "")
		equal(t, "injector", m.injector(t, "shop"), m.newRevision)
		m.wantValidation(t)
		m.state(t).wantNoTrace(t)
	})
}
