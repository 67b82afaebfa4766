package installer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// Render returns the objects that Install would apply, having checked that they are the new control plane and no more.
func (i *Istioctl) Render(
	ctx context.Context, install step.Install, namespace string,
) ([]*unstructured.Unstructured, error) {
	objects, err := i.generate(ctx, install.Overlay)
	if err != nil {
		return nil, err
	}
	return objects, checkControlPlane(objects, namespace, i.Version, install.Remote)
}

// Install applies what Render returns, and waits up to timeout for istiod to be ready.
func (i *Istioctl) Install(ctx context.Context, install step.Install, namespace string, timeout time.Duration) error {
	// istioctl prunes all that carries the revision's labels and is not in the overlay.
	existing, err := Installed(ctx, i.cluster, namespace, false)
	if err != nil {
		return err
	}
	for _, object := range existing {
		if object.GetLabels()[mesh.RevisionLabel] == install.Revision && !isPilot(object) {
			return fmt.Errorf(
				"%s already belongs to revision %s, and installing that control plane again could delete it; "+
					"finish or roll back this upgrade, or choose another --revision", step.RefOf(object).Object,
				install.Revision)
		}
	}
	_, err = i.runWith(ctx, install.Overlay,
		"install", "--skip-confirmation", "--readiness-timeout="+timeout.String(), "--istioNamespace="+namespace)
	return err
}

// RenderShared returns the overlay's gateways and node agents for the revision, labelled as istioctl install would
// label them. Applied as istio-operator, they are as if it had installed them.
func (i *Istioctl) RenderShared(ctx context.Context, request settings.Request) ([]*unstructured.Unstructured, error) {
	whole, err := request.Whole()
	if err != nil {
		return nil, err
	}
	objects, err := i.generate(ctx, whole)
	if err != nil {
		return nil, err
	}
	owner := map[string]string{
		"operator.istio.io/managed": "Reconcile",
		"operator.istio.io/version": i.Version.String(),
		mesh.OwnerNamespaceLabel:    request.IstioNamespace,
		mesh.RevisionLabel:          request.Revision,
	}
	if name := whole.Text("metadata", "name"); name != "" {
		owner["install.operator.istio.io/owning-resource"] = name
	}
	var shared []*unstructured.Unstructured
	for _, object := range objects {
		if component := sharedComponent(object); component != "" {
			own := labels.Merge(object.GetLabels(), owner)
			own[mesh.ComponentLabel] = component
			object.SetLabels(own)
			shared = append(shared, object)
		}
	}
	return shared, nil
}

// sharedComponent returns the component of an object that all revisions share, or "".
// Older charts of istio-cni label the component and newer ones the name, while older ones of ztunnel label nothing.
func sharedComponent(object *unstructured.Unstructured) string {
	component, name := object.GetLabels()[mesh.ComponentLabel], object.GetLabels()["app.kubernetes.io/name"]
	switch {
	case mesh.IsGatewayPart(object), component == "Cni":
		return component
	case name == "istio-cni":
		return "Cni"
	case name == "ztunnel", object.GetName() == "ztunnel":
		return "Ztunnel"
	}
	return ""
}

// runWith hands the overlay over on stdin, as it can hold credentials and a killed run leaves its files behind.
func (i *Istioctl) runWith(ctx context.Context, o *overlay.Overlay, args ...string) ([]byte, error) {
	return i.run(ctx, o.YAML(), append(args, "--filename=-")...)
}

func (i *Istioctl) generate(ctx context.Context, o *overlay.Overlay) ([]*unstructured.Unstructured, error) {
	args := []string{"manifest", "generate"}
	if i.cluster != nil {
		args = append(args, "--cluster-specific")
	}
	output, err := i.runWith(ctx, o, args...)
	if err != nil {
		return nil, err
	}
	return parseManifest(output)
}

func parseManifest(manifest []byte) ([]*unstructured.Unstructured, error) {
	var objects []*unstructured.Unstructured
	for decoder := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			// The decoder's message can quote the manifest, and so the overlay's credentials.
			return nil, fmt.Errorf("document %d of the rendered manifest is not a Kubernetes object; "+
				"render the overlay yourself to see it", len(objects)+1)
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

func checkControlPlane(
	objects []*unstructured.Unstructured, namespace string, version release.Version, remote bool,
) error {
	var image string
	for _, object := range objects {
		ref := step.RefOf(object).Object
		switch {
		case mesh.IsGatewayPart(object), ref.Kind == "DaemonSet", object.GetLabels()[mesh.TagLabel] != "":
			return fmt.Errorf("the overlay would still install %s, which the running mesh shares; "+
				"remove what turns it on from the overlay", ref)
		// EnvoyFilters go to the mesh's root namespace, which can be another.
		case ref.Namespace != "" && ref.Namespace != namespace && ref.Kind != "EnvoyFilter":
			return fmt.Errorf("the overlay would install %s outside Istio's namespace %s; "+
				"remove that namespace from the overlay", ref, namespace)
		case ref.Kind == "Deployment" && image == "":
			image = istiodImage(object)
		}
	}
	switch hasService := slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool {
		return o.GetKind() == "Service"
	}); {
	case remote && (image != "" || !hasService):
		return errors.New("this cluster is a remote, but the overlay lacks the profile remote or " +
			"global.remotePilotAddress; pass each cluster's own, as in -f istio-{context}.yaml")
	case remote:
		return nil
	case image == "":
		return errors.New(
			"the overlay installs no istiod; pass the overlay of the control plane, with components.pilot enabled")
	}
	// A digest tells no version. The precheck refuses the one that the old revision runs.
	if tagged := release.OfImage(image); tagged.Compare(version) != 0 &&
		(tagged.Known() || !strings.Contains(image, "@")) {
		return fmt.Errorf("the overlay pins istiod to the image %s, which is not tagged %s; "+
			"remove its tag or image setting, or pass --set tag=%s", image, version, version)
	}
	return nil
}

func istiodImage(deployment *unstructured.Unstructured) string {
	containers, _, _ := unstructured.NestedSlice(deployment.Object, "spec", "template", "spec", "containers")
	for _, item := range containers {
		if container, ok := item.(map[string]any); ok && container["name"] == "discovery" {
			image, _ := container["image"].(string)
			return image
		}
	}
	return ""
}
