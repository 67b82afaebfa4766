package kubesim

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/sim/meshtest"
)

func matches(selector *metav1.LabelSelector, labels map[string]string) bool {
	if selector == nil {
		return true
	}
	for key, want := range selector.MatchLabels {
		if value, set := labels[key]; !set || value != want {
			return false
		}
	}
	for _, term := range selector.MatchExpressions {
		value, holds := labels[term.Key]
		if len(term.Values) > 0 {
			holds = holds && slices.Contains(term.Values, value)
		}
		if holds != (term.Operator == metav1.LabelSelectorOpIn || term.Operator == metav1.LabelSelectorOpExists) {
			return false
		}
	}
	return true
}

func called(client admissionv1.WebhookClientConfig) string {
	if client.Service == nil {
		return ""
	}
	return cmp.Or(strings.TrimPrefix(strings.TrimPrefix(client.Service.Name, "istiod"), "-"), mesh.Default)
}

// injectors lists the revisions that the API server calls for a pod, in order.
func (c *Cluster) injectors(namespace string, podLabels map[string]string) (revisions []string) {
	in := c.objects.Find(snapshot.Namespaces.Resource, "", namespace)
	if in == nil {
		return nil
	}
	for _, object := range c.objects.Objects(snapshot.MutatingWebhooks.Resource) {
		for _, webhook := range object.(*admissionv1.MutatingWebhookConfiguration).Webhooks {
			if matches(webhook.NamespaceSelector, in.GetLabels()) && matches(webhook.ObjectSelector, podLabels) {
				revisions = append(revisions, called(webhook.ClientConfig))
			}
		}
	}
	return revisions
}

// Injector returns the revision that a new pod with these labels would be sent to, or "".
func (c *Cluster) Injector(namespace string, podLabels map[string]string) string {
	return cmp.Or(c.injectors(namespace, podLabels)...)
}

// Up reports whether a revision's istiod has a ready pod behind its Service.
func (c *Cluster) Up(revision string) bool {
	istiod := istiodOf(revision)
	switch {
	case c.objects.Find(snapshot.Services.Resource, istiod.Namespace, istiod.Name) == nil:
		return false
	case c.Site.Remote():
		// Until it is joined, its pods are left as they were built.
		return c.Primary == nil || c.Primary.servesRemotes(revision)
	}
	return slices.ContainsFunc(c.Pods(istiod), mesh.Ready)
}

// proxyImage is empty for a revision that is not installed.
func (c *Cluster) proxyImage(revision string) string {
	istiod := snapshot.Deployments.Get(c.Host().objects, meshtest.IstioNamespace, istiodOf(revision).Name)
	if istiod == nil {
		return ""
	}
	return strings.Replace(istiod.Spec.Template.Spec.Containers[0].Image, "/pilot:", "/proxyv2:", 1)
}

// admit takes a pod through the webhooks, and then through policy and quota.
func (c *Cluster) admit(workload api.Object, template *corev1.PodTemplateSpec) (*corev1.Pod, *step.Refusal) {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Labels, pod.Annotations = workload.Namespace, maps.Clone(pod.Labels), maps.Clone(pod.Annotations)
	revisions := c.injectors(workload.Namespace, template.Labels)
	for _, revision := range revisions {
		if !c.Up(revision) {
			return nil, &step.Refusal{Cause: step.ByIstio, Reason: "the injector of " + revision + " does not answer"}
		}
	}
	if len(revisions) > 0 && !pod.Spec.HostNetwork && pod.Annotations[mesh.InjectLabel] != "false" {
		c.inject(pod, revisions[0])
	}
	switch cause := c.Trouble(workload, mesh.RevisionOf(pod)).Refused; cause {
	case step.ByPolicy:
		return nil, &step.Refusal{Cause: cause, Reason: "a policy denies the pod"}
	case step.ByQuota:
		if w := c.Workload(workload); w != nil && len(staying(w.Pods)) >= w.Replicas {
			return nil, &step.Refusal{Cause: cause, Reason: "exceeded quota"}
		}
	}
	return pod, nil
}

func (c *Cluster) inject(pod *corev1.Pod, revision string) {
	if c.istiod(revision).since(18, 0) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, mesh.RevisionLabel, revision)
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "sidecar.istio.io/status", `{"revision":"`+revision+`"}`)
	pod.Spec.Containers, pod.Spec.InitContainers = slices.Clone(pod.Spec.Containers),
		slices.Clone(pod.Spec.InitContainers)
	if own := mesh.Proxy(&pod.Spec); own == nil {
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, corev1.Container{
			Name:  mesh.ProxyContainer,
			Image: cmp.Or(pod.Annotations["sidecar.istio.io/proxyImage"], c.proxyImage(revision)),
			Args:  []string{"proxy", "sidecar"}, RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
		})
	} else if own.Image == "auto" {
		own.Image = c.proxyImage(revision)
	}
}

// dryRun returns nil if the pod is admitted with the proxy that it should get.
func (c *Cluster) dryRun(probe step.Probe) *step.Refusal {
	workload := probe.Workload
	if workload.Namespace == "" {
		workload = api.Object{
			Kind: snapshot.Deployments.Kind, Namespace: probe.Namespace, Name: probe.Template.Labels["app"],
		}
	}
	if c.objects.Find(snapshot.Namespaces.Resource, "", probe.Namespace) == nil {
		return nil
	}
	pod, refusal := c.admit(workload, probe.Template)
	if refusal == nil && mesh.RevisionOf(pod) != probe.Revision {
		refusal = &step.Refusal{Cause: step.ByIstio, Reason: "a new pod would get no proxy of " + probe.Revision}
	}
	if refusal != nil {
		refusal.Object = probe.Workload
	}
	return refusal
}

func (c *Cluster) dryRunAll(probes []step.Probe) (refusals []step.Refusal) {
	for _, probe := range probes {
		if refusal := c.dryRun(probe); refusal != nil {
			refusals = append(refusals, *refusal)
		}
	}
	return refusals
}

func (c *Cluster) verify(action step.VerifyRevision) []step.Refusal {
	if !c.Host().Up(action.Revision) {
		return []step.Refusal{{Object: istiodOf(action.Revision), Cause: step.ByIstio, Reason: "it has no ready pod"}}
	}
	refusals := c.dryRunAll(action.Probes)
	if action.ValidateIn == "" {
		return refusals
	}
	validator := snapshot.ValidatingWebhooks.Get(c.objects, "", mesh.DefaultValidator)
	if validator == nil || !c.Up(called(validator.Webhooks[0].ClientConfig)) {
		object := api.Object{Kind: snapshot.ValidatingWebhooks.Kind, Name: mesh.DefaultValidator}
		refusals = append(refusals, step.Refusal{
			Object: object, Cause: step.ByIstio, Reason: "nothing validates config",
		})
	}
	return refusals
}
