package live

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/health"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// syncLag is how long a new istiod gets to read another cluster. It is ready after 30 s whether or not it has.
const syncLag = 30 * time.Second

// Peer is another of the given clusters, and what was last seen of it.
type Peer struct {
	Cluster *kube.Client
	World   observe.World
}

// Join places a world that was read alone among the peers, and makes it the one that later steps go by.
func (d *Driver) Join(w observe.World, peers []Peer) observe.World {
	worlds := make([]observe.World, len(peers))
	for i, peer := range peers {
		worlds[i] = peer.World
	}
	w = w.Among(worlds)
	d.Peers, d.mesh, d.place = peers, w.Mesh, w.Place
	return w
}

// freshPeers reads a remote's primary at every look, and the others only where they are asked for. One of those that
// cannot be read is left out, and so counts as not given, which allows no removal.
func (d *Driver) freshPeers(ctx context.Context, own clusters.Cluster, needs observe.Needs) ([]Peer, error) {
	peers := slices.Clone(d.Peers)
	var group errgroup.Group
	for i, peer := range peers {
		hosts := own.Mesh.IsRemote() && slices.Contains(peer.World.Cluster.Watches, own.Name)
		if !hosts && !needs.Peers {
			continue
		}
		group.Go(func() error {
			reader := &Driver{Cluster: peer.Cluster, Report: d.Report}
			reader.IstioNamespace = peer.World.Mesh.IstioNamespace
			w, err := reader.Observe(ctx, needs)
			if peers[i].World = w; w.Mesh == nil && !needs.Peers {
				return fmt.Errorf("reading the primary: %w", err)
			} else if w.Mesh == nil {
				d.Info("cluster %s is unknown from here on: %v", peer.Cluster.Name, err)
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(peers, func(peer Peer) bool { return peer.World.Mesh == nil }), err
}

// readLinks asks for the names of remote Secrets, and never for their content.
func (d *Driver) readLinks(ctx context.Context) (links clusters.Links) {
	var err error
	if links.Watches, err = d.Cluster.RemoteClusters(ctx, d.IstioNamespace); err != nil {
		links = d.askLinks(ctx, err)
	}
	// A cluster that watches none may still be watched, or be a namesake of one that is.
	if len(links.Watches) == 0 && !slices.ContainsFunc(d.mesh.Revisions, func(r *mesh.Revision) bool {
		return r.Identity().Name != mesh.DefaultClusterName
	}) {
		return links
	}
	// Unread roots tell no two clusters apart.
	roots, err := d.Cluster.Kube.CoreV1().ConfigMaps(d.IstioNamespace).
		Get(ctx, "istio-ca-root-cert", metav1.GetOptions{})
	if err == nil {
		links.Roots = clusters.Fingerprints([]byte(roots.Data["root-cert.pem"]))
	}
	return links
}

// askLinks takes istiod's word, for whoever may not list Secrets.
func (d *Driver) askLinks(ctx context.Context, unlisted error) clusters.Links {
	for _, revision := range d.mesh.Revisions {
		if revision.Elsewhere() || revision.Identity().Name == mesh.DefaultClusterName {
			continue
		}
		if synced := gate.Synced(ctx, d.Cluster, d.IstioNamespace, revision.Name); synced.Unread == "" {
			return clusters.Links{Watches: slices.Sorted(maps.Keys(synced.Status))}
		}
	}
	return clusters.Links{Unseen: unlisted.Error()}
}

func (d *Driver) clientOf(c clusters.Cluster) *kube.Client {
	return d.Peers[slices.IndexFunc(d.Peers, func(peer Peer) bool { return peer.Cluster.Name == c.Context() })].Cluster
}

// Host returns the cluster in which this one's istiods run.
func (d *Driver) Host() *kube.Client {
	if d.place.Primary == nil {
		return d.Cluster
	}
	return d.clientOf(*d.place.Primary)
}

// span tells the gates where the mesh's istiods are. It is nil for a mesh in one cluster.
func (d *Driver) span() *gate.Span {
	if !d.place.Joined {
		return nil
	}
	span := &gate.Span{Own: d.place.Name, Host: d.place.Name, NotGiven: d.place.NotGiven}
	if d.place.Primary != nil {
		span.Host = d.place.Primary.Name
	} else {
		span.Sites = []gate.Site{{Name: d.place.Name, Cluster: d.Cluster, Namespace: d.IstioNamespace}}
	}
	for _, peer := range d.place.Peers {
		if !peer.Mesh.IsRemote() {
			span.Sites = append(span.Sites,
				gate.Site{Name: peer.Name, Cluster: d.clientOf(peer), Namespace: peer.Mesh.IstioNamespace})
		}
	}
	return span
}

func (d *Driver) checkPeers(ctx context.Context, check step.CheckPeers) (synced map[string]step.Synced) {
	// Running out of time leaves the last answer standing.
	_ = wait.PollUntilContextTimeout(ctx, time.Second, min(syncLag, cmp.Or(d.Timeout, syncLag)), true,
		func(context.Context) (bool, error) {
			synced = map[string]step.Synced{}
			for _, revision := range []string{check.From, check.To} {
				synced[revision] = gate.Synced(ctx, d.Host(), d.IstioNamespace, revision)
			}
			after := synced[check.To]
			return after.Unread != "" || len(health.Unsynced(synced[check.From], after, nil)) == 0, nil
		})
	return synced
}
