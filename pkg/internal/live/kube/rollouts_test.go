package kube

import (
	"net/http"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

func TestARolloutHasItsLiveReplicaCount(t *testing.T) {
	web := api.Object{Kind: "Rollout", Namespace: "shop", Name: "web"}
	for _, allowed := range []bool{true, false} {
		c, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case !allowed && strings.HasSuffix(r.URL.Path, "/rollouts"):
				fail(w, http.StatusForbidden, "Forbidden", "no")
			case r.URL.Query().Has("sendInitialEvents"):
				fail(w, http.StatusUnprocessableEntity, "Invalid", "list first")
			case r.URL.Query().Has("watch"):
				answer(w, http.StatusOK, "")
			case !strings.HasSuffix(r.URL.Path, "/rollouts"):
				answer(w, http.StatusOK, `{"items": []}`)
			default:
				answer(w, http.StatusOK, `{"apiVersion": "argoproj.io/v1alpha1", "kind": "RolloutList", "items": [
					{"metadata": {"namespace": "shop", "name": "web"}, "spec": {"replicas": 2}}]}`)
			}
		})
		read, err := c.ReadWorkloads(t.Context(), []api.Object{web})
		must(t, err)
		watching, err := c.Watch(t.Context(), &mesh.Workload{Ref: web})
		must(t, err)
		for _, watcher := range []*Watcher{read, watching} {
			if got := watcher.Workload(web).Replicas; watcher.Follows(web) != allowed || allowed && got != 2 {
				t.Errorf("allowed %t: follows it %t, with %d replicas", allowed, watcher.Follows(web), got)
			}
		}
	}
}
