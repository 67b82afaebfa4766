package e2e

import (
	"fmt"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/terminal"
)

// pinnedPeerAuthentication is read by the old revision alone, which is a blocker.
func pinnedPeerAuthentication(namespace, mode string) manifest {
	return fmt.Sprintf(`
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata: {namespace: %s, name: pinned, labels: {%s: %s}}
spec: {mtls: {mode: %s}}`, namespace, revisionKey, oldRevision, mode)
}

func (m scenarioMesh) blockerAtPrompt(t *testing.T) {
	m.addWebs(t, liveTag, traits{}, "prompted")
	before := m.state(t)
	canary := m.moveArgs("canary", "--namespaces", "prompted", "--soak", "0s")
	screen := terminal.Start(t, m.Command(t.Context(), plugin, canary...))
	screen.Expect("[y/N]")

	m.Apply(t, pinnedPeerAuthentication("prompted", "STRICT"))
	screen.Answer("[y/N]", "y")

	screen.Exits(api.ExitBlocked)
	wantIn(t, "the screen", screen.Screen(), "prompted/pinned")
	m.wantUntouched(t, before, "prompted")
	equal(t, "tags", m.state(t).Tags, before.Tags)
}

func (m scenarioMesh) laterUnknownPreview(t *testing.T) {
	// The inbound ports that a ServiceEntry gives a workload cannot be previewed.
	addUnknown := func(namespace string) {
		m.addWebs(t, liveTag, traits{}, namespace)
		m.Apply(t, fmt.Sprintf(`
apiVersion: networking.istio.io/v1
kind: ServiceEntry
metadata: {namespace: %s, name: web}
spec:
  hosts: [web.%[1]s.example]
  location: MESH_INTERNAL
  resolution: STATIC
  ports: [{name: http, number: 8080, protocol: HTTP}]
  workloadSelector: {labels: {app: web}}`, namespace))
	}
	addUnknown("shown")
	m.move(t, "canary", "--namespaces", "shown", "--waive", "proxy-diff:unknown").succeeds()
	addUnknown("unshown")
	before := m.state(t)

	m.move(t, "canary", "--namespaces", "unshown").shouldExit(api.ExitNeedsPerson).says("unshown/web")
	m.wantUntouched(t, before, "unshown")

	m.move(t, "canary", "--namespaces", "unshown", "--waive", "proxy-diff:unknown").succeeds()
	m.wantWebsOn(t, m.newRevision, "unshown")
}

func (m scenarioMesh) laterFinding(t *testing.T) {
	// PERMISSIVE is the default, so proxy-diff has nothing against losing these.
	m.addWebs(t, liveTag, traits{}, "waived", "unwaived")
	m.Apply(t, pinnedPeerAuthentication("waived", "PERMISSIVE"))
	m.move(t, "canary", "--namespaces", "waived", "--waive", "config-pinned-to-revision").succeeds()
	m.Apply(t, pinnedPeerAuthentication("unwaived", "PERMISSIVE"))
	before := m.state(t)

	m.move(t, "canary", "--namespaces", "unwaived").shouldExit(api.ExitBlocked).says("unwaived/pinned")
	m.wantUntouched(t, before, "unwaived")

	// The first object is still waived.
	m.Kubectl(t, "delete", "peerauthentication", "pinned", "-n", "unwaived")
	m.move(t, "canary", "--namespaces", "unwaived").succeeds()
	m.wantWebsOn(t, m.newRevision, "unwaived")
}

const routeAuthSetting = "values.pilot.env.ENABLE_GATEWAY_API_HTTPROUTE_AUTH"

// filterBesideRBAC is a blocker for a revision with routeAuthSetting on.
const filterBesideRBAC = `
apiVersion: networking.istio.io/v1alpha3
kind: EnvoyFilter
metadata: {namespace: istio-system, name: beside-rbac}
spec:
  configPatches:
    - applyTo: HTTP_FILTER
      match:
        context: GATEWAY
        listener:
          filterChain:
            filter: {name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.rbac}}
      patch:
        operation: INSERT_BEFORE
        value:
          name: shop.token-check
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
            inlineCode: function envoy_on_request(h) end`

func (m scenarioMesh) promoteWithChangedSet(t *testing.T) {
	m.wantSettingRefused(t, "--set", routeAuthSetting+"=false")
}

func (m scenarioMesh) promoteWithChangedFile(t *testing.T) {
	const spec = `profile: default, values: {pilot: {env: {ENABLE_GATEWAY_API_HTTPROUTE_AUTH: "false"}}}`
	m.wantSettingRefused(t, "-f", scenarioOverlay(t, spec))
}

// wantSettingRefused gives promote flags that would clear a blocker, had the revision been installed with them.
func (m scenarioMesh) wantSettingRefused(t *testing.T, flags ...string) {
	const rule = "gateway-rbac-filter-renamed"
	m.Apply(t, filterBesideRBAC)
	defer m.Kubectl(t, "delete", "envoyfilter", "beside-rbac", "-n", istioNamespace)
	m.move(t, "promote").exits(api.ExitBlocked).says(rule)

	m.writesNothing(t, func() { m.move(t, "promote", flags...).shouldExit(api.ExitError) })

	m.run(t, "precheck", "--skip-istioctl").shouldExit(api.ExitBlocked).says(rule)
}

func (m scenarioMesh) connectedWorkloadEntry(t *testing.T) {
	m.applyAll(t, namespaceWith("machines", revisionKey+": "+liveTag))
	m.move(t, "promote").succeeds()
	istiod := m.Kubectl(t, "get", "pods", "-n", istioNamespace, "-l", "app=istiod,"+revisionKey+"="+oldRevision,
		"-o", "jsonpath={.items[0].metadata.name}")
	m.Apply(t, fmt.Sprintf(`
apiVersion: networking.istio.io/v1
kind: WorkloadEntry
metadata: {namespace: machines, name: ledger-vm, annotations: {istio.io/workloadController: %s}}
spec: {address: 127.0.0.1, labels: {app: ledger}}`, istiod))

	m.Apply(t, fmt.Sprintf(`
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: expose-istiod, namespace: machines}
spec:
  hosts: [istiod.example.test]
  tcp: [{route: [{destination: {host: istiod-%s.%s.svc.cluster.local, port: {number: 15012}}}]}]`,
		oldRevision, istioNamespace))

	m.wantFinalizeBlocked(t).says("machines/ledger-vm").says("machines/expose-istiod")

	m.Kubectl(t, "delete", "virtualservice", "expose-istiod", "-n", "machines")
	m.Kubectl(t, "delete", "workloadentry", "ledger-vm", "-n", "machines")
	m.write(t, "finalize", "--dry-run", "-o", "json").plans()
}
