package settings

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/overlay"
)

// chartEnv are the variables that the chart derives from the revision or the platform.
var chartEnv = []string{
	"REVISION", "KUBECONFIG", "PLATFORM", "ISTIOD_ADDR", "POD_NAME", "POD_NAMESPACE", "SERVICE_ACCOUNT", "GOMAXPROCS",
	"GOMEMLIMIT",
}

// recoverFrom works out an IstioOperator for version to from what a revision keeps in the cluster.
// It also says what it could not.
func recoverFrom(m *mesh.Mesh, r *mesh.Revision, to string) (o *overlay.Overlay, gaps []string, err error) {
	values := documentIn(r.ValuesConfigMap, "original-values")
	if r.Served {
		return recoverRemote(values, r, to)
	}
	if values == nil {
		values = documentIn(r.InjectorConfigMap, "values")
		gaps = append(gaps, "the values that the injector does not keep, as Istio stores all of them only from 1.26")
	}
	meshConfig := documentIn(r.MeshConfigMap, "mesh")
	if values == nil || meshConfig == nil {
		return nil, nil, fmt.Errorf("the ConfigMaps of revision %s do not tell its settings; "+
			"pass the overlay that it was installed with, as -f FILE", r.Name)
	}
	values = Unpinned(values, r.Version.String(), to)
	for _, key := range []string{"revision", "revisionTags", "defaultRevision", "meshConfig", "gateways"} {
		values = values.With(nil, key)
	}
	listed, _ := documentIn(r.MeshConfigMap, "meshNetworks").Get("networks")
	if networks, _ := listed.(map[string]any); len(networks) > 0 {
		values = values.With(networks, "global", "meshNetworks")
	}
	if address := []string{"defaultConfig", "discoveryAddress"}; strings.HasPrefix(meshConfig.Text(address...),
		mesh.Suffixed("istiod", r.Name)+".") {
		meshConfig = meshConfig.With(nil, address...)
	}
	o = o.With("install.istio.io/v1alpha1", "apiVersion").With("IstioOperator", "kind")
	if hub := values.Text("global", "hub"); hub != "" && !ownHub(hub) {
		o = o.With(hub, "spec", "hub")
	}
	if tag := values.Text("global", "tag"); tag != "" {
		o = o.With(tag, "spec", "tag")
	}
	// The values can hold what istioctl's schema rejects: unvalidated ones, and before 1.26 the old chart's defaults.
	o = o.With(content(values.With(nil, "global", "hub").With(nil, "global", "tag")), "spec",
		"unvalidatedValues").With(content(meshConfig), "spec", "meshConfig")
	for _, w := range m.Workloads {
		if w.Role == mesh.RoleNodeAgent && w.Object != nil && w.Object.GetLabels()[mesh.OwnerNamespaceLabel] != "" {
			component := strings.ToLower(w.Object.GetLabels()[mesh.ComponentLabel])
			o = o.With(componentSettings{
				true, w.Ref.Namespace, placement(&w.Template.Spec, &w.Template.Spec.Containers[0]),
			}, "spec", "components", component)
			gaps = append(gaps, "variables added to "+w.Ref.String()+", and its values if it has a file of its own")
		}
	}
	gaps = append(gaps, "k8s overlays, and istiod's volumes, annotations, Service, autoscaler and disruption budget")
	return o.With(istiodSettings(r), "spec", "components", "pilot", "k8s"), gaps, nil
}

// recoverRemote has only the values to go on, as a remote has no istiod and no mesh config.
func recoverRemote(
	values *overlay.Overlay, r *mesh.Revision, to string,
) (o *overlay.Overlay, gaps []string, err error) {
	if values == nil {
		return nil, nil, fmt.Errorf("before Istio 1.26 a remote does not store the values of revision %s; "+
			"pass each cluster's overlay, as in -f istio-{context}.yaml", r.Name)
	}
	values = Unpinned(values, r.Version.String(), to)
	for _, key := range []string{"revision", "revisionTags", "defaultRevision", "gateways", "profile"} {
		values = values.With(nil, key)
	}
	if ownHub(values.Text("global", "hub")) {
		values = values.With(nil, "global", "hub")
	}
	o = o.With("install.istio.io/v1alpha1", "apiVersion").With("IstioOperator", "kind").
		With("remote", "spec", "profile")
	return o.With(content(values), "spec", "unvalidatedValues"), []string{"k8s overlays"}, nil
}

