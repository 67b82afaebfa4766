package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const bothContexts = "--contexts=east,west"

const pairShop = `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop},
  spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}`

// pairMesh is one mesh in two clusters. Each has the pod shop/web-0, of one service, which follows the tag prod.
type pairMesh struct {
	*lab.Pair
	east, west  *cluster
	newRevision string
	// overlays is the -f that gives each cluster its own.
	overlays string
	// addresses are those that the east-west gateways began with, by cluster.
	addresses map[string]string
	// credentials are the remote Secrets' tokens, and their contents as the API server gives them.
	credentials []string
}

func newPairMesh(t *testing.T, topology lab.Topology) *pairMesh {
	t.Helper()
	t.Parallel()
	p := lab.NewPair(t)
	check(t, p.Install(t.Context(), topology))
	return deployOn(t, p)
}

// deployOn adds the workloads to a pair that has its Istio.
func deployOn(t *testing.T, p *lab.Pair) *pairMesh {
	t.Helper()
	revision, dir := strings.ReplaceAll(p.East.Programs.VersionNew, ".", "-"), t.TempDir()
	m := &pairMesh{
		Pair: p, east: &cluster{p.East, revision}, west: &cluster{p.West, revision}, newRevision: revision,
		overlays: filepath.Join(dir, "{context}", "istio.yaml"), addresses: map[string]string{},
	}
	for _, c := range m.both() {
		check(t, os.Mkdir(filepath.Join(dir, c.Name), 0o700))
		check(t, os.Symlink(p.Overlay(c.Lab), filepath.Join(dir, c.Name, "istio.yaml")))
		c.applyAll(t, namespaceWith("shop", revisionKey+": "+lab.PairTag), pairShop,
			app{"StatefulSet", "shop", "web"}.with(traits{}))
		m.addresses[c.Name] = c.GatewayAddress(t)
		m.credentials = append(m.credentials, c.remoteCredentials(t)...)
	}
	for _, c := range m.both() {
		c.Kubectl(t, "rollout", "status", "statefulset/web", "-n", "shop", "--timeout", "2m")
	}
	m.east.awaitValidators(t)
	m.wantOn(t, oldRevision)
	return m
}

func (m *pairMesh) both() []*cluster { return []*cluster{m.east, m.west} }

func (c *cluster) secrets(t *testing.T, selector string) []corev1.Secret {
	t.Helper()
	list, err := c.Client.CoreV1().Secrets(istioNamespace).
		List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	check(t, err)
	return list.Items
}

func (c *cluster) remoteCredentials(t *testing.T) (credentials []string) {
	t.Helper()
	for _, secret := range c.secrets(t, "istio/multiCluster=true") {
		for _, content := range secret.Data {
			kubeconfig, err := clientcmd.Load(content)
			check(t, err)
			for _, user := range kubeconfig.AuthInfos {
				credentials = append(credentials, user.Token, base64.StdEncoding.EncodeToString(content))
			}
		}
	}
	return credentials
}

func (m *pairMesh) wantNoCredential(t *testing.T, where, text string) {
	t.Helper()
	if slices.ContainsFunc(m.credentials, func(credential string) bool { return strings.Contains(text, credential) }) {
		t.Errorf("%s holds a remote Secret's token", where)
	}
}

func (m *pairMesh) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := m.east.Command(t.Context(), plugin, args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+m.Kubeconfig)
	return cmd
}

func (m *pairMesh) run(t *testing.T, args ...string) result {
	t.Helper()
	r := finish(t, m.command(t, args...))
	m.wantNoCredential(t, "the output", r.stdout+r.stderr)
	return r
}

// args completes the command line of a writing command, but for its clusters. Flags in more win.
func (m *pairMesh) args(command string, more ...string) []string {
	args := []string{command, "--istioctl", m.east.Programs.IstioctlNew, "--yes", "--soak", "0s", "--timeout", "40s"}
	switch command {
	case "canary":
		args = append(args, "--skip-istioctl", "--to", m.east.Programs.VersionNew)
	case "promote":
		args = append(args, "--skip-istioctl", "--waves", "100%")
	}
	return append(args, more...)
}

// write runs a writing command on both clusters.
func (m *pairMesh) write(t *testing.T, command string, more ...string) result {
	t.Helper()
	return m.run(t, append(m.args(command, more...), bothContexts)...)
}

