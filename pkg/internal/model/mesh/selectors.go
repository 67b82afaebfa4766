package mesh

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Deactivated is the selector with which istioctl switches off an injector that the default tag replaces.
var Deactivated = &metav1.LabelSelector{MatchLabels: map[string]string{"istio.io/deactivated": "never-match"}}

// IsDeactivated reports whether every entry of an injector is switched off.
func IsDeactivated(injector *admissionv1.MutatingWebhookConfiguration) bool {
	return !slices.ContainsFunc(injector.Webhooks, func(w admissionv1.MutatingWebhook) bool {
		return !equality.Semantic.DeepEqual(w.NamespaceSelector, Deactivated)
	})
}

// TagEntries returns the webhook entries of a tag that calls the same istiod as like.
func TagEntries(name string, like admissionv1.MutatingWebhook) []admissionv1.MutatingWebhook {
	named := metav1.LabelSelectorRequirement{
		Key: RevisionLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{name},
	}
	notOptedOut := metav1.LabelSelectorRequirement{
		Key: InjectLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"false"},
	}
	without := func(key string) metav1.LabelSelectorRequirement {
		return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}
	}
	entry := func(
		prefix string, namespaces metav1.LabelSelectorRequirement,
		pods ...metav1.LabelSelectorRequirement) admissionv1.MutatingWebhook {
		entry := *like.DeepCopy()
		entry.Name = prefix + "sidecar-injector.istio.io"
		entry.NamespaceSelector = &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{namespaces, without(InjectionLabel)},
		}
		entry.ObjectSelector = &metav1.LabelSelector{MatchExpressions: pods}
		return entry
	}
	return []admissionv1.MutatingWebhook{
		entry("rev.namespace.", named, notOptedOut),
		entry("rev.object.", without(RevisionLabel), notOptedOut, named),
	}
}

// FrozenTemplate says why a workload's revision label cannot be changed, or "".
func (w *Workload) FrozenTemplate() string {
	selector := w.Selector()
	if _, cron := w.Object.(*batchv1.CronJob); selector == nil && !cron {
		return "the plugin does not edit the template of a " + w.Ref.Kind
	}
	if selectsOnInjection(selector) {
		return "that label is part of its selector, which cannot be changed"
	}
	return ""
}
