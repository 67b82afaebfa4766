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
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

const (
	requestsMetric = "istio_requests_total"
	statsPort      = 15090
	maxStats       = 64 << 20
	scrapesAtOnce  = 8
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
		return countInPrometheus(ctx, gates.Prometheus, members, window)
	}
	found := step.Counts{}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(scrapesAtOnce)
	for _, member := range members {
		pods := serving[member.Object]
		for _, pod := range pods[:min(len(pods), podsScraped)] {
			group.Go(func() error {
				series, err := g.scrape(ctx, pod)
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

func (g *Gates) scrape(ctx context.Context, pod *corev1.Pod) ([]*dto.Metric, error) {
	stats, err := g.Cluster.GetFromPod(ctx, kube.PodPort{Namespace: pod.Namespace, Pod: pod.Name, Port: statsPort},
		"/stats/prometheus", maxStats)
	if err != nil {
		return nil, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return requestSeries(stats)
}

// requestSeries parses only the one metric, so that no oddity among Envoy's thousands can fail it.
func requestSeries(stats []byte) ([]*dto.Metric, error) {
	var wanted bytes.Buffer
	for line := range bytes.Lines(stats) {
		if bytes.HasPrefix(line, []byte(requestsMetric+"{")) {
			wanted.Write(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	return families[requestsMetric].GetMetric(), err
}
