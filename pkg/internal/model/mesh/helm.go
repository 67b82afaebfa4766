package mesh

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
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
	return ReleaseName{object.GetAnnotations()[ReleaseNamespaceAnnotation], object.GetAnnotations()[ReleaseNameAnnotation]}
}

// Ref names the release in plans and reports.
func (r ReleaseName) Ref() api.Object {
	return api.Object{Kind: "Release", Namespace: r.Namespace, Name: r.Name}
}

// IstioChart reports whether one of Istio's own gateway and node agent charts made a workload, as far as its labels tell.
func IstioChart(object metav1.Object) bool {
	labels := object.GetLabels()
	chart, _, _ := strings.Cut(labels["helm.sh/chart"], "-")
	return chart == "gateway" || chart == "cni" || chart == "ztunnel" || labels["k8s-app"] == "istio-cni-node" || object.GetName() == "ztunnel"
}
