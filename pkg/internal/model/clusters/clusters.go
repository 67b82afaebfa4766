// Package clusters works out which of the given clusters form one mesh, and what machines stand beside them.
// It does no I/O.
package clusters

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Links are what ties a cluster to others, beside the objects of its mesh.
type Links struct {
	// Watches names the clusters that its remote Secrets stand for. Unseen says why they could not be listed.
	Watches []string
	Unseen  string
	// Roots are the fingerprints of the roots that its proxies trust, or nil if they were not read.
	Roots []string
}

// Cluster is one that was given, as it was read alone.
type Cluster struct {
	Mesh *mesh.Mesh
	mesh.Identity
	Links

	meshID string
}

// New takes the cluster for what its revisions do.
func New(m *mesh.Mesh, links Links) Cluster {
	c := Cluster{Mesh: m, Links: links}
	for _, revision := range m.Revisions {
		id := revision.Identity()
		c.Name, c.Network = cmp.Or(c.Name, id.Name), cmp.Or(c.Network, id.Network)
	}
	c.Network, c.meshID = cmp.Or(c.Network, c.namespace().Labels[mesh.NetworkLabel]), c.global("meshID")
	return c
}

// Context is the name that it was given by.
func (c Cluster) Context() string { return c.Mesh.Snapshot.Cluster }

// Ref stands for a cluster in a finding or a problem, by Istio's name for it.
func Ref(name string) api.Object { return api.Object{Kind: "Cluster", Name: name} }

func (c Cluster) namespace() *corev1.Namespace {
	return cmp.Or(snapshot.Namespaces.Get(c.Mesh.Snapshot, "", c.Mesh.IstioNamespace), &corev1.Namespace{})
}

func (c Cluster) global(key string) (value string) {
	for _, revision := range c.Mesh.Revisions {
		value = cmp.Or(value, revision.Global(key))
	}
	return value
}

// controlPlanes names the primaries that a remote accepts. Without a name, it accepts any.
func (c Cluster) controlPlanes() []string {
	return strings.FieldsFunc(c.namespace().Annotations["topology.istio.io/controlPlaneClusters"], func(r rune) bool {
		return r == ',' || r == ' ' || r == '*'
	})
}

func (c Cluster) sharesRoot(other Cluster) bool {
	return c.Roots == nil || other.Roots == nil || sets.New(c.Roots...).HasAny(other.Roots...)
}

// named returns the clusters that answer to a name in this one's mesh. Separate meshes often use the same names.
func (c Cluster) named(name string, all []Cluster) []Cluster {
	return slices.DeleteFunc(slices.Clone(all), func(other Cluster) bool {
		return other.Context() == c.Context() || other.Name != name ||
			c.meshID != "" && other.meshID != "" && c.meshID != other.meshID
	})
}

// watched finds the cluster behind one of its remote Secrets. Where two could be it, neither is taken.
func (c Cluster) watched(name string, all []Cluster) (found Cluster, ok bool) {
	fitting := slices.DeleteFunc(c.named(name, all), func(other Cluster) bool { return !c.sharesRoot(other) })
	if len(fitting) != 1 {
		return found, false
	}
	return fitting[0], true
}

func (c Cluster) watches(other Cluster, all []Cluster) bool {
	if !slices.Contains(c.Watches, other.Name) {
		return false
	}
	found, ok := c.watched(other.Name, all)
	return ok && found.Context() == other.Context()
}

// primary finds the one cluster whose istiods a remote's webhooks reach through a Service.
func (c Cluster) primary(all []Cluster) *Cluster {
	if !c.Mesh.IsRemote() || slices.ContainsFunc(c.Mesh.Revisions, func(r *mesh.Revision) bool {
		return r.Installer == mesh.InstallerGoogle || r.Injector.Webhooks[0].ClientConfig.Service == nil
	}) {
		return nil
	}
	accepted := c.controlPlanes()
	serving := slices.DeleteFunc(slices.Clone(all), func(other Cluster) bool {
		return !other.watches(c, all) || other.Mesh.IstioNamespace != c.Mesh.IstioNamespace ||
			!slices.ContainsFunc(other.Mesh.Revisions, (*mesh.Revision).ServesRemotes) ||
			len(accepted) > 0 && !slices.Contains(accepted, other.Name)
	})
	// A remote that accepts any may be served by a cluster that was not given.
	doubtful := len(accepted) == 0 && len(serving) == 1 && len(serving[0].unmatched(all)) > 0
	if len(serving) > 1 || len(accepted) > 1 || doubtful {
		address := c.global("remotePilotAddress")
		serving = slices.DeleteFunc(serving, func(other Cluster) bool { return !other.answersAt(address) })
	}
	if len(serving) != 1 {
		return nil
	}
	return &serving[0]
}

