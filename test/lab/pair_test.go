package lab_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const pairApp = `apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {istio.io/rev: prod}}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {selector: {app: web}, ports: [{name: http, port: 80}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: web}]}
`

// wildcardRoute sends every name to the old revision's injector.
const wildcardRoute = `apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: any, namespace: istio-system}
spec:
  gateways: [istiod-gateway]
  hosts: ["*"]
  tls:
  - match: [{port: 15017, sniHosts: ["*"]}]
    route: [{destination: {host: istiod-1-31-0, port: {number: 443}}}]
`

const workloadGroup = `apiVersion: networking.istio.io/v1
kind: WorkloadGroup
metadata: {name: legacy, namespace: shop}
spec: {template: {serviceAccount: default}}
`

func TestMultiPrimary(t *testing.T) {
	p := lab.NewPair(t)
	p.MultiPrimary(t)

	t.Run("each cluster holds the other's endpoints", func(t *testing.T) { deployAcross(t, p) })

	t.Run("the clusters share a root", func(t *testing.T) {
		read := []string{"get", "configmap", "istio-ca-root-cert", "-n", "shop", "-o", "jsonpath={.data}"}
		if east, west := p.East.Kubectl(t, read...), p.West.Kubectl(t, read...); east != west {
			t.Errorf("east trusts %s\nwest trusts %s", east, west)
		}
	})

	t.Run("writes with the pair's kubeconfig are listed", func(t *testing.T) {
		p.East.Kubectl(t, "--kubeconfig", p.Kubeconfig, "--context", "west", "label", "namespace", "default", "a=b")
		writes, err := p.West.Writes()
		if want := "patch /api/v1/namespaces/default"; err != nil || !slices.Contains(writes, want) {
			t.Errorf("writes = %q, %v; want %q among them", writes, err, want)
		}
	})

	t.Run("a machine connects, registers and leaves", func(t *testing.T) {
		p.West.Apply(t, workloadGroup)
		stop := p.West.StartMachine(t, lab.Machine{
			Name: "vm", Namespace: "shop", Address: "192.0.2.1", Revision: lab.PairRevision, Group: "legacy",
		})
		awaitConnection(t, p.West, lab.PairRevision, connection{"west", "vm.shop"}, true)
		awaitMatch(t, `legacy-192\.0\.2\.1`, func() string {
			return p.West.Kubectl(t, "get", "workloadentries", "-n", "shop")
		})
		stop()
		awaitConnection(t, p.West, lab.PairRevision, connection{"west", "vm.shop"}, false)
	})
}

// TestPrimaryRemote's subtests share one pair and run in order.
func TestPrimaryRemote(t *testing.T) {
	p := lab.NewPair(t)
	p.PrimaryRemote(t)
	remotePod := connection{"west", "web-0.shop"}
	// inject returns the images that the new revision's webhook gives a pod on the remote, or why it does not.
	inject := func() string {
		answer, _ := p.West.Command(t.Context(), p.West.Programs.Kubectl, "run", "probe", "--image", "web",
			"--labels", "istio.io/rev="+newRevision, "--dry-run=server", "-o", "jsonpath={..image}").CombinedOutput()
		return string(answer)
	}

	t.Run("the primary injects and serves the remote", func(t *testing.T) {
		deployAcross(t, p)
		awaitConnection(t, p.East, lab.PairRevision, remotePod, true)
	})

	t.Run("a revision without a route is not reached", func(t *testing.T) {
		for _, l := range []*lab.Lab{p.East, p.West} {
			l.Run(t, l.Programs.IstioctlNew, "install", "-y", "-f", p.Overlay(l), "--revision", newRevision)
		}
		awaitMatch(t, `failed calling webhook.*(EOF|reset)`, inject)
	})

	t.Run("a wildcard route leads to an istiod that lacks the name", func(t *testing.T) {
		p.East.Apply(t, wildcardRoute)
		awaitMatch(t, `certificate is valid for .*istiod-1-31-0.*, not istiod-new`, inject)
	})

	t.Run("its own route wins, for pods and machines", func(t *testing.T) {
		p.East.Apply(t, lab.IstiodRoute(newRevision))
		awaitMatch(t, "proxyv2:"+p.West.Programs.VersionNew, inject)
		p.West.Run(t, p.West.Programs.IstioctlNew, "tag", "set", lab.PairTag, "--revision", newRevision, "--overwrite")
		p.West.Kubectl(t, "rollout", "restart", "statefulset/web", "-n", "shop")
		awaitConnection(t, p.East, newRevision, remotePod, true)

		defer p.East.StartMachine(t, lab.Machine{
			Name: "vm", Namespace: "shop", Address: "192.0.2.1", Revision: newRevision,
			Gateway: p.East.GatewayAddress(t),
		})()
		awaitConnection(t, p.East, newRevision, connection{"east", "vm.shop"}, true)
	})

	t.Run("the link needs a ready gateway", func(t *testing.T) {
		p.East.Kubectl(t, "annotate", "pods", "-n", "istio-system", "-l", "app="+lab.EastWestGateway,
			lab.AnnotationNeverReady+"="+lab.AnyVersion)
		awaitConnection(t, p.East, newRevision, remotePod, false)
		awaitMatch(t, `failed calling webhook.*Bad Gateway`, inject)
	})
}

// deployAcross runs one service in both clusters. Each proxy must hold its own pod and the other's gateway.
func deployAcross(t *testing.T, p *lab.Pair) {
	t.Helper()
	labs := []*lab.Lab{p.East, p.West}
	for _, l := range labs {
		l.Apply(t, pairApp)
	}
	for _, l := range labs {
		awaitRevision(t, l, "shop", lab.PairRevision, 1)
		own := l.Kubectl(t, "get", "pod", "web-0", "-n", "shop", "-o", "jsonpath={.status.podIP}")
		want := []string{own + ":80", p.Peer(l).GatewayAddress(t) + ":15443"}
		lab.Eventually(t, func() error {
			got := l.Endpoints(t, "shop", "web-0", "outbound|80||web.shop.svc.cluster.local")
			if !slices.Equal(got, want) {
				return fmt.Errorf("%s holds %s, want %s", l.Name, strings.Join(got, " "), strings.Join(want, " "))
			}
			return nil
		})
	}
}

// connection is a row of /debug/syncz.
type connection struct {
	Cluster string `json:"cluster_id"`
	Proxy   string `json:"proxy"`
}

func awaitConnection(t *testing.T, l *lab.Lab, revision string, c connection, want bool) {
	t.Helper()
	lab.Eventually(t, func() error {
		var rows []connection
		if err := json.Unmarshal([]byte(l.Debug(t, revision, "syncz")), &rows); err != nil {
			return err
		}
		if slices.Contains(rows, c) != want {
			return fmt.Errorf("%s serves %v; want %v among them: %t", revision, rows, c, want)
		}
		return nil
	})
}
