package proxydiff

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

func between(t *testing.T, from, to string) Options {
	t.Helper()
	before, _ := release.Parse(from) // A dump may not tell its version.
	after, _ := release.Parse(to)
	return Options{Old: Side{Version: before}, New: Side{Version: after}}
}

// passthrough has the shape of istiod's buildInboundPassthroughChains. The family "" is that of 1.23 and later.
func passthrough(filters []node, families ...string) *envoy.Config {
	var resources []*envoy.Resource
	var chains []node
	for _, family := range families {
		name, match := "InboundPassthroughCluster"+family, node{"transport_protocol": "raw_buffer"}
		if family != "" {
			match["prefix_ranges"] = []node{
				{"address_prefix": map[string]string{"Ipv4": "0.0.0.0", "Ipv6": "::"}[family]},
			}
		}
		forward := typed("envoy.filters.network.tcp_proxy", "v3.TcpProxy", node{"cluster": name, "stat_prefix": name})
		chains = append(chains, node{
			"name": "virtualInbound", "filter_chain_match": match, "filters": append(slices.Clone(filters), forward),
		})
		resources = append(resources, resource(envoy.Cluster, name, node{"type": "ORIGINAL_DST"}))
	}
	return envoy.NewConfig(append(resources, resource(envoy.Listener, inboundListener, node{"filter_chains": chains})))
}

func TestOnlyIstiosKnownChangesAreLow(t *testing.T) {
	authn := node{"name": "istio_authn"}
	networkAuthn := sidecar(func(p *proxy) { p.network = []node{authn} })
	domains := func(names ...string) *envoy.Config {
		body := node{"virtual_hosts": []node{{"name": "web", "domains": names}}}
		return envoy.NewConfig([]*envoy.Resource{resource(envoy.Route, "80", body), resource(envoy.Route, "81", body)})
	}
	const joined = "low: the proxy loses the split of InboundPassthroughCluster by IP family (release)"
	for _, c := range []struct {
		from, to      string
		before, after *envoy.Config
		want          string
	}{
		{"1.16.7", "1.17.8", sidecar(), networkAuthn, "low: the proxy gains network filter istio_authn (release)"},
		{"1.19.10", "1.20.0", networkAuthn, sidecar(), "low: the proxy loses network filter istio_authn (release)"},
		{"1.18.7", "1.19.10", networkAuthn, sidecar(), "high: inbound :8080 loses network filter istio_authn"},
		{"1.19.10", "", networkAuthn, sidecar(), "high: inbound :8080 loses network filter istio_authn"},
		{"1.20.8", "1.21.0", sidecar(http(authn)), sidecar(), "low: the proxy loses HTTP filter istio_authn (release)"},
		{"1.19.10", "1.20.8", sidecar(http(authn)), sidecar(), "high: inbound :8080 loses HTTP filter istio_authn"},
		{"1.22.8", "1.23.0", passthrough(nil, "Ipv4"), passthrough(nil, ""), joined},
		{"1.22.8", "1.23.0", passthrough(nil, "Ipv6"), passthrough(nil, ""), joined},
		{"1.22.8", "1.24.6", passthrough(nil, "Ipv4", "Ipv6"), passthrough(nil, ""), joined},
		{"1.22.8", "1.23.0", passthrough([]node{{"name": "acme"}}, "Ipv4"), passthrough(nil, ""),
			"high: inbound on other ports loses network filter acme\n" + joined},
		{"1.29.6", "1.30.3", domains("web", "web.shop"), domains("web"),
			"high: virtual host web no longer answers to web.shop"},
		{"1.29.6", "1.30.3", sidecar(everyCluster(node{"filters": []node{{"name": "istio.metadata_exchange"}}})),
			sidecar(),
			"high: cluster " + apiCluster + " loses upstream filter istio.metadata_exchange"},
	} {
		got := strings.Join(lines(compare(between(t, c.from, c.to), subject("web", c.before, c.after))), "\n")
		if got != c.want {
			t.Errorf("%s to %s: got\n%s\nwant\n%s", c.from, c.to, got, c.want)
		}
	}
}

func TestAnAddressOfTheOldIstiod(t *testing.T) {
	const old, next, tag = "istiod-1-31-0", "istiod-1-32-0", "istiod-revision-tag-live"
	pod := func(discovery, ca string) *corev1.Pod {
		return &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "istio-proxy",
			Env: []corev1.EnvVar{
				{Name: "PROXY_CONFIG", Value: `{"discoveryAddress":"` + discovery + `.istio-system.svc:15012"}`},
				{Name: "CA_ADDR", Value: ca + ".istio-system.svc:15012"},
			}}}}}
	}
	for _, c := range []struct {
		before, after *corev1.Pod
		want          string
	}{
		{pod(old, old), pod(next, next), ""},
		{pod(tag, "csr"), pod(tag, "csr"), ""},
		{pod(old, old), pod(old, next), "high: the pod still names the old " + old + " in discoveryAddress"},
		{pod(old, old), pod(next, old), "medium: the pod still names the old " + old + " in CA_ADDR"},
		{pod(old, "csr"), pod(next, next), "low: the pod changes the env of istio-proxy: changes CA_ADDR (release)"},
	} {
		s := subject("web", sidecar(), sidecar())
		s.OldPod, s.NewPod = c.before, c.after
		if got := strings.Join(lines(compare(upgrade(t, "", "", ""), s)), "\n"); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAWasmPluginUnderEachOfItsNames(t *testing.T) {
	names := [][2]string{
		{"1.20.8", "shop.auth"},
		{"1.21.0", "extenstions.istio.io/wasmplugin/shop.auth"},
		{"1.26.0", "extensions.istio.io/wasmplugin/shop.auth"},
		{"1.30.0", "extensions.istio.io/trafficextension/shop.auth~istio-translated-wasmplugin"},
	}
	with := func(name, module string) *envoy.Config {
		wasm := typed(name, "wasm.v3.Wasm", node{"config": node{"name": name, "root_id": module}})
		return envoy.NewConfig(append(sidecar(http(node{"name": name})).Resources,
			resource(envoy.Extension, name, wasm)))
	}
	for i, to := range names[1:] {
		from := names[i]
		risks := func(after *envoy.Config) (risks []string) {
			for _, c := range compare(between(t, from[0], to[0]), subject("web", with(from[1], "a"), after)).Changes {
				risks = append(risks, string(c.Risk))
			}
			return risks
		}
		for want, after := range map[string]*envoy.Config{
			"low": with(to[1], "a"), "high low": with(to[1], "b"), "high": sidecar(),
		} {
			if got := strings.Join(risks(after), " "); got != want {
				t.Errorf("%s to %s: got %q, want %q", from[0], to[0], got, want)
			}
		}
	}
}
