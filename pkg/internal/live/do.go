package live

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/gate"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Do has one case for each action.
func (d *Driver) Do(ctx context.Context, steps []step.Step, goOn bool) []step.Result {
	results := make([]step.Result, len(steps))
	if len(steps) == 0 {
		return nil
	}
	if _, moves := steps[0].Do.(step.Move); moves {
		return d.moveAll(ctx, steps, goOn)
	}
	for i, each := range steps {
		err := d.do(ctx, each.Do, &results[i])
		ended := step.ResultOf(err)
		if _, edit := each.Do.(step.Edit); edit && apierrors.IsNotFound(err) {
			ended = step.Result{Status: step.Skipped}
		}
		results[i].Status, results[i].Err = ended.Status, ended.Err
	}
	return results
}

func (d *Driver) do(ctx context.Context, action step.Action, seen *step.Result) (err error) {
	switch a := action.(type) {
	case step.Edit:
		return d.edit(ctx, a)
	case step.Create:
		return write(ctx, func(ctx context.Context) error { return d.Cluster.Create(ctx, a.Object) })
	case step.Replace:
		// Writing as istioctl does lets a later istioctl install take the fields over without conflict.
		return write(ctx, func(ctx context.Context) error { return d.Cluster.Apply(ctx, a.Object, "istio-operator") })
	case step.Restore:
		return write(ctx, func(ctx context.Context) error { return d.Cluster.Restore(ctx, a.Object) })
	case step.Delete:
		return d.delete(ctx, a)
	case step.Uninstall:
		var failures []error
		for _, object := range a.Objects {
			if err := d.delete(ctx, object); err != nil {
				failures = append(failures, fmt.Errorf("deleting %s: %w", object.Object, err))
				// Its istiod must outlast a webhook that calls it.
				if object.Group == snapshot.MutatingWebhooks.Group {
					break
				}
			}
		}
		return errors.Join(failures...)
	case step.Install:
		return d.install(ctx, a)
	case step.Helm:
		return d.runHelm(ctx, a)
	case step.Preflight:
		seen.Problems, err = d.preflight(ctx, a)
	case step.Preview:
		seen.Preview, err = d.preview(ctx, a)
	case step.DryRunPods:
		seen.Refusals, err = d.dryRunPods(ctx, a.Probes, admissionLag)
	case step.VerifyRevision:
		seen.Refusals, err = d.verify(ctx, a)
	case step.CheckPeers:
		seen.Synced = d.checkPeers(ctx, a)
	case step.Capture:
		return d.capture(ctx, a, seen)
	case step.Gate:
		if err = d.watch(ctx); err == nil {
			seen.Evidence, err = d.gates().Watch(ctx, a)
		}
	case step.Inspect:
		seen.Pod = d.inspect(ctx, a)
	case step.AwaitDepartures:
		return d.awaitDepartures(ctx, a.Workloads)
	default:
		return fmt.Errorf("a step of type %T cannot be run", action)
	}
	return err
}

func (d *Driver) edit(ctx context.Context, edit step.Edit) error {
	return write(ctx, func(ctx context.Context) error { return d.Cluster.Edit(ctx, edit) })
}

func (d *Driver) delete(ctx context.Context, object step.Delete) error {
	return write(ctx, func(ctx context.Context) error { return d.Cluster.Delete(ctx, object.Ref, object.UID) })
}

func (d *Driver) runHelm(ctx context.Context, helm step.Helm) error {
	if err := d.findHelm(ctx); err != nil {
		return err
	}
	return d.helm.Do(ctx, helm)
}

// install waits for istiod to start. Whether it has is for the next look to say.
func (d *Driver) install(ctx context.Context, install step.Install) (err error) {
	if install.Helm != nil {
		err = d.helm.Install(ctx, install)
	} else {
		err = d.istioctl.Install(ctx, install, d.IstioNamespace, d.Timeout)
	}
	if err != nil {
		return err
	}
	err = wait.PollUntilContextTimeout(ctx, time.Second, d.Timeout, true, func(context.Context) (bool, error) {
		m, err := d.Read(ctx, snapshot.MeshResources())
		if err != nil {
			return false, err
		}
		revision := m.Revision(install.Revision)
		return revision == nil || revision.Starting() == "" ||
			!revision.Remote() && m.Workload(revision.Ref()).GaveUp() != nil, nil
	})
	if wait.Interrupted(err) {
		return nil
	}
	return err
}

func (d *Driver) gates() *gate.Gates {
	return &gate.Gates{
		Cluster: d.Cluster, Host: d.Host(), Span: d.span(), Watcher: d.watcher, Mesh: d.mesh, Timeout: d.Timeout,
		Report: d.Report,
	}
}

func (d *Driver) capture(ctx context.Context, capture step.Capture, seen *step.Result) (err error) {
	for _, ref := range capture.Objects {
		object, err := d.Cluster.Get(ctx, ref)
		if err != nil {
			return fmt.Errorf("saving %s: %w", ref.Object, err)
		}
		seen.Objects = append(seen.Objects, object)
	}
	seen.Members = d.gates().Measure(ctx, capture)
	seen.Refusals, err = d.dryRunPods(ctx, capture.Probes, 0)
	return err
}
