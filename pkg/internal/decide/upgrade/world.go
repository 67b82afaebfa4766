// Package upgrade is the state machine that decides every upgrade. It does no I/O.
//
// Admit says whether a command may run, Decide plans it, and Run says, one request at a time, what to do next.
package upgrade

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/scope"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/record"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/source"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Intent is what the operator asks for.
type Intent struct {
	Verb Verb
	Target
	// Scope's namespaces are also those of a partial rollback.
	scope.Scope
	Turn
	Options record.Options
	// Prometheus is empty where a flag was not given. These three can hold credentials.
	Prometheus record.Prometheus
	Queries    []string
	Script     string
	// ScriptDir is where that runs, if not in the working folder.
	ScriptDir string
	// ExpectPlan is the digest of the only plan that may run.
	ExpectPlan string
	// StopAfter, if set, is the time from the start after which no wave begins. Resume is then the command to go on.
	StopAfter time.Duration
	Resume    string

	Step, NodeAgents, Evict, KeepRevision, DryRun bool
	// Command is how the journal's history names this run. It must hold no credential.
	Command string

	// recovery is set for the rollback with which a run answers a failure.
	recovery *plan.RollbackOptions
}

func (i Intent) forward() bool { return i.Verb == Canary || i.Verb == Promote }

// ahead reports whether this is the dry run of a promote whose canary has yet to run.
func (i Intent) ahead(r *record.Record) bool {
	return i.Verb == Promote && i.DryRun && i.To.Known() && !r.Active() && !i.repeats(r)
}

// Needs says how much a look must see beside the mesh and the journal.
type Needs struct {
	// Config adds all that the precheck and the preview read.
	Config bool
	// Installers adds Installed, Releases and Private. Like Callers, it adds the kinds that can name a revision.
	Installers, Callers bool
	// Peers has the mesh's other clusters read anew. A remote's primary always is.
	Peers bool
}

// covers reports whether a look has seen all that another would.
func (n Needs) covers(other Needs) bool {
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

// Verdict is how a command ends.
type Verdict struct {
	Outcome       api.Outcome
	Summary, Next string
	Problems      []api.Problem
	// Awaits is the install or the removal that only Git can make.
	Awaits []source.Change
	// Err is set with the outcome failed.
	Err error
}

const runAgain = "see to those, then run the same command again"

func fail(err error) *Verdict { return &Verdict{Outcome: api.OutcomeFailed, Err: err} }

func failf(format string, args ...any) *Verdict { return fail(fmt.Errorf(format, args...)) }

func needsPerson(summary string, problems ...api.Problem) *Verdict {
	return &Verdict{Outcome: api.OutcomeNeedsPerson, Summary: summary, Next: runAgain, Problems: problems}
}

func blocked(summary string, problems ...api.Problem) *Verdict {
	return &Verdict{Outcome: api.OutcomeBlocked, Summary: summary, Next: runAgain, Problems: problems}
}

func (v *Verdict) then(next string) *Verdict {
	v.Next = next
	return v
}
