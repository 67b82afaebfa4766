package general

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

var restartRules = []precheck.Rule{
	{
		ID: "image-auto-uninjected", Severity: api.SeverityBlocker,
		Source: "https://istio.io/latest/docs/reference/config/analysis/ist0146/",
		Summary: "These ask an injector for their proxy image, but none acts on them, so new pods try to pull an " +
			"image called auto.",
		Fix:   "Label the namespace or the pod template with a tag or revision, and remove any opt-out.",
		Match: imageAutoUninjected,
	},
	{
		ID: "template-pin-ignored", Severity: api.SeverityWarning, Source: injectionGuide,
		Summary: "The istio.io/rev label of these pod templates has no effect, because their namespace's label " +
			"outranks it. They move with the namespace.",
		Fix: "Remove the label from the template. To choose per workload, label every template in the namespace, " +
			"and only then remove the namespace's label.",
		Match: func(c *precheck.Check) {
			for _, w := range c.Meshed() {
				if !templatePinIgnored(c, w) {
					continue
				}
				// Only a pin that seems to hold today is undone by the upgrade.
				hit := precheck.Hit{Objects: []api.Object{w.Ref}}
				if w.Template.Labels[mesh.RevisionLabel] != w.Injection.Revision {
					hit.Severity = api.SeverityNote
				}
				c.Report(hit)
			}
		},
	},
	{
		ID: "foreign-injector", Severity: api.SeverityBlocker, Source: injectionGuide,
		Summary: "The injector of another Istio installation also acts on this mesh's pods, " +
			"so a restarted pod can get the wrong proxy or fail to start.",
		Fix: "Take these namespaces out of the other injector's reach; for OpenShift Service Mesh 2, " +
			"label them maistra.io/ignore-namespace=true.",
		Match: foreignInjector,
	},
	{
		ID: "eviction-blocked", Severity: api.SeverityWarning,
		Source:  "https://kubernetes.io/docs/concepts/scheduling-eviction/api-eviction/",
		Summary: "These workloads can only move by eviction, and their disruption budget allows none.",
		Fix:     "Add a replica or loosen the budget, or replace the pods yourself.",
		Reads:   []*snapshot.Resource{snapshot.DisruptionBudgets.Resource},
		Match:   evictionBlocked,
	},
	{
		ID: "istio-csr-revision", Severity: api.SeverityBlocker,
		Source: "https://cert-manager.io/docs/usage/istio-csr/",
		Summary: "istio-csr issues istiod's serving certificate, which lacks the new revision's name, " +
			"so injection and proxies fail with x509 errors.",
		Fix:   "Add the new revision to app.istio.revisions in the values of istio-csr.",
		Reads: []*snapshot.Resource{snapshot.IstiodCertificates.Resource},
		Match: istioCSRRevision,
	},
}

func imageAutoUninjected(c *precheck.Check) {
	for _, w := range c.Workloads() {
		proxy := mesh.Proxy(&w.Template.Spec)
		if proxy == nil || proxy.Image != "auto" || w.Injection.Revision != "" ||
			!c.Sees(snapshot.Namespaces.Resource, snapshot.MutatingWebhooks.Resource) {
			continue
		}
		hit := precheck.Hit{Objects: []api.Object{w.Ref}}
		// With no pod that serves, a restart has nothing to break.
		if w.ReadyPods() == 0 {
			hit.Severity = api.SeverityNote
		}
		c.Report(hit)
	}
}

func templatePinIgnored(c *precheck.Check, w *mesh.Workload) bool {
	pin, through := w.Template.Labels[mesh.RevisionLabel], w.Injection.Tag
	// On a pod the label may be the injector's own doing.
	_, isPod := w.Object.(*corev1.Pod)
	if isPod || w.Object == nil || pin == "" || pin == through || w.Injection.Revision == "" {
		return false
	}
	if through == mesh.CanaryTag || through == mesh.HoldTag || podLabelCounts(c, w) {
		return false
	}
	// A pin on today's revision looks as if it worked until the namespace's tag moves.
	return c.Routing().Resolve(pin) != w.Injection.Revision ||
		through != "" && pin == w.Injection.Revision && pin != c.ToRevision
}

