package v116

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const externalNameFlag = "ENABLE_EXTERNAL_NAME_ALIAS"

var rules121ExternalName = []precheck.Rule{
	{
		ID: "externalname-announced", Minor: 20, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(20),
		Summary: "From Istio 1.21, or sooner with " + externalNameFlag +
			"=true, an ExternalName Service is only an alias, and config written for its name stops working.",
		Fix: "Write DestinationRules and VirtualServices for the external host now, and give that host a " +
			"ServiceEntry.",
		Match: externalNameAnnounced,
	},
	{
		ID: "externalname-alias", Minor: 21, Severity: api.SeverityBlocker, Source: precheck.UpgradeNotes(21),
		OptOut: precheck.OptOut{Flag: externalNameFlag, Compat: 20},
		Summary: "An ExternalName Service becomes an alias of its target: the target's ports and config count, " +
			"and its own do not.",
		Fix: "Check that the target is reachable from the mesh, with a ServiceEntry if outbound traffic " +
			"is restricted.",
		Match: externalNameAlias,
	},
}

func externalNameAnnounced(c *precheck.Check) {
	// An older istiod never read the flag, so having it set is no sign that the mesh copes with aliases.
	byDefault := c.To.Has(release.ExternalNameAlias)
	if _, setToday := c.Running().IstiodFlag(externalNameFlag, true); byDefault && !setToday {
		return // externalname-alias reports it.
	}
	_, enabled := c.Planned().IstiodFlag(externalNameFlag, true)
	for _, hit := range aliasHits(c) {
		if enabled || byDefault {
			c.Report(hit)
		} else {
			c.Report(precheck.Hit{Severity: api.SeverityNote, Objects: hit.Objects})
		}
	}
}

func externalNameAlias(c *precheck.Check) {
	for _, hit := range aliasHits(c) {
		c.Report(hit)
	}
}

// aliasUse is what becomes of an object that names an ExternalName Service.
type aliasUse int

const (
	aliasHarmless aliasUse = iota
	aliasWildcard
	aliasPolicyLost
	aliasMatchLost
	aliasRouteLost
)

var aliasEffects = map[aliasUse]string{
	aliasPolicyLost: "DestinationRules for it are ignored",
	aliasMatchLost:  "VirtualServices with it as a host stop matching",
	aliasRouteLost:  "routes to it fail, as no Service or ServiceEntry has that target and port",
}

// aliases holds, for each ExternalName Service, the objects that name it.
type aliases map[api.Object]map[aliasUse][]api.Object

func (a aliases) add(service api.Object, use aliasUse, user api.Object) {
	if uses := a[service]; uses != nil {
		uses[use] = append(uses[use], user)
	}
}

// aliasHits gives one blocker for each Service that config depends on, naming all that points at it.
func aliasHits(c *precheck.Check) []precheck.Hit {
	found := aliases{}
	for _, service := range snapshot.Services.In(c.Snapshot) {
		if service.Spec.Type == corev1.ServiceTypeExternalName {
			found[snapshot.Services.Ref(service)] = map[aliasUse][]api.Object{}
		}
	}
	if len(found) == 0 {
		return nil
	}
	found.addDestinationRules(c)
	found.addRoutes(c)
	var hits []precheck.Hit
	for _, service := range slices.SortedFunc(maps.Keys(found), api.Object.Compare) {
		uses := found[service]
		hit := precheck.Hit{Severity: api.SeverityNote, Objects: []api.Object{service}}
		var effects []string
		for use := aliasHarmless; use <= aliasRouteLost; use++ {
			hit.Objects = append(hit.Objects, uses[use]...)
			if effect := aliasEffects[use]; effect != "" && len(uses[use]) > 0 {
				effects = append(effects, effect)
			}
		}
		switch {
		case len(effects) > 0:
			target := aliasTarget(c, service)
			hit.Severity = api.SeverityBlocker
			hit.Summary = fmt.Sprintf("ExternalName %s becomes an alias of %s: %s.", service, target,
				strings.Join(effects, "; "))
			hit.Fix = fmt.Sprintf("Write that config for %s instead, and add a ServiceEntry if the mesh does not "+
				"know that host.", target)
		case len(uses[aliasWildcard]) > 0:
			hit.Severity, hit.Candidate = api.SeverityWarning, true
			hit.Summary = "These ExternalName Services become aliases, and the wildcard DestinationRules that cover " +
				"them do not cover their targets."
			hit.Fix = "If that traffic needs the policy, add a DestinationRule and a ServiceEntry for the target."
		}
		hits = append(hits, hit)
	}
	return hits
}

