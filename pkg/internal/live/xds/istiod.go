package xds

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/decide/standin"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/live/kube"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/envoy"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
)

const (
	plaintextPort = 15010
	securePort    = 15012
	webhookPort   = 15017

	maxAnswer = 256 << 20
	// window lets a large answer cross the tunnel without waiting for acknowledgements.
	window = 8 << 20
)

// istiod is one revision's control plane. All previews share its connections.
type istiod struct {
	*mesh.Revision
	cluster *kube.Client
	// pods is empty for a twin.
	pods []*corev1.Pod
	// tokens is nil where plaintext is served.
	tokens *tokens
	// twin is nil for an istiod in the cluster.
	twin Twin

	injector  *http.Transport
	injectURL string
	conn      *grpc.ClientConn
	reader    reader

	// replica counts the dials that failed, each of which moves on to the next pod.
	replica atomic.Int64
	// lost keeps the remaining workloads from each waiting for an istiod that is gone.
	lost atomic.Pointer[error]

	mu      sync.Mutex
	version string
}

func connect(
	ctx context.Context, c, host *kube.Client, revision *mesh.Revision, decoder *envoy.Decoder, options Options,
) (*istiod, error) {
	d := &istiod{Revision: revision, cluster: host, pods: revision.ReadyPods()}
	if revision.Remote() {
		return nil, &Error{
			"the istiod of " + revision.Name + " runs in another cluster", "name that one too, with --contexts",
		}
	} else if len(d.pods) == 0 {
		return nil, &Error{revision.Ref().String() + " has no ready pod", "wait until it has one"}
	}
	trust, err := d.findInjector()
	if err != nil {
		return nil, err
	}
	port, security := plaintextPort, insecure.NewCredentials()
	if !servesPlaintext(revision.Istiod()) {
		if !options.UseTokens {
			return nil, &Error{
				fmt.Sprintf("revision %s does not serve plaintext xDS on port %d", revision.Name, plaintextPort),
				"pass --use-tokens, to ask with a short-lived token of each workload's service account",
			}
		}
		port, security, d.tokens = securePort, credentials.NewTLS(trust), &tokens{kube: c.Kube}
	}
	// gRPC would hide the type of this error, and retry it.
	probe, err := d.dial(ctx, webhookPort)
	if err != nil {
		return nil, err
	}
	_ = probe.Close()
	d.injector = &http.Transport{
		TLSClientConfig: trust, MaxIdleConnsPerHost: options.Concurrency, MaxConnsPerHost: options.Concurrency,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return d.dial(ctx, webhookPort) },
	}
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return d.dial(ctx, port) }
	return d, d.open(trust.ServerName, decoder, options,
		grpc.WithContextDialer(dial), grpc.WithTransportCredentials(security))
}

func (d *istiod) open(target string, decoder *envoy.Decoder, options Options, way ...grpc.DialOption) (err error) {
	d.conn, err = grpc.NewClient("passthrough:///"+target, append(way,
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, MaxDelay: readTimeout},
			MinConnectTimeout: readTimeout,
		}),
		grpc.WithInitialWindowSize(window), grpc.WithInitialConnWindowSize(window),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswer)))...)
	d.reader = reader{conn: d.conn, decoder: decoder, endpoints: options.Endpoints}
	return err
}

func (d *istiod) close() {
	d.injector.CloseIdleConnections()
	_ = d.conn.Close()
}

// findInjector returns the trust that the API server puts in this istiod.
func (d *istiod) findInjector() (*tls.Config, error) {
	if d.Injector == nil || len(d.Injector.Webhooks) == 0 || d.Injector.Webhooks[0].ClientConfig.Service == nil {
		return nil, &Error{
			"revision " + d.Name + " has no injection webhook that calls a Service of this cluster",
			"install the revision again",
		}
	}
	client := d.Injector.Webhooks[0].ClientConfig
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(client.CABundle) {
		return nil, &Error{
			"webhook " + d.Injector.Name + " has no CA bundle to check istiod's certificate with",
			"wait until istiod has set it",
		}
	}
	host := client.Service.Name + "." + client.Service.Namespace + ".svc"
	d.injectURL = "https://" + host + ptr.Deref(client.Service.Path, "/inject")
	return &tls.Config{RootCAs: roots, ServerName: host, MinVersion: tls.VersionTLS12}, nil
}

func servesPlaintext(istiod *corev1.Container) bool {
	if istiod == nil {
		return true
	}
	value, _ := mesh.Env(istiod, "XDS_AUTH_PLAINTEXT")
	authenticated, _ := strconv.ParseBool(value) // istiod too takes anything else for false.
	flag := slices.Index(istiod.Args, "--grpcAddr")
	off := slices.Contains(istiod.Args, "--grpcAddr=") ||
		flag >= 0 && flag+1 < len(istiod.Args) && istiod.Args[flag+1] == ""
	return !off && !authenticated
}

func (d *istiod) dial(ctx context.Context, port int) (conn net.Conn, err error) {
	for range d.pods {
		replica := d.replica.Load()
		pod := d.pods[replica%int64(len(d.pods))]
		conn, err = d.cluster.Forward(ctx, kube.PodPort{Namespace: pod.Namespace, Pod: pod.Name, Port: port})
		if err == nil || ctx.Err() != nil || errors.Is(err, kube.ErrNoForward) {
			break
		}
		d.replica.CompareAndSwap(replica, replica+1)
	}
	return conn, err
}

// ask runs a request, unless istiod is known to be gone, and names the revision in its error.
func (d *istiod) ask(request func() error) error {
	if lost := d.lost.Load(); lost != nil {
		return *lost
	}
	err := request()
	var explained *Error
	if err == nil || errors.As(err, &explained) {
		return err
	}
	var failure error = &Error{
		fmt.Sprintf("istiod of revision %s: %v", d.Name, err),
		"look at the pods and logs of " + d.Ref().String() + ", then try again",
	}
	if d.twin != nil {
		failure = &Error{
			fmt.Sprintf("the twin of revision %s: %v", d.Name, cmp.Or(d.twin.Ended(), err)),
			standin.LookLive,
		}
	}
	if errors.Is(err, errLost) {
		d.lost.Store(&failure)
	}
	return failure
}

// config returns what istiod would send. It is stable unless istiod's config has changed since the read before.
func (d *istiod) config(ctx context.Context, p *proxyIdentity) (config *envoy.Config, configStable bool, err error) {
	if d.tokens != nil {
		token, err := d.tokens.of(ctx, p.metadata["NAMESPACE"], p.metadata["SERVICE_ACCOUNT"])
		if err != nil {
			return nil, false, err
		}
		ctx = metadata.AppendToOutgoingContext(ctx,
			"authorization", "Bearer "+token, "clusterid", p.metadata["CLUSTER_ID"])
	}
	var version string
	if err := d.ask(func() (err error) { config, version, err = d.reader.read(ctx, p.node); return err }); err != nil {
		return nil, false, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	configStable, d.version = d.version == "" || d.version == version, version
	return config, configStable, nil
}
