// Package standin makes up what a twin's input lacks, and says what no twin can model. It does no I/O.
//
// A twin is a real istiod that runs on the user's machine and reads its objects from the plugin.
package standin

import (
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/gateway-api/pkg/consts"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// World is what both twins are shown.
type World struct {
	Snapshot       *snapshot.Snapshot
	IstioNamespace string
	// Manifests is set where the objects were never in a cluster, and so have no status, addresses or pods.
	Manifests bool
	// StandIns are sentences about what was made up, and Unknown is what makes the comparison incomplete.
	StandIns []string
	Unknown  []api.Problem

	last netip.Addr
}

// New takes a copy of the objects, and gives them what istiod needs before it can inject a pod.
func New(s *snapshot.Snapshot, istioNamespace string) *World {
	manifests := s.Manifests
	// This range is set aside for benchmarks. The addresses are only names: nothing is sent to them.
	w := &World{
		Snapshot: s.Clone(), IstioNamespace: istioNamespace, Manifests: manifests,
		last: netip.MustParseAddr("198.18.0.0"),
	}
	for _, r := range slices.Concat(snapshot.IstiodResources(), snapshot.MeshResources()) {
		reason := w.Snapshot.Unseen(r)
		madeUp := r == snapshot.Nodes.Resource || r == snapshot.CRDs.Resource
		if reason != "" && !manifests && !madeUp {
			w.CannotModel(api.Object{Kind: r.Kind, Name: "*"}, reason, "get the right to list "+r.String())
		}
		w.Snapshot.MarkUnseen(r, "")
	}
	if manifests {
		w.StandsIn("Manifests have no creation time, so where two objects conflict, their names decide")
		w.addNamespaces()
	}
	w.addNode()
	w.addCRDs()
	return w
}

// Mesh works out the mesh as the world is now.
func (w *World) Mesh() *mesh.Mesh {
	m, _ := mesh.Build(w.Snapshot.Clone(), w.IstioNamespace) // It only fails to find the namespace.
	return m
}

// CannotModel records something that both twins would be equally wrong about.
func (w *World) CannotModel(object api.Object, reason, fix string) {
	if problem := (api.Problem{Object: object, Reason: reason, Fix: fix}); !slices.Contains(w.Unknown, problem) {
		w.Unknown = append(w.Unknown, problem)
	}
}

// StandsIn records something that was made up.
func (w *World) StandsIn(format string, args ...any) {
	if sentence := fmt.Sprintf(format, args...) + "."; !slices.Contains(w.StandIns, sentence) {
		w.StandIns = append(w.StandIns, sentence)
	}
}

// standsInFor lists a stand-in with the names of what it stands for, unless there are none.
func (w *World) standsInFor(what string, names []string) {
	const named = 3
	switch names = slices.Compact(slices.Sorted(slices.Values(names))); {
	case len(names) > named:
		w.StandsIn("%s: %s and %d more", what, strings.Join(names[:named], ", "), len(names)-named)
	case len(names) > 0:
		w.StandsIn("%s: %s", what, strings.Join(names, ", "))
	}
}

func nameOf(object metav1.Object) string { return path.Join(object.GetNamespace(), object.GetName()) }

func (w *World) newAddress() string {
	w.last = w.last.Next()
	return w.last.String()
}

// put adds many objects at once, in place of their namesakes.
func (w *World) put(r *snapshot.Resource, objects []metav1.Object) {
	names := sets.New[string]()
	for _, object := range objects {
		names.Insert(nameOf(object))
	}
	kept := slices.DeleteFunc(slices.Clone(w.Snapshot.Objects(r)),
		func(object metav1.Object) bool { return names.Has(nameOf(object)) })
	w.Snapshot.Set(r, append(kept, objects...))
}

// Add puts in what an installer or istiod would create.
func (w *World) Add(created *snapshot.Snapshot) {
	for _, r := range snapshot.Resources() {
		// The cluster's own CRDs tell which kinds it can hold.
		if r != snapshot.CRDs.Resource && r != snapshot.Namespaces.Resource {
			w.put(r, created.Objects(r))
		}
	}
}

func (w *World) addNamespaces() {
	missing := sets.New(w.IstioNamespace)
	for _, r := range snapshot.Resources() {
		for _, object := range w.Snapshot.Objects(r) {
			missing.Insert(object.GetNamespace())
		}
	}
	var names []string
	for _, name := range sets.List(missing.Delete("")) {
		if snapshot.Namespaces.Get(w.Snapshot, "", name) == nil {
			names = append(names, name)
			w.Snapshot.Put(snapshot.Namespaces.Resource, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
				Name: name, Labels: map[string]string{corev1.LabelMetadataName: name},
			}})
		}
	}
	w.standsInFor("Namespaces without labels, as the files lack them", names)
}