func foreignInjector(c *precheck.Check) {
	for _, webhook := range snapshot.MutatingWebhooks.In(c.Snapshot) {
		for _, entry := range webhook.Webhooks {
			service := entry.ClientConfig.Service
			if !strings.HasSuffix(entry.Name, "sidecar-injector.istio.io") || service == nil ||
				service.Namespace == c.IstioNamespace {
				continue
			}
			namespaces, pods := mesh.Selector(entry.NamespaceSelector), mesh.Selector(entry.ObjectSelector)
			for _, w := range c.Meshed() {
				namespace := snapshot.Namespaces.Get(c.Snapshot, "", w.Ref.Namespace)
				if w.Injection.Revision != "" && namespace != nil && namespaces.Matches(labels.Set(namespace.Labels)) &&
					pods.Matches(labels.Set(w.Template.Labels)) {
					c.Found(snapshot.MutatingWebhooks.Ref(webhook), snapshot.Namespaces.Ref(namespace))
				}
			}
		}
	}
}

func evictionBlocked(c *precheck.Check) {
	var budgets map[string][]*policyv1.PodDisruptionBudget
	for _, w := range c.Meshed() {
		obstacle := w.RestartObstacle()
		if obstacle == nil || !obstacle.Evictable || !w.Injected() ||
			c.FromIfSeen() != nil && !w.Runs(c.FromIfSeen().Name) {
			continue
		}
		if budgets == nil {
			budgets = map[string][]*policyv1.PodDisruptionBudget{}
			for _, budget := range snapshot.DisruptionBudgets.In(c.Snapshot) {
				budgets[budget.Namespace] = append(budgets[budget.Namespace], budget)
			}
		}
		objects, strict := []api.Object{w.Ref}, false
		for _, budget := range budgets[w.Ref.Namespace] {
			if budget.Spec.Selector != nil &&
				mesh.Selector(budget.Spec.Selector).Matches(labels.Set(w.Template.Labels)) {
				objects, strict = append(objects, snapshot.DisruptionBudgets.Ref(budget)), allowsNoEviction(budget,
					w.Replicas)
			}
		}
		if len(objects) > 2 {
			c.Report(precheck.Hit{Objects: objects, Fix: "Leave one budget for these pods.",
				Summary: "These workloads can only move by eviction, which Kubernetes refuses for a pod under more " +
					"than one disruption budget."})
		} else if strict {
			c.Found(objects...)
		}
	}
}

// allowsNoEviction trusts the controller's count, and works from the spec for a manifest that has none.
func allowsNoEviction(budget *policyv1.PodDisruptionBudget, replicas int) bool {
	if budget.Status.ObservedGeneration > 0 {
		return budget.Status.DisruptionsAllowed == 0
	}
	unavailable, err := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MaxUnavailable, replicas, true)
	if err == nil {
		return unavailable == 0
	}
	available, err := intstr.GetScaledValueFromIntOrPercent(budget.Spec.MinAvailable, replicas, true)
	return err == nil && available >= replicas
}

func istioCSRRevision(c *precheck.Check) {
	for _, w := range c.Workloads() {
		isCSR := func(container corev1.Container) bool { return strings.Contains(container.Image, "istio-csr") }
		if !slices.ContainsFunc(w.Template.Spec.Containers, isCSR) {
			continue
		}
		host := fmt.Sprintf("%s.%s.svc", mesh.Suffixed("istiod", c.ToRevision), c.IstioNamespace)
		fix := fmt.Sprintf("Add %s to app.istio.revisions in the values of istio-csr.", c.ToRevision)
		certificate := snapshot.IstiodCertificates.Get(c.Snapshot, c.IstioNamespace, "istiod")
		switch {
		case certificate == nil && c.Sees(snapshot.IstiodCertificates.Resource):
			c.Report(precheck.Hit{
				Severity: api.SeverityWarning, Candidate: true, Objects: []api.Object{w.Ref}, Fix: fix,
				Summary: fmt.Sprintf("istio-csr runs here. Unless the certificate that it issues for istiod names "+
					"%s, injection and proxies fail with x509 errors.", host),
			})
		case certificate != nil && !slices.Contains(certificate.Spec.DNSNames, host) &&
			!slices.Contains(certificate.Spec.DNSNames, "*."+c.IstioNamespace+".svc"):
			c.Report(precheck.Hit{Objects: []api.Object{snapshot.IstiodCertificates.Ref(certificate)}, Fix: fix})
		}
	}
}
