package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/klog/v2"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/api"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	byOwner = "owner"
	// coalesce is the least time between two looks by one waiter.
	coalesce = 25 * time.Millisecond
)

// Watcher follows the cluster's pods and their controllers. What it returns must not be changed.
type Watcher struct {
	pods        cache.Indexer
	controllers map[string]cache.Indexer

	stopped <-chan struct{}
	reason  func() error
	stop    context.CancelCauseFunc

	mu sync.Mutex
	// changed is closed by the next change. It is nil while nobody waits.
	changed chan struct{}
}

// Watch returns once the watcher has seen the whole cluster. It runs until ctx ends.
// It follows Argo's Rollouts only if the given workloads include one.
func (c *Client) Watch(ctx context.Context, workloads ...*mesh.Workload) (*Watcher, error) {
	// Informers log each broken connection to stderr, though they recover by themselves.
	running, stop := context.WithCancelCause(klog.NewContext(ctx, klog.Logger{}))
	w := &Watcher{stopped: running.Done(), reason: func() error { return context.Cause(running) }, stop: stop}
	var group errgroup.Group
	w.controllers = map[string]cache.Indexer{}
	rollouts := slices.ContainsFunc(workloads, func(w *mesh.Workload) bool {
		return w.Ref.Kind == snapshot.Rollouts.Kind
	})
	for r, source := range c.sources(ctx, metav1.NamespaceAll, rollouts) {
		indexers := cache.Indexers{}
		if r == snapshot.Pods.Resource {
			indexers[byOwner] = ownerKey
		}
		example, typed := r.New().(runtime.Object)
		if !typed {
			example = &unstructured.Unstructured{}
		}
		informer := cache.NewSharedIndexInformer(source, example, 0, indexers)
		group.Go(func() error {
			err := w.start(running, r, source, informer)
			if err != nil {
				stop(watchError(r, err))
			}
			return err
		})
		if r == snapshot.Pods.Resource {
			w.pods = informer.GetIndexer()
		} else {
			w.controllers[r.Kind] = informer.GetIndexer()
		}
	}
	if group.Wait() != nil {
		return nil, c.explain(ctx, w.reason())
	}
	return w, nil
}

type typedClient[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func sourceOf[List runtime.Object](client typedClient[List]) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}
}

func (w *Watcher) start(
	ctx context.Context, r *snapshot.Resource, source *cache.ListWatch, informer cache.SharedIndexInformer,
) error {
	if err := tryWatch(ctx, source); err != nil {
		return err
	}
	if err := informer.SetTransform(trimmed); err != nil {
		return err
	}
	err := informer.SetWatchErrorHandlerWithContext(func(_ context.Context, _ *cache.Reflector, err error) {
		if apierrors.IsForbidden(err) || !informer.HasSynced() && !apierrors.IsResourceExpired(err) {
			w.stop(watchError(r, err))
		}
	})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { w.announce() },
		UpdateFunc: func(any, any) { w.announce() },
		DeleteFunc: func(any) { w.announce() },
	})
	if err != nil {
		return err
	}
	go informer.RunWithContext(ctx)
	return wait.PollUntilContextCancel(ctx, coalesce, true, func(context.Context) (bool, error) {
		return informer.HasSynced(), nil
	})
}

func watchError(r *snapshot.Resource, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("cannot follow rollouts: %w; ask for list and watch on %s in all namespaces", err, r)
	}
	return fmt.Errorf("watching %s: %w", r, err)
}

func trimmed(item any) (any, error) {
	if object, ok := item.(metav1.Object); ok {
		snapshot.Trim(object)
	}
	return item, nil
}

func ownerKey(item any) ([]string, error) {
	pod := item.(*corev1.Pod)
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil, nil
	}
	return []string{mesh.OwnerOf(pod).String()}, nil
}

// Workload returns a controller as it is now, with its unfinished pods, or nil if it is gone.
// Of a kind that is not watched, only Ref and Pods are known, and of a Rollout also Replicas.
func (w *Watcher) Workload(ref api.Object) *mesh.Workload {
	workload := &mesh.Workload{Ref: ref}
	if controllers, watched := w.controllers[ref.Kind]; watched {
		item, found, _ := controllers.GetByKey(cache.NewObjectName(ref.Namespace, ref.Name).String())
		if !found {
			return nil
		}
		if rollout, ok := item.(*unstructured.Unstructured); ok {
			workload.Replicas = replicasOf(rollout)
		} else {
			workload = mesh.NewWorkload(item.(metav1.Object))
		}
	}
	items, _ := w.pods.ByIndex(byOwner, ref.String()) // Fails only for an unknown index.
	for _, item := range items {
		workload.Pods = append(workload.Pods, item.(*corev1.Pod))
	}
	slices.SortFunc(workload.Pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return workload
}

// Follows reports whether the watcher knows how many pods a workload wants.
func (w *Watcher) Follows(ref api.Object) bool { return w.controllers[ref.Kind] != nil }

// Until calls done now and after changes, until it is true or fails. If ctx or the watcher
// ends first, it returns the cause. Many goroutines can wait at once.
func (w *Watcher) Until(ctx context.Context, done func() (bool, error)) error {
	for {
		changed := w.nextChange()
		if finished, err := done(); finished || err != nil {
			return err
		}
		pause := time.After(coalesce)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-w.stopped:
			return w.reason()
		case <-changed:
			<-pause
		}
	}
}

func (w *Watcher) nextChange() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.changed
}

func (w *Watcher) announce() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// fewNamespaces is the most that are listed one by one.
const fewNamespaces = 8

// ReadWorkloads returns a watcher that holds the workloads as the API server has them now, and never changes.
func (c *Client) ReadWorkloads(ctx context.Context, workloads []api.Object) (*Watcher, error) {
	namespaces, kinds := sets.New[string](), sets.New(snapshot.Pods.Kind)
	for _, workload := range workloads {
		namespaces.Insert(workload.Namespace)
		kinds.Insert(workload.Kind)
	}
	if namespaces.Len() > fewNamespaces {
		namespaces = sets.New(metav1.NamespaceAll)
	}
	w := &Watcher{controllers: map[string]cache.Indexer{}}
	w.pods = cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{byOwner: ownerKey})
	var group errgroup.Group
	for namespace := range namespaces {
		for r, source := range c.sources(ctx, namespace, kinds.Has(snapshot.Rollouts.Kind)) {
			store := w.pods
			if r != snapshot.Pods.Resource {
				store = cmp.Or(w.controllers[r.Kind], cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil))
				w.controllers[r.Kind] = store
			}
			if kinds.Has(r.Kind) {
				group.Go(func() error {
					return pager.New(source.ListWithContext).EachListItemWithAlloc(ctx, metav1.ListOptions{},
						func(item runtime.Object) error { return store.Add(item) })
				})
			}
		}
	}
	return w, group.Wait()
}

func (c *Client) sources(ctx context.Context, namespace string, rollouts bool) map[*snapshot.Resource]*cache.ListWatch {
	apps := c.Kube.AppsV1()
	all := map[*snapshot.Resource]*cache.ListWatch{
		snapshot.Pods.Resource:         sourceOf(c.Kube.CoreV1().Pods(namespace)),
		snapshot.Deployments.Resource:  sourceOf(apps.Deployments(namespace)),
		snapshot.StatefulSets.Resource: sourceOf(apps.StatefulSets(namespace)),
		snapshot.DaemonSets.Resource:   sourceOf(apps.DaemonSets(namespace)),
	}
	if rollouts {
		if source := c.rolloutSource(ctx, namespace); source != nil {
			all[snapshot.Rollouts.Resource] = source
		}
	}
	return all
}
