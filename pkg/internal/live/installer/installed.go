package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

const (
	pilotComponent = "Pilot"
	rbacGroup      = "rbac.authorization.k8s.io"
	admissionGroup = "admissionregistration.k8s.io"
)

// uninstalledKinds are those that istioctl uninstall looks at. Webhooks come first, so that
// deleting in this order never leaves one that calls an istiod that is gone.
var uninstalledKinds = []schema.GroupKind{
	{Group: admissionGroup, Kind: "MutatingWebhookConfiguration"},
	{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration"},
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"},
	{Group: "policy", Kind: "PodDisruptionBudget"},
	{Group: "apps", Kind: "Deployment"},
	{Group: "apps", Kind: "DaemonSet"},
	{Kind: "Pod"},
	{Kind: "Service"},
	{Kind: "ConfigMap"},
	{Group: "networking.istio.io", Kind: "EnvoyFilter"},
	{Group: rbacGroup, Kind: "RoleBinding"},
	{Group: rbacGroup, Kind: "Role"},
	{Group: rbacGroup, Kind: "ClusterRoleBinding"},
	{Group: rbacGroup, Kind: "ClusterRole"},
	{Kind: "ServiceAccount"},
}

// Installed returns what istioctl uninstall would delete of any revision, in a safe order for deleting it.
// Pods that go with their controller are left out, and Secrets come without their content.
func Installed(
	ctx context.Context, c *kube.Client, istioNamespace string, remote bool,
) ([]*unstructured.Unstructured, error) {
	kinds := uninstalledKinds
	if remote {
		// It holds the primary's address, and istioctl would leave it behind.
		kinds = append(slices.Clip(kinds), schema.GroupKind{Group: "discovery.k8s.io", Kind: "EndpointSlice"})
	}
	selector := fmt.Sprintf("%s,%s in (%s,IngressGateways,EgressGateways,Cni,Ztunnel)", mesh.OwnerNamespaceLabel,
		mesh.ComponentLabel, pilotComponent)
	objects, err := c.List(ctx, kinds, metav1.NamespaceAll, selector)
	// Only in Istio's namespace, so that nobody needs the right to read every Secret of the cluster.
	secrets, secretsErr := c.List(ctx, []schema.GroupKind{{Kind: "Secret"}}, istioNamespace, selector)
	if err := cmp.Or(err, secretsErr); err != nil {
		return nil, fmt.Errorf("looking for the objects that istioctl installed: %w", err)
	}
	for _, secret := range secrets {
		delete(secret.Object, "data")
		unstructured.RemoveNestedField(secret.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	}
	return ofMesh(slices.DeleteFunc(append(objects, secrets...), func(object *unstructured.Unstructured) bool {
		return (object.GetKind() == "Pod" || object.GetKind() == "EndpointSlice") &&
			metav1.GetControllerOf(object) != nil
	}), istioNamespace), nil
}

func isPilot(object *unstructured.Unstructured) bool {
	return object.GetLabels()[mesh.ComponentLabel] == pilotComponent
}

// ofMesh keeps the objects of the mesh in one namespace. The owner's label alone does not tell them: it holds the
// IstioOperator's namespace, which can be istio-system wherever Istio is.
func ofMesh(objects []*unstructured.Unstructured, namespace string) []*unstructured.Unstructured {
	// Any part of a control plane shows that its revision is here, as a removal may have been cut short.
	here, rivals := sets.New[string](), map[string][]*unstructured.Unstructured{}
	for _, object := range objects {
		switch revision := object.GetLabels()[mesh.RevisionLabel]; {
		case isPilot(object) && object.GetNamespace() == namespace && object.GetKind() != "EnvoyFilter":
			here.Insert(revision)
		case isPilot(object) && object.GetKind() == "Deployment":
			rivals[revision] = append(rivals[revision], object)
		}
	}
	return slices.DeleteFunc(objects, func(object *unstructured.Unstructured) bool {
		revision := object.GetLabels()[mesh.RevisionLabel]
		ours := here.Has(revision) || object.GetLabels()[mesh.OwnerNamespaceLabel] == namespace
		return !ours || slices.ContainsFunc(rivals[revision], func(istiod *unstructured.Unstructured) bool {
			return mayBelongTo(istiod, object, namespace)
		})
	})
}

// mayBelongTo reports whether an object could be that of another mesh's istiod, whose revision has the same name.
func mayBelongTo(istiod, object *unstructured.Unstructured, namespace string) bool {
	switch name := object.GetName(); {
	case object.GetLabels()[mesh.OwnerNamespaceLabel] != istiod.GetLabels()[mesh.OwnerNamespaceLabel]:
		return false
	case object.GetNamespace() != "":
		return object.GetNamespace() != namespace
	case strings.HasSuffix(name, "-"+istiod.GetNamespace()):
		return true
	default:
		// The charts end a cluster-wide name with the namespace, but for the injector of istio-system.
		return !strings.HasSuffix(name, "-"+namespace) && namespace != "istio-system"
	}
}
