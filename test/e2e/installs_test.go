package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

const plainOverlay = `
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  meshConfig:
    extensionProviders:
      - name: authz
        envoyExtAuthzHttp:
          service: authz.apps.svc.cluster.local
          port: 8000
          includeAdditionalHeadersInCheck: {x-key: s3cr3t-of-authz}
  values:
    pilot:
      env: {PILOT_PUSH_THROTTLE: "40"}
  components:
    pilot:
      k8s:
        env: [{name: PILOT_DEBOUNCE_MAX, value: 7s}]
        overlays:
          - kind: Deployment
            name: istiod
            patches: [{path: "spec.template.spec.containers.[name:discovery].args[-1]", value: --keepaliveInterval=45s}]
`

func TestIstioctlWithoutRevisionOrOverlay(t *testing.T) {
	c := newCluster(t)
	c.Kubectl(t, "apply", "--server-side", "-f", c.Programs.GatewayAPICRDs)
	c.Run(t, c.Programs.IstioctlOld, "install", "-y", "-f", tempFile(t, "istio.yaml", plainOverlay))
	c.Apply(t, webIn("apps", "istio-injection: enabled")+kubeGateway("apps", "edge", "", ""))
	c.awaitDeployments(t, "apps", "web", "edge-istio")
	c.awaitValidators(t)
	before := c.state(t)
	allOn := func(revision string) map[string]map[string]int {
		return map[string]map[string]int{istioNamespace: {revision: 1}, "apps": {revision: 2}}
	}
	wantSettings := func(t *testing.T, throttle string) {
		t.Helper()
		wantIn(t, "the new mesh config", c.field(t, "configmap/istio-"+c.newRevision, ".data.mesh"),
			"authz.apps.svc.cluster.local", "s3cr3t-of-authz")
		for name, want := range map[string]string{"PILOT_PUSH_THROTTLE": throttle, "PILOT_DEBOUNCE_MAX": "7s"} {
			equal(t, name, c.field(t, "deployment/istiod-"+c.newRevision,
				`.spec.template.spec.containers[0].env[?(@.name=="`+name+`")].value`), want)
		}
	}
	wantMoved := func(t *testing.T) {
		t.Helper()
		now := c.state(t)
		equal(t, "proxies", now.proxies(), allOn(c.newRevision))
		equal(t, "tags", now.Tags["default"], c.newRevision)
		equal(t, "labels", now.Labels, before.Labels)
		equal(t, "injector", c.injector(t, "apps"), c.newRevision)
		equal(t, "the gateway Service's UID", now.Gateways.uid(gatewayService), before.Gateways.uid(gatewayService))
		equal(t, "the gateway Service", now.Gateways[gatewayService]["spec"], before.Gateways[gatewayService]["spec"])
		equal(t, "the number of gateway objects", len(now.Gateways), len(before.Gateways))
		wantIn(t, "the gateway's image", c.field(t, "deployment/istio-ingressgateway",
			".spec.template.spec.containers[0].image"), ":"+c.Programs.VersionNew)
	}

	const lostFlag = "unvalidatedValues.pilot.extraContainerArgs[0]=--keepaliveInterval=45s"

	step(t, "canary recovers the settings, and blocks on the one that it lost", func(t *testing.T) {
		r := c.write(t, "canary", "--to", c.Programs.VersionNew, "--skip-istioctl", "--namespaces", "apps").
			exits(api.ExitBlocked).
			says("extensionProviders[authz]", "PILOT_DEBOUNCE_MAX", "Not recovered", "--keepaliveInterval")
		if strings.Contains(r.stdout+r.stderr, "s3cr3t") {
			t.Error("the output shows a credential")
		}
		wantSettings(t, "40")
		equal(t, "labels", c.state(t).Labels, before.Labels)
		c.writesNothing(t, func() { c.write(t, "promote").exits(api.ExitError).says("first finish that with") })
	})

	step(t, "--set makes up for it, and canary takes nothing over", func(t *testing.T) {
		c.write(t, "canary", "--to", c.Programs.VersionNew, "--skip-istioctl", "--set", lostFlag,
			"--set", "values.pilot.env.PILOT_PUSH_THROTTLE=50").succeeds()
		wantSettings(t, "50")
		now := c.state(t)
		equal(t, "injector", c.injector(t, "apps"), "default")
		equal(t, "tags", now.Tags, before.Tags)
		equal(t, "gateways", now.Gateways, before.Gateways)
		equal(t, "pods", now.podsIn(gatewayPods, "apps/"), before.podsIn(gatewayPods, "apps/"))
	})

	step(t, "promote moves everything, and no two istiods claim the Gateway", func(t *testing.T) {
		rollouts := c.rollouts(t, func() { c.write(t, "promote", "--skip-istioctl").succeeds() })
		equal(t, "rollouts", rollouts, []string{
			"edge-istio on old", "web on new", "edge-istio on new", "istio-ingressgateway on new",
		})
		wantMoved(t)
		// Two istiods that both claim it would rewrite it several times a second.
		equal(t, "the gateway's pod templates", c.Kubectl(t, "get", "deployment/edge-istio", "-n", "apps", "-o",
			`jsonpath={.metadata.annotations.deployment\.kubernetes\.io/revision}`), "3")
	})

	step(t, "rollback leaves the mesh as it was", func(t *testing.T) {
		c.write(t, "rollback").succeeds()
		now := c.state(t)
		equal(t, "setup", now.setup, before.setup)
		equal(t, "proxies", now.proxies(), allOn("default"))
		equal(t, "Gateways with a revision label",
			c.Kubectl(t, "get", kubeGateways, "-A", "-o", "name", "-l", revisionKey), "")
	})

	step(t, "--set is laid over the recovered settings", func(t *testing.T) {
		c.write(t, "canary", "--to", c.Programs.VersionNew, "--skip-istioctl", "--set", lostFlag,
			"--set", "values.pilot.env.PILOT_PUSH_THROTTLE=60").succeeds()
		wantSettings(t, "60")
	})

	step(t, "finalize keeps the gateways", func(t *testing.T) {
		c.write(t, "promote", "--skip-istioctl").succeeds()
		c.write(t, "finalize").succeeds()
		wantMoved(t)
		c.wantOnlyNewRevision(t)
		equal(t, "Gateways with a revision label",
			c.Kubectl(t, "get", kubeGateways, "-A", "-o", "name", "-l", revisionKey), "")
	})
}

