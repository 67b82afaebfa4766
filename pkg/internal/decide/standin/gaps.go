package standin

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// CheckInput looks for config that the twins would hold to no effect, since what it acts on is missing.
func (w *World) CheckInput(m *mesh.Mesh, old, next *mesh.Revision) {
	w.checkOtherClusters(old)
	if slices.ContainsFunc(snapshot.Pods.In(m.Snapshot), w.inAmbient) {
		w.StandsIn("Nothing for ztunnel, whose config is not compared")
	}
	if !w.Manifests {
		return
	}
	w.StandsIn("Nothing for workloads that a chart or an operator would make, or that have no injection label")
	config, _ := old.Config() // Without one, the root namespace is Istio's.
	root := config.RootNamespace(w.IstioNamespace)
	for _, r := range snapshot.IstioResources() {
		for _, object := range m.Snapshot.Objects(r) {
			label := object.GetLabels()[mesh.RevisionLabel]
			if label != "" && m.Revision(label) == nil {
				sides := old.Name + " and " + next.Name
				w.CannotModel(r.Ref(object), "it is labelled for revision "+label+", and the sides are "+sides,
					"name the running revision with --from-revision")
			} else if !w.reachesWorkload(m, r, object, root) {
				w.CannotModel(r.Ref(object), "it selects no workload of the files that has a proxy",
					"add that workload's manifest, and the labels of its namespace")
			}
		}
	}
}

// selectors are where each kind keeps the labels of the workloads that it acts on.
var selectors = map[*snapshot.Resource][]string{
	snapshot.EnvoyFilters.Resource:           {"workloadSelector", "labels"},
	snapshot.Sidecars.Resource:               {"workloadSelector", "labels"},
	snapshot.IstioGateways.Resource:          {"selector"},
	snapshot.ProxyConfigs.Resource:           {"selector", "matchLabels"},
	snapshot.AuthorizationPolicies.Resource:  {"selector", "matchLabels"},
	snapshot.PeerAuthentications.Resource:    {"selector", "matchLabels"},
	snapshot.RequestAuthentications.Resource: {"selector", "matchLabels"},
	snapshot.Telemetries.Resource:            {"selector", "matchLabels"},
	snapshot.WasmPlugins.Resource:            {"selector", "matchLabels"},
	snapshot.TrafficExtensions.Resource:      {"selector", "matchLabels"},
}

func (w *World) reachesWorkload(m *mesh.Mesh, r *snapshot.Resource, object metav1.Object, root string) bool {
	if selectors[r] == nil {
		return true
	}
	spec := documentOf(object).Spec
	if spec["targetRef"] != nil || spec["targetRefs"] != nil {
		return len(m.Gateways) > 0
	}
	set, _, _ := unstructured.NestedStringMap(spec, selectors[r]...)
	everywhere := object.GetNamespace() == root || r == snapshot.IstioGateways.Resource
	return slices.ContainsFunc(m.Workloads, func(workload *mesh.Workload) bool {
		pod := workload.CurrentPod()
		return pod != nil && (everywhere || pod.Namespace == object.GetNamespace()) &&
			(workload.HasProxy() || w.inAmbient(pod)) &&
			labels.ValidatedSetSelector(set).Matches(labels.Set(pod.Labels))
	})
}

// checkOtherClusters goes by istiod's settings, which need no right to Secrets.
func (w *World) checkOtherClusters(r *mesh.Revision) {
	external, _ := mesh.Env(r.Istiod(), "EXTERNAL_ISTIOD")
	id, _ := mesh.Env(r.Istiod(), "CLUSTER_ID")
	remotes := w.Snapshot.Objects(snapshot.RemoteSecrets.Resource)
	unseen := w.Manifests || w.Snapshot.Unseen(snapshot.RemoteSecrets.Resource) != ""
	switch {
	case slices.ContainsFunc(remotes, func(s metav1.Object) bool { return s.GetNamespace() == w.IstioNamespace }):
		w.CannotModel(r.Ref(), "it also reads other clusters, whose Services a twin lacks", LookLive)
	case unseen && (external == "true" || id != "" && id != "Kubernetes"):
		w.CannotModel(r.Ref(), "it is set up for several clusters, and a twin lacks the Services of any others",
			LookLive)
	}
}

// CheckRead compares the kinds that the twins asked for with those that have objects.
func (w *World) CheckRead(asked sets.Set[string]) {
	known := sets.New[string]()
	for _, r := range snapshot.IstiodResources() {
		known.Insert(r.String())
		core := r.Version != "" || slices.Contains([]string{"InferencePool", "ReferencePolicy"}, r.Kind)
		if !core && !asked.Has(r.String()) && len(w.Snapshot.Objects(r)) > 0 {
			w.CannotModel(
				api.Object{Kind: r.Kind, Name: "*"},
				"neither twin read "+r.String()+", so they had no effect",
				"check that the CRD is new enough, and that istiod's settings turn that kind on",
			)
		}
	}
	for _, crd := range snapshot.CRDs.In(w.Snapshot) {
		if asked.Has(crd.Name) && !known.Has(crd.Name) {
			w.CannotModel(snapshot.CRDs.Ref(crd), "istiod reads this kind, and this build of the plugin does not",
				"update the plugin, or check that you have no such objects")
		}
	}
}

// MeantToServe reports whether some object asks a gateway to serve anything. Manifests may lack that object.
func MeantToServe(m *mesh.Mesh, gateway *mesh.Workload) bool {
	switch gateway.Role {
	case mesh.RoleKubeGateway:
		return true
	case mesh.RoleWaypoint:
		uses := func(object metav1.Object) bool {
			return object.GetLabels()["istio.io/use-waypoint"] == gateway.Ref.Name &&
				cmp.Or(
					object.GetLabels()["istio.io/use-waypoint-namespace"],
					object.GetNamespace(),
					object.GetName(),
				) ==
					gateway.Ref.Namespace
		}
		return written(m.Snapshot, gateway.Object) ||
			slices.ContainsFunc(m.Snapshot.Objects(snapshot.Services.Resource), uses) ||
			slices.ContainsFunc(m.Snapshot.Objects(snapshot.Namespaces.Resource), uses)
	}
	return slices.ContainsFunc(snapshot.IstioGateways.In(m.Snapshot), func(g *snapshot.IstioGateway) bool {
		return labels.ValidatedSetSelector(g.Spec.GetSelector()).Matches(labels.Set(gateway.Template.Labels))
	})
}
