package gate

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

// Users lists, as pod.namespace, the proxies that are connected to any replica of a revision.
func Users(ctx context.Context, c *kube.Client, namespace, revision string) ([]string, error) {
	replicas, err := istiods(ctx, c, namespace, revision)
	if err != nil {
		return nil, err
	}
	return usersOf(replicas, func(pod *corev1.Pod) ([]connection, error) { return connectionsOf(ctx, c, pod) })
}

// usersOf also asks a replica that is not ready, as it keeps the connections that it has. Only such a one may be mute.
func usersOf(replicas []corev1.Pod, ask func(*corev1.Pod) ([]connection, error)) ([]string, error) {
	users := sets.New[string]()
	for _, pod := range replicas {
		if pod.Status.Phase != corev1.PodRunning {
			continue
		}
		list, err := ask(&pod)
		if err != nil && mesh.Ready(&pod) {
			return nil, err
		}
		for _, each := range list {
			users.Insert(each.Proxy)
		}
	}
	return sets.List(users), nil
}
