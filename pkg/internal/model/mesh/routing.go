package mesh

import (
	"cmp"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// Routing answers which revision a new pod or a Gateway gets, from the webhooks' own selectors.
// A planner changes a clone of it to learn what its writes will do.
type Routing struct {
	istioNamespace string
	injectors      []Injector
	namespaces     map[string]labels.Set
	policies       map[string]injectionPolicy
	versions       map[string]release.Version
	// serviceTags maps the tags that have a Service to its revision.
	serviceTags map[string]string
	// defaultValidator is the revision that Gateways fall back on where no default tag exists.
	defaultValidator string
	// byLabels is set for manifests, which seldom hold the injectors that their labels ask for.
	byLabels bool
}

// Injector is one entry of an injection webhook.
type Injector struct {
	Webhook  string
	Tag      string
	Revision string

	namespaces, pods labels.Selector
}

// Injection is what happens to a new pod.
type Injection struct {
	// Called lists the injectors that the API server calls. More than one is a fault.
	Called []Injector
	// Revision is the one that adds the proxy, or "" if the pod gets none.
	Revision string
	// Tag is the tag through which it does so, if any.
	Tag string
}

func newRouting(m *Mesh) *Routing {
	r := &Routing{
		istioNamespace: m.IstioNamespace, namespaces: map[string]labels.Set{}, policies: map[string]injectionPolicy{},
		versions: map[string]release.Version{}, serviceTags: map[string]string{}, byLabels: m.Snapshot.Manifests,
	}
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		r.namespaces[namespace.Name] = labels.Merge(namespace.Labels, labels.Set{
			corev1.LabelMetadataName: namespace.Name,
		})
	}
	for _, webhook := range snapshot.MutatingWebhooks.In(m.Snapshot) {
		r.SetWebhook(webhook)
	}
	for _, revision := range m.Revisions {
		r.policies[revision.Name] = readPolicy(revision.InjectorConfigMap)
		r.versions[revision.Name] = revision.Version
	}
	for _, tag := range m.Tags {
		if tag.Service != nil {
			r.SetService(tag.Service)
		}
	}
	if tag := m.Tag(Default); tag != nil && tag.Validator != nil {
		r.defaultValidator = tag.Validator.Labels[RevisionLabel]
	}
	return r
}

// Clone returns a copy that can be changed.
func (r *Routing) Clone() *Routing {
	clone := *r
	clone.injectors, clone.namespaces = slices.Clone(r.injectors), maps.Clone(r.namespaces)
	clone.serviceTags = maps.Clone(r.serviceTags)
	return &clone
}

// SetWebhook adds a webhook, or replaces the one of that name.
func (r *Routing) SetWebhook(webhook *admissionv1.MutatingWebhookConfiguration) {
	r.injectors = slices.DeleteFunc(r.injectors, func(i Injector) bool { return i.Webhook == webhook.Name })
	for _, entry := range webhook.Webhooks {
		if !isInjectorEntry(entry) {
			continue
		}
		revision := cmp.Or(revisionCalled(entry.ClientConfig), webhook.Labels[RevisionLabel], Default)
		if service := entry.ClientConfig.Service; service != nil && service.Namespace != r.istioNamespace {
			// Another mesh's revision must not pass for ours of the same name.
			revision = service.Namespace + "/" + revision
		}
		r.injectors = append(r.injectors, Injector{
			Webhook: webhook.Name, Tag: webhook.Labels[TagLabel], Revision: revision,
			namespaces: Selector(entry.NamespaceSelector), pods: Selector(entry.ObjectSelector),
		})
	}
	// The API server calls webhooks in the order of their names.
	slices.SortStableFunc(r.injectors, func(a, b Injector) int { return cmp.Compare(a.Webhook, b.Webhook) })
}

// SetService records where a tag's Service points. Other Services are ignored.
func (r *Routing) SetService(service *corev1.Service) {
	if tag := service.Labels[TagLabel]; tag != "" {
		r.serviceTags[tag] = service.Labels[RevisionLabel]
	}
}

// SetDefaultValidator records the revision that the default validator is labelled with.
func (r *Routing) SetDefaultValidator(revision string) { r.defaultValidator = revision }

