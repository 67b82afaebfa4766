package node

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/behaviour"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/podspec"
	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
)

const (
	plaintextXDSPort = 15010
	readinessFlag    = "httpAddr"

	restartDelay = time.Second
	// drainDelay lets the API server see that a pod has left its Service before its webhooks close.
	drainDelay = 500 * time.Millisecond
)

// listenFlags holds the default of each flag with which pilot-discovery opens a port.
var listenFlags = map[string]string{
	readinessFlag:    ":8080",
	"grpcAddr":       ":15010",
	"secureGRPCAddr": ":15012",
	"monitoringAddr": ":15014",
	"httpsAddr":      ":15017",
}

// istiod keeps one pod's pilot-discovery running.
type istiod struct {
	program, dir, logPath string
	args, env             []string
	addresses             map[int]string
	log                   *slog.Logger
	// labStopped tells the end of the lab from the deletion of the pod.
	labStopped <-chan struct{}

	ready    atomic.Bool
	restarts atomic.Int32
}

func (s *Simulator) newIstiod(pod *corev1.Pod) (program, error) {
	container := podspec.Istiod(pod)
	d := &istiod{
		program:    s.options.Istiods[podspec.ImageVersion(container.Image)],
		dir:        filepath.Join(s.options.PodDir, string(pod.UID)),
		logPath:    filepath.Join(s.options.LogDir, pod.Name+"."+pod.Namespace+".log"),
		log:        s.log.With("pod", pod.Namespace+"/"+pod.Name),
		labStopped: s.lifetime.Done(),
	}
	kubeconfig := filepath.Join(d.dir, "kubeconfig")
	if err := s.writePodKubeconfig(pod, kubeconfig); err != nil {
		return nil, err
	}

	if err := s.mountCACerts(pod, d.dir); err != nil {
		return nil, err
	}

	env := podspec.Env(pod, container)
	var err error
	if d.args, d.addresses, err = listenOnLoopback(podspec.Args(container, env)); err != nil {
		return nil, err
	}
	d.args = append(d.args, "--kubeconfig="+kubeconfig, "--ctrlz_port=0", "--shutdownDuration=500ms")

	env["POD_NAME"], env["POD_NAMESPACE"], env["HOSTNAME"] = pod.Name, pod.Namespace, pod.Name
	env["HOME"], env["KUBECONFIG"] = d.dir, kubeconfig
	env["HTTP_PROXY"], env["HTTPS_PROXY"] = "http://"+s.firewallAddress, "http://"+s.firewallAddress
	for name, value := range env {
		d.env = append(d.env, name+"="+value)
	}
	return d, nil
}

// writePodKubeconfig limits a program to the rights of its pod's service account.
func (s *Simulator) writePodKubeconfig(pod *corev1.Pod, path string) error {
	config, err := clientcmd.LoadFromFile(s.options.Kubeconfig)
	if err != nil {
		return err
	}
	for _, user := range config.AuthInfos {
		user.Impersonate = "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return clientcmd.WriteToFile(*config, path)
}

// listenOnLoopback appends flags that move each port to loopback, and returns where each went.
// A port that args turn off stays off.
func listenOnLoopback(args []string) ([]string, map[int]string, error) {
	addresses := map[int]string{}
	for flag, fallback := range listenFlags {
		address := ""
		if _, port, ok := splitAddress(podspec.Flag(args, flag, fallback)); ok {
			var err error
			if address, err = process.FreeAddress(); err != nil {
				return nil, nil, err
			}
			addresses[port] = address
		}
		args = append(args, "--"+flag+"="+address)
	}
	return args, addresses, nil
}

func splitAddress(address string) (host string, port int, ok bool) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, false
	}
	port, err = strconv.Atoi(portText)
	return host, port, err == nil
}

func (d *istiod) Run(ctx context.Context, changed func()) {
	for {
		err := d.runOnce(ctx, changed)
		if ctx.Err() != nil {
			return
		}
		d.log.Warn("istiod exited", "error", err)
		d.ready.Store(false)
		d.restarts.Add(1)
		changed()
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartDelay):
		}
	}
}

func (d *istiod) runOnce(ctx context.Context, changed func()) error {
	cmd := exec.Command(d.program, d.args...)
	cmd.Dir, cmd.Env = d.dir, d.env
	child, err := process.StartLogged(cmd, d.logPath)
	if err != nil {
		return err
	}
	probes := time.NewTicker(50 * time.Millisecond)
	defer probes.Stop()
	for {
		select {
		case <-child.Done():
			return child.Wait()
		case <-probes.C:
			if d.probe(ctx) {
				probes.Stop()
				d.ready.Store(true)
				changed()
			}
		case <-ctx.Done():
			select {
			case <-d.labStopped:
				child.Kill()
			case <-time.After(drainDelay):
				// A clean exit hands over the leader-election locks at once.
				child.Terminate(2 * time.Second)
			}
			return nil
		}
	}
}

func (d *istiod) probe(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	url := "http://" + podspec.Flag(d.args, readinessFlag, "") + "/ready"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// Behave does nothing: a real istiod cannot be steered, and its pod's faults show in the status alone.
func (d *istiod) Behave(behaviour.Behaviour) {}

func (d *istiod) Ready() bool { return d.ready.Load() }

func (d *istiod) Restarts() int32 { return d.restarts.Load() }

func (d *istiod) Address(port int) (string, bool) {
	address, ok := d.addresses[port]
	return address, ok
}
