package proxydiff

import (
	"bytes"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// wasmNaming returns what an istiod puts around NAMESPACE.NAME to name a WasmPlugin's filter.
func wasmNaming(istiod release.Version) (prefix, suffix string) {
	switch {
	case istiod.Has(release.WasmAsTrafficExtension):
		return "extensions.istio.io/trafficextension/", "~istio-translated-wasmplugin"
	case istiod.Has(release.WasmNameMisspelt):
		return "extenstions.istio.io/wasmplugin/", ""
	case istiod.Has(release.WasmNamePrefixed):
		return "extensions.istio.io/wasmplugin/", ""
	default:
		return "", ""
	}
}

// withWasmRenamed gives the WasmPlugins that both sides have the names that they have after.
func withWasmRenamed(before, after *envoy.Config, from, to release.Version) *envoy.Config {
	oldPrefix, oldSuffix := wasmNaming(from)
	newPrefix, newSuffix := wasmNaming(to)
	renamed, successors := before, after.Of(envoy.Extension)
	for _, extension := range before.Of(envoy.Extension) {
		name := newPrefix + strings.TrimSuffix(strings.TrimPrefix(extension.Name, oldPrefix), oldSuffix) + newSuffix
		i := slices.IndexFunc(successors, func(r *envoy.Resource) bool { return r.Name == name })
		if i < 0 || name == extension.Name {
			continue
		}
		content := extension.Content()
		content["name"] = name
		// istiod derives this label from the name.
		if plugin := child(content, "typed_config", "config"); plugin != nil {
			plugin["name"] = child(successors[i].Content(), "typed_config", "config")["name"]
		}
		resources := slices.Clone(renamed.Resources)
		for j, r := range resources {
			if r == extension {
				resources[j] = withJSON(r, name, encode(content))
			} else if r.Type == envoy.Listener && bytes.Contains(r.JSON, encode(extension.Name)) {
				resources[j] = withJSON(r, r.Name, bytes.ReplaceAll(r.JSON, encode(extension.Name), encode(name)))
			}
		}
		renamed = envoy.NewConfig(resources)
	}
	return renamed
}
