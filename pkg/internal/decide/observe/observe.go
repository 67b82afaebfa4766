// Package observe holds what a decision can ask to be shown, and what it is then shown. It does no I/O.
package observe

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Needs says how much a look must see beside the mesh and the journal.
type Needs struct {
	// Config adds all that the precheck and the preview read.
	Config bool
	// Installers adds Installed, Releases and Private. Like Callers, it adds the kinds that can name a revision.
	Installers, Callers bool
	// Peers has the mesh's other clusters read anew. A remote's primary always is.
	Peers bool
}

// Covers reports whether a look has seen all that another would.
func (n Needs) Covers(other Needs) bool {
	return (n.Config || !other.Config) && (n.Installers || !other.Installers) && (n.Peers || !other.Peers) &&
		(n.Callers || n.Config || n.Installers || !other.Callers)
}

// World is the cluster at one moment.
type World struct {
	Mesh *mesh.Mesh
	// Cluster is this one as it was read alone. Among works out its Place, and Host, which is a remote's primary.
	Cluster clusters.Cluster
	Place   clusters.Place
	Host    *World
	// Record is nil where the cluster has no journal.
	Record  *record.Record
	Private record.Private
	// Installed holds the objects that istioctl owns, and Releases those of Helm that concern the mesh.
	Installed []*unstructured.Unstructured
	Releases  settings.Releases
	// Unread says why those could not be read.
	Unread error
}

// Current returns the stored record, or else the one that the mesh's objects tell of.
func (w World) Current() *record.Record {
	if w.Record != nil {
		return w.Record.Clone()
	}
	return record.Rebuild(w.Mesh)
}

// Among places a world that was read alone among the others that were given. A remote then has its primary's istiods.
func (w World) Among(others []World) World {
	var given []clusters.Cluster
	for _, other := range others {
		given = append(given, other.Cluster)
	}
	if w.Place = w.Cluster.Among(given); w.Place.Primary != nil {
		w.Host = &others[slices.IndexFunc(others, func(o World) bool { return o.Cluster.Mesh == w.Place.Primary.Mesh })]
		w.Mesh = w.Cluster.Mesh.ServedBy(w.Host.Mesh)
	}
	return w
}

// Stranded reports whether labels or tags have moved to a revision that has no ready istiod.
func (w World) Stranded() bool {
	m, r := w.Mesh, w.Current()
	if !phases.RowOf(phases.Of(r)).Cells[phases.Promote].Runs() || len(r.Edited) == 0 {
		return false
	}
	revision := m.Revision(r.ToRevision)
	return revision == nil || revision.Down()
}

// Questions are those for istioctl, helm and istiod, which only make sense once the upgrade is known.
type Questions struct {
	From, To release.Version
	// Charts are the flag's, or else the journal's. ByCharts has objects validated by their CRDs.
	Charts   string
	ByCharts bool
	// Helm is set where Helm installed the mesh.
	Helm bool
	// Version asks for the patch that --to left out, and for nothing else. Nothing is downloaded for it.
	Version bool
	// Istioctl has the target's looked for, and Precheck has its own check run.
	Istioctl, Precheck bool
	// Kinds are those that only this upgrade's rules read.
	Kinds []*snapshot.Resource
	// Install and Shared are to be rendered.
	Install *step.Install
	Shared  *settings.Request
	// UsersOf names a revision whose istiod is asked who is connected.
	UsersOf string
	// Machines asks every istiod for the proxies that have no pod.
	Machines bool
}

// Facts are the answers.
type Facts struct {
	// Version is that of the charts or the istioctl that VersionOf names. It is unknown if none is at hand.
	Version   release.Version
	VersionOf string
	Istioctl  *IstioctlCheck
	Kinds     *snapshot.Snapshot
	// Validation is nil where nothing of the target is at hand.
	Validation *precheck.Validation
	// Unrendered is set where the installer turned the settings down, for which the precheck may know a better reason.
	Rendered, Shared []*unstructured.Unstructured
	Unrendered       error
	Users            Users
	// Machines may lack some, if MachinesUnread is set.
	Machines       []clusters.Proxy
	MachinesUnread error
}

// IstioctlCheck is what istioctl's own precheck said.
type IstioctlCheck struct {
	Messages []precheck.IstioctlMessage
	Err      error
}

// Users is what one cluster can tell about a revision's users outside it.
type Users struct {
	// Proxies are connected, as pod.namespace. Unread says why that is not known.
	Proxies []string
	Unread  error
	// Watched names the clusters that its istiod says it reads.
	Watched []string
}
