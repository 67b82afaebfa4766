package gate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Span is a mesh in several clusters, each by Istio's name for it.
type Span struct {
	// Own is the one whose workloads move, and Host the one whose istiods serve them.
	Own, Host string
	// Sites are the given ones that run istiods.
	Sites    []Site
	NotGiven []string
}

// Site is a cluster that runs istiods.
type Site struct {
	Name, Namespace string
	Cluster         *kube.Client
}

// debug decodes one of an istiod's debug pages.
func debug[T any](ctx context.Context, c *kube.Client, pod *corev1.Pod, page, about string) (answer T, err error) {
	port := kube.PodPort{Namespace: pod.Namespace, Pod: pod.Name, Port: monitoringPort}
	body, err := c.GetFromPod(ctx, port, "/debug/"+page, maxDebugPage)
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, &answer)
	}
	if err != nil {
		return answer, fmt.Errorf("asking %s for its %s: %w", pod.Name, about, err)
	}
	return answer, nil
}

// Synced asks every replica of a revision, as each reads the other clusters for itself.
func Synced(ctx context.Context, c *kube.Client, namespace, revision string) step.Synced {
	replicas, err := ReadyIstiods(ctx, c, namespace, revision)
	if err != nil {
		return step.Synced{Unread: err.Error()}
	} else if len(replicas) == 0 {
		return step.Synced{Unread: "it has no ready pod"}
	}
	var answers []map[string]string
	all := map[string]string{}
	for _, pod := range replicas {
		listed, err := debug[[]struct{ ID, SecretName, SyncStatus string }](ctx, c, &pod, "clusterz", "clusters")
		if err != nil {
			return step.Synced{Unread: err.Error()}
		}
		answer := map[string]string{}
		for _, cluster := range listed {
			// From 1.22 its own cluster is listed too, without a Secret.
			if cluster.SecretName != "" {
				answer[cluster.ID], all[cluster.ID] = cluster.SyncStatus, step.PeerSynced
			}
		}
		answers = append(answers, answer)
	}
	for name := range all {
		for _, answer := range answers {
			if answer[name] != step.PeerSynced {
				all[name] = answer[name]
			}
		}
	}
	return step.Synced{Status: all}
}

// views asks one ready replica of each revision, as the answer holds every endpoint of the mesh.
func (s *Span) views(ctx context.Context) (step.Views, error) {
	views := step.Views{Own: s.Own, Host: s.Host, NotGiven: s.NotGiven}
	for _, site := range s.Sites {
		pods, err := site.Cluster.Kube.CoreV1().Pods(site.Namespace).
			List(ctx, metav1.ListOptions{LabelSelector: "app=istiod"})
		if err != nil {
			return step.Views{}, fmt.Errorf("on cluster %s: %w", site.Cluster.Name, err)
		}
		asked := sets.New[string]()
		for _, pod := range pods.Items {
			revision := cmp.Or(pod.Labels[mesh.RevisionLabel], mesh.Default)
			if !mesh.Ready(&pod) || asked.Has(revision) {
				continue
			}
			view, err := viewOf(ctx, site.Cluster, &pod)
			if err != nil {
				return step.Views{}, fmt.Errorf("on cluster %s: %w", site.Cluster.Name, err)
			}
			view.Cluster, view.Revision = site.Name, revision
			views.All, asked = append(views.All, view), asked.Insert(revision)
		}
		if asked.Len() == 0 {
			return step.Views{}, fmt.Errorf("cluster %s has no ready istiod", site.Cluster.Name)
		}
	}
	return views, nil
}

// shards holds a service's endpoints under keys such as Kubernetes/west. Address became Addresses in 1.23.
type shards struct {
	Shards map[string][]struct {
		Address   string
		Addresses []string
	}
}

type networkGateway struct {
	Cluster, Network, Addr string
	Port, HBONEPort        int
}

func viewOf(ctx context.Context, c *kube.Client, pod *corev1.Pod) (step.View, error) {
	view := step.View{
		Services: map[string]sets.Set[string]{}, Addresses: map[string]sets.Set[string]{},
		Gateways: map[string]sets.Set[string]{},
	}
	add := func(to map[string]sets.Set[string], cluster string, items ...string) {
		if to[cluster] == nil {
			to[cluster] = sets.New[string]()
		}
		to[cluster].Insert(items...)
	}
	services, err := debug[map[string]map[string]shards](ctx, c, pod, "endpointShardz", "endpoints")
	if err != nil {
		return view, err
	}
	for host, namespaces := range services {
		for _, service := range namespaces {
			for key, endpoints := range service.Shards {
				cluster, fromPods := strings.CutPrefix(key, "Kubernetes/")
				for _, endpoint := range endpoints {
					if fromPods {
						add(view.Services, cluster, host)
						add(view.Addresses, cluster, append(endpoint.Addresses, endpoint.Address)...)
					}
				}
			}
		}
	}
	gateways, err := debug[[]networkGateway](ctx, c, pod, "networkz", "networks")
	for _, gateway := range gateways {
		// One from meshNetworks belongs to no cluster.
		add(view.Gateways, cmp.Or(gateway.Cluster, gateway.Network),
			net.JoinHostPort(gateway.Addr, strconv.Itoa(cmp.Or(gateway.Port, gateway.HBONEPort))))
	}
	return view, err
}
