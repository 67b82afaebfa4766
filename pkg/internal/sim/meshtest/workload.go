package meshtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Option changes a workload before its pods are made.
type Option func(*workload)

type workload struct {
	metav1.ObjectMeta
	template corev1.PodTemplateSpec
	replicas int32
	notReady bool
}

// Replicas sets the number of pods; the default is 1.
func Replicas(n int32) Option { return func(w *workload) { w.replicas = n } }

// Labels adds labels, as key=value, to the controller.
func Labels(labels ...string) Option {
	return func(w *workload) { maps.Copy(w.Labels, pairs(labels...)) }
}

// PodLabels adds labels, as key=value, to the pod template.
func PodLabels(labels ...string) Option {
	return func(w *workload) { maps.Copy(w.template.Labels, pairs(labels...)) }
}

// PodAnnotations adds annotations, as key=value, to the pod template.
func PodAnnotations(annotations ...string) Option {
	return func(w *workload) { maps.Copy(w.template.Annotations, pairs(annotations...)) }
}

// Template makes any other change to the pod template.
func Template(change func(*corev1.PodTemplateSpec)) Option {
	return func(w *workload) { change(&w.template) }
}

// NotReady leaves the pods running but not ready.
func NotReady() Option { return func(w *workload) { w.notReady = true } }

func containers(list ...corev1.Container) Option {
	return func(w *workload) { w.template.Spec.Containers = list }
}

func newWorkload(namespace, name string, options []Option) (*workload, *metav1.LabelSelector) {
	w := &workload{ObjectMeta: meta(namespace, name), replicas: 1}
	w.template.Labels, w.template.Annotations = pairs("app="+name), pairs()
	w.template.Spec.Containers = []corev1.Container{{Name: "app", Image: "example.com/" + name + ":1"}}
	for _, option := range options {
		option(w)
	}
	return w, &metav1.LabelSelector{MatchLabels: pairs("app=" + w.template.Labels["app"])}
}

func (w *workload) ready() int32 {
	if w.notReady {
		return 0
	}
	return w.replicas
}

// Deployment adds or replaces a Deployment and its pods.
func (b *Builder) Deployment(namespace, name string, options ...Option) *Builder {
	w, selector := newWorkload(namespace, name, options)
	return b.run(snapshot.Deployments.Resource, w, &appsv1.Deployment{ObjectMeta: w.ObjectMeta,
		Spec: appsv1.DeploymentSpec{Replicas: &w.replicas, Selector: selector, Template: w.template},
		Status: appsv1.DeploymentStatus{
			Replicas: w.replicas, UpdatedReplicas: w.replicas, ReadyReplicas: w.ready(), AvailableReplicas: w.ready(),
		}})
}

// StatefulSet adds or replaces a StatefulSet and its pods.
func (b *Builder) StatefulSet(namespace, name string, options ...Option) *Builder {
	w, selector := newWorkload(namespace, name, options)
	return b.run(snapshot.StatefulSets.Resource, w, &appsv1.StatefulSet{ObjectMeta: w.ObjectMeta,
		Spec:   appsv1.StatefulSetSpec{Replicas: &w.replicas, Selector: selector, Template: w.template},
		Status: appsv1.StatefulSetStatus{Replicas: w.replicas, UpdatedReplicas: w.replicas, ReadyReplicas: w.ready()}})
}

// DaemonSet adds or replaces a DaemonSet and its pods.
func (b *Builder) DaemonSet(namespace, name string, options ...Option) *Builder {
	w, selector := newWorkload(namespace, name, options)
	return b.run(snapshot.DaemonSets.Resource, w, &appsv1.DaemonSet{ObjectMeta: w.ObjectMeta,
		Spec: appsv1.DaemonSetSpec{Selector: selector, Template: w.template},
		Status: appsv1.DaemonSetStatus{
			DesiredNumberScheduled: w.replicas, UpdatedNumberScheduled: w.replicas, NumberReady: w.ready(),
		}})
}

// Rollout adds or replaces an Argo Rollout that is between releases, and its pods.
func (b *Builder) Rollout(namespace, name string, options ...Option) *Builder {
	w, _ := newWorkload(namespace, name, options)
	rollout := &snapshot.Rollout{ObjectMeta: w.ObjectMeta}
	rollout.Spec.Replicas, rollout.Spec.Template = &w.replicas, w.template
	return b.run(snapshot.Rollouts.Resource, w, rollout)
}

// Job adds a running Job and its pods.
func (b *Builder) Job(namespace, name string, options ...Option) *Builder {
	w, _ := newWorkload(namespace, name, options)
	return b.run(snapshot.Jobs.Resource, w, &batchv1.Job{ObjectMeta: w.ObjectMeta,
		Spec: batchv1.JobSpec{Template: w.template}, Status: batchv1.JobStatus{Active: w.replicas}})
}

