package installer

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Renderer makes the objects of a control plane from its settings, and installs nothing.
type Renderer interface {
	// ControlPlane checks its result unless the settings are for another version than the renderer's own.
	ControlPlane(
		ctx context.Context,
		request settings.Request,
		own release.Version,
	) ([]*unstructured.Unstructured, error)
}

// ControlPlane implements Renderer.
func (i *Istioctl) ControlPlane(
	ctx context.Context, request settings.Request, own release.Version,
) ([]*unstructured.Unstructured, error) {
	o, err := request.ControlPlane()
	if err != nil {
		return nil, err
	}
	if request.Version.Compare(own) != 0 {
		return i.generate(ctx, o.With(request.Version.String(), "spec", "tag"))
	}
	return i.Render(ctx, step.Install{Overlay: o}, request.IstioNamespace)
}

// ControlPlane implements Renderer.
func (h *Helm) ControlPlane(
	ctx context.Context, request settings.Request, own release.Version,
) ([]*unstructured.Unstructured, error) {
	change := step.Helm{
		ReleaseName: mesh.ReleaseName{Namespace: request.IstioNamespace, Name: "istiod"}, Chart: "istiod", Version: own,
		Values: request.Overlay.With(request.Revision, "revision").With([]string{}, "revisionTags").
			With(request.IstioNamespace, "global", "istioNamespace"),
	}
	if request.Version.Compare(own) != 0 {
		change.Values = change.Values.With(request.Version.String(), "global", "tag")
		return h.template(ctx, change)
	}
	objects, err := h.template(ctx, change)
	if err != nil {
		return nil, err
	}
	return objects, checkControlPlane(objects, request.IstioNamespace, own, false)
}
