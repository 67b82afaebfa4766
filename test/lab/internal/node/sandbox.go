package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/behaviour"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/podspec"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/proxy"
)

// program is what runs in a pod: a real istiod or a simulated proxy.
type program interface {
	// Run works until ctx ends, and calls changed whenever Ready or Restarts may have.
	Run(ctx context.Context, changed func())
	Behave(behaviour.Behaviour)
	Ready() bool
	Restarts() int32
	// Address returns the loopback address that stands for one of the pod's ports.
	Address(port int) (string, bool)
}

// sandbox is a node's record of one pod. Only the pod's worker changes it;
// other goroutines may read ip and program, under Simulator.mu.
type sandbox struct {
	uid   types.UID
	ip    string
	since metav1.Time
	// main names the container that faults apply to, and version is that of its Istio image.
	main, version string
	// unpullable is set for an istiod of a version that the lab does not have.
	unpullable bool
	holdsProxy bool

	// launch creates the pod's program. It is nil once that runs, or if there is none.
	launch  func(*corev1.Pod) (program, error)
	program program
	stop    context.CancelFunc

	everReady bool
	crashes   int32
	lastCrash time.Time
}

func (s *Simulator) sandbox(name cache.ObjectName) *sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sandboxes[name]
}

// admit gives a pod its address and decides what runs in it.
func (s *Simulator) admit(name cache.ObjectName, pod *corev1.Pod) *sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastIP = s.lastIP.Next()
	box := &sandbox{uid: pod.UID, ip: s.lastIP.String(), since: now(), main: pod.Spec.Containers[0].Name}
	if container := podspec.Istiod(pod); container != nil {
		box.main, box.version = container.Name, podspec.ImageVersion(container.Image)
		if box.unpullable = s.options.Istiods[box.version] == ""; !box.unpullable {
			box.launch = s.newIstiod
		}
	} else if container := podspec.Proxy(pod); container != nil {
		box.main, box.version = container.Name, podspec.ImageVersion(container.Image)
		if container.Image != placeholderImage && s.liveProxies < s.options.MaxProxies {
			s.liveProxies++
			box.holdsProxy, box.launch = true, s.newProxy
		}
	}
	s.sandboxes[name], s.byIP[box.ip] = box, box
	return box
}

func (s *Simulator) startProgram(name cache.ObjectName, pod *corev1.Pod, box *sandbox) error {
	started, err := box.launch(pod)
	if err != nil {
		return fmt.Errorf("starting container %s: %w", box.main, err)
	}
	ctx, stop := context.WithCancel(s.lifetime)
	s.mu.Lock()
	box.launch, box.program, box.stop = nil, started, stop
	s.mu.Unlock()
	s.tasks.Go(func() { started.Run(ctx, func() { s.podQueue.Add(name) }) })
	return nil
}

func (s *Simulator) release(name cache.ObjectName, box *sandbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if box.stop != nil {
		box.stop()
	}
	if box.holdsProxy {
		s.liveProxies--
	}
	delete(s.sandboxes, name)
	delete(s.byIP, box.ip)
}

// programOf returns what runs in the named pod, or nil.
func (s *Simulator) programOf(name cache.ObjectName) program {
	s.mu.Lock()
	defer s.mu.Unlock()
	if box := s.sandboxes[name]; box != nil {
		return box.program
	}
	return nil
}

// programAt returns what runs in the pod with the given address, or nil.
func (s *Simulator) programAt(ip string) program {
	s.mu.Lock()
	defer s.mu.Unlock()
	if box := s.byIP[ip]; box != nil {
		return box.program
	}
	return nil
}

// Endpoints lists what a pod's proxy holds for an Envoy cluster.
func (s *Simulator) Endpoints(namespace, pod, cluster string) ([]string, error) {
	running, ok := s.programOf(cache.NewObjectName(namespace, pod)).(*proxy.Proxy)
	if !ok {
		return nil, fmt.Errorf("pod %s/%s has no live proxy", namespace, pod)
	}
	return running.Endpoints(cluster)
}

// MetricsTarget is where one live proxy serves /stats/prometheus.
type MetricsTarget struct {
	// Address is a loopback host:port.
	Address   string
	Pod       string
	Namespace string
}

// MetricsTargets lists the live proxies by namespace and pod.
func (s *Simulator) MetricsTargets() []MetricsTarget {
	s.mu.Lock()
	defer s.mu.Unlock()
	var targets []MetricsTarget
	for name, box := range s.sandboxes {
		if !box.holdsProxy || box.program == nil {
			continue
		}
		if address, ok := box.program.Address(proxy.MetricsPort); ok {
			targets = append(targets, MetricsTarget{Address: address, Pod: name.Name, Namespace: name.Namespace})
		}
	}
	slices.SortFunc(targets, func(a, b MetricsTarget) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Pod, b.Pod))
	})
	return targets
}
