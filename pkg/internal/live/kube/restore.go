package kube

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

// assignedFields belong to the server, and are never restored.
var assignedFields = [][]string{
	{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"metadata", "generation"}, {"metadata", "creationTimestamp"},
	{"metadata", "deletionTimestamp"}, {"metadata", "deletionGracePeriodSeconds"}, {"status"},
}

// liveFields keep the value they have now: an autoscaler's count, and addresses that cannot change.
var liveFields = [][]string{
	{"metadata", "uid"}, {"metadata", "resourceVersion"}, {"status"},
	{"spec", "replicas"}, {"spec", "clusterIP"}, {"spec", "clusterIPs"},
}

// Restore makes the live object equal to a saved one, down to who manages which field,
// but keeps its replicas and status. An object that is gone is made again.
func (c *Client) Restore(ctx context.Context, saved *unstructured.Unstructured) error {
	resource, err := c.resourceOf(saved)
	if err != nil {
		return err
	}
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err = retry.OnError(conflictBackoff, raced, func() error { return restoreContent(ctx, resource, saved) })
	managers := saved.GetManagedFields()
	if err != nil || len(managers) == 0 {
		return err
	}
	// The write above made the plugin the manager of all it changed. The next apply by the
	// installer would then leave those fields behind, so they are handed back in a write of its own.
	patch, err := json.Marshal(map[string]map[string][]metav1.ManagedFieldsEntry{
		"metadata": {"managedFields": managers},
	})
	if err == nil {
		_, err = resource.Patch(ctx, saved.GetName(), types.MergePatchType, patch,
			metav1.PatchOptions{FieldManager: FieldManager})
	}
	return err
}

func restoreContent(ctx context.Context, resource dynamic.ResourceInterface, saved *unstructured.Unstructured) error {
	wanted := saved.DeepCopy()
	for _, field := range assignedFields {
		unstructured.RemoveNestedField(wanted.Object, field...)
	}
	live, err := resource.Get(ctx, saved.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = resource.Create(ctx, wanted, metav1.CreateOptions{FieldManager: FieldManager})
		return err
	case err != nil:
		return err
	case live.GetDeletionTimestamp() != nil:
		return errors.New("it is being deleted; run the command again once it is gone")
	}
	for _, field := range liveFields {
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, field...); found {
			if err := unstructured.SetNestedField(wanted.Object, value, field...); err != nil {
				return err
			}
		}
	}
	_, err = resource.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: FieldManager})
	return err
}