func aliasTarget(c *precheck.Check, alias api.Object) string {
	return precheck.PlainHost(snapshot.Services.Get(c.Snapshot, alias.Namespace, alias.Name).Spec.ExternalName)
}

func (a aliases) addDestinationRules(c *precheck.Check) {
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		ref, host := snapshot.DestinationRules.Ref(rule), precheck.PlainHost(rule.Spec.GetHost())
		suffix, wildcard := strings.CutPrefix(host, "*")
		if !wildcard {
			a.add(c.ServiceNamed(host, rule.Namespace), aliasPolicyLost, ref)
			continue
		}
		domain := "cluster.local"
		if _, named, ok := strings.Cut(suffix, ".svc."); ok {
			domain = named
		}
		for alias := range a {
			if strings.HasSuffix(alias.Name+"."+alias.Namespace+".svc."+domain, suffix) &&
				!strings.HasSuffix(aliasTarget(c, alias), suffix) {
				a.add(alias, aliasWildcard, ref)
			}
		}
	}
}

func (a aliases) addRoutes(c *precheck.Check) {
	entryPorts := map[string][]uint32{}
	for _, entry := range snapshot.ServiceEntries.In(c.Snapshot) {
		for _, host := range entry.Spec.GetHosts() {
			for _, port := range entry.Spec.GetPorts() {
				entryPorts[precheck.PlainHost(host)] = append(entryPorts[precheck.PlainHost(host)], port.GetNumber())
			}
		}
	}
	routeTo := func(alias api.Object, port uint32, route api.Object) {
		if a[alias] == nil {
			return
		}
		target := aliasTarget(c, alias)
		ports := slices.Clone(entryPorts[target])
		// istiod takes the target literally, so only a Service's full name finds it.
		if ref := precheck.ServiceFor(target, ""); strings.Contains(target, ".svc.") && a[ref] == nil {
			if service := snapshot.Services.Get(c.Snapshot, ref.Namespace, ref.Name); service != nil {
				for _, p := range service.Spec.Ports {
					ports = append(ports, uint32(p.Port))
				}
			}
		}
		if slices.Contains(ports, port) || port == 0 && len(ports) > 0 {
			a.add(alias, aliasHarmless, route)
		} else {
			a.add(alias, aliasRouteLost, route)
		}
	}
	for _, vs := range snapshot.VirtualServices.In(c.Snapshot) {
		// A gateway matches hosts as text, whether or not a Service has that name.
		ref, use := snapshot.VirtualServices.Ref(vs), aliasHarmless
		if slices.Contains(precheck.BoundGateways(vs), precheck.SidecarsGateway) {
			use = aliasMatchLost
		}
		for _, host := range vs.Spec.GetHosts() {
			a.add(c.ServiceNamed(host, vs.Namespace), use, ref)
		}
		for _, to := range precheck.RouteDestinations(vs) {
			routeTo(c.ServiceNamed(to.GetHost(), vs.Namespace), to.GetPort().GetNumber(), ref)
		}
	}
	for _, kind := range snapshot.RouteKinds() {
		for _, route := range c.Attached(kind) {
			for _, rule := range route.Spec.Rules {
				for _, to := range rule.BackendRefs {
					namespace := ptr.Deref(to.Namespace, gatewayv1.Namespace(route.Namespace))
					backend := api.Object{
						Kind: string(ptr.Deref(to.Kind, "Service")), Namespace: string(namespace),
						Name: string(to.Name),
					}
					routeTo(backend, uint32(ptr.Deref(to.Port, 0)), kind.Ref(route))
				}
			}
		}
	}
}
