package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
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

// selection is a scope applied to a mesh.
type selection struct {
	Scope
	held []string
}

func (p *planner) choose(scope Scope, parts waves.List) (selection, error) {
	named := scope.Namespaces
	if !scope.KeptWaves {
		named = slices.Concat(named, parts.Namespaces())
	}
	if !scope.ForSeveral && !p.Again {
		err := cmp.Or(p.checkNamespaces(named, true), p.checkNamespaces(scope.Exclude, false),
			scope.CheckSelector(p.Mesh))
		if err != nil {
			return selection{}, err
		}
	}
	for _, name := range scope.Tags {
		if tag := p.Mesh.Tag(name); !slices.Contains(p.tagsLeft(), name) &&
			(tag == nil || tag.Ours() || tag.Revision != p.to) {
			return selection{},
				fmt.Errorf("%q is not a tag of revision %s, whose tags are: %s", name, p.from, listOrNone(p.tagsLeft()))
		}
	}
	held := slices.DeleteFunc(slices.Clone(p.Record.Held), func(name string) bool {
		return slices.Contains(named, name)
	})
	for _, namespace := range snapshot.Namespaces.In(p.Mesh.Snapshot) {
		if !slices.Contains(scope.Exclude, namespace.Name) && !scope.excludes(namespace.Labels) {
			continue
		}
		if slices.Contains(named, namespace.Name) {
			return selection{},
				fmt.Errorf("namespace %s is both named and excluded; drop one of the two", namespace.Name)
		}
		held = append(held, namespace.Name)
	}
	slices.Sort(held)
	return selection{scope, slices.Compact(held)}, nil
}

func (p *planner) checkNamespaces(names []string, mustBeMeshed bool) error {
	if p.Again {
		return nil
	}
	for _, name := range names {
		if snapshot.Namespaces.Get(p.Mesh.Snapshot, "", name) == nil {
			if _, err := strconv.Atoi(name); err == nil {
				return fmt.Errorf("namespace %q does not exist; in --waves, write a share as %[1]s%%", name)
			}
			return fmt.Errorf("namespace %q does not exist; kubectl meshupgrade status lists those of the mesh", name)
		}
		if mustBeMeshed && !p.meshed(name) {
			return fmt.Errorf("nothing in namespace %s uses revision %s (it has %s); "+
				"kubectl meshupgrade status lists the namespaces that do",
				name, p.from, p.routing.NamespaceLabels(name))
		}
	}
	return nil
}

// meshed reports whether a namespace, or anything in it, is on either revision.
func (p *planner) meshed(name string) bool {
	return p.involves(p.routing.NamespaceInjector(name).Revision) ||
		slices.ContainsFunc(p.byNamespace[name], func(w *mesh.Workload) bool {
			return p.concerns(w) || w.Runs(p.from) || w.Runs(p.to)
		}) ||
		slices.ContainsFunc(p.Mesh.Gateways, func(g *mesh.KubeGateway) bool {
			return g.Namespace == name && p.involves(g.Owner)
		})
}

// covers reports whether something in a namespace, which originally followed the tag, is to move.
func (s selection) covers(namespace, tag string) bool {
	if _, held := slices.BinarySearch(s.held, namespace); held {
		return false
	}
	return s.Whole() || slices.Contains(s.Namespaces, namespace) || slices.Contains(s.Tags, tag)
}

func (p *planner) coversNamespace(s selection, name string) bool {
	a := p.namespaceSite(name)
	return s.covers(name, a.resolve(p.original(a)).tag)
}

func (p *planner) coversWorkload(s selection, w *mesh.Workload) bool {
	if a, ownLabels := p.templateSite(w); ownLabels {
		return s.covers(w.Ref.Namespace, a.resolve(p.original(a)).tag)
	}
	return p.coversNamespace(s, w.Ref.Namespace)
}

func (p *planner) coversGateway(s selection, g *mesh.KubeGateway) bool {
	a := p.gatewaySite(g)
	defer p.pretend(g.Namespace, p.original(p.namespaceSite(g.Namespace)))()
	return s.covers(g.Namespace, a.resolve(p.original(a)).tag)
}

// skipExcluded leaves a workload behind if its labels exclude it.
func (p *planner) skipExcluded(s selection, w *mesh.Workload) bool {
	if !s.ExcludesWorkload(w) {
		return false
	}
	if w.Runs(p.from) {
		reason := "its labels exclude it"
		if w.Injected() {
			reason += "; a pod that restarts by itself may still get the new proxy"
		}
		p.leave(w.Ref, reason, "run again without --exclude-selector")
	}
	return true
}

func listOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}
