package rules

import "github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"

func anchoredFilters(version, priority string) func(builder) {
	return func(b builder) {
		istio(snapshot.EnvoyFilters.Resource, "shop/base",
			`{configPatches: [{applyTo: HTTP_FILTER, match: {proxy: {proxyVersion: '`+version+`'}},
  patch: {operation: INSERT_FIRST, value: {name: shop.base}}}]}`)(b)
		istio(snapshot.EnvoyFilters.Resource, "shop/auth",
			`{priority: `+priority+`, configPatches: [{applyTo: HTTP_FILTER,
  match: {listener: {filterChain: {filter: {subFilter: {name: shop.base}}}}}, patch: {operation: INSERT_BEFORE,
  value: {name: shop.auth}}}]}`)(b)
	}
}

var _ = cases("envoyfilter-anchor-versioned",
	fires("no priority", warning, "EnvoyFilter shop/auth", anchoredFilters(`^1\.31`, "0")),
	misses("ordered", anchoredFilters(`^1\.31`, "10")),
	misses("anchor for every version", anchoredFilters("", "0")),
	misses("anchor that is gone already", anchoredFilters(`^1\.20`, "0")),
)
