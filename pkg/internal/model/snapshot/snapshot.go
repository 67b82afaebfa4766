// Package snapshot holds the objects read from a cluster, as a value.
package snapshot

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
)

// Snapshot is what was seen of a cluster, and what could not be seen.
type Snapshot struct {
	Cluster     string
	KubeVersion string
	// Manifests is set where the objects are what a team wrote. No kind is then seen in full.
	Manifests bool
	// Format is that of the saved snapshot that was read, or 0.
	Format int

	objects map[*Resource][]metav1.Object
	unseen  map[*Resource]string
	onRead  func(*Resource)
}

// New returns a snapshot in which every kind is seen and empty.
func New() *Snapshot {
	return &Snapshot{objects: map[*Resource][]metav1.Object{}, unseen: map[*Resource]string{}}
}

// Set stores all objects of one kind, sorted so that results do not depend on their source.
func (s *Snapshot) Set(r *Resource, objects []metav1.Object) {
	slices.SortFunc(objects, compare)
	s.objects[r] = objects
}

// Put adds one object, or replaces its namesake. Clones are not affected.
func (s *Snapshot) Put(r *Resource, object metav1.Object) {
	objects := slices.Clone(s.objects[r])
	if i, found := slices.BinarySearchFunc(objects, object, compare); found {
		objects[i] = object
	} else {
		objects = slices.Insert(objects, i, object)
	}
	s.objects[r] = objects
}

// Objects returns all objects of one kind. Kind.In returns them with their type.
func (s *Snapshot) Objects(r *Resource) []metav1.Object {
	if s.onRead != nil {
		s.onRead(r)
	}
	return s.objects[r]
}

// Find returns one object, or nil. Kind.Get returns it with its type.
func (s *Snapshot) Find(r *Resource, namespace, name string) metav1.Object {
	objects := s.Objects(r)
	wanted := metav1.Object(&metav1.ObjectMeta{Namespace: namespace, Name: name})
	if i, found := slices.BinarySearchFunc(objects, wanted, compare); found {
		return objects[i]
	}
	return nil
}

// MarkUnseen records why a kind could not be read, or not all of it.
func (s *Snapshot) MarkUnseen(r *Resource, reason string) { s.unseen[r] = reason }

// Unseen returns why a kind could not be read, or "" if it was.
func (s *Snapshot) Unseen(r *Resource) string { return s.unseen[r] }

// Take replaces some kinds with what another snapshot has of them.
func (s *Snapshot) Take(other *Snapshot, kinds []*Resource) {
	for _, r := range kinds {
		s.objects[r], s.unseen[r] = other.objects[r], other.unseen[r]
	}
}

// Clone returns a copy that shares the objects themselves.
func (s *Snapshot) Clone() *Snapshot {
	clone := *s
	clone.objects, clone.unseen = maps.Clone(s.objects), maps.Clone(s.unseen)
	return &clone
}

// Observed returns a view that reports each kind read through it, so that a caller learns
// whether a decision rested on something unseen.
func (s *Snapshot) Observed(onRead func(*Resource)) *Snapshot {
	view := *s
	view.onRead = onRead
	return &view
}

func compare(a, b metav1.Object) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// Resource describes how one kind is read.
type Resource struct {
	Group, Kind, Plural string
	// Version is empty for a custom resource, which is read in whichever version is served.
	Version string
	// Selector narrows the list to the objects that matter.
	Selector string
	// Name narrows it to the objects of one name.
	Name string
	// OnDemand marks a kind that is only read when a rule of the upgrade at hand asks for it.
	OnDemand bool
	// New returns an empty object to decode into.
	New func() metav1.Object
}

// String gives the name that kubectl and RBAC use, such as "deployments.apps".
func (r *Resource) String() string {
	if r.Group == "" {
		return r.Plural
	}
	return r.Plural + "." + r.Group
}

// Ref names an object of this kind.
func (r *Resource) Ref(object metav1.Object) api.Object {
	return api.Object{Kind: r.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Kind is a Resource with the Go type of its objects.
type Kind[T metav1.Object] struct{ *Resource }

// In returns the objects of this kind, by namespace and name.
func (k Kind[T]) In(s *Snapshot) []T {
	objects := s.Objects(k.Resource)
	typed := make([]T, len(objects))
	for i, object := range objects {
		typed[i] = object.(T)
	}
	return typed
}

// Get returns one object, or nil.
func (k Kind[T]) Get(s *Snapshot, namespace, name string) T {
	object, _ := s.Find(k.Resource, namespace, name).(T)
	return object
}

var resources []*Resource

// Resources returns every kind that a snapshot can hold.
func Resources() []*Resource { return slices.Clone(resources) }

// Usual returns every kind but those that are read on demand.
func Usual() []*Resource {
	return slices.DeleteFunc(Resources(), func(r *Resource) bool { return r.OnDemand })
}

// Lookup finds a kind by its group and name, or returns nil. For a Secret it is CACerts.
func Lookup(group, kind string) *Resource {
	for _, r := range resources {
		if r.Group == group && r.Kind == kind {
			return r
		}
	}
	return nil
}

func define[T any, P interface {
	*T
	metav1.Object
}](r Resource) Kind[P] {
	r.New = func() metav1.Object { return P(new(T)) }
	resources = append(resources, &r)
	return Kind[P]{&r}
}
