package lab

import (
	"context"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Endpoints lists, as sorted address:port, what a pod's proxy now holds for an Envoy cluster, such as
// "outbound|80||web.shop.svc.cluster.local". A pod without a live proxy ends the test.
func (l *Lab) Endpoints(t testing.TB, namespace, pod, cluster string) []string {
	t.Helper()
	endpoints, err := l.nodes.Endpoints(namespace, pod, cluster)
	if err != nil {
		t.Fatal(err)
	}
	return endpoints
}

// Debug returns a page of /debug, such as "syncz", from one of a revision's istiods.
func (l *Lab) Debug(t testing.TB, revision, page string) string {
	t.Helper()
	answer, err := l.debug(t.Context(), revision, page)
	if err != nil {
		t.Fatal(err)
	}
	return string(answer)
}

func (l *Lab) debug(ctx context.Context, revision, page string) ([]byte, error) {
	services := l.Client.CoreV1().Services(istioNamespace)
	return services.ProxyGet("http", istiodService(revision), "15014", "/debug/"+page, nil).DoRaw(ctx)
}

// GatewayAddress returns the address of the east-west gateway's load balancer.
func (l *Lab) GatewayAddress(t testing.TB) string {
	t.Helper()
	address, err := l.gatewayAddress(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return address
}

func (l *Lab) gatewayAddress(ctx context.Context) (string, error) {
	service, err := l.Client.CoreV1().Services(istioNamespace).Get(ctx, EastWestGateway, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if len(service.Status.LoadBalancer.Ingress) == 0 {
		return "", fmt.Errorf("Service %s has no address", EastWestGateway)
	}
	return service.Status.LoadBalancer.Ingress[0].IP, nil
}
