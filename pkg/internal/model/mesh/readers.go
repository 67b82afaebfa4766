package mesh

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// selectsOnInjection reports whether a selector looks at either injection label.
func selectsOnInjection(selector *metav1.LabelSelector) bool {
	return selector != nil && (LabelsOf(selector.MatchLabels) != InjectionLabels{} ||
		slices.ContainsFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Key == RevisionLabel || r.Key == InjectionLabel
		}))
}

// Selector returns the immutable selector of a Deployment, StatefulSet or DaemonSet, and nil for other workloads.
func (w *Workload) Selector() *metav1.LabelSelector {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return o.Spec.Selector
	case *appsv1.StatefulSet:
		return o.Spec.Selector
	case *appsv1.DaemonSet:
		return o.Spec.Selector
	}
	return nil
}

// InjectionLabelReader says what, besides the injectors, would notice if a namespace's injection labels changed.
// It returns "" if nothing would.
func (m *Mesh) InjectionLabelReader() string {
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		if owner := GitOwner(namespace); owner != "" && m.Routing.NamespaceInjector(namespace.Name).Revision != "" {
			return owner + " owns namespace " + namespace.Name
		}
	}
	for _, revision := range m.Revisions {
		config, err := revision.Config()
		if err == nil && slices.ContainsFunc(config.DiscoverySelectors(), selectsOnInjection) {
			return "the discoverySelectors of revision " + revision.Name + " select on the injection labels"
		}
	}
	for _, policy := range snapshot.NetworkPolicies.In(m.Snapshot) {
		var selectors []*metav1.LabelSelector
		for _, rule := range policy.Spec.Ingress {
			for _, peer := range rule.From {
				selectors = append(selectors, peer.NamespaceSelector)
			}
		}
		for _, rule := range policy.Spec.Egress {
			for _, peer := range rule.To {
				selectors = append(selectors, peer.NamespaceSelector)
			}
		}
		if slices.ContainsFunc(selectors, selectsOnInjection) {
			return snapshot.NetworkPolicies.Ref(policy).String() + " selects on the injection labels"
		}
	}
	if m.Snapshot.Unseen(snapshot.NetworkPolicies.Resource) != "" {
		return "NetworkPolicies, which may select on the injection labels, could not be read"
	}
	return ""
}