// CronJob adds a CronJob that is between runs.
func (b *Builder) CronJob(namespace, name string, options ...Option) *Builder {
	w, _ := newWorkload(namespace, name, options)
	return b.Put(snapshot.CronJobs.Resource, &batchv1.CronJob{ObjectMeta: w.ObjectMeta,
		Spec: batchv1.CronJobSpec{
			Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: w.template}},
		}})
}

// Pod adds a pod that has no controller.
func (b *Builder) Pod(namespace, name string, options ...Option) *Builder {
	w, _ := newWorkload(namespace, name, options)
	return b.Put(snapshot.Pods.Resource, b.admit(namespace, name, &w.template, !w.notReady))
}

// IngressGateway adds istio-ingressgateway and its Service as istioctl installs them with a revision.
func (b *Builder) IngressGateway(revision string) *Builder {
	const name = "istio-ingressgateway"
	owner := append(b.ownerLabels(revision, "IngressGateways"), "app="+name, "istio=ingressgateway")
	b.Put(snapshot.Services.Resource, &corev1.Service{ObjectMeta: meta(IstioNamespace, name, owner...),
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, Selector: pairs("app=" + name),
			Ports: []corev1.ServicePort{{Name: "http2", Port: 80}},
		}})
	return b.Deployment(IstioNamespace, name, Labels(owner...), containers(b.proxy(revision, "router")),
		PodLabels("istio=ingressgateway", mesh.RevisionLabel+"="+revision, mesh.InjectLabel+"=false"),
		b.namesRevision(revision, release.PodRevisionAnnotation))
}

// namesRevision annotates the pods, if the revision's version does.
func (b *Builder) namesRevision(revision string, c release.Capability) Option {
	if !b.has(revision, c) {
		return PodAnnotations()
	}
	return PodAnnotations(mesh.RevisionLabel + "=" + revision)
}

// EastWestGateway adds a gateway as istioctl installs one that has an injectionTemplate.
func (b *Builder) EastWestGateway(revision string) *Builder {
	options := []Option{Labels(b.ownerLabels(revision, "IngressGateways")...)}
	if revision != mesh.Default {
		options = append(options, PodLabels(mesh.RevisionLabel+"="+revision))
	}
	return b.InjectedGateway(IstioNamespace, "istio-eastwestgateway", options...)
}

// NodeAgents adds istio-cni, with its settings as key=value, and ztunnel, as istioctl installs them with a revision.
func (b *Builder) NodeAgents(revision, version string, cniConfig ...string) *Builder {
	cni := b.ownerLabels(revision, "Cni")
	b.Put(snapshot.ConfigMaps.Resource, &corev1.ConfigMap{
		ObjectMeta: meta(IstioNamespace, "istio-cni-config", cni...), Data: pairs(cniConfig...),
	})
	b.DaemonSet(IstioNamespace, "istio-cni-node", Labels(cni...),
		PodLabels("k8s-app=istio-cni-node", mesh.InjectLabel+"=false"),
		containers(corev1.Container{Name: "install-cni", Image: hub + "/install-cni:" + version}))
	annotations := PodAnnotations()
	if versionOf(version).Has(release.ZtunnelNamesRevision) {
		annotations = PodAnnotations(mesh.RevisionLabel + "=" + revision)
	}
	var env []corev1.EnvVar
	if versionOf(version).Has(release.ZtunnelCallsRevision) {
		address := mesh.Suffixed("istiod", revision) + "." + IstioNamespace + ".svc:15012"
		env = []corev1.EnvVar{{Name: "XDS_ADDRESS", Value: address}}
	}
	return b.DaemonSet(IstioNamespace, "ztunnel", Labels(b.ownerLabels(revision, "Ztunnel")...),
		PodLabels(mesh.InjectLabel+"=false"),
		annotations,
		containers(corev1.Container{
			Name: mesh.ProxyContainer, Image: hub + "/ztunnel:" + version, Args: []string{"proxy", "ztunnel"},
			Env: env,
		}))
}

// InjectedGateway adds a gateway as the Helm chart does: an injector fills in its proxy.
func (b *Builder) InjectedGateway(namespace, name string, options ...Option) *Builder {
	return b.Deployment(namespace, name, append([]Option{
		containers(corev1.Container{Name: mesh.ProxyContainer, Image: "auto"}),
		PodLabels(mesh.InjectLabel + "=true"), PodAnnotations("inject.istio.io/templates=gateway"),
	}, options...)...)
}

