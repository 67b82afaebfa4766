// Package node plays the scheduler, the kubelets and the pod network of the lab's cluster.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
)

const podWorkers = 16

// Options configures Start.
type Options struct {
	// Kubeconfig is the path of credentials that may do anything.
	Kubeconfig string
	// Certificate serves the kubelet API.
	Certificate tls.Certificate
	// EgressSocket is the Unix socket that the API server dials to reach pods and kubelets.
	EgressSocket   string
	PodDir, LogDir string
	MaxProxies     int
	Site           Site
	// Istiods maps an Istio version to its pilot-discovery program.
	Istiods map[string]string
}

// Simulator runs the pods of all the lab's nodes.
type Simulator struct {
	options Options
	client  kubernetes.Interface
	log     *slog.Logger

	pods     corelisters.PodLister
	nodes    corelisters.NodeLister
	services corelisters.ServiceLister
	podQueue queue

	nodeIPs                         map[string]string
	kubeletAddress, firewallAddress string
	// peer is the other cluster of a pair, whose load balancers this one can reach.
	peer   atomic.Pointer[Simulator]
	routes routeReader

	// lifetime ends with Stop, which then waits for tasks and runs closers.
	lifetime context.Context
	cancel   context.CancelFunc
	tasks    sync.WaitGroup
	closers  []func() error

	mu          sync.Mutex
	sandboxes   map[cache.ObjectName]*sandbox
	byIP        map[string]*sandbox
	lastIP      netip.Addr
	liveProxies int
}

type queue = workqueue.TypedRateLimitingInterface[cache.ObjectName]

// Start registers the nodes and runs their pods until Stop. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*Simulator, error) {
	config, err := clientcmd.BuildConfigFromFlags("", options.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // No client-side rate limit.
	config.ContentType = runtime.ContentTypeProtobuf
	config.WarningHandler = rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	custom, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	logFile, err := os.Create(filepath.Join(options.LogDir, "nodes.log"))
	if err != nil {
		return nil, err
	}
	s := &Simulator{
		options:   options,
		client:    client,
		routes:    routeReader{client: custom},
		log:       slog.New(slog.NewTextHandler(logFile, nil)),
		closers:   []func() error{logFile.Close},
		sandboxes: map[cache.ObjectName]*sandbox{},
		byIP:      map[string]*sandbox{},
		lastIP:    options.Site.podNetwork(),
		nodeIPs:   options.Site.nodeIPs(),
	}
	s.lifetime, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, fmt.Errorf("starting the nodes: %w", err)
	}
	return s, nil
}

func (s *Simulator) start(ctx context.Context) error {
	if err := errors.Join(s.serveKubelet(), s.serveFirewall()); err != nil {
		return err
	}
	if err := errors.Join(s.serveEgress(), s.registerNodes(ctx)); err != nil {
		return err
	}

	factory := informers.NewSharedInformerFactory(s.client, 0)
	core := factory.Core().V1()
	s.pods, s.nodes, s.services = core.Pods().Lister(), core.Nodes().Lister(), core.Services().Lister()
	var err error
	if s.podQueue, err = s.watch(core.Pods().Informer()); err != nil {
		return err
	}
	serviceQueue, err := s.watch(core.Services().Informer())
	if err != nil {
		return err
	}
	factory.Start(s.lifetime.Done())
	err = wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(context.Context) (bool, error) {
		return core.Pods().Informer().HasSynced() && core.Nodes().Informer().HasSynced() &&
			core.Services().Informer().HasSynced(), nil
	})
	if err != nil {
		return err
	}
	for range podWorkers {
		s.tasks.Go(func() { s.work(s.podQueue, s.syncPod) })
	}
	s.tasks.Go(func() { s.work(serviceQueue, s.syncLoadBalancer) })
	return nil
}

// Stop ends every istiod and proxy and waits for them.
func (s *Simulator) Stop() {
	s.cancel()
	s.tasks.Wait()
	for _, closer := range s.closers {
		_ = closer() // Nothing is left to report to.
	}
}

// watch returns a queue of the names of the objects that change.
func (s *Simulator) watch(informer cache.SharedIndexInformer) (queue, error) {
	q := workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, time.Second))
	context.AfterFunc(s.lifetime, q.ShutDown)
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			q.Add(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
		DeleteFunc: enqueue,
	})
	return q, err
}

func (s *Simulator) work(q queue, reconcile func(context.Context, cache.ObjectName) error) {
	for {
		name, stopped := q.Get()
		if stopped || s.lifetime.Err() != nil {
			return
		}
		// After a conflict or a deletion the informer delivers the newer state by itself.
		err := reconcile(s.lifetime, name)
		if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			q.Forget(name)
		} else {
			s.log.Warn("retrying", "object", name.String(), "error", err)
			q.AddRateLimited(name)
		}
		q.Done(name)
	}
}

func (s *Simulator) serve(listener net.Listener, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return s.lifetime },
		ErrorLog:          slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	s.closers = append(s.closers, server.Close)
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("serving", "address", listener.Addr().String(), "error", err)
		}
	}()
}
