package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

const kubeGateways = "gateways.gateway.networking.k8s.io"

var nodeAgentResources = []schema.GroupVersionResource{
	{Group: "apps", Version: "v1", Resource: "daemonsets"},
	{Version: "v1", Resource: "configmaps"},
	{Version: "v1", Resource: "serviceaccounts"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterrolebindings"},
}

// webIn returns a namespace with one Deployment, web.
func webIn(namespace, label string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: Namespace
metadata: {name: %s, labels: {%s}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: %[1]s}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "shop.example/web:1.0"}]}
`, namespace, label)
}

func kubeGateway(namespace, name, label, moreSpec string) string {
	return fmt.Sprintf(`---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: %s, name: %s, labels: {%s}}
spec:
  gatewayClassName: istio
  listeners: [{name: http, port: 80, protocol: HTTP}]
  %s
`, namespace, name, label, moreSpec)
}

const waypoint = `---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: ambient, name: waypoint}
spec:
  gatewayClassName: istio-waypoint
  listeners: [{name: mesh, port: 15008, protocol: HBONE}]
`

// awaitDeployments also waits for istiod to create them.
func (c *cluster) awaitDeployments(t *testing.T, namespace string, names ...string) {
	t.Helper()
	for _, name := range names {
		lab.Eventually(t, func() error {
			deployment, err := c.Client.AppsV1().Deployments(namespace).Get(t.Context(), name, metav1.GetOptions{})
			if err == nil && deployment.Status.ReadyReplicas == 0 {
				err = fmt.Errorf("%s has no ready pod", name)
			}
			return err
		})
	}
}

// field reads a JSON path of an object in Istio's namespace.
func (c *cluster) field(t *testing.T, object, path string) string {
	t.Helper()
	return c.Kubectl(t, "get", object, "-n", istioNamespace, "-o", "jsonpath={"+path+"}")
}

func wantIn(t *testing.T, what, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%s lacks %q:\n%s", what, text, got)
		}
	}
}

func (c *cluster) wantOnlyNewRevision(t *testing.T) {
	t.Helper()
	now := c.state(t)
	equal(t, "control planes", now.Revisions, []string{c.newRevision})
	for tag := range now.Tags {
		if strings.HasPrefix(tag, "meshupgrade") {
			t.Errorf("tag %s is left", tag)
		}
	}
	c.wantValidation(t)
}

// rollouts lists whose pods were started or became ready during action, in order, as "WORKLOAD on old" or
// "WORKLOAD on new". Workloads that roll at the same time alternate, and so appear more than once.
func (c *cluster) rollouts(t *testing.T, action func()) []string {
	t.Helper()
	pods := c.Client.CoreV1().Pods(metav1.NamespaceAll)
	before, err := pods.List(t.Context(), metav1.ListOptions{})
	check(t, err)
	settled := map[types.UID]bool{}
	for _, p := range before.Items {
		settled[p.UID] = true
	}
	action()
	history, err := pods.Watch(t.Context(),
		metav1.ListOptions{ResourceVersion: before.ResourceVersion, TimeoutSeconds: ptr.To[int64](1)})
	check(t, err)
	var rollouts []string
	for event := range history.ResultChan() {
		p, ok := event.Object.(*corev1.Pod)
		if !ok {
			t.Fatalf("replaying the pods' history: %v", event.Object)
		}
		if settled[p.UID] {
			continue
		}
		settled[p.UID] = lab.PodReady(p)
		age := " on old"
		containers := slices.Concat(p.Spec.InitContainers, p.Spec.Containers)
		if slices.ContainsFunc(containers, func(container corev1.Container) bool {
			return strings.Contains(container.Image, ":"+c.Programs.VersionNew)
		}) {
			age = " on new"
		}
		rollouts = append(rollouts,
			strings.TrimSuffix(metav1.GetControllerOf(p).Name, "-"+p.Labels["pod-template-hash"])+age)
	}
	return slices.Compact(rollouts)
}
