package meshtest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ListedPods returns pods as an API server lists them: replicas that differ only in their node and their token volume,
// between others that differ in one more letter.
func ListedPods() *corev1.PodList {
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
	for i, value := range []string{"a", "a", "a", "b", "a", "kube-api-access-aaaaa", "kube-api-access-bbbbb", ""} {
		token := fmt.Sprint("kube-api-access-x7k2", i)
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{
			Namespace:     "shop",
			Name:          fmt.Sprint("web-", i),
			UID:           types.UID(token),
			Labels:        map[string]string{"app": "web"},
			ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubelet"}, {Manager: "argocd-controller"}},
		}}
		pod.Spec = corev1.PodSpec{
			NodeName: fmt.Sprint("node-", i), NodeSelector: map[string]string{"nodeName": value},
			Volumes: []corev1.Volume{{Name: token}},
			Containers: []corev1.Container{
				{
					Name:         "app",
					Env:          []corev1.EnvVar{{Name: "V", Value: value}},
					VolumeMounts: []corev1.VolumeMount{{Name: token}},
				},
			},
		}
		address := fmt.Sprint("10.0.0.", i)
		pod.Status = corev1.PodStatus{
			Phase:  corev1.PodRunning,
			HostIP: "10.1.0.1",
			PodIP:  address,
			PodIPs: []corev1.PodIP{{IP: address}, {IP: "::1"}},
			Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled},
				{Type: corev1.PodReady, Status: "True"},
			},
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", RestartCount: 1}},
		}
		list.Items = append(list.Items, pod)
	}
	return list
}
