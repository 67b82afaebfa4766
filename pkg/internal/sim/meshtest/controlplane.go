package meshtest

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/release"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const hub = "docker.io/istio"

// Revision installs a control plane as istioctl does, but sets no tag. The name mesh.Default gives
// an install without a revision, whose own injector serves istio-injection=enabled.
func (b *Builder) Revision(name, version string) *Builder {
	b.versions[name] = version
	owned := func(namespace, object string, more ...string) metav1.ObjectMeta {
		return meta(namespace, object, append(b.ownerLabels(name, "Pilot"), more...)...)
	}
	istiod := mesh.Suffixed("istiod", name)
	b.Put(snapshot.Services.Resource, istiodService(owned(IstioNamespace, istiod, "app=istiod"), name))
	b.Put(snapshot.MutatingWebhooks.Resource,
		b.injector(owned("", mesh.Suffixed("istio-sidecar-injector", name), "app=sidecar-injector"), name, name))
	values := b.withSiteValues(fmt.Sprintf(
		`{"global":{"hub":%q,"tag":%q,"istioNamespace":%q,"proxy":{"image":"proxyv2"}},"revision":%q}`,
		hub, version, IstioNamespace, name))
	// Of the rest, a remote has only the values. Its Service selects no pod.
	if b.site.Remote() {
		service := istiodService(owned(IstioNamespace, istiod), name)
		service.Spec.Selector = nil
		return b.Put(snapshot.Services.Resource, service).Put(snapshot.ConfigMaps.Resource, &corev1.ConfigMap{
			ObjectMeta: owned(IstioNamespace, mesh.Suffixed("values", name)),
			Data:       map[string]string{"original-values": values, "merged-values": values},
		})
	}
	b.Put(snapshot.ValidatingWebhooks.Resource,
		validator(owned("", mesh.Suffixed("istio-validator", name)+"-"+IstioNamespace, "app=istiod"),
			"rev.validation.istio.io", name, has(mesh.RevisionLabel, name)))
	for base, data := range map[string]map[string]string{
		"istio": {
			"mesh": fmt.Sprintf("defaultConfig:\n  discoveryAddress: %s.%s.svc:15012\n%srootNamespace: "+
				"%[2]s\ntrustDomain: cluster.local\n", istiod, IstioNamespace, b.site.proxyConfig()),
			"meshNetworks": "networks: {}\n",
		},
		"istio-sidecar-injector": {
			"config": "policy: enabled\nalwaysInjectSelector: []\nneverInjectSelector: []\n", "values": values,
		},
		"values": {"original-values": values, "merged-values": values},
	} {
		if base == "values" && !b.has(name, release.ValuesConfigMap) {
			continue
		}
		b.Put(snapshot.ConfigMaps.Resource, &corev1.ConfigMap{
			ObjectMeta: owned(IstioNamespace, mesh.Suffixed(base, name)), Data: data,
		})
	}
	b.Deployment(IstioNamespace, istiod,
		Labels(append(b.ownerLabels(name, "Pilot"), "app=istiod")...),
		PodLabels("app=istiod", mesh.RevisionLabel+"="+name, mesh.InjectLabel+"=false"),
		containers(corev1.Container{
			Name: "discovery", Image: hub + "/pilot:" + version,
			Env: append([]corev1.EnvVar{{Name: "REVISION", Value: name}}, b.site.env()...),
		}))
	b.routing = nil
	return b
}

