package envoy

import (
	"path"
	"strings"
)

// agentWasmCache is where Istio's agent keeps the modules that it fetched, each named by its checksum.
const agentWasmCache = "/var/lib/istio/data/"

// normalConfigPath hides the API version by which istiod names the source of a route or cluster.
func normalConfigPath(metadata object) {
	istio, _ := at(metadata, "filter_metadata", "istio").(object)
	for _, version := range []string{"v1alpha3", "v1beta1"} {
		if rest, found := strings.CutPrefix(text(istio, "config"), "/apis/networking.istio.io/"+version+"/"); found {
			istio["config"] = "/apis/networking.istio.io/v1/" + rest
		}
	}
}

// normalWasm makes what istiod sends equal to what the agent passes on to Envoy.
// A module is then known by its checksum, or by its address if istiod was given no checksum.
func normalWasm(vm object) {
	checksum := text(vm, "code", "remote", "sha256")
	if file := text(vm, "code", "local", "filename"); strings.HasPrefix(file, agentWasmCache) {
		if name := strings.TrimSuffix(path.Base(file), ".wasm"); len(name) == 64 {
			checksum = name
		}
	}
	if checksum != "" {
		vm["code"] = object{"remote": object{"sha256": checksum}}
	}
	environment, _ := vm["environment_variables"].(object)
	values, _ := environment["key_values"].(object)
	for _, forAgent := range []string{"IMAGE_PULL_SECRET", "IMAGE_PULL_POLICY", "PLUGIN_RESOURCE_VERSION"} {
		delete(values, "ISTIO_META_WASM_"+forAgent)
	}
	if len(values) == 0 {
		delete(environment, "key_values")
	}
	if len(environment) == 0 {
		delete(vm, "environment_variables")
	}
}
