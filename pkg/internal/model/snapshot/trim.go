package snapshot

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Trim drops, in place, what no decision reads. On a large cluster that is most of the bytes.
func Trim(object metav1.Object) {
	var kept []metav1.ManagedFieldsEntry
	for _, entry := range object.GetManagedFields() {
		telling := WrittenByArgo(entry) && !onlyCreated(object, entry) || WrittenByPlugin(entry)
		if name := (metav1.ManagedFieldsEntry{Manager: entry.Manager}); telling && !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	object.SetManagedFields(kept)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
}

// onlyCreated reports whether a manager of a namespace owns neither an injection label nor the one by which Argo CD
// tracks it. That is what CreateNamespace=true leaves, and Argo CD never syncs such a namespace again.
func onlyCreated(object metav1.Object, entry metav1.ManagedFieldsEntry) bool {
	if _, isNamespace := object.(*corev1.Namespace); !isNamespace || entry.FieldsV1 == nil {
		return false
	}
	owns := func(label string) bool { return strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+label+`"`) }
	return !owns("istio.io/rev") && !owns("istio-injection") && !owns("app.kubernetes.io/instance")
}

// WrittenByArgo reports whether a field manager is Argo CD's.
func WrittenByArgo(entry metav1.ManagedFieldsEntry) bool {
	return strings.HasPrefix(entry.Manager, "argocd-")
}

// FieldManager is the name under which the plugin's own writes are recorded.
const FieldManager = "kubectl-meshupgrade"

// WrittenByPlugin reports whether a field manager is the plugin's.
func WrittenByPlugin(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == FieldManager }
