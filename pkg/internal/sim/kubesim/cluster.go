// Package kubesim is a cluster in memory that carries out the actions of a plan: an API server with its admission
// chain, the controllers, istiod and Helm. It has a counter for a clock, and no goroutine.
//
// It imports no planner, so their own tests can use it, and it never asks mesh.Routing what a webhook does.
package kubesim

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

// Cluster holds the objects. They are replaced and never changed, so a snapshot stays as it was taken.
type Cluster struct {
	// Intercept, if set, stands between an action and each of its writes. It calls store to let one through.
	Intercept func(w Write, store func()) error
	// OnPod, if set, sees each pod that a controller creates.
	OnPod func(workload api.Object, revision string)
	// Blind names a gate that cannot look.
	Blind string
	Links

	t        testing.TB
	objects  *snapshot.Snapshot
	releases map[mesh.ReleaseName]*helmRelease
	troubles map[subject]Trouble
	rollouts map[api.Object]*rollout
	doing    step.Action
	// clock counts ticks, and serial objects. Nothing is left for a controller to do while quiet is set.
	clock, serial, addresses int
	quiet                    bool
}

// Write is one request that changes an object. Before is nil for a new object, and After for a deleted one.
// Both are nil for Helm's record of a release.
type Write struct {
	step.Ref
	Verb          string
	Before, After metav1.Object
	Action        step.Action
}

// New returns a cluster with the builder's objects. Later calls on the builder do not change it.
func New(t testing.TB, b *meshtest.Builder) *Cluster {
	c := &Cluster{
		t: t, objects: b.Snapshot(), releases: map[mesh.ReleaseName]*helmRelease{},
		troubles: map[subject]Trouble{}, rollouts: map[api.Object]*rollout{},
		Links: Links{Site: b.Site(), Unsynced: map[string]*Cluster{}, Lost: map[string]*Cluster{}},
	}
	for _, r := range snapshot.Resources() {
		objects := slices.Clone(c.objects.Objects(r))
		for i, object := range objects {
			objects[i] = c.stamped(shallow(object), nil)
		}
		c.objects.Set(r, objects)
	}
	c.adoptPods()
	c.Settle()
	return c
}

// Snapshot returns the objects as they are now.
func (c *Cluster) Snapshot() *snapshot.Snapshot { return c.objects.Clone() }

// Mesh works out the mesh from them.
func (c *Cluster) Mesh() *mesh.Mesh {
	m, _ := mesh.Build(c.Snapshot(), meshtest.IstioNamespace) // It only fails to find the namespace.
	return m
}

// Clock returns the number of ticks so far.
func (c *Cluster) Clock() int { return c.clock }

// Get returns an object, or nil. It must not be changed.
func (c *Cluster) Get(ref step.Ref) metav1.Object {
	if r := snapshot.Lookup(ref.Group, ref.Kind); r != nil {
		return c.objects.Find(r, ref.Namespace, ref.Name)
	}
	return nil
}

// Installed returns the objects that istioctl owns.
func (c *Cluster) Installed() (objects []*unstructured.Unstructured) {
	for _, r := range snapshot.MeshResources() {
		for _, object := range c.objects.Objects(r) {
			if object.GetLabels()[mesh.OwnerNamespaceLabel] != "" {
				objects = append(objects, Loose(r, object))
			}
		}
	}
	return objects
}

// Put adds or replaces an object as someone else would. The cluster keeps it.
func (c *Cluster) Put(r *snapshot.Resource, object metav1.Object) {
	c.objects.Put(r, c.stamped(object, c.objects.Find(r, object.GetNamespace(), object.GetName())))
	c.stir()
}

// Remove deletes an object as someone else would. A controller's pods follow, and so does all in a namespace.
func (c *Cluster) Remove(r *snapshot.Resource, namespace, name string) {
	c.removeIf(r, func(o metav1.Object) bool { return o.GetNamespace() == namespace && o.GetName() == name })
	switch r {
	case snapshot.Namespaces.Resource:
		for _, kind := range snapshot.Resources() {
			c.removeIf(kind, func(o metav1.Object) bool { return o.GetNamespace() == name })
		}
	case snapshot.KubeGateways.Resource:
		c.Remove(snapshot.Deployments.Resource, namespace, name+"-istio")
	case snapshot.Pods.Resource:
	default:
		for _, pod := range c.Pods(api.Object{Kind: r.Kind, Namespace: namespace, Name: name}) {
			c.Remove(snapshot.Pods.Resource, namespace, pod.Name)
		}
	}
}

// Edit replaces an object with a changed copy, as someone else would. It does nothing if the object is gone.
func Edit[T metav1.Object](c *Cluster, kind snapshot.Kind[T], namespace, name string, change func(T)) {
	if found := c.objects.Find(kind.Resource, namespace, name); found != nil {
		object := step.Convert(found, kind.New())
		change(object.(T))
		c.Put(kind.Resource, object)
	}
}

func (c *Cluster) removeIf(r *snapshot.Resource, match func(metav1.Object) bool) {
	c.objects.Set(r, slices.DeleteFunc(slices.Clone(c.objects.Objects(r)), match))
	c.stir()
}

// stamped fills in what the API server keeps. Every write counts as a change of the spec.
func (c *Cluster) stamped(object, earlier metav1.Object) metav1.Object {
	if earlier != nil {
		object.SetUID(earlier.GetUID())
		object.SetGeneration(earlier.GetGeneration() + 1)
		object.SetCreationTimestamp(earlier.GetCreationTimestamp())
		return object
	}
	c.serial++
	object.SetUID(types.UID(fmt.Sprint("uid-", c.serial)))
	object.SetGeneration(1)
	object.SetCreationTimestamp(metav1.NewTime(time.Unix(int64(c.clock+1), 0)))
	return object
}

// write stores an object, or deletes it if after is nil.
func (c *Cluster) write(verb string, ref step.Ref, after metav1.Object) error {
	r := snapshot.Lookup(ref.Group, ref.Kind)
	return c.request(Write{Ref: ref, Verb: verb, Before: c.Get(ref), After: after}, func() {
		if after == nil {
			c.Remove(r, ref.Namespace, ref.Name)
		} else {
			c.Put(r, after)
		}
	})
}

func (c *Cluster) request(w Write, store func()) error {
	if w.Action = c.doing; c.Intercept != nil {
		return c.Intercept(w, store)
	}
	store()
	return nil
}

// Loose returns an object in the form that carries its own kind.
func Loose(r *snapshot.Resource, object metav1.Object) *unstructured.Unstructured {
	loose := &unstructured.Unstructured{Object: contentOf(object)}
	loose.SetGroupVersionKind(schema.GroupVersionKind{Group: r.Group, Version: "v1", Kind: r.Kind})
	return loose
}
