package mesh_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

const (
	oldService = "istiod-" + oldRev
	oldHost    = oldService + ".istio-system.svc"
	oldAddress = oldHost + ":15012"
)

// promoted is a mesh in which nothing is left on the old revision.
func promoted(t *testing.T) *meshtest.Builder {
	b := meshtest.Cluster(t).Revision(oldRev, meshtest.OldVersion).Revision(newRev, meshtest.NewVersion).
		Tag("stable", newRev).Namespace("shop", "istio.io/rev=stable").Namespace("plain")
	meshtest.Edit(b, snapshot.Services, system, oldService, func(s *corev1.Service) {
		s.Spec.ClusterIP = "10.96.0.31"
	})
	return b
}

func wantDependent(t *testing.T, b *meshtest.Builder, object, says string) {
	t.Helper()
	got := b.Mesh().Dependents(oldRev, "promote")
	if object == "" && len(got) > 0 || object != "" && (len(got) != 1 || got[0].Object.String() != object ||
		!strings.Contains(got[0].Reason+got[0].Fix, says)) {
		t.Errorf("got %v, want %q saying %q", got, object, says)
	}
}

func TestSpellingsOfARevisionsAddress(t *testing.T) {
	for address, names := range map[string]bool{
		oldAddress: true, oldHost + ".cluster.local.:15012": true, oldHost + ".corp.example:15010": true,
		oldService + ".istio-system:15012": true, "https://" + oldAddress: true, strings.ToUpper(oldAddress): true,
		"10.96.0.31:15012": true,

		oldService + ":15012": false, oldService + ".other.svc:15012": false, "10.96.0.3:15012": false,
		oldService + "-b.istio-system.svc:15012": false, oldService + ".istio-system.example.test:15012": false,
		"istiod-revision-tag-stable.istio-system.svc:15012": false, "istio-csr.cert-manager.svc:443": false,
	} {
		t.Run(address, func(t *testing.T) {
			b := promoted(t).Deployment("shop", "web",
				meshtest.PodAnnotations("sidecar.istio.io/discoveryAddress="+address))
			wantDependent(t, b, map[bool]string{true: "Deployment shop/web"}[names], "")
		})
	}
}

