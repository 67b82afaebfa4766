package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Unsynced returns, with their status, the clusters that the old revision has synced and the new one has not.
// Where the old one cannot be asked, that is every cluster with a remote Secret.
func Unsynced(before, after step.Synced, watched []string) map[string]string {
	if before.Unread == "" {
		watched = slices.DeleteFunc(slices.Collect(maps.Keys(before.Status)), func(name string) bool {
			return before.Status[name] != step.PeerSynced
		})
	}
	behind := map[string]string{}
	for _, name := range watched {
		if status := after.Status[name]; status != step.PeerSynced {
			behind[name] = status
		}
	}
	return behind
}

// ReachOf takes the baseline of the peers gate for pods that are about to leave a revision.
func ReachOf(views step.Views, revision string, pods []*corev1.Pod) *step.Reach {
	own := views.Of(revision)
	if own == nil {
		return nil
	}
	reach := &step.Reach{Gateways: map[string][]string{}}
	for _, view := range views.All {
		if holdsAny(view, views.Own, pods) {
			reach.SeenBy = append(reach.SeenBy, view.Name())
		}
	}
	reach.Clusters = sets.List(sets.KeySet(own.Services).Delete(views.Own))
	for cluster, addresses := range own.Gateways {
		reach.Gateways[cluster] = sets.List(addresses)
	}
	return reach
}

func holdsAny(view step.View, cluster string, pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return view.Addresses[cluster].Has(pod.Status.PodIP)
	})
}

// peers wants the wave still to reach the other clusters, and to be reached from them.
func (w wave) peers() api.GateCheck {
	own := w.Views.Of(w.Revision)
	if own == nil {
		return api.GateCheck{Result: api.GateUnknown, Summary: "istiod was not asked about the other clusters"}
	}
	problems, measured := lacksServices(w.Views.Of(w.From), own, w.Views), false
	for _, member := range w.present {
		if member.Reach == nil {
			continue
		}
		measured = true
		for _, problem := range lost(member, w.Workloads[member.Object].Serving(w.Revision), own, w.Views) {
			if !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	switch {
	case len(problems) > 0:
	case len(w.Views.NotGiven) > 0:
		return inconclusive("no endpoint is lost here, but these clusters were not given: " +
			strings.Join(w.Views.NotGiven, ", "))
	case !measured:
		return inconclusive("both revisions hold the same endpoints, but none were counted before the move")
	}
	return verdict(problems, "endpoints across clusters are lost", "the clusters still hold each other's endpoints")
}

func watchFix(revision string) string {
	return "check its remote Secret, the rights of istio-reader-service-account there, and the log of " +
		mesh.Suffixed("istiod", revision)
}

// lacksServices compares the two revisions at one moment, so that a service which was scaled down is no loss.
// A remote's own endpoints reach its istiod across clusters too.
func lacksServices(before, after *step.View, views step.Views) (problems []api.Problem) {
	if before == nil {
		return nil
	}
	for _, cluster := range slices.Sorted(maps.Keys(before.Services)) {
		missing := sets.List(before.Services[cluster].Difference(after.Services[cluster]))
		if local := cluster == views.Own && views.Own == views.Host; len(missing) > 0 && !local {
			problems = append(problems, api.Problem{
				Object: clusters.Ref(cluster), Fix: watchFix(after.Revision),
				Reason: fmt.Sprintf("revision %s lacks its endpoints for %d of the services that %s has, such as %s",
					after.Revision, len(missing), before.Revision, missing[0]),
			})
		}
	}
	return problems
}

func lost(member step.Member, pods []*corev1.Pod, own *step.View, views step.Views) (problems []api.Problem) {
	for _, cluster := range member.Reach.Clusters {
		if own.Services[cluster].Len() == 0 {
			problems = append(problems, api.Problem{
				Object: clusters.Ref(cluster), Fix: watchFix(own.Revision),
				Reason: "revision " + own.Revision + " holds none of its endpoints any more",
			})
		}
	}
	for _, cluster := range slices.Sorted(maps.Keys(member.Reach.Gateways)) {
		// A load balancer's name can resolve to other addresses over time, though not to all new ones.
		if addresses := member.Reach.Gateways[cluster]; !own.Gateways[cluster].HasAny(addresses...) {
			problems = append(problems, api.Problem{
				Object: clusters.Ref(cluster),
				Reason: "its east-west gateway is no longer at " + strings.Join(addresses, ", "),
				Fix:    "give that Service its address and its label " + mesh.NetworkLabel + " back",
			})
		}
	}
	for _, view := range views.All {
		if len(pods) > 0 && slices.Contains(member.Reach.SeenBy, view.Name()) && !holdsAny(view, views.Own, pods) {
			problems = append(problems, api.Problem{
				Object: member.Object,
				Reason: "revision " + view.Revision + " of cluster " + view.Cluster + " has lost its pods as endpoints",
				Fix:    "on that cluster, check the remote Secret of " + views.Own + " and istiod's log",
			})
		}
	}
	return problems
}
