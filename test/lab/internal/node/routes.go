package node

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	networking "istio.io/api/networking/v1alpha3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

type object[Spec any] struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              *Spec `json:"spec"`
}

type (
	gateway        = object[networking.Gateway]
	virtualService = object[networking.VirtualService]
)

// routeTable is a cluster's Gateways and VirtualServices, oldest first.
type routeTable struct {
	gateways        []gateway
	virtualServices []virtualService
}

// destination is a port of a Service.
type destination struct {
	host string
	port int
}

// routeReader lets all open connections share one reading.
type routeReader struct {
	client dynamic.Interface

	mu     sync.Mutex
	last   routeTable
	readAt time.Time
}

func (r *routeReader) read(ctx context.Context, maxAge time.Duration) (table routeTable, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.readAt) < maxAge {
		return r.last, nil
	}
	if table.gateways, err = list[networking.Gateway](ctx, r.client, "gateways"); err != nil {
		return table, err
	}
	if table.virtualServices, err = list[networking.VirtualService](ctx, r.client, "virtualservices"); err != nil {
		return table, err
	}
	r.last, r.readAt = table, time.Now()
	return table, nil
}

func list[Spec any](ctx context.Context, client dynamic.Interface, resource string) ([]object[Spec], error) {
	kind := schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1beta1", Resource: resource}
	found, err := client.Resource(kind).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	encoded, err := found.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var decoded struct{ Items []object[Spec] }
	if err := json.Unmarshal(encoded, &decoded); err != nil {
		return nil, err
	}
	slices.SortStableFunc(decoded.Items, func(a, b object[Spec]) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return decoded.Items, nil
}

// lookUp chooses as Envoy chooses a filter chain: the exact name, or else the longest wildcard.
// Of two equal matches istiod keeps the older.
func (t routeTable) lookUp(p passage) (target destination, found bool) {
	best := 0
	for _, service := range t.virtualServices {
		for _, route := range service.Spec.GetTls() {
			for _, match := range route.GetMatch() {
				if rank := t.rank(p, service, match); rank > best && len(route.GetRoute()) > 0 {
					best, target = rank, destinationOf(service, route.GetRoute()[0].GetDestination())
				}
			}
		}
	}
	return target, best > 0
}

// rank is how closely a match fits the connection, and zero if it does not.
func (t routeTable) rank(p passage, service virtualService, match *networking.TLSMatchAttributes) int {
	names := match.GetGateways()
	if len(names) == 0 {
		names = service.Spec.GetGateways()
	}
	bound := slices.ContainsFunc(t.gateways, func(g gateway) bool {
		named := slices.Contains(names, g.Namespace+"/"+g.Name) ||
			(g.Namespace == service.Namespace && slices.Contains(names, g.Name))
		return named && admits(g, p, service.Namespace)
	})
	if !bound || (match.GetPort() != 0 && int(match.GetPort()) != p.port) {
		return 0
	}
	best := 0
	for _, pattern := range match.GetSniHosts() {
		best = max(best, closeness(pattern, p.sni))
	}
	return best
}

// admits reports whether a Gateway passes the connection through to the routes of a namespace.
func admits(g gateway, p passage, namespace string) bool {
	if !labels.SelectorFromSet(g.Spec.GetSelector()).Matches(labels.Set(p.pod.Labels)) {
		return false
	}
	for _, server := range g.Spec.GetServers() {
		passes := server.GetTls() != nil && server.GetTls().GetMode() == networking.ServerTLSSettings_PASSTHROUGH
		if !passes || int(server.GetPort().GetNumber()) != p.port {
			continue
		}
		for _, host := range server.GetHosts() {
			scope, pattern, scoped := strings.Cut(host, "/")
			if !scoped {
				scope, pattern = "*", host
			}
			visible := scope == "*" || scope == namespace || (scope == "." && g.Namespace == namespace)
			if visible && closeness(pattern, p.sni) > 0 {
				return true
			}
		}
	}
	return false
}

func closeness(pattern, name string) int {
	if pattern == name {
		return len(name) + 2 // More than any wildcard that matches.
	}
	if suffix, wild := strings.CutPrefix(pattern, "*"); wild && strings.HasSuffix(name, suffix) {
		return len(pattern)
	}
	return 0
}

func destinationOf(service virtualService, to *networking.Destination) destination {
	host := to.GetHost()
	if !strings.Contains(host, ".") {
		host += "." + service.Namespace
	}
	return destination{host: host, port: int(to.GetPort().GetNumber())}
}
