// Package mesh works out, from a snapshot, the revisions, tags, workloads and gateways of a mesh,
// and who would inject which pod. It does no I/O.
package mesh

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Labels, annotations and names that Istio gives meaning to.
const (
	RevisionLabel  = "istio.io/rev"
	TagLabel       = "istio.io/tag"
	InjectionLabel = "istio-injection"
	InjectLabel    = "sidecar.istio.io/inject"
	ComponentLabel = "operator.istio.io/component"
	// DataplaneLabel enrols a namespace or a pod in the ambient mesh, if it is Ambient.
	DataplaneLabel = "istio.io/dataplane-mode"
	Ambient        = "ambient"
	// OwnerNamespaceLabel is on everything that istioctl installs, and on nothing that Helm does.
	OwnerNamespaceLabel = "install.operator.istio.io/owning-resource-namespace"

	// Default names both the tag that unlabelled things follow and an install without a revision.
	Default          = "default"
	DefaultValidator = "istiod-default-validator"
	ProxyContainer   = "istio-proxy"
)

// ErrNoIstio means that the cluster holds no control plane.
var ErrNoIstio = errors.New("no Istio control plane found")

// Mesh is one Istio installation and everything that uses it.
type Mesh struct {
	Snapshot       *snapshot.Snapshot
	IstioNamespace string
	Revisions      []*Revision
	Tags           []*Tag
	// Workloads holds every workload of the cluster, in the mesh or not, in Object order.
	Workloads []*Workload
	Gateways  []*KubeGateway
	Routing   *Routing
	// Primary is set for a remote cluster that is seen together with the one that serves it.
	Primary *Mesh

	podsByNamespace map[string][]*corev1.Pod
}

// Build works out the mesh whose control plane is in istioNamespace, or wherever it is if that is empty.
// A cluster without Istio gives a mesh without revisions.
func Build(s *snapshot.Snapshot, istioNamespace string) (*Mesh, error) {
	if istioNamespace == "" {
		found := istiodNamespaces(s)
		if len(found) > 1 {
			return nil, fmt.Errorf("istiod runs in namespaces %s; choose one with --istio-namespace",
				strings.Join(found, " and "))
		}
		istioNamespace = append(found, "istio-system")[0]
	}
	return build(s, istioNamespace, nil), nil
}

func build(s *snapshot.Snapshot, istioNamespace string, primary *Mesh) *Mesh {
	m := &Mesh{
		Snapshot: s, IstioNamespace: istioNamespace, Primary: primary, podsByNamespace: map[string][]*corev1.Pod{},
	}
	for _, pod := range snapshot.Pods.In(s) {
		if !Finished(pod) {
			m.podsByNamespace[pod.Namespace] = append(m.podsByNamespace[pod.Namespace], pod)
		}
	}
	m.Revisions = m.findRevisions()
	m.Tags = m.findTags()
	m.Routing = newRouting(m)
	m.Workloads = m.findWorkloads()
	m.Gateways = m.findKubeGateways()
	return m
}

// RequireIstio returns an error that says where Istio is, or how to find it, if m has no revision.
func (m *Mesh) RequireIstio() error {
	if len(m.Revisions) > 0 {
		return nil
	}
	if elsewhere := istiodNamespaces(m.Snapshot); len(elsewhere) > 0 {
		return fmt.Errorf("%w in namespace %s; istiod runs in %s, so pass --istio-namespace %[3]s", ErrNoIstio,
			m.IstioNamespace, elsewhere[0])
	}
	return fmt.Errorf("%w on cluster %s; pick the right cluster with --context, or install Istio first", ErrNoIstio,
		m.Snapshot.Cluster)
}

func istiodNamespaces(s *snapshot.Snapshot) []string {
	var namespaces []string
	for _, deployment := range snapshot.Deployments.In(s) {
		if isIstiod(deployment) {
			namespaces = append(namespaces, deployment.Namespace)
		}
	}
	if len(namespaces) == 0 {
		// A remote cluster runs no istiod, and its injector calls a Service that stands for one.
		for _, w := range snapshot.MutatingWebhooks.In(s) {
			if IsInjector(w) && w.Webhooks[0].ClientConfig.Service != nil &&
				leavesCluster(s, w.Webhooks[0].ClientConfig) {
				namespaces = append(namespaces, w.Webhooks[0].ClientConfig.Service.Namespace)
			}
		}
		slices.Sort(namespaces)
	}
	return slices.Compact(namespaces)
}

// Unseen lists the kinds that the mesh is worked out from, and any more, that could not be read.
func (m *Mesh) Unseen(more ...*snapshot.Resource) []api.Problem {
	var unseen []api.Problem
	for _, r := range append(snapshot.MeshResources(), more...) {
		if reason := m.Snapshot.Unseen(r); reason != "" {
			unseen = append(unseen, api.Problem{
				Object: api.Object{Kind: r.Kind, Name: "*"}, Reason: reason, Fix: "get the right to list " + r.String(),
			})
		}
	}
	return unseen
}

// Revision returns the revision of that name, or nil.
func (m *Mesh) Revision(name string) *Revision {
	return find(m.Revisions, func(r *Revision) bool { return r.Name == name })
}

// Tag returns the tag of that name, or nil.
func (m *Mesh) Tag(name string) *Tag {
	return find(m.Tags, func(t *Tag) bool { return t.Name == name })
}

// Workload returns the workload of that name, or nil.
func (m *Mesh) Workload(ref api.Object) *Workload {
	byRef := func(w *Workload, ref api.Object) int { return w.Ref.Compare(ref) }
	if i, found := slices.BinarySearchFunc(m.Workloads, ref, byRef); found {
		return m.Workloads[i]
	}
	return nil
}

// PodsIn returns the pods of a namespace that have not finished.
func (m *Mesh) PodsIn(namespace string) []*corev1.Pod { return m.podsByNamespace[namespace] }

// Meshed returns the workloads that have a proxy, or would get one at their next restart.
func (m *Mesh) Meshed() []*Workload {
	return slices.DeleteFunc(slices.Clone(m.Workloads), func(w *Workload) bool { return !w.HasProxy() })
}

func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}
