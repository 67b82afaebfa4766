// Package meshtest builds snapshots that look like real clusters, for the tests of pure packages.
//
// Calls act in order, as they would on a cluster: a workload's pods get the proxy that the webhooks
// and labels of that moment give them, and keep it until Restart.
package meshtest

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// The names and versions that Shop uses.
const (
	IstioNamespace  = "istio-system"
	Old, OldVersion = "1-31-0", "1.31.0"
	New, NewVersion = "1-32-0", "1.32.0"
)

// Builder collects objects. It fails the test when asked for something impossible.
type Builder struct {
	t        testing.TB
	snapshot *snapshot.Snapshot
	versions map[string]string
	site     Site
	// routing is dropped whenever an object that it rests on changes.
	routing  *mesh.Routing
	rollouts int
}

// Cluster returns a cluster without Istio.
func Cluster(t testing.TB) *Builder {
	b := &Builder{t: t, snapshot: snapshot.New(), versions: map[string]string{}}
	b.snapshot.Cluster, b.snapshot.KubeVersion = "test", "v1.35.0"
	return b.Namespace("kube-system").Namespace(IstioNamespace)
}

// Shop returns a mesh on revision Old with the tags default and stable, istioctl's ingress gateway, and
// Deployments shop/web (by tag stable), payments/api (by istio-injection) and stock/db (by literal revision).
func Shop(t testing.TB) *Builder {
	return Cluster(t).Revision(Old, OldVersion).Tag(mesh.Default, Old).Tag("stable", Old).IngressGateway(Old).
		Namespace("shop", "istio.io/rev=stable").Deployment("shop", "web", Replicas(2)).
		Namespace("payments", "istio-injection=enabled").Deployment("payments", "api").
		Namespace("stock", "istio.io/rev="+Old).Deployment("stock", "db")
}

// Snapshot returns the objects so far. Later calls on the builder do not change it.
func (b *Builder) Snapshot() *snapshot.Snapshot { return b.snapshot.Clone() }

// Mesh works out the mesh from the objects so far.
func (b *Builder) Mesh() *mesh.Mesh {
	b.t.Helper()
	m, err := mesh.Build(b.Snapshot(), IstioNamespace)
	b.check(err)
	return m
}

// Namespace adds a namespace, or replaces its labels, given as key=value.
func (b *Builder) Namespace(name string, labels ...string) *Builder {
	return b.Put(snapshot.Namespaces.Resource, &corev1.Namespace{
		ObjectMeta: meta("", name, append(labels, corev1.LabelMetadataName+"="+name)...),
	})
}

// Put adds an object, or replaces its namesake.
func (b *Builder) Put(r *snapshot.Resource, object metav1.Object) *Builder {
	b.snapshot.Put(r, object)
	return b.changed(r)
}

// Remove deletes one object, and nothing that it owns.
func (b *Builder) Remove(r *snapshot.Resource, namespace, name string) *Builder {
	b.t.Helper()
	if b.removeIf(r, func(o metav1.Object) bool { return o.GetNamespace() == namespace && o.GetName() == name }) == 0 {
		b.t.Fatalf("no %s %s/%s to remove", r.Kind, namespace, name)
	}
	return b
}

// Unseen makes a kind unreadable, as a lack of permission would.
func (b *Builder) Unseen(r *snapshot.Resource) *Builder {
	b.snapshot.Set(r, nil)
	b.snapshot.MarkUnseen(r, "forbidden")
	return b.changed(r)
}

// KubeVersion sets the API server's version.
func (b *Builder) KubeVersion(version string) *Builder {
	b.snapshot.KubeVersion = version
	return b
}

// YAML adds the objects of a stream of manifests as they are; workloads get no pods.
func (b *Builder) YAML(text string) *Builder {
	b.t.Helper()
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return b
		}
		b.check(err)
		if len(raw) == 0 {
			continue
		}
		var header metav1.TypeMeta
		b.check(json.Unmarshal(raw, &header))
		r := snapshot.Lookup(header.GroupVersionKind().Group, header.Kind)
		if r == nil {
			b.t.Fatalf("a snapshot holds no %s of %s", header.Kind, header.APIVersion)
			return b
		}
		object := r.New()
		b.check(json.Unmarshal(raw, object))
		if r == snapshot.CACerts.Resource && object.GetName() != r.Name {
			r = snapshot.RemoteSecrets.Resource
		}
		b.Put(r, object)
	}
}

// Edit replaces an object with a changed copy.
func Edit[T metav1.Object](b *Builder, kind snapshot.Kind[T], namespace, name string, change func(T)) {
	b.t.Helper()
	encoded, err := json.Marshal(kind.Get(b.snapshot, namespace, name))
	b.check(err)
	object := kind.New()
	b.check(json.Unmarshal(encoded, object))
	if object.GetName() == "" {
		b.t.Fatalf("no %s %s/%s to edit", kind.Kind, namespace, name)
	}
	change(object.(T))
	b.Put(kind.Resource, object)
}

func (b *Builder) removeIf(r *snapshot.Resource, match func(metav1.Object) bool) (removed int) {
	var kept []metav1.Object
	for _, object := range b.snapshot.Objects(r) {
		if match(object) {
			removed++
		} else {
			kept = append(kept, object)
		}
	}
	b.snapshot.Set(r, kept)
	b.changed(r)
	return removed
}

func (b *Builder) changed(r *snapshot.Resource) *Builder {
	switch r {
	case snapshot.Namespaces.Resource, snapshot.ConfigMaps.Resource, snapshot.MutatingWebhooks.Resource,
		snapshot.ValidatingWebhooks.Resource, snapshot.Services.Resource:
		b.routing = nil
	}
	return b
}

func (b *Builder) route() *mesh.Routing {
	if b.routing == nil {
		b.routing = b.Mesh().Routing
	}
	return b.routing
}

// has asks the table about a revision. One that is not installed counts as recent.
func (b *Builder) has(revision string, c release.Capability) bool {
	return versionOf(b.versions[revision]).Has(c)
}

func versionOf(text string) release.Version {
	version, _ := release.Parse(text) // What is no version is not known.
	return version
}

func (b *Builder) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func meta(namespace, name string, labels ...string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: pairs(labels...)}
}

func pairs(list ...string) map[string]string {
	set := map[string]string{}
	for _, pair := range list {
		key, value, _ := strings.Cut(pair, "=")
		set[key] = value
	}
	return set
}
