package general

import (
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var webhookRules = []precheck.Rule{
	{
		ID: "webhook-dead", Severity: api.SeverityBlocker,
		Source:  "https://istio.io/latest/docs/ops/common-problems/injection/",
		Summary: "One of Istio's webhooks calls an istiod that is not there.",
		Fix: "Bring that istiod back, point the webhook at a running revision, or delete the webhook if it " +
			"is a leftover.",
		Match: webhookDead,
	},
	{
		ID: "injectors-overlap", Severity: api.SeverityBlocker, Blocks: api.BlocksInstall,
		Source:  "https://istio.io/latest/docs/reference/config/analysis/ist0139/",
		Summary: "More than one injector acts on the same pods.",
		Fix:     "Delete the webhook that is left over, or narrow its selectors.",
		Match:   injectorsOverlap,
	},
}

func webhookDead(c *precheck.Check) {
	report := func(webhook api.Object, severity api.Severity, client admissionv1.WebhookClientConfig, effect string) {
		if fault := serviceFault(c, client.Service); fault != "" {
			c.Report(precheck.Hit{Severity: severity, Objects: []api.Object{webhook},
				Summary: fmt.Sprintf("The webhook calls Service %s/%s, which %s, so %s.", client.Service.Namespace,
					client.Service.Name, fault, effect)})
		}
	}
	for _, webhook := range snapshot.MutatingWebhooks.In(c.Snapshot) {
		for _, entry := range webhook.Webhooks {
			if !isLiveIstioEntry(entry.Name, entry.NamespaceSelector, entry.ObjectSelector) {
				continue
			}
			effect := "the pods that it matches cannot be created"
			if ignoresFailure(entry.FailurePolicy) {
				effect = "the pods that it matches start without a proxy"
			}
			report(snapshot.MutatingWebhooks.Ref(webhook), api.SeverityBlocker, entry.ClientConfig, effect)
		}
	}
	for _, webhook := range snapshot.ValidatingWebhooks.In(c.Snapshot) {
		for _, entry := range webhook.Webhooks {
			if !isLiveIstioEntry(entry.Name, entry.NamespaceSelector, entry.ObjectSelector) {
				continue
			}
			severity, effect := api.SeverityBlocker, "the Istio config that it matches cannot be written"
			if ignoresFailure(entry.FailurePolicy) {
				severity, effect = api.SeverityNote, "the Istio config that it matches goes unchecked"
			}
			report(snapshot.ValidatingWebhooks.Ref(webhook), severity, entry.ClientConfig, effect)
		}
	}
}

func ignoresFailure(policy *admissionv1.FailurePolicyType) bool {
	return ptr.Deref(policy, admissionv1.Fail) == admissionv1.Ignore
}

// isLiveIstioEntry is false for other products' webhooks, and for those that istioctl has parked.
func isLiveIstioEntry(name string, selectors ...*metav1.LabelSelector) bool {
	return strings.HasSuffix(name, ".istio.io") && !slices.ContainsFunc(selectors, func(s *metav1.LabelSelector) bool {
		return s != nil && s.MatchLabels["istio.io/deactivated"] != ""
	})
}

// serviceFault is empty for a control plane outside the cluster, which a URL or a Service without a selector leads to.
func serviceFault(c *precheck.Check, ref *admissionv1.ServiceReference) string {
	if ref == nil || !c.Sees(snapshot.Services.Resource) {
		return ""
	}
	switch service := snapshot.Services.Get(c.Snapshot, ref.Namespace, ref.Name); {
	case service == nil:
		return "does not exist"
	case len(service.Spec.Selector) > 0 && c.Sees(snapshot.Pods.Resource) &&
		!c.HasReadyPod(ref.Namespace, service.Spec.Selector):
		return "has no ready pod"
	default:
		return ""
	}
}

func injectorsOverlap(c *precheck.Check) {
	routing := c.Routing()
	crowded := map[string]bool{}
	for _, namespace := range snapshot.Namespaces.In(c.Snapshot) {
		crowded[namespace.Name] = reportOverlap(c, snapshot.Namespaces.Ref(namespace),
			routing.Inject(namespace.Name, &corev1.PodTemplateSpec{}))
	}
	for _, w := range c.Workloads() {
		if !crowded[w.Ref.Namespace] {
			reportOverlap(c, w.Ref, w.Injection)
		}
	}
}

func reportOverlap(c *precheck.Check, object api.Object, injection mesh.Injection) bool {
	called := slices.CompactFunc(slices.Clone(injection.Called), func(a, b mesh.Injector) bool {
		return a.Webhook == b.Webhook
	})
	if len(called) < 2 {
		return false
	}
	var names []string
	for _, injector := range called {
		names = append(names, injector.Webhook)
	}
	hit := precheck.Hit{Objects: []api.Object{object},
		Summary: fmt.Sprintf("Webhooks %s inject the same pods, so which revision those get is a matter of order.",
			precheck.Enumerate(names))}
	if defaultHalfMoved(c, called) {
		hit.Severity, hit.Fix = api.SeverityNote, "Run promote again, which finishes moving the default tag."
	}
	c.Report(hit)
	return true
}

// defaultHalfMoved recognises a promote that stopped between giving the default tag to the new
// revision and parking the injector of an install without a revision.
func defaultHalfMoved(c *precheck.Check, called []mesh.Injector) bool {
	moved := func(i mesh.Injector) bool { return i.Tag == mesh.Default && i.Revision == c.ToRevision }
	unparked := func(i mesh.Injector) bool { return i.Tag == "" && i.Revision == mesh.Default }
	return len(called) == 2 && c.ToRevision != mesh.Default && slices.ContainsFunc(called, moved) &&
		slices.ContainsFunc(called, unparked)
}
