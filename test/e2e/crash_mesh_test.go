package e2e

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

const crashJournal = "meshupgrade-journal"

const crashWorkload = `
apiVersion: v1
kind: Namespace
metadata: {name: %[1]s, labels: {istio.io/rev: %[2]s}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: %[1]s}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "shop.example/web:1.0"}]}
`

// crashMesh is the smallest mesh that needs every kind of write: two tags, a namespace
// that follows one, a namespace that names the revision, and the ingress gateway.
type crashMesh struct {
	*cluster
	overlay string
	// want holds what each command leaves when nothing disturbs it, and points what it passes.
	want   map[string]crashState
	points map[string][]cutPoint
}

func newCrashMesh(t *testing.T) *crashMesh {
	t.Helper()
	overlay, err := filepath.Abs(shop.Overlay)
	check(t, err)
	m := &crashMesh{
		cluster: newCluster(t), overlay: overlay, want: map[string]crashState{}, points: map[string][]cutPoint{},
	}
	m.Run(t, m.Programs.IstioctlOld, "install", "-y", "-f", overlay)
	m.Run(t, m.Programs.IstioctlOld, "tag", "set", "prod", "--revision", oldRevision)
	m.Apply(t, fmt.Sprintf(crashWorkload+"---", shop.ByTag, "prod")+
		fmt.Sprintf(crashWorkload, shop.ByRevision, oldRevision))
	for _, namespace := range []string{shop.ByTag, shop.ByRevision} {
		m.Kubectl(t, "rollout", "status", "deployment", "-n", namespace, "--timeout", "2m")
	}
	m.awaitValidators(t)
	m.want["rollback"] = m.crashState(t)
	return m
}

// start runs a command with the same flags each time, as resuming calls for.
func (m *crashMesh) start(t *testing.T, command string, d disturbance) *proxiedRun {
	t.Helper()
	args := []string{
		command, "--istioctl", m.Programs.IstioctlNew, "--yes", "--soak", "0s", "--timeout", "1m",
		"--max-concurrent", "1",
	}
	switch command {
	case "canary":
		args = append(args, "--skip-istioctl", "--to", m.Programs.VersionNew, "-f", m.overlay,
			"--namespaces", shop.ByTag)
	case "promote":
		args = append(args, "--skip-istioctl")
	}
	return m.startProxied(t, d, args...)
}

// finish runs a command undisturbed, and checks where it ends.
func (m *crashMesh) finish(t *testing.T, command string) {
	t.Helper()
	m.start(t, command, disturbance{}).wait(t).succeeds()
	m.wantAfter(t, command)
}

// dropLock saves the 15 s that the next run would wait for a dead one.
func (c *cluster) dropLock(t *testing.T) {
	t.Helper()
	leases := c.Client.CoordinationV1().Leases(istioNamespace)
	if err := leases.Delete(t.Context(), crashJournal, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		check(t, err)
	}
}

// crashState is all that two runs of a command must agree on.
type crashState struct {
	Setup   setup
	Proxies map[string]map[string]int
	// Objects maps Istio's objects, and the journal's Secret and Lease, to their revision.
	Objects map[string]string
	// Managers names who manages the fields of each gateway object, which decides what istioctl can change later.
	Managers map[string][]string
}

var crashResources = slices.Concat(gatewayResources, webhookResources, []schema.GroupVersionResource{
	{Version: "v1", Resource: "configmaps"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"},
	{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterrolebindings"},
})

func (m *crashMesh) crashState(t *testing.T) crashState {
	t.Helper()
	now := m.state(t)
	now.dropUndoNotes()
	s := crashState{
		Setup: now.setup, Proxies: now.proxies(), Objects: map[string]string{}, Managers: map[string][]string{},
	}
	for _, object := range slices.Concat(
		// All revisions share the base component, which stays upgraded like the CRDs in it.
		m.list(t, revisionKey+",operator.istio.io/component!=Base", crashResources...),
		m.list(t, "app.kubernetes.io/managed-by=kubectl-meshupgrade",
			schema.GroupVersionResource{Version: "v1", Resource: "secrets"},
			schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}),
	) {
		key := object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
		s.Objects[key] = object.GetLabels()[revisionKey]
		if now.Gateways[key] == nil || key == gatewayService {
			continue
		}
		for _, entry := range object.GetManagedFields() {
			if entry.Subresource == "" && entry.Manager != "kube-controller-manager" {
				s.Managers[key] = append(s.Managers[key], entry.Manager)
			}
		}
		slices.Sort(s.Managers[key])
	}
	return s
}

// finalized is a promoted state without the old revision and the journal's Secret. A mesh can only
// be finalized once, so there is no undisturbed run to compare with.
func (s crashState) finalized(newRevision string) crashState {
	s.Setup.Revisions = []string{newRevision}
	s.Setup.Webhooks, s.Objects = maps.Clone(s.Setup.Webhooks), maps.Clone(s.Objects)
	maps.DeleteFunc(s.Setup.Webhooks, func(key string, _ map[string]any) bool { return s.Objects[key] == oldRevision })
	maps.DeleteFunc(s.Objects, func(key, revision string) bool {
		return revision == oldRevision || strings.HasSuffix(key, crashJournal)
	})
	return s
}

// wantAfter allows istiod a moment, as it patches its webhooks in its own time.
func (m *crashMesh) wantAfter(t *testing.T, command string) {
	t.Helper()
	if command == "rollback" || command == "finalize" {
		equal(t, "objects with "+undoNoteKey, m.undoNoted(t), nil)
	}
	for deadline := time.Now().Add(15 * time.Second); ; time.Sleep(250 * time.Millisecond) {
		diff := cmp.Diff(m.want[command], m.crashState(t))
		if diff == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Errorf("the cluster is not as an undisturbed %s leaves it (-want +got):\n%s", command, diff)
			return
		}
	}
}
