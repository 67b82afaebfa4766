package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// A loss is an object that only the old revision acts on. It is planted on a workload of its own name,
// in a namespace of that name, and any reference to a host is to that workload's.
type loss struct {
	name, kind, spec string
	// unlabelled objects are seen by both revisions, and lost for another reason.
	unlabelled   bool
	summary, why string
}

const luaPatch = `{configPatches: [{applyTo: HTTP_FILTER,
  match: {context: SIDECAR_INBOUND, proxy: {proxyVersion: '%s'}, listener: {filterChain: {filter: {
    name: envoy.filters.network.http_connection_manager, subFilter: {name: envoy.filters.http.router}}}}},
  patch: {operation: INSERT_BEFORE, value: {name: shop.token-check, typed_config: {
    "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua,
    inlineCode: "function envoy_on_request(h) end"}}}}]}`

var losses = []loss{
	{name: "lua", kind: "EnvoyFilter", spec: fmt.Sprintf(luaPatch, ".*"),
		summary: "inbound :8080 loses HTTP filter shop.token-check"},
	{name: "pinned", kind: "EnvoyFilter", spec: fmt.Sprintf(luaPatch, `^1\.31.*`), unlabelled: true,
		summary: "loses HTTP filter shop.token-check", why: "proxyVersion"},
	{name: "merge", kind: "EnvoyFilter", unlabelled: true, summary: "per_connection_buffer_limit_bytes",
		why: "proxyVersion",
		spec: `{configPatches: [{applyTo: CLUSTER, match: {proxy: {proxyVersion: '^1\.31.*'}}, ` +
			`patch: {operation: MERGE, value: {per_connection_buffer_limit_bytes: 4096}}}]}`},
	{name: "deny", kind: "AuthorizationPolicy", spec: `{action: DENY, rules: [{to: [{operation: {paths: [/admin]}}]}]}`,
		summary: "loses DENY policy deny/deny"},
	{name: "strict", kind: "PeerAuthentication", spec: `{mtls: {mode: STRICT}}`,
		summary: "inbound :8080 goes from STRICT mTLS to PERMISSIVE mTLS"},
	{name: "jwt", kind: "RequestAuthentication",
		spec:    `{jwtRules: [{issuer: shop, jwks: '{"keys":[{"kty":"RSA","e":"AQAB","n":"AQAB"}]}'}]}`,
		summary: "loses HTTP filter envoy.filters.http.jwt_authn"},
	{name: "scope", kind: "Sidecar", spec: `{egress: [{hosts: ["./*"]}]}`, summary: "loses its Sidecar scope"},
	{name: "egress", kind: "Sidecar",
		spec:    `{outboundTrafficPolicy: {mode: REGISTRY_ONLY}, egress: [{hosts: ["*/*"]}]}`,
		summary: "becomes ALLOW_ANY"},
	{name: "subset", kind: "DestinationRule",
		spec: `{host: app, exportTo: [.], subsets: [{name: v1, labels: {version: v1}}]}`, summary: "subset"},
	{name: "route", kind: "VirtualService", spec: `{hosts: [app], exportTo: [.], ` +
		`http: [{match: [{uri: {prefix: /v2}}], route: [{destination: {host: app}}]}]}`, summary: "loses route /v2"},
	{name: "entry", kind: "ServiceEntry", spec: `{hosts: [bank.example], exportTo: [.], resolution: NONE, ` +
		`ports: [{name: tls, number: 8443, protocol: TLS}]}`, summary: "bank.example"},
}

func (l loss) workload() string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {istio.io/rev: prod}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: %[1]s}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app, version: v1}}
    spec: {containers: [{name: app, image: "shop.example/app:1.0"}]}