// unmatched names the clusters that it has a Secret for, and that are not among those given.
func (c Cluster) unmatched(all []Cluster) []string {
	return slices.DeleteFunc(slices.Clone(c.Watches), func(name string) bool {
		_, given := c.watched(name, all)
		return given || name == c.Name
	})
}

func (c Cluster) answersAt(address string) bool {
	return address != "" && slices.ContainsFunc(snapshot.Services.In(c.Mesh.Snapshot), func(s *corev1.Service) bool {
		return slices.Contains(s.Spec.ExternalIPs, address) ||
			slices.ContainsFunc(s.Status.LoadBalancer.Ingress, func(i corev1.LoadBalancerIngress) bool {
				return i.IP == address || i.Hostname == address
			})
	})
}

// Place is where one cluster stands among those given. The zero value is a cluster that is a mesh by itself.
type Place struct {
	// Joined is set where its mesh spans clusters, given or not.
	Joined bool
	// Cluster is the one that is placed.
	Cluster
	Remote bool
	// Primary serves a remote. It is nil unless it was given.
	Primary *Cluster
	// Peers are the other given clusters of its mesh, in their order.
	Peers []Cluster
	// NotGiven names the rest of the mesh, and missing those of them that this cluster has a Secret for.
	NotGiven, missing []string
	// Strangers have the name of one that it watches, but no root in common with it.
	Strangers []Cluster
}

// Among places a cluster among the others.
func (c Cluster) Among(others []Cluster) Place {
	all := append([]Cluster{c}, others...)
	p := Place{Cluster: c, Remote: c.Mesh.IsRemote(), Primary: c.primary(all)}
	members := []Cluster{c}
	isMember := func(other Cluster) bool {
		return slices.ContainsFunc(members, func(m Cluster) bool { return m.Context() == other.Context() })
	}
	for i := 0; i < len(members); i++ {
		for _, other := range others {
			if !isMember(other) && (members[i].watches(other, all) || other.watches(members[i], all)) {
				members = append(members, other)
			}
		}
	}
	p.Peers = slices.DeleteFunc(slices.Clone(others), func(other Cluster) bool { return !isMember(other) })

	named := sets.New[string]()
	for _, member := range members {
		if named.Insert(member.Watches...); member.Mesh.IsRemote() {
			named.Insert(member.controlPlanes()...)
		}
	}
	for _, member := range members {
		named.Delete(member.Name)
	}
	for _, name := range c.unmatched(all) {
		p.missing = append(p.missing, name)
		// One that is joined to a namesake of this cluster is another mesh's.
		namesakes := c.named(name, all)
		if len(namesakes) == 1 && !slices.ContainsFunc(c.named(c.Name, all), func(double Cluster) bool {
			return double.watches(namesakes[0], all) || namesakes[0].watches(double, all)
		}) {
			p.Strangers = append(p.Strangers, namesakes...)
		}
	}
	// Whoever may not list Secrets still sees that the cluster was given a name.
	hinted := c.Unseen != "" && p.Name != mesh.DefaultClusterName
	p.NotGiven = sets.List(named)
	p.Joined = len(p.Peers)+len(p.NotGiven) > 0 || hinted || p.Remote && p.Name != ""
	return p
}

// Membership is the place as reports give it, or nil for a mesh in one cluster.
func (p Place) Membership() *api.Membership {
	if !p.Joined {
		return nil
	}
	m := &api.Membership{Name: p.Name, Network: p.Network, Role: api.RolePrimary, NotGiven: p.NotGiven}
	if p.Remote {
		m.Role = api.RoleRemote
	}
	if p.Primary != nil {
		m.Primary = p.Primary.Context()
	}
	for _, peer := range p.Peers {
		m.Peers = append(m.Peers, peer.Context())
	}
	return m
}
