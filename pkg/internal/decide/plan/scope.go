package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func (p *planner) choose(s scope.Scope, parts waves.List) (scope.Selection, error) {
	named := s.Namespaces
	if !s.KeptWaves {
		named = slices.Concat(named, parts.Namespaces())
	}
	if !s.ForSeveral && !p.Again {
		err := cmp.Or(p.checkNamespaces(named, true), p.checkNamespaces(s.Exclude, false),
			s.CheckSelector(p.Mesh))
		if err != nil {
			return scope.Selection{}, err
		}
	}
	for _, name := range s.Tags {
		if tag := p.Mesh.Tag(name); !slices.Contains(p.tagsLeft(), name) &&
			(tag == nil || tag.Ours() || tag.Revision != p.to) {
			return scope.Selection{},
				fmt.Errorf("%q is not a tag of revision %s, whose tags are: %s", name, p.from, listOrNone(p.tagsLeft()))
		}
	}
	return s.Select(p.Mesh, p.Record.Held, named)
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

func (p *planner) coversNamespace(s scope.Selection, name string) bool {
	a := p.namespaceSite(name)
	return s.Covers(name, a.resolve(p.original(a)).tag)
}

func (p *planner) coversWorkload(s scope.Selection, w *mesh.Workload) bool {
	if a, ownLabels := p.templateSite(w); ownLabels {
		return s.Covers(w.Ref.Namespace, a.resolve(p.original(a)).tag)
	}
	return p.coversNamespace(s, w.Ref.Namespace)
}

func (p *planner) coversGateway(s scope.Selection, g *mesh.KubeGateway) bool {
	a := p.gatewaySite(g)
	defer p.pretend(g.Namespace, p.original(p.namespaceSite(g.Namespace)))()
	return s.Covers(g.Namespace, a.resolve(p.original(a)).tag)
}

// skipExcluded leaves a workload behind if its labels exclude it.
func (p *planner) skipExcluded(s scope.Selection, w *mesh.Workload) bool {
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
