package proxydiff

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// A proxy describes a small sidecar, which config renders as istiod would.
type proxy struct {
	http, network, inspectors, routes []node
	mode, fallback                    string
	clusters                          map[string]node
	extensions                        []string
	rejected                          map[string]string
}

const apiCluster = "outbound|80||api.payments.svc.cluster.local"

func sidecar(changes ...func(*proxy)) *envoy.Config {
	p := &proxy{mode: permissive, fallback: "PassthroughCluster", clusters: map[string]node{
		apiCluster: {}, "outbound|80||web.shop.svc.cluster.local": {}, "outbound|80||db.stock.svc.cluster.local": {},
	}}
	for _, change := range changes {
		if change != nil {
			change(p)
		}
	}
	manager := typed("envoy.filters.network.http_connection_manager", "v3.HttpConnectionManager",
		node{"http_filters": append(slices.Clone(p.http), node{"name": "envoy.filters.http.router"})})
	chain := func(transport string) node {
		return node{"name": "0.0.0.0_8080", "filters": append(slices.Clone(p.network), manager),
			"filter_chain_match": node{"destination_port": 8080, "transport_protocol": transport}}
	}
	var chains []node
	if p.mode != plaintext {
		chains = append(chains, chain("tls"))
		chains[0]["transport_socket"] = typed("tls", "v3.DownstreamTlsContext", node{
			"require_client_certificate": true,
		})
	}
	if p.mode != strict {
		chains = append(chains, chain("raw_buffer"))
	}
	resources := []*envoy.Resource{
		resource(envoy.Listener, inboundListener, node{"filter_chains": chains, "listener_filters": p.inspectors}),
		resource(envoy.Listener, "virtualOutbound", node{"filter_chains": []node{{"filters": []node{
			typed("envoy.filters.network.tcp_proxy", "v3.TcpProxy", node{
				"cluster": p.fallback, "stat_prefix": p.fallback,
			})}}}}),
		resource(envoy.Route, "80", node{
			"virtual_hosts": []node{{"name": "api.payments.svc.cluster.local:80", "routes": p.routes}},
		}),
	}
	for name, body := range p.clusters {
		resources = append(resources, resource(envoy.Cluster, name, body))
	}
	for _, name := range p.extensions {
		resources = append(resources, resource(envoy.Extension, name, node{}))
	}
	config := envoy.NewConfig(resources)
	config.Rejected = p.rejected
	return config
}

func resource(t envoy.Type, name string, body node) *envoy.Resource {
	body = without(body)
	body["name"] = name
	data := encode(body)
	return &envoy.Resource{Type: t, Name: name, JSON: data, Hash: sha256.Sum256(data)}
}

func typed(name, kind string, config node) node {
	config["@type"] = "type.googleapis.com/envoy." + kind
	return node{"name": name, "typed_config": config}
}

func lua(name string) node { return typed(name, "lua.v3.Lua", node{"inline_code": "-- " + name}) }

func rbac(action string, policies ...string) node {
	rules := node{}
	for _, name := range policies {
		rules["ns[shop]-policy["+name+"]-rule[0]"] = node{"permissions": []node{{"any": true}}}
	}
	return typed("envoy.filters.http.rbac", "v3.RBAC", node{"rules": node{"action": action, "policies": rules}})
}

func from(kind, name string) node {
	return node{
		"filter_metadata": node{
			"istio": node{"config": "/apis/networking.istio.io/v1/namespaces/shop/" + kind + "/" + name},
		},
	}
}

func route(prefix string) node {
	return node{"match": node{"prefix": prefix}, "route": node{"cluster": apiCluster}}
}

func http(filters ...node) func(*proxy)  { return func(p *proxy) { p.http = filters } }
func routes(routes ...node) func(*proxy) { return func(p *proxy) { p.routes = routes } }
func mode(mode string) func(*proxy)      { return func(p *proxy) { p.mode = mode } }

func cluster(name string, body node) func(*proxy) {
	return func(p *proxy) {
		if p.clusters[name] = body; body == nil {
			delete(p.clusters, name)
		}
	}
}

func everyCluster(body node) func(*proxy) {
	return func(p *proxy) {
		for name := range p.clusters {
			p.clusters[name] = body
		}
	}
}

func subject(name string, before, after *envoy.Config) Subject {
	return Subject{
		Workloads: []api.Object{{Kind: "Deployment", Namespace: "shop", Name: name}},
		Labels:    map[string]string{"app": name}, Role: "sidecar", Old: before, New: after,
	}
}

func compare(o Options, subjects ...Subject) *api.ProxyDiffReport {
	c := New(o)
	for _, s := range subjects {
		c.Add(s)
	}
	return c.Report()
}

// upgrade returns the options for a mesh with both revisions, these objects and these mesh configs.
func upgrade(t *testing.T, manifest, oldConfig, newConfig string) Options {
	t.Helper()
	b := meshtest.Shop(t).Revision(meshtest.New, meshtest.NewVersion)
	if manifest != "" {
		b.YAML(manifest)
	}
	m := b.Mesh()
	side := func(name, config string) Side {
		r := m.Revision(name)
		r.MeshConfigMap = r.MeshConfigMap.DeepCopy()
		r.MeshConfigMap.Data = map[string]string{"mesh": config}
		return Side{Name: name, Revision: r, Version: r.Version}
	}
	return Options{Mesh: m, Old: side(meshtest.Old, oldConfig), New: side(meshtest.New, newConfig)}
}

func object(kind, namespace, name, revision, spec string) string {
	group, labels := "networking", ""
	if strings.Contains(kind, "Auth") {
		group = "security"
	}
	if revision != "" {
		labels = "istio.io/rev: " + revision
	}
	return fmt.Sprintf("apiVersion: %s.istio.io/v1\nkind: %s\nmetadata: {name: %s, namespace: %s, "+
		"labels: {%s}}\nspec: %s\n", group, kind, name, namespace, labels, spec)
}

func lines(r *api.ProxyDiffReport) []string {
	var out []string
	for _, c := range r.Changes {
		line := string(c.Risk) + ": " + c.Summary
		if c.ReleaseWide {
			line += " (release)"
		}
		out = append(out, line)
	}
	return out
}
