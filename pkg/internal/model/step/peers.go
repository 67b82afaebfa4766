package step

import "k8s.io/apimachinery/pkg/util/sets"

// CheckPeers asks the istiods of both revisions which other clusters they have synced.
type CheckPeers struct {
	readOnly
	From, To string
}

// Synced is what every replica of a revision says of the clusters that it watches: by name, the worst status.
type Synced struct {
	Status map[string]string
	// Unread says why there is no answer.
	Unread string
}

// PeerSynced is the status of a cluster that istiod has read in full.
const PeerSynced = "synced"

// View is what one revision's istiod holds of the whole mesh.
type View struct {
	// Cluster is Istio's name for the one that it runs in.
	Cluster, Revision string
	// Services and Addresses are those with endpoints, and Gateways the east-west gateways: each by cluster.
	Services, Addresses, Gateways map[string]sets.Set[string]
}

// Name tells a view from the others.
func (v View) Name() string { return v.Cluster + "/" + v.Revision }

// Views are those of all given clusters of a mesh.
type Views struct {
	// Own names the cluster whose workloads move, and Host the one whose istiods serve them.
	Own, Host string
	All       []View
	// NotGiven names the clusters that could not be asked for that reason.
	NotGiven []string
}

// Of returns the view of one of the host's revisions, or nil.
func (v Views) Of(revision string) *View {
	for i, view := range v.All {
		if view.Cluster == v.Host && view.Revision == revision {
			return &v.All[i]
		}
	}
	return nil
}

// Reach is how a workload was joined to other clusters before it moved.
type Reach struct {
	// SeenBy names the views that held one of its pods as an endpoint.
	SeenBy []string `json:"seenBy,omitempty"`
	// Clusters are those that its istiod held endpoints of, and Gateways the east-west addresses by cluster.
	Clusters []string            `json:"clusters,omitempty"`
	Gateways map[string][]string `json:"gateways,omitempty"`
}
