package gate

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	monitoringPort = 15014
	maxSyncz       = 256 << 20
	rejected       = "rejected its "
	maxRejection   = 300
)

// connection is one entry of istiod's /debug/syncz.
type connection struct {
	Proxy string `json:"proxy"`
	// Resources came with 1.23. Before that, a rejection shows only as a push that is never acknowledged.
	Resources map[string]struct {
		LastError string `json:"lastError"`
	} `json:"resources"`
	ClusterSent   string `json:"cluster_sent"`
	ClusterAcked  string `json:"cluster_acked"`
	ListenerSent  string `json:"listener_sent"`
	ListenerAcked string `json:"listener_acked"`
}

func (c connection) state() step.Connection {
	for _, typeURL := range slices.Sorted(maps.Keys(c.Resources)) {
		if text := []rune(c.Resources[typeURL].LastError); len(text) > 0 {
			kind := strings.TrimPrefix(path.Ext(typeURL), ".")
			return step.Connection{
				Rejected: true, Trouble: rejected + kind + " config: " + string(text[:min(len(text), maxRejection)]),
			}
		}
	}
	if c.Resources == nil && (c.ClusterSent != c.ClusterAcked || c.ListenerSent != c.ListenerAcked) {
		return step.Connection{Trouble: "has not accepted its latest config"}
	}
	return step.Connection{}
}

func istiods(ctx context.Context, c *kube.Client, namespace, revision string) ([]corev1.Pod, error) {
	selector := labels.Set{"app": "istiod", mesh.RevisionLabel: revision}
	replicas, err := c.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	return replicas.Items, nil
}

// ReadyIstiods returns the pods of a revision that serve.
func ReadyIstiods(ctx context.Context, c *kube.Client, namespace, revision string) ([]corev1.Pod, error) {
	replicas, err := istiods(ctx, c, namespace, revision)
	return slices.DeleteFunc(replicas, func(pod corev1.Pod) bool { return !mesh.Ready(&pod) }), err
}

func connectionsOf(ctx context.Context, c *kube.Client, pod *corev1.Pod) (list []connection, err error) {
	port := kube.PodPort{Namespace: pod.Namespace, Pod: pod.Name, Port: monitoringPort}
	body, err := c.GetFromPod(ctx, port, "/debug/syncz", maxSyncz)
	if err == nil {
		err = json.Unmarshal(body, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("asking %s for its proxies: %w", pod.Name, err)
	}
	return list, nil
}

// Connections asks every replica of a revision, as each knows only its own proxies. The key is pod.namespace.
func Connections(ctx context.Context, c *kube.Client, namespace, revision string) (map[string]step.Connection, error) {
	replicas, err := ReadyIstiods(ctx, c, namespace, revision)
	if err != nil {
		return nil, err
	}
	all := map[string]step.Connection{}
	for _, pod := range replicas {
		list, err := connectionsOf(ctx, c, &pod)
		if err != nil {
			return nil, err
		}
		for _, each := range list {
			// A preview can come under a proxy's name, and must not hide its rejection.
			if !all[each.Proxy].Rejected {
				all[each.Proxy] = each.state()
			}
		}
	}
	return all, nil
}