// SetNamespaceLabels replaces the injection labels of a namespace.
func (r *Routing) SetNamespaceLabels(namespace string, to InjectionLabels) {
	r.namespaces[namespace] = to.Over(r.namespaces[namespace])
}

// NamespaceLabels returns the injection labels of a namespace.
func (r *Routing) NamespaceLabels(namespace string) InjectionLabels {
	return LabelsOf(r.namespaces[namespace])
}

// Inject says what happens to a pod made from the template.
func (r *Routing) Inject(namespace string, pod *corev1.PodTemplateSpec) Injection {
	var result Injection
	for _, injector := range r.injectors {
		if !injector.namespaces.Matches(r.namespaces[namespace]) || !injector.pods.Matches(labels.Set(pod.Labels)) {
			continue
		}
		result.Called = append(result.Called, injector)
		if result.Revision == "" && r.policies[injector.Revision].injects(namespace, pod) {
			result.Revision, result.Tag = injector.Revision, injector.Tag
		}
	}
	if r.byLabels && len(result.Called) == 0 {
		if name := r.askedFor(namespace, pod); r.policies[name].injects(namespace, pod) {
			result.Revision = name
		}
	}
	return result
}

// askedFor returns the revision or tag whose usual webhook would match a pod, or "".
func (r *Routing) askedFor(namespace string, pod *corev1.PodTemplateSpec) string {
	has, known := r.namespaces[namespace]
	if has.Has(InjectionLabel) {
		return map[string]string{"enabled": Default}[has[InjectionLabel]]
	}
	name := cmp.Or(has[RevisionLabel], pod.Labels[RevisionLabel])
	// No webhook matches the annotation, but it shows that a namespace outside the files is labelled.
	if pod.Labels[InjectLabel] == "true" || !known && pod.Annotations[InjectLabel] == "true" {
		return cmp.Or(name, Default)
	}
	return name
}

// NamespaceInjector returns the injector that a pod without labels would meet in the namespace.
// It is zero where pods opt in one by one.
func (r *Routing) NamespaceInjector(namespace string) Injector {
	if called := r.Inject(namespace, &corev1.PodTemplateSpec{}).Called; len(called) > 0 {
		return called[0]
	}
	return Injector{}
}

// Resolve returns the revision behind a tag or revision name, or "" if it names nothing.
func (r *Routing) Resolve(name string) string {
	for _, injector := range r.injectors {
		if injector.Tag == name {
			return injector.Revision
		}
	}
	if _, installed := r.policies[name]; installed {
		return name
	}
	return ""
}

// Selector converts a label selector in which nil matches everything, as a webhook's does.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	converted, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return converted
}

// injectionPolicy is istiod's own decision, made after the API server has called it.
type injectionPolicy struct {
	Policy string                 `json:"policy"`
	Never  []metav1.LabelSelector `json:"neverInjectSelector"`
	Always []metav1.LabelSelector `json:"alwaysInjectSelector"`
}

func readPolicy(configMap *corev1.ConfigMap) injectionPolicy {
	var policy injectionPolicy
	if configMap == nil || yaml.Unmarshal([]byte(configMap.Data["config"]), &policy) != nil {
		// Assuming the default errs towards "this pod depends on the revision".
		return injectionPolicy{}
	}
	return policy
}

var neverInjected = []string{"kube-system", "kube-public", "kube-node-lease", "local-path-storage"}

func (p injectionPolicy) injects(namespace string, pod *corev1.PodTemplateSpec) bool {
	enabled := p.Policy == "enabled" || p.Policy == ""
	if pod.Spec.HostNetwork || slices.Contains(neverInjected, namespace) || !enabled && p.Policy != "disabled" {
		return false
	}
	switch cmp.Or(pod.Labels[InjectLabel], pod.Annotations[InjectLabel]) {
	case "true":
		return true
	case "false":
		return false
	}
	matches := func(selector metav1.LabelSelector) bool {
		converted := Selector(&selector)
		return !converted.Empty() && converted.Matches(labels.Set(pod.Labels))
	}
	return !slices.ContainsFunc(p.Never, matches) && (enabled || slices.ContainsFunc(p.Always, matches))
}
