package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/step"
)

// conflictBackoff outlasts the bursts in which a controller updates an object's status.
var conflictBackoff = wait.Backoff{Steps: 12, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// resource finds where a kind is served: in the given version, or else in the preferred one.
func (c *Client) resource(
	kind schema.GroupKind, namespace string, version ...string,
) (dynamic.ResourceInterface, error) {
	mapping, err := c.mapper.RESTMapping(kind, version...)
	if meta.IsNoMatchError(err) {
		// The installer may have added the kind since the last look.
		c.mapper.Reset()
		mapping, err = c.mapper.RESTMapping(kind, version...)
	}
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	return c.dynamic.Resource(mapping.Resource).Namespace(namespace), nil
}

func (c *Client) resourceOf(object *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	kind := object.GroupVersionKind()
	return c.resource(kind.GroupKind(), object.GetNamespace(), kind.Version)
}

// Get reads one whole object.
func (c *Client) Get(ctx context.Context, target step.Ref) (*unstructured.Unstructured, error) {
	resource, err := c.resource(target.GroupKind(), target.Namespace)
	if err != nil {
		return nil, err
	}
	return resource.Get(ctx, target.Name, metav1.GetOptions{})
}

// List reads whole objects, in the order of kinds. An empty namespace means all. Kinds that are not served have none.
func (c *Client) List(
	ctx context.Context, kinds []schema.GroupKind, namespace, labelSelector string,
) ([]*unstructured.Unstructured, error) {
	found := make([][]*unstructured.Unstructured, len(kinds))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, kind := range kinds {
		group.Go(func() (err error) {
			found[i], err = c.listKind(groupCtx, kind, namespace, labelSelector)
			if err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
				return fmt.Errorf("listing %s: %w", kind, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, c.explain(ctx, err)
	}
	return slices.Concat(found...), nil
}

func (c *Client) listKind(
	ctx context.Context, kind schema.GroupKind, namespace, labelSelector string,
) (objects []*unstructured.Unstructured, err error) {
	resource, err := c.resource(kind, namespace)
	if err != nil {
		return nil, err
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return resource.List(ctx, options)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: labelSelector}, func(item runtime.Object) error {
		objects = append(objects, item.(*unstructured.Unstructured))
		return nil
	})
	return objects, err
}

// Edit makes the edit unless it has been made. If someone else has changed one of its fields,
// it writes nothing and returns a *step.DriftError.
func (c *Client) Edit(ctx context.Context, edit step.Edit) error {
	return retry.RetryOnConflict(conflictBackoff, func() error {
		live, err := c.Get(ctx, edit.Ref)
		if err != nil {
			return err
		}
		edited := live.DeepCopy()
		if needed, err := edit.ApplyTo(edited.Object); err != nil || !needed {
			return err
		}
		// As a difference, the resourceVersion gets into the patch and guards it.
		live.SetResourceVersion("")
		patch, err := mergePatch(live, edited)
		if err != nil {
			return err
		}
		manager := FieldManager
		if mesh.AppliedByFlux(live) {
			manager = FluxFieldManager
		}
		_, err = c.Patch(ctx, edit.Ref, patch, manager)
		return err
	})
}

func mergePatch(from, to *unstructured.Unstructured) ([]byte, error) {
	before, err := from.MarshalJSON()
	if err != nil {
		return nil, err
	}
	after, err := to.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(before, after)
}

// Patch sends a JSON merge patch and returns the result.
func (c *Client) Patch(
	ctx context.Context, target step.Ref, mergePatch []byte, fieldManager string,
) (*unstructured.Unstructured, error) {
	resource, err := c.resource(target.GroupKind(), target.Namespace)
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, target.Name, types.MergePatchType, mergePatch,
		metav1.PatchOptions{FieldManager: fieldManager})
}

// Create makes an object, unless one of that name exists.
func (c *Client) Create(ctx context.Context, object *unstructured.Unstructured) error {
	if err := c.create(ctx, object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// DryRunCreate sends an object through admission without storing it.
func (c *Client) DryRunCreate(ctx context.Context, object *unstructured.Unstructured) error {
	return c.create(ctx, object, metav1.DryRunAll)
}

func (c *Client) create(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) error {
	resource, err := c.resourceOf(object)
	if err == nil {
		_, err = resource.Create(ctx, object, metav1.CreateOptions{FieldManager: FieldManager, DryRun: dryRun})
	}
	return err
}

// DryRunPod returns the pod that admission would make of a template, without storing it.
func (c *Client) DryRunPod(
	ctx context.Context, namespace string, template *corev1.PodTemplateSpec,
) (*corev1.Pod, error) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: "meshupgrade-dry-run-", Namespace: namespace, Labels: template.Labels,
			Annotations: template.Annotations,
		},
		Spec: template.Spec,
	}
	return c.Kube.CoreV1().Pods(namespace).Create(ctx, pod,
		metav1.CreateOptions{FieldManager: FieldManager, DryRun: []string{metav1.DryRunAll}})
}

// Apply is a server-side apply that takes over conflicting fields.
func (c *Client) Apply(ctx context.Context, object *unstructured.Unstructured, fieldManager string) error {
	resource, err := c.resourceOf(object)
	if err == nil {
		_, err = resource.Apply(ctx, object.GetName(), object,
			metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	}
	return err
}

// Delete removes an object if it is there. Given a UID, it leaves a later namesake alone.
func (c *Client) Delete(ctx context.Context, target step.Ref, uid types.UID) error {
	options := metav1.DeleteOptions{PropagationPolicy: ptr.To(metav1.DeletePropagationBackground)}
	if uid != "" {
		options.Preconditions = &metav1.Preconditions{UID: &uid}
	}
	resource, err := c.resource(target.GroupKind(), target.Namespace)
	if err == nil {
		err = resource.Delete(ctx, target.Name, options)
	}
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || uid != "" && apierrors.IsConflict(err) {
		return nil
	}
	return err
}
