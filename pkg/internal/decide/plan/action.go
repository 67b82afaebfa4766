package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

// Action is what the executor does for a step. Doing one twice is harmless.
type Action interface{ action() }

// Create makes an object.
type Create struct {
	Object *unstructured.Unstructured
	// Lasting is set for an object that outlives the upgrade, which rollback must be told about.
	Lasting bool
}

// Delete removes an object, unless it has been replaced since it was shown.
type Delete struct {
	Target
	UID types.UID
	// IfAllWent is set where the object is only unused if no earlier step had to be skipped.
	IfAllWent bool
}

// Install installs the new control plane, and reads back what the installer did.
type Install struct {
	// Risks are edits that an installer is known to make unasked. Their undo is saved in case it does.
	Risks []Edit
}

// Replace applies a newly rendered object over the live one, which is saved first.
type Replace struct{ Object *unstructured.Unstructured }

// Restore puts a saved object back.
type Restore struct{ Object *unstructured.Unstructured }

// HelmOp is what is done to a Helm release.
type HelmOp int

// The operations.
const (
	HelmUpgrade HelmOp = iota
	HelmRollback
	HelmUninstall
)

// Helm changes a release by running helm.
type Helm struct {
	mesh.ReleaseName
	Op HelmOp
	// Chart names the target version's chart. Where it is empty, the release keeps its own.
	Chart string
	// Values replace the release's.
	Values *overlay.Overlay
	// Number is the one that a rollback goes to, or that an upgrade to a new chart starts from.
	Number int
}

// Method says how a workload's pods get replaced.
type Method int

// The methods.
const (
	// ByItself only waits: an edit, or an earlier step, makes the controller roll.
	ByItself Method = iota
	ByRestart
	ByEviction
)

// Move takes one workload to a revision, and waits until its pods are ready there.
type Move struct {
	Target
	Revision string
	Method   Method
	// Rolls is set where the pods are replaced although they may be on Revision already.
	Rolls bool
	// Helm and Edit, if set, are carried out first.
	Helm *Helm
	Edit *Edit
	// Rehearsal, if set, is the pod that must be admitted with a proxy of Revision before anything is touched.
	Rehearsal *corev1.PodTemplateSpec
	Replicas  int
	// ByFlux is set where Flux applies the workload, and strips the changes of most field managers.
	ByFlux bool
	// Generation is the controller's when the plan was made.
	Generation int64
	// Unhealthy is set where the workload lacked ready pods before the upgrade touched it.
	Unhealthy bool
	// Unblock lists unready pods to delete, because their StatefulSet would wait for them forever.
	Unblock []Delete
}

// Preview compares what each revision would send to the workloads, and stops on a high risk.
type Preview struct{ Workloads []api.Object }

// Gate judges the stage's wave.
type Gate struct {
	Revision string
	// ReadyOnly is set for node agents, which have no Envoy to ask.
	ReadyOnly bool
}

// Prove shows, with dry runs, that a revision injects pods and that Istio's config is validated.
type Prove struct {
	Revision string
	// Probes are pods that the revision must inject.
	Probes []Probe
	// ValidateIn is the namespace for the config probes, or "" where the mesh has no default validator.
	ValidateIn string
}

// Probe is a pod that is only ever created as a dry run.
type Probe struct {
	Namespace string
	Template  *corev1.PodTemplateSpec
}

// CheckUnused reads the cluster again, and stops if anything depends on the revision.
type CheckUnused struct{ Revision string }

// Uninstall deletes the objects of a revision, in order.
type Uninstall struct{ Objects []Delete }

func (Edit) action()        {}
func (Create) action()      {}
func (Delete) action()      {}
func (Install) action()     {}
func (Replace) action()     {}
func (Restore) action()     {}
func (Helm) action()        {}
func (Move) action()        {}
func (Preview) action()     {}
func (Gate) action()        {}
func (Prove) action()       {}
func (CheckUnused) action() {}
func (Uninstall) action()   {}
