// Package envoy holds a proxy's Envoy config in one normal form, whether it came from xDS or from a dump.
// It does no I/O.
package envoy

// Type is a kind of xDS resource.
type Type string

// The types that are compared.
const (
	Listener  Type = "listener"
	Route     Type = "route"
	Cluster   Type = "cluster"
	Extension Type = "extension"
	Endpoints Type = "endpoints"
)

// Resource is one xDS resource. It is never changed, so many configs can share it.
type Resource struct {
	Type Type
	Name string
	// JSON has sorted snake_case keys and "@type" in each Any. Noise is dropped, lists without
	// a meaningful order are sorted, and key material is replaced by a digest.
	JSON []byte
	// Hash is that of JSON.
	Hash [32]byte
	// Refers names the routes, extensions and endpoints that this resource makes its proxy ask for.
	Refers map[Type][]string
}

// Config is what one proxy has, or would be sent.
type Config struct {
	// Resources are sorted by type and name.
	Resources []*Resource
	// Rejected holds the errors of the resources that a live proxy refused, by name.
	Rejected map[string]string
	Identity Identity
}

// Identity is what a dump tells of its proxy. Any part may be empty.
type Identity struct {
	Pod, Namespace, Version, Revision string
	// Role is sidecar, router or waypoint.
	Role string
	IPs  []string
}
