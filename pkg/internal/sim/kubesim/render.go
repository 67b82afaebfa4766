package kubesim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/settings"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

type manifest = []*unstructured.Unstructured

// built keeps what meshtest made, as every simulated upgrade asks for the same few renderings.
var built sync.Map

// build returns copies of the objects that a builder adds to an empty cluster, and that keep accepts.
func (c *Cluster) build(key string, add func(*meshtest.Builder), keep func(step.Ref) bool) (objects manifest) {
	all, known := built.Load(key)
	if !known {
		b, made := meshtest.Cluster(c.t), manifest{}
		add(b)
		for _, r := range snapshot.MeshResources() {
			for _, object := range b.Snapshot().Objects(r) {
				if r != snapshot.Pods.Resource && r != snapshot.Namespaces.Resource && keep(step.RefIn(r, object)) {
					made = append(made, Loose(r, object))
				}
			}
		}
		all, _ = built.LoadOrStore(key, made)
	}
	for _, object := range all.(manifest) {
		objects = append(objects, object.DeepCopy())
	}
	return objects
}

// controlPlane renders a revision. Of its settings, only its site and the top of the mesh config have any effect.
func (c *Cluster) controlPlane(revision, version string, site meshtest.Site, meshConfig any) manifest {
	objects := c.build(fmt.Sprint("istiod ", revision, " ", version, site),
		func(b *meshtest.Builder) { b.At(site).Revision(revision, version) }, func(step.Ref) bool { return true })
	given, _ := meshConfig.(map[string]any)
	for _, object := range objects {
		if object.GetKind() == snapshot.ConfigMaps.Kind && object.GetName() == mesh.Suffixed("istio", revision) {
			data, config := object.Object["data"].(map[string]any), map[string]any{}
			c.check(yaml.Unmarshal([]byte(data["mesh"].(string)), &config))
			maps.Copy(config, given)
			text, err := yaml.Marshal(config)
			c.check(err)
			data["mesh"] = string(text)
		}
	}
	return objects
}

// Render returns the objects that an install would apply.
func (c *Cluster) Render(install step.Install) (objects manifest) {
	if install.Helm == nil {
		config, _ := install.Overlay.Get("spec", "meshConfig")
		return c.controlPlane(install.Revision, install.Version.String(), siteIn(install.Overlay.Values()), config)
	}
	for _, helm := range install.Helm {
		objects = append(objects, c.recordOf(helm).Objects...)
	}
	return objects
}

// RenderShared returns istioctl's ingress gateway and node agents for a revision.
func (c *Cluster) RenderShared(revision, version string) manifest {
	add := func(b *meshtest.Builder) {
		b.Revision(revision, version).IngressGateway(revision).NodeAgents(revision, version)
	}
	return c.build("shared "+revision+" "+version, add, func(ref step.Ref) bool {
		return slices.Contains([]string{"istio-ingressgateway", "istio-cni-node", "istio-cni-config", "ztunnel"},
			ref.Name)
	})
}

func (c *Cluster) tag(name, revision string, validator bool) manifest {
	key := "tag " + name + " " + revision
	if validator {
		key = "validator " + revision
	}
	return c.build(fmt.Sprint(key, c.Site), func(b *meshtest.Builder) { b.At(c.Site).Tag(name, revision) },
		func(ref step.Ref) bool { return (ref.Name == mesh.DefaultValidator) == validator })
}

// chart renders a release. The chart of a gateway or node agent is the objects that it was given, with a new version.
func (c *Cluster) chart(r *settings.Release, given manifest) (objects manifest) {
	revision := r.Values.Text("revision")
	switch r.Chart {
	case "base":
		if r.DefaultRevision() != "" {
			objects = c.tag(mesh.Default, r.DefaultRevision(), true)
		}
	case "istiod":
		if revision == "" {
			revision = mesh.Default
		}
		config, _ := r.Values.Get("meshConfig")
		objects = c.controlPlane(revision, r.Version.String(), siteIn(r.Values), config)
		for _, tag := range r.Tags() {
			objects = append(objects, c.tag(tag, revision, false)...)
		}
		objects = slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
			return !r.Version.Has(release.TagServices) && o.GetKind() == "Service" &&
				o.GetLabels()[mesh.TagLabel] != ""
		})
	default:
		for _, object := range given {
			objects = append(objects, c.workloadChart(r, object))
		}
	}
	for _, object := range objects {
		labels := map[string]string{"app.kubernetes.io/managed-by": "Helm"}
		maps.Copy(labels, object.GetLabels())
		maps.DeleteFunc(labels, func(key, _ string) bool {
			return strings.Contains(key, "operator.istio.io/") && key != mesh.ComponentLabel
		})
		object.SetLabels(labels)
		object.SetAnnotations(map[string]string{
			mesh.ReleaseNameAnnotation: r.Name, mesh.ReleaseNamespaceAnnotation: r.Namespace,
		})
		delete(object.Object, "status")
	}
	return objects
}

func (c *Cluster) workloadChart(r *settings.Release, given *unstructured.Unstructured) *unstructured.Unstructured {
	ref := step.RefOf(given)
	w := mesh.NewWorkload(typed(ref, given.Object))
	if w == nil {
		return given.DeepCopy()
	}
	chart, revision := r.Chart+"-"+r.Version.String(), r.Values.Text("revision")
	labels := map[string]string{}
	maps.Copy(labels, w.Object.GetLabels())
	labels["helm.sh/chart"], w.Template.Labels["helm.sh/chart"] = chart, chart
	w.Object.SetLabels(labels)
	if image := &w.Template.Spec.Containers[0].Image; *image != "auto" {
		*image = (*image)[:strings.LastIndex(*image, ":")+1] + r.Version.String()
	}
	switch {
	case revision == "":
	case r.Chart == "gateway":
		w.Template.Labels[mesh.RevisionLabel] = revision
	case r.Chart == "ztunnel":
		address := mesh.Suffixed("istiod", revision) + "." + r.Namespace + ".svc:15012"
		w.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "XDS_ADDRESS", Value: address}}
		if r.Version.Has(release.ZtunnelNamesRevision) {
			metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, mesh.RevisionLabel, revision)
		}
	}
	return Loose(snapshot.Lookup(ref.Group, ref.Kind), w.Object)
}

// Values parses a release's values.
func (c *Cluster) Values(text string) *overlay.Overlay {
	encoded, err := yaml.YAMLToJSON([]byte(text))
	c.check(err)
	values, err := overlay.OfRelease(encoded)
	c.check(err)
	return values
}

func (c *Cluster) check(err error) {
	if err != nil {
		c.t.Helper()
		c.t.Fatal(err)
	}
}
