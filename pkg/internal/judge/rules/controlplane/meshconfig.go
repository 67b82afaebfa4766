package controlplane

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	networking "istio.io/api/networking/v1alpha3"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var meshConfigRules = []precheck.Rule{
	{
		ID: "mesh-field-unknown", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: meshConfigReference,
		Summary: "The mesh, proxy or network config has a key that Istio does not know, and skips without a word.",
		Fix:     "Remove the key. Correcting it instead puts the setting into effect.",
		Match:   meshFieldUnknown,
	},
	{
		ID: "mesh-value-invalid", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall, Source: meshConfigReference,
		Summary: "The mesh, proxy or network config has a value that Istio cannot use, and one such value voids the " +
			"whole document.",
		Fix:   "Correct the value.",
		Match: meshValueInvalid,
	},
	{
		ID: "locality-weights", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: "https://istio.io/latest/docs/reference/config/networking/destination-rule/" +
			"#LocalityLoadBalancerSetting",
		Summary: "A locality setting has weights that do not add up to 100, or clashes with failover.",
		Fix: "Use either distribute, with weights from 1 to 100 that add up to 100, or failover between " +
			"different regions.",
		Match: localityWeights,
	},
	{
		ID: "mesh-networks-overlap", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source: meshConfigReference + "#MeshNetworks",
		Summary: "Two networks claim one address range or registry, or a range is malformed, so endpoints can land " +
			"in the wrong network.",
		Fix:   "Give each network registries and ranges of its own, the ranges written like 10.1.0.0/16.",
		Match: meshNetworksOverlap,
	},
}

// configSource is one document in the mesh's schemas, with what a fault in it amounts to.
type configSource struct {
	*reading
	// what is mesh, network or proxy.
	what string
	// fatal is the hit for a fault that makes Istio refuse the document.
	fatal precheck.Hit
	// today is set for what the mesh runs with already.
	today bool
}

func (s configSource) hit(summary string) precheck.Hit {
	return precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{s.ref}, Summary: summary}
}

// reportFaults lowers to a note each warning that holds for today's config too, as the upgrade does not bring it.
func reportFaults(c *precheck.Check, sources []configSource, faults func(configSource) []precheck.Hit) {
	var hits []precheck.Hit
	standing := map[string]bool{}
	for _, source := range sources {
		for _, hit := range faults(source) {
			hits, standing[hit.Summary] = append(hits, hit), standing[hit.Summary] || source.today
		}
	}
	for _, hit := range hits {
		if hit.Severity == api.SeverityWarning && standing[hit.Summary] {
			hit.Severity = api.SeverityNote
		}
		c.Report(hit)
	}
}

func (s configSource) refused(summary string) precheck.Hit {
	hit := s.fatal
	hit.Objects, hit.Summary = []api.Object{s.ref}, summary+" "+hit.Summary
	return hit
}

// controlPlaneConfigs returns the mesh and network config of the overlay and of both revisions.
func controlPlaneConfigs(c *precheck.Check) []configSource {
	var sources []configSource
	running := c.Running().MeshConfig().Ref
	add := func(s precheck.Settings, v release.Version, fatal precheck.Hit) {
		config := s.MeshConfig()
		sources = append(sources, configSource{readMesh(config, v), "mesh", fatal, config.Ref == running},
			configSource{readNetworks(s.MeshNetworks()), "network", fatal, config.Ref == running})
	}
	const effect = "The new istiod refuses the whole document and falls back to its defaults."
	// A fault in what is installed must not stop the install that would mend it.
	if installed := c.Revision(c.ToRevision); installed != nil {
		add(c.SettingsOf(installed), c.To, precheck.Hit{Blocks: api.BlocksMove, Summary: effect})
	}
	if len(sources) == 0 || sources[0].ref != c.Planned().MeshConfig().Ref {
		add(c.Planned(), c.To, precheck.Hit{Summary: effect})
	}
	// One document for both revisions is read twice only where the old one refuses what the new one takes.
	same := slices.IndexFunc(sources, func(s configSource) bool { return s.ref == running })
	if same < 0 || len(sources[same].invalid) == 0 &&
		len(readMesh(c.Running().MeshConfig(), c.FromVersion).invalid) > 0 {
		add(c.Running(), c.FromVersion, precheck.Hit{
			Severity: api.SeverityWarning,
			Summary: "The running istiod refuses the whole document, so settings that are not in effect today may " +
				"arrive with the upgrade.",
		})
	}
	return sources
}

