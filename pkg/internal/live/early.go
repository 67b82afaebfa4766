package live

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// earlyCheck is istioctl's precheck, begun while the cluster is still being read, as each takes as long as the other.
// It goes by the istiods alone, and counts only if the whole mesh then calls for the same check.
type earlyCheck struct {
	// begun is closed once the first three fields are set, and ended once the last is.
	begun, ended chan struct{}
	istioctl     *installer.Istioctl
	from         release.Version
	namespace    string
	result       observe.IstioctlCheck
}

// CheckEarly returns a function that ends the check, if it still runs.
func (d *Driver) CheckEarly(ctx context.Context, target targets.Target) (stop func()) {
	if !target.To.Known() || target.SkipIstioctl {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	early := &earlyCheck{begun: make(chan struct{}), ended: make(chan struct{})}
	d.early = early
	path, namespace := d.Istioctl.Path, d.IstioNamespace
	go func() {
		defer close(early.ended)
		// Whatever fails here fails again, and is reported, when the mesh is known.
		early.istioctl, _ = installer.FindIstioctl(ctx, path, target.To, d.Cluster)
		if early.istioctl != nil && early.istioctl.Version.Has(release.PrecheckOutputFlag) {
			if early.from, early.namespace = d.oldestIstiod(ctx, namespace); early.from.Known() && target.From.Known() {
				early.from = target.From
			}
		}
		if close(early.begun); early.from.Known() {
			early.result.Messages, early.result.Err = early.istioctl.Precheck(ctx, early.from, early.namespace)
		}
	}()
	return func() {
		cancel()
		<-early.ended
	}
}

func (d *Driver) oldestIstiod(ctx context.Context, namespace string) (release.Version, string) {
	list, err := d.Cluster.Kube.AppsV1().Deployments(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: "app=istiod"})
	if err != nil {
		return release.Version{}, ""
	}
	s := snapshot.New()
	for _, deployment := range list.Items {
		s.Put(snapshot.Deployments.Resource, &deployment)
	}
	m, err := mesh.Build(s, namespace)
	if err != nil || len(m.Revisions) == 0 {
		return release.Version{}, ""
	}
	return slices.MinFunc(m.Revisions, func(a, b *mesh.Revision) int { return a.Version.Compare(b.Version) }).Version,
		m.IstioNamespace
}

// found returns the istioctl of that version, if the check has one.
func (e *earlyCheck) found(version release.Version) *installer.Istioctl {
	if e == nil {
		return nil
	}
	if <-e.begun; e.istioctl == nil || !version.Admits(e.istioctl.Version) {
		return nil
	}
	return e.istioctl
}

func (d *Driver) istioctlPrecheck(ctx context.Context, from release.Version) *observe.IstioctlCheck {
	if e := d.early; e.found(d.istioctl.Version) == d.istioctl && e.from.Known() && e.from.Minor == from.Minor &&
		e.namespace == d.IstioNamespace {
		<-e.ended
		return &e.result
	}
	check := &observe.IstioctlCheck{}
	check.Messages, check.Err = d.istioctl.Precheck(ctx, from, d.IstioNamespace)
	return check
}
