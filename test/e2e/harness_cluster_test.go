package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

const (
	istioNamespace = "istio-system"
	revisionKey    = "istio.io/rev"
	tagKey         = "istio.io/tag"
	canaryTag      = "meshupgrade-canary"
	oldRevision    = shop.Revision

	// The ingress gateway, as a prefix for state.podsIn and a key of state.Gateways.
	gatewayPods    = istioNamespace + "/istio-ingressgateway-"
	gatewayService = "Service " + istioNamespace + "/istio-ingressgateway"
)

// cluster is a lab that the plugin is run against.
type cluster struct {
	*lab.Lab
	// newRevision is the name that canary gives the new control plane by default.
	newRevision string
}

// newCluster starts a lab without Istio. Each test has its own, so they run side by side, one for each core.
func newCluster(t *testing.T) *cluster {
	t.Helper()
	return newClusterWith(t, lab.Options{})
}

func newClusterWith(t *testing.T, options lab.Options) *cluster {
	t.Helper()
	t.Parallel()
	l := lab.NewWithOptions(t, options)
	return &cluster{Lab: l, newRevision: strings.ReplaceAll(l.Programs.VersionNew, ".", "-")}
}

// newShop starts a lab with examples/shop on the old Istio.
func newShop(t *testing.T) *cluster {
	t.Helper()
	c := newCluster(t)
	c.installShop(t)
	return c
}

func (c *cluster) installShop(t *testing.T) {
	t.Helper()
	for _, command := range shop.Install(c.Programs) {
		c.Run(t, command[0], command[1:]...)
	}
	c.awaitValidators(t)
}

// awaitValidators waits for istiod's last write after an install: making its validators fail closed.
func (c *cluster) awaitValidators(t *testing.T) {
	t.Helper()
	lab.Eventually(t, func() error {
		list, err := c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().
			List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, configuration := range list.Items {
			for _, webhook := range configuration.Webhooks {
				if *webhook.FailurePolicy != admissionv1.Fail {
					return fmt.Errorf("%s still fails open", configuration.Name)
				}
			}
		}
		return nil
	})
}

// canary runs canary to the new Istio with the shop's overlay.
func (c *cluster) canary(t *testing.T, args ...string) result {
	t.Helper()
	return c.write(t, "canary", append([]string{"--to", c.Programs.VersionNew, "-f", shop.Overlay}, args...)...)
}

// step runs a subtest that later ones build on, so its failure ends the test.
func step(t *testing.T, name string, test func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, test) {
		t.FailNow()
	}
}

// writesNothing fails the test if the API server is sent any write while action runs.
func (c *cluster) writesNothing(t *testing.T, action func()) {
	t.Helper()
	before, err := c.Writes()
	check(t, err)
	action()
	after, err := c.Writes()
	check(t, err)
	if writes := after[len(before):]; len(writes) > 0 {
		t.Errorf("want no write, got:\n%s", strings.Join(writes, "\n"))
	}
}

// injector returns the revision that injects a new pod in namespace, or "" for none.
func (c *cluster) injector(t *testing.T, namespace string) string {
	t.Helper()
	pod, err := c.Client.CoreV1().Pods(namespace).Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "shop.example/probe:1.0"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	check(t, err)
	return pod.Annotations[revisionKey]
}

// wantValidation fails the test unless istiod admits valid Istio config and rejects invalid config.
func (c *cluster) wantValidation(t *testing.T) {
	t.Helper()
	resource := schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1", Resource: "destinationrules"}
	submit := func(host string) error {
		_, err := c.Dynamic.Resource(resource).Namespace(metav1.NamespaceDefault).Create(t.Context(),
			&unstructured.Unstructured{Object: map[string]any{
				"apiVersion": resource.GroupVersion().String(),
				"kind":       "DestinationRule",
				"metadata":   map[string]any{"name": "probe"},
				"spec":       map[string]any{"host": host},
			}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	if err := submit("web"); err != nil {
		t.Errorf("valid config: %v", err)
	}
	err := submit("not a host")
	if !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), "validation.istio.io") {
		t.Errorf("invalid config: got %v, want istiod's webhook to deny it", err)
	}
}

// wantShopOn fails the test unless the whole shop, gateway included, runs on revision and nothing else is installed.
func (c *cluster) wantShopOn(t *testing.T, revision string) {
	t.Helper()
	now := c.state(t)
	equal(t, "control planes", now.Revisions, []string{revision})
	equal(t, "tags", now.Tags, map[string]string{"default": revision, "prod": revision})
	equal(t, "proxies", now.proxies(), shopProxies(revision))
	for _, namespace := range []string{shop.ByTag, shop.ByInjection, shop.ByRevision} {
		equal(t, "injector of "+namespace, c.injector(t, namespace), revision)
	}
	c.wantValidation(t)
	routes := c.Run(t, c.Programs.IstioctlNew, "proxy-config", "routes",
		"deployment/istio-ingressgateway."+istioNamespace)
	if !strings.Contains(routes, "web.shop") {
		t.Errorf("the ingress gateway has no route to the shop:\n%s", routes)
	}
}

// shopProxies is what state.proxies returns for a shop that is all on revision.
func shopProxies(revision string) map[string]map[string]int {
	return map[string]map[string]int{
		istioNamespace:   {revision: 1},
		shop.ByTag:       {revision: 3},
		shop.ByInjection: {revision: 3},
		shop.ByRevision:  {revision: 3},
	}
}

// tempFile returns the path of a new file with the given content.
func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
