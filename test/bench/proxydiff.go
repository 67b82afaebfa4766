//go:build unix

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	// The types that most of the bytes are in.
	_ "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

func (b *bench) proxyDiff(ctx context.Context) error {
	m, err := b.startUpgrade(ctx)
	if err != nil {
		return err
	}
	var inIstiod []float64
	costs, err := medians(b.slowRuns,
		func() (cost, error) {
			before, errBefore := m.istiodSeconds(ctx)
			spent, err := m.previewAll(ctx)
			after, errAfter := m.istiodSeconds(ctx)
			inIstiod = append(inIstiod, after-before)
			return spent, errors.Join(errBefore, err, errAfter)
		},
		func() (cost, error) { return m.fetchOneByOne(ctx, b.sample) },
		m.onTwins(ctx))
	if err != nil {
		return err
	}
	what := fmt.Sprintf("proxy-diff -A, %d workloads", b.deployments)
	b.add(row{what, "s", "fetching and decoding in turn", costs[0].seconds, costs[1].seconds, 0.2})
	twin := fmt.Sprintf("twin, %d workloads", b.deployments)
	b.add(row{twin, "s", "live proxy-diff", costs[2].seconds, costs[0].seconds, 1.2})
	b.add(row{what, "MiB", "the limit", costs[0].mebibytes, 500, 1})
	b.add(row{
		"the plugin's processor time in it", "s", "that of both istiods", costs[0].processor, median(inIstiod), 0,
	})
	return nil
}

// istiodSeconds sums the processor time that the istiods have used.
func (m *largeMesh) istiodSeconds(ctx context.Context) (total float64, err error) {
	pods := m.Client.CoreV1().Pods("istio-system")
	istiods, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=istiod"})
	if err != nil {
		return 0, err
	}
	for _, pod := range istiods.Items {
		metrics, err := pods.ProxyGet("http", pod.Name, "15014", "metrics", nil).DoRaw(ctx)
		if err != nil {
			return 0, err
		}
		var seconds float64
		_, value, _ := strings.Cut(string(metrics), "\nprocess_cpu_seconds_total ")
		if _, err := fmt.Sscan(value, &seconds); err != nil {
			return 0, fmt.Errorf("%s reports no processor time: %w", pod.Name, err)
		}
		total += seconds
	}
	return total, nil
}

func (m *largeMesh) previewAll(ctx context.Context, flags ...string) (cost, error) {
	spent, output, err := measure(
		m.Command(ctx, m.plugin, append([]string{"proxy-diff", "-A", "-o", "json"}, flags...)...),
	)
	var report api.ProxyDiffReport
	if err == nil {
		err = json.Unmarshal(output, &report)
	}
	if err == nil && report.Compared < m.deployments {
		err = fmt.Errorf("proxy-diff compared %d of %d workloads", report.Compared, m.deployments)
	}
	return spent, err
}

// fetchOneByOne is the plain way: for each workload, ask one istiod and then the other, and decode the answers.
// Its tunnels are opened beforehand and it compares nothing, which both favour it.
func (m *largeMesh) fetchOneByOne(ctx context.Context, sample int) (cost, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	workloads := metav1.ListOptions{LabelSelector: "app,app notin (istiod,istio-ingressgateway)"}
	pods, err := m.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, workloads)
	if err != nil {
		return cost{}, err
	}
	sides := map[string]discoveryv3.AggregatedDiscoveryServiceClient{}
	revisions := map[string]string{m.Programs.VersionOld: shop.Revision, m.Programs.VersionNew: m.newRevision()}
	for version, revision := range revisions {
		if sides[version], err = m.dialIstiod(ctx, revision); err != nil {
			return cost{}, err
		}
	}
	timed := pods.Items[:min(sample, len(pods.Items))]
	began := time.Now()
	for _, pod := range timed {
		for version, istiod := range sides {
			if err := fetchAndDecode(ctx, istiod, &pod, version); err != nil {
				return cost{}, err
			}
		}
	}
	return cost{seconds: time.Since(began).Seconds() * float64(len(pods.Items)) / float64(len(timed))}, nil
}

// dialIstiod connects through kubectl port-forward, until ctx ends.
func (m *largeMesh) dialIstiod(
	ctx context.Context, revision string,
) (discoveryv3.AggregatedDiscoveryServiceClient, error) {
	forward := m.Command(ctx, m.Programs.Kubectl, "port-forward", "-n", "istio-system", "--address", "127.0.0.1",
		"deployment/istiod-"+revision, ":15010")
	stdout, err := forward.StdoutPipe()
	if err == nil {
		err = forward.Start()
	}
	if err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	go func() {
		_, _ = io.Copy(io.Discard, stdout)
		_ = forward.Wait() // It only ever ends by being killed.
	}()
	if err != nil {
		return nil, fmt.Errorf("port-forward to %s: %w", revision, err)
	}
	address, _, _ := strings.Cut(strings.TrimPrefix(line, "Forwarding from "), " ")
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(1<<30)))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	return discoveryv3.NewAggregatedDiscoveryServiceClient(connection), nil
}

func fetchAndDecode(
	ctx context.Context, istiod discoveryv3.AggregatedDiscoveryServiceClient, pod *corev1.Pod, version string,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	metadata, err := structpb.NewStruct(map[string]any{
		"NAMESPACE": pod.Namespace, "CLUSTER_ID": "Kubernetes", "ISTIO_VERSION": version,
	})
	if err != nil {
		return err
	}
	id := fmt.Sprintf("sidecar~%s~%s.%s~%[3]s.svc.cluster.local", pod.Status.PodIP, pod.Name, pod.Namespace)
	node := &corev3.Node{Id: id, Metadata: metadata}
	stream, err := istiod.StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}
	var routes []string
	for _, kind := range []string{"cluster.v3.Cluster", "listener.v3.Listener", "route.v3.RouteConfiguration"} {
		request := &discoveryv3.DiscoveryRequest{
			Node: node, TypeUrl: "type.googleapis.com/envoy.config." + kind, ResourceNames: routes,
		}
		if err := stream.Send(request); err != nil {
			return err
		}
		var response *discoveryv3.DiscoveryResponse
		for response.GetTypeUrl() != request.GetTypeUrl() {
			if response, err = stream.Recv(); err != nil {
				return err
			}
		}
		marshaller := protojson.MarshalOptions{Resolver: lenient{protoregistry.GlobalTypes}}
		if _, err := marshaller.Marshal(response); err != nil {
			return err
		}
		routes = routeNames(response)
	}
	return nil
}

func routeNames(response *discoveryv3.DiscoveryResponse) []string {
	var names []string
	for _, resource := range response.GetResources() {
		var listener listenerv3.Listener
		if resource.UnmarshalTo(&listener) != nil {
			return nil
		}
		for _, chain := range listener.GetFilterChains() {
			for _, filter := range chain.GetFilters() {
				var manager hcmv3.HttpConnectionManager
				if filter.GetTypedConfig().UnmarshalTo(&manager) == nil && manager.GetRds() != nil {
					names = append(names, manager.GetRds().GetRouteConfigName())
				}
			}
		}
	}
	return names
}

// lenient skips the extensions that are not linked, where the plugin must decode them.
type lenient struct{ *protoregistry.Types }

func (l lenient) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if known, err := l.Types.FindMessageByURL(url); err == nil {
		return known, nil
	}
	return (&emptypb.Empty{}).ProtoReflect().Type(), nil
}