const ambientOverlay = `
apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec: {profile: ambient, revision: ` + oldRevision + `}
`

func TestAmbientWithGatewayAPI(t *testing.T) {
	c := newCluster(t)
	overlay := tempFile(t, "istio.yaml", ambientOverlay)
	c.Kubectl(t, "apply", "--server-side", "-f", c.Programs.GatewayAPICRDs)
	c.Run(t, c.Programs.IstioctlOld, "install", "-y", "-f", overlay)
	c.Run(t, c.Programs.IstioctlOld, "tag", "set", "prod", "--revision", oldRevision)
	c.Apply(t, webIn("ambient", "istio.io/dataplane-mode: ambient")+waypoint+
		kubeGateway("default", "edge", revisionKey+": prod", "")+
		kubeGateway("default", "quiet", revisionKey+": prod", "infrastructure: {labels: {team: edge}}"))
	c.awaitDeployments(t, "ambient", "web", "waypoint")
	c.awaitDeployments(t, "default", "edge-istio", "quiet-istio")
	c.awaitValidators(t)
	agents := func(t *testing.T) objects {
		return stable(c.list(t, "operator.istio.io/component in (Cni, Ztunnel)", nodeAgentResources...))
	}
	gatewayLabels := func(t *testing.T) string {
		return c.Kubectl(t, "get", kubeGateways, "-A", "-o", "jsonpath={.items[*].metadata.labels}")
	}
	before, agentsBefore, labelsBefore := c.state(t), agents(t), gatewayLabels(t)
	wantOn := func(t *testing.T, revision, version string) {
		t.Helper()
		now := c.state(t)
		equal(t, "proxies", now.proxies(),
			map[string]map[string]int{"ambient": {revision: 1}, "default": {revision: 2}})
		equal(t, "tags", now.Tags, map[string]string{"default": revision, "prod": revision})
		equal(t, "the Gateways' labels", gatewayLabels(t), labelsBefore)
		equal(t, "ambient pods", now.podsIn("ambient/web"), before.podsIn("ambient/web"))
		for _, agent := range []string{"istio-cni-node", "ztunnel"} {
			wantIn(t, "the image of "+agent, c.field(t, "daemonset/"+agent, ".spec.template.spec.containers[0].image"),
				":"+version)
		}
	}
	canary := func(t *testing.T, args ...string) {
		t.Helper()
		c.write(t, "canary", append(args, "--to", c.Programs.VersionNew, "--skip-istioctl")...).succeeds()
		equal(t, "node agents", agents(t), agentsBefore)
		equal(t, "init containers with CNI injection",
			c.Kubectl(t, "run", "probe", "--image", "shop.example/probe:1.0", "--dry-run=server",
				"--labels", revisionKey+"="+c.newRevision, "-o", "jsonpath={.spec.initContainers[0].name}"),
			"istio-validation")
	}

	step(t, "status shows the ambient namespace and the node agents", func(t *testing.T) {
		status := decode[api.StatusReport](c.run(t, "status", "-o", "json").succeeds())
		if !slices.ContainsFunc(status.Namespaces, func(n api.NamespaceStatus) bool {
			return n.Name == "ambient" && n.Ambient
		}) {
			t.Errorf("no ambient namespace among %v", status.Namespaces)
		}
		equal(t, "node agents and gateways", fmt.Sprint(len(status.NodeAgents), len(status.Gateways)), "2 3")
	})

	step(t, "canary keeps CNI injection on", func(t *testing.T) { canary(t, "-f", overlay) })

	step(t, "promote holds the gateways, moves them one by one and leaves the node agents", func(t *testing.T) {
		rollouts := c.rollouts(t, func() {
			c.write(t, "promote", "--skip-istioctl").exits(api.ExitNeedsPerson).says("--node-agents", "so they restart")
		})
		// The holding label reaches the pods, and so restarts them, unless the Gateway lists their labels itself.
		held := slices.DeleteFunc(slices.Clone(rollouts), func(r string) bool {
			return !strings.HasSuffix(r, " on old")
		})
		equal(t, "restarted by the hold", slices.Compact(slices.Sorted(slices.Values(held))),
			[]string{"edge-istio on old", "waypoint on old"})
		equal(t, "rollouts after the hold", rollouts[len(held):],
			[]string{"waypoint on new", "edge-istio on new", "quiet-istio on new"})
		wantOn(t, c.newRevision, c.Programs.VersionOld)
		equal(t, "node agents", agents(t), agentsBefore)
		c.writesNothing(t, func() { c.write(t, "finalize").exits(api.ExitBlocked).says("ztunnel") })
	})

	step(t, "--node-agents upgrades istio-cni and then ztunnel", func(t *testing.T) {
		rollouts := c.rollouts(t, func() {
			c.write(t, "promote", "--skip-istioctl", "--node-agents").succeeds().says("cuts connections")
		})
		equal(t, "rollouts", rollouts, []string{"istio-cni-node on new", "ztunnel on new"})
		wantOn(t, c.newRevision, c.Programs.VersionNew)
	})

	step(t, "rollback takes everything back", func(t *testing.T) {
		rollouts := c.rollouts(t, func() { c.write(t, "rollback").succeeds() })
		rollouts = slices.DeleteFunc(rollouts, func(r string) bool {
			return !strings.HasPrefix(r, "ztunnel") && !strings.HasPrefix(r, "istio-cni")
		})
		equal(t, "rollouts of node agents", rollouts, []string{"ztunnel on old", "istio-cni-node on old"})
		wantOn(t, oldRevision, c.Programs.VersionOld)
		equal(t, "setup", c.state(t).setup, before.setup)
		equal(t, "node agents", agents(t), agentsBefore)
	})

	step(t, "without the overlay, and through finalize", func(t *testing.T) {
		canary(t)
		c.write(t, "promote", "--skip-istioctl", "--node-agents").succeeds()
		promoted := agents(t)
		c.write(t, "finalize").succeeds()
		wantOn(t, c.newRevision, c.Programs.VersionNew)
		c.wantOnlyNewRevision(t)
		equal(t, "node agents", agents(t), promoted)
		equal(t, "ambient in istio-cni", c.field(t, "configmap/istio-cni-config", ".data.AMBIENT_ENABLED"), "true")
		wantIn(t, "ztunnel's istiod", c.field(t, "daemonset/ztunnel",
			`.spec.template.spec.containers[0].env[?(@.name=="XDS_ADDRESS")].value`), "istiod-"+c.newRevision+".")
	})
}
