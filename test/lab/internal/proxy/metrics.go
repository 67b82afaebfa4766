package proxy

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/behaviour"
)

// outcome is how a request ended, and so which series counts it.
type outcome struct {
	protocol, code, grpcStatus string
}

// traffic counts imaginary requests from the clock. Counters never fall when the behaviour changes.
type traffic struct {
	countedUntil time.Time
	requests     map[outcome]float64
}

// advance counts the requests up to now, which were all answered as b says.
func (t *traffic) advance(b behaviour.Behaviour, now time.Time) {
	requests := b.RequestsPerSecond * now.Sub(t.countedUntil).Seconds()
	t.countedUntil = now
	if b.RequestsPerSecond == 0 {
		return
	}
	if t.requests == nil {
		t.requests = map[outcome]float64{}
	}
	success := outcome{protocol: "http", code: "200"}
	if b.FailRequests {
		requests /= 2
		t.requests[outcome{protocol: "http", code: "503"}] += requests
	}
	if b.FailGRPC {
		requests /= 2
		t.requests[outcome{protocol: "grpc", code: "200", grpcStatus: "14"}] += requests
		success = outcome{protocol: "grpc", code: "200", grpcStatus: "0"}
	}
	t.requests[success] += requests
}

func (p *Proxy) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.WriteString(w, p.metrics(time.Now())) // Fails only when the client has left.
}

// metrics renders the proxy's counters in Prometheus's text format.
func (p *Proxy) metrics(now time.Time) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic.advance(p.behaviour, now)

	text := fmt.Sprintf("# TYPE istio_build gauge\nistio_build{component=\"proxy\",tag=%q} 1\n", p.identity.version)
	text += counter("envoy_cluster_manager_cds_update_rejected", p.config[clusterType].rejections) +
		counter("envoy_listener_manager_lds_update_rejected", p.config[listenerType].rejections)
	if len(p.traffic.requests) == 0 {
		return text
	}
	var series []string
	for result, count := range p.traffic.requests {
		labels := p.peerLabels()
		labels["request_protocol"], labels["response_code"] = result.protocol, result.code
		labels["grpc_response_status"], labels["response_flags"] = result.grpcStatus, "-"
		var pairs []string
		for _, name := range slices.Sorted(maps.Keys(labels)) {
			pairs = append(pairs, name+"="+strconv.Quote(labels[name]))
		}
		series = append(series, fmt.Sprintf("istio_requests_total{%s} %d\n", strings.Join(pairs, ","), int64(count)))
	}
	slices.Sort(series)
	return text + "# TYPE istio_requests_total counter\n" + strings.Join(series, "")
}

func counter(name string, value int) string {
	return fmt.Sprintf("# TYPE %s counter\n%[1]s{} %d\n", name, value)
}

// peerLabels describes both ends of a request. A sidecar reports the requests that
// its workload serves, and a gateway those that it passes on. A waypoint is neither end.
func (p *Proxy) peerLabels() map[string]string {
	const unknown = "unknown"
	pod := p.options.Pod
	workload := cmp.Or(p.identity.metadata("WORKLOAD_NAME"), pod.Name)
	labels := map[string]string{
		"reporter":                      "destination",
		"connection_security_policy":    "mutual_tls",
		"destination_service":           workload + "." + pod.Namespace + ".svc.cluster.local",
		"destination_service_name":      workload,
		"destination_service_namespace": pod.Namespace,
	}
	self, peer := "destination", "source"
	switch p.identity.kind {
	case "router":
		self, peer = peer, self
		labels["reporter"], labels["connection_security_policy"] = "source", unknown
		labels["destination_service"], labels["destination_service_name"] = unknown, unknown
		labels["destination_service_namespace"] = unknown
	case "waypoint":
		labels["reporter"], workload = "waypoint", unknown
	}
	for name, value := range map[string]string{
		"workload":           workload,
		"workload_namespace": pod.Namespace,
		"app":                pod.Labels["app"],
		"version":            pod.Labels["version"],
		"canonical_service":  pod.Labels["service.istio.io/canonical-name"],
		"canonical_revision": pod.Labels["service.istio.io/canonical-revision"],
		"cluster":            p.identity.metadata("CLUSTER_ID"),
		"principal":          "spiffe://cluster.local/ns/" + pod.Namespace + "/sa/" + pod.Spec.ServiceAccountName,
	} {
		labels[self+"_"+name], labels[peer+"_"+name] = cmp.Or(value, unknown), unknown
	}
	return labels
}
