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
  default_config: {concurrency: 2, proxyMetadata: {A: "true"}, tracing: {sampling: 0.5, datadog: {address: x}}}}`

var _ = cases("mesh-field-unknown",
	fires("misspelt", warning, oldMesh, meshConfig("acessLogFile: x")).saying("Did you mean accessLogFile?"),
	fires("nested, in snake case", warning, oldMesh, meshConfig("default_config: {drain_duraton: 5s}")).
		saying("defaultConfig.drainDuration"),
	fires("one level too high", warning, oldMesh, meshConfig("holdApplicationUntilProxyStarts: true")).
		saying("defaultConfig.holdApplication"),
	fires("annotation", warning, "Deployment shop/web", proxyConfig("concurency: 2")),
	fires("network", warning, theOverlay).overlaid("global: {meshNetworks: {a: {endpoints: [{fromCIDR: "+
		"10.0.0.0/8}]}}}").saying("fromCidr"),
	fires("strict istioctl", blocker, theOverlay).overlaid("spec: {meshConfig: {nonsense: 1}}").
		across("1.21.0", "1.22.0"),
	misses("still valid", meshConfig(stillValid)),
	misses("removed", meshConfig("{mixer_check_server: x, defaultConfig: {parentShutdownDuration: 1s}}"),
		proxyConfig("parent_shutdown_duration: 1s")),
)

var _ = cases("mesh-value-invalid",
	fires("enum", blocker, theOverlay).overlaid("meshConfig: {outbound_traffic_policy: {mode: registry_only}}").
		saying("REGISTRY_ONLY"),
	fires("duration", blocker, oldMesh, meshConfig("connectTimeout: 10")).saying("a duration"),
	fires("port", blocker, oldMesh, meshConfig("proxyListenPort: 70000")).saying("a port"),
	fires("list", blocker, oldMesh, meshConfig("trustDomainAliases: a")).saying("a list"),
	fires("quoted boolean", blocker, oldMesh, meshConfig(`enableAutoMtls: "true"`)).saying("without quotes"),
	fires("provider port", warning, oldMesh, meshConfig("extensionProviders: [{name: a, zipkin: {port: 70000}}]")),
	fires("annotation", blocker, "Deployment shop/web", proxyConfig("proxyMetadata: {A: true}")).
		saying("proxyMetadata.A"),
	fires("broken annotation", blocker, "Deployment shop/web", proxyConfig("{")).saying("valid YAML"),
	fires("mended by the overlay", warning, oldMesh, meshConfig("connectTimeout: 10")).overlaid("spec: {}"),
	misses("still valid", meshConfig(stillValid)),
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
	fires("with failover", warning, "DestinationRule shop/web",
		localityRule("{distribute: [{from: a, to: {a: 100}}], failover: [{from: a, to: b}]}")),
	fires("to itself", warning, "DestinationRule shop/web", localityRule("{failover: [{from: a, to: a}]}")),
	misses("sound", meshConfig("localityLbSetting: {distribute: [{from: a, to: {a: 80, b: 20}}]}"),
		localityRule("{failover: [{from: a, to: b}]}")),
)

func twoNetworks(first, second string) func(builder) {
	return configKey("istio-"+oldRev, "meshNetworks",
		"networks: {a: {endpoints: [{fromCidr: "+first+"}]}, b: {endpoints: [{from_cidr: "+second+"}]}}")
}

var _ = cases("mesh-networks-overlap",
	fires("nested", warning, oldMesh, twoNetworks("10.1.0.0/16", "10.0.0.0/8")),
	fires("malformed", blocker, oldMesh, twoNetworks("10.1.0.0/16", "10.2.0.0/33")),
	misses("adjacent", twoNetworks("10.1.0.0/16", "10.2.0.0/16")),
)
