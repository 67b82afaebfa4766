package xds

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/mesh"
	"github.com/meshupgrade/kubectl-meshupgrade/pkg/internal/model/snapshot"
)

// spareAddresses belong to no pod. istiod sends a proxy's own updates to the first connection with its
// address, so a preview under a real one could take them.
type spareAddresses struct{ v4, v6 string }

func findSpareAddresses(m *mesh.Mesh) spareAddresses {
	taken := map[string]bool{}
	for ; m != nil; m = m.Primary {
		for _, pod := range snapshot.Pods.In(m.Snapshot) {
			taken[pod.Status.PodIP] = true
			for _, ip := range pod.Status.PodIPs {
				taken[ip.IP] = true
			}
		}
		for _, entry := range snapshot.WorkloadEntries.In(m.Snapshot) {
			taken[entry.Spec.GetAddress()] = true
		}
	}
	free := func(first string) string {
		address := netip.MustParseAddr(first)
		for taken[address.String()] {
			address = address.Next()
		}
		return address.String()
	}
	// Both ranges are set aside for documentation. The addresses are only names: nothing is sent to them.
	return spareAddresses{free("192.0.2.213"), free("2001:db8::d5d5")}
}

// like returns addresses of the same families as the pod's, because those decide which listeners it gets.
func (s spareAddresses) like(pod *corev1.Pod) []string {
	var addresses []string
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Is6() {
			addresses = append(addresses, s.v6)
		} else {
			addresses = append(addresses, s.v4)
		}
	}
	if addresses == nil {
		return []string{s.v4}
	}
	return addresses
}