const proxyConfigAnnotation = "proxy.istio.io/config"

func allConfigs(c *precheck.Check) []configSource {
	sources := controlPlaneConfigs(c)
	fatal := precheck.Hit{Blocks: api.BlocksMove, Summary: "New pods of these workloads cannot start with it."}
	for _, w := range c.Meshed() {
		if text := w.Template.Annotations[proxyConfigAnnotation]; text != "" {
			var root any
			err := yaml.Unmarshal([]byte(text), &root)
			annotation := readAs(proxySchema, precheck.Document{Ref: w.Ref, Root: root})
			annotation.expect(err == nil, "the annotation "+proxyConfigAnnotation, "valid YAML")
			annotation.within(proxyLimits, annotation.known, "")
			sources = append(sources, configSource{annotation, "proxy", fatal, true})
		}
	}
	return sources
}

func meshFieldUnknown(c *precheck.Check) {
	facts, known := c.Catalog.FactsOf(c.To)
	strict := known && facts.IstioctlRejectsUnknownMeshKeys() && c.InstalledByIstioctl()
	reportFaults(c, allConfigs(c), func(source configSource) (hits []precheck.Hit) {
		for _, unknown := range source.unknown {
			path := joinPath(unknown.parent, unknown.key)
			if hasHistory(c, source.what, path) {
				continue
			}
			hit := source.hit(fmt.Sprintf("The %s config sets %q, which Istio does not know and skips.", source.what,
				path))
			// A release newer than this build may have added the key.
			hit.Candidate = !known
			if unknown.suggestion != "" {
				hit.Fix = fmt.Sprintf("Did you mean %s? Correcting it puts the setting into effect.",
					joinPath(unknown.parent, unknown.suggestion))
			}
			if strict && source.what == "mesh" && source.ref == c.Planned().MeshConfig().Ref {
				hit.Severity = api.SeverityBlocker
				hit.Summary += " istioctl refuses to install with it."
			}
			hits = append(hits, hit)
		}
		return hits
	})
}

// hasHistory reports whether a key once existed, which makes it a matter for mesh-field-dead.
func hasHistory(c *precheck.Check, what, path string) bool {
	if what == "proxy" {
		path = "defaultConfig." + path
	}
	return slices.ContainsFunc(c.Catalog.MeshFields, func(field release.MeshField) bool {
		return precheck.SnakeCase(field.Path) == precheck.SnakeCase(path)
	})
}

func meshValueInvalid(c *precheck.Check) {
	reportFaults(c, allConfigs(c), func(source configSource) (hits []precheck.Hit) {
		for _, invalid := range source.invalid {
			summary := fmt.Sprintf("In the %s config, %s must be %s.", source.what, invalid.path, invalid.want)
			// istiod only logs a provider that parses but fails validation.
			if invalid.want == wantPort && strings.HasPrefix(invalid.path, "extensionProviders.") {
				hits = append(hits, source.hit(summary+" The provider cannot work."))
			} else {
				c.Report(source.refused(summary))
			}
		}
		return hits
	})
}

