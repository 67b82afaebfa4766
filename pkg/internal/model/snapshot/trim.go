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
	if managers := object.GetManagedFields(); slices.ContainsFunc(managers, WrittenByArgo) {
		kept = []metav1.ManagedFieldsEntry{{Manager: managers[slices.IndexFunc(managers, WrittenByArgo)].Manager}}
	}
	object.SetManagedFields(kept)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
}

// WrittenByArgo reports whether a field manager is Argo CD's.
func WrittenByArgo(entry metav1.ManagedFieldsEntry) bool {
	return strings.HasPrefix(entry.Manager, "argocd-")
}
