package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
	"github.com/meshupgrade/kubectl-meshupgrade/test/shop"
)

// noStatefulSets lets the user "intern" do all that promote needs, except patching StatefulSets.
const noStatefulSets = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: intern}, rules: [
  {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]},
  {apiGroups: ["", coordination.k8s.io, admissionregistration.k8s.io, autoscaling, policy, rbac.authorization.k8s.io],
    resources: ["*"], verbs: ["*"]},
  {apiGroups: [apps], resources: [deployments, daemonsets], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: intern},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: intern},
  subjects: [{kind: User, name: intern}]}`

const policyOnInjectionLabel = `
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: from-prod, namespace: shop},
  spec: {podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {istio.io/rev: prod}}}]}]}}`

// TestWaves takes one mesh forward piece by piece. The namespaces of oddWorkloads are held until the end.
func TestWaves(t *testing.T) {
	c := newShop(t)
	fixtures := []manifest{
		namespaceWith("staging", "istio.io/rev: prod"), app{"Deployment", "staging", "web"}.with(traits{}),
		namespaceWith("fleet", "istio.io/rev: prod"),
		app{"Deployment", "fleet", "legacy"}.with(traits{labels: "tier: frozen"}),
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		fixtures = append(fixtures, app{"Deployment", "fleet", name}.
			with(traits{annotations: lab.AnnotationNeverReady + ": " + c.Programs.VersionNew}))
	}
	c.applyAll(t, append(fixtures, noStatefulSets)...)
	c.addOddWorkloads(t)
	c.canary(t).succeeds()
	c.awaitOddWorkloads(t)
	before := c.state(t)
	exclusions := []string{"--exclude-namespaces", "kinds,pins", "--exclude-selector", "tier=frozen"}
	stepwise := slices.Concat(exclusions, []string{"--waves", "staging,25%,100%", "--step"})
	held := []string{"kinds/", "pins/", "guarded/"}

	// want follows the steps, so each also checks that no other proxy has moved.
	want := before.proxies()
	wantMoved := func(t *testing.T, from, to string, pods map[string]int) {
		t.Helper()
		for namespace, count := range pods {
			want[namespace][to] += count
			if want[namespace][from] -= count; want[namespace][from] == 0 {
				delete(want[namespace], from)
			}
		}
		equal(t, "proxies", c.state(t).proxies(), want)
	}

	step(t, "an identity that lacks one right is stopped before any write", func(t *testing.T) {
		c.writesNothing(t, func() {
			report := decode[api.RunReport](c.write(t, "promote",
				append(exclusions, "--as", "intern", "-o", "json")...).exits(api.ExitBlocked))
			equal(t, "problems", report.Problems, []api.Problem{
				{Object: api.Object{Kind: "User", Name: "intern"},
					Reason: "it may not patch statefulsets.apps ledger in payments"}})
		})
	})

	step(t, "a step moves the named wave, by relabelling", func(t *testing.T) {
		c.write(t, "promote", stepwise...).succeeds().says("Strategy relabel")

		wantMoved(t, oldRevision, c.newRevision, map[string]int{"staging": 1})
		now := c.state(t)
		equal(t, "label of staging", now.Labels["staging"][revisionKey], canaryTag)
		equal(t, "tags", now.Tags, map[string]string{
			"default": oldRevision, "prod": oldRevision, canaryTag: c.newRevision,
		})
		equal(t, "injector outside the wave", c.injector(t, shop.ByTag), oldRevision)
	})

	step(t, "the next step moves up to the share", func(t *testing.T) {
		first := c.state(t).podsIn("staging/")
		c.write(t, "promote", stepwise...).succeeds()

		wantMoved(t, oldRevision, c.newRevision, map[string]int{shop.ByInjection: 3}) // 3 of 12 workloads
		equal(t, "pods of the first wave", c.state(t).podsIn("staging/"), first)
	})

	step(t, "one tag moves first, and two workloads at a time", func(t *testing.T) {
		c.Apply(t, policyOnInjectionLabel)
		batches := c.releaseInBatches(t, "fleet", 2)
		writes := c.writesOf(t, func() {
			c.write(t, "promote", "--tags", "prod", "--waves", "100%", "--max-concurrent", "2",
				"--exclude-selector", "tier=frozen").exits(api.ExitNeedsPerson).
				says("Strategy tags, because NetworkPolicy shop/from-prod", "its labels exclude it")
		})

		equal(t, "workloads moving at once", batches(), []int{2, 2})
		wantMoved(t, oldRevision, c.newRevision, map[string]int{shop.ByTag: 3, "fleet": 4})
		wantOrder(t, writes, "/istio-revision-tag-prod", "/deployments/")
		equal(t, "writes to the namespace shop", slices.Contains(writes, "patch /api/v1/namespaces/shop"), false)
		now := c.state(t)
		equal(t, "tags", []string{now.Tags["prod"], now.Tags["default"]}, []string{c.newRevision, oldRevision})
		equal(t, "excluded pods", now.podsIn(append(held, "fleet/legacy-")...),
			before.podsIn(append(held, "fleet/legacy-")...))
		for _, namespace := range []string{"kinds", "guarded"} {
			equal(t, "injector of "+namespace, c.injector(t, namespace), oldRevision)
		}
	})

	step(t, "one namespace goes back after its tag has moved", func(t *testing.T) {
		c.write(t, "rollback", "--namespaces", shop.ByTag).succeeds()

		wantMoved(t, c.newRevision, oldRevision, map[string]int{shop.ByTag: 3})
		equal(t, "tag prod", c.state(t).Tags["prod"], c.newRevision)
		equal(t, "injector", c.injector(t, shop.ByTag), oldRevision)
	})

	step(t, "the rest moves later, the gateway last, and what is held stays", func(t *testing.T) {
		staying := append([]string{shop.ByTag + "/"}, held...)
		pods := c.state(t).podsIn(staying...)
		writes := c.writesOf(t, func() {
			c.write(t, "promote", "--strategy", "relabel", "--waves", "100%").exits(api.ExitNeedsPerson).
				says("promote --namespaces shop")
		})

		wantMoved(t, oldRevision, c.newRevision, map[string]int{"fleet": 1, shop.ByRevision: 3, istioNamespace: 1})
		for _, earlier := range []string{"/deployments/stock", "/daemonsets/scanner", "/deployments/legacy",
			"/istio-revision-tag-default"} {
			wantOrder(t, writes, earlier, "/deployments/istio-ingressgateway")
		}
		wantOrder(t, writes, "/deployments/stock", "/istio-revision-tag-default")
		now := c.state(t)
		equal(t, "held pods", now.podsIn(staying...), pods)
		for _, namespace := range []string{"staging", shop.ByInjection} {
			equal(t, "labels of "+namespace, now.Labels[namespace], before.Labels[namespace])
		}
	})

	step(t, "a held namespace moves when it is named", func(t *testing.T) {
		c.write(t, "promote", "--namespaces", shop.ByTag).succeeds()

		wantMoved(t, oldRevision, c.newRevision, map[string]int{shop.ByTag: 3})
		equal(t, "labels", c.state(t).Labels[shop.ByTag], before.Labels[shop.ByTag])
	})

	c.testOddWorkloads(t)
}

// writesOf returns the writes that the API server is sent while action runs.
func (c *cluster) writesOf(t *testing.T, action func()) []string {
	t.Helper()
	before, err := c.Writes()
	check(t, err)
	action()
	after, err := c.Writes()
	check(t, err)
	return after[len(before):]
}

// wantOrder fails the test unless there are writes with both texts, and all with the first precede all with the second.
func wantOrder(t *testing.T, writes []string, first, second string) {
	t.Helper()
	has := func(text string) func(string) bool {
		return func(write string) bool { return strings.Contains(write, text) }
	}
	i := slices.IndexFunc(writes, has(second))
	if i < 0 || !slices.ContainsFunc(writes[:i], has(first)) || slices.ContainsFunc(writes[i:], has(first)) {
		t.Errorf("want %s before %s, got:\n%s", first, second, strings.Join(writes, "\n"))
	}
}

// releaseInBatches lets a namespace's never-ready pods become ready once size of them wait. The function
// that it returns tells how many waited each time.
func (c *cluster) releaseInBatches(t *testing.T, namespace string, size int) func() []int {
	pods := c.Client.CoreV1().Pods(namespace)
	waiting := func(ctx context.Context) ([]corev1.Pod, error) {
		list, err := pods.List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool {
			return proxyRevision(p) != c.newRevision || p.Annotations[lab.AnnotationNeverReady] == ""
		}), nil
	}
	var batches []int
	stop := keepDoing(t, func(ctx context.Context) error {
		if batch, err := waiting(ctx); err != nil || len(batch) < size {
			return err
		}
		time.Sleep(500 * time.Millisecond) // One too many would appear now.
		batch, err := waiting(ctx)
		batches = append(batches, len(batch))
		release := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, lab.AnnotationNeverReady)
		for _, p := range batch {
			if _, err := pods.Patch(ctx, p.Name, types.MergePatchType, release, metav1.PatchOptions{}); err != nil {
				return err
			}
		}
		return err
	})
	return func() []int { stop(); return batches }
}

// keepDoing repeats action in the background until the test ends or stop is called.
func keepDoing(t *testing.T, action func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if err := action(ctx); err != nil && ctx.Err() == nil {
				t.Error(err)
			}
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// revisionsOf returns the sorted revisions of the pods whose namespace/name starts with prefix.
func (s state) revisionsOf(prefix string) []string {
	var revisions []string
	for p := range maps.Values(s.podsIn(prefix)) {
		revisions = append(revisions, p.Revision)
	}
	slices.Sort(revisions)
	return slices.Compact(revisions)
}