---
apiVersion: v1
kind: Service
metadata: {name: app, namespace: %[1]s}
spec: {selector: {app: app}, ports: [{name: http, port: 80, targetPort: 8080}]}
`, l.name)
}

func (l loss) object() string {
	version, labels := "networking.istio.io/v1alpha3", revisionKey+": "+oldRevision
	if strings.Contains(l.kind, "Auth") {
		version = "security.istio.io/v1"
	}
	if l.unlabelled {
		labels = ""
	}
	return fmt.Sprintf(
		"---\napiVersion: %s\nkind: %s\nmetadata: {name: %s, namespace: %[3]s, labels: {%s}}\nspec: %s\n",
		version, l.kind, l.name, labels, l.spec)
}

// highIn returns the high risks that touch a namespace.
func highIn(report api.ProxyDiffReport, namespace string) []api.ProxyChange {
	return slices.DeleteFunc(slices.Clone(report.Changes), func(c api.ProxyChange) bool {
		return c.Risk != api.RiskHigh ||
			!slices.ContainsFunc(c.Workloads, func(w api.Object) bool { return w.Namespace == namespace })
	})
}

func (l loss) reportedIn(report api.ProxyDiffReport) error {
	found := highIn(report, l.name)
	if len(found) != 1 {
		return fmt.Errorf("%s: want one high risk, got %+v", l.name, found)
	}
	c, why := found[0], l.why
	if !l.unlabelled {
		why = "labelled " + revisionKey + "=" + oldRevision
	}
	if c.Cause == nil || *c.Cause != (api.Object{Kind: l.kind, Namespace: l.name, Name: l.name}) || c.Unsure ||
		!strings.Contains(c.Why, why) || !strings.Contains(c.Summary, l.summary) || len(c.Workloads) != 1 {
		return fmt.Errorf("%s: want %q because of its %s, on its workload alone; got %+v", l.name, l.summary, l.kind, c)
	}
	return nil
}

func TestProxyDiffFindsLosses(t *testing.T) {
	c := newShop(t)
	var workloads, planted string
	for _, l := range losses {
		workloads, planted = workloads+l.workload(), planted+l.object()
	}
	c.Apply(t, workloads)
	c.canary(t).succeeds()
	lab.Eventually(t, func() error {
		proxies := c.state(t).proxies()
		for _, l := range losses {
			if proxies[l.name][oldRevision] != 1 {
				return fmt.Errorf("%s has proxies %v", l.name, proxies[l.name])
			}
		}
		return nil
	})
	pods := c.state(t).Pods

	step(t, "a clean mesh passes in a few lines", func(t *testing.T) {
		if out := c.run(t, "proxy-diff", "-A").succeeds().stdout; strings.Count(out, "\n") > 25 {
			t.Errorf("too long:\n%s", out)
		}
	})

	var report api.ProxyDiffReport
	step(t, "each loss is high, with its cause, on its workload alone", func(t *testing.T) {
		c.Apply(t, planted)
		// Both istiods take a moment to read the objects.
		lab.Eventually(t, func() error {
			report = decode[api.ProxyDiffReport](c.run(t, "proxy-diff", "-A", "-o", "json"))
			if len(highIn(report, losses[len(losses)-1].name)) == 0 {
				return fmt.Errorf("no loss in the last namespace yet: %+v", report.Changes)
			}
			return nil
		})
		c.writesNothing(t, func() {
			c.run(t, "proxy-diff", "-A").exits(api.ExitBlocked).says("shop.token-check")
			report = decode[api.ProxyDiffReport](c.run(t, "proxy-diff", "-A", "-o", "json").exits(api.ExitBlocked))
		})
		for _, l := range losses {
			if err := l.reportedIn(report); err != nil {
				t.Error(err)
			}
		}
		for _, namespace := range []string{"shop", "payments", "warehouse", istioNamespace} {
			equal(t, "high risks in "+namespace, len(highIn(report, namespace)), 0)
		}
		equal(t, "EnvoyFilter patches", len(report.Patches), 3)
		for _, p := range report.Patches {
			equal(t, p.Filter.String(), []api.Applies{p.Old, p.New}, []api.Applies{api.AppliesYes, api.AppliesNo})
		}
		equal(t, "pods", c.state(t).Pods, pods)
	})

	step(t, "canary stops on a loss until its id is waived", func(t *testing.T) {
		id, other := highIn(report, "lua")[0].ID, highIn(report, "pinned")[0].ID
		move := []string{"--namespaces", "lua", "--waive", "*", "--waive"}
		c.canary(t, append(move, "proxy-diff:"+other)...).exits(api.ExitBlocked).says(id, "shop.token-check")
		equal(t, "pods", c.state(t).Pods, pods)
		c.canary(t, append(move, "proxy-diff:"+id)...).succeeds()
		equal(t, "proxies", c.state(t).proxies()["lua"], map[string]int{c.newRevision: 1})
	})

	step(t, "a workload without a pod is unknown where istiod misses its Service", c.previewsWithoutPods)

	step(t, "a mesh config that differs is named, once for each setting", func(t *testing.T) {
		c.addMeshConfig(t, oldRevision,
			"extensionProviders: [{name: opa, envoyExtAuthzHttp: {service: web.shop.svc.cluster.local, port: 80}}]")
		c.addMeshConfig(t, c.newRevision, "outboundTrafficPolicy: {mode: REGISTRY_ONLY}\n"+
			"discoverySelectors: [{matchExpressions: "+
			"[{key: kubernetes.io/metadata.name, operator: NotIn, values: [payments]}]}]")
		c.Apply(t, loss{name: "warehouse", kind: "AuthorizationPolicy", unlabelled: true,
			spec: "{action: CUSTOM, provider: {name: opa}, rules: [{}]}"}.object())
		lab.Eventually(t, func() error {
			run := c.run(t, "proxy-diff", "deploy/stock", "-n", "warehouse", "-o", "json")
			found := highIn(decode[api.ProxyDiffReport](run), "warehouse")
			for _, why := range []string{"lacks the extension provider opa", "outboundTrafficPolicy",
				"leave out namespace payments"} {
				if len(found) != 3 || !slices.ContainsFunc(found, func(change api.ProxyChange) bool {
					return strings.Contains(change.Why, why) && change.Cause.Name == "istio-"+c.newRevision
				}) {
					return fmt.Errorf("want three high risks, one about %q; got %+v", why, found)
				}
			}
			return nil
		})
	})
}

// The old istiod finds no Service for a proxy without a pod, once its last push was for a Service.
func (c *cluster) previewsWithoutPods(t *testing.T) {
	onPort := strings.Replace(fmt.Sprintf(luaPatch, `^1\.31.*`), "listener: {", "listener: {portNumber: 8080, ", 1)
	idle := loss{name: "idle", kind: "EnvoyFilter", spec: onPort, unlabelled: true}
	c.Apply(t, strings.Replace(idle.workload(), "spec:\n", "spec:\n  replicas: 0\n", 1)+idle.object()+`---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: idle}
