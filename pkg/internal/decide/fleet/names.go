package fleet

import (
	"fmt"
	"slices"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/waves"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// checkNames finds a namespace, tag or selector that fits no cluster. One that cannot be read may have them all.
func checkNames(given []Cluster) error {
	if slices.ContainsFunc(given, func(c Cluster) bool { return c.Unread != nil }) {
		return nil
	}
	intent := given[0].Intent
	named := intent.Namespaces
	if intent.Options.Waves != nil {
		parts, _ := waves.Parse(*intent.Options.Waves) // The flag was checked.
		named = slices.Concat(named, parts.Namespaces())
	}
	for _, each := range []struct {
		what  string
		names []string
		has   func(Cluster, string) bool
	}{
		{"meshed namespace", named, Cluster.meshes},
		{"namespace", intent.Exclude, func(c Cluster, name string) bool {
			return snapshot.Namespaces.Get(c.World.Mesh.Snapshot, "", name) != nil
		}},
		{"tag", intent.Tags, func(c Cluster, name string) bool { return c.World.Mesh.Tag(name) != nil }},
	} {
		for _, name := range each.names {
			if !slices.ContainsFunc(given, func(c Cluster) bool { return each.has(c, name) }) {
				return fmt.Errorf("none of these clusters has a %s %q; %s status -o wide lists those of each",
					each.what, name, phases.Plugin)
			}
		}
	}
	var meshes []*mesh.Mesh
	for _, c := range given {
		meshes = append(meshes, c.World.Mesh)
	}
	return intent.CheckSelector(meshes...)
}

// meshes reports whether anything in a namespace has a proxy, or would get one.
func (c Cluster) meshes(name string) bool {
	m := c.World.Mesh
	return snapshot.Namespaces.Get(m.Snapshot, "", name) != nil && m.Routing.NamespaceInjector(name).Revision != "" ||
		slices.ContainsFunc(m.Workloads, func(w *mesh.Workload) bool { return w.Ref.Namespace == name && w.HasProxy() })
}
