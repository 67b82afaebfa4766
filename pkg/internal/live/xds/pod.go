package xds

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

const (
	statusAnnotation    = "sidecar.istio.io/status"
	overridesAnnotation = "proxy.istio.io/overrides"
)

// throughInjector also holds for the gateways of istioctl or istiod that leave their proxy to the injector.
func throughInjector(w *mesh.Workload) bool { return w.Injected() || w.AsksForProxy() }

// nextPod returns the pod that the workload's controller would send for admission.
func nextPod(w *mesh.Workload) *corev1.Pod {
	template := w.Sample(w.Template)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Ref.Namespace, Labels: template.Labels, Annotations: template.Annotations,
		},
		Spec: template.Spec,
	}
	if w.Ref.Kind == "Pod" {
		pod.Name = w.Ref.Name
	} else {
		pod.GenerateName = w.Ref.Name + "-"
		pod.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: metav1.GroupVersion{Group: w.Group, Version: "v1"}.String(), Kind: w.Ref.Kind, Name: w.Ref.Name,
			Controller: ptr.To(true),
		}}
	}
	pod.Spec.ServiceAccountName = cmp.Or(pod.Spec.ServiceAccountName, "default")
	if w.Injected() {
		uninject(pod)
	}
	return pod
}

// uninject takes out what an injector has added, for templates that could only be read from a running pod.
func uninject(pod *corev1.Pod) {
	var added struct{ InitContainers, Containers, Volumes []string }
	if json.Unmarshal([]byte(pod.Annotations[statusAnnotation]), &added) != nil {
		return
	}
	var own corev1.PodSpec
	_ = json.Unmarshal([]byte(pod.Annotations[overridesAnnotation]), &own) // Most pods override nothing.
	isAdded := func(c corev1.Container) bool {
		return slices.Contains(added.Containers, c.Name) || slices.Contains(added.InitContainers, c.Name)
	}
	pod.Spec.Containers = append(slices.DeleteFunc(pod.Spec.Containers, isAdded), own.Containers...)
	pod.Spec.InitContainers = append(slices.DeleteFunc(pod.Spec.InitContainers, isAdded), own.InitContainers...)
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return slices.Contains(added.Volumes, v.Name)
	})
	for _, key := range []string{statusAnnotation, overridesAnnotation, mesh.RevisionLabel} {
		delete(pod.Annotations, key)
	}
}

// redeploy returns the pod of a gateway that no injector touches, with the proxy settings of this revision
// in place of those of the revision that deployed it.
func (d *istiod) redeploy(ctx context.Context, w *mesh.Workload, deployer *mesh.Revision) (*corev1.Pod, error) {
	pod := nextPod(w)
	proxy := mesh.Proxy(&pod.Spec)
	settings, _ := mesh.Env(proxy, proxyConfigVariable)
	deployed, err := proxyConfig(deployer, settings)
	if err != nil {
		return nil, err
	}
	proxy.Env = slices.DeleteFunc(proxy.Env, func(v corev1.EnvVar) bool {
		return v.Name == proxyConfigVariable || deployed[proxyMetadataField].GetStructValue().GetFields()[v.Name] != nil
	})
	if w.Role == mesh.RoleComponentGateway {
		return pod, nil // It reads the mesh config from a volume.
	}
	// istiod works out a gateway's settings as it does a sidecar's, so a plain pod with the same labels shows them.
	standIn := &corev1.Pod{
		ObjectMeta: *pod.ObjectMeta.DeepCopy(),
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: previewName}}},
	}
	standIn.Labels = labels.Merge(standIn.Labels, labels.Set{mesh.InjectLabel: "true"})
	if standIn, err = d.inject(ctx, standIn); err != nil {
		return nil, err
	}
	settings, _ = mesh.Env(mesh.Proxy(&standIn.Spec), proxyConfigVariable)
	proxy.Env = append(proxy.Env, corev1.EnvVar{Name: proxyConfigVariable, Value: settings})
	return pod, nil
}
