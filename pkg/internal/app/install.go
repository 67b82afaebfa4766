package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/plan"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

func (j *job) istioctlFor(ctx context.Context, found *installer.Istioctl, u upgrade) (*installer.Istioctl, error) {
	if found != nil {
		return found, nil
	}
	return j.requireIstioctl(ctx, j.Istioctl, u.To)
}

func (j *job) installRequest(u upgrade) installer.Request {
	cni := slices.ContainsFunc(j.mesh.Workloads, (*mesh.Workload).IsCNI)
	return installer.Request{Overlay: u.settings, Revision: u.Revision, IstioNamespace: j.mesh.IstioNamespace, Version: u.To, CNI: cni}
}

// install reads back what the installer did, because it can exit 0 having done too little or too much.
func (j *job) install(ctx context.Context, tool installer.Installer, u upgrade) error {
	if err := tool.Install(ctx, j.installRequest(u), j.Timeout); err != nil {
		return err
	}
	var pending string
	err := wait.PollUntilContextTimeout(ctx, time.Second, j.Timeout, true, func(ctx context.Context) (done bool, err error) {
		after, err := j.readMesh(ctx)
		if err == nil {
			pending, err = checkInstall(j.mesh, after, u)
		}
		return pending == "", err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("after %s, %s", j.Timeout, pending)
	}
	if err == nil {
		j.record().Phase = api.PhaseCanary
	}
	return err
}

// withoutUnfinishedInstall hides what an install that was cut short has left, unless something uses it.
// The precheck then judges the overlay again, and does not stop the run that would complete the install.
func withoutUnfinishedInstall(m *mesh.Mesh, record *plan.Record) (*mesh.Mesh, error) {
	if record.Phase != api.PhaseInstalling || record.Adopted || len(m.Dependents(record.ToRevision, "")) > 0 {
		return m, nil
	}
	s := m.Snapshot.Clone()
	for _, r := range snapshot.Resources() {
		kept := slices.DeleteFunc(slices.Clone(s.Objects(r)), func(o metav1.Object) bool {
			labels := o.GetLabels()
			return labels[mesh.RevisionLabel] == record.ToRevision && labels[mesh.ComponentLabel] == "Pilot"
		})
		if len(kept) < len(s.Objects(r)) {
			s.Set(r, kept)
		}
	}
	return mesh.Build(s, m.IstioNamespace)
}

// checkInstall returns what the new revision still lacks, or an error for what waiting cannot mend.
func checkInstall(before, after *mesh.Mesh, u upgrade) (pending string, err error) {
	for _, tag := range after.Tags {
		if earlier := before.Tag(tag.Name); tag.Touches(u.Revision) && (earlier == nil || !earlier.Touches(u.Revision)) {
			return "", fmt.Errorf("the installer pointed tag %s at the new revision, which it was not asked to", tag.Name)
		}
	}
	for _, tag := range before.Tags {
		if after.Tag(tag.Name) == nil {
			return "", fmt.Errorf("the installer deleted tag %s; put it back with: istioctl tag set %[1]s --revision %s", tag.Name, tag.Revision)
		}
	}
	revision := after.Revision(u.Revision)
	switch {
	case revision == nil || revision.Injector == nil:
		return "", errors.New("the installer reported success, but revision " + u.Revision + " or its injector is not in the cluster")
	case revision.Version.Known() && !u.To.Admits(revision.Version):
		return "", fmt.Errorf("the installer left revision %s running Istio %s, not %s", u.Revision, revision.Version, u.To)
	case len(revision.ReadyPods()) == 0:
		return revision.Ref().String() + " has no ready pod", nil
	case len(revision.Injector.Webhooks[0].ClientConfig.CABundle) == 0:
		return "istiod has not given webhook " + revision.Injector.Name + " its CA bundle", nil
	}
	return "", nil
}
