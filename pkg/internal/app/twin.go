package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/checkout"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/phases"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/targets"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/proxydiff"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/repository"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/twin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/xds"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// TwinRequest is a proxy-diff between two istiods that run on this machine.
type TwinRequest struct {
	Workloads PreviewTarget
	// Namespace is the one that is meant, unless all are.
	Namespace string
	Target    targets.Target
	// Files is nil where the session's cluster is read.
	Files    *repository.Contents
	Tools    live.TwinTools
	Istioctl live.IstioctlSource
}

// trial is one run of the twins.
type trial struct {
	TwinRequest
	driver *live.Driver
	seen   observe.World
	world  *standin.World
	// declared is what manifests say of a control plane that they do not hold.
	declared *checkout.Install

	programs    [2]string
	certificate standin.Certificate
	// borrowed is set where the old side has the target's templates, which only the target's istiod can fill in.
	borrowed bool
	// rehearsal then also injects the old side's pods.
	rehearsal *twin.Twin
}

// TwinsRunHere reports whether this system can run istiod.
func TwinsRunHere() bool { return twin.Supported(runtime.GOOS) == nil }

// Twin compares what two versions of Istio would send to some workloads. It installs and writes nothing.
func (s *Session) Twin(ctx context.Context, request TwinRequest, options DiffOptions) (Diff, error) {
	if err := twin.Supported(runtime.GOOS); err != nil {
		return Diff{}, err
	}
	request.Target.Support = s.Support
	t := &trial{TwinRequest: request, driver: s.driver(live.Options{Istioctl: request.Istioctl})}
	if err := t.read(ctx); errors.Is(err, errOldSnapshot) {
		return oldSnapshot(request), nil
	} else if err != nil {
		return Diff{}, err
	}
	err := t.addSides(ctx)
	if err == nil {
		t.programs, err = t.driver.Istiods(ctx, t.Tools, t.sides(t.world.Mesh()))
	}
	if err == nil {
		t.certificate, err = twin.NewCertificate()
	}
	if err != nil {
		return Diff{}, err
	}
	unrehearsed := t.rehearse(ctx)
	defer t.rehearsal.Stop()

	m := t.world.Mesh()
	sides := t.sides(m)
	workloads, err := t.Workloads.workloads(m, t.Namespace)
	if err != nil {
		return Diff{}, cmp.Or[error](unrehearsed, &notHereError{t.explainEmpty(err)})
	}
	preview := xds.Request{Options: options.Options, Mesh: m, Old: sides[0], New: sides[1], Report: s.Report}
	if preview.Workloads, err = s.between(preview, workloads, t.Workloads.Name != ""); err != nil {
		return Diff{}, err
	}
	current := t.seen.Current()
	if !current.Active() {
		current = nil
	}
	c, err := options.compare(m, current, live.SideOf(sides[0]), live.SideOf(sides[1]))
	if err != nil {
		return Diff{}, err
	}
	if unrehearsed != nil {
		t.failed(sides[0], unrehearsed)
	} else if err := t.compare(ctx, preview, c); err != nil {
		return Diff{}, err
	}
	if ctx.Err() != nil {
		return Diff{}, ctx.Err()
	}
	inScope := t.inScope(preview)
	for _, problem := range t.world.Unknown {
		if inScope(problem.Object.Namespace) {
			c.Unseen(problem.Object, problem.Reason, problem.Fix)
		}
	}
	diff := options.judge(c, current, m.Snapshot.Cluster)
	diff.Report.Twin = &api.Twin{
		From:     sides[0].Version.String(),
		To:       sides[1].Version.String(),
		StandIns: append([]string{}, t.world.StandIns...),
	}
	if diff.ExitCode == api.ExitOK && diff.Report.Compared == 0 {
		diff.ExitCode, diff.Report.Next = api.ExitNeedsPerson, "nothing was compared, which no waiver covers"
	} else if diff.ExitCode == api.ExitOK {
		diff.Report.Next = phases.Plugin + " precheck --to " + diff.Report.Twin.To
	}
	return diff, nil
}