func TestSettingsAndRoutesThatNameARevision(t *testing.T) {
	type change = func(*meshtest.Builder)
	const web = "Deployment shop/web"
	idle := func(namespace, config string) change {
		return func(b *meshtest.Builder) {
			b.Deployment(namespace, "web", meshtest.Replicas(0),
				meshtest.PodAnnotations("proxy.istio.io/config="+config))
		}
	}
	env := func(name, value string) func(*corev1.PodTemplateSpec) {
		return func(template *corev1.PodTemplateSpec) {
			mesh.Proxy(&template.Spec).Env = []corev1.EnvVar{{Name: name, Value: value}}
		}
	}
	gateway := func(name, value string) change {
		return func(b *meshtest.Builder) { b.InjectedGateway("shop", "web", meshtest.Template(env(name, value))) }
	}
	object := func(r *snapshot.Resource, namespace, spec string, labels ...string) change {
		return func(b *meshtest.Builder) {
			b.YAML(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: x, labels: {%s}}, spec: %s}",
				strings.TrimPrefix(r.Group+"/v1", "/"), r.Kind, namespace, strings.Join(labels, ","), spec))
		}
	}
	stored := func(base, key, text string) change {
		return func(b *meshtest.Builder) {
			meshtest.Edit(b, snapshot.ConfigMaps, system, base+"-"+newRev, func(c *corev1.ConfigMap) {
				c.Data[key] = text
			})
		}
	}
	exposed := func(protocol, host string) string {
		return fmt.Sprintf("{%s: [{route: [{destination: {host: %s}}]}]}", protocol, host)
	}
	backend := func(ref string) string { return "{rules: [{backendRefs: [{" + ref + "}]}]}" }
	selecting := func(selector string, port int) string {
		return fmt.Sprintf("{selector: {%s}, ports: [{port: %d}]}", selector, port)
	}
	virtual, services := snapshot.VirtualServices.Resource, snapshot.Services.Resource
	for name, test := range map[string]struct {
		change
		object, says string
	}{
		"scaled to zero":          {idle("shop", "discoveryAddress: "+oldAddress), web, "discoveryAddress"},
		"in snake case":           {idle("shop", "discovery_address: "+oldAddress), web, oldAddress},
		"as its CA":               {idle("shop", "proxyMetadata: {CA_ADDR: '"+oldAddress+"'}"), web, "CA_ADDR"},
		"without a proxy":         {idle("plain", "discoveryAddress: "+oldAddress), "", ""},
		"gateway's env":           {gateway("CA_ADDR", oldAddress), web, "CA_ADDR"},
		"its name in TLS":         {gateway("ISTIOD_SAN", oldHost), web, "ISTIOD_SAN"},
		"in TLS, by proxy config": {idle("shop", "proxyMetadata: {ISTIOD_SAN: "+oldHost+"}"), web, "ISTIOD_SAN"},
		"a mirror": {
			object(virtual, "shop", "{http: [{mirror: {host: "+oldHost+"}}]}"), "VirtualService shop/x", oldHost,
		},
		"a named port": {
			object(services, system,
				"{selector: {istio.io/rev: "+oldRev+"}, ports: [{port: 443, targetPort: tls-xds}]}"),
			"Service istio-system/x", "selector",
		},
		"a pod that outlives the setting": {func(b *meshtest.Builder) {
			gateway("PROXY_CONFIG", `{"discoveryAddress":"`+oldAddress+`"}`)(b)
			meshtest.Edit(b, snapshot.Deployments, "shop", "web", func(d *appsv1.Deployment) {
				mesh.Proxy(&d.Spec.Template.Spec).Env = nil
			})
		}, web, "restart"},
		"ztunnel": {func(b *meshtest.Builder) {
			meshtest.Edit(b.NodeAgents(newRev, meshtest.NewVersion), snapshot.DaemonSets, system, "ztunnel",
				func(d *appsv1.DaemonSet) { env("XDS_ADDRESS", oldService+":15012")(&d.Spec.Template) })
		}, "DaemonSet istio-system/ztunnel", "XDS_ADDRESS"},
		"ProxyConfig": {
			object(snapshot.ProxyConfigs.Resource, "shop", "{environmentVariables: {CA_ADDR: '"+oldAddress+"'}}"),
			"ProxyConfig shop/x", "CA_ADDR",
		},
		"WorkloadGroup": {
			object(snapshot.WorkloadGroups.Resource, "shop",
				"{metadata: {annotations: {proxy.istio.io/config: 'discoveryAddress: "+oldAddress+"'}}}"),
			"WorkloadGroup shop/x", "discoveryAddress",
		},
		"mesh config": {
			stored("istio", "mesh", "defaultConfig: {discoveryAddress: '"+oldAddress+"'}"),
			"ConfigMap istio-system/istio-" + newRev, "defaultConfig.discoveryAddress",
		},
		"injector's values": {
			stored("istio-sidecar-injector", "values", `{"global": {"caAddress": "`+oldAddress+`"}}`),
			"ConfigMap istio-system/istio-sidecar-injector-" + newRev, "global.caAddress",
		},
		"exposed by TLS":    {object(virtual, "shop", exposed("tls", oldHost)), "VirtualService shop/x", oldHost},
		"exposed by HTTP":   {object(virtual, "shop", exposed("http", oldHost)), "VirtualService shop/x", oldHost},
		"by its short name": {object(virtual, system, exposed("tcp", oldService)), "VirtualService istio-system/x", ""},
		"a route that only the revision reads": {
			object(virtual, "shop", exposed("tls", oldHost), "istio.io/rev: "+oldRev), "", "",
		},
		"TLSRoute": {
			object(snapshot.TLSRoutes.Resource, "shop", backend("namespace: istio-system, name: "+oldService)),
			"TLSRoute shop/x", oldService,
		},
		"a backend by host name": {
			object(snapshot.HTTPRoutes.Resource, "shop", backend("kind: Hostname, name: "+oldHost)),
			"HTTPRoute shop/x", oldHost,
		},
		"a namesake as backend": {object(snapshot.TCPRoutes.Resource, "shop", backend("name: "+oldService)), "", ""},
		"ServiceEntry": {
			object(snapshot.ServiceEntries.Resource, "shop", "{endpoints: [{address: "+oldHost+"}]}"),
			"ServiceEntry shop/x", oldHost,
		},
		"ExternalName": {object(services, "shop", "{externalName: "+oldHost+"}"), "Service shop/x", "externalName"},
		"a second Service": {
			object(services, system, selecting("istio.io/rev: "+oldRev, 15012)), "Service istio-system/x", "selector",
		},
		"a Service for metrics":        {object(services, system, selecting("istio.io/rev: "+oldRev, 15014)), "", ""},
		"a Service for every revision": {object(services, system, selecting("app: istiod", 15012)), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			b := promoted(t)
			test.change(b)
			wantDependent(t, b, test.object, test.says)
		})
	}
}

func TestNodeAgentsAreLeftToThePluginWhereItCanMoveThem(t *testing.T) {
	b := promoted(t).NodeAgents(oldRev, meshtest.OldVersion).
		Own(meshtest.ArgoCD, snapshot.DaemonSets.Resource, system, "ztunnel")
	var fixes []string
	for _, problem := range b.Mesh().Dependents(oldRev, "kubectl meshupgrade promote") {
		fixes = append(fixes, problem.Fix)
	}
	want := []string{"run: kubectl meshupgrade promote --node-agents", "upgrade it with the tool that installed it"}
	if !slices.Equal(fixes, want) {
		t.Errorf("got %q, want %q", fixes, want)
	}
}

func TestAServiceOfEveryIstiodNamesNoneWhileThereIsOnlyOne(t *testing.T) {
	b := meshtest.Shop(t).YAML(`{apiVersion: v1, kind: Service, metadata: {namespace: istio-system, name: all},
		spec: {selector: {app: istiod}, ports: [{port: 15012}]}}`)
	if callers := b.Mesh().Callers(oldRev); len(callers) > 0 {
		t.Errorf("got %v", callers)
	}
}
