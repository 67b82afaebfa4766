package gate

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	monitoringPort = 15014
	maxDebugPage   = 256 << 20
	// answerTime is ample for a proxy to answer a push.
	answerTime   = time.Second
	maxRejection = 300
)

// connected names a proxy in istiod's /debug/syncz.
type connected struct {
	Proxy   string `json:"proxy"`
	Cluster string `json:"cluster_id"`
}

// from reports whether the proxy can be of a cluster. With no name, any will do.
func (c connected) from(cluster string) bool {
	return cluster == "" || c.Cluster == "" || c.Cluster == cluster
}

// connection is one whole entry there.
type connection struct {
	connected
	// Resources came with 1.23. Before that, a rejection shows only as a push that is never acknowledged.
	Resources map[string]struct {
		LastError string `json:"lastError"`
	} `json:"resources"`
	ClusterSent    string `json:"cluster_sent"`
	ClusterAcked   string `json:"cluster_acked"`
	ListenerSent   string `json:"listener_sent"`
	ListenerAcked  string `json:"listener_acked"`
	RouteSent      string `json:"route_sent"`
	RouteAcked     string `json:"route_acked"`
	EndpointSent   string `json:"endpoint_sent"`
	EndpointAcked  string `json:"endpoint_acked"`
	ExtensionSent  string `json:"extensionconfig_sent"`
	ExtensionAcked string `json:"extensionconfig_acked"`
}

func proxyID(pod *corev1.Pod) string { return pod.Name + "." + pod.Namespace }

func (c connection) state() step.Connection {
	for _, typeURL := range slices.Sorted(maps.Keys(c.Resources)) {
		if text := []rune(c.Resources[typeURL].LastError); len(text) > 0 {
			kind := strings.TrimPrefix(path.Ext(typeURL), ".")
			return step.Connection{
				Rejected: true,
				Trouble:  "rejected its " + kind + " config: " + string(text[:min(len(text), maxRejection)]),
			}
		}
	}
	if c.Resources == nil && (c.ClusterSent != c.ClusterAcked || c.ListenerSent != c.ListenerAcked ||
		c.RouteSent != c.RouteAcked || c.EndpointSent != c.EndpointAcked || c.ExtensionSent != c.ExtensionAcked) {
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

func connectionsOf(ctx context.Context, c *kube.Client, pod *corev1.Pod) ([]connection, error) {
	return debug[[]connection](ctx, c, pod, "syncz", "proxies")
}

// lasting keeps the troubles that a second look shows too. An istiod without lastError tells a rejection from a push
// that is under way only so.
func lasting(
	ctx context.Context, first map[string]step.Connection, look func() map[string]step.Connection,
) map[string]step.Connection {
	var second map[string]step.Connection
	for id, connection := range first {
		if connection.Trouble == "" || connection.Rejected {
			continue
		}
		if second == nil {
			select {
			case <-ctx.Done():
			case <-time.After(answerTime):
			}
			second = map[string]step.Connection{}
			maps.Copy(second, look())
		}
		first[id] = second[id]
	}
	return first
}

// connections asks every replica of a revision, as each knows only its own proxies. The key is pod.namespace, which a
// StatefulSet repeats in each cluster, so those of the others are left out.
func (g *Gates) connections(ctx context.Context, revision string) (map[string]step.Connection, error) {
	c, own := cmp.Or(g.Host, g.Cluster), cmp.Or(g.Span, &Span{}).Own
	replicas, err := ReadyIstiods(ctx, c, g.Mesh.IstioNamespace, revision)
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
			// A preview can come under a proxy's name, and must not hide its trouble.
			if state := each.state(); each.from(own) && (state.Rejected || all[each.Proxy].Trouble == "") {
				all[each.Proxy] = state
			}
		}
	}
	return all, nil
}