func (t *trial) explainEmpty(err error) error {
	if unknown := t.world.Unknown; len(unknown) > 0 && t.Workloads.AllNamespaces {
		return fmt.Errorf("nothing can be compared; %s: %s; %s", unknown[0].Object, unknown[0].Reason, unknown[0].Fix)
	} else if t.world.Manifests && t.Workloads.AllNamespaces {
		return errors.New("no workload of the files would get a proxy; " +
			"add the manifests of the workloads, and of their namespaces with the injection label")
	}
	return err
}

// inScope also takes what is in no namespace, or in one whose config reaches the whole mesh.
func (t *trial) inScope(preview xds.Request) func(namespace string) bool {
	config, _ := preview.Old.Config() // Without one, the root namespace is Istio's.
	return func(namespace string) bool {
		return t.Workloads.AllNamespaces || slices.Contains([]string{
			"",
			preview.Workloads[0].Ref.Namespace,
			t.world.IstioNamespace,
			config.RootNamespace(t.world.IstioNamespace),
		}, namespace)
	}
}

func (t *trial) config(side int, r *mesh.Revision, store standin.Store) twin.Config {
	return twin.Config{
		Program: t.programs[side], Launch: t.world.Launch(r), Store: store, KubeVersion: t.world.Snapshot.KubeVersion,
	}
}

// rehearse has the old istiod deploy the Gateways and inject the pods that the input lacks.
func (t *trial) rehearse(ctx context.Context) error {
	m := t.world.Mesh()
	old, undeployed := t.sides(m)[0], t.world.Undeployed(m)
	var injector xds.Twin
	if t.borrowed || len(undeployed) > 0 || slices.ContainsFunc(t.world.Podless(m), xds.Injected) {
		config := t.config(0, old, t.world.Stores(m, t.certificate, old)[0].ForRehearsal())
		if config.Deploys = len(undeployed) > 0; t.borrowed {
			config.Program = t.programs[1]
		}
		running, err := twin.Start(ctx, config)
		if err != nil {
			return err
		}
		if t.rehearsal = running; !t.borrowed {
			defer running.Stop()
		}
		deployed, err := running.Deployed(ctx, len(undeployed))
		if err != nil {
			return err
		}
		m, injector = t.world.AddDeployed(deployed, undeployed), running
	}
	podless := t.world.Podless(m)
	pods, err := xds.Admit(ctx, injector, old, podless)
	if err != nil {
		return err
	}
	t.world.AddPods(podless, pods)
	t.world.AddAddresses(t.world.Launch(old).Domain)
	return nil
}

// compare only fails if ctx ends. A twin that does not start is in the report.
func (t *trial) compare(ctx context.Context, preview xds.Request, c *proxydiff.Comparison) error {
	sides := [2]*mesh.Revision{preview.Old, preview.New}
	t.world.CheckInput(preview.Mesh, preview.Old, preview.New)
	var twins [2]*twin.Twin
	var errs [2]error
	var starting sync.WaitGroup
	for side, store := range t.world.Stores(preview.Mesh, t.certificate, sides[:]...) {
		config := t.config(side, sides[side], store)
		starting.Go(func() { twins[side], errs[side] = twin.Start(ctx, config) })
	}
	starting.Wait()
	defer twins[0].Stop()
	defer twins[1].Stop()
	switch {
	case errs[0] != nil:
		t.failed(sides[0], errs[0])
	case errors.Is(errs[1], twin.ErrMeshConfig):
		c.RefusedObject(snapshot.ConfigMaps.Ref(sides[1].MeshConfigMap), errs[1].Error())
		fallthrough
	case errs[1] != nil:
		t.failed(sides[1], errs[1])
	default:
		pair := [2]xds.Twin{twins[0], twins[1]}
		if t.borrowed {
			preview.OldInjector = t.rehearsal
		}
		err := xds.PreviewTwins(ctx, pair, preview, t.inScope(preview), c)
		if t.Workloads.Name == "" {
			c.AddIdle(func(namespace string) bool { return t.Workloads.AllNamespaces || namespace == t.Namespace })
		}
		t.world.CheckRead(twins[0].Asked().Union(twins[1].Asked()))
		return err
	}
	return ctx.Err()
}

func (t *trial) failed(side *mesh.Revision, err error) {
	t.world.CannotModel(side.Ref(), fmt.Sprintf("the twin of Istio %s did not start, so nothing was compared: %v",
		side.Version, err), "correct what it names; or "+standin.LookLive)
}