// writeDisturbed is write with a proxy before one of the clusters. at is called around each write to that.
func (m *pairMesh) writeDisturbed(
	t *testing.T, c *cluster, at func(*proxiedRun, cutPoint), command string, more ...string,
) result {
	t.Helper()
	args := append(m.args(command, more...), bothContexts)
	r := c.startProxied(t, disturbance{kubeconfig: m.Kubeconfig, at: at}, args...).wait(t)
	m.wantNoCredential(t, "the output", r.stdout+r.stderr)
	return r
}

// writesOf lists what both API servers are sent while action runs, in order.
func (m *pairMesh) writesOf(t *testing.T, action func()) []string {
	t.Helper()
	before, err := m.Writes()
	check(t, err)
	action()
	after, err := m.Writes()
	check(t, err)
	return after[len(before):]
}

func (m *pairMesh) writesNothing(t *testing.T, action func()) {
	t.Helper()
	equal(t, "writes", strings.Join(m.writesOf(t, action), "\n"), "")
}

// turnsIn names the clusters of the writes that hold a text, once for each run of them.
func turnsIn(writes []string, text string) (turns []string) {
	for _, write := range writes {
		if name, _, _ := strings.Cut(write, " "); strings.Contains(write, text) {
			turns = append(turns, name)
		}
	}
	return slices.Compact(turns)
}

// wantOn fails the test unless every proxy of both clusters is ready on revision, and the mesh is whole.
func (m *pairMesh) wantOn(t *testing.T, revision string) {
	t.Helper()
	for _, c := range m.both() {
		c.wantPairShopOn(t, revision)
	}
	m.wantWhole(t)
}

func (c *cluster) wantPairShopOn(t *testing.T, revision string) {
	t.Helper()
	equal(t, "proxies of "+c.Name, c.state(t).proxies(),
		map[string]map[string]int{istioNamespace: {revision: 1}, "shop": {revision: 1}})
	equal(t, "injector of "+c.Name, c.injector(t, "shop"), revision)
}

// wantWhole waits until each cluster's proxy holds its own pod, and the address that the other's gateway began with.
// It also searches the journals for credentials.
func (m *pairMesh) wantWhole(t *testing.T) {
	t.Helper()
	for _, c := range m.both() {
		equal(t, "address of the gateway of "+c.Name, c.GatewayAddress(t), m.addresses[c.Name])
		web, err := c.Client.CoreV1().Pods("shop").Get(t.Context(), "web-0", metav1.GetOptions{})
		check(t, err)
		want := []string{web.Status.PodIP + ":80", m.addresses[m.Peer(c.Lab).Name] + ":15443"}
		lab.Eventually(t, func() error {
			got := c.Endpoints(t, "shop", "web-0", "outbound|80||web.shop.svc.cluster.local")
			if !slices.Equal(got, want) {
				return fmt.Errorf("the proxy of %s holds %q, want %q", c.Name, got, want)
			}
			return nil
		})
		m.wantNoCredential(t, "a ConfigMap of "+c.Name, fmt.Sprint(c.list(t, "", configMapResource)))
		for _, secret := range c.secrets(t, "") {
			if strings.Contains(secret.Name, "meshupgrade") {
				m.wantNoCredential(t, "Secret "+secret.Name, fmt.Sprintf("%s", secret.Data))
			}
		}
	}
}

var (
	configMapResource = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	// revisionResources are the kinds that a revision has in a primary or a remote.
	revisionResources = slices.Concat(webhookResources, []schema.GroupVersionResource{
		services, deployments, configMapResource,
		{Group: "discovery.k8s.io", Version: "v1", Resource: "endpointslices"},
		{Group: "networking.istio.io", Version: "v1", Resource: "virtualservices"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterrolebindings"},
	})
)

// wantGone waits until a cluster has nothing that is named for a revision, or leads to its istiod.
func (c *cluster) wantGone(t *testing.T, revision string) {
	t.Helper()
	lab.Eventually(t, func() error {
		for key, object := range stable(c.list(t, "", revisionResources...)) {
			named, leads := strings.Contains(key, revision), strings.Contains(fmt.Sprint(object), "istiod-"+revision)
			if strings.HasPrefix(key, "ConfigMap ") {
				// Leader elections and the journal stay.
				named, leads = named && !strings.Contains(key, "leader") && !strings.Contains(key, "election"), false
			}
			if named || leads {
				return fmt.Errorf("%s still has %s", c.Name, key)
			}
		}
		return nil
	})
}

// statesIn maps each context of a report to its state.
func statesIn(r result) map[string]api.ClusterState {
	r.t.Helper()
	states := map[string]api.ClusterState{}
	for _, c := range decode[api.ClustersReport](r).Clusters {
		states[c.Context] = c.State
	}
	return states
}
