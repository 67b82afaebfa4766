package lab

import (
	"cmp"
	"testing"
	"time"

	"github.com/meshupgrade/kubectl-meshupgrade/test/lab/internal/node"
)

// Machine is a proxy without a pod, as on a VM. Its namespace and service account must exist.
type Machine struct {
	Name, Namespace, Address string
	// ServiceAccount defaults to "default", and Version to that of the old Istio.
	ServiceAccount, Version string
	// Revision is the control plane that it connects to. Empty is the one without a revision.
	Revision string
	// Group is a WorkloadGroup to register with, if any.
	Group string
	// Gateway is the address of a load balancer to reach istiod through, which then needs a route for the
	// revision. Without it the machine reaches istiod's Service as a pod does.
	Gateway string
}

// StartMachine returns once the machine has its config. It runs until stop, or the end of the lab.
func (l *Lab) StartMachine(t testing.TB, m Machine) (stop func()) {
	t.Helper()
	metadata := map[string]string{
		"CLUSTER_ID":          cmp.Or(l.Name, "Kubernetes"),
		"WORKLOAD_NAME":       cmp.Or(m.Group, m.Name),
		"AUTO_REGISTER_GROUP": m.Group,
	}
	if l.Name != "" {
		metadata["MESH_ID"], metadata["NETWORK"] = meshID, l.network()
	}
	ready, stop, err := l.nodes.StartMachine(node.Machine{
		Name:           m.Name,
		Namespace:      m.Namespace,
		Address:        m.Address,
		ServiceAccount: cmp.Or(m.ServiceAccount, "default"),
		Version:        cmp.Or(m.Version, l.Programs.VersionOld),
		Istiod:         istiodHost(m.Revision),
		Gateway:        m.Gateway,
		Metadata:       metadata,
	})
	if err != nil {
		t.Fatal(err)
	}
	select {
	case <-ready:
	case <-time.After(patience):
		stop()
		t.Fatalf("machine %s has no config after %s; nodes.log says why", m.Name, patience)
	}
	return stop
}
