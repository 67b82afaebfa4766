package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab"
)

// state is what a cluster shows, read without any of the plugin's code.
type state struct {
	setup
	// Pods holds every pod that is not being deleted, by namespace/name.
	Pods map[string]pod
}

// setup is the part of a state that a rollback must restore exactly.
type setup struct {
	// Revisions names the istiod Deployments' revisions, sorted.
	Revisions []string
	// Tags maps each tag's webhook to its revision.
	Tags map[string]string
	// Labels holds each namespace's labels.
	Labels      map[string]map[string]string
	Webhooks    objects
	TagServices objects
	// Gateways holds all that istioctl installed for its gateways. They keep their UIDs: a new Service
	// means a new address.
	Gateways objects
}

// objects maps "Kind namespace/name" to the object without its status and bookkeeping.
type objects map[string]map[string]any

func (o objects) uid(key string) types.UID {
	return (&unstructured.Unstructured{Object: o[key]}).GetUID()
}

type pod struct {
	UID types.UID
	// Revision is that of the pod's proxy, if it has one.
	Revision string
	Ready    bool
}

var (
	webhookResources = []schema.GroupVersionResource{
		{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "mutatingwebhookconfigurations"},
		{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"},
	}
	services         = schema.GroupVersionResource{Version: "v1", Resource: "services"}
	deployments      = schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	gatewayResources = []schema.GroupVersionResource{
		services, deployments,
		{Version: "v1", Resource: "serviceaccounts"},
		{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"},
		{Group: "policy", Version: "v1", Resource: "poddisruptionbudgets"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "roles"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "rolebindings"},
	}
)

func (c *cluster) state(t *testing.T) state {
	t.Helper()
	gateways := c.list(t, "operator.istio.io/component in (IngressGateways, EgressGateways)", gatewayResources...)
	s := state{
		setup: setup{
			Tags:        map[string]string{},
			Labels:      map[string]map[string]string{},
			Webhooks:    stable(c.list(t, "", webhookResources...), "uid"),
			TagServices: stable(c.list(t, tagKey, services), "uid"),
			Gateways:    stable(gateways),
		},
		Pods: map[string]pod{},
	}
	for _, istiod := range c.list(t, "app=istiod", deployments) {
		s.Revisions = append(s.Revisions, istiod.GetLabels()[revisionKey])
	}
	slices.Sort(s.Revisions)
	for _, tag := range c.list(t, tagKey, webhookResources[0]) {
		s.Tags[tag.GetLabels()[tagKey]] = tag.GetLabels()[revisionKey]
	}
	for _, namespace := range c.list(t, "", schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}) {
		s.Labels[namespace.GetName()] = namespace.GetLabels()
	}
	pods, err := c.Client.CoreV1().Pods(metav1.NamespaceAll).List(t.Context(), metav1.ListOptions{})
	check(t, err)
	for _, p := range pods.Items {
		if p.DeletionTimestamp == nil {
			s.Pods[p.Namespace+"/"+p.Name] = pod{UID: p.UID, Revision: proxyRevision(p), Ready: lab.PodReady(&p)}
		}
	}
	return s
}

// podsIn returns the pods whose namespace/name starts with one of the prefixes.
func (s state) podsIn(prefixes ...string) map[string]pod {
	pods := maps.Clone(s.Pods)
	maps.DeleteFunc(pods, func(name string, _ pod) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	})
	return pods
}

// proxies counts proxies by namespace and revision. Those that are not ready count as "REVISION, not ready".
func (s state) proxies() map[string]map[string]int {
	counts := map[string]map[string]int{}
	for name, p := range s.Pods {
		if p.Revision == "" {
			continue
		}
		namespace, _, _ := strings.Cut(name, "/")
		if counts[namespace] == nil {
			counts[namespace] = map[string]int{}
		}
		if !p.Ready {
			p.Revision += ", not ready"
		}
		counts[namespace][p.Revision]++
	}
	return counts
}

func (c *cluster) list(
	t *testing.T, selector string, resources ...schema.GroupVersionResource,
) []unstructured.Unstructured {
	t.Helper()
	var items []unstructured.Unstructured
	for _, resource := range resources {
		list, err := c.Dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{LabelSelector: selector})
		check(t, err)
		items = append(items, list.Items...)
	}
	return items
}

// stable drops what changes when an object is rewritten unchanged, and the named metadata fields.
func stable(items []unstructured.Unstructured, ignored ...string) objects {
	result := objects{}
	for _, item := range items {
		volatile := []string{"resourceVersion", "generation", "managedFields", "creationTimestamp"}
		for _, field := range append(volatile, ignored...) {
			unstructured.RemoveNestedField(item.Object, "metadata", field)
		}
		for _, counter := range []string{"deployment.kubernetes.io/revision", appsv1.DeprecatedTemplateGeneration} {
			unstructured.RemoveNestedField(item.Object, "metadata", "annotations", counter)
		}
		if len(item.GetAnnotations()) == 0 {
			item.SetAnnotations(nil)
		}
		delete(item.Object, "status")
		result[item.GetKind()+" "+item.GetNamespace()+"/"+item.GetName()] = item.Object
	}
	return result
}

// undoNoteKey is the annotation in which an edited object keeps its way back while an upgrade is under way.
const undoNoteKey = "meshupgrade/undo"

// annotationPaths lead to an object's own annotations, and to those of its pod template.
var annotationPaths = [][]string{{"metadata", "annotations"}, {"spec", "template", "metadata", "annotations"}}

// undoNoted returns the sorted keys, as in objects, of all that carries an undo note.
func (c *cluster) undoNoted(t *testing.T) (keys []string) {
	t.Helper()
	namespaces := []schema.GroupVersionResource{{Version: "v1", Resource: "namespaces"}}
	for key, object := range stable(c.list(t, "", slices.Concat(namespaces, webhookResources, gatewayResources)...)) {
		if slices.ContainsFunc(annotationPaths, func(path []string) bool {
			annotations, _, _ := unstructured.NestedStringMap(object, path...)
			_, noted := annotations[undoNoteKey]
			return noted
		}) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// dropUndoNotes makes the setup what it would be had no undo note been written.
func (s setup) dropUndoNotes() {
	for _, group := range []objects{s.Webhooks, s.TagServices, s.Gateways} {
		for _, object := range group {
			for _, path := range annotationPaths {
				unstructured.RemoveNestedField(object, append(slices.Clone(path), undoNoteKey)...)
				if rest, _, _ := unstructured.NestedStringMap(object, path...); len(rest) == 0 {
					unstructured.RemoveNestedField(object, path...)
				}
			}
		}
	}
}

// proxyRevision reads the revision off the istiod address that the pod's proxy is given, which
// is what ties it to a control plane. Labels and annotations only describe that.
func proxyRevision(p corev1.Pod) string {
	for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		for _, variable := range container.Env {
			if container.Name == "istio-proxy" && variable.Name == "CA_ADDR" {
				service, _, _ := strings.Cut(variable.Value, ".")
				if revision, ok := strings.CutPrefix(service, "istiod-"); ok {
					return revision
				}
				return "default"
			}
		}
	}
	return ""
}
