package mesh

import (
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Role says how a workload gets its revision, and so how it is moved.
type Role string

// The roles.
const (
	// RoleApp is any ordinary workload, with a sidecar or without.
	RoleApp Role = "app"
	// RoleInjectedGateway gets its proxy from an injector, and moves by a restart.
	RoleInjectedGateway Role = "injected"
	// RoleComponentGateway was installed by istioctl, and moves only by being rendered again.
	RoleComponentGateway Role = "istioctl"
	// RoleKubeGateway and RoleWaypoint are deployed by istiod, and roll when their Gateway changes owner.
	RoleKubeGateway Role = "gateway-api"
	RoleWaypoint    Role = "waypoint"
	// RoleNodeAgent is istio-cni or ztunnel.
	RoleNodeAgent Role = "node-agent"
)

// Workload is a controller with its pods, or a pod that has no controller.
type Workload struct {
	Ref api.Object
	// Group is the controller's API group.
	Group string
	// Object is the controller or the bare pod. It is nil for a controller of a kind that is not read.
	Object metav1.Object
	// Template is what new pods are made from. Where no template can be read, it is taken from a pod.
	Template *corev1.PodTemplateSpec
	// Replicas is the number of pods wanted.
	Replicas int
	// Pods leaves out those that have finished.
	Pods      []*corev1.Pod
	Role      Role
	Injection Injection
}

// HasProxy reports whether the workload runs an Envoy, or would after a restart.
func (w *Workload) HasProxy() bool {
	return w.Role != RoleNodeAgent && (w.Role != RoleApp || w.Injection.Revision != "" || len(w.Proxies()) > 0)
}

// IsGateway is true for every kind of gateway, and for waypoints.
func (w *Workload) IsGateway() bool { return w.Role != RoleApp && w.Role != RoleNodeAgent }

// IsCNI reports whether the workload is the istio-cni node agent.
func (w *Workload) IsCNI() bool { return w.Template.Labels["k8s-app"] == "istio-cni-node" }

// IsZtunnel reports whether the workload is the ambient mesh's node proxy.
func (w *Workload) IsZtunnel() bool {
	proxy := Proxy(&w.Template.Spec)
	return proxy != nil && slices.Contains(proxy.Args, "ztunnel")
}

// Injected reports whether the workload takes its proxy from an injector, if from anywhere.
func (w *Workload) Injected() bool { return w.Role == RoleApp || w.Role == RoleInjectedGateway }

// AsksForProxy reports whether the template has a proxy container that an injector must fill in.
func (w *Workload) AsksForProxy() bool {
	proxy := Proxy(&w.Template.Spec)
	return proxy != nil && proxy.Image == "auto"
}

// Proxies counts the workload's proxies by revision.
func (w *Workload) Proxies() map[string]int {
	counts := map[string]int{}
	for _, pod := range w.Pods {
		if revision := RevisionOf(pod); revision != "" {
			counts[revision]++
		}
	}
	return counts
}

// Runs reports whether a pod that is not on its way out has a proxy of the revision.
func (w *Workload) Runs(revision string) bool {
	return slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && RevisionOf(pod) == revision
	})
}

// Serving returns the pods that are ready on a revision.
func (w *Workload) Serving(revision string) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(w.Pods), func(pod *corev1.Pod) bool {
		return !Ready(pod) || RevisionOf(pod) != revision
	})
}

// ReadyPods counts the pods that serve.
func (w *Workload) ReadyPods() int {
	ready := 0
	for _, pod := range w.Pods {
		if Ready(pod) {
			ready++
		}
	}
	return ready
}

// PinnedImage returns the proxy image that the template forces on the injector, or "".
func (w *Workload) PinnedImage() string {
	if !w.Injected() {
		return ""
	}
	if image := w.Template.Annotations["sidecar.istio.io/proxyImage"]; strings.Contains(image, "/") {
		return image
	}
	if _, fromPod := w.Object.(*corev1.Pod); fromPod || w.Object == nil {
		return ""
	}
	if proxy := Proxy(&w.Template.Spec); proxy != nil && proxy.Image != "auto" {
		return proxy.Image
	}
	return ""
}

