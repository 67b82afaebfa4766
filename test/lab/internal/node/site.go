package node

import (
	"fmt"
	"net/netip"
)

// Site numbers the clusters of a pair, 0 and 1, and so keeps their addresses apart.
// Those addresses are only names: no packet is ever sent to one.
type Site byte

// ServiceRange is the range of the cluster IPs.
func (s Site) ServiceRange() string { return fmt.Sprintf("10.%d.0.0/16", 96+s) }

func (s Site) nodeIPs() map[string]string {
	return map[string]string{"lab-1": fmt.Sprintf("10.%d.0.1", 240+s), "lab-2": fmt.Sprintf("10.%d.0.2", 240+s)}
}

func (s Site) podNetwork() netip.Addr { return netip.AddrFrom4([4]byte{10, 244 + byte(s)}) }

// loadBalancer keeps the cluster IP's host part, which makes it unique within the range reserved for benchmarks.
func (s Site) loadBalancer(clusterIP netip.Addr) netip.Addr {
	address := clusterIP.As4()
	address[0], address[1] = 198, 18+byte(s)
	return netip.AddrFrom4(address)
}

func (s Site) hasLoadBalancer(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.Is4() && s.loadBalancer(address) == address
}

// Link lets two clusters reach each other's load balancers, and nothing else of each other.
func Link(a, b *Simulator) {
	a.peer.Store(b)
	b.peer.Store(a)
}
