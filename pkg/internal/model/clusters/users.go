package clusters

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// UsersElsewhere lists what the mesh's other clusters have on a revision of this one, and what they do not show.
// The clusters in leaving are about to remove their own part of it, which their own checks answer for.
func (p Place) UsersElsewhere(revision string, leaving []string) (users, unseen []api.Problem) {
	if p.Remote {
		return nil, nil
	}
	all := append([]Cluster{p.Cluster}, p.Peers...)
	for _, peer := range p.Peers {
		theirs, primary := peer.Mesh.Revision(revision), peer.primary(all)
		// A cluster with an istiod of that name means its own, and so does the remote of another.
		if theirs != nil && !theirs.Elsewhere() || primary != nil && primary.Context() != p.Context() ||
			slices.Contains(leaving, peer.Context()) {
			continue
		}
		there := "on cluster " + peer.Context() + ", "
		fix := "take cluster " + peer.Context() + " off revision " + revision + " first"
		for _, problem := range peer.Mesh.Dependents(revision, "") {
			users = append(users, api.Problem{Object: problem.Object, Reason: there + problem.Reason, Fix: fix})
		}
		if istiod := mesh.Suffixed("istiod", revision); theirs != nil {
			users = append(users, api.Problem{
				Object: theirs.Ref(), Reason: there + "it calls " + istiod,
				Fix: fix + "; if no upgrade is under way there, delete this and Service " + istiod + " there",
			})
		}
		for _, problem := range peer.Mesh.Unseen(mesh.CallerResources()...) {
			problem.Reason = there + problem.Reason
			unseen = append(unseen, problem)
		}
	}
	return users, unseen
}

// Absent names the clusters that this one's istiods watch, by its Secrets or by their own word, and that are not peers.
func (p Place) Absent(watched []string) []string {
	absent := sets.New(watched...).Delete(p.Name)
	for _, peer := range p.Peers {
		absent.Delete(peer.Name)
	}
	return sets.List(absent.Insert(p.missing...))
}
