package rules

import "testing"

// installedWith installs the new revision and replaces one key of one of its ConfigMaps.
func installedWith(configMap, key, text string) func(builder) {
	return func(b builder) { configKey(configMap+"-"+newRev, key, text)(b.Revision(newRev, "1.32.0")) }
}

const stillValid = `{proxyListenPort: 15001, proxy_http_port: "8080", connectTimeout: 1m, tcpKeepalive: {time: 500ms},
  ingressControllerMode: "OFF",
  enableAutoMtls: true, h2UpgradePolicy: 1, discoverySelectors: [{matchLabels: {any_key: x}}], accessLogFile: null,
  extensionProviders: [{name: a, envoyFileAccessLog: {logFormat: {labels: {free: 1}}}}],
  default_config: {concurrency: 2, proxyMetadata: {A: "true"}, tracing: {sampling: 0.5, datadog: {address: "x:1"}}}}`

var _ = cases("mesh-field-unknown",
	fires("misspelt", note, oldMesh, meshConfig("acessLogFile: x")).saying("Did you mean accessLogFile?"),
	fires("nested, in snake case", note, oldMesh, meshConfig("default_config: {drain_duraton: 5s}")).
		saying("defaultConfig.drainDuration"),
	fires("one level too high", note, oldMesh, meshConfig("holdApplicationUntilProxyStarts: true")).
		saying("defaultConfig.holdApplication"),
	fires("annotation", note, "Deployment shop/web", proxyConfig("concurency: 2")),
	fires("network", warning, theOverlay).overlaid("global: {meshNetworks: {a: {endpoints: [{fromCIDR: "+
		"10.0.0.0/8}]}}}").saying("fromCidr"),
	fires("strict istioctl", blocker, theOverlay).overlaid("spec: {meshConfig: {nonsense: 1}}").
		across("1.21.0", "1.22.0"),
	misses("still valid", meshConfig(stillValid)),
	misses("removed", meshConfig("{mixer_check_server: x, defaultConfig: {parentShutdownDuration: 1s}}"),
		proxyConfig("parent_shutdown_duration: 1s")),
	fires("carried over", note, theOverlay+", "+oldMesh, meshConfig("acessLogFile: x")).
		overlaid("meshConfig: {acessLogFile: x}"),
)

var _ = cases("mesh-value-invalid",
	fires("enum", blocker, theOverlay).overlaid("meshConfig: {outbound_traffic_policy: {mode: registry_only}}").
		saying("REGISTRY_ONLY"),
	fires("duration", blocker, oldMesh, meshConfig("connectTimeout: 10")).saying("a duration"),
	fires("port", blocker, oldMesh, meshConfig("proxyListenPort: 70000")).saying("a port"),
	fires("list", blocker, oldMesh, meshConfig("trustDomainAliases: a")).saying("a list"),
	fires("quoted boolean", blocker, oldMesh, meshConfig(`enableAutoMtls: "true"`)).saying("without quotes"),
	fires("provider port", note, oldMesh, meshConfig("extensionProviders: [{name: a, zipkin: {port: 70000}}]")),
	fires("new provider port", warning, theOverlay).
		overlaid("meshConfig: {extensionProviders: [{name: a, zipkin: {port: 70000}}]}"),
	fires("annotation", blocker, "Deployment shop/web", proxyConfig("proxyMetadata: {A: true}")).
		saying("proxyMetadata.A"),
	fires("broken annotation", blocker, "Deployment shop/web", proxyConfig("{")).saying("valid YAML"),
	fires("mended by the overlay", warning, oldMesh, meshConfig("connectTimeout: 10")).overlaid("spec: {}"),
	misses("still valid", meshConfig(stillValid)),

	// The limits are those of ValidateMeshConfig and ValidateMeshNetworks in Istio's pkg/config/validation.
	fires("under 1ms", blocker, theOverlay).overlaid("meshConfig: {connectTimeout: 0.0005s}").saying("1ms to 1h"),
	fires("zero", blocker, oldMesh, meshConfig("connect_timeout: 0s")),
	fires("part of a millisecond", blocker, oldMesh, meshConfig("connectTimeout: 1500us")),
	fires("over an hour", blocker, oldMesh, meshConfig("connectTimeout: 61m")),
	fires("over the older limit", blocker, theOverlay).overlaid("meshConfig: {connectTimeout: 31s}").
		across("1.20.6", "1.21.1").saying("1ms to 30s"),
	fires("refused only today", warning, oldMesh, meshConfig("connectTimeout: 31s")).across("1.20.5", "1.21.2"),
	misses("the limit was raised", meshConfig("connectTimeout: 31s")).across("1.20.6", "1.21.2"),
	fires("detection", blocker, oldMesh, meshConfig("protocolDetectionTimeout: 10us")),
	fires("drain", blocker, oldMesh, meshConfig("defaultConfig: {drainDuration: 1500ms}")).saying("whole seconds"),
	fires("drain, on a pod", blocker, "Deployment shop/web", proxyConfig("drainDuration: 0s")),
	fires("trust domain", blocker, oldMesh, meshConfig("trustDomain: my_corp")),
	fires("alias", blocker, oldMesh, meshConfig("trustDomainAliases: [a.test, 'spiffe://b.test']")),
	fires("service host", blocker, oldMesh, meshConfig("serviceSettings: [{hosts: ['a.*.test']}]")),
	fires("curves", blocker, oldMesh, meshConfig("meshMTLS: {ecdhCurves: [P-256]}")),
	fires("address without a port", blocker, oldMesh, meshConfig("defaultConfig: {discoveryAddress: istiod}")),
	fires("URL as address", blocker, "Deployment shop/web",
		proxyConfig("tracing: {zipkin: {address: 'http://zipkin:9411'}}")),
	fires("registry", blocker, oldMesh, networks("a: {endpoints: [{fromRegistry: a.b}]}")),
	fires("gateway without a port", blocker, oldMesh, networks("a: {gateways: [{address: 192.0.2.1}]}")),
	fires("gateway address", blocker, oldMesh, networks("a: {gateways: [{address: '192.0.2.1:1', port: 1}]}")),
	misses("at the limits", meshConfig(`{connectTimeout: 1h, protocolDetectionTimeout: 0s, trustDomain: Corp.test.,
  serviceSettings: [{hosts: ["*", "*.a.test", "*-b.test"]}], tlsDefaults: {ecdhCurves: [P-256]},
  defaultConfig: {drainDuration: 1s, discoveryAddress: "[2001:db8::1]:15012", statsdUdpAddress: "",
    tracing: {datadog: {address: "$(HOST_IP):8126"}}}}`), proxyConfig("drainDuration: 2m"),
		networks("a: {endpoints: [{fromRegistry: Kubernetes}], gateways: [{address: gw.test, port: 15443}]}")),
	misses("still to be filled in").overlaid("meshConfig: {trustDomain: '${DOMAIN}'}"),
)

