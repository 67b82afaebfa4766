package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// rolloutSource returns nil where Argo's Rollouts cannot be watched. Their planned replica counts must then do.
func (c *Client) rolloutSource(ctx context.Context, namespace string) *cache.ListWatch {
	r := snapshot.Rollouts.Resource
	rollouts := schema.GroupVersionResource{Group: r.Group, Version: "v1alpha1", Resource: r.Plural}
	source := sourceOf(c.dynamic.Resource(rollouts).Namespace(namespace))
	if tryWatch(ctx, source) != nil {
		return nil
	}
	return source
}

// tryWatch finds out whether a watch can work at all, which an informer would retry without end.
func tryWatch(ctx context.Context, source *cache.ListWatch) error {
	trial, err := source.WatchWithContext(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + FieldManager})
	if err == nil {
		trial.Stop()
	}
	return err
}

func replicasOf(rollout *unstructured.Unstructured) int {
	if replicas, set, _ := unstructured.NestedInt64(rollout.Object, "spec", "replicas"); set {
		return int(replicas)
	}
	return 1
}
