package gate

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	requestsMetric = "istio_requests_total"
	// Istio's bootstrap keeps this one, whatever else it filters out.
	rejectedClustersMetric = "envoy_cluster_manager_cds_update_rejected"

	statsPort     = 15090
	maxStats      = 64 << 20
	scrapesAtOnce = 8
	// podsScraped bounds the port-forwards for one workload, whose replicas are alike.
	podsScraped = 10
)

// count may return some counts together with an error.
// Only Prometheus needs the window: a pod's counters begin with it.
func (g *Gates) count(ctx context.Context, gates step.Gates, members []step.Member,
	serving map[api.Object][]*corev1.Pod,
	window time.Duration,
) (step.Counts, error) {
	if gates.Prometheus != "" {
		return countInPrometheus(ctx, gates, members, serving, window)
	}
	found := step.Counts{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(scrapesAtOnce)
	for _, member := range members {
		pods := serving[member.Object]
		for _, pod := range pods[:min(len(pods), podsScraped)] {
			group.Go(func() error {
				series, err := g.scrape(ctx, pod, "", requestsMetric)
				mu.Lock()
				defer mu.Unlock()
				for _, metric := range series {
					labels := map[string]string{}
					for _, pair := range metric.GetLabel() {
						labels[pair.GetName()] = pair.GetValue()
					}
					found.Add(member.Object, labels["reporter"], labels["response_code"],
						labels["grpc_response_status"], metric.GetUntyped().GetValue())
				}
				return err
			})
		}
	}
	return found, group.Wait()
}

// countRejections adds to each connection what its proxy has counted. With delta xDS a rejected cluster is not sent
// again, so istiod forgets the rejection when any other cluster changes.
func (g *Gates) countRejections(
	ctx context.Context, serving map[api.Object][]*corev1.Pod, connections map[string]step.Connection,
) {
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(scrapesAtOnce)
	for _, pods := range serving {
		for _, pod := range pods[:min(len(pods), podsScraped)] {
			if !mesh.ProxyVersion(pod).Has(release.DeltaXDS) {
				continue
			}
			group.Go(func() error {
				series, _ := g.scrape(ctx, pod, "?filter=update_rejected", rejectedClustersMetric)
				mu.Lock()
				defer mu.Unlock()
				if connection, found := connections[proxyID(pod)]; found {
					connection.Uncounted = len(series) == 0
					connection.RejectedClusters = len(series) > 0 && series[0].GetUntyped().GetValue() > 0
					connections[proxyID(pod)] = connection
				}
				return nil
			})
		}
	}
	_ = group.Wait() // A failure shows as Uncounted.
}

func (g *Gates) scrape(ctx context.Context, pod *corev1.Pod, query, metric string) ([]*dto.Metric, error) {
	stats, err := g.Cluster.GetFromPod(ctx, kube.PodPort{Namespace: pod.Namespace, Pod: pod.Name, Port: statsPort},
		"/stats/prometheus"+query, maxStats)
	if err != nil {
		return nil, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return seriesOf(stats, metric)
}

// seriesOf parses only the one metric, so that no oddity among Envoy's thousands can fail it.
func seriesOf(stats []byte, metric string) ([]*dto.Metric, error) {
	var wanted bytes.Buffer
	for line := range bytes.Lines(stats) {
		if bytes.HasPrefix(line, []byte(metric+"{")) || bytes.HasPrefix(line, []byte(metric+" ")) {
			wanted.Write(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	return families[metric].GetMetric(), err
}
