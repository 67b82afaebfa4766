// Package component works out the manifests of istioctl's gateways, for the way there and the way back.
package component

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

type sides api.Upgrade

// CarriedGateways stands in for a rendering where there is no overlay to render from: istioctl's gateways
// as they run, with only the image and the revision changed. So nothing that someone customised is lost.
func CarriedGateways(upgrade api.Upgrade, installed []*unstructured.Unstructured) []*unstructured.Unstructured {
	r := sides(upgrade)
	var carried []*unstructured.Unstructured
	for _, live := range installed {
		labels := live.GetLabels()
		gateway := strings.HasSuffix(labels[mesh.ComponentLabel], "Gateways")
		if labels[mesh.RevisionLabel] != r.FromRevision || !gateway || live.GetKind() == "Secret" {
			continue
		}
		object := live.DeepCopy()
		if object.GetKind() == snapshot.Deployments.Kind {
			deployment := step.Convert(live, &appsv1.Deployment{})
			if proxy := mesh.Proxy(&deployment.Spec.Template.Spec); proxy != nil && r.From != r.To &&
				proxy.Image != "auto" && settings.WithVersion(proxy.Image, r.From, r.To) == proxy.Image {
				continue // An image such as a bare digest would stay the old one, under the new revision's name.
			}
			r.carryTemplate(&deployment.Spec.Template)
			object.Object = step.ContentOf(deployment)
			unstructured.RemoveNestedField(object.Object, "metadata", "annotations",
				"deployment.kubernetes.io/revision")
		}
		r.carryLabels(labels)
		object.SetLabels(labels)
		delete(object.Object, "status")
		for _, field := range []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		carried = append(carried, object)
	}
	return carried
}

// CarriedEastWest carries the east-west gateways that a rendering lacks: Istio's guide gives each a file of its own.
func CarriedEastWest(
	m *mesh.Mesh, upgrade api.Upgrade, installed, rendered []*unstructured.Unstructured,
) (carried []*unstructured.Unstructured) {
	for _, w := range m.Workloads {
		if w.Role == mesh.RoleComponentGateway && m.IsEastWest(w) && len(PartsOf(w, rendered)) == 0 {
			carried = append(carried, CarriedGateways(upgrade, PartsOf(w, installed))...)
		}
	}
	return carried
}

func (r sides) carryLabels(labels map[string]string) {
	for key, value := range labels {
		switch {
		case key == mesh.RevisionLabel, key == "service.istio.io/canonical-revision" && value == r.FromRevision:
			labels[key] = r.ToRevision
		case strings.HasSuffix(key, "/version") && value == r.From:
			labels[key] = r.To
		}
	}
}

func (r sides) carryTemplate(template *corev1.PodTemplateSpec) {
	r.carryLabels(template.Labels)
	r.carryLabels(template.Annotations)
	if proxy := mesh.Proxy(&template.Spec); proxy != nil && proxy.Image == "auto" {
		// The injector gives it the rest. Without a revision, it had no label to carry.
		metav1.SetMetaDataLabel(&template.ObjectMeta, mesh.RevisionLabel, r.ToRevision)
	} else if proxy != nil {
		proxy.Image = settings.WithVersion(proxy.Image, r.From, r.To)
		for i, env := range proxy.Env {
			if rest, ours := strings.CutPrefix(env.Value, mesh.Suffixed("istiod", r.FromRevision)+"."); ours {
				proxy.Env[i].Value = mesh.Suffixed("istiod", r.ToRevision) + "." + rest
			}
		}
	}
	for _, volume := range template.Spec.Volumes {
		if source := volume.ConfigMap; source != nil && source.Name == mesh.Suffixed("istio", r.FromRevision) {
			source.Name = mesh.Suffixed("istio", r.ToRevision)
		}
	}
}