// NewWorkload describes a controller, without its pods. It returns nil for other objects.
func NewWorkload(object metav1.Object) *Workload {
	workload := func(r *snapshot.Resource, template *corev1.PodTemplateSpec, replicas int32) *Workload {
		return &Workload{
			Ref: r.Ref(object), Group: r.Group, Object: object, Template: template, Replicas: int(replicas),
		}
	}
	switch o := object.(type) {
	case *appsv1.Deployment:
		return workload(snapshot.Deployments.Resource, &o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1))
	case *appsv1.StatefulSet:
		return workload(snapshot.StatefulSets.Resource, &o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1))
	case *appsv1.DaemonSet:
		return workload(snapshot.DaemonSets.Resource, &o.Spec.Template, o.Status.DesiredNumberScheduled)
	case *batchv1.CronJob:
		return workload(snapshot.CronJobs.Resource, &o.Spec.JobTemplate.Spec.Template, 0)
	case *snapshot.Rollout:
		return workload(snapshot.Rollouts.Resource, &o.Spec.Template, ptr.Deref(o.Spec.Replicas, 1))
	case *batchv1.Job:
		return workload(snapshot.Jobs.Resource, &o.Spec.Template, o.Status.Active)
	}
	return nil
}

// OwnerOf names the workload that a pod belongs to. A Deployment or a Rollout is found through the hash in the
// name of its ReplicaSet, which saves listing those.
func OwnerOf(pod *corev1.Pod) api.Object {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return snapshot.Pods.Ref(pod)
	}
	if owner.Kind == "ReplicaSet" {
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok {
			return api.Object{Kind: snapshot.Deployments.Kind, Namespace: pod.Namespace, Name: name}
		}
		if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["rollouts-pod-template-hash"]); ok {
			return api.Object{Kind: snapshot.Rollouts.Kind, Namespace: pod.Namespace, Name: name}
		}
	}
	return api.Object{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
}

func (m *Mesh) findWorkloads() []*Workload {
	byRef := map[api.Object]*Workload{}
	for _, r := range snapshot.MeshResources() {
		for _, object := range m.Snapshot.Objects(r) {
			if w := NewWorkload(object); w != nil && !finishedJob(object) {
				byRef[w.Ref] = w
			}
		}
	}
	for _, pods := range m.podsByNamespace {
		for _, pod := range pods {
			ref := OwnerOf(pod)
			w := byRef[ref]
			if w == nil {
				w = &Workload{Ref: ref, Template: &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}}
				if ref.Kind == snapshot.Pods.Kind {
					w.Object, w.Replicas = pod, 1
				}
				byRef[ref] = w
			}
			if w.Object == nil {
				w.Replicas++
			}
			w.Pods = append(w.Pods, pod)
		}
	}
	workloads := slices.SortedFunc(maps.Values(byRef), func(a, b *Workload) int { return a.Ref.Compare(b.Ref) })
	for _, w := range workloads {
		if rollout, ok := w.Object.(*snapshot.Rollout); ok && rollout.Spec.WorkloadRef != nil {
			if source := snapshot.Deployments.Get(m.Snapshot, rollout.Namespace,
				rollout.Spec.WorkloadRef.Name); source != nil {
				w.Template = &source.Spec.Template
			}
		}
		w.Role = roleOf(w)
		w.Injection = m.Routing.Inject(w.Ref.Namespace, w.Template)
	}
	return workloads
}

func finishedJob(object metav1.Object) bool {
	job, ok := object.(*batchv1.Job)
	return ok && slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) && c.Status == corev1.ConditionTrue
	})
}

func roleOf(w *Workload) Role {
	template, proxy := w.Template, Proxy(&w.Template.Spec)
	managed := template.Labels["gateway.istio.io/managed"]
	switch {
	case w.IsCNI(), w.IsZtunnel():
		return RoleNodeAgent
	case proxy == nil:
		return RoleApp
	case managed == "istio.io-mesh-controller":
		return RoleWaypoint
	case managed != "", gatewayOf(w) != "":
		return RoleKubeGateway
	case w.Object != nil && w.Object.GetLabels()[OwnerNamespaceLabel] != "" &&
		strings.HasSuffix(w.Object.GetLabels()[ComponentLabel], "Gateways"):
		return RoleComponentGateway
	case strings.Contains(template.Annotations["inject.istio.io/templates"], "gateway"),
		slices.Contains(proxy.Args, "router"):
		return RoleInjectedGateway
	default:
		return RoleApp
	}
}
