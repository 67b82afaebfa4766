package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/process"
)

// maxSocketPath is the longest Unix socket path that both Linux and macOS accept.
const maxSocketPath = 103

// egressConfig sends all of the API server's calls into the cluster to the simulated nodes.
const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection:
    proxyProtocol: HTTPConnect
    transport:
      uds:
        udsName: %q
`

// controlPlane starts etcd, kube-apiserver and kube-controller-manager for a lab.
type controlPlane struct {
	lab          *Lab
	credentials  credentials
	egressSocket string

	etcdClient, etcdPeer, apiServer string
	running                         map[string]*process.Process
}

func newControlPlane(l *Lab) (*controlPlane, error) {
	c := &controlPlane{lab: l, running: map[string]*process.Process{}}
	var err error
	if c.credentials, err = newCredentials(); err != nil {
		return nil, err
	}
	for _, address := range []*string{&c.etcdClient, &c.etcdPeer, &c.apiServer} {
		if *address, err = process.FreeAddress(); err != nil {
			return nil, err
		}
	}
	if c.egressSocket = c.file("egress.sock"); len(c.egressSocket) > maxSocketPath {
		dir, err := l.tempDir()
		if err != nil {
			return nil, err
		}
		c.egressSocket = dir + "/egress.sock"
	}
	err = errors.Join(
		os.WriteFile(c.file("tls.crt"), c.credentials.certPEM, 0o600),
		os.WriteFile(c.file("tls.key"), c.credentials.keyPEM, 0o600),
		os.WriteFile(c.file("tokens.csv"), c.credentials.tokenFile(), 0o600),
		os.WriteFile(c.file("audit.yaml"), []byte(auditPolicy), 0o600),
		clientcmd.WriteToFile(c.credentials.kubeconfig("https://"+c.apiServer, c.credentials.systemToken),
			c.systemKubeconfig()),
		os.WriteFile(c.file("egress.yaml"), fmt.Appendf(nil, egressConfig, c.egressSocket), 0o600),
		c.connectLab(),
	)
	return c, err
}

func (c *controlPlane) file(name string) string { return c.lab.path("control-plane", name) }

func (c *controlPlane) systemKubeconfig() string { return c.file("kubeconfig") }

// connectLab gives the lab its kubeconfig and clients.
func (c *controlPlane) connectLab() (err error) {
	l, kubeconfig := c.lab, c.credentials.kubeconfig("https://"+c.apiServer, c.credentials.adminToken)
	l.Kubeconfig = l.path("kubeconfig")
	if err := clientcmd.WriteToFile(kubeconfig, l.Kubeconfig); err != nil {
		return err
	}
	if l.Config, err = clientcmd.NewDefaultClientConfig(kubeconfig, nil).ClientConfig(); err != nil {
		return err
	}
	l.Config.QPS, l.Config.Burst = 2000, 4000
	if l.Client, err = kubernetes.NewForConfig(l.Config); err != nil {
		return err
	}
	l.Dynamic, err = dynamic.NewForConfig(l.Config)
	return err
}

// start returns when the API server is ready and the controller manager is starting.
func (c *controlPlane) start(ctx context.Context) error {
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	return c.run("kube-controller-manager", c.lab.Programs.ControllerManager,
		"--kubeconfig="+c.systemKubeconfig(),
		"--secure-port=0",
		"--leader-elect=false",
		// The simulated nodes send no heartbeats.
		"--controllers=*,-node-lifecycle-controller",
		"--service-account-private-key-file="+c.file("tls.key"),
		"--root-ca-file="+c.file("tls.crt"),
		// Left at its default, this folder would be created under /usr.
		"--flex-volume-plugin-dir="+c.file("flex-volumes"),
		"--kube-api-qps=2000",
		"--kube-api-burst=4000",
	)
}

func (c *controlPlane) startEtcd(ctx context.Context) error {
	client, peer := "http://"+c.etcdClient, "http://"+c.etcdPeer
	err := c.run("etcd", c.lab.Programs.Etcd,
		"--data-dir="+c.file("etcd"),
		"--listen-client-urls="+client,
		"--advertise-client-urls="+client,
		"--listen-peer-urls="+peer,
		"--initial-advertise-peer-urls="+peer,
		"--initial-cluster=default="+peer,
		"--unsafe-no-fsync",
		// A lone member still waits out part of an election before it serves.
		"--heartbeat-interval=50",
		"--election-timeout=250",
	)
	if err != nil {
		return err
	}
	// An API server that finds the port closed backs off for a second.
	return c.await(ctx, "etcd", func() error {
		conn, err := net.Dial("tcp", c.etcdClient)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func (c *controlPlane) startAPIServer(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.apiServer)
	if err != nil {
		return err
	}
	err = c.run("kube-apiserver", c.lab.Programs.APIServer,
		"--etcd-servers=http://"+c.etcdClient,
		"--bind-address="+host,
		"--advertise-address="+host,
		"--secure-port="+port,
		"--tls-cert-file="+c.file("tls.crt"),
		"--tls-private-key-file="+c.file("tls.key"),
		"--token-auth-file="+c.file("tokens.csv"),
		"--authorization-mode=RBAC",
		"--audit-policy-file="+c.file("audit.yaml"),
		"--audit-log-path="+c.lab.auditLog(),
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file="+c.file("tls.key"),
		"--service-account-signing-key-file="+c.file("tls.key"),
		"--service-cluster-ip-range="+c.lab.site.ServiceRange(),
		"--allow-privileged",
		// Without the node-lifecycle controller nothing would lift the not-ready taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		// A loopback address is not a valid endpoint of the kubernetes Service.
		"--endpoint-reconciler-type=none",
		// Webhooks are then dialled by pod address, which the nodes can map to loopback.
		"--enable-aggregator-routing",
		"--egress-selector-config-file="+c.file("egress.yaml"),
		"--kubelet-preferred-address-types=InternalIP",
		"--enable-priority-and-fairness=false",
		"--max-requests-inflight=0",
		"--max-mutating-requests-inflight=0",
	)
	if err != nil {
		return err
	}
	return c.await(ctx, "kube-apiserver", func() error {
		return c.lab.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// awaitControllers waits for the account without which no pod is admitted.
func (c *controlPlane) awaitControllers(ctx context.Context) error {
	return c.await(ctx, "kube-controller-manager", func() error {
		accounts := c.lab.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault)
		_, err := accounts.Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

func (c *controlPlane) run(name, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	// The user's ETCD_*, KUBECONFIG and proxy variables must not reach these programs.
	// The slower garbage collection shortens the start by a good part.
	cmd.Env = []string{"HOME=" + c.lab.Dir, "GOGC=300"}
	child, err := process.StartLogged(cmd, c.log(name))
	if err != nil {
		return err
	}
	c.running[name] = child
	c.lab.onStop(child.Kill)
	return nil
}

func (c *controlPlane) log(name string) string { return c.lab.path("logs", name+".log") }

// await polls check until it passes, the named program exits or ctx ends.
func (c *controlPlane) await(ctx context.Context, name string, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
			continue
		case <-c.running[name].Done():
			err = errors.Join(errors.New("it exited"), c.running[name].Wait())
		case <-ctx.Done():
			err = errors.Join(ctx.Err(), err)
		}
		return fmt.Errorf("waiting for %s: %w\n%s", name, err, process.Tail(c.log(name), tailLines))
	}
}
