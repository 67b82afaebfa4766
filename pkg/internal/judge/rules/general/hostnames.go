package general

import (
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var hostnamesRules = []precheck.Rule{
	{
		ID: "unified-sidecar-scope", Minor: 24, Severity: api.SeverityWarning, Candidate: true,
		Source: precheck.UpgradeNotes(24),
		OptOut: precheck.OptOut{Flag: "PILOT_UNIFIED_SIDECAR_SCOPE", Compat: 23},
		Summary: "Several namespaces define one hostname. A proxy now takes the definition in its own namespace, " +
			"then a Kubernetes Service, so traffic may go elsewhere.",
		Fix:   "Keep one definition, or narrow exportTo until each client sees only one.",
		Match: unifiedSidecarScope,
	},
	{
		ID: "service-namespace-choice", Minor: 30, Severity: api.SeverityWarning, Candidate: true,
		Source: "https://istio.io/latest/news/releases/1.30.x/announcing-1.30/upgrade-notes/",
		OptOut: precheck.OptOut{Flag: "PILOT_SIDECAR_PICK_BEST_SERVICE_NAMESPACE", Compat: 29},
		Summary: "A VirtualService routes to a hostname that several namespaces define. Where a Sidecar does not " +
			"import it, the Service or else the oldest ServiceEntry now wins over the first namespace by name.",
		Fix:   "Keep one definition, narrow exportTo, or list the one you want in the Sidecar's egress hosts.",
		Match: serviceNamespaceChoice,
	},
}

func unifiedSidecarScope(c *precheck.Check) {
	for _, conflict := range hostConflicts(c) {
		c.Found(conflict.objects()...)
	}
	if len(snapshot.Sidecars.In(c.Snapshot)) == 0 {
		return
	}
	routes := map[api.Object][]hostClaim{}
	for _, kind := range []snapshot.Kind[*snapshot.Route]{snapshot.HTTPRoutes, snapshot.GRPCRoutes} {
		for _, route := range kind.In(c.Snapshot) {
			for _, parent := range route.Spec.Parents() {
				if ptr.Deref(parent.Kind, "") == "Service" {
					service := api.Object{
						Namespace: string(ptr.Deref(parent.Namespace, gatewayv1.Namespace(route.Namespace))),
						Name:      string(parent.Name),
					}
					routes[service] = append(routes[service], hostClaim{ref: kind.Ref(route)})
				}
			}
		}
	}
	for _, claims := range routes {
		if spansNamespaces(claims) {
			c.Report(precheck.Hit{Objects: hostConflict{claims: claims}.objects(),
				Summary: "Routes in several namespaces attach to one Service. A proxy under a Sidecar now follows " +
					"the route in its own namespace.",
				Fix: "Check that each namespace's route is the one that its clients should follow, " +
					"and delete the others."})
		}
	}
}

// serviceNamespaceChoice follows istiod, which makes this choice only for a VirtualService's
// destination that the proxy's Sidecar does not import.
func serviceNamespaceChoice(c *precheck.Check) {
	conflicts := slices.DeleteFunc(hostConflicts(c), func(h hostConflict) bool { return !h.winnerChanges() })
	if len(conflicts) == 0 {
		return
	}
	scoped, routed := len(snapshot.Sidecars.In(c.Snapshot)) > 0, routedHosts(c)
	for _, conflict := range conflicts {
		hit := precheck.Hit{Objects: conflict.objects()}
		if !scoped || !routed[precheck.HostIdentity(conflict.host, "")] {
			hit.Severity = api.SeverityNote
			hit.Summary = "Several namespaces define one hostname, and the tie now breaks differently. " +
				"That matters only once a VirtualService routes to it from under a Sidecar that does not import it."
		}
		c.Report(hit)
	}
}

// winnerChanges compares the first namespace by name with that of the Service, or else of the oldest entry.
func (h hostConflict) winnerChanges() bool {
	first, best := h.claims[0].ref.Namespace, h.claims[0]
	for _, claim := range h.claims {
		if claim.ref.Namespace == h.client {
			return false
		}
		first = min(first, claim.ref.Namespace)
		if claim.isService() || !best.isService() && claim.created.Before(best.created) {
			best = claim
		}
	}
	// istiod picks at random among entries of the same age.
	return slices.ContainsFunc(h.claims, func(claim hostClaim) bool {
		return claim.ref.Namespace != first && claim.isService() == best.isService() &&
			claim.created.Equal(best.created)
	})
}

// routedHosts returns the hostIdentity of every destination of a VirtualService.
func routedHosts(c *precheck.Check) map[string]bool {
	routed := map[string]bool{}
	for _, service := range snapshot.VirtualServices.In(c.Snapshot) {
		add := func(host string) { routed[precheck.HostIdentity(host, service.Namespace)] = true }
		for _, route := range service.Spec.GetHttp() {
			add(route.GetMirror().GetHost())
			for _, mirror := range route.GetMirrors() {
				add(mirror.GetDestination().GetHost())
			}
			for _, target := range route.GetRoute() {
				add(target.GetDestination().GetHost())
			}
		}
		for _, route := range service.Spec.GetTcp() {
			for _, target := range route.GetRoute() {
				add(target.GetDestination().GetHost())
			}
		}
		for _, route := range service.Spec.GetTls() {
			for _, target := range route.GetRoute() {
				add(target.GetDestination().GetHost())
			}
		}
	}
	return routed
}
