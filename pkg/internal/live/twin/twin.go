// Package twin runs a real istiod on this machine, against objects that the plugin serves to it on loopback.
package twin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/child"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/files"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

const (
	// readyTimeout is several times what 1,000 Services take on a busy machine.
	readyTimeout = 3 * time.Minute
	readyPoll    = 25 * time.Millisecond
	// deployTimeout is how long istiod may pause between the objects that it deploys for Gateways.
	deployTimeout = 10 * time.Second
)

// ErrMeshConfig means that istiod runs on its defaults.
var ErrMeshConfig = errors.New("it does not accept its mesh config")

// apart are the settings with which istiod signs nothing, writes nothing and asks nobody else.
var apart = map[string]string{
	"POD_NAME": "meshupgrade-twin", "PILOT_CERT_PROVIDER": "none", "CLOUD_PLATFORM": "none",
	"INJECTION_WEBHOOK_CONFIG_NAME": "", "VALIDATION_WEBHOOK_CONFIG_NAME": "",
	"PILOT_MAX_REQUESTS_PER_SECOND": "100000", "ENABLE_DEBUG_ON_HTTP": "true", "VALIDATION_ENABLED": "true",
	"ENABLE_CA_SERVER": "false", "ENABLE_LEADER_ELECTION": "false", "XDS_AUTH_PLAINTEXT": "false",
	"PILOT_ENABLE_ANALYSIS": "false", "PILOT_ENABLE_STATUS": "false", "AMBIENT_ENABLE_STATUS": "false",
	"RESOLVE_HOSTNAME_GATEWAYS": "false", "PILOT_ENABLE_GATEWAY_API_STATUS": "false",
	"PILOT_ENABLE_GATEWAY_API_GATEWAYCLASS_CONTROLLER": "false",
}

// Config is what one twin is started with.
type Config struct {
	Program     string
	Launch      standin.Launch
	Store       standin.Store
	KubeVersion string
	// Deploys lets istiod make the objects of Gateways, which Deployed hands over.
	Deploys bool
}

// Twin is a running istiod.
type Twin struct {
	web, xds string
	server   *server
	stop     context.CancelFunc
	// ended is closed when the process is gone and nothing of it is left. Then why is set.
	ended chan struct{}
	why   error
}

// Addresses are those of its plain HTTP and gRPC ports.
func (t *Twin) Addresses() (web, xds string) { return t.web, t.xds }

// Ended says why the process has ended, if it has.
func (t *Twin) Ended() error {
	select {
	case <-t.ended:
		return t.why
	default:
		return nil
	}
}

// Stop may be called on nil, and more than once.
func (t *Twin) Stop() {
	if t != nil {
		t.stop()
		<-t.ended
	}
}

// Asked returns the kinds that istiod has listed.
func (t *Twin) Asked() sets.Set[string] {
	t.server.mu.Lock()
	defer t.server.mu.Unlock()
	return t.server.asked.Clone()
}

// Start returns a twin that is ready, and has taken its mesh config.
func Start(ctx context.Context, config Config) (*Twin, error) {
	dir, err := os.MkdirTemp("", "meshupgrade-twin-")
	if err != nil {
		return nil, err
	}
	// Once it is ready, istiod needs no file. So none is left if the plugin is killed later.
	defer os.RemoveAll(dir)
	var listeners [3]net.Listener
	for i := range listeners {
		if listeners[i], err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
	}
	t := &Twin{
		web: listeners[1].Addr().String(), xds: listeners[2].Addr().String(), ended: make(chan struct{}),
		server: &server{store: config.Store, kubeVersion: config.KubeVersion, asked: sets.New[string]()},
	}
	if config.Deploys {
		t.server.applied = make(chan []byte)
	}
	// istiod does not say which port it got, so it is told two that were free just now.
	_, _ = listeners[1].Close(), listeners[2].Close()
	ctx, t.stop = context.WithCancel(ctx)
	go func() {
		defer close(t.ended)
		apiServer := &http.Server{Handler: t.server.handler(), ReadHeaderTimeout: readyTimeout}
		defer apiServer.Close()
		go func() { _ = apiServer.Serve(listeners[0]) }() // It ends with Close.
		t.why = t.run(ctx, config, dir, "http://"+listeners[0].Addr().String())
	}()
	if err := t.awaitReady(ctx); err != nil {
		t.Stop()
		if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrMeshConfig) {
			err = fmt.Errorf("%w: %s", err, strings.TrimPrefix(t.why.Error(), endedPrefix))
		}
		return nil, err
	}
	return t, nil
}

const endedPrefix = "it ended: "

// run gives istiod an empty folder, and none of the user's environment.
func (t *Twin) run(ctx context.Context, config Config, dir, apiServer string) error {
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"twin": {Server: apiServer}},
		Contexts: map[string]*clientcmdapi.Context{"twin": {Cluster: "twin"}}, CurrentContext: "twin",
	}, kubeconfig); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, config.Program, append([]string{
		"discovery", "--kubeconfig=" + kubeconfig, "--httpAddr=" + t.web, "--grpcAddr=" + t.xds, "--httpsAddr=",
		"--secureGRPCAddr=", "--monitoringAddr=", "--ctrlz_port=0", "--log_output_level=default:warn",
	}, config.Launch.Args...)...)
	env := labels.Merge(labels.Merge(config.Launch.Env, apart), labels.Set{
		"HOME": dir, "TMPDIR": dir, "HTTP_PROXY": apiServer, "HTTPS_PROXY": apiServer,
		"PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER": strconv.FormatBool(config.Deploys),
	})
	for name, value := range env {
		command.Env = append(command.Env, name+"="+value)
	}
	output := &logTail{}
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = dir, output, output, time.Second
	if err := child.RunTied(command); command.ProcessState == nil {
		return err
	}
	return errors.New(endedPrefix + cmp.Or(output.telling(), command.ProcessState.String()))
}

func (t *Twin) awaitReady(ctx context.Context) error {
	err := wait.PollUntilContextTimeout(ctx, readyPoll, readyTimeout, false, func(ctx context.Context) (bool, error) {
		_, err := t.get(ctx, "/ready")
		return err == nil, t.Ended()
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("it was not ready after %s (%w)", readyTimeout, err)
	} else if err != nil {
		return err
	}
	meshConfig, err := t.get(ctx, "/debug/mesh")
	if err == nil && !bytes.Contains(meshConfig, []byte(standin.Mark)) {
		return ErrMeshConfig
	}
	return err
}

func (t *Twin) get(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.web+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

// Deployed returns the Deployment and the Service that istiod makes for each of some Gateways, or as many as it did.
func (t *Twin) Deployed(ctx context.Context, gateways int) (*snapshot.Snapshot, error) {
	made := snapshot.New()
	for len(snapshot.Deployments.In(made))+len(snapshot.Services.In(made)) < 2*gateways {
		select {
		case text := <-t.server.applied:
			one, err := files.Read([]string{"-"}, bytes.NewReader(text))
			if err != nil {
				return nil, err
			}
			for _, r := range snapshot.MeshResources() {
				for _, object := range one.Objects(r) {
					made.Put(r, object)
				}
			}
		case <-time.After(deployTimeout):
			return made, nil
		case <-t.ended:
			return nil, cmp.Or(ctx.Err(), t.why)
		}
	}
	return made, nil
}
