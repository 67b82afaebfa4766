package v116

import (
	"maps"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	typev1beta1 "istio.io/api/type/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/judge/precheck"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const legacyGatewayNameLabel = "istio.io/gateway-name"

var rules121GatewayName = []precheck.Rule{
	{
		ID: "gateway-name-label", Minor: 21, Severity: api.SeverityNote, Source: precheck.UpgradeNotes(21),
		Reads:   []*snapshot.Resource{snapshot.DisruptionBudgets.Resource},
		Summary: "These select gateway pods by istio.io/gateway-name, a label that Istio 1.24 stops setting.",
		Fix: "Once the gateways have moved, select on gateway.networking.k8s.io/gateway-name instead. " +
			"Today's pods lack that label.",
		Match: func(c *precheck.Check) {
			if c.To.Has(release.LegacyGatewayNameLabel) {
				eachGatewayNameUser(c, func(_ *mesh.KubeGateway, user api.Object) { c.Found(user) })
			}
		},
	},
	{
		ID: "gateway-name-label-removed", Minor: 24, Severity: api.SeverityBlocker,
		Source: precheck.ReleaseNote("52049"), Reads: []*snapshot.Resource{snapshot.DisruptionBudgets.Resource},
		Summary: "Gateway pods lose the label istio.io/gateway-name, so these no longer select the same pods.",
		Fix:     "Select on gateway.networking.k8s.io/gateway-name instead, or attach policies with targetRefs.",
		Match:   gatewayNameLabelRemoved,
	},
}

func gatewayNameLabelRemoved(c *precheck.Check) {
	eachGatewayNameUser(c, func(g *mesh.KubeGateway, user api.Object) {
		if !selectsOwnPodsByLegacyName(g) {
			c.Found(user)
			return
		}
		c.Report(precheck.Hit{Severity: api.SeverityWarning, Objects: []api.Object{user},
			Summary: "These select gateway pods by istio.io/gateway-name, which the pods keep only until their " +
				"Deployment is recreated."})
	})
	for _, g := range c.KubeGateways() {
		if c.To.Has(release.LegacyGatewaySelectorFails) && selectsOwnPodsByLegacyName(g) {
			c.Report(precheck.Hit{
				Objects: []api.Object{g.Workload.Ref}, Candidate: c.To.AnyPatch, Fix: "Upgrade to 1.24.3 or later.",
				Summary: "Istio 1.24.0 to 1.24.2 cannot update a gateway Deployment whose selector has " +
					"istio.io/gateway-name.",
			})
		}
	}
}

func selectsOwnPodsByLegacyName(g *mesh.KubeGateway) bool {
	if g.Workload == nil {
		return false
	}
	deployment, ok := g.Workload.Object.(*appsv1.Deployment)
	return ok && namesLegacyGateway(deployment.Spec.Selector)
}

func namesLegacyGateway(selector *metav1.LabelSelector) bool {
	return selector != nil && (selector.MatchLabels[legacyGatewayNameLabel] != "" ||
		slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Key == legacyGatewayNameLabel
		}))
}

// eachGatewayNameUser visits the objects whose selector sees a gateway's pods differently without the old label.
func eachGatewayNameUser(c *precheck.Check, visit func(*mesh.KubeGateway, api.Object)) {
	gateways := slices.DeleteFunc(slices.Clone(c.KubeGateways()), func(g *mesh.KubeGateway) bool {
		return !precheck.IsManaged(g)
	})
	if len(gateways) == 0 {
		return
	}
	selectors := legacyGatewaySelectors(c)
	for _, g := range gateways {
		without := labels.Set{"gateway.networking.k8s.io/gateway-name": g.Name}
		if g.Workload != nil {
			maps.Copy(without, g.Workload.Template.Labels)
		}
		delete(without, legacyGatewayNameLabel)
		with := labels.Merge(without, labels.Set{legacyGatewayNameLabel: g.Name})
		for _, s := range selectors {
			if s.namespaces.Matches(labelsOfNamespace(c, g.Namespace)) &&
				s.pods.Matches(with) != s.pods.Matches(without) {
				visit(g, s.owner)
			}
		}
	}
}

