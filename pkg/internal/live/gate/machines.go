package gate

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const machinesAtOnce = 8

// Machines lists the proxies that are connected in the cluster's name to its istiods on host, and have no pod in it.
// With an error, it still returns those of the istiods that answered.
func Machines(ctx context.Context, c, host *kube.Client, m *mesh.Mesh) (proxies []clusters.Proxy, err error) {
	var mu sync.Mutex
	var replicas, lookups errgroup.Group
	lookups.SetLimit(machinesAtOnce)
	for _, revision := range m.Revisions {
		for _, pod := range revision.ReadyPods() {
			if revision.Remote() {
				break
			}
			replicas.Go(func() error {
				list, err := debug[[]connected](ctx, host, pod, "syncz", "proxies")
				for _, each := range podless(list, m, revision) {
					lookups.Go(func() error {
						if proxy, is := describe(ctx, c, host, pod, each); is {
							mu.Lock()
							defer mu.Unlock()
							proxy.Revision = revision.Name
							proxies = append(proxies, proxy)
						}
						return nil
					})
				}
				return err
			})
		}
	}
	err = cmp.Or(replicas.Wait(), lookups.Wait())
	slices.SortFunc(proxies, func(a, b clusters.Proxy) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Revision, b.Revision))
	})
	return proxies, err
}

// podless leaves out the pods of other clusters too, and previews.
func podless(list []connected, m *mesh.Mesh, revision *mesh.Revision) (proxies []clusters.Proxy) {
	cluster := revision.Identity().Name
	for _, each := range list {
		// One whose cluster istiod does not tell is the primary's to answer for.
		if revision.Served && (cluster == "" || each.Cluster == "") {
			continue
		}
		// A machine's host name can have dots, and a namespace cannot.
		dot := strings.LastIndex(each.Proxy, ".")
		proxy := clusters.Proxy{Name: each.Proxy[:max(dot, 0)], Namespace: each.Proxy[dot+1:]}
		if dot > 0 && each.from(cluster) && proxy.Name != mesh.PreviewName &&
			snapshot.Pods.Get(m.Snapshot, proxy.Namespace, proxy.Name) == nil {
			proxies = append(proxies, proxy)
		}
	}
	return proxies
}

type adsClients struct {
	Clients []struct {
		Metadata struct {
			Addresses string `json:"INSTANCE_IPS"`
			Group     string `json:"AUTO_REGISTER_GROUP"`
			Workload  string `json:"WORKLOAD_NAME"`
		}
	}
}

// describe is false for a pod that has started since the cluster was read.
func describe(
	ctx context.Context, c, host *kube.Client, istiod *corev1.Pod, proxy clusters.Proxy,
) (clusters.Proxy, bool) {
	if _, err := c.Kube.CoreV1().Pods(proxy.Namespace).Get(ctx, proxy.Name, metav1.GetOptions{}); err == nil {
		return proxy, false
	}
	page := "adsz?proxyID=" + url.QueryEscape(proxy.Name+"."+proxy.Namespace)
	// Without an answer, it is listed by its name alone.
	ads, _ := debug[adsClients](ctx, host, istiod, page, "proxy")
	if len(ads.Clients) == 1 {
		metadata := ads.Clients[0].Metadata
		proxy.Addresses = strings.FieldsFunc(metadata.Addresses, func(r rune) bool { return r == ',' })
		proxy.Group = cmp.Or(metadata.Group, metadata.Workload)
	}
	return proxy, true
}