func TestInvalidInstalledConfigCanBeInstalledOver(t *testing.T) {
	found := findingsOf(Run(scenario{
		overlay: "spec: {}", given: installedWith("istio", "mesh", "connectTimeout: 10"),
	}.input(t)), "mesh-value-invalid")
	if len(found) != 1 || found[0].Blocks != "move" {
		t.Errorf("got %+v", found)
	}
}

func localityRule(setting string) func(builder) {
	return manifests(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {namespace: shop,
  name: web},
  spec: {host: web, subsets: [{name: a, trafficPolicy: {loadBalancer: {localityLbSetting: ` + setting + `}}}]}}`)
}

var _ = cases("locality-weights",
	fires("short", blocker, oldMesh, meshConfig("locality_lb_setting: {distribute: [{from: a, to: {a: 70, b: 20}}]}")).
		saying("add up to 90"),
	fires("with failover", note, "DestinationRule shop/web",
		localityRule("{distribute: [{from: a, to: {a: 100}}], failover: [{from: a, to: b}]}")),
	fires("to itself", note, "DestinationRule shop/web", localityRule("{failover: [{from: a, to: a}]}")),
	misses("sound", meshConfig("localityLbSetting: {distribute: [{from: a, to: {a: 80, b: 20}}]}"),
		localityRule("{failover: [{from: a, to: b}]}")),
)

func networks(text string) func(builder) {
	return configKey("istio-"+oldRev, "meshNetworks", "networks: {"+text+"}")
}

func twoNetworks(first, second string) func(builder) {
	return configKey("istio-"+oldRev, "meshNetworks",
		"networks: {a: {endpoints: [{fromCidr: "+first+"}]}, b: {endpoints: [{from_cidr: "+second+"}]}}")
}

var _ = cases("mesh-networks-overlap",
	fires("nested", warning, oldMesh, twoNetworks("10.1.0.0/16", "10.0.0.0/8")),
	fires("malformed", blocker, oldMesh, twoNetworks("10.1.0.0/16", "10.2.0.0/33")),
	misses("adjacent", twoNetworks("10.1.0.0/16", "10.2.0.0/16")),
	fires("a bare address", warning, oldMesh, twoNetworks("10.1.0.0/16", "10.2.0.1")).saying("skips"),
	fires("one registry twice", warning, oldMesh,
		networks("a: {endpoints: [{fromRegistry: one}]}, b: {endpoints: [{from_registry: one}]}")).
		saying(`"a" and "b"`),
	fires("one registry twice, in the overlay", warning, theOverlay).overlaid("global: {meshNetworks: "+
		"{a: {endpoints: [{fromRegistry: one}]}, b: {endpoints: [{fromRegistry: one}]}}}"),
	misses("a registry each",
		networks("a: {endpoints: [{fromRegistry: one}, {fromRegistry: one}]}, b: {endpoints: [{fromRegistry: two}]}")),
)
