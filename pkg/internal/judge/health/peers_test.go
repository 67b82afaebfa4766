package health

import (
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

func TestUnsynced(t *testing.T) {
	type status = map[string]string
	west := func(says string) step.Synced { return step.Synced{Status: status{"east": "synced", "west": says}} }
	alone, mute := step.Synced{Status: status{"east": "synced"}}, step.Synced{Unread: "no pod"}
	for name, c := range map[string]struct {
		before, after step.Synced
		want          status
	}{
		"synced":                      {west("synced"), west("synced"), nil},
		"without rights there":        {west("synced"), west("timeout"), status{"west": "timeout"}},
		"still reading":               {west("synced"), west("syncing"), status{"west": "syncing"}},
		"not watched":                 {west("synced"), alone, status{"west": ""}},
		"the old one lacks it too":    {west("timeout"), west("timeout"), nil},
		"only the new one watches it": {alone, west("timeout"), nil},
		"the old one does not answer": {mute, west("timeout"), status{"west": "timeout"}},
	} {
		if got := Unsynced(c.before, c.after, []string{"west"}); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

// meshViews are those of east's two revisions and of west's one, each of which holds an address in either cluster.
func meshViews(own, address string) step.Views {
	views := step.Views{Own: own, Host: "east"}
	both := func(east, west string) map[string]sets.Set[string] {
		return map[string]sets.Set[string]{"east": sets.New(east), "west": sets.New(west)}
	}
	for _, of := range [][2]string{{"east", "old"}, {"east", "new"}, {"west", "old"}} {
		views.All = append(views.All, step.View{
			Cluster: of[0], Revision: of[1], Services: both("web", "db"), Addresses: both(address, address),
			Gateways: both("198.18.0.1", "198.19.0.1"),
		})
	}
	return views
}

func TestPeersGate(t *testing.T) {
	var gate step.Gate
	var e step.Evidence
	var old, next, peer step.View
	for _, c := range []struct {
		name, own string
		change    func()
		want      api.GateResult
	}{
		{"nothing is lost", "east", func() {}, api.GatePassed},
		{"nor for a remote", "west", func() {}, api.GatePassed},
		{"a peer's endpoints are gone", "east", func() { delete(next.Services, "west") }, api.GateFailed},
		{"from both revisions", "east", func() { clear(next.Services); clear(old.Services) }, api.GateFailed},
		{"one service is missing", "east", func() { old.Services["west"].Insert("api") }, api.GateFailed},
		{"one was scaled down", "east", func() {
			old.Services["west"], next.Services["west"] = sets.New("api"), sets.New("api")
		}, api.GatePassed},
		{"a remote's istiod lacks the remote", "west", func() { delete(next.Services, "west") }, api.GateFailed},
		{"a peer lost the new pods", "east", func() { clear(peer.Addresses) }, api.GateFailed},
		{"a gateway moved", "east", func() { next.Gateways["west"] = sets.New("198.19.0.2") }, api.GateFailed},
		{"a gateway gained an address", "east", func() { next.Gateways["west"].Insert("198.19.0.2") }, api.GatePassed},
		{"a peer was not given", "east", func() { e.Views.NotGiven = []string{"far"} }, api.GateInconclusive},
		{"there is no baseline", "east", func() { gate.Members[0].Reach = nil }, api.GateInconclusive},
		{"istiod was not asked", "east", func() { e.Views = step.Views{} }, api.GateUnknown},
	} {
		gate, e = healthyWave()
		gate.From, gate.Gates.Joined, e.Views = "old", true, meshViews(c.own, "10.0.0.2")
		before := workloadOf("OOO").Pods
		before[0].Status.PodIP, e.Workloads[web].Pods[0].Status.PodIP = "10.0.0.1", "10.0.0.2"
		gate.Members[0].Reach = ReachOf(meshViews(c.own, "10.0.0.1"), "old", before)
		old, next, peer = e.Views.All[0], e.Views.All[1], e.Views.All[2]
		c.change()
		var got api.GateCheck
		for _, check := range Judge(gate, e) {
			if check.Gate == step.GatePeers {
				got = check
			}
		}
		if got.Result != c.want {
			t.Errorf("%s: got %+v, want %s", c.name, got, c.want)
		}
	}
}