// ownHub reports whether a hub is one of Istio's defaults, which istioctl copies into the values unasked.
func ownHub(hub string) bool { return hub == "docker.io/istio" || hub == "registry.istio.io/release" }

func documentIn(configMap *corev1.ConfigMap, key string) *overlay.Overlay {
	if configMap == nil {
		return nil
	}
	// Unreadable is as good as absent.
	document, _ := overlay.Parse([]overlay.File{{Name: key, Data: []byte(configMap.Data[key])}}, nil)
	return document
}

func content(o *overlay.Overlay) any {
	root, _ := o.Get()
	return root
}

type componentSettings struct {
	Enabled   bool        `json:"enabled"`
	Namespace string      `json:"namespace"`
	K8s       k8sSettings `json:"k8s"`
}

// k8sSettings is the part of an IstioOperator's k8s section that can be read off a workload.
type k8sSettings struct {
	Env               []corev1.EnvVar             `json:"env,omitempty"`
	Resources         corev1.ResourceRequirements `json:"resources"`
	NodeSelector      map[string]string           `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration         `json:"tolerations,omitempty"`
	Affinity          *corev1.Affinity            `json:"affinity,omitempty"`
	PriorityClassName string                      `json:"priorityClassName,omitempty"`
	HPA               map[string]int              `json:"hpaSpec,omitempty"`
	ReplicaCount      int                         `json:"replicaCount,omitempty"`
}

func placement(pod *corev1.PodSpec, container *corev1.Container) k8sSettings {
	return k8sSettings{
		Resources: container.Resources, NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations,
		Affinity: pod.Affinity, PriorityClassName: pod.PriorityClassName,
	}
}

func istiodSettings(r *mesh.Revision) k8sSettings {
	settings := placement(&r.Deployment.Spec.Template.Spec, r.Istiod())
	settings.Env = slices.DeleteFunc(slices.Clone(r.Istiod().Env), func(e corev1.EnvVar) bool {
		return slices.Contains(chartEnv, e.Name)
	})
	// The new revision will carry the same load.
	if replicas := r.Replicas(); replicas > 1 {
		settings.ReplicaCount, settings.HPA = replicas,
			map[string]int{"minReplicas": replicas, "maxReplicas": max(replicas, 5)}
	}
	return settings
}

// derivedEnv maps a value to the variable of istiod that the chart makes of it.
var derivedEnv = map[string]string{
	"pilot.traceSampling": "PILOT_TRACE_SAMPLING", "global.pilotCertProvider": "PILOT_CERT_PROVIDER",
	"global.multiCluster.clusterName": "CLUSTER_ID", "global.istiod.enableAnalysis": "PILOT_ENABLE_ANALYSIS",
}

// withSets lays --set flags over recovered settings. istioctl lets unvalidatedValues and the k8s section
// win over values, so what those hold of the same settings is dropped.
func withSets(recovered *overlay.Overlay, sets []string) (*overlay.Overlay, error) {
	o, err := recovered.Set(sets)
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		key, _, _ := strings.Cut(set, "=")
		key, isValue := strings.CutPrefix(strings.TrimPrefix(key, "spec."), "values.")
		if !isValue && key != "compatibilityVersion" {
			continue
		}
		o = o.With(nil, inSpec("unvalidatedValues", strings.Split(key, "."))...)
		if name, isEnv := strings.CutPrefix(key, "pilot.env."); isEnv {
			o = withoutEnv(o, name)
		} else if name, derived := derivedEnv[key]; derived {
			o = withoutEnv(o, name)
		} else if rest, isPilot := strings.CutPrefix(key, "pilot."); isPilot {
			o = o.With(nil, strings.Split("spec.components.pilot.k8s."+rest, ".")...)
		}
	}
	return o, nil
}

func withoutEnv(o *overlay.Overlay, name string) *overlay.Overlay {
	path := []string{"spec", "components", "pilot", "k8s", "env"}
	env, _ := o.Get(path...)
	variables, isList := env.([]any)
	if !isList {
		return o
	}
	return o.With(slices.DeleteFunc(variables, func(item any) bool {
		variable, _ := item.(map[string]any)
		return variable["name"] == name
	}), path...)
}
