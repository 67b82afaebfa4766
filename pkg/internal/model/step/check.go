package step

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// readOnly is for actions that only look.
type readOnly struct{ noUndo }

func (readOnly) Writes() []Write { return nil }

// Preflight makes sure, before the first write, of all that a plan needs. It reports missing rights as problems.
type Preflight struct {
	readOnly
	Rights []Write
	// Gates is nil where the plan has none.
	Gates *Gates
	Helm  []Helm
}

// Preview compares what two revisions would send to the workloads.
type Preview struct {
	readOnly
	Workloads []api.Object
	// Mesh, the revisions and the waivers are filled in just before the step runs.
	Mesh     *mesh.Mesh
	From, To string
	Waivers  []string
}

// Probe is a pod that is only ever created as a dry run, and must get a proxy of Revision.
type Probe struct {
	// Workload is a namespace where the pod stands for no workload.
	Workload  api.Object
	Namespace string
	Template  *corev1.PodTemplateSpec
	Revision  string
}

// DryRunPods sends pods through the whole admission chain, and reports the refusals.
type DryRunPods struct {
	noUndo
	Probes []Probe
}

func (d DryRunPods) Writes() (writes []Write) {
	for _, probe := range d.Probes {
		writes = append(writes, dryRunIn(probe.Namespace))
	}
	return writes
}

func podsIn(namespace string) Ref { return Ref{Object: api.Object{Kind: "Pod", Namespace: namespace}} }

func dryRunIn(namespace string) Write {
	return Write{Verb: "create", Ref: podsIn(namespace), DryRun: true}
}

// VerifyRevision shows that a revision's istiod is ready, that it injects pods, and that Istio's config is validated.
type VerifyRevision struct {
	DryRunPods
	Revision string
	// ValidateIn is the namespace for the config probes, or "" for none.
	ValidateIn string
}

func (v VerifyRevision) Writes() []Write {
	writes := v.DryRunPods.Writes()
	if v.ValidateIn != "" {
		config := RefIn(snapshot.VirtualServices.Resource, &metav1.ObjectMeta{Namespace: v.ValidateIn})
		writes = append(writes, Write{Verb: "create", Ref: config, DryRun: true})
	}
	return writes
}

// Capture looks at what a stage is about to change: how its members fare on Revision, and the objects that it replaces.
type Capture struct {
	// DryRunPods shows which pods are refused before anything has moved.
	DryRunPods
	Revision string
	Members  []Member
	Gates    Gates
	Objects  []Ref
}

// Gate watches the members of a wave for the soak, and returns its evidence.
type Gate struct {
	readOnly
	// From is the revision that the members have left for Revision.
	From, Revision string
	// ReadyOnly is set for node agents, which have no Envoy to ask.
	ReadyOnly bool
	// Members and Gates are filled in just before the step runs.
	Members []Member
	Gates   Gates
}

// Inspect reads the events and the proxy's log of one pod: of the first workload that has one on Revision.
// It never fails.
type Inspect struct {
	readOnly
	Workloads []api.Object
	Revision  string
}

// AwaitDepartures lets pods that are already terminating end.
type AwaitDepartures struct {
	readOnly
	Workloads []api.Object
}

// CheckUnused stops a run if anything depends on the revision. It is judged on a fresh look, and reaches no Driver.
type CheckUnused struct {
	readOnly
	Revision string
}
