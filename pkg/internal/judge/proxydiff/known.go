package proxydiff

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

const (
	authnFilter        = "istio_authn"
	inboundPassthrough = "InboundPassthroughCluster"
)

// knownChanges are the parts that Istio itself added or took away. Each is taken out of the side whose version has it,
// so that whatever else differs there is still found.
var knownChanges = []struct {
	capability release.Capability
	what       string
	// remove returns the config without the part, or the very same one if it had none.
	remove func(*envoy.Config) *envoy.Config
}{
	{release.NetworkAuthnFilter, "network filter " + authnFilter, withoutNetworkAuthn},
	{release.HTTPAuthnFilter, "HTTP filter " + authnFilter, withoutHTTPAuthn},
	{release.PassthroughClusterPerFamily, "the split of " + inboundPassthrough + " by IP family", withOnePassthrough},
}

// setAsideKnown returns both configs without Istio's own changes between their versions, and a delta for each of those.
func setAsideKnown(before, after *envoy.Config, from, to release.Version) (_, _ *envoy.Config, deltas []delta) {
	s := site{clue: clue{area: envoy.Listener}, resource: string(envoy.Listener), where: "the proxy", out: &deltas}
	if !from.Known() || !to.Known() {
		return before, after, nil
	}
	if renamed := withWasmRenamed(before, after, from, to); renamed != before {
		before = renamed
		s.report(topicKnown, api.RiskLow, "has new names for the filters of WasmPlugins", nil, nil)
	}
	for _, known := range knownChanges {
		if from.Has(known.capability) == to.Has(known.capability) {
			continue
		}
		config, verb, was, is := &before, "loses ", any(known.what), any(nil)
		if to.Has(known.capability) {
			config, verb, was, is = &after, "gains ", is, was
		}
		if rest := known.remove(*config); rest != *config {
			*config = rest
			s.report(topicKnown, api.RiskLow, verb+known.what, was, is)
		}
	}
	return before, after, deltas
}

// rewrite lets change edit each resource that holds a word, and say whether it did.
func rewrite(config *envoy.Config, word string, change func(content node) bool) *envoy.Config {
	resources := slices.Clone(config.Resources)
	for i, r := range resources {
		if !bytes.Contains(r.JSON, []byte(word)) {
			continue
		}
		if content := r.Content(); change(content) {
			resources[i] = withJSON(r, r.Name, encode(content))
		}
	}
	if slices.Equal(resources, config.Resources) {
		return config
	}
	return envoy.NewConfig(resources)
}

func withJSON(r *envoy.Resource, name string, data []byte) *envoy.Resource {
	return &envoy.Resource{Type: r.Type, Name: name, JSON: data, Hash: sha256.Sum256(data)}
}

// allChains is chainsOf without the mark that it leaves on the default chain.
func allChains(listener node) []node {
	return append(nodes(listener["filter_chains"]), child(listener, "default_filter_chain"))
}

// drop takes the items that match out of a list, and reports whether there were any.
func drop(parent node, list string, matches func(node) bool) bool {
	items := nodes(parent[list])
	if !slices.ContainsFunc(items, matches) {
		return false
	}
	parent[list] = slices.DeleteFunc(items, matches)
	return true
}

func isAuthn(filter node) bool { return nameOf(filter) == authnFilter }

func withoutNetworkAuthn(config *envoy.Config) *envoy.Config {
	return rewrite(config, authnFilter, func(listener node) (changed bool) {
		for _, chain := range allChains(listener) {
			changed = drop(chain, "filters", isAuthn) || changed
		}
		return changed
	})
}

func withoutHTTPAuthn(config *envoy.Config) *envoy.Config {
	return rewrite(config, authnFilter, func(listener node) (changed bool) {
		for _, chain := range allChains(listener) {
			for _, filter := range nodes(chain["filters"]) {
				changed = drop(child(filter, "typed_config"), "http_filters", isAuthn) || changed
			}
		}
		return changed
	})
}

// withOnePassthrough keeps the cluster and chains of one IP family, and lets those take every address.
func withOnePassthrough(config *envoy.Config) *envoy.Config {
	clusters := config.Of(envoy.Cluster)
	i := slices.IndexFunc(clusters, func(r *envoy.Resource) bool {
		return strings.HasPrefix(r.Name, inboundPassthrough+"Ipv")
	})
	if i < 0 {
		return config
	}
	kept, second := clusters[i].Name, inboundPassthrough+"Ipv6"
	leadsTo := func(chain node, cluster string) bool { return bytes.Contains(encode(chain), []byte(cluster)) }
	config = rewrite(config, kept, func(listener node) bool {
		for _, chain := range nodes(listener["filter_chains"]) {
			if leadsTo(chain, kept) {
				delete(child(chain, "filter_chain_match"), "prefix_ranges")
			}
		}
		drop(listener, "filter_chains", func(chain node) bool { return kept != second && leadsTo(chain, second) })
		return true
	})
	var resources []*envoy.Resource
	for _, r := range config.Resources {
		if bytes.Contains(r.JSON, []byte(kept)) {
			r = withJSON(r, strings.Replace(r.Name, kept, inboundPassthrough, 1),
				bytes.ReplaceAll(r.JSON, []byte(kept), []byte(inboundPassthrough)))
		}
		if r.Name != second {
			resources = append(resources, r)
		}
	}
	return envoy.NewConfig(resources)
}