// Tag creates or moves a tag: its injector and any Service. As with istioctl, the default tag also
// gets the default validator, and parks the injector of an install without a revision.
func (b *Builder) Tag(name, revision string) *Builder {
	labels := []string{mesh.TagLabel + "=" + name, mesh.RevisionLabel + "=" + revision}
	b.Put(snapshot.MutatingWebhooks.Resource,
		b.injector(meta("", "istio-revision-tag-"+name, append(labels, "app=sidecar-injector")...), name, revision))
	if b.has(revision, release.TagServices) {
		b.Put(snapshot.Services.Resource,
			istiodService(meta(IstioNamespace, "istiod-revision-tag-"+name, append(labels, "app=istiod")...), revision))
	}
	if name != mesh.Default {
		return b
	}
	if snapshot.MutatingWebhooks.Get(b.snapshot, "", "istio-sidecar-injector") != nil {
		Edit(b, snapshot.MutatingWebhooks, "", "istio-sidecar-injector",
			func(w *admissionv1.MutatingWebhookConfiguration) {
				for i := range w.Webhooks {
					w.Webhooks[i].NamespaceSelector = &metav1.LabelSelector{
						MatchLabels: pairs("istio.io/deactivated=never-match"),
					}
					w.Webhooks[i].ObjectSelector = w.Webhooks[i].NamespaceSelector.DeepCopy()
				}
			})
	}
	return b.Put(snapshot.ValidatingWebhooks.Resource,
		validator(meta("", mesh.DefaultValidator, append(labels, "app=istiod")...), "validation.istio.io", revision,
			lacks(mesh.RevisionLabel)))
}

func (b *Builder) ownerLabels(revision, component string) []string {
	return []string{
		mesh.RevisionLabel + "=" + revision, mesh.ComponentLabel + "=" + component,
		mesh.OwnerNamespaceLabel + "=" + IstioNamespace,
		"operator.istio.io/managed=Reconcile", "operator.istio.io/version=" + b.versions[revision],
	}
}

func istiodService(object metav1.ObjectMeta, revision string) *corev1.Service {
	return &corev1.Service{ObjectMeta: object, Spec: corev1.ServiceSpec{
		Selector: pairs("app=istiod", mesh.RevisionLabel+"="+revision),
		Ports: []corev1.ServicePort{
			{Name: "https-dns", Port: 15012}, {Name: "https-webhook", Port: 443, TargetPort: intstr.FromInt32(15017)},
		},
	}}
}

type terms = []metav1.LabelSelectorRequirement

func has(key, value string) terms {
	return terms{{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}}}
}

func lacks(key string) terms { return terms{{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}} }

func client(revision, path string) admissionv1.WebhookClientConfig {
	return admissionv1.WebhookClientConfig{CABundle: []byte("root"), Service: &admissionv1.ServiceReference{
		Namespace: IstioNamespace, Name: mesh.Suffixed("istiod", revision), Path: &path, Port: ptr.To[int32](443),
	}}
}

// injector answers to name, which is a tag's or the revision's own.
func (b *Builder) injector(object metav1.ObjectMeta, name, revision string) *admissionv1.MutatingWebhookConfiguration {
	webhook := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: object}
	add := func(prefix string, namespaces, pods terms) {
		webhook.Webhooks = append(webhook.Webhooks, admissionv1.MutatingWebhook{
			Name: prefix + "sidecar-injector.istio.io", ClientConfig: client(revision, b.site.injectionPath()),
			FailurePolicy:     ptr.To(admissionv1.Fail),
			NamespaceSelector: &metav1.LabelSelector{MatchExpressions: namespaces},
			ObjectSelector:    &metav1.LabelSelector{MatchExpressions: pods},
			SideEffects:       ptr.To(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule: admissionv1.Rule{
					APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"},
				},
			}},
		})
	}
	willing := terms{{Key: mesh.InjectLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"false"}}}
	unlabelled := slices.Concat(lacks(mesh.RevisionLabel), lacks(mesh.InjectionLabel))
	add("rev.namespace.", slices.Concat(has(mesh.RevisionLabel, name), lacks(mesh.InjectionLabel)), willing)
	add("rev.object.", unlabelled, slices.Concat(willing, has(mesh.RevisionLabel, name)))
	if name == mesh.Default {
		add("namespace.", has(mesh.InjectionLabel, "enabled"), willing)
		add("object.", unlabelled, slices.Concat(has(mesh.InjectLabel, "true"), lacks(mesh.RevisionLabel)))
	}
	return webhook
}

func validator(
	object metav1.ObjectMeta, entry, revision string, objects terms,
) *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: object, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: entry, ClientConfig: client(revision, "/validate"), FailurePolicy: ptr.To(admissionv1.Fail),
		ObjectSelector: &metav1.LabelSelector{MatchExpressions: objects},
		SideEffects:    ptr.To(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}}}
}
