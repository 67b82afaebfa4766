package xds

import (
	"crypto/sha256"
	"encoding/json"
	"slices"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// groups puts together the workloads that differ in nothing but their names, where no config can read those.
func groups(m *mesh.Mesh, workloads []*mesh.Workload, exhaustive bool) [][]*mesh.Workload {
	exhaustive = exhaustive || matchesOnMetadata(m.Snapshot)
	var all [][]*mesh.Workload
	index := map[[sha256.Size]byte]int{}
	for _, w := range workloads {
		if key, shareable := fingerprint(w); shareable && !exhaustive {
			if i, seen := index[key]; seen {
				all[i] = append(all[i], w)
				continue
			}
			index[key] = len(all)
		}
		all = append(all, []*mesh.Workload{w})
	}
	return all
}

// fingerprint covers all that the injector and istiod are told, or look up, about a workload, except its name.
func fingerprint(w *mesh.Workload) (key [sha256.Size]byte, shareable bool) {
	// Without one of these labels, the injector makes a label of the name.
	named := w.Template.Labels["app"]+w.Template.Labels["app.kubernetes.io/name"]+
		w.Template.Labels["service.istio.io/canonical-name"] != ""
	// A template of the user's own may do anything with it.
	if w.Role != mesh.RoleApp || !named || w.Template.Annotations["inject.istio.io/templates"] != "" {
		return key, false
	}
	hash := sha256.New()
	parts := []any{w.Ref.Namespace, w.Ref.Kind, w.Template.Labels, w.Template.Annotations, w.Sample(w.Template).Spec}
	if pod := w.CurrentPod(); pod != nil {
		parts = append(parts, pod.Labels, pod.Spec.NodeName, len(pod.Status.PodIPs), mesh.RevisionOf(pod),
			mesh.ProxyVersion(pod).String())
	}
	err := json.NewEncoder(hash).Encode(parts)
	return [sha256.Size]byte(hash.Sum(nil)), err == nil
}

// matchesOnMetadata reports whether an EnvoyFilter could pick a workload by its name.
func matchesOnMetadata(s *snapshot.Snapshot) bool {
	return s.Unseen(snapshot.EnvoyFilters.Resource) != "" ||
		slices.ContainsFunc(snapshot.EnvoyFilters.In(s), func(f *snapshot.EnvoyFilter) bool {
			return slices.ContainsFunc(f.Spec.GetConfigPatches(),
				func(patch *networking.EnvoyFilter_EnvoyConfigObjectPatch) bool {
					return len(patch.GetMatch().GetProxy().GetMetadata()) > 0
				})
		})
}