// addNode keeps istiod from taking a cluster without nodes for one that has every feature.
func (w *World) addNode() {
	if w.Snapshot.KubeVersion == "" {
		catalog := release.Embedded()
		newest, _ := catalog.FactsOf(catalog.Newest())
		w.Snapshot.KubeVersion = fmt.Sprintf("v1.%d.0", newest.Kubernetes.Last)
		w.StandsIn("Kubernetes %s, as --kube-version names none", w.Snapshot.KubeVersion)
	}
	if len(snapshot.Nodes.In(w.Snapshot)) == 0 {
		w.StandsIn("One node of Kubernetes %s, in no zone", w.Snapshot.KubeVersion)
		w.Snapshot.Put(snapshot.Nodes.Resource, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: madeUpName},
			Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: w.Snapshot.KubeVersion}},
		})
	}
}

const madeUpName = "meshupgrade-twin"

// addCRDs is needed because istiod ignores a kind whose definition it does not find.
func (w *World) addCRDs() {
	var names []string
	usesGatewayAPI := len(snapshot.KubeGateways.In(w.Snapshot))+len(snapshot.HTTPRoutes.In(w.Snapshot)) > 0
	for _, r := range snapshot.IstiodResources() {
		needed := len(w.Snapshot.Objects(r)) > 0 || slices.Contains(snapshot.IstioResources(), r) && w.Manifests ||
			usesGatewayAPI && (r == snapshot.GatewayClasses.Resource || r == snapshot.KubeGateways.Resource)
		if r.Version != "" || !needed || snapshot.CRDs.Get(w.Snapshot, "", r.String()) != nil {
			continue
		}
		names = append(names, r.String())
		w.Snapshot.Put(snapshot.CRDs.Resource, &snapshot.CRD{ObjectMeta: metav1.ObjectMeta{
			Name: r.String(), Annotations: map[string]string{consts.BundleVersionAnnotation: consts.BundleVersion},
		}})
	}
	w.standsInFor("CRDs, taken to be new enough for both sides", names)
}

// AddTags makes every injection label of the manifests lead to a revision that the manifests do not install.
func (w *World) AddTags(revision *mesh.Revision) {
	m := w.Mesh()
	names := sets.New(mesh.Default)
	for _, r := range []*snapshot.Resource{snapshot.Namespaces.Resource, snapshot.KubeGateways.Resource} {
		for _, object := range w.Snapshot.Objects(r) {
			names.Insert(object.GetLabels()[mesh.RevisionLabel])
		}
	}
	for _, workload := range m.Workloads {
		names.Insert(workload.Template.Labels[mesh.RevisionLabel])
	}
	var added []string
	for _, name := range sets.List(names.Delete("")) {
		if m.Tag(name) != nil || name == revision.Name || revision.Injector == nil {
			continue
		}
		added = append(added, name)
		tag := &admissionv1.MutatingWebhookConfiguration{Webhooks: mesh.TagEntries(name, revision.Injector.Webhooks[0])}
		tag.Name = "istio-revision-tag-" + name
		tag.Labels = map[string]string{mesh.TagLabel: name, mesh.RevisionLabel: revision.Name}
		if name == mesh.Default {
			tag.Webhooks = append(tag.Webhooks, defaultEntries(tag.Webhooks[0])...)
		}
		w.Snapshot.Put(snapshot.MutatingWebhooks.Resource, tag)
	}
	w.standsInFor("Tags that lead to revision "+revision.Name, added)
}

// defaultEntries are those with which the default tag also takes what names no revision.
func defaultEntries(like admissionv1.MutatingWebhook) []admissionv1.MutatingWebhook {
	unlabelled := []metav1.LabelSelectorRequirement{
		{Key: mesh.RevisionLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
		{Key: mesh.InjectionLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
	}
	namespace, pod := like, like
	namespace.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{mesh.InjectionLabel: "enabled"}}
	pod.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: unlabelled}
	pod.ObjectSelector = &metav1.LabelSelector{
		MatchLabels: map[string]string{mesh.InjectLabel: "true"}, MatchExpressions: unlabelled[:1],
	}
	return []admissionv1.MutatingWebhook{namespace, pod}
}
