// Package scope says which part of a mesh a command moves.
package scope

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Scope says what a command moves. Without namespaces or tags, that is the whole mesh.
type Scope struct {
	Namespaces, Tags []string
	// Exclude holds namespaces on the old revision until they are named.
	Exclude []string
	// ExcludeLabels does the same for the namespaces that it matches, and skips matching workloads. It may be nil.
	ExcludeLabels labels.Selector
	// KeptWaves is set where the waves are an earlier run's. They then release no hold, and may name what is gone.
	KeptWaves bool
	// ForSeveral is set where several clusters were given the same waves and exclusions, which need fit only one.
	ForSeveral bool
}

// Whole reports whether the scope is not narrowed to some namespaces or tags.
func (s Scope) Whole() bool { return len(s.Namespaces) == 0 && len(s.Tags) == 0 }

func (s Scope) excludes(objectLabels map[string]string) bool {
	return s.ExcludeLabels != nil && s.ExcludeLabels.Matches(labels.Set(objectLabels))
}

// ExcludesWorkload reports whether ExcludeLabels matches a workload or its pods.
func (s Scope) ExcludesWorkload(w *mesh.Workload) bool {
	return s.excludes(w.Template.Labels) || w.Object != nil && s.excludes(w.Object.GetLabels())
}

// CheckSelector finds an ExcludeLabels that matches nothing in any of the meshes.
func (s Scope) CheckSelector(meshes ...*mesh.Mesh) error {
	excluded := func(namespace *corev1.Namespace) bool { return s.excludes(namespace.Labels) }
	if s.ExcludeLabels == nil || slices.ContainsFunc(meshes, func(m *mesh.Mesh) bool {
		return slices.ContainsFunc(m.Workloads, s.ExcludesWorkload) ||
			slices.ContainsFunc(snapshot.Namespaces.In(m.Snapshot), excluded)
	}) {
		return nil
	}
	return fmt.Errorf("--exclude-selector %s matches no namespace and no workload; correct it, or leave it out",
		s.ExcludeLabels)
}

// Selection is a scope applied to a mesh.
type Selection struct {
	Scope
	// Held are the namespaces that stay on the old revision, sorted.
	Held []string
}

// Covers reports whether something in a namespace, which originally followed the tag, is to move.
func (s Selection) Covers(namespace, tag string) bool {
	if _, held := slices.BinarySearch(s.Held, namespace); held {
		return false
	}
	return s.Whole() || slices.Contains(s.Namespaces, namespace) || slices.Contains(s.Tags, tag)
}

// Select adds the exclusions to the namespaces that were held before, and releases those that are named.
func (s Scope) Select(m *mesh.Mesh, before, named []string) (Selection, error) {
	held := slices.DeleteFunc(slices.Clone(before), func(name string) bool {
		return slices.Contains(named, name)
	})
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		if !slices.Contains(s.Exclude, namespace.Name) && !s.excludes(namespace.Labels) {
			continue
		}
		if slices.Contains(named, namespace.Name) {
			return Selection{},
				fmt.Errorf("namespace %s is both named and excluded; drop one of the two", namespace.Name)
		}
		held = append(held, namespace.Name)
	}
	slices.Sort(held)
	return Selection{s, slices.Compact(held)}, nil
}