spec:
  schedule: "@yearly"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}
`)
	c.Kubectl(t, "create", "service", "clusterip", "pushes", "-n", "idle", "--tcp", "80")
	lab.Eventually(t, func() error {
		report := decode[api.ProxyDiffReport](c.run(t, "proxy-diff", "-n", "idle", "-o", "json"))
		alarms := slices.DeleteFunc(report.Changes, func(c api.ProxyChange) bool { return c.Risk == api.RiskLow })
		if len(report.Unknown) != 1 || report.Unknown[0].Object.Name != "app" || len(alarms) > 0 ||
			report.Compared != 2 {
			return fmt.Errorf("want app alone unknown, and no change; got %+v and %+v", report.Unknown, alarms)
		}
		return nil
	})
	c.run(t, "proxy-diff", "deploy/app", "-n", "idle").exits(api.ExitNeedsPerson).says("no pod")

	move := []string{"--namespaces", "idle", "--waive", "*"}
	c.canary(t, move...).exits(api.ExitNeedsPerson).says("EnvoyFilter idle/idle")
	c.Kubectl(t, "delete", "envoyfilter", "idle", "-n", "idle")
	c.canary(t, move...).succeeds()
}

func (c *cluster) addMeshConfig(t *testing.T, revision, settings string) {
	t.Helper()
	configMaps := c.Client.CoreV1().ConfigMaps(istioNamespace)
	configMap, err := configMaps.Get(t.Context(), "istio-"+revision, metav1.GetOptions{})
	check(t, err)
	configMap.Data["mesh"] += "\n" + settings + "\n"
	_, err = configMaps.Update(t.Context(), configMap, metav1.UpdateOptions{})
	check(t, err)
}
