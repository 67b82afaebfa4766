package app

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/checkout"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/observe"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/upgrade"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/installer"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// sides returns the old and the new revision. An image that is a bare digest tells no version, but the flags do.
func (t *trial) sides(m *mesh.Mesh) [2]*mesh.Revision {
	old, next := m.Revision(t.Target.FromRevision), m.Revision(t.Target.Revision)
	old.Version, next.Version = cmp.Or(old.Version, t.Target.From), cmp.Or(next.Version, t.Target.To)
	return [2]*mesh.Revision{old, next}
}

// addSides puts into the world whichever of the two control planes the input lacks.
func (t *trial) addSides(ctx context.Context) error {
	if t.Target.LacksPatch(t.seen) {
		t.Target = t.Target.WithPatch(t.seen.Mesh, t.patchAtHand(ctx))
		t.driver.Info("taking Istio %s for the target", t.Target.To)
	}
	var declared *overlay.Overlay
	if len(t.seen.Mesh.Revisions) == 0 {
		var err error
		if declared, err = t.addOldSide(ctx); err != nil {
			return err
		}
	}
	m, asked := t.world.Mesh(), t.Target
	asked.Given = settings.Given{}
	goal, err := upgrade.Inspect(observe.World{Mesh: m, Record: t.seen.Record}, asked)
	if err != nil {
		return err
	}
	old := m.Revision(goal.FromRevision)
	if old.Version = cmp.Or(old.Version, goal.From); !goal.From.Admits(old.Version) {
		return fmt.Errorf(
			"revision %s runs Istio %s, not %s; leave out --from",
			old.Name,
			old.Version,
			goal.From.AsGiven(),
		)
	}
	if old.Remote() || old.MeshConfigMap == nil || old.InjectorConfigMap == nil {
		return fmt.Errorf("a twin needs the istiod Deployment of revision %s, with its mesh and injector ConfigMaps; "+
			"add them to the input, or %s", old.Name, standin.LookLive)
	}
	if t.world.Manifests {
		t.world.AddTags(old)
	}
	t.Target.From, t.Target.FromRevision, t.Target.To = old.Version, old.Name, goal.To
	installed := m.Revision(goal.Revision)
	if installed != nil && !t.Target.Any() && !installed.Remote() && installed.MeshConfigMap != nil &&
		goal.To.Admits(cmp.Or(installed.Version, goal.To)) {
		t.Target.Revision = installed.Name
		return nil
	}
	if t.Target.Revision = goal.Revision; goal.Revision == old.Name {
		return fmt.Errorf("both sides are revision %s; pass another name to --revision", old.Name)
	}
	return t.addNewSide(ctx, settings.Sources{
		Given: t.Target.Given, Mesh: m, From: old, Releases: t.seen.Releases, To: goal.To, Revision: goal.Revision,
	}, declared)
}

// patchAtHand takes the patch that --to left out from a program that was named. Their faults are reported later.
func (t *trial) patchAtHand(ctx context.Context) observe.Facts {
	for _, named := range t.Tools.Istiods {
		if !named.Version.AnyPatch && t.Target.To.Admits(named.Version) {
			return observe.Facts{Version: named.Version}
		}
	}
	if tool := t.Tools.Named(); tool != "" {
		form := overlay.Empty(tool == mesh.InstallerIstioctl)
		if _, exact, err := t.driver.Renderer(ctx, t.Tools, form, t.Target.To); err == nil {
			return observe.Facts{Version: exact}
		}
	}
	return observe.Facts{}
}

func (t *trial) addNewSide(ctx context.Context, in settings.Sources, declared *overlay.Overlay) error {
	wanted, err := settings.Foresee(in, declared, t.Tools.Named())
	if err != nil {
		return err
	}
	renderer, exact, err := t.driver.Renderer(ctx, t.Tools, wanted.All, in.To)
	if err != nil {
		return err
	}
	if wanted.Recovered != nil {
		t.world.StandsIn("Settings of the new side that were recovered from revision %s", in.From.Name)
	}
	return t.render(ctx, renderer, exact, settings.Request{
		Overlay: wanted.All, Revision: in.Revision, Version: exact,
		CNI: slices.ContainsFunc(in.Mesh.Workloads, (*mesh.Workload).IsCNI),
	}, false)
}

