package files

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var clusterScoped = []string{
	"Namespace", "Node", "CustomResourceDefinition", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration",
	"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ClusterRole", "ClusterRoleBinding",
	"GatewayClass", "IngressClass",
}

// ErrNoContainers is how a patch of a workload shows.
var ErrNoContainers = errors.New("has no containers")

// listed reports whether reading the cluster would have brought the object.
func listed(r *snapshot.Resource, object metav1.Object) bool {
	if r == snapshot.CRDs.Resource {
		_, group, _ := strings.Cut(object.GetName(), ".")
		return slices.ContainsFunc(snapshot.Resources(), func(r *snapshot.Resource) bool {
			return r.Version == "" && r.Group == group
		})
	}
	if r.Selector != "" {
		if selector, err := labels.Parse(r.Selector); err != nil || !selector.Matches(labels.Set(object.GetLabels())) {
			return false
		}
	}
	return r.Name == "" || r.Name == object.GetName()
}

// applyDefaults fills in what the API server would, as far as rules can tell the difference.
func applyDefaults(r *snapshot.Resource, object metav1.Object) error {
	if slices.Contains(clusterScoped, r.Kind) {
		object.SetNamespace("")
	} else {
		object.SetNamespace(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	}
	switch o := object.(type) {
	case *corev1.Namespace:
		o.Labels = labels.Merge(o.Labels, labels.Set{corev1.LabelMetadataName: o.Name})
	case *corev1.Service:
		o.Spec.Type = cmp.Or(o.Spec.Type, corev1.ServiceTypeClusterIP)
		for i := range o.Spec.Ports {
			port := &o.Spec.Ports[i]
			port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
			port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		}
	case *corev1.Pod:
		return defaultPod(&o.Spec)
	case *appsv1.Deployment:
		orElse(&o.Spec.Replicas, 1)
		o.Spec.Strategy.Type = cmp.Or(o.Spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
		return defaultPod(&o.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		orElse(&o.Spec.Replicas, 1)
		o.Spec.UpdateStrategy.Type = cmp.Or(o.Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType)
		return defaultPod(&o.Spec.Template.Spec)
	case *appsv1.DaemonSet:
		o.Spec.UpdateStrategy.Type = cmp.Or(o.Spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
		return defaultPod(&o.Spec.Template.Spec)
	case *batchv1.Job:
		return defaultPod(&o.Spec.Template.Spec)
	case *batchv1.CronJob:
		return defaultPod(&o.Spec.JobTemplate.Spec.Template.Spec)
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range o.Webhooks {
			w := &o.Webhooks[i]
			defaultWebhook(&w.FailurePolicy, &w.NamespaceSelector, &w.ObjectSelector, w.ClientConfig.Service)
			orElse(&w.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range o.Webhooks {
			w := &o.Webhooks[i]
			defaultWebhook(&w.FailurePolicy, &w.NamespaceSelector, &w.ObjectSelector, w.ClientConfig.Service)
		}
	case *networkingv1.NetworkPolicy:
		if len(o.Spec.PolicyTypes) == 0 {
			o.Spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
			if len(o.Spec.Egress) > 0 {
				o.Spec.PolicyTypes = append(o.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
			}
		}
	case *snapshot.CRD:
		o.Spec.Versions = slices.DeleteFunc(o.Spec.Versions, func(v snapshot.CRDVersion) bool { return !v.Served })
	}
	return nil
}

func defaultPod(spec *corev1.PodSpec) error {
	if len(spec.Containers) == 0 {
		return ErrNoContainers
	}
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.DNSPolicy = cmp.Or(spec.DNSPolicy, corev1.DNSClusterFirst)
	spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for j := range containers[i].Ports {
				port := &containers[i].Ports[j]
				port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
			}
		}
	}
	return nil
}

func defaultWebhook(
	policy **admissionv1.FailurePolicyType, namespaces, objects **metav1.LabelSelector,
	service *admissionv1.ServiceReference,
) {
	orElse(policy, admissionv1.Fail)
	orElse(namespaces, metav1.LabelSelector{})
	orElse(objects, metav1.LabelSelector{})
	if service != nil {
		orElse(&service.Port, 443)
	}
}

func orElse[T any](field **T, value T) {
	if *field == nil {
		*field = &value
	}
}
