package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/node"
)

const istioNamespace = "istio-system"

// Pair is two clusters with distinct address ranges and one root of trust. Each reaches the other's
// API server and load balancers.
type Pair struct {
	East, West *Lab
	// Kubeconfig is the path of a kubeconfig with the contexts "east", which is current, and "west".
	Kubeconfig string
}

// NewPair starts a pair that stops when the test ends. It is empty but for istio-system and its Secret cacerts.
func NewPair(t testing.TB) *Pair {
	t.Helper()
	p, err := StartPair(t.Context(), Options{Progress: os.Stderr})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer p.Stop()
		if t.Failed() {
			p.East.logTails(t)
			p.West.logTails(t)
		}
	})
	return p
}

// StartPair is Start for a pair. The labs' folders are east and west in options.Dir.
func StartPair(ctx context.Context, options Options) (*Pair, error) {
	p := &Pair{}
	if err := p.start(ctx, options); err != nil {
		p.Stop()
		return nil, fmt.Errorf("starting the pair: %w", err)
	}
	return p, nil
}

func (p *Pair) start(ctx context.Context, options Options) error {
	root, err := newAuthority("root", nil)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() (err error) { p.East, err = startMember(ctx, options, "east", 0); return err })
	group.Go(func() (err error) { p.West, err = startMember(ctx, options, "west", 1); return err })
	if err := group.Wait(); err != nil {
		return err
	}
	node.Link(p.East.nodes, p.West.nodes)
	if err := p.each(ctx, func(ctx context.Context, l *Lab) error { return l.plugInCA(ctx, root) }); err != nil {
		return err
	}
	return p.writeKubeconfig()
}

func startMember(ctx context.Context, options Options, name string, site node.Site) (*Lab, error) {
	if options.site = site; options.Dir != "" {
		options.Dir = filepath.Join(options.Dir, name)
	}
	l, err := Start(ctx, options)
	if err == nil {
		l.Name = name
	}
	return l, err
}

func (l *Lab) plugInCA(ctx context.Context, root *authority) error {
	data, err := root.cacerts(l.Name)
	if err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: istioNamespace}}
	if _, err := l.Client.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "cacerts"}, Data: data}
	_, err = l.Client.CoreV1().Secrets(istioNamespace).Create(ctx, secret, metav1.CreateOptions{})
	return err
}

// writeKubeconfig uses each lab's own administrator, so that Writes sees what is sent with it.
func (p *Pair) writeKubeconfig() error {
	config := api.NewConfig()
	for _, l := range []*Lab{p.East, p.West} {
		config.Clusters[l.Name] = &api.Cluster{Server: l.Config.Host, CertificateAuthorityData: l.Config.CAData}
		config.AuthInfos[l.Name] = &api.AuthInfo{Token: l.Config.BearerToken}
		config.Contexts[l.Name] = &api.Context{Cluster: l.Name, AuthInfo: l.Name}
	}
	config.CurrentContext = p.East.Name
	p.Kubeconfig = p.East.path("pair.kubeconfig")
	return clientcmd.WriteToFile(*config, p.Kubeconfig)
}

// each works on both clusters side by side.
func (p *Pair) each(ctx context.Context, work func(context.Context, *Lab) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range []*Lab{p.East, p.West} {
		group.Go(func() error { return work(ctx, l) })
	}
	return group.Wait()
}

// Peer returns the other cluster.
func (p *Pair) Peer(l *Lab) *Lab {
	if l == p.East {
		return p.West
	}
	return p.East
}

// Env is Lab.Env with the pair's kubeconfig.
func (p *Pair) Env() []string { return p.East.env(p.Kubeconfig) }

// Stop stops both labs.
func (p *Pair) Stop() {
	for _, l := range []*Lab{p.East, p.West} {
		if l != nil {
			l.Stop()
		}
	}
}
