package kubesim

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// Links tie a cluster to the others of its mesh.
type Links struct {
	Site meshtest.Site
	// Primary runs a remote's istiods. Watches are the clusters that a primary has remote Secrets for.
	Primary *Cluster
	Watches []*Cluster
	// Unsynced holds, by revision, a cluster that its istiod never read, and Lost one whose endpoints it has dropped
	// although it still says synced.
	Unsynced, Lost map[string]*Cluster
	// Unreachable keeps the plugin from the API server, and so does being Omitted from its contexts.
	// The mesh itself goes on.
	Unreachable, Omitted bool
}

// EastWest is the gateway by which other clusters come in.
var EastWest = api.Object{Kind: "Deployment", Namespace: meshtest.IstioNamespace, Name: meshtest.EastWest}

// Join makes one mesh of clusters. Each primary watches all the others, and serves the remotes that have its address.
func Join(members ...*Cluster) {
	for _, c := range members {
		for _, other := range members {
			if c.Site.PrimaryAddress == meshtest.AddressOf(other.Site.Name) {
				c.Primary = other
			} else if other != c && !c.Site.Remote() {
				c.Watches = append(c.Watches, other)
			}
		}
		c.stir()
	}
}

// Host returns the cluster in which this one's istiods run.
func (c *Cluster) Host() *Cluster { return cmp.Or(c.Primary, c) }

// Remotes returns the clusters that this one serves.
func (c *Cluster) Remotes() []*Cluster {
	return slices.DeleteFunc(slices.Clone(c.Watches), func(other *Cluster) bool { return other.Primary != c })
}

// stir wakes the controllers, also those of remotes, whose pods may have waited for this cluster.
func (c *Cluster) stir() {
	c.quiet = false
	for _, remote := range c.Remotes() {
		remote.quiet = false
	}
}

// Offers reports whether a revision is installed, and the gateway leads its name there on both ports.
// A route that names the host wins over a wildcard. Any other istiod lacks the name in its certificate.
func (c *Cluster) Offers(revision string) bool {
	istiod := istiodOf(revision)
	name := istiod.Name + "." + istiod.Namespace + ".svc"
	leads := func(port uint32, sniHost string) string {
		for _, service := range snapshot.VirtualServices.In(c.objects) {
			for _, route := range service.Spec.GetTls() {
				for _, match := range route.GetMatch() {
					if match.GetPort() == port && slices.Contains(match.GetSniHosts(), sniHost) {
						return route.GetRoute()[0].GetDestination().GetHost()
					}
				}
			}
		}
		return ""
	}
	for _, port := range []uint32{15012, 15017} {
		if cmp.Or(leads(port, name), leads(port, "*")) != name+".cluster.local" {
			return false
		}
	}
	return c.Workload(istiod) != nil && snapshot.Services.Get(c.objects, istiod.Namespace, istiod.Name) != nil
}

func (c *Cluster) servesRemotes(revision string) bool {
	return c.Up(revision) && c.Offers(revision) && slices.ContainsFunc(c.Pods(EastWest), mesh.Ready)
}

// Called lists the revisions that the cluster's injection webhooks call.
func (c *Cluster) Called() []string {
	revisions := sets.New[string]()
	for _, configuration := range snapshot.MutatingWebhooks.In(c.objects) {
		for _, webhook := range configuration.Webhooks {
			revisions.Insert(called(webhook.ClientConfig))
		}
	}
	return sets.List(revisions)
}

// RemoteProxies names the pods of other clusters that are connected to a revision.
func (c *Cluster) RemoteProxies(revision string) (proxies []string) {
	for _, remote := range c.Remotes() {
		for _, pod := range staying(snapshot.Pods.In(remote.objects)) {
			if mesh.RevisionOf(pod) == revision && mesh.Ready(pod) && c.servesRemotes(revision) {
				proxies = append(proxies, pod.Name+"."+pod.Namespace)
			}
		}
	}
	return proxies
}

// Synced is a revision's /debug/clusterz.
func (c *Cluster) Synced(revision string) step.Synced {
	host := c.Host()
	if host.Unreachable || host.Omitted || !host.Up(revision) {
		return step.Synced{Unread: "istiod does not answer"}
	}
	status := map[string]string{cmp.Or(host.Site.Name, "Kubernetes"): "synced"}
	for _, peer := range host.Watches {
		if status[peer.Site.Name] = "synced"; host.Unsynced[revision] == peer {
			status[peer.Site.Name] = "timeout"
		}
	}
	return step.Synced{Status: status}
}

// views fails if one of the mesh's primaries cannot be asked.
func (c *Cluster) views() (step.Views, error) {
	host := c.Host()
	views := step.Views{Own: c.Site.Name, Host: host.Site.Name}
	for _, primary := range append([]*Cluster{host}, host.Watches...) {
		if primary.Omitted {
			views.NotGiven = append(views.NotGiven, primary.Site.Name)
		}
		if primary.Omitted || primary.Primary != nil {
			continue
		}
		before := len(views.All)
		for _, d := range primary.istiods() {
			if primary.Up(d.revision) && !primary.Unreachable {
				views.All = append(views.All, primary.view(d.revision))
			}
		}
		if len(views.All) == before {
			return step.Views{}, fmt.Errorf("no istiod of cluster %s answers", primary.Site.Name)
		}
	}
	return views, nil
}

// view takes each workload for a service.
func (c *Cluster) view(revision string) step.View {
	type byCluster = map[string]sets.Set[string]
	view := step.View{
		Cluster: c.Site.Name, Revision: revision, Services: byCluster{}, Addresses: byCluster{}, Gateways: byCluster{},
	}
	for _, site := range append([]*Cluster{c}, c.Watches...) {
		if site == c.Unsynced[revision] || site == c.Lost[revision] {
			continue
		}
		name := site.Site.Name
		view.Services[name], view.Addresses[name] = sets.New[string](), sets.New[string]()
		for _, pod := range snapshot.Pods.In(site.objects) {
			if mesh.Ready(pod) {
				view.Services[name].Insert(mesh.OwnerOf(pod).String())
				view.Addresses[name].Insert(pod.Status.PodIP)
			}
		}
		gateway := snapshot.Services.Get(site.objects, EastWest.Namespace, EastWest.Name)
		if gateway != nil && gateway.Labels[mesh.NetworkLabel] != "" {
			view.Gateways[name] = sets.New(gateway.Spec.ExternalIPs...)
		}
	}
	return view
}

// giveAddress leaves the pods of a lone cluster without one, as nothing asks for it.
func (c *Cluster) giveAddress(pod *corev1.Pod) {
	if c.Site.Name != "" {
		c.addresses++
		pod.Status.PodIP = fmt.Sprintf("10.0.%d.%d", c.addresses/256, c.addresses%256)
	}
}

// siteIn reads an install's own values, so that one which has lost them installs a cluster that stands alone.
func siteIn(values *overlay.Overlay) meshtest.Site {
	external, _ := values.Get("global", "externalIstiod")
	return meshtest.Site{
		Name: values.Text("global", "multiCluster", "clusterName"), MeshID: values.Text("global", "meshID"),
		ServesRemotes: external == true, PrimaryAddress: values.Text("global", "remotePilotAddress"),
	}
}
