package general

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// hostClaim is a Service or a ServiceEntry that defines a hostname.
type hostClaim struct {
	ref      api.Object
	created  time.Time
	exportTo []string
}

func (h hostClaim) isService() bool { return h.ref.Kind == snapshot.Services.Kind }

// hostConflict is a hostname for which the proxies of a namespace see definitions from several namespaces.
type hostConflict struct {
	host, client string
	claims       []hostClaim
}

func (h hostConflict) objects() []api.Object {
	var refs []api.Object
	for _, claim := range h.claims {
		refs = append(refs, claim.ref)
	}
	return refs
}

// hostConflicts returns one conflict for each different view that meshed namespaces have of a hostname.
func hostConflicts(c *precheck.Check) []hostConflict {
	var clients []string
	for _, w := range c.Meshed() {
		clients = append(clients, w.Ref.Namespace)
	}
	slices.Sort(clients)
	clients = slices.Compact(clients)

	var conflicts []hostConflict
	for host, claims := range hostClaims(c) {
		if !spansNamespaces(claims) {
			continue
		}
		var public []hostClaim
		private, owners := map[string][]hostClaim{}, map[string]bool{}
		for _, claim := range claims {
			owners[claim.ref.Namespace] = true
			if slices.Contains(claim.exportTo, "*") {
				public = append(public, claim)
				continue
			}
			for _, namespace := range claim.exportTo {
				private[namespace] = append(private[namespace], claim)
			}
		}
		bystanderSeen := false
		for _, client := range clients {
			// All namespaces that no claim names have the same view.
			if !owners[client] && len(private[client]) == 0 {
				if bystanderSeen {
					continue
				}
				bystanderSeen = true
			}
			if visible := slices.Concat(public, private[client]); spansNamespaces(visible) {
				conflicts = append(conflicts, hostConflict{host, client, visible})
			}
		}
	}
	slices.SortStableFunc(conflicts, func(a, b hostConflict) int { return cmp.Compare(a.host, b.host) })
	return conflicts
}

// hostClaims returns the definitions of every hostname that a ServiceEntry lists.
func hostClaims(c *precheck.Check) map[string][]hostClaim {
	entries := snapshot.ServiceEntries.In(c.Snapshot)
	if len(entries) == 0 {
		return nil
	}
	var byDefault []string
	for _, namespace := range c.Planned().MeshConfig().Find("defaultServiceExportTo") {
		byDefault = append(byDefault, fmt.Sprint(namespace))
	}
	claims := map[string][]hostClaim{}
	for _, entry := range entries {
		claim := hostClaim{
			snapshot.ServiceEntries.Ref(entry), entry.CreationTimestamp.Time,
			precheck.ExportedTo(entry.Namespace, entry.Spec.GetExportTo(), byDefault),
		}
		for _, host := range entry.Spec.GetHosts() {
			claims[host] = append(claims[host], claim)
		}
	}
	for host := range claims {
		// A ServiceEntry's hosts are taken literally, so only the full name collides with a Service.
		if !strings.Contains(host, ".svc.") {
			continue
		}
		ref := precheck.ServiceFor(host, "")
		if service := snapshot.Services.Get(c.Snapshot, ref.Namespace, ref.Name); service != nil {
			spaced := strings.ReplaceAll(service.Annotations["networking.istio.io/exportTo"], ",", " ")
			exportTo := strings.Fields(spaced)
			claims[host] = append(claims[host], hostClaim{
				ref, service.CreationTimestamp.Time, precheck.ExportedTo(ref.Namespace, exportTo, byDefault),
			})
		}
	}
	return claims
}

func spansNamespaces(claims []hostClaim) bool {
	return slices.ContainsFunc(claims, func(h hostClaim) bool { return h.ref.Namespace != claims[0].ref.Namespace })
}
