package mesh

import (
	"cmp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// The tags that the plugin owns while an upgrade runs.
const (
	// CanaryTag points at the new revision.
	CanaryTag = "meshupgrade-canary"
	// HoldTag points at the old revision.
	HoldTag = "meshupgrade-hold"
)

// Tag is a second name for a revision. It is made of up to three objects, any of which may be
// missing and which an interrupted move can leave pointing at different revisions.
type Tag struct {
	Name string
	// Revision is where the injector points, or failing that the other objects.
	Revision string
	Injector *admissionv1.MutatingWebhookConfiguration
	Service  *corev1.Service
	// Validator exists only for the default tag.
	Validator *admissionv1.ValidatingWebhookConfiguration
}

// Ours reports whether the plugin owns the tag.
func (t *Tag) Ours() bool { return IsTempTag(t.Name) }

// IsTempTag reports whether a name is that of one of the plugin's tags.
func IsTempTag(name string) bool { return name == CanaryTag || name == HoldTag }

// Followers lists the namespaces, Gateways and workloads whose own labels name a tag.
func (m *Mesh) Followers(tag string) (objects []api.Object) {
	for _, namespace := range snapshot.Namespaces.In(m.Snapshot) {
		if namespace.Labels[RevisionLabel] == tag && namespace.DeletionTimestamp == nil {
			objects = append(objects, snapshot.Namespaces.Ref(namespace))
		}
	}
	for _, g := range m.Gateways {
		if g.Labels[RevisionLabel] == tag {
			objects = append(objects, g.Ref())
		}
	}
	for _, w := range m.Workloads {
		if w.Injected() && w.Template.Labels[RevisionLabel] == tag {
			objects = append(objects, w.Ref)
		}
	}
	return objects
}

// Terminating reports whether a namespace is gone, or is being deleted.
func (m *Mesh) Terminating(name string) bool {
	namespace := snapshot.Namespaces.Get(m.Snapshot, "", name)
	return namespace == nil && m.Snapshot.Unseen(snapshot.Namespaces.Resource) == "" ||
		namespace != nil && namespace.DeletionTimestamp != nil
}

// Ref names the tag's main object.
func (t *Tag) Ref() api.Object {
	switch {
	case t.Injector != nil:
		return snapshot.MutatingWebhooks.Ref(t.Injector)
	case t.Service != nil:
		return snapshot.Services.Ref(t.Service)
	default:
		return snapshot.ValidatingWebhooks.Ref(t.Validator)
	}
}

// Touches reports whether any of the tag's objects names the revision.
func (t *Tag) Touches(revision string) bool {
	return t.Injector != nil && t.Injector.Labels[RevisionLabel] == revision ||
		t.Service != nil && t.Service.Labels[RevisionLabel] == revision ||
		t.Validator != nil && ValidatorRevision(t.Validator) == revision
}

// ValidatorRevision returns the revision that a validator calls. The base chart's label can be wrong,
// because istioctl stamps its own revision over it.
func ValidatorRevision(validator *admissionv1.ValidatingWebhookConfiguration) string {
	for _, webhook := range validator.Webhooks {
		if revision := revisionCalled(webhook.ClientConfig); revision != "" {
			return revision
		}
	}
	return validator.Labels[RevisionLabel]
}

// revisionCalled reads the revision in the name of the istiod Service that a webhook calls.
func revisionCalled(client admissionv1.WebhookClientConfig) string {
	if client.Service == nil {
		return ""
	}
	return revisionOfService(client.Service.Name)
}

func revisionOfService(name string) string {
	if name == "istiod" {
		return Default
	}
	if revision, ok := strings.CutPrefix(name, "istiod-"); ok && !strings.HasPrefix(revision, "revision-tag-") {
		return revision
	}
	return ""
}

// IsInjector reports whether a webhook injects Istio's sidecar.
func IsInjector(w *admissionv1.MutatingWebhookConfiguration) bool {
	return slices.ContainsFunc(w.Webhooks, isInjectorEntry)
}

func isInjectorEntry(w admissionv1.MutatingWebhook) bool {
	return strings.HasSuffix(w.Name, "sidecar-injector.istio.io")
}

// isOurs is false for the webhooks of another mesh in the same cluster.
func (m *Mesh) isOurs(w *admissionv1.MutatingWebhookConfiguration) bool {
	return slices.ContainsFunc(w.Webhooks, func(entry admissionv1.MutatingWebhook) bool {
		return m.calledBy(entry.ClientConfig)
	})
}

func (m *Mesh) calledBy(client admissionv1.WebhookClientConfig) bool {
	return client.Service == nil || client.Service.Namespace == m.IstioNamespace
}

func (m *Mesh) findTags() []*Tag {
	var tags []*Tag
	tag := func(name, revision string) *Tag {
		t := find(tags, func(t *Tag) bool { return t.Name == name })
		if t == nil {
			t = &Tag{Name: name, Revision: revision}
			tags = append(tags, t)
		}
		return t
	}
	for _, w := range snapshot.MutatingWebhooks.In(m.Snapshot) {
		if w.Labels[TagLabel] != "" && IsInjector(w) && m.isOurs(w) {
			tag(w.Labels[TagLabel], w.Labels[RevisionLabel]).Injector = w
		}
	}
	for _, service := range snapshot.Services.In(m.Snapshot) {
		if service.Namespace == m.IstioNamespace && service.Labels[TagLabel] != "" {
			tag(service.Labels[TagLabel], service.Labels[RevisionLabel]).Service = service
		}
	}
	if v := snapshot.ValidatingWebhooks.Get(m.Snapshot, "", DefaultValidator); v != nil && len(v.Webhooks) > 0 &&
		m.calledBy(v.Webhooks[0].ClientConfig) {
		tag(Default, ValidatorRevision(v)).Validator = v
	}
	slices.SortFunc(tags, func(a, b *Tag) int { return cmp.Compare(a.Name, b.Name) })
	return tags
}