// KubeGateway adds a Gateway API gateway with the given labels and, if a revision owns it, the
// Deployment NAME-istio. Call it again to roll the gateway after its owner changed.
func (b *Builder) KubeGateway(namespace, name string, labels ...string) *Builder {
	gateway := &gatewayv1.Gateway{
		ObjectMeta: meta(namespace, name, labels...), Spec: gatewayv1.GatewaySpec{GatewayClassName: "istio"},
	}
	b.Put(snapshot.KubeGateways.Resource, gateway)
	owner := b.route().GatewayOwner(namespace, gateway.Labels[mesh.RevisionLabel])
	if owner == "" {
		return b
	}
	const managed = "gateway.istio.io/managed=istio.io-gateway-controller"
	named := "istio.io/gateway-name=" + name
	options := []Option{Labels(managed), func(w *workload) {
		w.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: gatewayv1.GroupName + "/v1beta1", Kind: snapshot.KubeGateways.Kind, Name: name},
		}
	}}
	switch {
	case b.has(owner, release.GatewayPodsInjected):
		return b.InjectedGateway(namespace, name+"-istio", append(options, PodLabels(named), PodLabels(labels...))...)
	case b.has(owner, release.GatewayPodsManagedLabel):
		named = "gateway.networking.k8s.io/gateway-name=" + name
		options = append(options, Labels(named), PodLabels(managed))
	}
	return b.Deployment(namespace, name+"-istio", append(options, containers(b.proxy(owner, "router")),
		PodLabels(named, mesh.InjectLabel+"=false"), PodAnnotations(mesh.RevisionLabel+"="+owner))...)
}

// Restart replaces the pods of a Deployment, StatefulSet or DaemonSet with ready ones.
func (b *Builder) Restart(namespace, name string) *Builder {
	b.t.Helper()
	for _, r := range []*snapshot.Resource{
		snapshot.Deployments.Resource, snapshot.StatefulSets.Resource, snapshot.DaemonSets.Resource,
	} {
		objects := b.snapshot.Objects(r)
		named := func(o metav1.Object) bool { return o.GetNamespace() == namespace && o.GetName() == name }
		if i := slices.IndexFunc(objects, named); i >= 0 {
			return b.replacePods(mesh.NewWorkload(objects[i]), true)
		}
	}
	b.t.Fatalf("no workload %s/%s to restart", namespace, name)
	return b
}

func (b *Builder) run(r *snapshot.Resource, w *workload, controller metav1.Object) *Builder {
	return b.Put(r, controller).replacePods(mesh.NewWorkload(controller), !w.notReady)
}

func (b *Builder) replacePods(w *mesh.Workload, ready bool) *Builder {
	b.removeIf(snapshot.Pods.Resource, func(o metav1.Object) bool { return mesh.OwnerOf(o.(*corev1.Pod)) == w.Ref })
	b.rollouts++
	owner, template := w.Ref, w.Template.DeepCopy()
	hashLabels := map[string]string{
		snapshot.Deployments.Kind: appsv1.DefaultDeploymentUniqueLabelKey,
		snapshot.Rollouts.Kind:    "rollouts-pod-template-hash",
	}
	if label, ok := hashLabels[owner.Kind]; ok {
		hash := fmt.Sprintf("h%04d", b.rollouts)
		owner = api.Object{Kind: "ReplicaSet", Name: owner.Name + "-" + hash}
		metav1.SetMetaDataLabel(&template.ObjectMeta, label, hash)
	}
	for i := range w.Replicas {
		pod := b.admit(w.Ref.Namespace, fmt.Sprintf("%s-%d", owner.Name, i), template, ready)
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: owner.Kind, Name: owner.Name, Controller: ptr.To(true)}}
		b.Put(snapshot.Pods.Resource, pod)
	}
	return b
}

// admit makes a pod as the API server and the injector would.
func (b *Builder) admit(namespace, name string, template *corev1.PodTemplateSpec, ready bool) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: template.ObjectMeta, Spec: template.Spec, Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
	pod.Namespace, pod.Name = namespace, name
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	revision := b.route().Inject(namespace, template).Revision
	if revision == "" {
		return pod
	}
	if b.has(revision, release.PodRevisionAnnotation) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, mesh.RevisionLabel, revision)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "sidecar.istio.io/status", fmt.Sprintf(`{"revision":%q}`, revision))
	if own := mesh.Proxy(&pod.Spec); own == nil {
		sidecar := b.proxy(revision, "sidecar")
		sidecar.Image = cmp.Or(pod.Annotations["sidecar.istio.io/proxyImage"], sidecar.Image)
		sidecar.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, sidecar)
	} else if own.Image == "auto" {
		own.Image = b.proxy(revision, "router").Image
	}
	return pod
}

func (b *Builder) proxy(revision, role string) corev1.Container {
	return corev1.Container{
		Name: mesh.ProxyContainer, Image: hub + "/proxyv2:" + b.versions[revision], Args: []string{"proxy", role},
	}
}
