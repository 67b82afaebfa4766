package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
func Installed(ctx context.Context, c *kube.Client, istioNamespace string) ([]*unstructured.Unstructured, error) {
	owner, err := labels.ValidatedSelectorFromSet(labels.Set{mesh.OwnerNamespaceLabel: istioNamespace})
	if err != nil {
		return nil, fmt.Errorf("looking for what istioctl installed in %q: %w", istioNamespace, err)
	}
	selector := fmt.Sprintf("%s,%s in (%s,IngressGateways,EgressGateways,Cni,Ztunnel)", owner, mesh.ComponentLabel,
		pilotComponent)
	objects, err := c.List(ctx, uninstalledKinds, metav1.NamespaceAll, selector)
	// Only in Istio's namespace, so that nobody needs the right to read every Secret of the cluster.
	secrets, secretsErr := c.List(ctx, []schema.GroupKind{{Kind: "Secret"}}, istioNamespace, selector)
	if err := cmp.Or(err, secretsErr); err != nil {
		return nil, fmt.Errorf("looking for the objects that istioctl installed: %w", err)
	}
	for _, secret := range secrets {
		delete(secret.Object, "data")
		unstructured.RemoveNestedField(secret.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	}
	return slices.DeleteFunc(append(objects, secrets...), func(object *unstructured.Unstructured) bool {
		return object.GetKind() == "Pod" && metav1.GetControllerOf(object) != nil
	}), nil
}