func localityWeights(c *precheck.Check) {
	for _, source := range controlPlaneConfigs(c) {
		var setting networking.LocalityLoadBalancerSetting
		// What does not parse is mesh-value-invalid's finding.
		if protojson.Unmarshal([]byte(compactJSON(source.known["localityLbSetting"])), &setting) != nil {
			continue
		}
		if fault := localityFault(&setting); fault != "" {
			c.Report(source.refused("In the mesh's localityLbSetting, " + fault + "."))
		}
	}
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		for _, policy := range precheck.TrafficPolicies(rule) {
			balancers := []*networking.LoadBalancerSettings{policy.GetLoadBalancer()}
			for _, port := range policy.GetPortLevelSettings() {
				balancers = append(balancers, port.GetLoadBalancer())
			}
			for _, balancer := range balancers {
				if fault := localityFault(balancer.GetLocalityLbSetting()); fault != "" {
					c.Report(precheck.Hit{
						Severity: api.SeverityNote, Objects: []api.Object{snapshot.DestinationRules.Ref(rule)},
						Summary: "In localityLbSetting, " + fault + ". Traffic is not spread as written, " +
							"and Istio's validator rejects the rule when it is next applied.",
					})
				}
			}
		}
	}
}

func localityFault(setting *networking.LocalityLoadBalancerSetting) string {
	if len(setting.GetDistribute()) > 0 && len(setting.GetFailover()) > 0 {
		return "distribute and failover are both set"
	}
	for _, distribution := range setting.GetDistribute() {
		var total uint64
		for _, weight := range distribution.GetTo() {
			if total += uint64(weight); weight == 0 {
				return fmt.Sprintf("a weight for traffic from %q is 0", distribution.GetFrom())
			}
		}
		if total != 100 {
			return fmt.Sprintf("the weights for traffic from %q add up to %d, not 100", distribution.GetFrom(), total)
		}
	}
	for _, failover := range setting.GetFailover() {
		if failover.GetFrom() == failover.GetTo() || strings.ContainsAny(failover.GetFrom()+failover.GetTo(), "/*") {
			return fmt.Sprintf("the failover from %q to %q does not name two regions", failover.GetFrom(),
				failover.GetTo())
		}
	}
	return ""
}

func meshNetworksOverlap(c *precheck.Check) {
	type addressRange struct {
		netip.Prefix
		network string
	}
	for _, source := range controlPlaneConfigs(c) {
		networks, _ := source.known["networks"].(map[string]any)
		var ranges []addressRange
		claimedBy := map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(networks)) {
			for _, found := range precheck.Find(networks[name], []string{"endpoints", "fromRegistry"}) {
				registry := fmt.Sprint(found)
				if claimedBy[registry] = cmp.Or(claimedBy[registry], name); claimedBy[registry] != name {
					c.Report(source.hit(fmt.Sprintf("Networks %q and %q both claim registry %q. Each istiod keeps "+
						"one of them by chance, so the new one may put those endpoints in the other.",
						claimedBy[registry], name, registry)))
				}
			}
			for _, cidr := range precheck.Find(networks[name], []string{"endpoints", "fromCidr"}) {
				if prefix, err := netip.ParsePrefix(fmt.Sprint(cidr)); err == nil {
					ranges = append(ranges, addressRange{prefix.Masked(), name})
				} else if _, err := netip.ParseAddr(fmt.Sprint(cidr)); err == nil {
					c.Report(source.hit(fmt.Sprintf("Network %q has fromCidr %q, which istiod skips for want of a "+
						"prefix length.", name, fmt.Sprint(cidr))))
				} else {
					c.Report(source.refused(fmt.Sprintf("Network %q has fromCidr %q, which is no address range.", name,
						fmt.Sprint(cidr))))
				}
			}
		}
		slices.SortStableFunc(ranges, func(a, b addressRange) int {
			return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits())
		})
		// Ranges nest or are apart, so in this order each one need only be held against the widest before it.
		var widest addressRange
		for _, r := range ranges {
			if !widest.Overlaps(r.Prefix) {
				widest = r
			} else if widest.network != r.network {
				c.Report(source.hit(fmt.Sprintf("Range %s of network %q overlaps %s of network %q, "+
					"so endpoints there can be reached through the wrong gateway.",
					r.Prefix, r.network, widest.Prefix, widest.network)))
			}
		}
	}
}
