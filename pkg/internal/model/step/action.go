package step

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// Action is what a Driver does for a step. It is data only, and doing one twice is harmless.
type Action interface {
	// Writes are the requests that it makes itself. Those of an installer are the installer's to know.
	Writes() []Write
	// Undo is saved before the first of them.
	Undo() Undo
}

// Write is one kind of request, on one object.
type Write struct {
	Verb string
	Ref
	Subresource string
	// DryRun is set where the request needs the right, but stores nothing.
	DryRun bool
}

// Undo is what the journal must hold for an action to be taken back, or to be resumed after a crash.
type Undo struct {
	Edits []Edit
	// Created objects outlive the upgrade. Replaced ones are saved whole.
	Created, Replaced  []Ref
	Upgraded           []HelmUndo
	HelmRuns           []HelmRun
	Unhealthy, Evicted []api.Object
}

// noUndo is for actions whose earlier state is worked out from the cluster, or is not wanted back.
type noUndo struct{}

func (noUndo) Undo() Undo { return Undo{} }

// Create makes an object.
type Create struct {
	Object *unstructured.Unstructured
	// Lasting is set for an object that outlives the upgrade, which rollback must be told about.
	Lasting bool
}

func (c Create) Writes() []Write { return []Write{{Verb: "create", Ref: RefOf(c.Object)}} }

func (c Create) Undo() Undo {
	if !c.Lasting {
		return Undo{}
	}
	return Undo{Created: []Ref{RefOf(c.Object)}}
}

// Delete removes an object, unless it has been replaced since it was shown.
type Delete struct {
	noUndo
	Ref
	UID types.UID
}

func (d Delete) Writes() []Write { return []Write{{Verb: "delete", Ref: d.Ref}} }

// Uninstall deletes the objects of a revision, in order.
type Uninstall struct {
	noUndo
	Objects []Delete
}

func (u Uninstall) Writes() (writes []Write) {
	for _, object := range u.Objects {
		writes = append(writes, object.Writes()...)
	}
	return writes
}

// Replace applies a newly rendered object over the live one.
type Replace struct{ Object *unstructured.Unstructured }

func (r Replace) Writes() []Write { return []Write{{Verb: "patch", Ref: RefOf(r.Object)}} }
func (r Replace) Undo() Undo      { return Undo{Replaced: []Ref{RefOf(r.Object)}} }

// Restore puts a saved object back.
type Restore struct {
	noUndo
	Object *unstructured.Unstructured
}

func (r Restore) Writes() []Write { return []Write{{Verb: "update", Ref: RefOf(r.Object)}} }

// Install installs the new control plane, and waits for it to start.
type Install struct {
	Revision string
	Version  release.Version
	// Overlay is what istioctl installs. Where Helm is the installer, its steps take that place.
	Overlay *overlay.Overlay
	Helm    []Helm
	// Remote is set where only the webhooks and the Service are installed, as a primary runs the istiod.
	Remote bool
	// Risks are edits that an installer is known to make unasked. Their undo is saved in case it does.
	Risks []Edit
}

// Writes are the ones most often forbidden among the many that istioctl and Helm make.
func (Install) Writes() []Write {
	every := func(verb, group, kind string) Write {
		return Write{Verb: verb, Ref: Ref{group, api.Object{Kind: kind}}}
	}
	return []Write{
		every("create", admissionv1.GroupName, "MutatingWebhookConfiguration"),
		every("patch", admissionv1.GroupName, "ValidatingWebhookConfiguration"),
		every("patch", "apiextensions.k8s.io", "CustomResourceDefinition"),
		every("create", "rbac.authorization.k8s.io", "ClusterRole"),
	}
}

func (i Install) Undo() Undo {
	undo := Undo{Edits: i.Risks}
	for _, helm := range i.Helm {
		undo.HelmRuns = append(undo.HelmRuns, helm.Undo().HelmRuns...)
	}
	return undo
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
	Ref
	Revision string
	Method   Method
	// Rolls is set where the pods are replaced although they may be on Revision already.
	Rolls bool
	// Helm and Edit, if set, are carried out first.
	Helm *Helm
	Edit *Edit
	// DryRun, if set, is the pod that must be admitted with a proxy of Revision before anything is touched.
	DryRun *corev1.PodTemplateSpec
	// WithoutQuota is how the pods are replaced if a quota refuses that pod. With nil, they are not.
	WithoutQuota *Method
	Replicas     int
	// ByFlux is set where Flux applies the workload, and strips the changes of most field managers.
	ByFlux bool
	// Generation is the controller's when it was last looked at.
	Generation int64
	Baseline   Baseline
	// Unblock lists unready pods to delete, because their StatefulSet would wait for them forever.
	Unblock []Delete
}

func (m Move) Writes() []Write {
	writes := Uninstall{Objects: m.Unblock}.Writes()
	if m.Helm != nil {
		writes = append(writes, m.Helm.Writes()...)
	}
	if m.Edit != nil || m.Method == ByRestart {
		writes = append(writes, Write{Verb: "patch", Ref: m.Ref})
	}
	if m.DryRun != nil {
		writes = append(writes, dryRunIn(m.Namespace))
	}
	if m.Method == ByEviction || ptr.Deref(m.WithoutQuota, ByItself) == ByEviction {
		writes = append(writes, Write{Verb: "create", Ref: podsIn(m.Namespace), Subresource: "eviction"})
	}
	return writes
}

func (m Move) Undo() (undo Undo) {
	if m.Helm != nil {
		if undo = m.Helm.Undo(); m.Helm.Op == HelmUpgrade {
			undo.Upgraded = []HelmUndo{{m.Helm.ReleaseName, m.Helm.Number, m.Helm.Changes}}
		}
	}
	if m.Edit != nil {
		undo.Edits = m.Edit.Undo().Edits
	}
	if m.Baseline.Unhealthy {
		undo.Unhealthy = []api.Object{m.Object}
	}
	if m.Method == ByEviction {
		undo.Evicted = []api.Object{m.Object}
	}
	return undo
}
