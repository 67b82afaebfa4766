package mesh

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// The annotations with which Helm marks what a release owns.
const (
	ReleaseNameAnnotation      = "meta.helm.sh/release-name"
	ReleaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// ReleaseName names a Helm release.
type ReleaseName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// ReleaseOf returns the release that claims an object, or the zero name.
func ReleaseOf(object metav1.Object) ReleaseName {
	return ReleaseName{
		object.GetAnnotations()[ReleaseNamespaceAnnotation], object.GetAnnotations()[ReleaseNameAnnotation],
	}
}

// Ref names the release in plans and reports.
func (r ReleaseName) Ref() api.Object {
	return api.Object{Kind: "Release", Namespace: r.Namespace, Name: r.Name}
}

// BaseRelease returns the release that owns Istio's CRDs, or failing that its default validator.
func (m *Mesh) BaseRelease() (name ReleaseName) {
	if crd := snapshot.CRDs.Get(m.Snapshot, "", snapshot.VirtualServices.String()); crd != nil {
		name = ReleaseOf(crd)
	}
	if validator := snapshot.ValidatingWebhooks.Get(m.Snapshot, "", DefaultValidator); validator != nil {
		name = cmp.Or(name, ReleaseOf(validator))
	}
	return name
}

// Releases names those of the control planes, the base chart, the gateways and the node agents, some of them twice.
func (m *Mesh) Releases() []ReleaseName {
	names := []ReleaseName{m.BaseRelease()}
	for _, revision := range m.Revisions {
		if revision.Installer == InstallerHelm {
			names = append(names, ReleaseOf(revision.Deployment))
		}
	}
	for _, w := range m.Workloads {
		if w.Object != nil && (w.Role == RoleInjectedGateway || w.Role == RoleNodeAgent) && IstioChart(w.Object) {
			names = append(names, ReleaseOf(w.Object))
		}
	}
	return names
}

// IsGatewayPart reports whether istioctl counts an object among its gateways.
func IsGatewayPart(object *unstructured.Unstructured) bool {
	return strings.HasSuffix(object.GetLabels()[ComponentLabel], "Gateways")
}

// IstioChart reports whether one of Istio's own gateway and node agent charts made a workload,
// as far as its labels tell.
func IstioChart(object metav1.Object) bool {
	labels := object.GetLabels()
	chart, _, _ := strings.Cut(labels["helm.sh/chart"], "-")
	return chart == "gateway" || chart == "cni" || chart == "ztunnel" || labels["k8s-app"] == "istio-cni-node" ||
		object.GetName() == "ztunnel"
}

// Renamed returns the name for the new istiod's release, from that of the old one's.
func Renamed(release string, u api.Upgrade) string {
	return strings.TrimSuffix(release, "-"+u.FromRevision) + "-" + u.ToRevision
}
