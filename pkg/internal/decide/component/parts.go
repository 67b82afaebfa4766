package component

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// PartsOf picks the objects of one of istioctl's components.
// A gateway's are told by the names that its chart gives them.
func PartsOf(w *mesh.Workload, objects []*unstructured.Unstructured) []*unstructured.Unstructured {
	names := []string{w.Ref.Name, w.Ref.Name + "-service-account", w.Ref.Name + "-sds"}
	return slices.DeleteFunc(slices.Clone(objects), func(o *unstructured.Unstructured) bool {
		if w.Role == mesh.RoleNodeAgent {
			return w.Object == nil || o.GetLabels()[mesh.ComponentLabel] != w.Object.GetLabels()[mesh.ComponentLabel]
		}
		return o.GetNamespace() != w.Ref.Namespace || !slices.Contains(names, o.GetName())
	})
}

// LosesHostPath catches an agent that was installed with values of its own: with the default folders,
// istio-cni would serve no pod.
func LosesHostPath(w *mesh.Workload, rendered []*unstructured.Unstructured) bool {
	i := slices.IndexFunc(rendered, func(o *unstructured.Unstructured) bool { return step.RefOf(o).Object == w.Ref })
	if i < 0 {
		return false
	}
	volumes := step.Convert(rendered[i], &appsv1.DaemonSet{}).Spec.Template.Spec.Volumes
	return slices.ContainsFunc(w.Template.Spec.Volumes, func(live corev1.Volume) bool {
		return live.HostPath != nil && !slices.ContainsFunc(volumes, func(v corev1.Volume) bool {
			return v.HostPath != nil && v.HostPath.Path == live.HostPath.Path
		})
	})
}
