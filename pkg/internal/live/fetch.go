package live

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/clusters"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
)

// lingering is how long istiod may still list a proxy whose pod is gone.
const lingering = 10 * time.Second

// Fetch asks istioctl, helm and istiod.
func (d *Driver) Fetch(ctx context.Context, q observe.Questions) (facts observe.Facts, err error) {
	d.charts = cmp.Or(q.Charts, d.charts)
	if q.Version {
		return d.versionAtHand(ctx, q)
	}
	if q.Machines && d.mesh != nil {
		facts = d.Machines(ctx)
	}
	if q.UsersOf != "" {
		facts.Users = d.usersOf(ctx, q.UsersOf)
	}
	if q.Istioctl {
		if err := d.findIstioctl(ctx, q.To, q.Shared != nil || q.Install != nil && !q.Helm); err != nil {
			return facts, err
		}
	}
	if q.Helm && q.Install != nil {
		if err := d.findHelm(ctx); err != nil {
			return facts, err
		}
	}
	if len(q.Kinds) > 0 {
		facts.Kinds, err = d.Cluster.Read(ctx, q.Kinds)
	}
	// It reads the whole cluster again, so the rest goes on beside it.
	var checking sync.WaitGroup
	var check *observe.IstioctlCheck
	if q.Precheck && d.istioctl != nil && d.istioctl.Version.Has(release.PrecheckOutputFlag) {
		checking.Go(func() { check = d.istioctlPrecheck(ctx, q.From) })
	}
	if q.Install != nil && q.Helm {
		facts.Rendered, facts.Unrendered = d.helm.Render(ctx, *q.Install, d.IstioNamespace)
	} else if q.Install != nil {
		facts.Rendered, facts.Unrendered = d.istioctl.Render(ctx, *q.Install, d.IstioNamespace)
	}
	if q.Shared != nil && facts.Unrendered == nil {
		facts.Shared, facts.Unrendered = d.istioctl.RenderShared(ctx, *q.Shared)
	}
	if err == nil && d.mesh != nil && (q.Precheck || q.ByCharts) {
		facts.Validation, err = d.validateMesh(ctx, q, facts.Rendered)
	}
	checking.Wait()
	facts.Istioctl = check
	return facts, cmp.Or(ctx.Err(), err)
}

// Machines asks istiod for the proxies without a pod. Who may not ask is told so only where there is a sign of some.
func (d *Driver) Machines(ctx context.Context) (facts observe.Facts) {
	facts.Machines, facts.MachinesUnread = gate.Machines(ctx, d.Cluster, d.Host(), d.mesh)
	if errors.Is(facts.MachinesUnread, kube.ErrNoForward) && len(clusters.Machines(d.mesh, nil)) == 0 {
		facts.MachinesUnread = nil
	}
	return facts
}

func (d *Driver) versionAtHand(ctx context.Context, q observe.Questions) (facts observe.Facts, err error) {
	if q.Helm {
		if err := d.findHelm(ctx); err != nil {
			return facts, err
		}
		facts.VersionOf = "the charts"
		facts.Version, err = d.helm.ExactVersion(ctx, q.To)
		return facts, err
	}
	// One that does not fit is reported where it is needed, with the exact version to get.
	if istioctl, err := installer.FindIstioctl(ctx, d.Istioctl.Path, q.To, d.Cluster); err == nil {
		facts.Version, facts.VersionOf = istioctl.Version, "the istioctl at hand"
	}
	return facts, ctx.Err()
}

func (d *Driver) findHelm(ctx context.Context) (err error) {
	if d.helm == nil {
		d.helm, err = installer.FindHelm(ctx, d.Cluster, d.charts)
	}
	return err
}

func (d *Driver) usersOf(ctx context.Context, revision string) (users observe.Users) {
	if d.place.Remote {
		return users
	}
	// One Secret can stand for several clusters. Where istiod does not answer, its connections say so.
	users.Watched = slices.Sorted(maps.Keys(gate.Synced(ctx, d.Cluster, d.IstioNamespace, revision).Status))
	// Running out of time leaves the last answer standing.
	_ = wait.PollUntilContextTimeout(ctx, time.Second, min(lingering, d.Timeout), true,
		func(context.Context) (bool, error) {
			users.Proxies, users.Unread = gate.Users(ctx, d.Cluster, d.IstioNamespace, revision)
			return len(users.Proxies) == 0 || len(d.mesh.Dependents(revision, "")) > 0, nil
		})
	return users
}