type gatewaySelector struct {
	owner            api.Object
	namespaces, pods labels.Selector
}

func legacyGatewaySelectors(c *precheck.Check) []gatewaySelector {
	var found []gatewaySelector
	add := func(owner api.Object, namespaces labels.Selector, pods *metav1.LabelSelector) {
		if namesLegacyGateway(pods) {
			found = append(found, gatewaySelector{owner, namespaces, mesh.Selector(pods)})
		}
	}
	only := func(namespace string) labels.Selector {
		return labels.ValidatedSetSelector{corev1.LabelMetadataName: namespace}
	}
	equal := func(set map[string]string) *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: set} }

	root := c.RootNamespace()
	for _, r := range []*snapshot.Resource{
		snapshot.AuthorizationPolicies.Resource, snapshot.RequestAuthentications.Resource,
		snapshot.PeerAuthentications.Resource, snapshot.EnvoyFilters.Resource, snapshot.Telemetries.Resource,
		snapshot.WasmPlugins.Resource, snapshot.ProxyConfigs.Resource,
	} {
		for _, config := range c.Snapshot.Objects(r) {
			reach := only(config.GetNamespace())
			if config.GetNamespace() == root {
				reach = labels.Everything()
			}
			add(r.Ref(config), reach, equal(policySelector(config)))
		}
	}
	for _, rule := range snapshot.DestinationRules.In(c.Snapshot) {
		ref := snapshot.DestinationRules.Ref(rule)
		add(ref, only(rule.Namespace), equal(rule.Spec.GetWorkloadSelector().GetMatchLabels()))
		for _, subset := range rule.Spec.GetSubsets() {
			add(ref, only(c.ServiceNamed(rule.Spec.GetHost(), rule.Namespace).Namespace), equal(subset.GetLabels()))
		}
	}
	for _, policy := range snapshot.NetworkPolicies.In(c.Snapshot) {
		ref := snapshot.NetworkPolicies.Ref(policy)
		add(ref, only(policy.Namespace), &policy.Spec.PodSelector)
		var peers []networkingv1.NetworkPolicyPeer
		for _, rule := range policy.Spec.Ingress {
			peers = append(peers, rule.From...)
		}
		for _, rule := range policy.Spec.Egress {
			peers = append(peers, rule.To...)
		}
		for _, peer := range peers {
			reach := only(policy.Namespace)
			if peer.NamespaceSelector != nil {
				reach = mesh.Selector(peer.NamespaceSelector)
			}
			add(ref, reach, peer.PodSelector)
		}
	}
	for _, budget := range snapshot.DisruptionBudgets.In(c.Snapshot) {
		add(snapshot.DisruptionBudgets.Ref(budget), only(budget.Namespace), budget.Spec.Selector)
	}
	for _, service := range snapshot.Services.In(c.Snapshot) {
		// istiod rewrites the Services that it made.
		if service.Labels["gateway.istio.io/managed"] == "" {
			add(snapshot.Services.Ref(service), only(service.Namespace), equal(service.Spec.Selector))
		}
	}
	return found
}

// policySelector returns the pod labels that an EnvoyFilter, or a kind with a selector field, asks for.
func policySelector(object metav1.Object) map[string]string {
	if config, ok := object.(snapshot.IstioConfig); ok {
		switch spec := config.Message().(type) {
		case *networking.EnvoyFilter:
			return spec.GetWorkloadSelector().GetLabels()
		case interface {
			GetSelector() *typev1beta1.WorkloadSelector
		}:
			return spec.GetSelector().GetMatchLabels()
		}
	}
	return nil
}

// labelsOfNamespace includes the name label, which the API server adds and manifests lack.
func labelsOfNamespace(c *precheck.Check, name string) labels.Set {
	set := labels.Set{corev1.LabelMetadataName: name}
	if namespace := snapshot.Namespaces.Get(c.Snapshot, "", name); namespace != nil {
		maps.Copy(set, namespace.Labels)
	}
	return set
}
