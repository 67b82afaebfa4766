// Package lab runs a real Kubernetes control plane and real istiods on loopback,
// without containers. Only the nodes and the Envoy processes are simulated.
// docs/lab.md is its manual.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/node"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/programs"
)

// The versions stamped on the lab's own two Istio builds.
const (
	OldVersion = programs.OldVersion
	NewVersion = programs.NewVersion
)

// DefaultMaxProxies is how many simulated proxies may be alive when Options does not say.
const DefaultMaxProxies = 200

const startTimeout = 3 * time.Minute

// Programs holds the absolute paths of everything the lab runs or installs.
type Programs = programs.Programs

// MetricsTarget is where one live proxy serves /stats/prometheus.
type MetricsTarget = node.MetricsTarget

// Prepare returns the lab's programs, first building those that are not in the cache.
// That takes many minutes the first time; progress, which may be nil, says how it goes.
func Prepare(ctx context.Context, progress io.Writer) (*Programs, error) {
	return programs.Prepare(ctx, progress)
}

// Options configures Start. The zero value works.
type Options struct {
	// Dir receives the lab's state and logs. The default is a temporary folder that Stop removes.
	Dir string
	// Progress receives a line for each slow step.
	Progress io.Writer
	// MaxProxies caps the simulated proxies alive at once; further pods are simply marked ready.
	// Zero means DefaultMaxProxies, and a negative number means none.
	MaxProxies int
	// Helm3 makes Helm 3 the lab's helm.
	Helm3 bool

	site node.Site
}

// Lab is a running cluster, empty at first.
type Lab struct {
	Programs *Programs
	// Name is the context and the cluster ID of a lab in a Pair, and otherwise empty.
	Name string
	// Dir holds the lab's state; the logs are in its logs folder.
	Dir string
	// Kubeconfig is the path of a kubeconfig for the cluster's administrator.
	Kubeconfig string
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface

	site     node.Site
	nodes    *node.Simulator
	cleanups []func()
	stopOnce sync.Once
}

// Start returns once the cluster can run pods. ctx bounds only the start: the lab runs until Stop.
func Start(ctx context.Context, options Options) (*Lab, error) {
	prepared, err := Prepare(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	if options.Helm3 {
		prepared.Helm = prepared.Helm3
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	l := &Lab{Programs: prepared, site: options.site}
	if err := l.start(ctx, options); err != nil {
		l.Stop()
		return nil, fmt.Errorf("starting the lab: %w", err)
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context, options Options) error {
	if err := l.layOut(options.Dir); err != nil {
		return err
	}
	plane, err := newControlPlane(l)
	if err != nil {
		return err
	}
	if err := plane.start(ctx); err != nil {
		return err
	}
	if options.MaxProxies == 0 {
		options.MaxProxies = DefaultMaxProxies
	}
	l.nodes, err = node.Start(ctx, node.Options{
		Kubeconfig:   plane.systemKubeconfig(),
		Certificate:  plane.credentials.serving,
		EgressSocket: plane.egressSocket,
		PodDir:       l.path("pods"),
		LogDir:       l.path("logs"),
		MaxProxies:   options.MaxProxies,
		Site:         l.site,
		Istiods: map[string]string{
			l.Programs.VersionOld: l.Programs.IstiodOld,
			l.Programs.VersionNew: l.Programs.IstiodNew,
		},
	})
	if err != nil {
		return err
	}
	l.onStop(l.nodes.Stop)
	return plane.awaitControllers(ctx)
}

// layOut creates the lab's folders, dropping what an earlier lab left in them.
func (l *Lab) layOut(dir string) (err error) {
	if dir == "" {
		if dir, err = l.tempDir(); err != nil {
			return err
		}
	}
	if l.Dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	for _, name := range []string{"clients", "control-plane", "logs", "pods"} {
		if err := errors.Join(os.RemoveAll(l.path(name)), os.MkdirAll(l.path(name), 0o700)); err != nil {
			return err
		}
	}
	return errors.Join(
		os.Symlink(l.Programs.Kubectl, l.path("clients", "kubectl")),
		os.Symlink(l.Programs.Helm, l.path("clients", "helm")),
	)
}

func (l *Lab) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "lab")
	if err == nil {
		l.onStop(func() { _ = os.RemoveAll(dir) }) // At worst a temporary folder stays.
	}
	return dir, err
}

func (l *Lab) path(elements ...string) string {
	return filepath.Join(l.Dir, filepath.Join(elements...))
}

func (l *Lab) onStop(cleanup func()) { l.cleanups = append(l.cleanups, cleanup) }

// Stop ends every process that the lab started and waits for them. Further calls do nothing.
func (l *Lab) Stop() {
	l.stopOnce.Do(func() {
		for _, cleanup := range slices.Backward(l.cleanups) {
			cleanup()
		}
	})
}

// Env returns the lab's variables as NAME=value, to be appended to os.Environ().
func (l *Lab) Env() []string { return l.env(l.Kubeconfig) }

func (l *Lab) env(kubeconfig string) []string {
	return []string{
		"KUBECONFIG=" + kubeconfig,
		"KUBECACHEDIR=" + l.path("clients", "cache"),
		"PATH=" + l.path("clients") + string(os.PathListSeparator) + os.Getenv("PATH"),
		"ISTIOD_OLD=" + l.Programs.IstiodOld,
		"ISTIOD_NEW=" + l.Programs.IstiodNew,
		"ISTIOCTL_OLD=" + l.Programs.IstioctlOld,
		"ISTIOCTL_NEW=" + l.Programs.IstioctlNew,
		"CHARTS_OLD=" + l.Programs.ChartsOld,
		"CHARTS_NEW=" + l.Programs.ChartsNew,
		"GATEWAY_API_CRDS=" + l.Programs.GatewayAPICRDs,
	}
}

// Command returns a command that runs program, such as l.Programs.Kubectl, against the lab.
func (l *Lab) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), l.Env()...)
	return cmd
}

// MetricsTargets lists the loopback address of each live proxy's port 15090, by namespace and pod.
func (l *Lab) MetricsTargets() []MetricsTarget { return l.nodes.MetricsTargets() }