// addOldSide renders the control plane of manifests that hold none, and returns its settings.
func (t *trial) addOldSide(ctx context.Context) (*overlay.Overlay, error) {
	if anywhere, err := mesh.Build(
		t.world.Snapshot,
		"",
	); !t.world.Manifests || err != nil ||
		len(anywhere.Revisions) > 0 {
		return nil, t.seen.Mesh.RequireIstio()
	}
	declared := cmp.Or(t.declared, &checkout.Install{})
	from, o := cmp.Or(t.Target.From, declared.Version), cmp.Or(declared.Settings, t.Target.File)
	switch {
	case !from.Known():
		return nil, errors.New("the files do not tell the running Istio version; give it with --from")
	case declared.Partial:
		t.world.CannotModel(declared.Object, "some of Istio's settings are variables, or are not in the files",
			"render it, and give the result to --snapshot")
	case o == nil:
		o = overlay.Empty(t.Tools.Named() != mesh.InstallerHelm)
		t.world.StandsIn("Istio's default settings, as neither the files nor -f hold any")
	case declared.Settings == nil:
		t.world.StandsIn("The settings of -f for the old side too, as the files hold none")
	}
	renderer, own, missing := t.driver.Renderer(ctx, t.Tools, o, from)
	switch {
	case missing == nil:
		from = own
	case len(t.Tools.Istioctls) > 1 || len(t.Tools.Charts) > 1:
		return nil, missing
	default:
		t.borrowed = true
		var err error
		if renderer, own, err = t.driver.Renderer(ctx, t.Tools, o, t.Target.To); err != nil {
			return nil, err
		}
		t.world.CannotModel(api.Object{Kind: "Istio", Name: from.AsGiven()},
			"the old side has the target's charts, so what changes in those was not seen",
			"give --istioctl or --charts a second time, for Istio "+from.AsGiven())
	}
	o = settings.Retargeted(o, own.String(), from.String())
	t.Target.From, t.Target.FromRevision = from, cmp.Or(t.Target.FromRevision, t.oldRevision(o, from))
	request := settings.Request{Overlay: o, Version: from}
	if t.Target.FromRevision != mesh.Default {
		request.Revision = t.Target.FromRevision
	}
	return o, t.render(ctx, renderer, own, request, true)
}

// oldRevision is the one in the settings, unless that is the new one, or else one that the manifests' labels name.
func (t *trial) oldRevision(o *overlay.Overlay, from release.Version) string {
	if name := o.Values().Text("revision"); name != "" && name != cmp.Or(t.Target.Revision, t.Target.To.Revision()) {
		return name
	}
	for _, r := range snapshot.Resources() {
		if slices.ContainsFunc(t.world.Snapshot.Objects(r), func(object metav1.Object) bool {
			return object.GetLabels()[mesh.RevisionLabel] == from.Revision()
		}) {
			return from.Revision()
		}
	}
	return mesh.Default
}

// render adds a control plane to the world, and with gateways also those that istioctl would install.
func (t *trial) render(
	ctx context.Context, renderer installer.Renderer, own release.Version, request settings.Request, gateways bool,
) error {
	request.IstioNamespace = t.world.IstioNamespace
	objects, err := renderer.ControlPlane(ctx, request, own)
	if istioctl, is := renderer.(*installer.Istioctl); is && gateways && err == nil {
		var shared []*unstructured.Unstructured
		shared, err = istioctl.RenderShared(ctx, request)
		objects = append(objects, shared...)
	}
	if err != nil {
		return fmt.Errorf("rendering Istio %s: %w", request.Version, err)
	}
	text, err := json.Marshal(objects)
	if err != nil {
		return err
	}
	rendered, err := files.Read([]string{"-"}, bytes.NewReader(text))
	if err != nil {
		return fmt.Errorf("reading what was rendered for Istio %s: %w", request.Version, err)
	}
	t.world.Add(rendered)
	name := cmp.Or(request.Revision, mesh.Default)
	if r := t.world.Mesh().Revision(name); r == nil || r.Remote() || r.MeshConfigMap == nil {
		return fmt.Errorf("the settings give Istio %s no istiod with a mesh config in namespace %s; "+
			"pass those of a primary cluster with -f", request.Version, request.IstioNamespace)
	}
	return nil
}
