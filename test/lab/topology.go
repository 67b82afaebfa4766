package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"
)

// What a pair's mesh is installed with.
const (
	PairRevision = "1-31-0"
	PairTag      = "prod"
	// EastWestGateway names the gateway's Deployment and Service in each cluster.
	EastWestGateway = "istio-eastwestgateway"

	meshID = "lab-mesh"
)

// Topology is a way to make one mesh of a pair, always on two networks.
type Topology string

const (
	// MultiPrimary runs an istiod in each cluster.
	MultiPrimary Topology = "multi-primary"
	// PrimaryRemote runs one in east, which west reaches through the east-west gateway.
	PrimaryRemote Topology = "primary-remote"
)

// MultiPrimary installs that topology. A failure ends the test.
func (p *Pair) MultiPrimary(t testing.TB) {
	t.Helper()
	if err := p.Install(t.Context(), MultiPrimary); err != nil {
		t.Fatal(err)
	}
}

// PrimaryRemote installs that topology. A failure ends the test.
func (p *Pair) PrimaryRemote(t testing.TB) {
	t.Helper()
	if err := p.Install(t.Context(), PrimaryRemote); err != nil {
		t.Fatal(err)
	}
}

// Overlay is the path of the IstioOperator that a cluster's control plane was installed with.
func (p *Pair) Overlay(l *Lab) string { return l.path("istio.yaml") }

// GatewayOverlay is the same for its east-west gateway.
func (p *Pair) GatewayOverlay(l *Lab) string { return l.path("eastwest.yaml") }

// Install installs the old Istio in both clusters, and returns once each istiod has synced its peer.
func (p *Pair) Install(ctx context.Context, topology Topology) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	switch topology {
	case MultiPrimary:
		install := func(ctx context.Context, l *Lab) error { return p.installPrimary(ctx, l, false) }
		if err := p.each(ctx, install); err != nil {
			return err
		}
		return p.each(ctx, p.watchPeer)
	case PrimaryRemote:
		if err := p.installPrimary(ctx, p.East, true); err != nil {
			return err
		}
		return p.installRemote(ctx, p.West)
	}
	return fmt.Errorf("unknown topology %q", topology)
}

func (p *Pair) installPrimary(ctx context.Context, l *Lab, external bool) error {
	if err := p.installControlPlane(ctx, l, primaryOverlay(l, external)); err != nil {
		return err
	}
	if err := p.addTagAndGateway(ctx, l); err != nil {
		return err
	}
	config := crossNetworkGateway
	if external {
		config += "---\n" + IstiodRoute(PairRevision)
	}
	return l.apply(ctx, config)
}

// installRemote applies no Gateway: istiod reads config in its own cluster alone, for the gateways of both.
func (p *Pair) installRemote(ctx context.Context, l *Lab) error {
	primary := p.Peer(l)
	address, err := primary.gatewayAddress(ctx)
	if err != nil {
		return err
	}
	err = l.run(ctx, l.Programs.Kubectl, "annotate", "namespace", istioNamespace,
		"topology.istio.io/controlPlaneClusters="+primary.Name)
	if err != nil {
		return err
	}
	if err := p.installControlPlane(ctx, l, remoteOverlay(l, address)); err != nil {
		return err
	}
	if err := p.watchPeer(ctx, primary); err != nil {
		return err
	}
	return p.addTagAndGateway(ctx, l)
}

func (p *Pair) installControlPlane(ctx context.Context, l *Lab, overlay string) error {
	label := "topology.istio.io/network=" + l.network()
	if err := l.run(ctx, l.Programs.Kubectl, "label", "namespace", istioNamespace, label); err != nil {
		return err
	}
	return l.install(ctx, p.Overlay(l), overlay)
}

func (p *Pair) addTagAndGateway(ctx context.Context, l *Lab) error {
	if err := l.run(ctx, l.Programs.IstioctlOld, "tag", "set", PairTag, "--revision", PairRevision); err != nil {
		return err
	}
	return l.install(ctx, p.GatewayOverlay(l), gatewayOverlay(l))
}

func (l *Lab) install(ctx context.Context, path, overlay string) error {
	if err := os.WriteFile(path, []byte(overlay), 0o600); err != nil {
		return err
	}
	return l.run(ctx, l.Programs.IstioctlOld, "install", "-y", "-f", path)
}

// watchPeer gives a cluster's istiod the remote Secret of the other, and waits until it has used it.
func (p *Pair) watchPeer(ctx context.Context, l *Lab) error {
	peer := p.Peer(l)
	secret, err := capture(peer.Command(ctx, l.Programs.IstioctlOld, "create-remote-secret",
		"--name", peer.Name, "--server", peer.Config.Host))
	if err != nil {
		return err
	}
	if err := l.apply(ctx, secret); err != nil {
		return err
	}
	for {
		err := l.checkSynced(ctx, peer.Name)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (l *Lab) checkSynced(ctx context.Context, peer string) error {
	answer, err := l.debug(ctx, PairRevision, "clusterz")
	if err != nil {
		return err
	}
	type cluster struct{ ID, SyncStatus string }
	var clusters []cluster
	if err := json.Unmarshal(answer, &clusters); err != nil {
		return err
	}
	if !slices.Contains(clusters, cluster{peer, "synced"}) {
		return fmt.Errorf("%s has not synced %s: %s", l.Name, peer, answer)
	}
	return nil
}
